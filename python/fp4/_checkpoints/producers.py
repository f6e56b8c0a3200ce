"""How each producer of checkpoints names and stores an FP4 layer.

Recognizing a layer needs only the headers. Its values are checked when it is read.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from .._core.formats import FORMATS, SCALE_LAYOUTS
from .description import parse_header
from .tensor_files import Tensors

_BYTE_SCALES = ("F8_E4M3", "F8_E8M0", "U8")
_HARMLESS = re.compile(r"bias|(weight_)?shape|[qkv]_(scale|bias)|output_scale")
"""What a layer may also have without changing its product: the last ones are for the KV cache."""
_PACKED_NAME = re.compile(r"(packed|qweight|qdata|blocks|codes)$")
_SCALE_NAME = re.compile(r"scales?(_inv|_factors)?$|absmax$|SCB$")


class Layer(NamedTuple):
    producer: str
    format: str
    parameter: str
    """The name that its weight has in a dense checkpoint."""
    codes: str
    scales: str
    global_scale: str | None = None
    input_scale: str | None = None
    dense_copy: str | None = None
    """The same values in floats, for readers that cannot take this layer packed."""
    storage: str = "plain"
    """Or "transposed" (K before the rows), "blocks" (an axis of them), "swizzled" or "gguf"."""
    shape: tuple[int, ...] = ()
    """In elements, with K last."""

    @property
    def tensors(self) -> set[str]:
        names = self.codes, self.scales, self.global_scale, self.input_scale, self.dense_copy
        return {name for name in names if name}


class Spelling(NamedTuple):
    """The names that the tensors of a weight may have, the usual one first."""

    parameter: str
    scales: list[str]
    global_scales: list[str]
    input_scales: list[str]


def spell(codes: str) -> Spelling:
    """For a module's weight, or for a stack of experts such as `gate_up_proj`."""
    module, dot, last = codes.rpartition(".")
    module += dot
    if last.startswith("_") and last.endswith("_qdata"):
        stem, parameter = codes.removesuffix("qdata"), module + last[1:].removesuffix("_qdata")
        sides = "scale", "per_tensor_scale", "act_per_tensor_scale"
        return Spelling(parameter, *([stem + side] for side in sides))
    parameter = codes.removesuffix("_packed")
    stem = module if parameter == f"{module}weight" else f"{parameter}_"
    if parameter != codes:
        scales = [f"{parameter}_scale"], [f"{parameter}_global_scale"]
        return Spelling(parameter, *scales, [f"{stem}input_global_scale"])
    return Spelling(
        parameter,
        [stem + s for s in ("weight_scale", "weight_quantizer.scale", "scale", "weight_scale_inv")]
        + [f"{parameter}_scale_inv"],
        [f"{stem}weight_scale_2", f"{stem}scale_2"],
        [stem + s for s in ("input_scale_2", "input_scale", "input_quantizer.scale")],
    )


def first_present(tensors: Tensors, *names: str) -> str | None:
    return next((name for name in names if name in tensors), None)


def _require(tensors: Tensors, names: list[str], beside: str) -> str:
    if found := first_present(tensors, *names):
        return found
    raise ValueError(
        f"expected the scale {names[0]} beside {beside}, found it missing among "
        + _describe_neighbours(tensors, beside)
    )


def _describe_neighbours(tensors: Tensors, name: str) -> str:
    module = "".join(name.rpartition(".")[:2])
    names = sorted(other for other in tensors if other.startswith(module))[:8]
    return ", ".join(
        f"{n[len(module) :]} ({tensors[n].dtype}{list(tensors[n].shape)})" for n in names
    )


def _choose_producer(codes: str, layer: Layer, description: dict[str, Any]) -> str:
    method = description.get("quant_method", "modelopt" if "quant_algo" in description else None)
    if codes != layer.parameter:
        return "compressed-tensors" if codes.endswith("_packed") else "torchao"
    if method in ("modelopt", "quark"):
        return str(method)
    if layer.scales.rpartition(".")[2] == "scale" and "_quantizer." not in layer.scales:
        return "deepseek"
    is_quark = layer.format == "mxfp4" or str(layer.input_scale).endswith("input_scale_2")
    return "quark" if is_quark else "modelopt"


