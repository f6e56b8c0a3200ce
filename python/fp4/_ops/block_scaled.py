"""FP4 codes with their scales."""

import itertools
import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import arrays as _arrays
from .._core.arrays import Array, View
from .._core.binary import run_source
from .._core.formats import CODE_LAYOUTS, FORMATS, FP4, SCALE_LAYOUTS, Layout, check_choice
from .._core.ir import Function, Value
from .._core.module import scalar_view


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
    return run_source(f.finish(result), [view], view.place)[0].view(view.array.dtype)


class BlockScaled:
    """A tensor of FP4 elements, with a scale for each block of its last axis. Nothing is copied.

    Args:
        codes: Bytes of shape (..., K / 2). Element 2i is the low nibble of byte i.
        scales: Shape (..., K / 16) for "nvfp4", or (..., K / 32) for "mxfp4". Swizzled scales are
            a contiguous array of the padded size, of any shape.
        format: "nvfp4", whose scales are E4M3, or "mxfp4", whose scales are E8M0.
        global_scale: Multiplies every element. A number, or an array whose axes are the first
            axes of `codes`: one value for each row, for each matrix of a stack, or for both.
        input_scale: The global scale that calibration chose for this layer's NVFP4 inputs. It is
            only kept, to be saved or passed to `fp4.matvec` as `x_global_scale`.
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
        input_scale: float | Array | None = None,
        code_layout: str = "plain",
        scale_layout: str = "plain",
    ) -> None:
        check_choice("format", format, tuple(FORMATS))
        self._codes, self._scales, self._global_scale = codes, scales, global_scale
        self._input_scale = input_scale
        self._storage = format, code_layout, scale_layout
        # A traced tensor has no memory yet. The operator that receives it checks it.
        if not _arrays.is_traced(codes):
            self._check()

    @staticmethod
    def _unchecked(
        codes: Array, scales: Array, global_scale: Any, storage: tuple[str, str, str]
    ) -> "BlockScaled":
        """For operands that the call they go to will check."""
        w = BlockScaled.__new__(BlockScaled)
        w._codes, w._scales, w._global_scale = codes, scales, global_scale
        w._input_scale, w._storage = None, storage
        return w

    @property
    def codes(self) -> Array:
        return self._codes

    @property
    def scales(self) -> Array:
        return self._scales

    @property
    def format(self) -> str:
        return self._storage[0]

    @property
    def global_scale(self) -> float | Array | None:
        return self._global_scale

    @property
    def input_scale(self) -> float | Array | None:
        return self._input_scale

    @property
    def code_layout(self) -> str:
        return self._storage[1]

    @property
    def scale_layout(self) -> str:
        return self._storage[2]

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
        if (code_layout, scale_layout) == self._storage[1:]:
            return self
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
            input_scale=self.input_scale,
            code_layout=code_layout,
            scale_layout=scale_layout,
        )

    def to(self, device: Any) -> "BlockScaled":
        """The same values as PyTorch tensors on `device`, such as "cuda" or "cpu"."""

        def move(scale: Any) -> Any:
            if is_host_number(scale) and not _arrays.is_tensor(scale):
                return float(scale)
            return None if scale is None else _arrays.to_torch(scale, device)

        return BlockScaled(
            _arrays.to_torch(self.codes, device),
            _arrays.to_torch(self.scales, device),
            self.format,
            global_scale=move(self.global_scale),
            input_scale=move(self.input_scale),
            code_layout=self.code_layout,
            scale_layout=self.scale_layout,
        )

    def split(self, parts: int, axis: int) -> list["BlockScaled"]:
        """Views of `parts` consecutive pieces, as for tensor parallelism.

        Along K, the last axis, the pieces are whole blocks. Where the sizes cannot be equal, the
        first pieces have one row or block more. Swizzled storage is made plain first.
        """
        rank = len(self.shape)
        if not -rank <= axis < rank:
            raise ValueError(f"expected an axis of the shape {self.shape}, found {axis}")
        w, axis = self.to_layout(), axis % rank
        count = w.scales.shape[axis]
        if not 0 < parts <= count:
            unit = "blocks" if axis == rank - 1 else "rows"
            raise ValueError(f"expected 1 to {count} parts, as many as the {unit}, found {parts}")
        size, larger = divmod(count, parts)
        starts = [part * size + min(part, larger) for part in range(parts + 1)]
        return [w._slice(axis, start, end) for start, end in itertools.pairwise(starts)]

    def _slice(self, axis: int, start: int, end: int) -> "BlockScaled":
        """Of plain storage. Along K, the bounds count blocks."""

        def cut(array: Any, unit: int = 1) -> Any:
            if getattr(array, "ndim", 0) <= axis:
                return array
            return array[(*[slice(None)] * axis, slice(start * unit, end * unit))]

        unit = FORMATS[self.format].block // 2 if axis == self.codes.ndim - 1 else 1
        arrays = cut(self.codes, unit), cut(self.scales), cut(self.global_scale)
        piece = BlockScaled._unchecked(*arrays, self._storage)
        piece._input_scale = cut(self.input_scale)
        return piece

    def _check(self) -> None:
        check_choice("format", self.format, tuple(FORMATS))
        self._check_layouts(self.code_layout, self.scale_layout)
        self._views()
        if self.global_scale is not None and not is_host_number(self.global_scale):
            self._check_global_scale()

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


def concatenate(matrices: Sequence[BlockScaled]) -> BlockScaled:
    """Joins matrices along their rows, such as q, k and v, so that one product serves them all.

    No value changes: each matrix's global scale becomes that of its rows. The input scale is the
    largest one, which clips least.
    """
    for w in matrices:
        if not isinstance(w, BlockScaled):
            raise TypeError(f"expected matrices to be BlockScaled, found {type(w).__name__}")
    if len({(w.format, w.shape[:-2], w.shape[-1]) for w in matrices}) != 1 or any(
        len(w.shape) < 2 for w in matrices
    ):
        raise ValueError(f"expected matrices that differ only in their rows, found {matrices}")
    matrices = [w.to_layout() for w in matrices]
    place = _arrays.view(matrices[0].codes, "codes").place
    for w in matrices:
        _arrays.check_place(_arrays.view(w.codes, "codes"), place, "every matrix")
    library = sys.modules["torch"] if place.is_torch else np
    global_scale = None
    if any(w.global_scale is not None for w in matrices):
        global_scale = library.concatenate([row_scales(w) for w in matrices], -1)
    input_scales = [w.input_scale for w in matrices if w.input_scale is not None]
    return BlockScaled(
        library.concatenate([_arrays.as_bytes(w.codes) for w in matrices], -2),
        library.concatenate([_arrays.as_bytes(w.scales) for w in matrices], -2),
        matrices[0].format,
        global_scale=global_scale,
        input_scale=max((float(_arrays.to_numpy(s).max()) for s in input_scales), default=None),
    )


def row_scales(w: BlockScaled) -> Array:
    """The global scale of each row, as a new float32 array beside the codes."""
    rows = _arrays.view(w.codes, "codes").place.empty(w.shape[:-1], "float32")
    scale: Any = 1 if w.global_scale is None else w.global_scale
    if is_host_number(scale):
        rows[...] = float(scalar_view(scale, "f32", "global_scale").array)
    else:
        scale = scale.detach() if _arrays.is_tensor(scale) else scale
        rows[...] = scale.reshape((*scale.shape, *[1] * (rows.ndim - scale.ndim)))
    return rows
