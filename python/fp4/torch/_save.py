"""Saving a model as compressed-tensors, under the names that are published for it."""

import functools
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from .._checkpoints.save import pack, write_checkpoint
from .._core import arrays as _arrays
from .._ops.block_scaled import BlockScaled
from .._ops.functions import dequantize
from ._experts import Experts, is_interleaved, is_transposed, unstack
from ._layers import summarize
from ._linear import Linear, Weights
from ._routes import is_hugging_face
from ._rows import Rows, StandIn

_JOINED_BY_SERVERS = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("wq", "wk", "wv"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("in_proj_qkv", "in_proj_z"),
    ("in_proj_b", "in_proj_a"),
)


def server_groups(names: Iterable[str]) -> list[list[str]]:
    """The layers that servers join by their names, keeping only one of their global scales."""
    groups: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for name in names:
        parent, _, child = name.rpartition(".")
        for children in _JOINED_BY_SERVERS:
            if child in children:
                groups.setdefault((parent, children), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def _dense_state(model: torch.nn.Module, rows: Rows) -> dict[str, torch.Tensor]:
    """The state of the model before its conversion, with stand-ins for the FP4 weights."""
    state, seen = {}, set()
    for name, module in model.named_modules():
        if hasattr(type(module), "adapter_layer_names"):
            raise ValueError(
                f"expected a model without adapters, found one on {name}; PEFT's save_pretrained "
                "saves the adapters, and its unload() removes them"
            )
        if isinstance(module, Weights):
            seen |= set(map(id, module.buffers()))
        if isinstance(module, Linear):
            read = functools.partial(getattr, module, "weight")
            state[f"{name}.weight".lstrip(".")] = rows.add(module.weight.shape, module.format, read)
        elif isinstance(module, Experts):
            for key in module._first, "down_proj":
                weights = getattr(module, key)
                read = functools.partial(unstack, weights)
                stand_in = rows.add(weights.weight.shape, weights.format, read)
                state[f"{name}.{key}"] = stand_in.mT if is_transposed(module.original) else stand_in
                if weights.bias is not None:
                    state[f"{name}.{key}_bias"] = weights.bias.detach()
                    seen.add(id(weights.bias))
    # A tied parameter is stored under its first name.
    for name, tensor in model.state_dict(keep_vars=True).items():
        if tensor.is_meta:
            raise ValueError(f"expected a model in memory, found {name} on the meta device")
        if id(tensor) not in seen:
            seen.add(id(tensor))
            state[name] = tensor.detach()
    return state


def _publish(model: Any, state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    if not is_hugging_face(model):
        return state
    from transformers.core_model_loading import revert_weight_conversion

    present = getattr(model, "_weight_conversions", None)
    model._weight_conversions = getattr(model, "_fp4_conversions", present)
    try:
        return dict(revert_weight_conversion(model, state))
    finally:
        model._weight_conversions = present


def _split_stack(name: str, stack: torch.Tensor, experts: Any) -> Iterator[tuple[str, Any]]:
    """compressed-tensors has only linear layers, so its tools make three of each expert."""
    module, _, key = name.rpartition(".")
    kind, key = "bias" if key.endswith("_bias") else "weight", key.removesuffix("_bias")
    for expert, rows in enumerate(stack):
        parts = {key: rows}
        if key == "gate_up_proj":
            gate, up = (rows[0::2], rows[1::2]) if is_interleaved(experts) else rows.chunk(2)
            parts = {"gate_proj": gate, "up_proj": up}
        yield from ((f"{module}.{expert}.{part}.{kind}", value) for part, value in parts.items())


def _published_state(model: torch.nn.Module, rows: Rows) -> dict[str, torch.Tensor]:
    dense, state = _dense_state(model, rows), dict[str, torch.Tensor]()
    for name, module in model.named_modules():
        if not isinstance(module, Experts):
            continue
        own = {key: dense.pop(key) for key in list(dense) if key.rpartition(".")[0] == name}
        published = _publish(model, own)
        stacks = [key for key, v in published.items() if isinstance(v, StandIn) and v.ndim == 3]
        if not stacks:
            state |= published
            continue
        has_usual_name = stacks[0].endswith(("up_proj", "down_proj"))
        parent = stacks[0].rpartition(".")[0] if has_usual_name else name
        for key, stack in own.items():
            stack = stack.mT if stack.ndim == 3 and is_transposed(module.original) else stack
            state.update(_split_stack(parent + key.removeprefix(name), stack, module.original))
    return state | _publish(model, dense)


def _warn_of_unshared_scales(layers: dict[str, BlockScaled]) -> None:
    def scale(name: str) -> float | None:
        value = layers[name].global_scale
        return None if value is None else float(torch.as_tensor(value).max())

    if groups := [group for group in server_groups(layers) if len(set(map(scale, group))) > 1]:
        warnings.warn(
            f"{summarize(groups[0])} have different global scales. Servers such as vLLM keep one, "
            "and would give wrong numbers; for them, convert the dense model again",
            stacklevel=4,
        )


def _warn_of_experts(model: torch.nn.Module) -> None:
    """transformers unpacks experts by itself, and reads only their codes and block scales."""
    for module in model.modules():
        is_experts = isinstance(module, Experts) and hasattr(module.original, "is_transposed")
        if is_experts and (module.down_proj.format == "nvfp4" or module.down_proj.bias is not None):
            warnings.warn(
                "load this checkpoint with fp4.torch.from_pretrained or FP4Config: transformers "
                "alone drops the global scales and the biases of experts, and gives wrong numbers",
                stacklevel=4,
            )
            return


def pack_model(model: torch.nn.Module) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tensors of a model's checkpoint, and its `quantization_config`."""
    rows, layers, tensors = Rows(), dict[str, BlockScaled](), {}
    for name, value in _published_state(model, rows).items():
        if not isinstance(value, StandIn):
            tensors[name] = value
        elif matrix := rows.gather(value):
            layers[name.removesuffix(".weight")] = matrix.read()
        else:
            raise ValueError(f"expected whole rows in one format for {name}, found a mixture")
    dense = set()
    for name, module in model.named_modules():
        if isinstance(module, Linear) and module._was_conv1d:
            # compressed-tensors cannot unpack into a Conv1D, so transformers reads this copy.
            values = dequantize(module.weight).T.to(module._dtype)
            tensors |= _publish(model, {f"{name}.weight": values})
        elif isinstance(module, torch.nn.Linear) and not isinstance(module, Linear):
            dense.add(name)
    stored, description = pack(layers, tensors)
    _warn_of_unshared_scales(layers)
    _warn_of_experts(model)
    # Readers match these with their own modules, whose names may not be those in the file.
    description["ignore"] = sorted({*description["ignore"], *dense})
    if len(description["config_groups"]) == 1:
        description["config_groups"]["group_0"]["targets"] = ["Linear"]
    return stored, description


def save(folder: str | os.PathLike[str], model: torch.nn.Module) -> None:
    """Writes a model and its configuration. Files are replaced only when all are complete."""
    config, texts = None, {}
    if hasattr(getattr(model, "config", None), "to_diff_dict"):
        config = model.config.to_diff_dict() | {
            "architectures": [type(model).__name__],
            "dtype": _arrays.dtype_name(model.dtype),
        }
    if generation := getattr(model, "generation_config", None):
        texts["generation_config.json"] = generation.to_json_string()
    write_checkpoint(Path(folder), pack_model(model), config, texts)