def _torchao_storage(tensors: Tensors, layer: Layer) -> str:
    entry = parse_header(tensors.header, layer.parameter)
    kind = entry.get("_type") if isinstance(entry, dict) else None
    if kind not in ("NVFP4Tensor", "MXTensor") or not isinstance(entry.get("_data"), dict):
        raise ValueError(
            f"expected the header to call {layer.parameter} an NVFP4Tensor or an MXTensor, "
            f"found {kind}"
        )
    element = str(entry["_data"].get("elem_dtype", "float4"))
    if "float4" not in element:
        raise ValueError(f"expected FP4 elements in {layer.parameter}, found {element}")
    return "swizzled" if entry["_data"].get("is_swizzled_scales") else "plain"


def _recognize_weight(tensors: Tensors, codes: str, description: dict[str, Any]) -> Layer:
    names = spell(codes)
    scales = _require(tensors, names.scales, codes)
    dtype, scale_shape, _ = tensors[scales]
    if dtype not in _BYTE_SCALES:
        raise ValueError(f"expected {scales} of dtype F8_E4M3, F8_E8M0 or U8, found {dtype}")
    global_scale, shape = first_present(tensors, *names.global_scales), tensors[codes].shape
    is_transposed = len(shape) == 3 and shape[::2] == scale_shape[::2]
    # Plain bytes may be either kind of scale, so their number decides.
    has_blocks_of_16 = math.prod(shape) == 8 * math.prod(scale_shape)
    is_nvfp4 = dtype == "F8_E4M3" or (dtype == "U8" and has_blocks_of_16 and global_scale)
    layer = Layer(
        "",
        "nvfp4" if is_nvfp4 else "mxfp4",
        *(names.parameter, codes, scales, global_scale),
        first_present(tensors, *names.input_scales),
        storage="transposed" if is_transposed else "plain",
    )
    layer = layer._replace(producer=_choose_producer(codes, layer, description))
    if layer.producer == "torchao":
        return layer._replace(storage=_torchao_storage(tensors, layer))
    if is_nvfp4:
        _require(tensors, names.global_scales, codes)
    if (copy := tensors.get(names.parameter)) and len(shape) == 2:
        is_copy = copy.dtype in ("F16", "BF16", "F32") and copy.shape == (2 * shape[1], shape[0])
        return layer._replace(dense_copy=names.parameter if is_copy else None)
    return layer


def _is_codes(tensors: Tensors, name: str) -> bool:
    dtype, shape, _ = tensors[name]
    if dtype not in ("U8", "I8", "F4"):
        return False
    if dtype == "F4" or (dtype == "U8" and name.rpartition(".")[2] in ("weight", "weight_packed")):
        return True
    scales = first_present(tensors, *spell(name).scales)
    if scales is None or len(shape) < 2 or _SCALE_NAME.search(name):
        return False
    # Signed bytes with scales in floats are INT8.
    return tensors[scales].dtype in _BYTE_SCALES


def _recognize(tensors: Tensors, description: dict[str, Any]) -> Iterator[Layer]:
    for name, stored in tensors.items():
        if stored.dtype in ("MXFP4", "NVFP4"):
            stems = name.removesuffix(".weight"), name
            sides = (
                first_present(tensors, *(f"{stem}.{side}" for stem in stems))
                for side in ("scale", "input_scale")
            )
            layer = Layer("gguf", stored.dtype.lower(), name, name, name, storage="gguf")
            yield layer._replace(global_scale=next(sides), input_scale=next(sides))
        elif stored.dtype in ("U8", "F4") and name.endswith(("_blocks", ".blocks")):
            scales = _require(tensors, [name.removesuffix("blocks") + "scales"], name)
            if (found := tensors[scales].dtype) not in ("U8", "F8_E8M0"):
                raise ValueError(f"expected {scales} of dtype U8 or F8_E8M0, found {found}")
            yield Layer("gpt-oss", "mxfp4", name[: -len("_blocks")], name, scales, storage="blocks")
        elif _is_codes(tensors, name):
            yield _recognize_weight(tensors, name, description)


