"""Block-scaled 4-bit matrix-vector products, compiled with MLIR."""

import importlib
from typing import TYPE_CHECKING

from ._checkpoints.load import Checkpoint, load
from ._checkpoints.save import save
from ._core.library import CompileError
from ._core.module import Module, compile
from ._ops.block_scaled import BlockScaled, concatenate
from ._ops.functions import dequantize, matvec, mixture, quantize
from ._tuning.tune import Tuning, tune

__all__ = [
    "BlockScaled",
    "Checkpoint",
    "CompileError",
    "Module",
    "Tuning",
    "compile",
    "concatenate",
    "dequantize",
    "load",
    "matvec",
    "mixture",
    "quantize",
    "save",
    "tune",
]

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        """`fp4.torch` imports PyTorch, so it waits until it is used."""
        if name != "torch":
            raise AttributeError(f"module 'fp4' has no attribute {name!r}")
        return importlib.import_module(".torch", __name__)
