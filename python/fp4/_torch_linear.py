"""Pickles that earlier releases wrote look for `Linear` here."""

from .torch._linear import Linear

__all__ = ["Linear"]
