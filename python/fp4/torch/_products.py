"""The products that layers run, and their operators in `torch.ops.fp4`."""

import functools
import math
import sys
from typing import Any

import torch
from torch import Tensor

from .._core import arrays as _arrays
from .._core import launch as _launch
from .._ops.block_scaled import BlockScaled
from .._ops.dequantize import run_dequantize
from .._ops.functions import dequantize
from .._ops.matvec import find_launch, run_matvec
from .._ops.torch_ops import define
from ._activations import ACTIVATIONS

_PIECE_ELEMENTS = 1 << 26
"""A long prompt dequantizes so much of the matrix at a time, which bounds its extra memory."""


def plain(codes: Tensor, scales: Tensor, global_scale: Tensor | None, format: str) -> BlockScaled:
    return BlockScaled._unchecked(codes, scales, global_scale, (format, "plain", "plain"))


@functools.cache
def max_kernel_tokens(device: torch.device, dtype: torch.dtype) -> int:
    """Above so many tokens, it is faster to dequantize the matrix for a dense product."""
    if device.type != "cuda":
        return sys.maxsize if dtype == torch.float32 else 160
    if dtype == torch.float32:
        return 8
    has_wgmma = not torch.version.hip and torch.cuda.get_device_capability(device) == (9, 0)
    return 2048 if has_wgmma else 160


def _dense_product(w: BlockScaled, x: Tensor, bias: Tensor | None) -> Tensor:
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


def _describe(tensor: Tensor | None) -> Any:
    return None if tensor is None else _launch.describe(tensor)


def _check_input(x: Tensor, codes: Tensor) -> None:
    if x.ndim == 0 or x.shape[-1] != 2 * codes.shape[-1]:
        raise ValueError(
            f"expected an input of shape (..., {2 * codes.shape[-1]}), found {tuple(x.shape)}"
        )


def _run_linear(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    global_scale: Tensor | None,
    bias: Tensor | None,
    format: str,
    constant_matrix: bool,
    activation: str | None = None,
    up_codes: Tensor | None = None,
    up_scales: Tensor | None = None,
    up_global_scale: Tensor | None = None,
) -> Tensor:
    # Describing a call to `run_matvec`, and reshaping for it, would take longer than the launch.
    matrices = codes, scales, global_scale, up_codes, up_scales, up_global_scale
    key = format, constant_matrix, activation, *map(_describe, (x, bias, *matrices))
    operands = *matrices, x, None, None, bias, None, None, 0.0
    if launch := _launch.find(key):
        return launch(operands)

    _check_input(x, codes)
    w = plain(codes, scales, global_scale, format)
    up = None if up_codes is None else plain(up_codes, up_scales, up_global_scale, format)
    *outer, k = x.shape
    tokens = math.prod(outer)
    rows = x if len(outer) == 1 else x.reshape(tokens, k)
    if tokens <= max_kernel_tokens(x.device, x.dtype) or x.dtype == torch.float64:
        options = activation, False, None, None, False, constant_matrix, None, False
        y = run_matvec(w, rows, up, bias, None, None, None, 0.0, None, options)
        found = find_launch(w, rows, up, bias, options)
        if found and rows.data_ptr() == x.data_ptr():
            _launch.launches[key] = found.with_shape((*outer, y.shape[1]))
    else:
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            y = _dense_product(w, rows, bias)
            y = y if activation is None else ACTIVATIONS[activation](y)
            y = y if up is None else y.mul_(_dense_product(up, rows, None))
    return y if len(outer) == 1 else y.view(*outer, y.shape[1])


def _fake_linear(x: Tensor, codes: Tensor, *_: Any) -> Tensor:
    _check_input(x, codes)
    return x.new_empty((*x.shape[:-1], codes.shape[0]))


# The choice of product is inside the operators, so that one traced graph serves every token count.
_ARGUMENTS = (
    "Tensor x, Tensor codes, Tensor scales, Tensor? global_scale, Tensor? bias, str format, "
    "bool constant_matrix"
)
define(f"linear({_ARGUMENTS}) -> Tensor", _run_linear, _fake_linear)
define(
    f"activated_linear({_ARGUMENTS}, str activation, Tensor? up_codes, Tensor? up_scales, "
    "Tensor? up_global_scale) -> Tensor",
    _run_linear,
    _fake_linear,
)


class _Derivatives(torch.autograd.Function):
    """An operator has only a backward formula. `torch.func` and forward mode need this class."""

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        # Forward mode does not take a view for a function's result.
        return torch.ops.fp4.linear.default(*arguments).detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[1:4])
        ctx.save_for_forward(*inputs[1:4])
        ctx.format = inputs[5]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        codes, scales, global_scale = ctx.saved_tensors
        for_x = for_bias = None
        if ctx.needs_input_grad[0]:
            dtype = torch.float32 if gradient.dtype == torch.float64 else gradient.dtype
            values = dequantize(plain(codes, scales, global_scale, ctx.format), out_dtype=dtype)
            for_x = gradient @ values.to(gradient.dtype)
        if ctx.needs_input_grad[4]:
            for_bias = gradient.sum_to_size(codes.shape[0])
        return for_x, None, None, None, for_bias, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _Derivatives.apply(tangents[0], *ctx.saved_tensors, tangents[4], ctx.format, False)

    @staticmethod
    def vmap(_: Any, axes: tuple[Any, ...], x: Tensor, *others: Any) -> tuple[Tensor, int]:
        if any(axis is not None for axis in axes[1:]):
            raise NotImplementedError("expected vmap over an FP4 layer's input, found its weights")
        return _Derivatives.apply(x.movedim(axes[0], 0), *others), 0


torch.library.register_autograd(
    "fp4::linear", _Derivatives.backward, setup_context=_Derivatives.setup_context
)


def _is_transformed() -> bool:
    return not torch.compiler.is_compiling() and bool(
        torch.autograd.forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    )


def needs_derivative(x: Tensor, bias: Tensor | None = None) -> bool:
    return _is_transformed() or (
        torch.is_grad_enabled() and (x.requires_grad or (bias is not None and bias.requires_grad))
    )


def autocast(x: Tensor) -> Tensor:
    device = "cuda" if x.is_cuda else "cpu"
    return x.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else x


def linear(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    global_scale: Tensor | None,
    bias: Tensor | None,
    format: str,
    constant_matrix: bool,
) -> Tensor:
    run: Any = _run_linear
    if needs_derivative(x, bias) or _arrays.is_traced(x):
        run = _Derivatives.apply if _is_transformed() else torch.ops.fp4.linear.default
    return run(x, codes, scales, global_scale, bias, format, constant_matrix)


def activated_linear(x: Tensor, *arguments: Any) -> Tensor:
    """`activation(x @ w.T + bias) * (x @ up.T)`, with no derivative."""
    run = torch.ops.fp4.activated_linear.default if _arrays.is_traced(x) else _run_linear
    return run(x, *arguments)
