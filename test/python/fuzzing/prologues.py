"""Random producers of a product's vectors.

They start from small integers, so that a sum along K is exact in any order. Every other op rounds
correctly, as in an epilogue.
"""

import numpy as np
from reference import FLOAT_DTYPES

from .builder import FP8_DTYPES, Builder, Extent, Shape, Value, get_sizes
from .choices import Choices
from .epilogues import apply, combine, convert, draw_tensor, narrow_to_fp8, widen_fp8


def _draw_integers(b: Builder, c: Choices, shape: Shape, element: str, has_nan: bool) -> Value:
    values = b.rng.integers(-7, 8, get_sizes(shape)).astype(FLOAT_DTYPES[element])
    if has_nan and values.size:
        values.flat[b.rng.integers(values.size)] = np.nan
    return b.operand(c, shape, element, values)


def _spread(b: Builder, statistic: Value, shape: Shape) -> Value:
    return b.broadcast(statistic, shape, [len(shape) - 1])


def _mean(b: Builder, c: Choices, value: Value) -> Value:
    total, k = b.reduce(c, value, "arith.addf"), value.shape[-1]
    count = b.splat(c.within("count"), total.shape, "f32", 64.0 if k.is_dynamic else k.size)
    return combine(b, "arith.divf", total, count)


def _normalize(b: Builder, c: Choices, x: Value, is_centered: bool) -> Value:
    def center(mean: Value) -> Value:
        return combine(b, "arith.subf", x, _spread(b, mean, x.shape))

    def mean_square(value: Value) -> Value:
        return _mean(b, c.within("squares"), combine(b, "arith.mulf", value, value))

    if not is_centered:
        centered, variance = x, mean_square(x)
    elif c.chance("two passes", 0.6):
        centered = center(apply(b, "math.roundeven", _mean(b, c.within("mean"), x)))
        variance = mean_square(centered)
    else:
        mean = _mean(b, c.within("mean"), x)
        centered, squared_mean = center(mean), combine(b, "arith.mulf", mean, mean)
        variance = combine(b, "arith.subf", mean_square(x), squared_mean)
    epsilon = b.splat(c.within("epsilon"), variance.shape, "f32", 0.25)
    root = apply(b, "math.sqrt", combine(b, "arith.addf", variance, epsilon))
    if c.chance("divides", 0.3):
        return combine(b, "arith.divf", centered, _spread(b, root, x.shape))
    factor = combine(b, "arith.divf", b.splat(c.within("one"), root.shape, "f32", 1.0), root)
    return combine(b, "arith.mulf", centered, _spread(b, factor, x.shape))


def _through_fp8(b: Builder, c: Choices, x: Value) -> tuple[Value, Value | None]:
    """`x` after a trip through FP8, and each vector's scale if the epilogue is to apply it."""
    element, extent = c.pick("element", list(FP8_DTYPES)), x.shape[-1]
    scope = c.pick("scope", ["tensor", "token", "block"])
    if scope == "block":
        size = c.pick("block", [n for n in (16, 32, 128) if extent.is_multiple_of(n)])
        x = b.expand(x, len(x.shape) - 1, [extent.divide(size), Extent(size)])
    is_given = c.chance("is given", 0.3)
    if scope == "tensor":
        scale = b.splat(c.within("scale"), x.shape[:-1], "f32", 0.375)
    elif is_given:
        scale = draw_tensor(b, c.within("scale"), x.shape[:-1], "f32", 0.125)
    else:
        largest = b.reduce(c, apply(b, "math.absf", x), "arith.maximumf")
        limit = b.splat(c.within("limit"), largest.shape, "f32", 448.0)
        scale = combine(b, "arith.divf", largest, limit)
    scales = _spread(b, scale, x.shape)
    if is_given:
        values = b.rng.integers(-7, 8, x.data.shape).astype(FP8_DTYPES[element])
        codes = b.operand(c.within("codes"), x.shape, element, values.view(np.uint8))
    else:
        codes = narrow_to_fp8(b, combine(b, "arith.divf", x, scales), element)
    x = widen_fp8(b, codes)
    if scope != "block" and c.chance("scales the sums", 0.5):
        return x, scale
    x = combine(b, "arith.mulf", x, scales)
    return b.collapse(x, len(x.shape) - 2, extent) if scope == "block" else x, None


def draw_prologue(
    b: Builder, c: Choices, shape: Shape, element: str, has_nan: bool
) -> tuple[Value, Value | None]:
    """The vectors, and perhaps a factor for each that the epilogue is to apply."""
    lead = shape[0]
    split = [lead]
    if len(shape) < 3 and c.chance("leading dimension", 0.25):
        factor = 2 if len(shape) > 1 and lead.is_multiple_of(2) else 1
        split = [Extent(factor), lead.divide(factor)]
    outer = [*split, *shape[1:]]

    x = _draw_integers(b, c.within("x"), outer, element, has_nan)
    if c.chance("residual", 0.4):
        x = combine(
            b, "arith.addf", x, _draw_integers(b, c.within("residual"), outer, element, False)
        )
        b.results += [x] * c.chance("returns the residual", 0.6)
    norm = c.pick("norm", ["none", "rms", "rms", "layer"])
    if norm != "none":
        x = _normalize(b, c.within("norm"), convert(b, x, "f32"), norm == "layer")
        x = convert(b, x, c.pick("type of the weight", ["f32", element]))
    for name, op in ("weight", "arith.mulf"), ("bias", "arith.addf"):
        if c.chance(name, 0.7 if name == "weight" else 0.25):
            if c.chance(f"{name} along K", 0.7):
                row = _draw_integers(b, c.within(name), outer[-1:], x.element, False)
                other = b.broadcast(row, outer, list(range(len(outer) - 1))) if outer[1:] else row
            else:
                other = draw_tensor(b, c.within(name), outer, x.element, 0.125)
            x = combine(b, op, x, other)
    if len(split) > 1:
        x = b.collapse(x, 0, lead)

    factors = None
    if c.chance("FP8", 0.3):
        x, factors = _through_fp8(b, c.within("FP8"), convert(b, x, "f32"))
    # With long significands, or tiny values, an exact sum could have only a few terms.
    if c.chance("whole numbers", 0.5):
        x = apply(b, "math.roundeven", x)
    elif element == "f32":
        x = convert(b, x, "bf16")
    x = convert(b, x, element)
    b.results += [x] * c.chance("returns the vectors", 0.1)
    return x, factors
