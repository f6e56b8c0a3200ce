"""Pickles that earlier releases wrote look for `Experts` here."""

from .torch._experts import Experts

__all__ = ["Experts"]
