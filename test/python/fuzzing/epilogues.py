"""Random consumers of a product. Each op rounds correctly, so NumPy gives the same bits."""

from collections.abc import Callable

import numpy as np
from reference import FLOAT_DTYPES

from .builder import (
    FP8_DTYPES,
    Builder,
    Extent,
    Shape,
    Value,
    format_list,
    format_type,
    get_sizes,
    multiply_extents,
)
from .choices import Choices

BINARY = {
    "arith.addf": np.add,
    "arith.mulf": np.multiply,
    "arith.subf": np.subtract,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
}
UNARY = {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.floor": np.floor,
    "math.roundeven": np.rint,
}


def combine(b: Builder, op: str, left: Value, right: Value) -> Value:
    data = (BINARY | {"arith.divf": np.divide})[op](left.data, right.data)
    return b.add(f"{op} {left.name}, {right.name} : $", left.shape, left.element, data)


def apply(b: Builder, op: str, value: Value) -> Value:
    data = (UNARY | {"math.sqrt": np.sqrt})[op](value.data)
    return b.add(f"{op} {value.name} : $", value.shape, value.element, data)


def narrow_to_fp8(b: Builder, value: Value, element: str) -> Value:
    data = value.data.astype(FP8_DTYPES[element]).view(np.uint8)
    return b.add(f"arith.truncf {value.name} : {value.type} to $", value.shape, element, data)


def widen_fp8(b: Builder, value: Value) -> Value:
    data = value.data.view(FP8_DTYPES[value.element]).astype(np.float32)
    return b.add(f"arith.extf {value.name} : {value.type} to $", value.shape, "f32", data)


def convert(b: Builder, value: Value, element: str) -> Value:
    if element == value.element:
        return value
    if "f32" not in (element, value.element):
        value = convert(b, value, "f32")
    op = f"arith.{'extf' if element == 'f32' else 'truncf'} {value.name} : {value.type} to $"
    return b.add(op, value.shape, element, value.data.astype(FLOAT_DTYPES[element]))


def select_positive(b: Builder, c: Choices, test: Value, yes: Value, no: Value) -> Value:
    zero = b.splat(c.within("zero"), test.shape, test.element, 0.0)
    op = f"arith.cmpf ogt, {test.name}, {zero.name} : {test.type}"
    mask = b.add(op, test.shape, "i1", test.data > 0)
    op = f"arith.select {mask.name}, {yes.name}, {no.name} : {mask.type}, $"
    return b.add(op, yes.shape, yes.element, np.where(mask.data, yes.data, no.data))


def draw_tensor(b: Builder, c: Choices, shape: Shape, element: str, unit: float) -> Value:
    """Multiples of `unit` other than zero, which may vary along any of the dimensions."""
    if c.chance("is uniform", 0.25):
        return b.splat(c, shape, element, unit * c.pick("number", [2.0, -3.0, 5.0]))
    added = [dim for dim in range(len(shape)) if c.chance(f"broadcast {dim}", 0.3)]
    kept = [extent for dim, extent in enumerate(shape) if dim not in added]
    integers = b.rng.integers(1, 100, get_sizes(kept)) * b.rng.choice([-1, 1], get_sizes(kept))
    value = b.operand(c, kept, element, np.asarray(integers * unit).astype(FLOAT_DTYPES[element]))
    return b.broadcast(value, shape, added) if added else value


def _add_indices(b: Builder, c: Choices, value: Value) -> Value:
    rank, element = len(value.shape), value.element
    dim = c.integer("dim", 0, rank - 1)
    loops = ", ".join(f"d{d}" for d in range(rank))
    maps = format_list([f"affine_map<({loops}) -> ({loops})>"] * 2)
    iterators = format_list(['"parallel"'] * rank)
    # An `outs` that the body reads must be left unchanged all the same.
    outs = draw_tensor(b, c.within("outs"), value.shape, element, 0.25)
    op = f"""linalg.generic {{indexing_maps = {maps}, iterator_types = {iterators}}}
      ins({value.name} : $) outs({outs.name} : $) {{
  ^bb0(%in: {element}, %out: {element}):
    %index = linalg.index {dim} : index
    %integer = arith.index_cast %index : index to i32
    %real = arith.sitofp %integer : i32 to {element}
    %sum = arith.addf %in, %real : {element}
    %result = arith.subf %sum, %out : {element}
    linalg.yield %result : {element}
  }} -> $"""
    indices = np.indices(value.data.shape)[dim].astype(value.data.dtype)
    return b.add(op, value.shape, element, value.data + indices - outs.data)


