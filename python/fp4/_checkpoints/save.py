"""Writing checkpoints, in the format of compressed-tensors."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array, numpy_dtype, to_numpy
from .._core.formats import FORMATS
from .._ops.block_scaled import BlockScaled
from .producers import check_factor, check_scales
from .tensor_files import NDArray, read_json


def _as_divisor(scale: Any, name: str) -> NDArray:
    values = to_numpy(scale).astype(np.float64)
    check_factor(values, name)
    if (values != values.flat[0]).any():
        raise ValueError(
            f"expected one value for {name}, found values from {values.min()} to {values.max()}; "
            "save the matrices that were concatenated as layers of their own"
        )
    return np.array([1 / values.flat[0]], np.float32)


def _store_layer(name: str, w: BlockScaled) -> dict[str, NDArray]:
    if not isinstance(w, BlockScaled):
        raise TypeError(f"expected the layer {name} to be a BlockScaled, found {type(w).__name__}")
    if len(w.shape) != 2:
        raise ValueError(
            f"expected the layer {name} to be one matrix, found the shape {w.shape}; "
            "save each expert as a layer of its own"
        )
    w = w.to_layout()
    codes, scales = to_numpy(w.codes), to_numpy(w.scales).view(np.uint8)
    check_scales(scales, w.format, name)
    stored = {"weight_packed": codes, "weight_scale": scales}
    global_scale = 1 if w.global_scale is None else w.global_scale
    divisor = _as_divisor(global_scale, f"the global scale of {name}")
    if w.format == "nvfp4":
        stored["weight_scale"] = scales.view(numpy_dtype("float8_e4m3fn"))
        stored["weight_global_scale"] = divisor
        if w.input_scale is not None:
            stored["input_global_scale"] = _as_divisor(w.input_scale, f"the input scale of {name}")
    elif divisor != 1 or w.input_scale is not None:
        raise ValueError(
            f"expected no global or input scale in the MXFP4 layer {name}, as the format has none; "
            f"found {w.global_scale} and {w.input_scale}"
        )
    return {f"{name}.{suffix}": array for suffix, array in stored.items()}


def _describe_group(format: str, has_input_scale: bool, names: list[str]) -> dict[str, Any]:
    is_nvfp4 = format == "nvfp4"
    weights = {
        "num_bits": 4,
        "type": "float",
        "symmetric": True,
        "group_size": FORMATS[format].block,
        "strategy": "tensor_group" if is_nvfp4 else "group",
        "dynamic": False,
        "scale_dtype": "torch.float8_e4m3fn" if is_nvfp4 else "torch.uint8",
    }
    return {
        "targets": names,
        "weights": weights,
        "input_activations": weights | {"dynamic": "local"} if has_input_scale else None,
        "format": f"{format}-pack-quantized",
    }


def _describe(groups: dict[tuple[str, bool], list[str]], dense: set[str]) -> dict[str, Any]:
    described = [_describe_group(*kind, names) for kind, names in groups.items()]
    formats = {group["format"] for group in described}
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": formats.pop() if len(formats) == 1 else "mixed-precision",
        "config_groups": {f"group_{index}": group for index, group in enumerate(described)},
        "ignore": sorted(dense),
    }


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once it is whole and on the disk."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # `safetensors` makes its files private, whatever the umask.
        temporary.touch()
        mode = (path if path.exists() else temporary).stat().st_mode
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def save(
    path: str | os.PathLike[str],
    layers: Mapping[str, BlockScaled],
    *,
    tensors: Mapping[str, Array] | None = None,
    config: Mapping[str, Any] | None = None,
) -> None:
    """Writes a compressed-tensors checkpoint. Files are replaced only when all are complete.

    Args:
        path: A folder, for `model.safetensors` and `config.json`; or a `*.safetensors` file alone.
        layers: Matrices by name, without ".weight". The format has one global scale for each NVFP4
            matrix, and stores its inverse, which can change its last bit.
        tensors: Other arrays, by their full names.
        config: The model's configuration, to which `quantization_config` is added. By default, the
            folder's present one.
    """
    import safetensors.numpy

    path = Path(path)
    is_folder = path.suffix != ".safetensors" or path.is_dir()
    if not layers:
        raise ValueError("expected at least one layer, found none")
    if config is not None and not is_folder:
        raise ValueError(f"expected a folder to hold the config, found {path}")
    if is_folder:
        others = [*path.glob("*.safetensors*"), *path.glob("hf_quant_config.json")]
        if names := [other.name for other in others if other.name != "model.safetensors"]:
            raise ValueError(f"expected no other checkpoint in {path}, found {min(names)}")

    stored = {name: to_numpy(array) for name, array in (tensors or {}).items()}
    groups: dict[tuple[str, bool], list[str]] = {}
    for name, w in layers.items():
        parts = _store_layer(name, w)
        if twice := stored.keys() & {*parts, f"{name}.weight"}:
            raise ValueError(f"expected {min(twice)} among the layers or the tensors, found both")
        stored |= parts
        groups.setdefault((w.format, w.input_scale is not None), []).append(name)
    stored = {name: np.require(array, requirements="C") for name, array in stored.items()}

    # Servers expect each linear layer to be a target or to be ignored. A tied head has no tensor.
    matrices = (name for name in stored if name.endswith(".weight") and stored[name].ndim == 2)
    dense = {"lm_head", *(name.removesuffix(".weight") for name in matrices)} - set(layers)

    (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if is_folder:
            file = path / "config.json"
            if config is None:
                config = read_json(file) if file.exists() else {}
            text = json.dumps({**config, "quantization_config": _describe(groups, dense)}, indent=2)
            stack.enter_context(replacing(file)).write_text(text + "\n")
        weights = stack.enter_context(replacing(path / "model.safetensors" if is_folder else path))
        try:
            safetensors.numpy.save_file(stored, weights, metadata={"format": "pt"})
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from None
