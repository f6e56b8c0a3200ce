"""FP4 codes with their scales."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from . import _arrays
from ._arrays import Array


class Format(NamedTuple):
    block: int
    scale_element: str


FORMATS = {"nvfp4": Format(16, "f8E4M3FN"), "mxfp4": Format(32, "f8E8M0FNU")}


def is_host_number(value: Any) -> bool:
    """Whether `value` is one real number that can be read without waiting for a device."""
    if isinstance(value, np.ndarray | np.generic):
        return value.shape == () and value.dtype.name in _arrays.FLOAT_ELEMENTS
    if _arrays.is_tensor(value):
        return bool(value.shape == () and value.is_cpu and value.is_floating_point())
    return isinstance(value, numbers.Real)


class BlockScaled:
    """A tensor of FP4 elements, with a scale for each block of its last axis. Nothing is copied.

    Args:
        codes: Bytes of shape (..., K / 2). Element 2i is the low nibble of byte i.
        scales: Shape (..., K / 16) for "nvfp4", or (..., K / 32) for "mxfp4".
        format: "nvfp4", whose scales are E4M3, or "mxfp4", whose scales are E8M0.
        global_scale: Multiplies every element. A number, or an array whose axes are the first
            axes of `codes`: one value for each row, for each matrix of a stack, or for both.
    """

    def __init__(
        self, codes: Array, scales: Array, format: str, *, global_scale: float | Array | None = None
    ) -> None:
        self._codes, self._scales = codes, scales
        self._format, self._global_scale = format, global_scale
        if not isinstance(format, str) or format not in FORMATS:
            raise ValueError(f"expected format to be 'nvfp4' or 'mxfp4', found {format!r}")
        self._check_storage()
        if global_scale is not None and not is_host_number(global_scale):
            self._check_global_scale()

    @property
    def codes(self) -> Array:
        return self._codes

    @property
    def scales(self) -> Array:
        return self._scales

    @property
    def format(self) -> str:
        return self._format

    @property
    def global_scale(self) -> float | Array | None:
        return self._global_scale

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in elements, (..., K)."""
        return (*self._codes.shape[:-1], 2 * self._codes.shape[-1])

    def __repr__(self) -> str:
        return f"BlockScaled(shape={self.shape}, format={self.format!r})"

    def _check_storage(self) -> None:
        block, scale_element = FORMATS[self.format]
        codes, scales = _arrays.view(self.codes, "codes"), _arrays.view(self.scales, "scales")
        _arrays.check_dtype(codes, "f4E2M1FN", "codes")
        _arrays.check_dtype(scales, scale_element, f"{self.format} scales")
        _arrays.check_place(scales, codes.place, "scales")
        if not codes.shape or self.shape[-1] % block:
            raise ValueError(
                f"expected rows of codes in blocks of {block} elements, {block // 2} bytes, "
                f"found shape {codes.shape}"
            )
        expected = (*codes.shape[:-1], self.shape[-1] // block)
        if scales.shape != expected:
            raise ValueError(f"expected scales of shape {expected}, found {scales.shape}")
        for name, view in ("codes", codes), ("scales", scales):
            if not view.has_contiguous_rows:
                raise ValueError(
                    f"expected {name} to be contiguous along K, found a stride of {view.strides[-1]}"
                )

    def _check_global_scale(self) -> None:
        scale = _arrays.view(self.global_scale, "global_scale")
        _arrays.check_place(scale, _arrays.view(self.codes, "codes").place, "global_scale")
        _arrays.float_element(scale.dtype, "global_scale")
        allowed = [self.shape[:rank] for rank in range(len(self.shape))]
        if scale.shape not in allowed:
            raise ValueError(
                f"expected global_scale of shape {' or '.join(map(str, allowed))}, "
                f"found {scale.shape}"
            )
