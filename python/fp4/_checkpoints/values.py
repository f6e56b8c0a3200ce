"""Reading and checking the values of an FP4 layer."""

import warnings

import numpy as np

from .._core.formats import FORMATS
from .._ops.block_scaled import BlockScaled
from .producers import Layer, factor_shape
from .tensor_files import NDArray, Tensors

_GGUF_GROUPS = {"mxfp4": (1, 16), "nvfp4": (4, 32)}
"""GGUF interleaves so many bytes of scales with so many of codes."""


def _split_gguf(data: NDArray, format: str) -> tuple[NDArray, NDArray]:
    """Byte j of a GGUF block holds its elements j and j + half the block."""
    (scale_bytes, code_bytes), half = _GGUF_GROUPS[format], FORMATS[format].block // 2
    rows, count = data.shape[:-1], data.shape[-1] // (scale_bytes + code_bytes)
    groups = data.reshape(*rows, count, scale_bytes + code_bytes)
    blocks = groups[..., scale_bytes:].reshape(*rows, count * scale_bytes, half)
    even, odd = blocks[..., 0::2], blocks[..., 1::2]
    codes = np.concatenate([(even & 0x0F) | (odd << 4), (even >> 4) | (odd & 0xF0)], -1)
    # Its E4M3 scales are unsigned.
    scales = groups[..., :scale_bytes] & (0x7F if format == "nvfp4" else 0xFF)
    return codes.reshape(*rows, count * code_bytes), scales.reshape(*rows, count * scale_bytes)


def check_scales(scales: NDArray, format: str, name: str) -> None:
    is_nan = scales & 0x7F == 0x7F if format == "nvfp4" else scales == 0xFF
    if is_nan.any():
        position = tuple(map(int, np.unravel_index(is_nan.argmax(), is_nan.shape)))
        raise ValueError(f"expected finite scales in {name}, found NaN at {position}")


def check_factor(values: NDArray, name: str) -> None:
    """A subnormal factor has lost its digits, and one this large has a subnormal inverse."""
    smallest = float(np.finfo(np.float32).tiny)
    is_valid = (values >= smallest) & (values <= 1 / smallest)
    if not is_valid.all():
        found = values.flat[is_valid.argmin()]
        raise ValueError(f"expected {name} to be positive, finite and normal, found {found}")


def _read_factor(
    tensors: Tensors, layer: Layer, name: str | None, index: tuple[int, ...]
) -> float | NDArray | None:
    """As a multiplier."""
    if name is None:
        return None
    shape = factor_shape(tensors, name, layer.shape[:-1])
    values = np.asarray(tensors[name].read().astype(np.float64).reshape(shape)[index[: len(shape)]])
    check_factor(values, name)
    factor = np.asarray(1 / values if layer.producer == "compressed-tensors" else values, "float32")
    return factor if factor.ndim else float(factor)


def _read_plain(tensors: Tensors, layer: Layer, index: tuple[int, ...]) -> tuple[NDArray, NDArray]:
    codes = tensors[layer.codes].read(*index).view(np.uint8)
    if layer.storage == "gguf":
        return _split_gguf(codes, layer.format)
    if layer.storage == "swizzled":
        scales = tensors[layer.scales].read().view(np.uint8).reshape(*layer.shape[:-2], -1)[index]
        swizzled = BlockScaled(codes, scales, layer.format, scale_layout="blocked_128x4")
        return codes, swizzled.to_layout().scales
    scales = tensors[layer.scales].read(*index).view(np.uint8)
    if layer.storage == "transposed":
        return codes.swapaxes(-1, -2).copy(), scales.swapaxes(-1, -2).copy()
    return codes.reshape(*scales.shape[:-1], layer.shape[-1] // 2), scales


def read_layer(
    tensors: Tensors, swap_nibbles: bool, layer: Layer, *index: int, is_quiet: bool = False
) -> BlockScaled:
    """`index` picks one matrix of a stack. A bad input scale is left out, as few need one."""
    codes, scales = _read_plain(tensors, layer, index)
    check_scales(scales, layer.format, layer.scales + "".join(f"[{i}]" for i in index))
    global_scale, input_scale = _read_factor(tensors, layer, layer.global_scale, index), None
    try:
        input_scale = _read_factor(tensors, layer, layer.input_scale, index)
    except ValueError as error:
        if not is_quiet:
            warnings.warn(f"{error}; the layer has no input scale", stacklevel=3)
    codes = (codes << 4) | (codes >> 4) if swap_nibbles else codes
    return BlockScaled(
        codes, scales, layer.format, global_scale=global_scale, input_scale=input_scale
    )
