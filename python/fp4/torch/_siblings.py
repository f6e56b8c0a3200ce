"""One product for layers that take the same input, such as q, k and v.

The layers stay where they are, with their own names, hooks and adapters. Their tensors become
views of one matrix. The first to be called multiplies for all, and the others take their rows.
"""

import threading
import uuid
from collections.abc import Sequence
from typing import Any

import torch

from .._ops.block_scaled import row_scales
from ._products import autocast, linear, needs_derivative, plain


class _Scope(threading.local):
    """Only within a parent's `forward` is the input known not to change between the calls.

    All groups share this, since a compiled model repeats each object's changes on every step.
    """

    def __init__(self) -> None:
        self.results: list[tuple[int, torch.Tensor, list[Any]]] | None = None
        """Each group that has multiplied, its input, and the results that are not yet taken."""


_scope = _Scope()


def _open(*_: Any) -> None:
    if not torch.is_grad_enabled():
        _scope.results = []


def _close(*_: Any) -> None:
    if _scope.results is not None:
        _scope.results = None


def take_result(group: int, position: int, x: torch.Tensor) -> torch.Tensor | None:
    """A layer's result, or None if it has to multiply by itself.

    A number names the group, as a compiled model checks shared objects slowly on every step.
    """
    for number, shared, parts in _scope.results or ():
        if number == group and shared is x and not torch.is_grad_enabled():
            y, parts[position] = parts[position], None
            return None if y is None else y.contiguous()
    return None


class Siblings:
    """Holds the layers' dicts of tensors. Holding the layers would delay freeing the model."""

    def __init__(self, parent: torch.nn.Module, layers: Sequence[Any]) -> None:
        self._buffers = [layer._buffers for layer in layers]
        self._parameters = [layer._parameters for layer in layers]
        self._rows = [layer.out_features for layer in layers]
        self._format, self._constant_matrix = layers[0].format, layers[0].constant_matrix
        self.operands: tuple[Any, ...] | None = None
        self._state: tuple[list[int], list[int]] = [], []
        self._global_scales: list[Any] = []
        self.refresh()
        self._group = uuid.uuid4().int >> 65
        for position, layer in enumerate(layers):
            layer._siblings, layer._group, layer._position = self, self._group, position
        if _open not in parent._forward_pre_hooks.values():
            parent.register_forward_pre_hook(_open)
            parent.register_forward_hook(_close)

    def multiply(self, x: torch.Tensor) -> None:
        """Leaves the results for `take_result`, if one product can give them."""
        if (results := _scope.results) is None or torch.is_grad_enabled() or needs_derivative(x):
            return
        if (torch.compiler.is_compiling() or self.refresh()) and self.operands is not None:
            joined = linear(autocast(x), *self.operands)
            results.insert(0, (self._group, x, list(joined.split_with_sizes(self._rows, -1))))

    def _read_state(self) -> tuple[list[int], list[int]]:
        """Where the tensors are, and how often the global scales, which we copy, were written."""
        addresses, versions = list[int](), list[int]()
        for buffers, parameters in zip(self._buffers, self._parameters, strict=True):
            scale, bias = buffers["global_scale"], parameters.get("bias")
            addresses += buffers["codes"].data_ptr(), buffers["scales"].data_ptr(), id(scale)
            addresses.append(len(parameters) if bias is None else bias.data_ptr())
            versions.append(0 if scale is None or scale.is_inference() else scale._version)
        return addresses, versions

    def refresh(self) -> bool:
        """Follows any change to the layers' tensors, unless a CUDA graph would record that."""
        if torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active():
            # The layers may hold stand-ins that have no memory.
            return all(type(buffers["codes"]) is torch.Tensor for buffers in self._buffers) and (
                not torch._C._are_functorch_transforms_active()
                and self._read_state() == self._state
            )
        if (state := self._read_state()) == self._state:
            return True
        codes = self._buffers[0]["codes"]
        if codes.is_cuda and torch.cuda.is_current_stream_capturing():
            return False
        with torch.inference_mode(False), torch.no_grad():
            if state[0] != self._state[0]:
                self.operands = self._join() if self._can_join() else None
            elif self.operands is not None and self.operands[2] is not None:
                self.operands[2].copy_(self._join_global_scales())
        if codes.is_cuda:
            torch.cuda.current_stream(codes.device).synchronize()  # For `constant_matrix`.
        # Keeping them keeps their ids from being reused.
        self._global_scales = [buffers["global_scale"] for buffers in self._buffers]
        self._state = self._read_state()
        return True

    def _can_join(self) -> bool:
        """Not halfway through a move or a cast, nor with a bias that is computed."""
        tensors = [t for group in self._buffers + self._parameters for t in group.values()]
        biases = [parameters.get("bias") for parameters in self._parameters]
        return (
            len({tensor.device for tensor in tensors if tensor is not None}) == 1
            and not self._buffers[0]["codes"].is_meta
            and all("bias" in parameters for parameters in self._parameters)
            and len({bias.dtype for bias in biases if bias is not None}) <= 1
        )

    def _join_global_scales(self) -> torch.Tensor:
        parts = ((b["codes"], b["scales"], b["global_scale"]) for b in self._buffers)
        return torch.cat([row_scales(plain(*part, self._format)) for part in parts])

    def _join_buffers(self, name: str) -> torch.Tensor:
        whole = torch.cat([buffers[name] for buffers in self._buffers])
        for buffers, part in zip(self._buffers, whole.split(self._rows), strict=True):
            buffers[name] = part
        return whole

    def _join_biases(self) -> torch.Tensor | None:
        biases = [parameters["bias"] for parameters in self._parameters]
        if (some := next((bias for bias in biases if bias is not None), None)) is None:
            return None
        whole = torch.zeros(sum(self._rows), dtype=some.dtype, device=some.device)
        for bias, part in zip(biases, whole.split(self._rows), strict=True):
            if bias is not None:
                bias.data = part.copy_(bias)
        return whole

    def _join(self) -> tuple[Any, ...]:
        scaled = [buffers for buffers in self._buffers if buffers["global_scale"] is not None]
        for buffers in scaled:
            if buffers["global_scale"].is_inference():  # It would not count its writes.
                buffers["global_scale"] = buffers["global_scale"].clone()
        global_scale = self._join_global_scales() if scaled else None
        tensors = *map(self._join_buffers, ("codes", "scales")), global_scale, self._join_biases()
        for tensor in tensors:
            if tensor is not None:
                # Otherwise a compiled model's CUDA graph would copy it for each step.
                torch._dynamo.mark_static_address(tensor, guard=False)
        return *tensors, self._format, self._constant_matrix
