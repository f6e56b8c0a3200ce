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
from .matvec import Joined, Norm, Options, result_rows, run_matvec, vector_shape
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


def _gather_extras(
    norm: str | None = None,
    weight: Any = None,
    bias: Any = None,
    epsilon: float = 1e-5,
    tensors: Any = None,
    numbers: Any = None,
    storages: str = "",
) -> tuple[Norm | None, Joined]:
    """Of the operator's last arguments, which PyTorch leaves out if they have their defaults."""
    has_norm = norm is not None or weight is not None or bias is not None
    joined = []
    for index, storage in enumerate(storages.split(",") if storages else ()):
        codes, scales, global_scale, its_bias = tensors[4 * index : 4 * index + 4]
        number = None if numbers[index] == 1 else numbers[index]
        joined.append((_gather(codes, scales, global_scale, number, storage), its_bias))
    return (norm, weight, bias, epsilon) if has_norm else None, joined


def _flatten_extras(norm: Norm | None, joined: Joined) -> tuple[Any, ...]:
    kind, weight, bias, epsilon = norm or (None, None, None, 1e-5)
    extras = kind, _detach(weight), _detach(bias), float(epsilon)
    if not joined:
        return extras
    tensors, numbers, storages = [], [], []
    for w, its_bias in joined:
        *arrays, number, storage = _flatten(w)
        tensors += [*arrays, _detach(its_bias)]
        numbers.append(1.0 if number is None else number)
        storages.append(storage)
    return *extras, tensors, numbers, ",".join(storages)


def _run_matvec(*arguments: Any) -> Any:
    w = _gather(*arguments[:5])
    up = None if arguments[5] is None else _gather(*arguments[5:10])
    x, x_scales, x_global, x_number, _ = arguments[10:15]
    bias, residual, experts, limit = arguments[15:19]
    x_scale = x_number if x_global is None else x_global
    if x_scales is not None:
        x, x_scale = _gather(*arguments[10:15]), None
    options, extras = arguments[19:27], _gather_extras(*arguments[27:])
    return run_matvec(w, x, up, bias, residual, experts, x_scale, limit, None, options, *extras)


def _fake_matvec(*arguments: Any) -> Any:
    w, has_up, experts = _gather(*arguments[:5]), arguments[5] is not None, arguments[17]
    x = arguments[10] if arguments[11] is None else _gather(*arguments[10:15])
    activation, _, _, dtype = arguments[19:23]
    shape = vector_shape(w.shape, tuple(x.shape), experts)
    dtype = dtype or getattr(x, "dtype", torch.float32)
    matrices = w, *(other for other, _ in _gather_extras(*arguments[27:])[1])
    rows = sum(result_rows(matrix, activation, has_up) for matrix in matrices)
    return w.codes.new_empty((*shape[:-1], rows), dtype=dtype)


# Each joined matrix has its codes, scales, global scale and bias in `joined`.
define(
    "matvec(Tensor w, Tensor w_scales, Tensor? w_global, float? w_number, str w_storage, "
    "Tensor? up, Tensor? up_scales, Tensor? up_global, float? up_number, str up_storage, "
    "Tensor x, Tensor? x_scales, Tensor? x_global, float? x_number, str x_storage, "
    "Tensor? bias, Tensor? residual, Tensor? experts, float limit, str? activation, "
    "bool quantize_x, str? rule, ScalarType? out_dtype, bool batch_invariant, "
    "bool constant_matrix, str? target, bool simulate, str? norm=None, Tensor? norm_weight=None, "
    "Tensor? norm_bias=None, float norm_eps=1e-5, Tensor?[]? joined=None, "
    "float[]? joined_numbers=None, str joined_storages='') -> Tensor",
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
    norm: Norm | None = None,
    joined: Joined = (),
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
        *_flatten_extras(norm, joined),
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
