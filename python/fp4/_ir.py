"""The IR that `fp4.matvec` compiles."""

from typing import NamedTuple

Shape = tuple[int | None, ...]
"""None is a dynamic extent."""


def _tensor(shape: Shape, element: str) -> str:
    sizes = ["?" if size is None else str(size) for size in shape]
    return f"tensor<{'x'.join([*sizes, element])}>"


class Term(NamedTuple):
    """An operand of the epilogue, which multiplies the sum or is added to it."""

    op: str
    element: str
    axes: tuple[int, ...] | None
    """The axes of the result that it runs along; None for a number."""


class Product(NamedTuple):
    """All that decides the code of one product. Arguments are in the order of the fields."""

    matrix: Shape
    block: int
    scale_element: str
    vector: Shape
    vector_element: str
    terms: tuple[Term, ...]
    result_element: str

    @property
    def result(self) -> Shape:
        return (*self.vector[:-1], self.matrix[-2])

    def to_mlir(self) -> str:
        matrix = self._operand("a", self.matrix, "f4E2M1FN")
        vector = self._operand("x", self.vector, self.vector_element)
        terms = {f"%term{index}": self._term_type(term) for index, term in enumerate(self.terms)}
        arguments = ", ".join(f"{k}: {v}" for k, v in (matrix | vector | terms).items())
        sums, result = _tensor(self.result, "f32"), _tensor(self.result, self.result_element)
        dynamic = [axis for axis, size in enumerate(self.result) if size is None]
        sizes = ", ".join(f"%size{axis}" for axis in dynamic)

        lines = [f"func.func @matvec({arguments}) -> {result} {{"]
        for axis in dynamic:
            lines.append(f"%axis{axis} = arith.constant {axis} : index")
            lines.append(f"%size{axis} = tensor.dim %x, %axis{axis} : {vector['%x']}")
        lines += [
            "%zero = arith.constant 0.0 : f32",
            f"%zeros = tensor.splat %zero{f'[{sizes}]' if sizes else ''} : {sums}",
            f"%sums = fp4.scaled_matvec matrix({_typed(matrix)}) vector({_typed(vector)})",
            f"    outs(%zeros : {sums}) -> {sums}",
            f"%empty = tensor.empty({sizes}) : {result}",
            *self._epilogue({"%sums": sums} | terms, result),
            f"return %y : {result}",
            "}",
        ]
        return "\n".join(lines)

    def _operand(self, name: str, shape: Shape, element: str) -> dict[str, str]:
        operand = {f"%{name}": _tensor(shape, element)}
        if element == "f4E2M1FN":
            blocks = None if shape[-1] is None else shape[-1] // self.block
            operand[f"%s{name}"] = _tensor((*shape[:-1], blocks), self.scale_element)
        return operand

    def _term_type(self, term: Term) -> str:
        if term.axes is None:
            return term.element
        return _tensor(tuple(self.result[axis] for axis in term.axes), term.element)

    def _epilogue(self, inputs: dict[str, str], result: str) -> list[str]:
        loops = tuple(range(len(self.result)))
        maps = ", ".join(
            f"affine_map<({_dims(loops)}) -> ({_dims(axes)})>"
            for axes in (loops, *(term.axes or () for term in self.terms), loops)
        )
        iterators = ", ".join('"parallel"' for _ in loops)
        elements = "".join(f"%t{index}: {term.element}, " for index, term in enumerate(self.terms))
        lines = [
            f"%y = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}",
            f"    ins({_typed(inputs)}) outs(%empty : {result}) {{",
            f"^bb0(%v0: f32, {elements}%unused: {self.result_element}):",
        ]
        for index, term in enumerate(self.terms):
            operand = _convert(lines, f"%t{index}", term.element, "f32")
            lines.append(f"%v{index + 1} = arith.{term.op} %v{index}, {operand} : f32")
        value = _convert(lines, f"%v{len(self.terms)}", "f32", self.result_element)
        return [*lines, f"linalg.yield {value} : {self.result_element}", f"}} -> {result}"]


def _typed(values: dict[str, str]) -> str:
    return f"{', '.join(values)} : {', '.join(values.values())}"


def _dims(axes: tuple[int, ...]) -> str:
    return ", ".join(f"d{axis}" for axis in axes)


def _convert(lines: list[str], value: str, source: str, target: str) -> str:
    if source == target:
        return value
    op = "extf" if int(source[-2:]) < int(target[-2:]) else "truncf"
    lines.append(f"{value}_{target} = arith.{op} {value} : {source} to {target}")
    return f"{value}_{target}"
