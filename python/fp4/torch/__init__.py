"""Layers and whole models in PyTorch. Importing this also registers `torch.ops.fp4`."""

from typing import TYPE_CHECKING

from ._convert import convert
from ._linear import Linear
from ._pretrained import from_pretrained
from ._save import save
from ._warm_up import warm_up

__all__ = ["Linear", "convert", "from_pretrained", "save", "warm_up"]

if TYPE_CHECKING:
    from ._transformers import FP4Config as FP4Config
else:

    def __getattr__(name: str) -> object:
        """`FP4Config` imports transformers, so it waits until it is used."""
        if name != "FP4Config":
            raise AttributeError(f"module 'fp4.torch' has no attribute {name!r}")
        from ._transformers import FP4Config

        return FP4Config
