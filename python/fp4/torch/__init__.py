"""Layers and whole models in PyTorch. Importing this also registers `torch.ops.fp4`."""

from ._linear import Linear
from ._models import convert, from_pretrained, save

__all__ = ["Linear", "convert", "from_pretrained", "save"]
