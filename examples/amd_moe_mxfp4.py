"""GPU MODE's amd-moe-mxfp4 task, on its tensors as they are."""

from typing import Any

import fp4


def custom_kernel(data: tuple[Any, ...], **options: Any) -> Any:
    """The task's widths are all multiples of 256, so its matrices have no padding."""
    x, _, _, _, _, gate_up, down, gate_up_scales, down_scales, weights, experts, _ = data
    w, down = (
        fp4.BlockScaled(codes, scales, "mxfp4", code_layout="aiter", scale_layout="aiter")
        for codes, scales in ((gate_up, gate_up_scales), (down, down_scales))
    )
    return fp4.mixture(
        w, down, x, experts, weights, activation="silu", quantize_x=True, rule="even", **options
    )
