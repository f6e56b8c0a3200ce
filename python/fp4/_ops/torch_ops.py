"""The operators in `torch.ops.fp4`, and the calls of them that tracing records.

An operator takes a `BlockScaled` as five arguments: its codes, its scales, its global scale as a
tensor or as a number, and its storage, such as "nvfp4" or "mxfp4 aiter aiter".
"""

from typing import Any

import torch

from .._core import arrays as _arrays
from .._core.formats import FORMATS
from .block_scaled import BlockScaled
from .dequantize import run_dequantize
from .matvec import Options, result_rows, run_matvec, vector_shape
from .mixture import run_mixture
from .quantize import choose_global_scale, run_quantize

_library = torch.library.Library("fp4", "FRAGMENT")


def define(schema: str, run: Any, fake: Any) -> None:
    """Leaner than `torch.library.custom_op`, whose wrappers cost more than our launch."""
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fp4::{name}", fake, lib=_library)


def _scale_arguments(scale: Any) -> tuple[Any, float | None]:
    if isinstance(scale, torch.Tensor):
        return scale.detach(), None
    return None, None if scale is None else float(scale)


def _detach(tensor: Any) -> Any:
    return tensor.detach() if isinstance(tensor, torch.Tensor) else tensor


def _flatten(w: BlockScaled | None) -> tuple[Any, ...]:
    if w is None:
        return None, None, None, None, ""
    return w.codes, w.scales, *_scale_arguments(w.global_scale), " ".join(w._storage)


def _gather(codes: Any, scales: Any, tensor: Any, number: Any, storage: str) -> BlockScaled:
    format, code_layout, scale_layout, *_ = *storage.split(), "plain", "plain"
    scale = number if tensor is None else tensor
    return BlockScaled._unchecked(codes, scales, scale, (format, code_layout, scale_layout))


def _run_matvec(*arguments: Any) -> Any:
    w = _gather(*arguments[:5])
    up = None if arguments[5] is None else _gather(*arguments[5:10])
    x, x_scales, x_global, x_number, _ = arguments[10:15]
    bias, residual, experts, limit = arguments[15:19]
    x_scale = x_number if x_global is None else x_global
    if x_scales is not None:
        x, x_scale = _gather(*arguments[10:15]), None
    return run_matvec(w, x, up, bias, residual, experts, x_scale, limit, None, arguments[19:])


def _fake_matvec(*arguments: Any) -> Any:
    w, has_up, experts = _gather(*arguments[:5]), arguments[5] is not None, arguments[17]
    x = arguments[10] if arguments[11] is None else _gather(*arguments[10:15])
    activation, _, _, dtype = arguments[19:23]
    shape = vector_shape(w.shape, tuple(x.shape), experts)
    dtype = dtype or getattr(x, "dtype", torch.float32)
    return w.codes.new_empty((*shape[:-1], result_rows(w, activation, has_up)), dtype=dtype)


define(
    "matvec(Tensor w, Tensor w_scales, Tensor? w_global, float? w_number, str w_storage, "
    "Tensor? up, Tensor? up_scales, Tensor? up_global, float? up_number, str up_storage, "
    "Tensor x, Tensor? x_scales, Tensor? x_global, float? x_number, str x_storage, "
    "Tensor? bias, Tensor? residual, Tensor? experts, float limit, str? activation, "
    "bool quantize_x, str? rule, ScalarType? out_dtype, bool batch_invariant, "
    "bool constant_matrix, str? target, bool simulate) -> Tensor",
    _run_matvec,
    _fake_matvec,
)


def _torch_dtype(dtype: Any) -> Any:
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    return getattr(torch, _arrays.dtype_name(dtype))


def matvec(
    w: BlockScaled,
    x: Any,
    up: BlockScaled | None,
    bias: Any,
    residual: Any,
    experts: Any,
    x_global_scale: Any,
    limit: float,
    out: Any,
    options: Options,
) -> Any:
    if isinstance(x, BlockScaled):
        if x_global_scale is not None:
            raise TypeError("expected x to be floats with x_global_scale, found a BlockScaled")
        vector = _flatten(x)
    else:
        vector = (x.detach(), None, *_scale_arguments(x_global_scale), "")
    dtype = _torch_dtype(options[3])
    if out is not None and dtype not in (None, out.dtype):
        raise TypeError(f"expected out of dtype {dtype}, found {out.dtype}")
    result = torch.ops.fp4.matvec.default(
        *_flatten(w),
        *_flatten(up),
        *vector,
        *(_detach(bias), _detach(residual), experts, float(limit)),
        *(*options[:3], dtype if out is None else out.dtype, *options[4:]),
    )
    if out is not None and out.shape != result.shape:
        raise ValueError(f"expected out of shape {tuple(result.shape)}, found {tuple(out.shape)}")
    return result if out is None else out.copy_(result)


