"""How each producer of checkpoints names and stores an FP4 layer.

Recognizing a layer needs only the headers. Its values are checked when it is read.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.formats import FORMATS
from .._ops.block_scaled import BlockScaled
from .tensor_files import NDArray, Tensors

_CODE_DTYPES = ("U8", "F4")
_HARMLESS = re.compile(r"bias|weight_shape|[qkv]_(scale|bias)|output_scale")
"""What a layer may also have without changing its product: the last ones are for the KV cache."""

_GGUF_GROUPS = {"mxfp4": (1, 16), "nvfp4": (4, 32)}
"""GGUF interleaves so many bytes of scales with so many of codes."""


class Layer(NamedTuple):
    """The names of a layer's tensors."""

    producer: str
    format: str
    codes: str
    scales: str
    global_scale: str | None = None
    input_scale: str | None = None

    @property
    def tensors(self) -> set[str]:
        return {name for name in self[2:] if name}


def _require(tensors: Tensors, name: str, beside: str) -> str:
    if name not in tensors:
        raise ValueError(f"expected the scale {name} beside {beside}, found it missing")
    return name


def _first_present(tensors: Tensors, *names: str) -> str | None:
    return next((name for name in names if name in tensors), None)


def _recognize_module(tensors: Tensors, stem: str, codes: str, config: dict[str, Any]) -> Layer:
    """A layer whose scales are `weight_scale`. `stem` ends in a dot, or is empty."""
    scales = _require(tensors, f"{stem}weight_scale", codes)
    is_packed = codes.endswith("_packed")
    global_scale = stem + ("weight_global_scale" if is_packed else "weight_scale_2")
    dtype = tensors[scales].dtype
    if dtype not in ("F8_E4M3", "F8_E8M0", "U8"):
        raise ValueError(f"expected {scales} of dtype F8_E4M3, F8_E8M0 or U8, found {dtype}")
    # Plain bytes may be either kind of scale, so their number decides.
    sizes = [tensors[name].shape[-1:] for name in (codes, scales)]
    has_blocks_of_16 = all(sizes) and sizes[0][0] == 8 * sizes[1][0]
    is_nvfp4 = dtype == "F8_E4M3" or (
        dtype == "U8" and has_blocks_of_16 and global_scale in tensors
    )
    if is_nvfp4:
        _require(tensors, global_scale, codes)

    inputs = ["input_global_scale"] if is_packed else ["input_scale_2", "input_scale"]
    input_scale = _first_present(tensors, *(stem + name for name in inputs))
    method = config.get("quant_method", "modelopt" if "quant_algo" in config else None)
    if is_packed:
        producer = "compressed-tensors"
    elif method in ("modelopt", "quark"):
        producer = method
    else:
        producer = "modelopt" if is_nvfp4 and input_scale != f"{stem}input_scale_2" else "quark"
    format = "nvfp4" if is_nvfp4 else "mxfp4"
    return Layer(
        producer, format, codes, scales, _first_present(tensors, global_scale), input_scale
    )


def _recognize(tensors: Tensors, config: dict[str, Any]) -> Iterator[tuple[str, Layer]]:
    for name, stored in tensors.items():
        module, dot, last = name.rpartition(".")
        if stored.dtype in ("MXFP4", "NVFP4"):
            stem = name.removesuffix(".weight")
            sides = (_first_present(tensors, f"{stem}.{side}") for side in ("scale", "input_scale"))
            yield stem, Layer("gguf", stored.dtype.lower(), name, name, *sides)
        elif stored.dtype not in _CODE_DTYPES:
            continue
        elif last in ("weight", "weight_packed"):
            yield module, _recognize_module(tensors, module + dot, name, config)
        elif name.endswith(("_blocks", ".blocks")):
            scales = _require(tensors, name.removesuffix("blocks") + "scales", name)
            yield name[: -len("_blocks")], Layer("gpt-oss", "mxfp4", name, scales)


