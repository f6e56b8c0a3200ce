"""The experts of a Hugging Face mixture, which holds them as two stacks of matrices."""

from collections.abc import Sequence
from typing import Any

import torch

from .._ops.block_scaled import BlockScaled, row_scales
from .._ops.functions import matvec
from ._linear import Weights, linear

STACKS = ("gate_up_proj", "down_proj")


def is_experts(module: torch.nn.Module) -> bool:
    """Whether `module` is two products around `_apply_gate`, and nothing more."""
    names = {name.removesuffix("_bias") for name, _ in module.named_parameters()}
    return (
        hasattr(module, "_apply_gate")
        and hasattr(module, "is_transposed")
        and not getattr(module, "has_post_expert_norm", False)
        and names == set(STACKS)
    )


def dense_stack(module: torch.nn.Module, name: str) -> torch.Tensor:
    """With the shape (E, M, K)."""
    weights = getattr(module, name)
    return weights.mT if module.is_transposed else weights


def stack(matrices: Sequence[BlockScaled]) -> BlockScaled:
    """Of plain tensors. Each keeps its global scales."""
    has_global_scale = any(w.global_scale is not None for w in matrices)
    input_scales = [float(w.input_scale) for w in matrices if w.input_scale is not None]
    return BlockScaled(
        torch.stack([w.codes for w in matrices]),
        torch.stack([w.scales for w in matrices]),
        matrices[0].format,
        global_scale=torch.stack([row_scales(w) for w in matrices]) if has_global_scale else None,
        input_scale=torch.tensor(input_scales) if len(input_scales) == len(matrices) else None,
    )


def unstack(weights: Weights, expert: int) -> BlockScaled:
    global_scale, input_scale = (
        scale if scale is None or scale.ndim == 0 else scale[expert]
        for scale in (weights.global_scale, weights.input_scale)
    )
    storage = weights.format, "plain", "plain"
    w = BlockScaled._unchecked(weights.codes[expert], weights.scales[expert], global_scale, storage)
    w._input_scale = input_scale
    return w


class Experts(torch.nn.Module):
    """Takes the place of `original`, whose parameters it removes and whose activation it keeps."""

    def __init__(self, original: torch.nn.Module, gate_up: Weights, down: Weights) -> None:
        super().__init__()
        for name, _ in list(original.named_parameters()):
            delattr(original, name)
        self.original, self.gate_up_proj, self.down_proj = original, gate_up, down
        self.num_experts = len(down.codes)

    def forward(
        self, hidden_states: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        # One launch reads a matrix for each choice, which beats a loop while choices are few. It is
        # also the only form that a graph can hold, but it has no gradient.
        is_graph = torch.compiler.is_compiling() or (
            indices.is_cuda and torch.cuda.is_current_stream_capturing()
        )
        needs_gradient = torch.is_grad_enabled() and hidden_states.requires_grad
        if not needs_gradient and (is_graph or indices.numel() <= 4 * self.num_experts):
            gate_up = self._multiply(self.gate_up_proj, hidden_states, indices)
            results = self._multiply(self.down_proj, self.original._apply_gate(gate_up), indices)
        else:
            results = hidden_states.new_zeros((*indices.shape, self.down_proj.codes.shape[1]))
            for expert in indices.unique().tolist():
                if 0 <= expert < self.num_experts:
                    tokens, choices = torch.where(indices == expert)
                    gate_up = self._multiply_one(self.gate_up_proj, hidden_states[tokens], expert)
                    results[tokens, choices] = self._multiply_one(
                        self.down_proj, self.original._apply_gate(gate_up), expert
                    )
        return (results * weights[..., None]).sum(1).to(hidden_states.dtype)

    @staticmethod
    def _multiply(weights: Weights, x: torch.Tensor, indices: torch.Tensor) -> Any:
        options = {"bias": weights.bias, "constant_matrix": weights.constant_matrix}
        return matvec(weights.weight, x, experts=indices, **options)

    @staticmethod
    def _multiply_one(weights: Weights, x: torch.Tensor, expert: int) -> torch.Tensor:
        w = unstack(weights, expert)
        bias = None if weights.bias is None else weights.bias[expert]
        return linear(x, w.codes, w.scales, w.global_scale, bias, w.format, weights.constant_matrix)
