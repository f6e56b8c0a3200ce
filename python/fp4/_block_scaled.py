"""Pickles that earlier releases wrote look for `BlockScaled` here."""

from ._ops.block_scaled import BlockScaled

__all__ = ["BlockScaled"]
