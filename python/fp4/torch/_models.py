"""Whole models: quantized in place, filled from a checkpoint, and saved."""

import fnmatch
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from tqdm.auto import tqdm

from .._checkpoints import save as _save
from .._checkpoints.load import Checkpoint, load
from .._core import arrays as _arrays
from .._core.formats import FORMATS, check_rule
from .._ops.block_scaled import BlockScaled, concatenate
from .._ops.functions import dequantize, quantize
from ._experts import STACKS, Experts, dense_stack, is_experts, stack, unstack
from ._linear import Linear, Weights

Model = TypeVar("Model", bound=torch.nn.Module)

_SENSITIVE = ("*lm_head", "*.gate", "*.router", "*.shared_expert_gate")
_EXPERT_PARTS = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}
"""Checkpoints other than gpt-oss's have each expert's matrices under these names."""


def _dense_weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The parameters that FP4 can replace, with K last. A subclass may compute anything."""
    if type(module) is torch.nn.Linear:
        return {"weight": module.weight}
    if type(module) is getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None):
        return {"weight": module.weight.T}
    return {name: dense_stack(module, name) for name in STACKS} if is_experts(module) else {}


def _find_layers(model: torch.nn.Module, skip: Sequence[str]) -> list[str]:
    # These read their layers' weights instead of calling the layers.
    inside = [
        f"{name}.*".lstrip(".")
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.TransformerEncoderLayer)
    ]
    return [
        name
        for name, module in model.named_modules()
        if name
        and _dense_weights(module)
        and not any(fnmatch.fnmatchcase(name, pattern) for pattern in (*skip, *inside))
    ]


def _replace(
    model: torch.nn.Module, name: str, weights: dict[str, BlockScaled], constant_matrix: bool
) -> None:
    old, options = model.get_submodule(name), {"constant_matrix": constant_matrix}
    if "weight" in weights:
        new = Linear(weights["weight"], old.bias, **options)
    else:
        stacks = [Weights(weights[s], getattr(old, f"{s}_bias", None), **options) for s in STACKS]
        new = Experts(old, *stacks)
    parent, _, child = name.rpartition(".")
    setattr(model.get_submodule(parent), child, new.train(old.training))


def _summarize(names: Iterable[str]) -> str:
    first, *others = sorted(names)
    return f"{first} and {len(others)} more" if others else first


def _find_quantizable(model: torch.nn.Module, format: str, skip: Sequence[str]) -> list[str]:
    owners = [id(parameter) for _, parameter in model.named_parameters(remove_duplicate=False)]
    names, uneven, block = [], [], FORMATS[format].block
    for name in _find_layers(model, skip):
        module = model.get_submodule(name)
        weights = _dense_weights(module)
        for key, tensor in weights.items():
            _arrays.float_element(_arrays.view(tensor, f"{name}.{key}").dtype, f"{name}.{key}")
        if any(tensor.shape[-1] % block for tensor in weights.values()):
            uneven.append(name)
        # A weight that is shared, as with the embedding, would stay in memory beside its copy.
        elif all(owners.count(id(getattr(module, key))) == 1 for key in weights):
            names.append(name)
    if not names:
        raise ValueError(f"expected linear layers with inputs in blocks of {block}, found none")
    if uneven:
        message = f"left {_summarize(uneven)} dense: the inputs are not in blocks of {block}"
        warnings.warn(message, stacklevel=3)
    return names


def _quantize(weights: torch.Tensor, format: str, rule: str | None) -> BlockScaled:
    if weights.ndim == 2:
        return quantize(weights, format, rule=rule)
    return stack([quantize(matrix, format, rule=rule) for matrix in weights])


class _Filler:
    """Reads all that a model needs before it changes the model, so that an error loses nothing."""

    def __init__(self, model: torch.nn.Module, checkpoint: Checkpoint, device: Any) -> None:
        self._model, self._checkpoint, self._default_device = model, checkpoint, device
        self._unused = {*checkpoint, *checkpoint.tensors}

    def _device(self, tensor: torch.Tensor) -> Any:
        return self._default_device if tensor.is_meta else tensor.device

    def _take(self, name: str) -> BlockScaled:
        if name not in self._checkpoint:
            raise ValueError(f"expected the layer {name} in {self._checkpoint}, found none")
        self._unused.discard(name)
        return self._checkpoint[name].to("cpu")

    def _read_weight(self, name: str, key: str, dense: torch.Tensor) -> BlockScaled:
        if key == "weight" or f"{name}.{key}" in self._checkpoint:
            w = self._take(name if key == "weight" else f"{name}.{key}")
        else:
            parts = [[f"{name}.{e}.{p}" for p in _EXPERT_PARTS[key]] for e in range(len(dense))]
            w = stack([concatenate([self._take(part) for part in expert]) for expert in parts])
        _check_shape(f"{name}.{key}", dense, w.shape)
        return w.to(self._device(dense))

    def has_layer(self, name: str) -> bool:
        spellings = name, f"{name}.down_proj", f"{name}.0.down_proj"
        return any(spelling in self._checkpoint for spelling in spellings)

    def read_layer(self, name: str) -> dict[str, BlockScaled]:
        dense = _dense_weights(self._model.get_submodule(name))
        return {key: self._read_weight(name, key, tensor) for key, tensor in dense.items()}

    def _read_tensor(self, name: str, like: torch.Tensor) -> torch.Tensor | None:
        layer, tensors = name.removesuffix(".weight"), self._checkpoint.tensors
        if name in tensors:
            if scales := {f"{name}_scale", f"{name}_scale_inv"} & tensors.keys():
                raise ValueError(f"expected {name} to be FP4 or unscaled, found {min(scales)}")
            self._unused.discard(name)
            values = _arrays.to_torch(tensors[name], "cpu")
        elif name.endswith(".weight") and layer in self._checkpoint:
            values = dequantize(self._take(layer))
            if _dense_weights(module := self._model.get_submodule(layer)) and hasattr(module, "nf"):
                values = values.T.contiguous()  # A Conv1D has K first.
        else:
            return None
        _check_shape(name, like, tuple(values.shape))
        return values.to(like.dtype)

    def fill_tensors(self, replaced: set[str]) -> None:
        """Sets every parameter and buffer but those named in `replaced`."""
        state = self._model.state_dict(keep_vars=True)
        state = {name: tensor for name, tensor in state.items() if name not in replaced}
        # Tied parameters are one object, which the checkpoint holds under either name.
        values = {}
        for name, tensor in state.items():
            if (value := self._read_tensor(name, tensor)) is not None:
                values[id(tensor)] = tensor, value
        if missing := [name for name, tensor in state.items() if id(tensor) not in values]:
            raise ValueError(
                f"expected {_summarize(missing)} in {self._checkpoint}, found none by that name"
            )
        ignorable = ("k_scale", "v_scale", "weight_shape", "inv_freq")
        if unused := [name for name in self._unused if not name.endswith(ignorable)]:
            warnings.warn(f"the model has no place for {_summarize(unused)}", stacklevel=3)
        for tensor, value in values.values():
            if not tensor.is_meta:
                tensor.detach().copy_(value)
                continue
            value = value.to(self._default_device)
            if isinstance(tensor, torch.nn.Parameter):
                value = torch.nn.Parameter(value, tensor.requires_grad)
            torch.utils.swap_tensors(tensor, value)


def _check_shape(name: str, expected: torch.Tensor, found: tuple[int, ...]) -> None:
    if expected.shape != found:
        raise ValueError(f"expected {name} of shape {tuple(expected.shape)}, found {found}")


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
        skip: Shell patterns for the names of layers that stay dense. When quantizing, the default
            is the head and the routers.
        device: Where a checkpoint's tensors go if the model's are on the meta device.
        constant_matrix: As in `Linear`.
        progress: Show a progress bar.
    """
    skip = [skip] if isinstance(skip, str) else skip
    bar = {"desc": "Converting to FP4", "unit": "layer", "disable": not progress}
    if isinstance(source, str) and source in FORMATS:
        check_rule(rule, source)
        names = _find_quantizable(model, source, _SENSITIVE if skip is None else skip)
        for name in tqdm(names, **bar):
            dense = _dense_weights(model.get_submodule(name))
            weights = {key: _quantize(tensor, source, rule) for key, tensor in dense.items()}
            _replace(model, name, weights, constant_matrix)
    else:
        if rule is not None:
            raise ValueError(f"expected no rule with a checkpoint, found {rule!r}")
        if not isinstance(source, Checkpoint) and not os.path.exists(source):
            raise FileNotFoundError(f"expected 'nvfp4', 'mxfp4' or a checkpoint, found {source!r}")
        filler = _Filler(model, source if isinstance(source, Checkpoint) else load(source), device)
        names = list(filter(filler.has_layer, _find_layers(model, skip or ())))
        layers = {name: filler.read_layer(name) for name in tqdm(names, **bar)}
        filler.fill_tensors({f"{name}.{key}" for name in layers for key in layers[name]})
        for name, weights in layers.items():
            _replace(model, name, weights, constant_matrix)
    # `constant_matrix` promises that the kernels that wrote the weights are done.
    for gpu in {buffer.device for buffer in model.buffers() if buffer.is_cuda}:
        torch.cuda.synchronize(gpu)
    return model


