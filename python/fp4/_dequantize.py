"""From FP4 to floats."""

import functools
import math
from typing import Any

import numpy as np

from . import _arrays, _launch
from ._arrays import Array
from ._binary import build_once, choose_target
from ._block_scaled import BlockScaled, is_host_number, row_scales
from ._formats import FORMATS, FP4
from ._ir import Function, Value, typed
from ._module import scalar_view
from ._quantize import as_rows


@functools.cache
def _write(arguments: tuple[Value, ...], block: int, element: str) -> str:
    """`code * (scale * global scale)`, which is ModelOpt's order, as 64-bit words of `element`s.

    A thread computes one element of a generic, and a word keeps four times the bytes in flight.
    """
    codes, scales, global_scale = arguments
    bits = int(element[-2:])
    count = 64 // bits
    f = Function(arguments)

    def cast(name: str, value: Value, to: str) -> Value:
        return f.op(f"arith.{name} {typed(value)} to $type", None, to)

    def word() -> Value:
        row, column = f.index(0), f.index(1)
        scale = f.extract(scales, [row, f.apply("arith.divui", column, block // count)])
        factor = f.convert(f.extract(global_scale, [row][: len(global_scale.shape or ())]), "f32")
        scale = f.apply("arith.mulf", cast("extf", scale, "f32"), factor)
        first = f.apply("arith.muli", column, count // 2)
        result = f.constant(0, "i64")
        for index in range(count):
            byte = f.extract(codes, [row, f.apply("arith.addi", first, index // 2)])
            nibble = cast("trunci", f.apply("arith.shrui", byte, 4 * (index % 2)), "i4")
            value = f.apply("arith.mulf", cast("extf", cast("bitcast", nibble, FP4), "f32"), scale)
            field = cast("extui", cast("bitcast", f.convert(value, element), f"i{bits}"), "i64")
            result = f.apply("arith.ori", result, f.apply("arith.shli", field, bits * index))
        return result

    rows, size = codes.shape or ()
    columns = f.op(
        f"tensor.dim %codes, {f.constant(1, 'index').name} : {codes.type}", None, "index"
    )
    words = None if size is None else 2 * size // count
    sizes = [f.dynamic_sizes((rows,), codes)]
    if words is None:
        sizes.append(f.apply("arith.divui", columns, count // 2).name)
    empty = f.op(f"tensor.empty({', '.join(sizes)}) : $type", (rows, words), "i64")
    return f.finish(f.map_into(word, empty))


def _global_scale_of_rows(w: BlockScaled) -> Any:
    """A number, or an array with one value or with one for each row."""
    scale: Any = w.global_scale
    if scale is None or is_host_number(scale):
        return 1.0 if scale is None else scale
    if scale.ndim == 0 or (len(w.shape) == 2 and _arrays.view(scale, "").has_contiguous_rows):
        return scale
    return row_scales(w).reshape(-1)


def run_dequantize(
    w: BlockScaled, dtype: Any, target: str | None = None, simulate: bool = False
) -> Array:
    """`dequantize`, on real arrays."""
    operands = (w.codes, w.scales, 1.0 if w.global_scale is None else w.global_scale)
    key = ("dequantize", w._storage, dtype, target, simulate, *map(_launch.describe, operands))
    if launch := _launch.find(key):
        return launch(operands)

    w._check()
    dtype = _arrays.dtype_name(np.float32 if dtype is None else dtype)
    if (element := _arrays.float_element(dtype, "the result")) == "f64":
        raise TypeError("expected the result to have dtype float32 or narrower, found float64")
    block, scale_element = FORMATS[w.format]
    codes, scales = map(as_rows, w.to_layout()._views())
    place, scale = codes.place, _global_scale_of_rows(w)
    if is_host_number(scale):
        factor = Value("%global", None, "f32"), scalar_view(scale, "f32", "global_scale")
    else:
        view = _arrays.view(scale, "global_scale")
        factor = Value("%global", (None,) * scale.ndim, _arrays.FLOAT_ELEMENTS[view.dtype]), view
    # Finding a thread's row takes a division, which a GPU does quickly only by a constant.
    target = choose_target(target, place)
    size = None if target == "cpu" else codes.shape[1]
    arguments = [
        (0, Value("%codes", (None, size), "i8"), codes),
        (1, Value("%scales", (None, size and 2 * size // block), scale_element), scales),
        (2, *factor),
    ]
    source = _write(tuple(value for _, value, _ in arguments), block, element)
    binary = build_once(source, target, simulate)

    result = _arrays.view(place.empty(w.shape, dtype), "the result")
    rows, words = math.prod(w.shape[:-1]), w.shape[-1] * result.itemsize // 8
    result = result._replace(shape=(rows, words), strides=(words, 1), itemsize=8)
    binary.call("f", [*(view for _, _, view in arguments), result], place)
    _launch.remember(key, binary, operands, arguments, result)
    return result.array


def dequantize(
    w: BlockScaled, *, out_dtype: Any = None, target: str | None = None, simulate: bool = False
) -> Array:
    """The values of `w`: `code * (scale * global scale)`, in float32.

    Args:
        w: Of any shape and layout.
        out_dtype: float16 or bfloat16, to round the values once more.
        target: A chip. By default, that of the arrays' device.
        simulate: Run a GPU target's kernel on the CPU.
    """
    if not isinstance(w, BlockScaled):
        raise TypeError(f"expected w to be a BlockScaled, found {type(w).__name__}")
    if _arrays.is_traced(w.codes):
        from . import _torch_ops

        return _torch_ops.dequantize(w, out_dtype, target, simulate)
    return run_dequantize(w, out_dtype, target, simulate)
