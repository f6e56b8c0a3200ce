"""GPU MODE's amd-mxfp4-mm task, on its tensors as they are."""

from typing import Any

import fp4


def custom_kernel(data: tuple[Any, ...]) -> Any:
    a, _, _, b_shuffle, b_scale_sh = data
    w = fp4.BlockScaled(b_shuffle, b_scale_sh, "mxfp4", code_layout="aiter", scale_layout="aiter")
    return fp4.matvec(w, a, quantize_x=True, rule="even")