def _check_shape(tensors: Tensors, layer: Layer) -> tuple[int, ...]:
    """The layer's shape, after checking its codes and scales against each other."""
    codes, scales = tensors[layer.codes].shape, tensors[layer.scales].shape
    size = FORMATS[layer.format].block // 2
    if layer.storage == "gguf":
        return (*codes[:-1], codes[-1] // (size + 1) * size * 2)
    plain = (codes[0], codes[2], codes[1]) if layer.storage == "transposed" else codes
    if layer.storage == "blocks":
        plain = (*codes[:-2], codes[-2] * size) if len(codes) > 2 and codes[-1] == size else ()
    if len(plain) < 2 or plain[-1] % size:
        raise ValueError(
            f"expected {layer.codes} to be rows of {size}-byte blocks, found the shape {codes}"
        )
    expected = (*plain[:-1], plain[-1] // size)
    if layer.storage == "transposed":
        expected = expected[0], expected[2], expected[1]
    elif layer.storage == "swizzled" and (layout := SCALE_LAYOUTS["blocked_128x4"]):
        expected = layout.storage_shape(expected)
        scales = expected if math.prod(scales) == math.prod(expected) else scales
    if scales != expected:
        raise ValueError(
            f"expected {layer.scales} of shape {expected} for {layer.format} codes of shape "
            f"{codes}, found {scales}"
        )
    return (*plain[:-1], 2 * plain[-1])


def factor_shape(tensors: Tensors, name: str, rows: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that `BlockScaled` takes for a global or an input scale."""
    dtype, found, _ = tensors[name]
    if dtype not in ("F16", "BF16", "F32", "F64"):
        raise ValueError(f"expected {name} of dtype F32, BF16, F16 or F64, found {dtype}")
    allowed = [rows[:rank] for rank in range(len(rows) + 1)]
    for shape in allowed:
        if found[: len(shape)] == shape and set(found[len(shape) :]) <= {1}:
            return shape
    raise ValueError(f"expected {name} of shape {' or '.join(map(str, allowed))}, found {found}")


def layer_name(parameter: str) -> str:
    module, _, last = parameter.rpartition(".")
    return module if last == "weight" else parameter


def check_nothing_is_ignored(unused: Collection[str], kinds: Mapping[str, str]) -> None:
    """`kinds` names the producer or the format of each layer."""
    for name in sorted(unused):
        # A module's tensors follow a dot, and a stack's follow an underscore.
        starts = [match.start() for match in re.finditer(r"[._]", name)]
        for owner in (name[:start] for start in reversed([0, *starts])):
            rest = name[len(owner) :]
            is_inside = not rest.startswith("_") or re.search(r"(scale|zero_point|_idx)\w*$", rest)
            if owner in kinds and is_inside and not ("." in rest and rest.startswith("_")):
                if not _HARMLESS.fullmatch(rest.lstrip("._")):
                    raise ValueError(
                        f"expected only codes, scales and a bias in the layer {owner}, found "
                        f"{name}: this variant of {kinds[owner]} is not supported, as it would "
                        "be ignored"
                    )
                break


def _check_nothing_is_packed(tensors: Tensors, unused: set[str], method: Any) -> None:
    """Integers beside a scale are a quantized weight, which must not pass for a plain tensor."""
    scaled = {name.rpartition(".")[0] for name in unused if _SCALE_NAME.search(name)}
    for name in sorted(unused):
        dtype, shape, _ = tensors[name]
        module = name.rpartition(".")[0]
        is_integers = re.fullmatch(r"[UI](8|16|32)", dtype) and not _SCALE_NAME.search(name)
        is_scaled = _PACKED_NAME.search(name) or module in scaled or name in scaled
        if dtype.startswith("F6_") or (is_integers and len(shape) > 1 and is_scaled):
            raise ValueError(
                f"expected {name} to be FP4, FP8 or unpacked, found {method or 'a format'} "
                f"that stores {_describe_neighbours(tensors, name)}"
            )
        stem = re.sub(r"(_weight)?_(scale_2|global_scale)$", "", name)
        is_weights = stem != name and not stem.endswith("input")
        if is_weights and not first_present(tensors, stem, f"{stem}_packed"):
            raise ValueError(
                f"expected the codes of {layer_name(stem)} beside {name}, found them missing"
            )


def find_layers(tensors: Tensors, description: dict[str, Any]) -> dict[str, Layer]:
    layers: dict[str, Layer] = {}
    for layer in _recognize(tensors, description):
        shape, name = _check_shape(tensors, layer), layer_name(layer.parameter)
        if layer.global_scale:
            factor_shape(tensors, layer.global_scale, shape[:-1])
        if name in layers:
            raise ValueError(f"expected {layers[name].codes} or {layer.codes}, found both")
        layers[name] = layer._replace(shape=shape)
    unused = tensors.keys() - set().union(*(layer.tensors for layer in layers.values()))
    check_nothing_is_ignored(unused, {name: layer.producer for name, layer in layers.items()})
    _check_nothing_is_packed(tensors, unused, description.get("quant_method"))
    return layers
