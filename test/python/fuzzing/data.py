"""Operands whose sums are exact in f32, so that every target must give the same bits."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from reference import BLOCKS, CODE_VALUES, FLOAT_DTYPES, NAN, SCALE_DTYPES

Array = Any

EXPONENTS = {
    "nvfp4": (-2, 6),
    "mxfp4": (0, 115),
    "f16": (-10, 14),
    "bf16": (0, 115),
    "f32": (0, 100),
}
"""The middle of each kind's exponents, and how far they may stray with room for a significand."""


class Spread(NamedTuple):
    """How exponents vary: the terms of one sum must stay close, but different sums need not."""

    tilt: Array
    """For each block, what the matrix's exponent gains and the vector's loses."""
    is_wide: bool
    """Whether each row and each vector has an exponent of its own."""
    has_nan: bool


def draw_exponents(rng: Any, kind: str, rows: tuple[int, ...], spread: Spread, sign: int) -> Array:
    middle, reach = EXPONENTS[kind]
    reach = min(reach, 40) * spread.is_wide
    return middle + rng.integers(-reach, reach + 1, (*rows, 1)) + sign * spread.tilt


def draw_fp4(
    rng: Any, format: str, rows: tuple[int, ...], spread: Spread, sign: int
) -> tuple[Array, Array]:
    """Codes, one a byte, and scales."""
    exponents = draw_exponents(rng, format, rows, spread, sign)
    bits = rng.integers(1, 5 if exponents.shape[-1] < 64 else 3)
    if format == "mxfp4":
        values = np.exp2(exponents + rng.integers(0, bits + 1, exponents.shape))
    else:
        values = np.exp2(exponents - 1) * rng.integers(1 - 2**bits, 2**bits, exponents.shape)
    scales = values.astype(SCALE_DTYPES[format]).view(np.uint8)
    if spread.has_nan and scales.size:
        scales.flat[rng.integers(scales.size)] = rng.choice([NAN[format], 0xFF])
    codes = rng.integers(0, 16, (*rows, scales.shape[-1] * BLOCKS[format]), np.uint8)
    return codes, scales


def draw_floats(rng: Any, element: str, block: int, rows: tuple[int, ...], spread: Spread) -> Array:
    dtype = FLOAT_DTYPES[element]
    exponents = draw_exponents(rng, element, rows, spread, -1).repeat(block, -1)
    bits = min(rng.choice([2, 3, 4, 6, 8, 11, 16]), ml_dtypes.finfo(dtype).nmant + 1)
    values = np.exp2(exponents) * rng.integers(1 - 2**bits, 2**bits, exponents.shape)
    if spread.has_nan and values.size:
        values.flat[rng.integers(values.size)] = np.nan
    return values.astype(dtype)


def decode(codes: Array, scales: Array, format: str) -> Array:
    factors = scales.view(SCALE_DTYPES[format]).astype(np.float64)
    return CODE_VALUES[codes] * factors.repeat(BLOCKS[format], -1)


def _find_units(values: Array) -> Array:
    """The largest power of two that divides each value; infinite for zero and NaN."""
    fractions, exponents = np.frexp(np.nan_to_num(values))
    integers = (fractions * 2.0**53).astype(np.int64)
    return np.where(integers == 0, np.inf, np.ldexp(integers & -integers, exponents - 53))


def multiply(matrix: Array, vectors: Array, outs: Array, block: int) -> tuple[Array, Array]:
    """For `... x M x K` and `... x N x K`, the sums, and whether the numerics promise them."""
    sums = outs + vectors @ matrix.swapaxes(-1, -2)
    magnitudes = abs(outs) + abs(vectors) @ abs(matrix).swapaxes(-1, -2)
    left, right = (
        _find_units(v).reshape(*v.shape[:-1], v.shape[-1] // block, block).min(-1)
        for v in (vectors, matrix)
    )
    units = (left[..., :, None, :] * right[..., None, :, :]).min(-1, initial=np.inf)
    units = np.minimum(units, _find_units(outs))
    is_inexact = (magnitudes >= 2.0**24 * units) | (units < 2.0**-126) | (magnitudes > 2.0**127)
    return sums, ~is_inexact | np.isnan(sums)
