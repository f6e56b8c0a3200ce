"""Block-scaled 4-bit matrix-vector products, compiled with MLIR."""

from ._block_scaled import BlockScaled, concatenate
from ._dequantize import dequantize
from ._library import CompileError
from ._load import Checkpoint, load
from ._matvec import matvec
from ._module import Module, compile
from ._quantize import quantize
from ._save import save

__all__ = [
    "BlockScaled",
    "Checkpoint",
    "CompileError",
    "Module",
    "compile",
    "concatenate",
    "dequantize",
    "load",
    "matvec",
    "quantize",
    "save",
]