def _rows(tensors: Tensors, layer: Layer) -> tuple[int, ...]:
    """The layer's shape without K, after checking its codes and scales against each other."""
    codes, scales = tensors[layer.codes].shape, tensors[layer.scales].shape
    if layer.producer == "gguf":
        return codes[:-1]
    size = FORMATS[layer.format].block // 2
    if layer.producer == "gpt-oss":
        if tensors[layer.scales].dtype not in ("U8", "F8_E8M0"):
            found = tensors[layer.scales].dtype
            raise ValueError(f"expected {layer.scales} of dtype U8 or F8_E8M0, found {found}")
        is_whole, expected = len(codes) > 2 and codes[-1] == size, codes[:-1]
    else:
        is_whole = len(codes) > 1 and codes[-1] % size == 0
        expected = (*codes[:-1], codes[-1] // size) if is_whole else ()
    if not is_whole:
        raise ValueError(
            f"expected {layer.codes} to be rows of {size}-byte blocks, found the shape {codes}"
        )
    if scales != expected:
        raise ValueError(
            f"expected {layer.scales} of shape {expected} for {layer.format} codes of shape "
            f"{codes}, found {scales}"
        )
    return expected[:-1]


def _factor_shape(tensors: Tensors, name: str, rows: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that `BlockScaled` takes for a global or an input scale."""
    dtype, found, _ = tensors[name]
    if dtype not in ("F16", "BF16", "F32", "F64"):
        raise ValueError(f"expected {name} of dtype F32, BF16, F16 or F64, found {dtype}")
    allowed = [rows[:rank] for rank in range(len(rows) + 1)]
    for shape in allowed:
        if found[: len(shape)] == shape and set(found[len(shape) :]) <= {1}:
            return shape
    raise ValueError(f"expected {name} of shape {' or '.join(map(str, allowed))}, found {found}")


def _check_config(config: dict[str, Any]) -> None:
    """Refuses the variants that leave no trace among a layer's own tensors."""
    described = config.get("transform_config") or {}
    try:
        transforms = [
            (name, transform.get("location"), transform.get("targets"))
            for name, group in described.get("config_groups", {}).items()
            for transform in group.get("apply", ())
        ]
    except (AttributeError, TypeError):
        raise ValueError(f"expected groups in transform_config, found {described}") from None
    for name, location, targets in transforms:
        if not str(location).startswith("weight_"):
            raise ValueError(
                f"expected layers that need no transform when they run, found {name} on the "
                f"{location} of {targets}"
            )


def find_layers(tensors: Tensors, config: dict[str, Any]) -> dict[str, Layer]:
    """`config` is the checkpoint's description of its quantization, if it has one."""
    _check_config(config)
    layers = dict(_recognize(tensors, config))
    for layer in layers.values():
        rows = _rows(tensors, layer)
        for factor in filter(None, (layer.global_scale, layer.input_scale)):
            _factor_shape(tensors, factor, rows)

    used = set().union(*(layer.tensors for layer in layers.values()))
    for name in sorted(tensors.keys() - used):
        owner = name
        while owner and owner not in layers:
            owner = owner.rpartition(".")[0]
        if owner in layers and not _HARMLESS.fullmatch(name[len(owner) :].lstrip(".")):
            raise ValueError(
                f"expected only codes, scales and a bias in the layer {owner}, found {name}: this "
                f"variant of {layers[owner].producer} is not supported, as it would be ignored"
            )
        stem, _, last = name.rpartition(".")
        is_fp4_scale = last in ("weight_scale_2", "weight_global_scale")
        if is_fp4_scale and not _first_present(tensors, f"{stem}.weight", f"{stem}.weight_packed"):
            raise ValueError(f"expected the codes of {stem} beside {name}, found them missing")
    return layers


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


def _read_factor(tensors: Tensors, layer: Layer, name: str | None) -> float | NDArray | None:
    """As a multiplier."""
    if name is None:
        return None
    values = tensors[name].read().astype(np.float64)
    check_factor(values, name)
    values = values.reshape(_factor_shape(tensors, name, _rows(tensors, layer)))
    factor = np.asarray(1 / values if layer.producer == "compressed-tensors" else values, "float32")
    return factor if factor.ndim else float(factor)


def read_layer(tensors: Tensors, layer: Layer, swap_nibbles: bool) -> BlockScaled:
    codes = tensors[layer.codes].read()
    if layer.producer == "gguf":
        codes, scales = _split_gguf(codes, layer.format)
    else:
        scales = tensors[layer.scales].read().view(np.uint8)
        codes = codes.reshape(
            *scales.shape[:-1], scales.shape[-1] * FORMATS[layer.format].block // 2
        )
    check_scales(scales, layer.format, layer.scales)
    return BlockScaled(
        (codes << 4) | (codes >> 4) if swap_nibbles else codes,
        scales,
        layer.format,
        global_scale=_read_factor(tensors, layer, layer.global_scale),
        input_scale=_read_factor(tensors, layer, layer.input_scale),
    )
