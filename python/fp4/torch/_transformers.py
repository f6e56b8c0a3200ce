"""Our quantizer for transformers, which then loads, places and saves the models."""

import copy
import re
from pathlib import Path
from typing import Any

import torch
from transformers.core_model_loading import WeightConverter, WeightRenaming
from transformers.quantizers import (
    AutoHfQuantizer,
    HfQuantizer,
    register_quantization_config,
    register_quantizer,
)
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._checkpoints.description import DESCRIPTION_KEYS
from .._checkpoints.load import Checkpoint
from .._checkpoints.tensor_files import choose_in_folder, open_files
from .._core import arrays as _arrays
from ._layers import fuse
from ._linear import Weights
from ._plan import UNUSED, Job, Plan
from ._routes import is_hugging_face
from ._save import pack_model

_METHOD = "fp4-mlir"


@register_quantization_config(_METHOD)
class FP4Config(QuantizationConfigMixin):
    """As `quantization_config`, makes transformers load an FP4 checkpoint into our layers.

    Args:
        constant_matrix: As in `Linear`.
    """

    def __init__(self, *, constant_matrix: bool = False, quant_method: str = _METHOD) -> None:
        self.quant_method, self.constant_matrix = quant_method, constant_matrix
        self._description: dict[str, Any] | None = None
        """That of the files that the model was last saved to, which a config file must hold."""

    def to_dict(self) -> dict[str, Any]:
        own = {"quant_method": self.quant_method, "constant_matrix": self.constant_matrix}
        return copy.deepcopy(self._description) or own


def _prefer_ours(merge: Any) -> Any:
    """transformers would refuse our config for a checkpoint that names another library."""

    def merge_configs(_: Any, stored: Any, asked: Any) -> Any:
        return asked if isinstance(asked, FP4Config) else merge(stored, asked)

    return classmethod(merge_configs)


AutoHfQuantizer.merge_quantization_configs = _prefer_ours(
    AutoHfQuantizer.merge_quantization_configs
)


class _Claim(WeightRenaming):
    """Renames each tensor of a job to the job's number, which no other conversion matches."""

    def __init__(self, jobs: list[Job]) -> None:
        super().__init__("fp4", "fp4")
        self._numbers = {name: number for number, job in enumerate(jobs) for name in job.tensors}

    def rename_source_key(self, source_key: str) -> tuple[str, str | None]:
        number = self._numbers.get(source_key)
        return (source_key, None) if number is None else (f"fp4#{number}#", "fp4")


class _Read(WeightConverter):
    """Runs the job of a claimed tensor. A job reads for itself, so that no page stays mapped."""

    def __init__(self, jobs: list[Job]) -> None:
        super().__init__("fp4", "fp4", [None], force_cpu=True)
        self._jobs, self._by_target = jobs, {job.target: job for job in jobs}

    def __deepcopy__(self, _: Any) -> "_Read":
        return self

    def rename_source_key(self, source_key: str) -> tuple[str, str | None]:
        match = re.search(r"fp4#(\d+)#", source_key)
        return (self._jobs[int(match[1])].target, "fp4") if match else (source_key, None)

    def add_tensor(self, *_: Any) -> None:
        pass

    def convert(
        self, layer_name: str, model: Any = None, **options: Any
    ) -> dict[str, torch.Tensor]:
        values = self._by_target[layer_name].read()
        # Until they were read, it was not known which of these a layer has.
        for name in [name for name in values if name.endswith((".global_scale", ".input_scale"))]:
            parent, _, key = name.rpartition(".")
            setattr(model.get_submodule(parent), key, values.pop(name))
        return values


@register_quantizer(_METHOD)
class _Quantizer(HfQuantizer):
    is_trainable = is_compileable = True

    def __init__(self, quantization_config: FP4Config, **_: Any) -> None:
        # Dense tensors then load as they do without a quantizer, and none is read ahead.
        super().__init__(quantization_config, pre_quantized=False)
        self._loading: tuple[Any, list[Path]] | None = None
        self._has_usual_names = True

    def is_serializable(self) -> bool:
        return True

    def _process_model_before_weight_loading(self, model: Any, **options: Any) -> None:
        files = options["checkpoint_files"] or ["a state dict"]
        if not files[0].endswith(".safetensors"):
            raise ValueError(f"expected FP4 layers in safetensors files, found {files[0]}")
        if vars(model.config).pop("_fp4_has_loose_files", False):
            files[:] = map(str, choose_in_folder(Path(files[0]).parent))
            del model.config.transformers_weights
        self._loading = model, [Path(file) for file in files]

    def update_weight_conversions(self, conversions: list[Any], *_: Any) -> list[Any]:
        """The first step at which the names are known, and the last before devices are chosen."""
        if self._loading is None:  # An adapter is being loaded.
            return conversions
        (model, files), self._loading = self._loading, None
        checkpoint = Checkpoint(files[0].parent, open_files(files))
        ties = model.all_tied_weights_keys
        tied = {name.rpartition(".")[0] for name in (*ties, *ties.values())}
        plan = Plan(model, checkpoint, tied, conversions)
        plan.replace_layers(self.quantization_config.constant_matrix)
        self._has_usual_names = plan.has_usual_names
        ignored = model._keys_to_ignore_on_load_unexpected or ()
        model._keys_to_ignore_on_load_unexpected = {*ignored, UNUSED}
        jobs = [job for job in plan.jobs if not job.is_plain]
        return [_Claim(jobs), _Read(jobs), *conversions]

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        for module in model.modules():
            if isinstance(module, Weights) and not module.codes.is_meta:
                for name, buffer in module.named_buffers():
                    setattr(module, name, buffer.to(module.codes.device))
        if not self._has_usual_names:
            model._weight_conversions = None  # Saving then uses the architecture's own.
        # transformers would refuse `half()` and `float()`, which our layers take.
        model.is_quantized = False
        _describe(model.config, self.quantization_config)
        fuse(model)
        return model

    def get_state_dict_and_metadata(self, model: Any) -> tuple[Any, dict[str, str]]:
        if getattr(model, "_hf_peft_config_loaded", False):
            return None, {}
        stored, self.quantization_config._description = pack_model(model)
        _describe(model.config, self.quantization_config)
        # The names are the published ones already, so transformers must leave them.
        vars(model).setdefault("_fp4_conversions", getattr(model, "_weight_conversions", None))
        model._weight_conversions = []
        return {name: _arrays.to_torch(array, "cpu") for name, array in stored.items()}, {}


def _describe(config: Any, quantization_config: FP4Config) -> None:
    """Drops what the config said about the files that the model came from."""
    for part in config, config.get_text_config(decoder=True):
        for key in DESCRIPTION_KEYS:
            vars(part).pop(key, None)
    config.quantization_config = quantization_config


def adopt(model: torch.nn.Module) -> None:
    """Makes `save_pretrained` work for a converted model, and for each model inside it."""
    copies: dict[int, Any] = {}
    for module in model.modules():
        # Saving writes to the config, which a dense model may share.
        if hasattr(vars(module).get("config"), "to_diff_dict"):
            module.config = copy.deepcopy(module.config, copies)
        if is_hugging_face(module) and any(isinstance(m, Weights) for m in module.modules()):
            module.hf_quantizer = _Quantizer(FP4Config())
