"""Between floats and FP4."""

import math
from typing import Any

import numpy as np

from . import _arrays
from ._arrays import Array, View
from ._block_scaled import BlockScaled, is_host_number
from ._formats import FORMATS, FP4, check_choice, check_rule
from ._ir import Function, Value, typed
from ._module import run_cached, scalar_view

_LARGEST_NVFP4 = 6 * 448
_ROWS = (None, None)


def float_view(array: Array, name: str) -> View:
    """`array` as kernels read floats: at most 32 bits wide, and contiguous along K."""
    view = _arrays.view(array, name)
    if _arrays.float_element(view.dtype, name) == "f64":
        return view.copy_as("float32")
    return view.with_contiguous_rows()


def global_scale_argument(value: Any, place: _arrays.Place, name: str) -> tuple[Value, View]:
    """One positive number, on the host or beside the arrays, as %x_global."""
    if is_host_number(value):
        if not 0 < float(value) < math.inf:
            raise ValueError(f"expected {name} to be positive and finite, found {value}")
        return Value("%x_global", None, "f32"), scalar_view(value, "f32", name)
    view = _arrays.view(value, name)
    _arrays.check_place(view, place, name)
    if view.shape != ():
        raise ValueError(f"expected {name} of shape (), found {view.shape}")
    return Value("%x_global", (), _arrays.float_element(view.dtype, name)), view


def _as_rows(view: View) -> View:
    """One kernel serves every shape, as a matrix of dynamic extents."""
    rows = view.array.reshape(math.prod(view.shape[:-1]), view.shape[-1])
    return _arrays.view(rows, "rows")


def _choose_global_scale(view: View) -> Array:
    """From the largest finite magnitude, so that a NaN spoils only its own block."""
    if 0 in view.shape:
        return 1.0
    if view.place.is_torch:
        largest = view.array.detach().abs().nan_to_num(0, 0).amax().float()
        # Dividing by a number would multiply by its inverse on a GPU.
        scale = largest / largest.new_full((), _LARGEST_NVFP4)
        return scale.masked_fill(scale == 0, 1)
    magnitudes = np.abs(view.array)
    largest = np.float32(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))
    return largest / np.float32(_LARGEST_NVFP4) or np.float32(1)


def quantize(
    values: Array,
    format: str,
    *,
    rule: str | None = None,
    global_scale: float | Array | None = None,
    target: str | None = None,
    simulate: bool = False,
) -> BlockScaled:
    """Rounds floats to FP4, to nearest even. A block with NaN or an infinity gets a NaN scale.

    Args:
        values: Shape (..., K), with K a multiple of the format's block.
        format: "nvfp4", by ModelOpt's recipe, or "mxfp4".
        rule: How an MXFP4 scale is chosen: "floor" (the default), "even" or "rceil".
        global_scale: NVFP4's. By default the largest finite magnitude over 2688, or 1 if that is 0.
        target: A chip. By default, that of the array's device.
        simulate: Run a GPU target's kernel on the CPU.
    """
    check_choice("format", format, tuple(FORMATS))
    check_rule(rule, format)
    block, scale_element = FORMATS[format]
    view = float_view(values, "values")
    if not view.shape or view.shape[-1] % block:
        raise ValueError(f"expected rows of values in blocks of {block}, found shape {view.shape}")

    arguments, views = [Value("%x", _ROWS, _arrays.FLOAT_ELEMENTS[view.dtype])], [_as_rows(view)]
    if format == "nvfp4":
        global_scale = _choose_global_scale(view) if global_scale is None else global_scale
        argument, scale = global_scale_argument(global_scale, view.place, "global_scale")
        arguments, views = [*arguments, argument], [*views, scale]
    elif global_scale is not None:
        raise ValueError(f"expected the format 'nvfp4' with a global scale, found {format!r}")
    f = Function(arguments)
    scale_argument = arguments[1] if format == "nvfp4" else None
    results = f.quantize(arguments[0], Value("", _ROWS, scale_element), rule, scale_argument)
    arrays = run_cached(f.finish(*results), views, view.place, target, simulate)
    codes, scales = (array.reshape(*view.shape[:-1], array.shape[-1]) for array in arrays)
    return BlockScaled(codes, scales, format, global_scale=global_scale)


def dequantize(w: BlockScaled, *, target: str | None = None, simulate: bool = False) -> Array:
    """The values of `w` as float32, with its global scale."""
    if not isinstance(w, BlockScaled):
        raise TypeError(f"expected w to be a BlockScaled, found {type(w).__name__}")
    views = [_as_rows(view) for view in w.to_layout()._views()]
    arguments = (
        Value("%codes", _ROWS, FP4),
        Value("%scales", _ROWS, FORMATS[w.format].scale_element),
    )
    f = Function(arguments)
    source = f.finish(f.op(f"fp4.dequantize {typed(*arguments)} to $type", _ROWS, "f32"))
    values = run_cached(source, views, views[0].place, target, simulate)[0].reshape(w.shape)
    if w.global_scale is not None and is_host_number(w.global_scale):
        values *= float(w.global_scale)
    elif w.global_scale is not None:
        scale = _arrays.view(w.global_scale, "global_scale").copy_as("float32").array
        values *= scale.reshape(*scale.shape, *[1] * (values.ndim - scale.ndim))
    return values
