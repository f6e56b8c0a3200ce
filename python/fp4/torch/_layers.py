"""Finding a model's layers, and putting FP4 ones in their place."""

import fnmatch
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from .._ops.block_scaled import BlockScaled
from ._experts import Experts, is_transposed, stack_names
from ._linear import Linear, Weights
from ._mlp import fuse_mlp
from ._shared_inputs import find_shared_inputs
from ._siblings import Siblings


def is_conv1d(module: torch.nn.Module) -> bool:
    """GPT-2's linear layer, whose weight has K first."""
    return type(module) is getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None)


def has_k_first(module: torch.nn.Module) -> bool:
    return is_conv1d(module) or (bool(stack_names(module)) and is_transposed(module))


def dense_weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The parameters that FP4 can replace, with K last. A subclass may compute anything."""
    names = ("weight",) if type(module) is torch.nn.Linear or is_conv1d(module) else ()
    weights = {name: getattr(module, name) for name in names or stack_names(module)}
    return {name: w.mT for name, w in weights.items()} if has_k_first(module) else weights


def summarize(names: Iterable[str], shown: int = 3) -> str:
    names = sorted(names)
    others = f" and {len(names) - shown} more" if len(names) > shown else ""
    return (", ".join(names[:shown]) or "none") + others


def base_name(name: str) -> str:
    """A layer's name before PEFT wrapped it."""
    return name.removesuffix(".base_layer")


def match_skipped(names: Sequence[str], skip: Sequence[str], *, is_default: bool) -> set[str]:
    skipped: set[str] = set()
    for pattern in skip:
        found = {
            name
            for name in names
            if any(fnmatch.fnmatchcase(spelling, pattern) for spelling in (name, base_name(name)))
        }
        if not found and not is_default:
            warnings.warn(
                f"expected the skip pattern {pattern!r} to match the whole name of a layer, found "
                f"only {summarize(names)}; use * for the rest of a name",
                stacklevel=3,
            )
        skipped |= found
    return skipped


def replace(
    model: torch.nn.Module, name: str, weights: Mapping[str, BlockScaled], constant_matrix: bool
) -> None:
    """`weights` has the keys of `dense_weights`."""
    old = model.get_submodule(name)

    def make(kind: Any, key: str, bias: str) -> Weights:
        layer: Weights = kind(weights[key], constant_matrix=constant_matrix)
        layer.bias, layer._dtype = getattr(old, bias, None), getattr(old, key).dtype
        return layer

    if "weight" in weights:
        new = make(Linear, "weight", "bias")
        new._was_conv1d = is_conv1d(old)
    else:
        new = Experts(old, *(make(Weights, key, f"{key}_bias") for key in stack_names(old)))
    model.set_submodule(name, new.train(old.training))


def fuse(model: torch.nn.Module) -> None:
    """Joins products wherever the code of a module allows it. No name or value changes."""
    for module in model.modules():
        children = {name: getattr(c, "base_layer", c) for name, c in module.named_children()}
        layers = {
            name: layer
            for name, layer in children.items()
            if type(layer) is Linear and layer._siblings is None
        }
        if not layers or fuse_mlp(module):
            continue
        for names in find_shared_inputs(type(module).forward, frozenset(layers)):
            group = [layers[name] for name in names]
            if len({(layer.format, layer.in_features) for layer in group}) == 1:
                Siblings(module, group)
    # `constant_matrix` promises that the kernels that wrote the weights are done.
    for gpu in {buffer.device for buffer in model.buffers() if buffer.is_cuda}:
        torch.cuda.synchronize(gpu)
