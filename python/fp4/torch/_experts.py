"""The experts of a Hugging Face mixture, which holds them as two stacks of matrices."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .._ops.block_scaled import BlockScaled, row_scales
from .._ops.functions import matvec, mixture
from ._activations import identify, identify_gate
from ._linear import Weights
from ._products import autocast, linear, needs_derivative, plain


def _is_llama4(module: torch.nn.Module) -> bool:
    """Llama 4 does not use the interface of transformers. It gives each expert all the tokens."""
    return type(module).__name__ == "Llama4TextExperts"


def stack_names(module: torch.nn.Module) -> tuple[str, ...]:
    """Empty unless `module` is two products around an activation, and nothing more."""
    if not _is_llama4(module) and not hasattr(module, "is_transposed"):
        return ()
    stacks = "gate_up_proj" if getattr(module, "has_gate", True) else "up_proj", "down_proj"
    names = {name.removesuffix("_bias") for name, _ in module.named_parameters()}
    is_plain = names == set(stacks) and not getattr(module, "has_post_expert_norm", False)
    return stacks if is_plain else ()


def is_transposed(module: torch.nn.Module) -> bool:
    """Whether the dense stacks have the shape (E, K, M)."""
    return _is_llama4(module) or bool(module.is_transposed)


def is_interleaved(module: torch.nn.Module) -> bool:
    return not getattr(module, "is_concatenated", True)


def stack(matrices: Sequence[BlockScaled]) -> BlockScaled:
    """Of plain tensors. Each keeps its global scales."""
    has_global_scale = any(w.global_scale is not None for w in matrices)
    return BlockScaled(
        torch.stack([w.codes for w in matrices]),
        torch.stack([w.scales for w in matrices]),
        matrices[0].format,
        global_scale=torch.stack([row_scales(w) for w in matrices]) if has_global_scale else None,
    )


def unstack(weights: Weights, expert: int) -> BlockScaled:
    global_scale, input_scale = (
        scale if scale is None or scale.ndim == 0 else scale[expert]
        for scale in (weights.global_scale, weights.input_scale)
    )
    w = plain(weights.codes[expert], weights.scales[expert], global_scale, weights.format)
    w._input_scale = input_scale
    return w


def _matrix(weights: Weights) -> BlockScaled:
    return plain(weights.codes, weights.scales, weights.global_scale, weights.format)


class Experts(torch.nn.Module):
    """Takes the place of `original`, whose parameters it removes and whose activation it keeps."""

    _is_hf_initialized = True
    _first = "gate_up_proj"
    _activation: str | None = None
    """The kernels' name for the activation, if they have it."""
    _limit = 0.0

    def __init__(self, original: torch.nn.Module, first: Weights, down: Weights) -> None:
        super().__init__()
        self._first = stack_names(original)[0]
        for name, _ in list(original.named_parameters()):
            delattr(original, name)
        original._is_hf_initialized = True
        self.original = original
        self.add_module(self._first, first)
        self.down_proj, self.num_experts = down, len(down.codes)
        self._limit = float(getattr(original, "limit", None) or 0)
        if self._first == "up_proj":
            self._activation = identify(original.act_fn)
        else:
            self._activation = identify_gate(self._activate, self._limit)

    @property
    def choices(self) -> int:
        """How many experts each token goes to."""
        config = getattr(self.original, "config", None)
        names = "num_experts_per_tok", "top_k_experts", "moe_topk", "moe_k"
        counts = (getattr(config, name, None) for name in names)
        return next((count for count in counts if isinstance(count, int)), 1)

    def _activate(self, x: torch.Tensor) -> torch.Tensor:
        if self._first == "up_proj":
            return self.original.act_fn(x)
        if not _is_llama4(self.original):
            return self.original._apply_gate(x)
        gate, up = x.chunk(2, -1)
        return self.original.act_fn(gate) * up

    def forward(
        self,
        hidden_states: torch.Tensor,
        top_k_index: torch.Tensor | None = None,
        top_k_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if top_k_index is None or top_k_weights is None:
            return self._forward_all(hidden_states)
        return self._run(hidden_states, top_k_index, top_k_weights)

    def _forward_all(self, x: torch.Tensor) -> torch.Tensor:
        """Llama 4's router zeroes a token for the experts that it did not choose."""
        indices = torch.arange(len(x), device=x.device) // (len(x) // self.num_experts)
        indices = indices.where(x.ne(0).any(-1), -1)[:, None]
        return self._run_together(autocast(x), indices)

    def _run(self, x: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        first, down = self._modules[self._first], self._modules["down_proj"]
        dtype, x = x.dtype, autocast(x)
        if needs_derivative(x, first.bias) or needs_derivative(x, down.bias):
            results = self._run_in_turn(x, indices)
        elif needs_derivative(weights) or not self._activation:
            multiply = functools.partial(
                matvec, experts=indices, constant_matrix=down.constant_matrix
            )
            hidden = self._activate(multiply(_matrix(first), x, bias=first.bias))
            results = multiply(_matrix(down), hidden, bias=down.bias)
        else:
            # With one dtype for all routers' weights, `warm_up` knows which kernels will run.
            return mixture(
                *(_matrix(first), _matrix(down), x, indices, weights.float()),
                activation=self._activation,
                limit=self._limit,
                bias=first.bias,
                down_bias=down.bias,
                out_dtype=dtype,
                constant_matrix=down.constant_matrix,
            )
        return (results * weights[..., None]).sum(1).to(dtype)

    def _run_together(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        """The layer, with each choice weighted by one."""
        return self._run(x, indices, torch.ones(indices.shape, device=x.device))

    def _run_in_turn(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        """Slower, but it has derivatives."""
        first, down = self._modules[self._first], self._modules["down_proj"]
        results = x.new_zeros((*indices.shape, down.codes.shape[1]))
        for expert in indices.unique().tolist():
            if 0 <= expert < self.num_experts:
                tokens, choices = torch.where(indices == expert)
                hidden = self._activate(linear(x[tokens], *_operands(first, expert)))
                results[tokens, choices] = linear(hidden, *_operands(down, expert))
        return results


def _operands(weights: Weights, expert: int) -> tuple[Any, ...]:
    w = unstack(weights, expert)
    bias = None if weights.bias is None else weights.bias[expert]
    return w.codes, w.scales, w.global_scale, bias, w.format, weights.constant_matrix
