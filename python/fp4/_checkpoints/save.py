"""Writing checkpoints, in the format of compressed-tensors."""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array, numpy_dtype, to_numpy
from .._core.formats import FORMATS
from .._ops.block_scaled import BlockScaled
from .description import without_description
from .producers import find_layers
from .tensor_files import DTYPES, NDArray, Stored, Tensors, read_json, visible_files
from .values import check_factor, check_scales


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


def _check_loadable(stored: dict[str, NDArray]) -> None:
    tensors, spellings = Tensors(), {dtype: spelling for spelling, dtype in DTYPES.items()}
    for name, array in stored.items():
        if array.dtype.name not in spellings:
            raise TypeError(f"expected {name} of a dtype of safetensors, found {array.dtype}")
        tensors[name] = Stored(spellings[array.dtype.name], array.shape, array.copy)
    find_layers(tensors, {})


def pack(
    layers: Mapping[str, BlockScaled], tensors: Mapping[str, Array]
) -> tuple[dict[str, NDArray], dict[str, Any]]:
    """The tensors of a checkpoint that `fp4.load` accepts, and its `quantization_config`."""
    if not layers:
        raise ValueError("expected at least one layer, found none")
    stored = {name: to_numpy(array) for name, array in tensors.items()}
    groups: dict[tuple[str, bool], list[str]] = {}
    for name, w in layers.items():
        parts = _store_layer(name, w)
        if twice := stored.keys() & parts.keys():
            raise ValueError(f"expected {min(twice)} among the layers or the tensors, found both")
        stored |= parts
        if f"{name}.weight" not in stored:
            groups.setdefault((w.format, w.input_scale is not None), []).append(name)
    _check_loadable(stored)
    # Servers expect each linear layer to be a target or to be ignored. A tied head has no tensor.
    matrices = (name for name in stored if name.endswith(".weight") and stored[name].ndim == 2)
    dense = ({"lm_head"} - set(layers)) | {name.removesuffix(".weight") for name in matrices}
    stored = {name: np.require(array, requirements="C") for name, array in stored.items()}
    return stored, _describe(groups, dense)


@contextlib.contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """An empty folder beside `path`. It has one name, so a save clears what a killed one left."""
    staging, lock = path.with_name(f".{path.name}.partial"), os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        os.close(lock)


def _write(path: Path, stored: dict[str, NDArray], texts: Mapping[str, str]) -> None:
    """Writes the tensors, and `texts` beside them. Files are replaced when all are on the disk."""
    import safetensors.numpy

    path.parent.mkdir(parents=True, exist_ok=True)
    with _staging(path) as staging:
        modes = {}
        for name in path.name, *texts:
            (staging / name).write_text(texts.get(name, ""))
            # `safetensors` makes its files private, whatever the umask.
            folder = path.parent if path.with_name(name).exists() else staging
            modes[name] = (folder / name).stat().st_mode
        try:
            safetensors.numpy.save_file(stored, staging / path.name, metadata={"format": "pt"})
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from None
        for name, mode in modes.items():
            with (staging / name).open("rb") as file:
                os.fsync(file.fileno())
            (staging / name).chmod(mode)
        for name in modes:
            (staging / name).replace(path.with_name(name))


def write_checkpoint(
    path: Path,
    packed: tuple[dict[str, NDArray], dict[str, Any]],
    config: Mapping[str, Any] | None,
    texts: Mapping[str, str],
) -> None:
    """`packed` is what `pack` returns. `texts` are further files for a folder."""
    stored, description = packed
    if path.suffix == ".safetensors" and not path.is_dir():
        if config is not None:
            raise ValueError(f"expected a folder to hold the config, found {path}")
        _write(path, stored, {})
        return
    others = visible_files(path, "*.safetensors*") + visible_files(path, "hf_quant_config.json")
    if names := [other.name for other in others if other.name != "model.safetensors"]:
        raise ValueError(f"expected no other checkpoint in {path}, found {min(names)}")
    if config is None:
        config = read_json(path / "config.json") if (path / "config.json").exists() else {}
    text = json.dumps(without_description(config) | {"quantization_config": description}, indent=2)
    _write(path / "model.safetensors", stored, {"config.json": text + "\n", **texts})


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
    if twice := {f"{name}.weight" for name in layers} & set(tensors or ()):
        raise ValueError(f"expected {min(twice)} among the layers or the tensors, found both")
    write_checkpoint(Path(path), pack(layers, tensors or {}), config, {})
