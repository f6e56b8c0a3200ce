"""The IR that `fp4.matvec` and `fp4.mixture` compile."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._core.formats import FORMATS, Layout
from .._core.ir import Function, Shape, Value, typed
from .norms import normalize


def _sigmoid_times(f: Function, x: Value, slope: float = 1) -> Value:
    """Divides by a number from 1 to 2, as extreme ones send a GPU's division down a slow path."""
    small = f.apply("math.exp", f.apply("arith.mulf", f.apply("math.absf", x), -slope))
    upper = f.apply("arith.divf", 1, f.apply("arith.addf", small, 1))
    is_negative = f.op(f"arith.cmpf olt, {x.name}, {f.constant(0, 'f32').name} : f32", None, "i1")
    sigmoid = f.select(is_negative, f.apply("arith.mulf", small, upper), upper)
    return f.apply("arith.mulf", x, sigmoid)


def _halve_one_plus(f: Function, x: Value, odd: Value) -> Value:
    return f.apply("arith.mulf", f.apply("arith.mulf", x, 0.5), f.apply("arith.addf", odd, 1))


def _gelu_tanh(f: Function, x: Value) -> Value:
    cubic = f.apply("arith.mulf", f.apply("math.powf", x, 3), 0.044715)
    inner = f.apply("arith.mulf", f.apply("arith.addf", x, cubic), math.sqrt(2 / math.pi))
    return _halve_one_plus(f, x, f.apply("math.tanh", inner))


ACTIVATIONS: dict[str, Callable[[Function, Value], Value]] = {
    "relu": lambda f, x: f.apply("arith.maximumf", x, 0),
    "silu": _sigmoid_times,
    "gelu": lambda f, x: _halve_one_plus(
        f, x, f.apply("math.erf", f.apply("arith.mulf", x, 0.5**0.5))
    ),
    "gelu_tanh": _gelu_tanh,
}
INTERLEAVED = "gpt_oss_swiglu"


class Operand(NamedTuple):
    """A matrix or a vector, whose arguments are %name, %name_scales and %name_global."""

    name: str
    shape: Shape
    code_layout: Layout | None = None
    scale_layout: Layout | None = None


class Product(NamedTuple):
    """All that decides the code of one call. Optional arguments count by being there."""

    arguments: tuple[Value, ...]
    format: str
    matrices: tuple[Operand, ...]
    vector: Operand
    result_element: str
    quantizes_vector: bool = False
    rule: str | None = None
    activation: str | None = None
    attributes: tuple[str, ...] = ()
    down: Operand | None = None
    """A mixture's second stack, whose results are summed with %weights."""
    norm: str | None = None
    is_joined: bool = False
    """Whether each of the matrices has a result of its own, or the second is `up`."""

    def to_mlir(self) -> str:
        return _Writer(self).write()

    def with_vectors(self, count: int) -> "Product":
        """The product with `count` for its one dynamic extent."""

        def fix(shape: Shape) -> Shape:
            return tuple(count if size is None else size for size in shape)

        return self._replace(
            arguments=tuple(v._replace(shape=v.shape and fix(v.shape)) for v in self.arguments),
            vector=self.vector._replace(shape=fix(self.vector.shape)),
        )


