"""From floats to FP4."""

import math
from typing import Any

import numpy as np

from .._core import arrays as _arrays
from .._core.arrays import Array, View
from .._core.binary import run_source
from .._core.formats import FORMATS
from .._core.ir import Function, Value
from .._core.module import scalar_view
from .block_scaled import BlockScaled, is_host_number

_LARGEST_NVFP4 = 6 * 448
_ROWS = (None, None)


def float_view(array: Array, name: str) -> View:
    """`array` as kernels read floats: at most 32 bits wide, and contiguous along K."""
    view = _arrays.view(array, name)
    if _arrays.float_element(view.dtype, name) == "f64":
        return view.copy_as("float32")
    return view.with_contiguous_rows()


def check_global_scale(value: Any, name: str) -> None:
    if is_host_number(value) and not 0 < value < math.inf:
        raise ValueError(f"expected {name} to be positive and finite, found {value}")


def global_scale_argument(value: Any, place: _arrays.Place, name: str) -> tuple[Value, View]:
    """One positive number, on the host or beside the arrays, as %x_global."""
    check_global_scale(value, name)
    if is_host_number(value):
        return Value("%x_global", None, "f32"), scalar_view(value, "f32", name)
    view = _arrays.view(value, name)
    _arrays.check_place(view, place, name)
    if view.shape != ():
        raise ValueError(f"expected {name} of shape (), found {view.shape}")
    return Value("%x_global", (), _arrays.float_element(view.dtype, name)), view


def as_rows(view: View) -> View:
    """One kernel serves every shape, as a matrix of dynamic extents."""
    if len(view.shape) == 2:
        return view
    rows = view.array.reshape(math.prod(view.shape[:-1]), view.shape[-1])
    return _arrays.view(rows, "rows")


def choose_global_scale(values: Array) -> Array:
    """From the largest finite magnitude, so that a NaN spoils only its own block."""
    if 0 in values.shape:
        return 1.0
    if _arrays.is_tensor(values):
        largest = values.detach().abs().nan_to_num(0, 0).amax().float()
        # Dividing by a number would multiply by its inverse on a GPU.
        scale = largest / largest.new_full((), _LARGEST_NVFP4)
        return scale.masked_fill(scale == 0, 1)
    magnitudes = np.abs(values)
    largest = np.float32(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))
    return largest / np.float32(_LARGEST_NVFP4) or np.float32(1)


def run_quantize(
    values: Array,
    format: str,
    rule: str | None,
    global_scale: float | Array | None,
    target: str | None,
    simulate: bool,
) -> BlockScaled:
    """`fp4.quantize`, on real arrays."""
    block, scale_element = FORMATS[format]
    view = float_view(values, "values")
    if not view.shape or view.shape[-1] % block:
        raise ValueError(f"expected rows of values in blocks of {block}, found shape {view.shape}")

    arguments, views = [Value("%x", _ROWS, _arrays.FLOAT_ELEMENTS[view.dtype])], [as_rows(view)]
    if format == "nvfp4":
        global_scale = choose_global_scale(view.array) if global_scale is None else global_scale
        argument, scale = global_scale_argument(global_scale, view.place, "global_scale")
        arguments, views = [*arguments, argument], [*views, scale]
    elif global_scale is not None:
        raise ValueError(f"expected the format 'nvfp4' with a global scale, found {format!r}")
    f = Function(arguments)
    scale_argument = arguments[1] if format == "nvfp4" else None
    results = f.quantize(arguments[0], Value("", _ROWS, scale_element), rule, scale_argument)
    arrays = run_source(f.finish(*results), views, view.place, target, simulate)
    codes, scales = (array.reshape(*view.shape[:-1], array.shape[-1]) for array in arrays)
    return BlockScaled._unchecked(codes, scales, global_scale, (format, "plain", "plain"))
