"""Loading a Hugging Face model from an FP4 checkpoint."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .._checkpoints.tensor_files import choose_in_folder
from ._plan import report_missing

_HUB_OPTIONS = {
    *("cache_dir", "code_revision", "force_download", "local_files_only", "proxies"),
    *("revision", "subfolder", "token", "trust_remote_code"),
}


@contextlib.contextmanager
def _progress_bars(are_shown: bool) -> Iterator[None]:
    from transformers.utils import logging

    must_hide = not are_shown and logging.is_progress_bar_enabled()
    if must_hide:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if must_hide:
            logging.enable_progress_bar()


def _choose_class(config: Any) -> Any:
    """The class that the checkpoint was saved from. That of a base model could not generate."""
    import transformers

    name, remote = (config.architectures or [""])[0], getattr(config, "auto_map", {})
    kind = getattr(transformers, name, None) if name else None
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    is_base = kind is not None and kind is transformers.MODEL_MAPPING.get(type(config), None)
    if isinstance(config, getattr(kind, "config_class", ())) and not (is_base and is_causal):
        return kind
    classes = [auto for auto, path in remote.items() if str(path).endswith(f".{name}")]
    is_other = classes and "AutoModelForCausalLM" not in remote
    return getattr(transformers, classes[0] if is_other else "AutoModelForCausalLM")


def _name_loose_files(config: Any, folder: Path) -> None:
    """transformers looks only for `model.safetensors` and its index."""
    if folder.is_dir() and not any(folder.glob("model.*safetensors*")):
        first = choose_in_folder(folder)[0]
        if first.suffix == ".gguf":
            raise ValueError(f"expected safetensors, found {first}; only fp4.load reads GGUF")
        config.transformers_weights = first.name
        config._fp4_has_loose_files = first.suffix == ".safetensors"


def from_pretrained(
    folder: str | os.PathLike[str],
    *,
    device: Any = "cpu",
    dtype: Any = None,
    constant_matrix: bool = False,
    progress: bool = True,
    **options: Any,
) -> Any:
    """A Hugging Face model from an FP4 checkpoint, never held as dense weights.

    Args:
        folder: The checkpoint, with its `config.json`, or its name on the hub.
        device: Where the model goes, unless there is a `device_map`.
        dtype: That of the activations and the dense weights. By default the config's, or bfloat16.
        constant_matrix: As in `Linear`.
        progress: Show a progress bar.
        options: For the `from_pretrained` of transformers.
    """
    import transformers

    from ._transformers import FP4Config

    path = Path(folder, options.get("subfolder", ""))
    is_local = isinstance(folder, os.PathLike) or path.exists() or folder.startswith((".", "/"))
    if is_local and "config" not in options and not (path / "config.json").is_file():
        raise FileNotFoundError(f"expected a folder with a config.json, found none in {path}")
    hub = {key: options.pop(key) for key in _HUB_OPTIONS & options.keys()}
    old_dtype, wants_report = options.pop("torch_dtype", None), options.get("output_loading_info")
    if not isinstance(config := options.pop("config", None), transformers.PreTrainedConfig):
        config, options = transformers.AutoConfig.from_pretrained(
            config or folder, return_unused_kwargs=True, **hub, **options
        )
        options.pop("name_or_path", None)
        _name_loose_files(config, path)
        # Our quantizer reads it from the file. transformers would log that it skips some methods.
        vars(config).pop("quantization_config", None)
    if "device_map" not in options and str(device) != "cpu":
        options["device_map"] = {"": torch.device(device)}
    options |= {
        "dtype": dtype or old_dtype or config.dtype or torch.bfloat16,
        "quantization_config": FP4Config(constant_matrix=constant_matrix),
        "output_loading_info": True,
    }
    with _progress_bars(progress):
        model, report = _choose_class(config).from_pretrained(
            folder, config=config, **hub, **options
        )
    # transformers would leave random numbers there.
    if report["missing_keys"]:
        raise report_missing(report["missing_keys"], report["unexpected_keys"], folder)
    return (model, report) if wants_report else model
