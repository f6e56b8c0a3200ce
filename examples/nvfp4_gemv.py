"""GPU MODE's nvfp4_gemv task, on its tensors as they are."""

from typing import Any

import fp4


def _operand(codes: Any, permuted_scales: Any) -> fp4.BlockScaled:
    # The task's tensors are views, with the batch last, of [L, rows, K / 2] and 128x4 tiles.
    scales = permuted_scales.permute(5, 2, 4, 0, 1, 3)
    return fp4.BlockScaled(codes.permute(2, 0, 1), scales, "nvfp4", scale_layout="blocked_128x4")


def custom_kernel(data: tuple[Any, ...]) -> Any:
    a, b, _, _, sfa_permuted, sfb_permuted, c = data
    # The vector is row 0 of a matrix of 128 rows.
    fp4.matvec(_operand(a, sfa_permuted), _operand(b[:1], sfb_permuted), out=c.permute(2, 1, 0))
    return c
