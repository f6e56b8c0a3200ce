"""Which of a checkpoint's tensors make each of a model's. transformers knows the names."""

import copy
import functools
import re
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch

from ._experts import is_interleaved, is_transposed, stack_names

Values = Mapping[str, torch.Tensor]

_EXPERT_PART = re.compile(r"(.+)\.(\d+)\.(gate_proj|up_proj|gate_up_proj|down_proj)\.(weight|bias)")


class Route(NamedTuple):
    sources: list[str]
    convert: Callable[[Values], dict[str, torch.Tensor]]
    """From the values of the sources to those of one or more of the model's tensors."""
    is_ours: bool = False
    """Whether transformers would not find it."""


def _rename(target: str, values: Values) -> dict[str, torch.Tensor]:
    if len(values) != 1:
        raise ValueError(f"expected one tensor for {target}, found {', '.join(values)}")
    return {target: next(iter(values.values()))}


def _run_converter(
    model: Any, converter: Any, target: str, patterns: dict[str, str], values: Values
) -> dict[str, torch.Tensor]:
    converter = copy.deepcopy(converter)
    for name, value in values.items():
        converter.add_tensor(target, name, patterns[name], value)
    results = converter.convert(target, model=model, config=model.config)
    return {name: v[0] if isinstance(v, list) else v for name, v in results.items()}


def _stack_experts(experts: Any, target: str, values: Values) -> dict[str, torch.Tensor]:
    """The names are in their natural order, in which each gate precedes its up projection."""
    parts: dict[str, list[torch.Tensor]] = {}
    for name, value in values.items():
        parts.setdefault(name.rsplit(".", 2)[0], []).append(value)
    axis = 1 if is_interleaved(experts) else 0
    stacked = torch.stack([torch.stack(part, axis).flatten(0, 1) for part in parts.values()])
    is_flipped = stacked.ndim == 3 and is_transposed(experts)
    return {target: stacked.mT.contiguous() if is_flipped else stacked}


def is_hugging_face(model: Any) -> bool:
    library = sys.modules.get("transformers.modeling_utils")
    return library is not None and isinstance(model, library.PreTrainedModel)


class _Names:
    def __init__(self, model: Any, conversions: list[Any] | None) -> None:
        self._model, self.state = model, model.state_dict()
        self._renamings, self._converters = list[Any](), list[Any]()
        if is_hugging_face(model):
            from transformers.conversion_mapping import get_model_conversion_mapping

            for entry in (
                get_model_conversion_mapping(model) if conversions is None else conversions
            ):
                (self._converters if hasattr(entry, "operations") else self._renamings).append(
                    entry
                )
        self.converters = {p: c for c in self._converters for p in c.source_patterns}

    def find(self, name: str, *, may_convert: bool = True) -> tuple[str, str | None]:
        """The model's name for a tensor, and the pattern of the converter that it needs."""
        if not is_hugging_face(self._model):
            return name, None
        from transformers.core_model_loading import rename_source_key

        converters, prefix = self._converters if may_convert else [], self._model.base_model_prefix
        target, pattern = rename_source_key(name, self._renamings, converters, prefix, self.state)
        return (
            (name, None) if target not in self.state and name in self.state else (target, pattern)
        )

    def find_stack(self, name: str) -> str | None:
        """For experts that a quantizer split, although the model's dense files stack them."""
        if match := _EXPERT_PART.fullmatch(name):
            module, _, part, kind = match.groups()
            for stack in "down_proj" if part == "down_proj" else "gate_up_proj", part:
                stacked = f"{module}.{stack}{'_bias' if kind == 'bias' else ''}"
                target = self.find(stacked, may_convert=False)[0]
                parent = target.rpartition(".")[0]
                if target in self.state and stack_names(self._model.get_submodule(parent)):
                    return target
        return None


def _natural_order(name: str) -> list[tuple[int, int | str]]:
    return [(0, int(part)) if part.isdecimal() else (1, part) for part in name.split(".")]


def find_routes(
    model: Any, sources: Collection[str], conversions: list[Any] | None
) -> dict[str, Route]:
    """By their first targets. Sources that the model has no place for are in none."""
    names, routes = _Names(model, conversions), dict[str, Route]()
    patterns: dict[str, str] = {}
    for source in sorted(sources, key=_natural_order):
        target, pattern = names.find(source)
        if target not in names.state:
            if not (target := names.find_stack(source) or ""):
                continue
            experts = model.get_submodule(target.rpartition(".")[0])
            route = Route([], functools.partial(_stack_experts, experts, target), is_ours=True)
        elif pattern is None:
            route = Route([], functools.partial(_rename, target))
        else:
            patterns[source], converter = pattern, names.converters[pattern]
            route = Route([], functools.partial(_run_converter, model, converter, target, patterns))
        routes.setdefault(target, route).sources.append(source)
    return routes
