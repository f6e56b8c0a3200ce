"""A small builder of MLIR text."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .formats import FP4, Layout

Shape = tuple[int | None, ...]
"""None is a dynamic extent."""


class Value(NamedTuple):
    name: str
    shape: Shape | None
    """None for a scalar."""
    element: str

    @property
    def type(self) -> str:
        if self.shape is None:
            return self.element
        sizes = ["?" if size is None else str(size) for size in self.shape]
        return f"tensor<{'x'.join([*sizes, self.element])}>"


def typed(*values: Value) -> str:
    return f"{', '.join(v.name for v in values)} : {', '.join(v.type for v in values)}"


class Function:
    """The function @f."""

    def __init__(self, arguments: Sequence[Value]) -> None:
        self._arguments = arguments
        self._lines: list[str] = []

    def finish(self, *results: Value) -> str:
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self._arguments)
        head = f"func.func @f({arguments}) -> ({', '.join(value.type for value in results)}) {{"
        return "\n".join([head, *self._lines, f"return {typed(*results)}", "}"])

    def op(self, text: str, shape: Shape | None, element: str) -> Value:
        """Adds an op with one result, whose type stands for `$type` in `text`."""
        value = Value(f"%{len(self._lines)}", shape, element)
        self._lines.append(f"{value.name} = {text.replace('$type', value.type)}")
        return value

    def apply(self, name: str, *operands: Value | float) -> Value:
        """An op whose operands and result have one type. Numbers become constants."""
        model = next(operand for operand in operands if isinstance(operand, Value))
        values = [o if isinstance(o, Value) else self.constant(o, model.element) for o in operands]
        return self.op(f"{name} {', '.join(v.name for v in values)} : $type", *model[1:])

    def select(self, condition: Value, value: Value, other: Value | None = None) -> Value:
        """`value` if `condition` holds, and else `other` or zero."""
        other = other or self.constant(0, value.element)
        names = ", ".join(v.name for v in (condition, value, other))
        return self.op(f"arith.select {names} : $type", None, value.element)

    def constant(self, number: float, element: str) -> Value:
        literal = f"{number:.9e}" if "f" in element else int(number)
        return self.op(f"arith.constant {literal} : $type", None, element)

    def convert(self, value: Value, element: str) -> Value:
        """Between f32 and another floating-point type."""
        if value.element == element:
            return value
        name = "extf" if int(value.element[-2:]) < int(element[-2:]) else "truncf"
        return self.cast(name, value, element)

    def cast(self, name: str, value: Value, element: str) -> Value:
        return self.op(f"arith.{name} {typed(value)} to $type", value.shape, element)

    def dynamic_sizes(self, shape: Shape, source: Value) -> str:
        """The extents that `shape` leaves open, from the same axes of `source`."""
        axes = [self.constant(axis, "index") for axis, size in enumerate(shape) if size is None]
        dims = [f"tensor.dim {source.name}, {axis.name} : {source.type}" for axis in axes]
        return ", ".join(self.op(dim, None, "index").name for dim in dims)

    def extract(self, tensor: Value, indices: Sequence[Value]) -> Value:
        """An element of `tensor`, which may also be a scalar already."""
        if tensor.shape is None:
            return tensor
        position = ", ".join(index.name for index in indices)
        return self.op(
            f"tensor.extract {tensor.name}[{position}] : {tensor.type}", None, tensor.element
        )

    def index(self, axis: int) -> Value:
        return self.op(f"linalg.index {axis} : index", None, "index")

    def zeros(self, shape: Shape, source: Value) -> Value:
        """In f32, with the dynamic extents of `source`."""
        sizes = self.dynamic_sizes(shape, source)
        zero = self.constant(0, "f32").name
        return self.op(f"tensor.splat {zero}{f'[{sizes}]' if sizes else ''} : $type", shape, "f32")

    def empty_like(self, source: Value, element: str) -> Value:
        shape = source.shape or ()
        return self.op(f"tensor.empty({self.dynamic_sizes(shape, source)}) : $type", shape, element)

    def map(self, body: Callable[..., Value], element: str, *inputs: Value) -> Value:
        """A `linalg.generic` of `element`s, over `inputs` of one shape."""
        empty = self.empty_like(inputs[0], element)
        return self.map_into(lambda *elements: [body(*elements)], [empty], *inputs)[0]

    def map_into(
        self,
        body: Callable[..., Sequence[Value]],
        outputs: Sequence[Value],
        *inputs: Value,
        axes: Mapping[Value, tuple[int, ...]] | None = None,
        reduces: bool = False,
    ) -> list[Value]:
        """The same, with a result for each of `outputs`.

        An operand has the first loops as its axes, unless `axes` names others. If the op `reduces`,
        it has a last loop that the outputs lack, and `body` takes their elements too.
        """
        rank, number = len(outputs[0].shape or ()), len(self._lines)

        def indexing_map(value: Value) -> str:
            used = (axes or {}).get(value, range(len(value.shape or ())))
            loops = (
                ", ".join(f"d{axis}" for axis in each) for each in (range(rank + reduces), used)
            )
            return "affine_map<({}) -> ({})>".format(*loops)

        maps = ", ".join(map(indexing_map, (*inputs, *outputs)))
        iterators = ", ".join(['"parallel"'] * rank + ['"reduction"'] * reduces)
        results = [v._replace(name=f"%map{number}_{i}") for i, v in enumerate(outputs)]
        self._lines.append(
            f"{', '.join(v.name for v in results)} = "
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}} "
            f"{f'ins({typed(*inputs)})' if inputs else ''} outs({typed(*outputs)}) {{"
        )
        arguments = [Value(f"%in{i}", None, v.element) for i, v in enumerate((*inputs, *outputs))]
        self._lines.append(f"^bb0({', '.join(f'{v.name}: {v.type}' for v in arguments)}):")
        yielded = body(*(arguments if reduces else arguments[: len(inputs)]))
        types = ", ".join(v.type for v in results)
        self._lines.append(f"linalg.yield {typed(*yielded)} }} -> ({types})")
        return results

    def unswizzle(self, storage: Value, layout: Layout | None, shape: Shape) -> Value:
        if layout is None:
            return storage
        text = f"fp4.unswizzle {storage.name} layout({layout.ir_name}) : {storage.type} to $type"
        return self.op(text, shape, storage.element)

    def quantize(
        self, x: Value, scales: Value, rule: str | None, global_scale: Value | None, name: str = "q"
    ) -> tuple[Value, Value]:
        """`scales` gives only the type of the second result."""
        options = f"rule({rule})" if rule else ""
        if global_scale:
            scalar = self.convert(self.extract(global_scale, []), "f32")
            options = f"global_scale({scalar.name})"
        results = Value(f"%{name}_codes", x.shape, FP4), scales._replace(name=f"%{name}_scales")
        self._lines.append(
            f"{results[0].name}, {results[1].name} = fp4.quantize {x.name} {options} "
            f": {x.type} to {results[0].type}, {results[1].type}"
        )
        return results
