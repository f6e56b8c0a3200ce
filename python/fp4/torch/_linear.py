"""A linear layer with FP4 weights."""

from collections.abc import Callable
from typing import Any

import torch

from .._core import arrays as _arrays
from .._ops.block_scaled import BlockScaled
from .._ops.functions import quantize
from ._products import autocast, linear
from ._siblings import Siblings, take_result
from ._weight import make_weight, refuse_write


class Weights(torch.nn.Module):
    """A matrix or a stack of them, as buffers, with a bias."""

    _dtype = torch.float32
    """That of the dense weights, had the model kept them."""
    _is_hf_initialized = True

    def __init__(
        self, weight: BlockScaled, bias: Any = None, *, constant_matrix: bool = False
    ) -> None:
        torch.nn.Module.__init__(self)
        device = weight.codes.device if _arrays.is_tensor(weight.codes) else "cpu"
        if str(device) != "meta":
            weight = weight.to_layout().to(device)
        self.format, self.constant_matrix = weight.format, constant_matrix
        # As bytes, which `Module.to(dtype)` leaves alone.
        self.register_buffer("codes", _arrays.as_bytes(weight.codes))
        self.register_buffer("scales", _arrays.as_bytes(weight.scales))
        for name, scale in (
            ("global_scale", weight.global_scale),
            ("input_scale", weight.input_scale),
        ):
            if scale is not None:
                scale = torch.as_tensor(scale, dtype=torch.float32, device=device).detach()
            self.register_buffer(name, scale)
        if bias is not None:
            if (found := _arrays.view(bias, "bias").shape) != weight.shape[:-1]:
                raise ValueError(f"expected bias of shape {weight.shape[:-1]}, found {found}")
            bias = _arrays.to_torch(bias, device)
            bias = torch.nn.Parameter(bias, requires_grad=bias.requires_grad)
            self._dtype = bias.dtype
        self.register_parameter("bias", bias)

    @property
    def weight(self) -> BlockScaled:
        """A view of the buffers. Code that takes it for a tensor gets its dequantized values."""
        buffers = self.codes, self.scales, self.global_scale, self.input_scale
        return make_weight(*buffers, self.format, self._dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            refuse_write()
        super().__setattr__(name, value)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        """Moves the global scales with the rest, but never rounds them to a model's dtype."""
        before = {name: self._buffers[name] for name in ("global_scale", "input_scale")}
        self._dtype = fn(self.codes.new_empty(0, dtype=self._dtype)).dtype
        super()._apply(fn, recurse)
        for name, scale in before.items():
            if scale is not None and self._buffers[name].dtype != scale.dtype:
                self._buffers[name] = scale.to(self.codes.device)
        return self


class Linear(Weights, torch.nn.Linear):
    """`torch.nn.Linear` with FP4 weights, for inputs of any leading shape.

    Gradients reach the input and the bias.

    Args:
        weight: Shape (out_features, in_features). Plain tensors are used in place.
        bias: Shape (out_features,).
        constant_matrix: Promise that no kernel still queued on the stream writes the weights. From
            Hopper on, the layer then starts reading them while the kernel before it runs.
    """

    _was_conv1d = False
    _siblings: Siblings | None = None
    _group: int | None = None
    _position = 0
    """Among the siblings."""

    def __init__(
        self, weight: BlockScaled, bias: Any = None, *, constant_matrix: bool = False
    ) -> None:
        if not isinstance(weight, BlockScaled):
            raise TypeError(f"expected weight to be a BlockScaled, found {type(weight).__name__}")
        if len(weight.shape) != 2:
            raise ValueError(f"expected weight to be one matrix, found the shape {weight.shape}")
        super().__init__(weight, bias, constant_matrix=constant_matrix)
        self.out_features, self.in_features = weight.shape

    @classmethod
    def from_linear(
        cls, layer: torch.nn.Linear, format: str = "nvfp4", *, rule: str | None = None
    ) -> "Linear":
        """Quantizes a `torch.nn.Linear`, as `fp4.quantize` does."""
        new = cls(quantize(layer.weight, format, rule=rule), layer.bias)
        new._dtype = layer.weight.dtype
        return new

    def reset_parameters(self) -> None:
        refuse_write()

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self._group is not None:
            if self._position == 0 and self._siblings is not None:
                self._siblings.multiply(input)
            if (y := take_result(self._group, self._position, input)) is not None:
                return y
        return linear(autocast(input), *self._operands())

    def _operands(self) -> tuple[Any, Any, Any, Any, str, bool]:
        # `Module.__getattr__` would add a tenth to the time of a call.
        buffers, parameters = self._buffers, self._parameters
        return (
            buffers["codes"],
            buffers["scales"],
            buffers["global_scale"],
            parameters["bias"] if "bias" in parameters else self.bias,  # noqa: SIM401
            self.format,
            self.constant_matrix,
        )

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        super()._apply(fn, recurse)
        if self._siblings is not None:
            self._siblings.refresh()
        return self

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        if self._siblings is not None:
            self._siblings.refresh()

    def shard(self, rank: int, world_size: int, axis: int) -> "Linear":
        """A copy of one process's part of the layer, cut as `BlockScaled.split` does.

        With `axis=0` the parts have rows of their own, and their results are to be gathered. With
        `axis=1` each takes its part of the input, and the results are to be summed; rank 0 adds
        the bias.
        """
        parts = self.weight.split(world_size, axis)
        if not 0 <= rank < world_size:
            raise ValueError(f"expected a rank from 0 to {world_size - 1}, found {rank}")
        bias = self.bias
        if bias is not None and axis in (0, -2):
            bias = bias.split([part.shape[0] for part in parts])[rank]
        elif rank != 0:
            bias = None
        layer = Linear(parts[rank], bias, constant_matrix=self.constant_matrix)
        layer._dtype = self._dtype
        layer._apply(lambda tensor: tensor.clone(memory_format=torch.contiguous_format))
        if layer.codes.is_cuda:
            torch.cuda.current_stream(layer.codes.device).synchronize()  # For `constant_matrix`.
        return layer

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, format={self.format!r}"
        )
