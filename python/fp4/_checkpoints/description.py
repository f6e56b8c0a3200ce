"""What a checkpoint says about its quantization, in its configs and in its files' headers.

Some variants change the arithmetic and leave no trace among the tensors.
"""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .tensor_files import read_json

DESCRIPTION_KEYS = ("swap_weight_nibbles", "compression_config", "quantization_config")
"""Those of a model's config."""

_METHODS = re.compile(
    r"modelopt(_\w+)?|compressed[-_]tensors|quark|auto[-_]round|torchao|mxfp4|nvfp4|fp8"
)
_TRANSFORMS = ("rotation_config", "spinquant_config", "hadamard_config")
_TRANSFORM_HINT = re.compile(r"rotat|hadamard|spinquant|quarot", re.IGNORECASE)
_LAYOUT_HINT = re.compile(r"swizzl|shuffl", re.IGNORECASE)


def read_description(folder: Path, header: dict[str, str]) -> dict[str, Any]:
    """The entries of all the places where producers describe a checkpoint."""
    config, older = (
        read_json(file) if file.is_file() else {}
        for file in (folder / "config.json", folder / "hf_quant_config.json")
    )
    text = config.get("text_config")
    parts = [
        parse_header(header, "quantization_config"),
        older.get("quantization"),
        {key: config[key] for key in config.keys() & {"swap_weight_nibbles"}},
        config.get("compression_config"),
        text.get("quantization_config") if isinstance(text, dict) else None,
        config.get("quantization_config"),
    ]
    return {key: part[key] for part in parts if isinstance(part, dict) for key in part}


def without_description(config: Mapping[str, Any]) -> dict[str, Any]:
    """A model's config, less what it said about the files that it came with."""
    config = {key: value for key, value in config.items() if key not in DESCRIPTION_KEYS}
    if isinstance(text := config.get("text_config"), dict):
        config["text_config"] = {
            key: value for key, value in text.items() if key not in DESCRIPTION_KEYS
        }
    return config


def parse_header(header: dict[str, str], key: str) -> Any:
    try:
        return json.loads(header.get(key, "null"))
    except (ValueError, RecursionError):
        raise ValueError(f"expected JSON for {key} in the header, found {header[key]!r}") from None


def settings(description: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The keys at any depth that are switched on, with their values."""
    pending: list[Any] = [description]
    while pending:
        if isinstance(part := pending.pop(), dict):
            yield from ((key, value) for key, value in part.items() if value)
            pending += part.values()
        elif isinstance(part, list):
            pending += part


def _check_transforms(described: Any) -> None:
    """Those of compressed-tensors, which are harmless if they were applied to the weights."""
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


def check_description(description: dict[str, Any], header: dict[str, str]) -> None:
    """Refuses what we would compute wrongly, and warns of what we might."""
    _check_transforms(description.get("transform_config") or {})
    method, doubts = description.get("quant_method"), []
    if method is not None and not _METHODS.fullmatch(str(method).lower()):
        doubts.append(f"its quant_method, {method!r}, is unknown, and may need more than a product")
    for key, value in settings(description | {"transform_config": None}):
        if key in _TRANSFORMS:
            raise ValueError(
                f"expected layers that need no transform when they run, found {key}: {value}"
            )
        # torchao's header gives the layout of each layer.
        if _LAYOUT_HINT.search(key) and method != "torchao":
            raise ValueError(f"expected codes and scales in plain rows, found {key}: {value}")
        if _TRANSFORM_HINT.search(str(value) if key == "name" else key):
            doubts.append(f"it has {key}: {value}, and we apply no transform to a layer's input")
    if "_quantization_metadata" in header:
        doubts.append(
            "its header has _quantization_metadata, which ModelOpt also writes when it swizzles "
            "the scales; if it did, give them to fp4.BlockScaled with scale_layout='blocked_128x4'"
        )
    if doubts:
        warnings.warn(f"this checkpoint may give wrong numbers: {'; '.join(doubts)}", stacklevel=4)