def _to_meta(module: Any, name: str, parameter: Any) -> Any:
    if parameter is None or parameter.is_meta:
        return parameter
    return torch.nn.Parameter(parameter.to("meta"), parameter.requires_grad)


def from_pretrained(
    folder: str | os.PathLike[str],
    *,
    device: Any = "cpu",
    dtype: Any = None,
    constant_matrix: bool = False,
    progress: bool = True,
) -> Any:
    """A Hugging Face causal language model from an FP4 checkpoint, never held as dense weights.

    Args:
        folder: The checkpoint, with its `config.json`.
        device: Where the model goes.
        dtype: That of the activations and the dense weights. By default the config's, or bfloat16.
        constant_matrix: As in `Linear`.
        progress: Show a progress bar.
    """
    import transformers

    checkpoint = load(folder)
    if not Path(folder, "config.json").is_file():
        raise FileNotFoundError(f"expected a folder with a config.json, found none in {folder}")
    config = transformers.AutoConfig.from_pretrained(folder)
    # With this, transformers would expect its own quantized layers.
    vars(config).pop("quantization_config", None)
    # Buffers stay real, since those that are computed, such as RoPE's, are in no checkpoint.
    with torch.nn.modules.module.register_module_parameter_registration_hook(_to_meta):
        model = transformers.AutoModelForCausalLM.from_config(
            config, dtype=dtype or config.dtype or torch.bfloat16
        )
    if Path(folder, "generation_config.json").is_file():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    convert(model, checkpoint, device=device, constant_matrix=constant_matrix, progress=progress)
    return model.to(device).eval()