def _run_mixture(*arguments: Any) -> Any:
    w, down = _gather(*arguments[:5]), _gather(*arguments[10:15])
    up = None if arguments[5] is None else _gather(*arguments[5:10])
    return run_mixture(w, up, down, arguments[15:21], arguments[21], arguments[22:])


def _fake_mixture(*arguments: Any) -> Any:
    down, x, dtype = arguments[10], arguments[15], arguments[25]
    return x.new_empty((x.shape[0], down.shape[-2]), dtype=dtype or x.dtype)


define(
    "mixture(Tensor w, Tensor w_scales, Tensor? w_global, float? w_number, str w_storage, "
    "Tensor? up, Tensor? up_scales, Tensor? up_global, float? up_number, str up_storage, "
    "Tensor down, Tensor down_scales, Tensor? down_global, float? down_number, str down_storage, "
    "Tensor x, Tensor experts, Tensor weights, Tensor? bias, Tensor? up_bias, Tensor? down_bias, "
    "float limit, str? activation, bool quantize_x, str? rule, ScalarType? out_dtype, "
    "bool batch_invariant, bool constant_matrix, str? target, bool simulate) -> Tensor",
    _run_mixture,
    _fake_mixture,
)


def mixture(
    w: BlockScaled,
    up: BlockScaled | None,
    down: BlockScaled,
    arrays: tuple[Any, ...],
    limit: float,
    options: Options,
) -> Any:
    return torch.ops.fp4.mixture.default(
        *(*_flatten(w), *_flatten(up), *_flatten(down)),
        *(*map(_detach, arrays), float(limit)),
        *(*options[:3], _torch_dtype(options[3]), *options[4:]),
    )


def _run_dequantize(*arguments: Any) -> Any:
    return run_dequantize(_gather(*arguments[:5]), *arguments[5:])


def _fake_dequantize(*arguments: Any) -> Any:
    w = _gather(*arguments[:5])
    return w.codes.new_empty(w.shape, dtype=arguments[5] or torch.float32)


define(
    "dequantize(Tensor w, Tensor w_scales, Tensor? w_global, float? w_number, str w_storage, "
    "ScalarType? out_dtype, str? target, bool simulate) -> Tensor",
    _run_dequantize,
    _fake_dequantize,
)


def dequantize(w: BlockScaled, dtype: Any, target: str | None, simulate: bool) -> Any:
    return torch.ops.fp4.dequantize.default(*_flatten(w), _torch_dtype(dtype), target, simulate)


def _run_quantize(
    values: Any, tensor: Any, number: Any, format: str, rule: Any, target: Any, simulate: bool
) -> Any:
    w = run_quantize(values, format, rule, number if tensor is None else tensor, target, simulate)
    return w.codes, w.scales


def _fake_quantize(values: Any, tensor: Any, number: Any, format: str, *_: Any) -> Any:
    *rows, k = values.shape
    sizes = k // 2, k // FORMATS[format].block
    return tuple(values.new_empty((*rows, size), dtype=torch.uint8) for size in sizes)


define(
    "quantize(Tensor values, Tensor? global_scale, float? global_number, str format, str? rule, "
    "str? target, bool simulate) -> (Tensor, Tensor)",
    _run_quantize,
    _fake_quantize,
)


def quantize(
    values: Any, format: str, rule: str | None, scale: Any, target: str | None, simulate: bool
) -> BlockScaled:
    if format == "nvfp4" and scale is None:
        scale = choose_global_scale(values)
    codes, scales = torch.ops.fp4.quantize.default(
        values.detach(), *_scale_arguments(scale), format, rule, target, simulate
    )
    return BlockScaled(codes, scales, format, global_scale=scale)
