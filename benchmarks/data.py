"""Random operands on the GPU, and the checks that precede every timing."""

import functools
from typing import Any

import fp4
import torch
from cases import BLOCKS, Case

_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def random_fp4(shape: tuple[int, ...], format: str) -> fp4.BlockScaled:
    """All 16 codes, with scales from 1/8 to about 2 so that f16 results stay finite."""
    *rows, k = shape
    low, high = (0x20, 0x40) if format == "nvfp4" else (124, 129)
    codes = torch.randint(0, 256, (*rows, k // 2), dtype=torch.uint8, device="cuda")
    scales = torch.randint(
        low, high, (*rows, k // BLOCKS[format]), dtype=torch.uint8, device="cuda"
    )
    return fp4.BlockScaled(codes, scales, format)


def weight_bytes(w: fp4.BlockScaled) -> int:
    return int(w.codes.numel() + w.scales.numel())


@functools.lru_cache(maxsize=1)
def _matrix(shape: tuple[int, ...], format: str) -> fp4.BlockScaled:
    torch.manual_seed(0)
    return random_fp4(shape, format)


def operands(case: Case) -> tuple[fp4.BlockScaled, Any]:
    """The matrix and the vectors, the same for every contender."""
    stack = (case.batches,) if case.batches else ()
    w = _matrix((*stack, case.m, case.k), case.format)
    torch.manual_seed(1)
    # The contest's vectors have no axis for N.
    count = (case.n,) if case.vector == "bf16" or case.variant == "dynamic N and L" else ()
    return w, random_vector((*stack, *count, case.k), case.format, case.vector)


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
    return values[codes.long()] * scales.float().double().repeat_interleave(BLOCKS[x.format], -1)


def check(y: torch.Tensor, w: fp4.BlockScaled, x: Any) -> None:
    """Allows 2^-16 of the terms' magnitudes, and then one rounding to `y`'s dtype."""
    matrix, vectors = to_float64(w), to_float64(x)
    vectors = vectors.reshape(*w.shape[:-2], -1, w.shape[-1])
    expected = (vectors @ matrix.mT).reshape(y.shape)
    allowed = 2.0**-16 * (vectors.abs() @ matrix.abs().mT).reshape(y.shape)
    allowed += torch.finfo(y.dtype).eps / 2 * (expected.abs() + allowed)
    error = (y.double() - expected).abs()
    if not (error <= allowed).all():
        raise AssertionError(f"expected the float64 product, found errors up to {error.max():.3g}")


def check_roughly(y: torch.Tensor, expected: torch.Tensor) -> None:
    """Allows several roundings to bf16, as when partial sums are added in the result."""
    errors = (y.double() - expected).abs() / expected.square().mean().sqrt()
    typical, worst = float(errors.square().mean().sqrt()), float(errors.max())
    if not (typical < 0.01 and worst < 0.15):
        raise AssertionError(
            "expected errors of under 1% of a typical result, and none over 15%; "
            f"found {typical:.1%} and {worst:.1%}"
        )
