"""Block-scaled 4-bit matrix-vector products, compiled with MLIR."""

from ._block_scaled import BlockScaled
from ._library import CompileError
from ._matvec import matvec
from ._module import Module, compile

__all__ = ["BlockScaled", "CompileError", "Module", "compile", "matvec"]
