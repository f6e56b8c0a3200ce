"""A linear layer with FP4 weights."""

import math
from collections.abc import Callable
from typing import Any

import torch

from .._core import arrays as _arrays
from .._ops.block_scaled import BlockScaled
from .._ops.dequantize import run_dequantize
from .._ops.functions import dequantize, quantize
from .._ops.matvec import run_matvec
from .._ops.torch_ops import define

_PIECE_ELEMENTS = 1 << 26
"""A long prompt dequantizes so much of the matrix at a time, which bounds its extra memory."""


def _max_kernel_tokens(x: torch.Tensor) -> int:
    """The kernels read the matrix again for every few tokens, so dense products overtake them."""
    if x.is_cuda:
        return 8 if x.dtype == torch.float32 else 160
    return 48


def _dense_product(w: BlockScaled, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    rows, k = w.shape
    step = max(_PIECE_ELEMENTS // max(k, 1) // 128, 1) * 128
    bias = None if bias is None else bias.to(x.dtype)
    if rows <= step:
        return torch.nn.functional.linear(x, run_dequantize(w, x.dtype), bias)
    y = x.new_empty(len(x), rows)
    for start in range(0, rows, step):
        piece = run_dequantize(w._slice(0, start, start + step), x.dtype).T
        if bias is None:
            torch.mm(x, piece, out=y[:, start : start + step])
        else:
            torch.addmm(bias[start : start + step], x, piece, out=y[:, start : start + step])
    return y


def _check_input(x: torch.Tensor, codes: torch.Tensor) -> None:
    if x.ndim == 0 or x.shape[-1] != 2 * codes.shape[-1]:
        raise ValueError(
            f"expected an input of shape (..., {2 * codes.shape[-1]}), found {tuple(x.shape)}"
        )


def _run_linear(
    x: torch.Tensor,
    codes: torch.Tensor,
    scales: torch.Tensor,
    global_scale: torch.Tensor | None,
    bias: torch.Tensor | None,
    format: str,
    constant_matrix: bool,
) -> torch.Tensor:
    _check_input(x, codes)
    w = BlockScaled._unchecked(codes, scales, global_scale, (format, "plain", "plain"))
    *outer, k = x.shape
    tokens = math.prod(outer)
    rows = x if len(outer) == 1 else x.reshape(tokens, k)
    if tokens <= 8 or tokens <= _max_kernel_tokens(x) or x.dtype == torch.float64:
        options = None, False, None, None, False, constant_matrix, None, False
        y = run_matvec(w, rows, None, bias, None, None, None, 0.0, None, options)
    else:
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            y = _dense_product(w, rows, bias)
    return y if len(outer) == 1 else y.view(*outer, y.shape[1])


def _fake_linear(x: torch.Tensor, codes: torch.Tensor, *_: Any) -> torch.Tensor:
    _check_input(x, codes)
    return x.new_empty((*x.shape[:-1], codes.shape[0]))


def _save_weights(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs[1:4])
    ctx.format = inputs[5]


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    codes, scales, global_scale = ctx.saved_tensors
    w = BlockScaled._unchecked(codes, scales, global_scale, (ctx.format, "plain", "plain"))
    for_x = for_bias = None
    if ctx.needs_input_grad[0]:
        dtype = torch.float32 if gradient.dtype == torch.float64 else gradient.dtype
        for_x = gradient @ dequantize(w, out_dtype=dtype).to(gradient.dtype)
    if ctx.needs_input_grad[4]:
        for_bias = gradient.sum_to_size(codes.shape[0])
    return for_x, None, None, None, for_bias, None, None


# The choice of product is inside the operator, so that one traced graph serves every token count.
define(
    "linear(Tensor x, Tensor codes, Tensor scales, Tensor? global_scale, Tensor? bias, "
    "str format, bool constant_matrix) -> Tensor",
    _run_linear,
    _fake_linear,
)
torch.library.register_autograd("fp4::linear", _backward, setup_context=_save_weights)


def linear(
    x: torch.Tensor,
    codes: torch.Tensor,
    scales: torch.Tensor,
    global_scale: torch.Tensor | None,
    bias: torch.Tensor | None,
    format: str,
    constant_matrix: bool,
) -> torch.Tensor:
    needs_gradient = torch.is_grad_enabled() and (
        x.requires_grad or (bias is not None and bias.requires_grad)
    )
    run = torch.ops.fp4.linear.default if needs_gradient or _arrays.is_traced(x) else _run_linear
    return run(x, codes, scales, global_scale, bias, format, constant_matrix)


class Weights(torch.nn.Module):
    """A matrix or a stack of them, as buffers, with a bias."""

    def __init__(
        self, weight: BlockScaled, bias: Any = None, *, constant_matrix: bool = False
    ) -> None:
        super().__init__()
        weight = weight.to_layout()
        device = weight.codes.device if _arrays.is_tensor(weight.codes) else "cpu"
        weight = weight.to(device)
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
        self.register_parameter("bias", bias)

    @property
    def weight(self) -> BlockScaled:
        """A view of the buffers."""
        storage = self.format, "plain", "plain"
        weight = BlockScaled._unchecked(self.codes, self.scales, self.global_scale, storage)
        weight._input_scale = self.input_scale
        return weight

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        """Moves the global scales with the rest, but never rounds them to a model's dtype."""
        before = {name: self._buffers[name] for name in ("global_scale", "input_scale")}
        super()._apply(fn, recurse)
        for name, scale in before.items():
            if scale is not None and self._buffers[name].dtype != scale.dtype:
                self._buffers[name] = scale.to(self.codes.device)
        return self


class Linear(Weights):
    """`torch.nn.Linear` with FP4 weights, for inputs of any leading shape.

    A few tokens go through `fp4.matvec`. More go through PyTorch's dense product, on pieces of the
    matrix that are dequantized to the input's dtype. Gradients reach the input and the bias.

    Args:
        weight: Shape (out_features, in_features). Plain tensors are used in place.
        bias: Shape (out_features,).
        constant_matrix: Promise that no kernel still queued on the stream writes the weights. From
            Hopper on, the layer then starts reading them while the kernel before it runs.
    """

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
        return cls(quantize(layer.weight, format, rule=rule), layer.bias)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_autocast_enabled(device := "cuda" if input.is_cuda else "cpu"):
            input = input.to(torch.get_autocast_dtype(device))
        # `Module.__getattr__` would add a tenth to the time of a call.
        buffers = self._buffers
        return linear(
            input,
            buffers["codes"],
            buffers["scales"],
            buffers["global_scale"],
            self._parameters["bias"],
            self.format,
            self.constant_matrix,
        )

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
        layer._apply(lambda tensor: tensor.clone(memory_format=torch.contiguous_format))
        if layer.codes.is_cuda:
            torch.cuda.current_stream(layer.codes.device).synchronize()  # For `constant_matrix`.
        return layer

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, format={self.format!r}"
        )
