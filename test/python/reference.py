"""The numerics in float64, from ml_dtypes alone, and data to try them on."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

BLOCKS = {"nvfp4": 16, "mxfp4": 32}
SCALE_DTYPES = {"nvfp4": ml_dtypes.float8_e4m3fn, "mxfp4": ml_dtypes.float8_e8m0fnu}
SCALE_ELEMENTS = {"nvfp4": "f8E4M3FN", "mxfp4": "f8E8M0FNU"}
FLOAT_DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
FORMATS = tuple(BLOCKS)
VECTORS = ("fp4", *FLOAT_DTYPES)
ONE = {"nvfp4": 0x38, "mxfp4": 127}
NAN = {"nvfp4": 0x7F, "mxfp4": 255}

CODE_VALUES = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float64)


class FP4(NamedTuple):
    codes: np.ndarray
    scales: np.ndarray
    format: str

    def __getitem__(self, rows):
        return FP4(self.codes[rows], self.scales[rows], self.format)


def pack(nibbles):
    return (nibbles[..., 0::2] | nibbles[..., 1::2] << 4).astype(np.uint8)


def to_float64(x):
    if not isinstance(x, FP4):
        return x.astype(np.float64)
    *rows, size = x.codes.shape
    nibbles = np.stack([x.codes & 15, x.codes >> 4], -1).reshape(*rows, 2 * size)
    with np.errstate(invalid="ignore"):
        scales = x.scales.view(SCALE_DTYPES[x.format]).astype(np.float64)
    return CODE_VALUES[nibbles] * scales.repeat(BLOCKS[x.format], -1)


def product(w, x):
    """The sums, and the sums of the terms' magnitudes."""
    vectors = to_float64(x)
    is_single = vectors.ndim < w.codes.ndim
    if is_single:
        vectors = vectors[..., None, :]
    sums = np.empty((*vectors.shape[:-1], w.codes.shape[-2]))
    magnitudes = np.empty_like(sums)
    # A piece at a time, since float64 is 16 times as large.
    for first in range(0, sums.shape[-1], 128):
        rows = slice(first, first + 128)
        matrix = to_float64(w[..., rows, :]).swapaxes(-1, -2)
        sums[..., rows], magnitudes[..., rows] = vectors @ matrix, abs(vectors) @ abs(matrix)
    return (sums[..., 0, :], magnitudes[..., 0, :]) if is_single else (sums, magnitudes)


def assert_within_bound(found, expected, magnitudes):
    """The bound for random data, then one rounding to the result's type."""
    assert found.shape == expected.shape
    assert np.isfinite(expected).all()
    allowed = 2.0**-16 * magnitudes
    info = ml_dtypes.finfo(found.dtype)
    if info.bits < 32:
        allowed += float(info.eps) / 2 * (abs(expected) + allowed + float(info.tiny))
    error = abs(found.astype(np.float64) - expected)
    assert (error <= allowed).all(), f"first at {np.argwhere(~(error <= allowed))[0]}"


def random_fp4(rng, shape, format, scale_codes=None):
    *rows, k = shape
    if scale_codes is None:
        scale_codes = (
            [*range(0x28, 0x40), *range(0xA8, 0xC0)] if format == "nvfp4" else range(124, 129)
        )
    codes = rng.integers(0, 256, (*rows, k // 2), dtype=np.uint8)
    scales = rng.choice(np.array(scale_codes, np.uint8), (*rows, k // BLOCKS[format]))
    return FP4(codes, scales, format)


def random_vector(rng, shape, format, kind):
    if kind == "fp4":
        return random_fp4(rng, shape, format)
    return rng.standard_normal(shape).astype(FLOAT_DTYPES[kind])


def round_to_codes(values):
    return np.clip(values, -6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)


def quantize(values, format, rule="floor", global_scale=1):
    """The published recipes, in floating point."""
    *rows, k = values.shape
    with np.errstate(all="ignore"):
        blocks = values.astype(np.float32).reshape(*rows, k // BLOCKS[format], BLOCKS[format])
        is_finite = np.isfinite(blocks).all(-1)
        blocks = np.where(is_finite[..., None], blocks, 0)
        largest = abs(blocks).max(-1)
        if format == "mxfp4":
            half_significand, exponent = np.frexp(largest.astype(np.float64))
            doubles = {
                "floor": 0,
                "even": half_significand >= 0.875,
                "rceil": half_significand > 0.75,
            }
            exponent = np.where(largest == 0, -127, np.maximum(exponent - 3 + doubles[rule], -127))
            scales, quotients = exponent + 127, blocks / np.exp2(exponent)[..., None]
        else:
            wanted = largest / (6 * np.float32(global_scale))
            rounded = (
                np.where(wanted == 0, 1, wanted).clip(2.0**-9, 448).astype(SCALE_DTYPES[format])
            )
            divisors = rounded.astype(np.float32) * np.float32(global_scale)
            scales, quotients = rounded.view(np.uint8), blocks / divisors[..., None]
    scales = np.where(is_finite, scales, NAN[format]).astype(np.uint8)
    return FP4(pack(round_to_codes(quotients).reshape(values.shape)), scales, format)


def swizzle(array, layout, padding=0xFF):
    """As the libraries that define the layouts do: pad, reshape and transpose."""
    if layout == "plain":
        return array
    rows, columns, split, order = {
        "blocked_128x4": (128, 4, (4, 32, -1, 4), (0, 3, 2, 1, 4)),
        "aiter": (256, 8, (2, 16, -1, 2, 4), (0, 3, 5, 2, 4, 1)),
        "aiter codes": (16, 32, (16, -1, 16), (0, 2, 1, 3)),
    }[layout]
    matrices = array.reshape(-1, *np.atleast_2d(array).shape[-2:])
    widths = [(0, 0), (0, -matrices.shape[1] % rows), (0, -matrices.shape[2] % columns)]
    padded = np.pad(matrices, widths, constant_values=padding)
    tile_rows = int(np.prod(split[: split.index(-1)]))
    tiles = padded.reshape(len(padded) * padded.shape[1] // tile_rows, *split)
    return np.ascontiguousarray(tiles.transpose(order)).reshape(-1)
