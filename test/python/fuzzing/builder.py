"""Writes a function op by op, and evaluates each op with NumPy as it goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np
from reference import BLOCKS, FLOAT_DTYPES, SCALE_ELEMENTS, pack, swizzle

from .choices import Choices
from .data import Array

CODE = "f4E2M1FN"
FP8_DTYPES = {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}
SCALE_LAYOUTS = {"blocked_128x4": "blocked_128x4", "aiter_scales": "aiter"}


@dataclass(eq=False)
class Extent:
    size: int
    is_dynamic: bool = False
    multiple: int = 1
    """What a dynamic size is a multiple of in every case."""
    name: str | None = None

    def is_multiple_of(self, factor: int) -> bool:
        return (self.multiple if self.is_dynamic else self.size) % factor == 0

    def divide(self, factor: int) -> "Extent":
        return Extent(self.size // factor, self.is_dynamic, max(1, self.multiple // factor))


Shape = Sequence[Extent]


def get_sizes(shape: Shape) -> tuple[int, ...]:
    return tuple(extent.size for extent in shape)


def format_type(shape: Shape, element: str) -> str:
    return f"tensor<{''.join('?x' if e.is_dynamic else f'{e.size}x' for e in shape)}{element}>"


def format_list(items: Sequence[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


class Value(NamedTuple):
    name: str
    shape: Shape
    element: str
    data: Array
    """FP4 codes take a byte each, and FP8 values are their bytes."""

    @property
    def type(self) -> str:
        return format_type(self.shape, self.element)

    @property
    def has_empty_type(self) -> bool:
        """Upstream refuses any slice of such a tensor."""
        return any(extent.size == 0 and not extent.is_dynamic for extent in self.shape)

    @property
    def stored(self) -> Array:
        return pack(self.data) if self.element == CODE else self.data


class Builder:
    """The text depends on the program's choices alone. A case adds dynamic sizes and data."""

    def __init__(self, rng: np.random.Generator, allows_constants: bool) -> None:
        self.rng, self.allows_constants = rng, allows_constants
        self.arguments: list[Array | int | float] = []
        self.results: list[Value] = []
        self.updates: dict[int, int] = {}
        """For each result that is an argument with a slice inserted, which argument."""
        self.argument_types: list[str] = []
        self._lines: list[str] = []

    @property
    def text(self) -> str:
        types = ", ".join(result.type for result in self.results)
        lines = [*self._lines, f"return {', '.join(r.name for r in self.results)} : {types}"]
        body = "".join(f"  {line}\n" for line in lines)
        parameters = ", ".join(f"%arg{i}: {type}" for i, type in enumerate(self.argument_types))
        return f"func.func @f({parameters})\n    -> ({types}) {{\n{body}}}\n"

    def write(self, op: str, results: int = 1) -> str:
        name = f"%{len(self._lines)}"
        self._lines.append(f"{name}{f':{results}' * (results > 1)} = {op}")
        return name

    def add(self, op: str, shape: Shape, element: str, data: Array) -> Value:
        """`$` in `op` stands for the result's type."""
        data = np.asarray(data)
        assert data.shape == get_sizes(shape), op
        return Value(self.write(op.replace("$", format_type(shape, element))), shape, element, data)

    def parameter(self, type: str, value: Array | int | float) -> str:
        name = f"%arg{len(self.arguments)}"
        self.argument_types.append(type)
        self.arguments.append(value)
        return name

    def argument(self, shape: Shape, element: str, data: Array) -> Value:
        value = Value("", shape, element, np.asarray(data))
        value = value._replace(name=self.parameter(value.type, value.stored))
        for dim, extent in enumerate(shape):
            if extent.is_dynamic and not extent.name:
                index = self.write(f"arith.constant {dim} : index")
                extent.name = self.write(f"tensor.dim {value.name}, {index} : {value.type}")
        return value

    def size(self, extent: Extent) -> str:
        if not extent.is_dynamic:
            return str(extent.size)
        extent.name = extent.name or self.parameter("index", extent.size)
        return extent.name

    def dynamic_sizes(self, shape: Shape, brackets: str = "[]") -> str:
        sizes = ", ".join(self.size(extent) for extent in shape if extent.is_dynamic)
        return brackets[0] + sizes + brackets[1] if sizes or brackets == "()" else ""

    def empty(self, shape: Shape, element: str) -> str:
        """As the `outs` of a linalg op."""
        type = format_type(shape, element)
        name = self.write(f"tensor.empty({self.dynamic_sizes(shape, '()')[1:-1]}) : {type}")
        return f"outs({name} : {type})"

    def splat(self, c: Choices, shape: Shape, element: str, number: float) -> Value:
        data = np.full(get_sizes(shape), number, FLOAT_DTYPES[element])
        kind = c.pick("splat", ["dense", "splat", "fill"])
        if kind == "dense" and not any(extent.is_dynamic for extent in shape):
            return self.add(f"arith.constant dense<{number:e}> : $", shape, element, data)
        if c.chance("at run time", 0.3):
            scalar = self._scalar(c, element, number)
        else:
            scalar = self.write(f"arith.constant {number:e} : {element}")
        if kind == "fill":
            op = f"linalg.fill ins({scalar} : {element}) {self.empty(shape, element)} -> $"
        else:
            op = f"tensor.splat {scalar}{self.dynamic_sizes(shape)} : $"
        return self.add(op, shape, element, data)

    def _scalar(self, c: Choices, element: str, number: float) -> str:
        source = c.pick("source", ["argument", "argument", "tensor", "arithmetic"])
        if source == "tensor":
            tensor = self.argument([], element, np.array(number, FLOAT_DTYPES[element]))
            return self.write(f"tensor.extract {tensor.name}[] : {tensor.type}")
        if source == "argument":
            return self.parameter(element, number)
        negated = self.parameter(element, -number)
        other = self.parameter(element, 2 * abs(number) + 1.0)
        scalar = self.write(f"arith.negf {negated} : {element}")
        is_less = self.write(f"arith.cmpf olt, {scalar}, {other} : {element}")
        return self.write(f"arith.select {is_less}, {scalar}, {other} : {element}")

    def broadcast(self, value: Value, shape: Shape, added: list[int]) -> Value:
        outs = self.empty(shape, value.element)
        op = f"linalg.broadcast ins({value.name} : {value.type}) {outs} dimensions = {added}"
        data = np.broadcast_to(np.expand_dims(value.data, tuple(added)), get_sizes(shape))
        return self.add(op, shape, value.element, data)

    def transpose(self, value: Value, order: list[int]) -> Value:
        shape = [value.shape[dim] for dim in order]
        outs = self.empty(shape, value.element)
        op = f"linalg.transpose ins({value.name} : {value.type}) {outs} permutation = {order}"
        return self.add(op, shape, value.element, value.data.transpose(order))

    def slice(self, value: Value, offsets: Shape, shape: Shape, strides: list[int]) -> Value:
        """If `shape` is short, it drops the leading dimension."""
        sizes = [Extent(1)] * (len(offsets) - len(shape)) + list(shape)
        bounds = [format_list([self.size(e) for e in extents]) for extents in (offsets, sizes)]
        op = f"tensor.extract_slice {value.name}{''.join(bounds)}{strides} : {value.type} to $"
        data = value.data[_select(offsets, sizes, strides)].reshape(get_sizes(shape))
        return self.add(op, shape, value.element, data)

    def insert(
        self, value: Value, whole: Value, offsets: Shape, sizes: Shape, strides: list[int]
    ) -> Value:
        bounds = [format_list([self.size(e) for e in extents]) for extents in (offsets, sizes)]
        op = f"tensor.insert_slice {value.name} into {whole.name}{''.join(bounds)}{strides}"
        data = whole.data.copy()
        data[_select(offsets, sizes, strides)] = value.data
        return self.add(f"{op} : {value.type} into $", whole.shape, whole.element, data)

    def concat(self, values: Sequence[Value], dim: int) -> Value:
        """Along a static dimension."""
        data, shape = np.concatenate([v.data for v in values], dim), list(values[0].shape)
        shape[dim] = Extent(data.shape[dim])
        names, types = ", ".join(v.name for v in values), ", ".join(v.type for v in values)
        op = f"tensor.concat dim({dim}) {names} : ({types}) -> $"
        return self.add(op, shape, values[0].element, data)

    def reduce(self, c: Choices, value: Value, op: str) -> Value:
        """The sum or the maximum along the last dimension, in f32 and starting from zero."""
        *shape, _ = value.shape
        function = np.add if op == "arith.addf" else np.maximum
        data = function.reduce(value.data, -1, initial=0)
        keeps = bool(shape) and c.chance("keeps the dimension", 0.4)
        start = self.splat(c.within("start"), [*shape, Extent(1)] if keeps else shape, "f32", 0.0)
        operands = f"ins({value.name} : {value.type}) outs({start.name} : $)"
        if not keeps:
            op = f"linalg.reduce {{ {op} }} {operands} dimensions = [{len(shape)}]"
            return self.add(op, shape, "f32", data)
        loops = "".join(f"d{dim}, " for dim in range(len(shape)))
        maps = format_list([f"affine_map<({loops}k) -> ({loops}{last})>" for last in "k0"])
        iterators = format_list(['"parallel"'] * len(shape) + ['"reduction"'])
        op = f"""linalg.generic {{indexing_maps = {maps}, iterator_types = {iterators}}}
      {operands} {{
  ^bb0(%in: f32, %out: f32):
    %result = {op} %in, %out : f32
    linalg.yield %result : f32
  }} -> $"""
        kept = self.add(op, start.shape, "f32", data[..., None])
        return self.collapse(kept, len(shape) - 1, shape[-1])

    def collapse(self, value: Value, dim: int, extent: Extent) -> Value:
        """Merges `dim` and the next dimension into `extent`."""
        shape = [*value.shape[:dim], extent, *value.shape[dim + 2 :]]
        op = f"tensor.collapse_shape {value.name} {_group(shape, dim)} : {value.type} into $"
        return self.add(op, shape, value.element, value.data.reshape(get_sizes(shape)))

    def expand(self, value: Value, dim: int, extents: Shape) -> Value:
        shape = [*value.shape[:dim], *extents, *value.shape[dim + 1 :]]
        sizes = format_list([self.size(extent) for extent in shape])
        op = f"tensor.expand_shape {value.name} {_group(value.shape, dim)} output_shape {sizes}"
        data = value.data.reshape(get_sizes(shape))
        return self.add(f"{op} : {value.type} into $", shape, value.element, data)

    def operand(self, c: Choices, shape: Shape, element: str, data: Array) -> Value:
        """A value that holds `data`: an argument, a constant, or a view of another operand."""
        views = ["cast"] * bool(shape) + ["slice", "slice", "collapse"] * (0 < len(shape) < 5)
        views += ["expand"] * (len(shape) > 1) + ["bytes"] * (element == CODE)
        views += ["transpose"] * (len(shape) > 1 and element != CODE)
        layouts = _list_layouts(shape, element)
        if layouts and "storage/" not in c.prefix and c.chance("swizzled", 0.3):
            return self._unswizzle(c, c.pick("layout", layouts), shape, element, data)
        is_static = not any(extent.is_dynamic for extent in shape)
        may_be_constant = self.allows_constants and is_static and 0 < data.size < 20000
        if may_be_constant and c.chance("constant", 0.5):
            op = f'arith.constant dense<"0x{data.tobytes().hex()}"> : $'
            return self.add(op, shape, element, data)
        if not views or not c.chance("is view", 0.12):
            return self.argument(shape, element, data)

        view, inner = c.pick("view", views), c.within("source")
        dim = c.integer("dim", 0, len(shape) - 1 - (view == "expand"))
        if view == "slice":
            return self._slice_operand(c, shape, element, data)
        if view == "bytes":
            source = self.operand(inner, [*shape[:-1], shape[-1].divide(2)], "i8", pack(data))
            op = f"fp4.from_bytes {source.name} : {source.type} to $"
            return self.add(op, shape, element, data)
        if view == "transpose":
            source = self.operand(inner, shape[::-1], element, data.T)
            return self.transpose(source, list(range(len(shape)))[::-1])
        if view == "expand":
            pair = shape[dim : dim + 2]
            flat = [*shape[:dim], multiply_extents(*pair), *shape[dim + 2 :]]
            source = self.operand(inner, flat, element, data.reshape(get_sizes(flat)))
            return self.expand(source, dim, pair)
        if view == "collapse":
            is_packed = element == CODE and dim == len(shape) - 1
            factor = 2 if is_packed or shape[dim].is_multiple_of(2) else 1
            split = [*shape[:dim], shape[dim].divide(factor), Extent(factor), *shape[dim + 1 :]]
            source = self.operand(inner, split, element, data.reshape(get_sizes(split)))
            return self.collapse(source, dim, shape[dim])
        loose = [*shape[:dim], Extent(shape[dim].size, True), *shape[dim + 1 :]]
        source = self.operand(inner, loose, element, data)
        return self.add(f"tensor.cast {source.name} : {source.type} to $", shape, element, data)

    def _slice_operand(self, c: Choices, shape: Shape, element: str, data: Array) -> Value:
        sizes = [Extent(1)] * c.chance("drops a dimension", 0.2) + list(shape)
        offsets, strides, whole = [], [], []
        for dim, extent in enumerate(sizes):
            unit = 2 if element == CODE and dim == len(sizes) - 1 else 1
            offset = unit * c.pick(f"offset {dim}", [0, 0, 1, 3, 16, 32][: 3 + 3 * (dim > 0)])
            offsets.append(Extent(offset, c.chance(f"dynamic offset {dim}", 0.2)))
            strides.append(c.pick(f"stride {dim}", [1, 1, 1, 2]) if unit == 1 else 1)
            multiple = c.pick(f"multiple {dim}", [unit, 4, 64]) if dim >= len(sizes) - 2 else 1
            size = -(-(offset + max(extent.size, 1) * strides[-1]) // multiple) * multiple
            whole.append(Extent(size, extent.is_dynamic, multiple))
        poisoned = np.empty(get_sizes(whole), data.dtype)
        poisoned.view(np.uint8)[...] = 0xF if element == CODE else 0xFF
        poisoned[_select(offsets, sizes, strides)] = data
        source = self.operand(c.within("source"), whole, element, poisoned)
        return self.slice(source, offsets, shape, strides)

    def _unswizzle(self, c: Choices, layout: str, shape: Shape, element: str, data: Array) -> Value:
        stack = shape[:-2]
        one = np.zeros(get_sizes(shape[len(stack) :]), np.uint8)
        size = len(_swizzle(one, layout))
        flat = [*stack, Extent(size, any(extent.is_dynamic for extent in shape[-2:]), 512)]
        stored = _swizzle(data, layout).reshape(get_sizes(flat))
        if c.chance("swizzled here", 0.1):
            plain = self.argument(shape, element, data)
            op = f"fp4.swizzle {plain.name} layout({layout}) : {plain.type} to $"
            storage = self.add(op, flat, element, stored)
        else:
            storage = self.operand(c.within("storage"), flat, element, stored)
        op = f"fp4.unswizzle {storage.name}{self.dynamic_sizes(shape)} layout({layout})"
        return self.add(f"{op} : {storage.type} to $", shape, element, data)

    def fp4_operand(
        self, c: Choices, shape: Shape, format: str, codes: Array, scales: Array
    ) -> tuple[Value, Value]:
        blocks = [*shape[:-1], shape[-1].divide(BLOCKS[format])]
        return (
            self.operand(c.within("codes"), shape, CODE, codes),
            self.operand(c.within("scales"), blocks, SCALE_ELEMENTS[format], scales),
        )


def multiply_extents(a: Extent, b: Extent) -> Extent:
    return Extent(a.size * b.size, a.is_dynamic or b.is_dynamic)


def unpack(codes: Array) -> Array:
    return np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:-1], 2 * codes.shape[-1])


def _list_layouts(shape: Shape, element: str) -> list[str]:
    if element in SCALE_ELEMENTS.values() and 1 <= len(shape) <= 3:
        return list(SCALE_LAYOUTS)
    is_matrix = element == CODE and len(shape) in (2, 3)
    if is_matrix and shape[-2].is_multiple_of(16) and shape[-1].is_multiple_of(64):
        return ["aiter_codes"]
    return []


def _swizzle(data: Array, layout: str) -> Array:
    if data.size == 0:
        return data.ravel()
    if layout == "aiter_codes":
        return unpack(swizzle(pack(data), "aiter codes"))
    return swizzle(data, SCALE_LAYOUTS[layout])


def _select(offsets: Shape, sizes: Shape, strides: list[int]) -> tuple[slice, ...]:
    return tuple(
        slice(offset.size, offset.size + extent.size * stride, stride)
        for offset, extent, stride in zip(offsets, sizes, strides, strict=True)
    )


def _group(shape: Shape, dim: int) -> list[list[int]]:
    """The reassociation that splits `dim` of `shape` in two."""
    return [[d, d + 1] if d == dim else [d + (d > dim)] for d in range(len(shape))]
