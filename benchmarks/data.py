"""Random operands on the GPU, and the check that precedes every timing."""

from typing import Any

import fp4
import torch

_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_BLOCKS = {"nvfp4": 16, "mxfp4": 32}


def random_fp4(shape: tuple[int, ...], format: str) -> fp4.BlockScaled:
    """All 16 codes, with scales from 1/8 to about 2 so that f16 results stay finite."""
    *rows, k = shape
    low, high = (0x20, 0x40) if format == "nvfp4" else (124, 129)
    codes = torch.randint(0, 256, (*rows, k // 2), dtype=torch.uint8, device="cuda")
    scales = torch.randint(
        low, high, (*rows, k // _BLOCKS[format]), dtype=torch.uint8, device="cuda"
    )
    return fp4.BlockScaled(codes, scales, format)


def weight_bytes(w: fp4.BlockScaled) -> int:
    return int(w.codes.numel() + w.scales.numel())


def random_vector(shape: tuple[int, ...], format: str, kind: str) -> Any:
    if kind == "fp4":
        return random_fp4(shape, format)
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def to_float64(x: Any) -> torch.Tensor:
    if not isinstance(x, fp4.BlockScaled):
        return x.double()
    x = x.to_layout()
    values = torch.tensor([*_MAGNITUDES, *(-m for m in _MAGNITUDES)], device="cuda").double()
    codes = torch.stack([x.codes & 15, x.codes >> 4], -1).flatten(-2)
    scales = x.scales.view(torch.float8_e4m3fn if x.format == "nvfp4" else torch.float8_e8m0fnu)
    return values[codes.long()] * scales.float().double().repeat_interleave(_BLOCKS[x.format], -1)


def check(y: torch.Tensor, w: fp4.BlockScaled, x: Any) -> None:
    """Allows 2^-16 of the terms' magnitudes, and then one rounding to `y`'s dtype."""
    matrix, vectors = to_float64(w), to_float64(x)
    vectors = vectors.reshape(*w.shape[:-2], -1, w.shape[-1])
    expected = (vectors @ matrix.mT).reshape(y.shape)
    allowed = 2.0**-16 * (vectors.abs() @ matrix.abs().mT).reshape(y.shape)
    allowed += torch.finfo(y.dtype).eps / 2 * (expected.abs() + allowed)
    if not ((y.double() - expected).abs() <= allowed).all():
        raise AssertionError(f"wrong result for {w}")
