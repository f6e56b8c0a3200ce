"""Telling which of the kernels' activations a model's function is, by its values."""

import functools
from collections.abc import Callable
from typing import Any

import torch

Function = Callable[[torch.Tensor], torch.Tensor]

ACTIVATIONS: dict[str, Function] = {
    "relu": torch.nn.functional.relu,
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": functools.partial(torch.nn.functional.gelu, approximate="tanh"),
}


def _samples(count: int) -> torch.Tensor:
    """Large ones reveal a clamp."""
    magnitudes = torch.logspace(-3, 6, count // 2, dtype=torch.float64, device="cpu")
    return torch.cat([-magnitudes, magnitudes])


def _find_match(function: Any, candidates: dict[str, Function], x: torch.Tensor) -> str | None:
    try:
        with torch.no_grad():
            found = function(x.clone())
    except Exception:  # It needs another shape, dtype or device, so it is none of ours.
        return None
    for name, candidate in candidates.items():
        expected = candidate(x)
        if getattr(found, "shape", None) != expected.shape or found.dtype != x.dtype:
            continue
        if torch.allclose(found, expected, rtol=1e-7, atol=1e-8):
            return name
    return None


def is_stateless(function: Any) -> bool:
    return not isinstance(function, torch.nn.Module) or not function.state_dict()


def identify(function: Any) -> str | None:
    return _find_match(function, ACTIVATIONS, _samples(128)) if is_stateless(function) else None


def _gate_halves(activation: Function, x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, -1)
    return activation(gate) * up


def _gate_interleaved(limit: float, x: torch.Tensor) -> torch.Tensor:
    gate, up = x[..., 0::2].clamp(max=limit), x[..., 1::2].clamp(-limit, limit)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


def identify_gate(function: Any, limit: float) -> str | None:
    """For a function of the gate and up projections together."""
    gates: dict[str, Function] = {
        name: functools.partial(_gate_halves, activation)
        for name, activation in ACTIVATIONS.items()
    }
    gates["gpt_oss_swiglu"] = functools.partial(_gate_interleaved, limit)
    pairs = torch.cartesian_prod(_samples(64), _samples(64))
    return _find_match(function, gates, pairs.reshape(-1, 4))