def _split_in_two(b: Builder, c: Choices, value: Value) -> Value:
    """One generic with two results, which are transposed or not, and the second is an integer."""
    rank, element = len(value.shape), value.element
    loops = [f"d{d}" for d in range(rank)]
    orders = [-1 if c.chance(f"reverses {index}", 0.25) else 1 for index in range(3)]
    maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(loops[::o])})>" for o in orders]
    first, second = (value.shape[:: orders[0] * order] for order in orders[1:])
    integer = c.pick("integer", ["i32", "i8", "i64", "i1"])
    types = [format_type(first, element), format_type(second, integer)]
    outs = [b.empty(first, element), b.empty(second, integer)]
    names = ", ".join(out.removeprefix("outs(").split()[0] for out in outs)
    iterators = format_list(['"parallel"'] * rank)
    widen = "arith.andi %sign, %sign :" if integer == "i1" else "arith.extui %sign : i1 to"
    name = b.write(
        f"""linalg.generic {{indexing_maps = {format_list(maps)}, iterator_types = {iterators}}}
      ins({value.name} : {value.type}) outs({names} : {", ".join(types)}) {{
  ^bb0(%in: {element}, %first: {element}, %second: {integer}):
    %negated = arith.negf %in : {element}
    %sign = arith.cmpf olt, %in, %negated : {element}
    %flag = {widen} {integer}
    linalg.yield %negated, %flag : {element}, {integer}
  }} -> ({", ".join(types)})""",
        results=2,
    )
    negated, signs = (value.data if orders[0] == o else value.data.T for o in orders[1:])
    flags = (signs < 0).astype("bool" if integer == "i1" else f"int{integer[1:]}")
    if c.chance("returns both", 0.8):
        b.results.append(Value(f"{name}#1", second, integer, flags))
    return Value(f"{name}#0", first, element, -negated)


def _slice(b: Builder, c: Choices, value: Value) -> Value:
    """Of one dimension: every other element from both starts, or a run."""
    dim = len(value.shape) - 1 - c.integer("dim", 0, len(value.shape) - 1)
    extent = value.shape[dim]

    if value.has_empty_type:
        return value

    def take(offset: int, part: Extent, stride: int) -> Value:
        shape = [part if d == dim else e for d, e in enumerate(value.shape)]
        is_dynamic = c.chance("dynamic offset", 0.2)
        offsets = [Extent(offset, is_dynamic) if d == dim else Extent(0) for d in range(len(shape))]
        strides = [stride if d == dim else 1 for d in range(len(shape))]
        if dim == 0 and len(shape) > 1 and not part.is_dynamic and part.size == 1:
            shape = shape[c.chance("drops it", 0.5) :]
        return b.slice(value, offsets, shape, strides)

    if extent.is_dynamic:
        return take(0, extent.divide(2), c.pick("stride", [1, 2]))
    if extent.size < 2:
        return value
    if c.chance("in pairs", 0.5):
        half, stride = extent.divide(2), c.pick("stride", [1, 2])
        second = 1 if stride == 2 else half.size
        return combine(b, "arith.subf", take(0, half, stride), take(second, half, stride))
    offset = c.integer("offset", 0, extent.size - 1)
    return take(offset, Extent(extent.size - offset - c.integer("cut", 0, 1)), 1)


def _reshape(b: Builder, c: Choices, value: Value) -> Value:
    rank = len(value.shape)
    kind = c.pick("reshape", ["expand", *["collapse", "transpose"] * (rank > 1)])
    dim = c.integer("dim", 0, rank - 1 - (kind != "expand"))
    if kind == "collapse":
        return b.collapse(value, dim, multiply_extents(*value.shape[dim : dim + 2]))
    if kind == "transpose":
        return b.transpose(value, [*range(dim), dim + 1, dim, *range(dim + 2, rank)])
    if c.chance("unit first", 0.3):
        return b.expand(value, dim, [Extent(1), value.shape[dim]])
    factor = next(f for f in (3, 2, 1) if value.shape[dim].is_multiple_of(f))
    return b.expand(value, dim, [value.shape[dim].divide(factor), Extent(factor)])


STEPS = ["none", "operand", "operand", "convert", "convert", "product", "product", "unary"]
STEPS += ["divide", "earlier", "select", "indices", "slice", "slice", "reshape", "return"]
STEPS += ["two results", "product"]


def draw_epilogue(
    b: Builder, c: Choices, value: Value, draw_product: Callable[[Choices], Value]
) -> Value:
    """`draw_product` gives another product of the same shape."""
    first, earlier = value, [value]
    for index in range(c.integer("steps", 0, 5)):
        s = c.within(f"step {index}")
        step, op = s.pick("kind", STEPS), s.pick("op", list(BINARY))
        peers = [v for v in earlier if list(v.shape) == list(value.shape)]
        if step in ("operand", "divide"):
            other = draw_tensor(b, s, value.shape, value.element, 0.125)
            value = combine(b, op if step == "operand" else "arith.divf", value, other)
        elif step == "convert":
            value = convert(b, value, s.pick("element", list(FLOAT_DTYPES)))
        elif step == "product" and list(value.shape) == list(first.shape):
            value = combine(b, op, value, convert(b, draw_product(s), value.element))
        elif step == "unary":
            value = apply(b, s.pick("unary", list(UNARY)), value)
        elif step == "earlier":
            value = combine(b, op, convert(b, peers[0], value.element), value)
        elif step == "select":
            other = draw_tensor(b, s, value.shape, value.element, 1.0)
            value = select_positive(b, s, peers[0], value, other)
        elif step == "indices":
            value = _add_indices(b, s, value)
        elif step == "two results":
            value = _split_in_two(b, s, value)
        elif step == "slice":
            value = _slice(b, s, value)
        elif step == "reshape" and len(value.shape) < 5:
            value = _reshape(b, s, value)
        elif step == "return":
            b.results.append(value)
        earlier.append(value)
    return value
