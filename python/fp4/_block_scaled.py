"""FP4 codes with their scales."""

import math
import numbers
from typing import Any

import numpy as np

from . import _arrays
from ._arrays import Array, View
from ._formats import CODE_LAYOUTS, FORMATS, FP4, SCALE_LAYOUTS, Layout, check_choice
from ._ir import Function, Value
from ._module import run_cached


def is_host_number(value: Any) -> bool:
    """Whether `value` is one real number that can be read without waiting for a device."""
    if isinstance(value, np.ndarray | np.generic):
        return value.shape == () and value.dtype.name in _arrays.FLOAT_ELEMENTS
    if _arrays.is_tensor(value):
        return bool(value.shape == () and value.is_cpu and value.is_floating_point())
    return isinstance(value, numbers.Real)


def _as_stored(view: View, shape: tuple[int, ...], layout: Layout | None, name: str) -> View:
    """`view` as the IR takes an array of bytes whose plain shape is `shape`."""
    if layout is None:
        if view.shape != shape:
            raise ValueError(f"expected {name} of shape {shape}, found {view.shape}")
        if not view.has_contiguous_rows:
            stride = view.strides[-1]
            raise ValueError(
                f"expected {name} to be contiguous along K, found a stride of {stride}"
            )
        return view
    if len(shape) > 3:
        raise ValueError(f"expected swizzled {name} of at most 3 axes, found the shape {shape}")
    stored = layout.storage_shape(shape)
    if math.prod(view.shape) != math.prod(stored) or not view.is_contiguous:
        raise ValueError(
            f"expected swizzled {name} to be {math.prod(stored)} contiguous bytes, "
            f"found shape {view.shape} with strides {view.strides}"
        )
    return view._replace(shape=stored, strides=(stored[-1], 1)[-len(stored) :])


def _convert(
    view: View, shape: tuple[int, ...], element: str, source: Layout | None, target: Layout | None
) -> Array:
    if source == target:
        return view.array
    argument = Value("%stored", view.shape, element)
    f = Function([argument])
    result = f.unswizzle(argument, source, shape)
    if target:
        text = f"fp4.swizzle {result.name} layout({target.ir_name}) : {result.type} to $type"
        result = f.op(text, target.storage_shape(shape), element)
    return run_cached(f.finish(result), [view], view.place)[0].view(view.array.dtype)


class BlockScaled:
    """A tensor of FP4 elements, with a scale for each block of its last axis. Nothing is copied.

    Args:
        codes: Bytes of shape (..., K / 2). Element 2i is the low nibble of byte i.
        scales: Shape (..., K / 16) for "nvfp4", or (..., K / 32) for "mxfp4". Swizzled scales are
            a contiguous array of the padded size, of any shape.
        format: "nvfp4", whose scales are E4M3, or "mxfp4", whose scales are E8M0.
        global_scale: Multiplies every element. A number, or an array whose axes are the first
            axes of `codes`: one value for each row, for each matrix of a stack, or for both.
        code_layout: "plain" or "aiter".
        scale_layout: "plain", "blocked_128x4" or "aiter".
    """

    def __init__(
        self,
        codes: Array,
        scales: Array,
        format: str,
        *,
        global_scale: float | Array | None = None,
        code_layout: str = "plain",
        scale_layout: str = "plain",
    ) -> None:
        check_choice("format", format, tuple(FORMATS))
        self._codes, self._scales = codes, scales
        self._format, self._global_scale = format, global_scale
        self._code_layout, self._scale_layout = code_layout, scale_layout
        self._check_layouts(code_layout, scale_layout)
        self._views()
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
    def code_layout(self) -> str:
        return self._code_layout

    @property
    def scale_layout(self) -> str:
        return self._scale_layout

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in elements, (..., K)."""
        return (*self._codes.shape[:-1], 2 * self._codes.shape[-1])

    def __repr__(self) -> str:
        return f"BlockScaled(shape={self.shape}, format={self.format!r})"

    def to_layout(
        self, *, code_layout: str = "plain", scale_layout: str = "plain"
    ) -> "BlockScaled":
        """The same values in other layouts, padded with zeros. Only what changes is copied."""
        self._check_layouts(code_layout, scale_layout)
        (codes, scales), (code_shape, scale_shape) = self._views(), self._plain_shapes()
        layouts = CODE_LAYOUTS[self.code_layout], CODE_LAYOUTS[code_layout]
        new_codes = _convert(codes, code_shape, "i8", *layouts).reshape(code_shape)
        layouts = SCALE_LAYOUTS[self.scale_layout], SCALE_LAYOUTS[scale_layout]
        new_scales = _convert(scales, scale_shape, FORMATS[self.format].scale_element, *layouts)
        return BlockScaled(
            new_codes,
            new_scales,
            self.format,
            global_scale=self.global_scale,
            code_layout=code_layout,
            scale_layout=scale_layout,
        )

    def _plain_shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        *rows, k = self.shape
        return (*rows, k // 2), (*rows, k // FORMATS[self.format].block)

    def _check_layouts(self, code_layout: str, scale_layout: str) -> None:
        check_choice("code_layout", code_layout, tuple(CODE_LAYOUTS))
        check_choice("scale_layout", scale_layout, tuple(SCALE_LAYOUTS))
        codes, block = _arrays.view(self.codes, "codes"), FORMATS[self.format].block
        _arrays.check_dtype(codes, FP4, "codes")
        if not codes.shape or self.shape[-1] % block:
            raise ValueError(
                f"expected rows of codes in blocks of {block} elements, {block // 2} bytes, "
                f"found shape {codes.shape}"
            )
        if code_layout == "aiter" and (
            len(codes.shape) < 2 or self.shape[-2] % 16 or self.shape[-1] % 64
        ):
            raise ValueError(
                f"expected M % 16 = 0 and K % 64 = 0 for AITER's codes, found {self.shape}"
            )

    def _views(self) -> tuple[View, View]:
        """The codes and the scales as they are now, checked."""
        codes, scales = _arrays.view(self.codes, "codes"), _arrays.view(self.scales, "scales")
        _arrays.check_dtype(scales, FORMATS[self.format].scale_element, f"{self.format} scales")
        _arrays.check_place(scales, codes.place, "scales")
        code_shape, scale_shape = self._plain_shapes()
        return (
            _as_stored(codes, code_shape, CODE_LAYOUTS[self.code_layout], "codes"),
            _as_stored(scales, scale_shape, SCALE_LAYOUTS[self.scale_layout], "scales"),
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
