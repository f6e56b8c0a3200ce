"""Giving FP4 layers to a model that already exists."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from tqdm.auto import tqdm

from .._checkpoints.load import Checkpoint, load
from .._core import arrays as _arrays
from .._core.formats import FORMATS, check_rule
from .._ops.block_scaled import BlockScaled
from .._ops.functions import quantize
from .._ops.quantize import choose_global_scale
from ._experts import stack
from ._layers import base_name, dense_weights, fuse, match_skipped, replace, summarize
from ._linear import Weights
from ._plan import UNUSED, Plan, report_missing
from ._routes import is_hugging_face
from ._save import server_groups

Model = TypeVar("Model", bound=torch.nn.Module)

_SENSITIVE = ("*lm_head", "*.gate", "*.router", "*.shared_expert_gate")


def _list_layers(model: torch.nn.Module) -> list[str]:
    """The dense linear layers and stacks of experts, less those that PEFT trains."""
    adapters = tuple(
        f"{name}.{child}.".lstrip(".")
        for name, module in model.named_modules()
        for child in getattr(type(module), "adapter_layer_names", ())
    )

    def is_layer(name: str, module: torch.nn.Module) -> bool:
        has_stacks = any(parameter.ndim == 3 for parameter in module.parameters(recurse=False))
        is_experts = has_stacks and "expert" in f"{name} {type(module).__name__}".lower()
        is_linear = isinstance(module, torch.nn.Linear) and not isinstance(module, Weights)
        return is_linear or is_experts or bool(dense_weights(module))

    return [
        name
        for name, module in model.named_modules()
        if name and is_layer(name, module) and not f"{name}.".startswith(adapters)
    ]


def _find_quantizable(model: torch.nn.Module, format: str, names: Sequence[str]) -> list[str]:
    owners = Counter(id(p) for _, p in model.named_parameters(remove_duplicate=False))
    chosen, left, block = list[str](), dict[str, list[str]](), FORMATS[format].block
    for name in names:
        module = model.get_submodule(name)
        weights, reason = dense_weights(module), None
        for key, tensor in weights.items():
            _arrays.float_element(_arrays.view(tensor, f"{name}.{key}").dtype, f"{name}.{key}")
        if not weights:
            reason = f"{type(module).__name__} is no plain linear layer or stack of experts"
        elif any(tensor.shape[-1] % block for tensor in weights.values()):
            reason = f"the inputs are not in blocks of {block}"
        elif any(owners[id(getattr(module, key))] > 1 for key in weights):
            reason = "a shared weight would stay in memory beside its FP4 copy"
        (left.setdefault(reason, []) if reason else chosen).append(name)
    report = "; ".join(f"left {summarize(names)} dense: {reason}" for reason, names in left.items())
    if not chosen:
        raise ValueError(f"expected linear layers to quantize, found none; {report}".rstrip("; "))
    if report:
        warnings.warn(report, stacklevel=3)
    return chosen


def _choose_shared_scales(model: torch.nn.Module, names: Sequence[str]) -> dict[str, torch.Tensor]:
    layers = {base_name(name): dense_weights(model.get_submodule(name)) for name in names}
    scales: dict[str, torch.Tensor] = {}
    for group in server_groups(name for name in layers if "weight" in layers[name]):
        weights = (layers[name]["weight"].detach() for name in group)
        largest = [weight.abs().nan_to_num(0, 0).amax().float().cpu() for weight in weights]
        scales |= dict.fromkeys(group, choose_global_scale(torch.stack(largest)))
    return scales


def _quantize(weights: torch.Tensor, format: str, rule: str | None, scale: Any) -> BlockScaled:
    if weights.ndim == 3:
        return stack([quantize(matrix, format, rule=rule) for matrix in weights])
    scale = None if scale is None else scale.to(weights.device, copy=True)
    return quantize(weights, format, rule=rule, global_scale=scale)


def _assign(tensor: torch.Tensor, value: torch.Tensor, device: Any) -> None:
    """In place, which keeps tied parameters tied."""
    if not tensor.is_meta:
        tensor.detach().copy_(value)
        return
    value = value.to(device)
    if isinstance(tensor, torch.nn.Parameter):
        value = torch.nn.Parameter(value, tensor.requires_grad)
    torch.utils.swap_tensors(tensor, value)


def _fill(
    model: torch.nn.Module,
    checkpoint: Checkpoint,
    skipped: set[str],
    device: Any,
    constant_matrix: bool,
    bar: dict[str, Any],
) -> None:
    """Reads all that the model needs before changing it, so that an error loses nothing."""
    plan = Plan(model, checkpoint, skipped)
    values = {name: value for job in tqdm(plan.jobs, **bar) for name, value in job.read().items()}
    state = {plan.new_name(name): t for name, t in model.state_dict(keep_vars=True).items()}
    # Tied parameters are one object, which the checkpoint holds under either name.
    found = {id(tensor) for name, tensor in state.items() if name in values}
    unused = [name for name in plan.unplaced if not re.search(UNUSED, name)]
    if missing := [name for name, tensor in state.items() if id(tensor) not in found]:
        raise report_missing(missing, unused, checkpoint)
    if unused:
        warnings.warn(f"the model has no place for {summarize(unused)}", stacklevel=3)
    for name in values.keys() - state.keys() | {key for key in values if key.endswith(".codes")}:
        old = state[f"{name.rpartition('.')[0]}.codes"]
        values[name] = values[name].to(device if old.is_meta else old.device)

    plan.replace_layers(constant_matrix)
    for name, value in values.items():
        parent, _, key = name.rpartition(".")
        if isinstance(module := model.get_submodule(parent), Weights) and key != "bias":
            setattr(module, key, value)
        else:
            _assign(state[name], value, device)


def convert(
    model: Model,
    source: str | os.PathLike[str] | Checkpoint = "nvfp4",
    *,
    rule: str | None = None,
    skip: Sequence[str] | None = None,
    device: Any = "cpu",
    constant_matrix: bool = False,
    progress: bool = True,
) -> Model:
    """Gives FP4 weights to a model's linear layers and experts, in place, and returns the model.

    Args:
        model: A Hugging Face model, or any module that holds `torch.nn.Linear`s.
        source: "nvfp4" or "mxfp4", to quantize the model's own weights; tied ones stay as they are.
            Or a checkpoint or its path, which then gives the model all of its tensors.
        rule: The rule for MXFP4's scales, as in `fp4.quantize`.
        skip: Shell patterns for the whole names of layers that stay dense. When quantizing, the
            default is the head and the routers.
        device: Where a checkpoint's tensors go if the model's are on the meta device.
        constant_matrix: As in `Linear`.
        progress: Show a progress bar.
    """
    bar = {"desc": "Converting to FP4", "unit": "layer", "disable": not progress}
    is_format = isinstance(source, str) and source in FORMATS
    default = _SENSITIVE if is_format else ()
    patterns = default if skip is None else [skip] if isinstance(skip, str) else skip
    names = _list_layers(model)
    skipped = match_skipped(names, patterns, is_default=skip is None)
    if is_format:
        format = str(source)
        check_rule(rule, format)
        names = _find_quantizable(model, format, [name for name in names if name not in skipped])
        scales = _choose_shared_scales(model, names) if format == "nvfp4" else {}
        for name in tqdm(names, **bar):
            dense, scale = dense_weights(model.get_submodule(name)), scales.get(base_name(name))
            weights = {key: _quantize(tensor, format, rule, scale) for key, tensor in dense.items()}
            replace(model, name, weights, constant_matrix)
    else:
        if rule is not None:
            raise ValueError(f"expected no rule with a checkpoint, found {rule!r}")
        if not isinstance(source, Checkpoint) and not os.path.exists(source):
            raise FileNotFoundError(f"expected 'nvfp4', 'mxfp4' or a checkpoint, found {source!r}")
        checkpoint = source if isinstance(source, Checkpoint) else load(source)
        _fill(model, checkpoint, skipped, device, constant_matrix, bar)
    fuse(model)
    if any(map(is_hugging_face, model.modules())):
        from ._transformers import adopt

        adopt(model)
    return model
