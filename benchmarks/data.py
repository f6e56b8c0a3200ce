"""Random operands on the GPU, and the checks that precede every timing."""

import functools
from collections.abc import Callable
from typing import Any

import fp4
import torch
from cases import BLOCKS, Case, routing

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
    w = _matrix((*((case.experts,) if case.experts else stack), case.m, case.k), case.format)
    torch.manual_seed(1)
    # The contest's vectors have no axis for N.
    count = (case.n,) if case.vector == "bf16" or case.variant == "dynamic N and L" else ()
    return w, random_vector((*stack, *count, case.k), case.format, case.vector)


def routings(case: Case) -> torch.Tensor:
    """Copies of the routing that share no expert, as many as fit one stack: (copies, N, T)."""
    copies = case.experts // case.matrices
    order = torch.randperm(case.experts, generator=torch.Generator().manual_seed(0))
    experts = order[: copies * case.matrices].reshape(copies, -1)
    return experts[:, torch.tensor(routing(case))].to("cuda")


def rotate_experts(make_stack: Callable[[], Any], routes: list[Any]) -> Callable[[int], Any]:
    """Makes the copies of a mixture: each is a stack and a route through experts of its own."""
    stack = functools.cache(lambda _: make_stack())
    return lambda index: (stack(index // len(routes)), routes[index % len(routes)])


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


def check_product_roughly(y: torch.Tensor, w: fp4.BlockScaled, x: torch.Tensor) -> None:
    check_roughly(y, x.double() @ to_float64(w).T)


def check_experts(y: torch.Tensor, case: Case, check_one: Callable[..., None]) -> None:
    """Checks each expert's product under the first routing. `y` has a row for each choice."""
    (w, x), ids = operands(case), routings(case)[0].flatten()
    for expert in ids.unique().tolist():
        (rows,) = torch.where(ids == expert)
        matrix = fp4.BlockScaled(w.codes[expert], w.scales[expert], w.format)
        check_one(y.reshape(-1, case.m)[rows], matrix, x[rows // case.choices])
