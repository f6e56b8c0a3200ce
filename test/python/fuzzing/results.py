"""Several results of one set of vectors, which are rotated, joined or written into a cache."""

import itertools
from collections.abc import Callable

import numpy as np
from reference import FLOAT_DTYPES

from .builder import FP8_DTYPES, Builder, Extent, Value, get_sizes
from .choices import Choices
from .epilogues import apply, combine, convert, draw_tensor, narrow_to_fp8


def _take(b: Builder, value: Value, offset: int, size: int, stride: int = 1) -> Value:
    """Of the last dimension."""
    *outer, _ = value.shape
    offsets = [*[Extent(0)] * len(outer), Extent(offset)]
    return b.slice(value, offsets, [*outer, Extent(size)], [*[1] * len(outer), stride])


def _rotate(b: Builder, c: Choices, x: Value) -> Value:
    """A rotary embedding of heads, which are the last two dimensions."""
    form = c.pick("form", ["halves", "rotate_half", "interleaved"])
    last, half = len(x.shape) - 1, x.shape[-1].size // 2
    starts, stride = ((0, 1), 2) if form == "interleaved" else ((0, half), 1)
    first, second = (_take(b, x, start, half, stride) for start in starts)
    shape = x.shape if form == "rotate_half" else first.shape

    def draw_angles(name: str) -> Value:
        table = draw_tensor(b, c.within(name), [*shape[:-2], shape[-1]], x.element, 1 / 64)
        return b.broadcast(table, shape, [last - 1])

    def mix(op: str, along: Value, across: Value) -> Value:
        terms = combine(b, "arith.mulf", along, cos), combine(b, "arith.mulf", across, sin)
        return combine(b, op, *terms)

    cos, sin = draw_angles("cos"), draw_angles("sin")
    if form == "rotate_half":
        return mix("arith.addf", x, b.concat([apply(b, "arith.negf", second), first], last))
    pair = [mix("arith.subf", first, second), mix("arith.addf", second, first)]
    if form == "halves":
        return b.concat(pair, last)
    columns = [b.expand(value, last, [Extent(half), Extent(1)]) for value in pair]
    return b.collapse(b.concat(columns, last + 1), last, x.shape[-1])


def _insert(b: Builder, c: Choices, value: Value) -> None:
    """Returns a larger argument with `value` written into it."""
    sizes = [Extent(1)] * c.chance("adds a dimension", 0.4) + list(value.shape)
    axis = c.integer("dim", 0, len(sizes) - 1)
    strides = [c.pick("stride", [1, 1, 1, 2]) if dim == axis else 1 for dim in range(len(sizes))]
    kind = c.pick("offset", ["constant", "argument", "tensor"])
    start = c.integer("start", 0, 9) if kind == "constant" else b.rng.integers(10)
    offsets, whole = [Extent(0)] * len(sizes), list(sizes)
    offsets[axis] = Extent(int(start), kind != "constant")
    if kind == "tensor":
        position = b.argument([], "i64", np.array(start, np.int64))
        number = b.write(f"tensor.extract {position.name}[] : {position.type}")
        offsets[axis].name = b.write(f"arith.index_cast {number} : i64 to index")
    is_dynamic = sizes[axis].is_dynamic or c.chance("dynamic length", 0.3)
    whole[axis] = Extent(sizes[axis].size * strides[axis] + 9, is_dynamic)
    old = b.rng.integers(1, 100, get_sizes(whole)).astype(value.data.dtype)
    cache = b.argument(whole, value.element, old)
    b.updates[len(b.results)] = len(b.arguments) - 1
    b.results.append(b.insert(value, cache, offsets, sizes, strides))


def draw_results(b: Builder, c: Choices, draw_product: Callable[[Choices, Extent], Value]) -> None:
    """`draw_product` gives a product with so many rows. All have the same vectors."""
    head_size = c.pick("head size", [2, 6, 16, 64, 128])
    counts = [c.integer(f"heads {n}", 1, 4) for n in range(c.integer("parts", 1, 3))]
    heights = [count * head_size for count in counts]
    if c.chance("joined matrix", 0.5):
        whole = draw_product(c, Extent(sum(heights)))
        if whole.has_empty_type:
            b.results.append(whole)
            return
        whole = convert(b, whole, c.pick("element", list(FLOAT_DTYPES)))
        starts = itertools.accumulate(heights, initial=0)
        parts = [_take(b, whole, *bounds) for bounds in zip(starts, heights, strict=False)]
    else:
        parts = [draw_product(c.within(f"part {n}"), Extent(h)) for n, h in enumerate(heights)]

    waiting: list[Value] = []
    for index, (part, count) in enumerate(zip(parts, counts, strict=True)):
        s, last = c.within(f"part {index}"), len(part.shape) - 1
        if part.has_empty_type:
            b.results.append(part)
            continue
        if s.chance("scaled", 0.5):
            scale = draw_tensor(b, s.within("scale"), part.shape, part.element, 0.125)
            part = combine(b, "arith.mulf", part, scale)
        part = convert(b, part, c.pick("type of the results", list(FLOAT_DTYPES)))
        end = s.pick("end", ["return", "return", "insert", "insert", "concat"])
        if s.chance("in heads", 0.7):
            rows, part = part.shape[-1], b.expand(part, last, [Extent(count), Extent(head_size)])
            if s.chance("rotated", 0.7):
                part = _rotate(b, s.within("rotation"), part)
            if end == "concat" or s.chance("flattened", 0.3):
                part = b.collapse(part, last, rows)
            elif last > 0 and s.chance("heads first", 0.3):
                part = b.transpose(part, [*range(last - 1), last, last - 1, last + 1])
        if end == "concat":
            waiting.append(part)
            continue
        if s.chance("FP8", 0.15):
            part = narrow_to_fp8(b, part, s.pick("FP8 type", list(FP8_DTYPES)))
        if end == "insert":
            _insert(b, s.within("cache"), part)
        else:
            b.results.append(part)
    if waiting:
        b.results.append(b.concat(waiting, len(waiting[0].shape) - 1))