def _expert_layers(name: str, experts: Experts) -> dict[str, BlockScaled]:
    if not getattr(experts.original, "is_concatenated", True) or experts.down_proj.bias is not None:
        raise ValueError(
            f"expected experts that compressed-tensors can hold, found interleaved rows or a bias "
            f"in {name}"
        )
    return {
        f"{name}.{expert}.{part}": w
        for expert in range(experts.num_experts)
        for key, parts in _EXPERT_PARTS.items()
        for part, w in zip(
            parts, unstack(getattr(experts, key), expert).split(len(parts), 0), strict=True
        )
    }


def save(folder: str | os.PathLike[str], model: torch.nn.Module) -> None:
    """Writes a converted model and its configuration with `fp4.save`."""
    layers, owned = {}, set()
    for name, module in model.named_modules():
        if isinstance(module, Linear):
            layers[name] = module.weight
        elif isinstance(module, Experts):
            layers |= _expert_layers(name, module)
        if isinstance(module, Weights):
            owned |= set(map(id, module.buffers()))
    tensors = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        # A tied parameter is stored under its first name.
        if id(tensor) not in owned:
            owned.add(id(tensor))
            tensors[name] = tensor
    config = None
    if hasattr(getattr(model, "config", None), "to_diff_dict"):
        config = model.config.to_diff_dict() | {
            "architectures": [type(model).__name__],
            "dtype": _arrays.dtype_name(model.dtype),
        }
    _save.save(folder, layers, tensors=tensors, config=config)
    if generation := getattr(model, "generation_config", None):
        with _save.replacing(Path(folder, "generation_config.json")) as temporary:
            temporary.write_text(generation.to_json_string())