class _Writer:
    def __init__(self, product: Product) -> None:
        self.product = product
        self.f = Function(product.arguments)
        self.arguments = {value.name[1:]: value for value in product.arguments}
        self.rank = len(product.vector.shape)

    def write(self) -> str:
        vector, down = self._vector(), self.product.down
        sums = [self._multiply(matrix, vector) for matrix in self.product.matrices]
        if self.product.is_joined:
            return self.f.finish(*(self._activate([part]) for part in sums))
        result = self._activate(sums)
        if down:
            result = self._sum_choices(self._multiply(down, self._floats(result, "hidden")))
        return self.f.finish(result)

    def _activate(self, sums: list[Value]) -> Value:
        down, rows = self.product.down, self.product.matrices[0].shape[-2] or 0
        if self.product.activation == INTERLEAVED:
            sums = [self._half_of_rows(sums[0], first, step=2) for first in (0, 1)]
        elif down and down.shape[-1] != rows:
            sums = [self._half_of_rows(sums[0], first, step=1) for first in (0, rows // 2)]
        element = self.arguments["x"].element if down else self.product.result_element
        return self.f.map(lambda *v: self.f.convert(self._finish(*v), element), element, *sums)

    def _vector(self) -> tuple[Value, ...]:
        if "x_scales" in self.arguments:
            return self._operand(self.product.vector)
        x = self.arguments["x"]
        if self.product.norm:
            parameters = map(self.arguments.get, ("norm_weight", "norm_bias"))
            x = normalize(self.f, self.product.norm, x, self.arguments["norm_eps"], *parameters)
        return self._floats(x, "q")

    def _operand(self, operand: Operand) -> tuple[Value, ...]:
        block = FORMATS[self.product.format].block
        scale_shape = (*operand.shape[:-1], (operand.shape[-1] or 0) // block)
        codes, scales = self.arguments[operand.name], self.arguments[f"{operand.name}_scales"]
        return (
            self.f.unswizzle(codes, operand.code_layout, operand.shape),
            self.f.unswizzle(scales, operand.scale_layout, scale_shape),
        )

    def _floats(self, x: Value, name: str) -> tuple[Value, ...]:
        """`x` as a product's vector. If it is quantized, the results' names start with `name`."""
        if not self.product.quantizes_vector:
            return (x,)
        (block, scale_element), (*outer, k) = FORMATS[self.product.format], x.shape or ()
        scales = Value("", (*outer, (k or 0) // block), scale_element)
        return self.f.quantize(x, scales, self.product.rule, self.arguments.get("x_global"), name)

    def _multiply(self, matrix: Operand, vector: tuple[Value, ...]) -> Value:
        f, shape = self.f, (*self.product.vector.shape[:-1], matrix.shape[-2])
        zeros = f.zeros(shape, self.arguments["x"])
        experts = self.arguments.get("experts")
        sums = f.op(
            f"fp4.scaled_matvec matrix({typed(*self._operand(matrix))}) vector({typed(*vector)}) "
            f"{f'experts({typed(experts)})' if experts else ''} outs({typed(zeros)}) "
            f"{{{', '.join(self.product.attributes)}}} -> $type",
            shape,
            "f32",
        )
        return f.map(lambda value: self._scale_and_bias(matrix, value), "f32", sums)

    def _read(self, name: str, indices: list[Value]) -> Value:
        """An argument's element at as many of `indices` as it has axes."""
        value = self.arguments[name]
        return self.f.convert(self.f.extract(value, indices[: len(value.shape or ())]), "f32")

    def _scale_and_bias(self, matrix: Operand, value: Value) -> Value:
        f = self.f
        *vector, row = (f.index(axis) for axis in range(self.rank))
        position, exists = [*vector[: len(matrix.shape) - 2], row], None
        if experts := self.arguments.get("experts"):
            expert = f.op(
                f"arith.index_cast {typed(f.extract(experts, vector))} to $type", None, "index"
            )
            count = f.constant(matrix.shape[0] or 0, "index")
            exists = f.op(f"arith.cmpi ult, {expert.name}, {count.name} : index", None, "i1")
            position[0] = f.select(exists, expert)

        if f"{matrix.name}_global" in self.arguments:
            value = f.apply("arith.mulf", value, self._read(f"{matrix.name}_global", position))
        if "x_global" in self.arguments:
            value = f.apply("arith.mulf", value, self._read("x_global", vector))
        name = "bias" if matrix.name == "w" else f"{matrix.name}_bias"
        if bias := self.arguments.get(name):
            value = f.apply(
                "arith.addf", value, self._read(name, position[-len(bias.shape or ()) :])
            )
        return f.select(exists, value) if exists else value

    def _half_of_rows(self, sums: Value, first: int, step: int) -> Value:
        *outer, rows = sums.shape or ()
        shape = (*outer, (rows or 0) // 2)
        dynamic = self.f.dynamic_sizes(shape, self.arguments["x"])
        sizes = ", ".join(dynamic if size is None else str(size) for size in shape)
        slices = f"{[*[0] * len(outer), first]}[{sizes}]{[*[1] * len(outer), step]}"
        return self.f.op(
            f"tensor.extract_slice {sums.name}{slices} : {sums.type} to $type", shape, "f32"
        )

    def _finish(self, value: Value, up: Value | None = None) -> Value:
        f, activation = self.f, self.product.activation
        if activation == INTERLEAVED and up:
            limit = self.arguments["limit"]
            value = _sigmoid_times(f, f.apply("arith.minimumf", value, limit), slope=1.702)
            up = f.apply(
                "arith.maximumf", f.apply("arith.minimumf", up, limit), f.apply("arith.negf", limit)
            )
            up = f.apply("arith.addf", up, 1)
        elif activation:
            value = ACTIVATIONS[activation](f, value)
        if up:
            value = f.apply("arith.mulf", value, up)
        if "residual" in self.arguments:
            position = [f.index(axis) for axis in range(self.rank)]
            value = f.apply("arith.addf", value, self._read("residual", position))
        return value

    def _sum_choices(self, results: Value) -> Value:
        """Extracts the terms, since each slice of a product would become a product of its own."""
        f, (tokens, choices, rows) = self.f, results.shape or ()
        shape, element = (tokens, rows), self.product.result_element

        def add_terms() -> list[Value]:
            token, row, total = f.index(0), f.index(1), f.constant(0, "f32")
            for choice in range(choices or 0):
                position = [token, f.constant(choice, "index"), row]
                term = f.extract(results, position), self._read("weights", position)
                total = f.apply("arith.addf", total, f.apply("arith.mulf", *term))
            return [f.convert(total, element)]

        sizes = f.dynamic_sizes(shape, self.arguments["x"])
        return f.map_into(add_terms, [f.op(f"tensor.empty({sizes}) : $type", shape, element)])[0]
