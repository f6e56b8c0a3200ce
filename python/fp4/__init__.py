"""Block-scaled 4-bit matrix-vector products, compiled with MLIR."""

from ._block_scaled import BlockScaled
from ._library import CompileError
from ._matvec import matvec
from ._module import Module, compile
from ._quantize import dequantize, quantize

__all__ = ["BlockScaled", "CompileError", "Module", "compile", "dequantize", "matvec", "quantize"]
