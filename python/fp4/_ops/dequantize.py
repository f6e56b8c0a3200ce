"""From FP4 to floats."""

import functools
import math
from typing import Any

import numpy as np

from .._core import arrays as _arrays
from .._core import launch as _launch
from .._core.arrays import Array
from .._core.binary import build_once, choose_target, is_cpu
from .._core.formats import FORMATS
from .._core.ir import Function, Shape, Value
from .._core.module import scalar_view
from .block_scaled import BlockScaled, is_host_number, row_scales
from .quantize import as_rows

_QUARTERS = 4


def _decode_pair(f: Function, byte: Value) -> list[Value]:
    """A byte's two codes as f32, in fewer instructions than two `arith.extf`.

    With its sign at bit 15 and its other bits at 9 to 11, a code is the f16 of its value times
    2^-14: the exponents' biases are 1 and 15, and both types have subnormals.
    """

    def merge_shifts(value: Value, first: int, second: int, mask: int) -> Value:
        shifted = (f.apply("arith.shli", value, count) for count in (first, second))
        return f.apply("arith.andi", f.apply("arith.ori", *shifted), mask)

    nibbles = merge_shifts(f.cast("extui", byte, "i32"), 0, 12, 0x000F_000F)
    pair = merge_shifts(nibbles, 9, 12, 0x8E00_8E00)
    halves = (f.cast("trunci", f.apply("arith.shrui", pair, shift), "i16") for shift in (0, 16))
    values = (f.convert(f.cast("bitcast", half, "f16"), "f32") for half in halves)
    return [f.apply("arith.mulf", value, 2.0**14) for value in values]


@functools.cache
def _write(arguments: tuple[Value, ...], block: int, element: str) -> str:
    """`code * (scale * global scale)`, which is ModelOpt's order.

    A thread computes one element of a generic, and too few bytes would be in flight if that were
    one value. So an element is a 64-bit word of values, and each quarter of the rows' length is a
    result of its own.
    """
    codes, scales, global_scale = arguments
    bits = int(element[-2:])
    count = 64 // bits
    f = Function(arguments)

    def word(row: Value, column: Value) -> Value:
        scale = f.extract(scales, [row, f.apply("arith.divui", column, block // count)])
        factor = f.convert(f.extract(global_scale, [row][: len(global_scale.shape or ())]), "f32")
        scale = f.apply("arith.mulf", f.cast("extf", scale, "f32"), factor)
        first = f.apply("arith.muli", column, count // 2)
        result = f.constant(0, "i64")
        for offset in range(count // 2):
            byte = f.extract(codes, [row, f.apply("arith.addi", first, offset)])
            for index, code in enumerate(_decode_pair(f, byte), 2 * offset):
                value = f.convert(f.apply("arith.mulf", code, scale), element)
                field = f.cast("extui", f.cast("bitcast", value, f"i{bits}"), "i64")
                result = f.apply("arith.ori", result, f.apply("arith.shli", field, bits * index))
        return result

    rows, size = codes.shape or ()
    bytes_a_thread = _QUARTERS * count // 2
    shape: Shape
    if size is None:
        axis = f.constant(1, "index")
        length = f.op(f"tensor.dim {codes.name}, {axis.name} : {codes.type}", None, "index")
        words, shape = f.apply("arith.divui", length, bytes_a_thread), (rows, None)
    else:
        words, shape = f.constant(size // bytes_a_thread, "index"), (rows, size // bytes_a_thread)
    sizes = ", ".join([f.dynamic_sizes((rows,), codes), *[words.name] * (size is None)])
    outputs = [f.op(f"tensor.empty({sizes}) : $type", shape, "i64") for _ in range(_QUARTERS)]

    def body() -> list[Value]:
        row, column = f.index(0), f.index(1)
        starts = [f.apply("arith.muli", words, quarter) for quarter in range(_QUARTERS)]
        return [word(row, f.apply("arith.addi", start, column)) for start in starts]

    return f.finish(*f.map_into(body, outputs))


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
    """`fp4.dequantize`, on real arrays."""
    operands = (w.codes, w.scales, 1.0 if w.global_scale is None else w.global_scale)
    key = ("dequantize", w._storage, dtype, target, simulate, *map(_launch.describe, operands))
    if (launch := _launch.find(key)) and (values := launch(operands)) is not None:
        return values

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
    size = None if is_cpu(target) else codes.shape[1]
    arguments = [
        (0, Value("%codes", (None, size), "i8"), codes),
        (1, Value("%scales", (None, size and 2 * size // block), scale_element), scales),
        (2, *factor),
    ]
    source = _write(tuple(value for _, value, _ in arguments), block, element)
    binary = build_once(source, target, simulate)

    result = _arrays.view(place.empty(w.shape, dtype), "the result")
    rows, words = math.prod(w.shape[:-1]), w.shape[-1] * result.itemsize // 8
    quarter = result._replace(shape=(rows, words // _QUARTERS), strides=(words, 1), itemsize=8)
    starts = (result.address + 8 * quarter.shape[1] * index for index in range(_QUARTERS))
    quarters = [quarter._replace(address=start) for start in starts]
    binary.call("f", [*(view for _, _, view in arguments), *quarters], place)
    _launch.remember(key, binary, operands, arguments, quarters)
    return result.array
