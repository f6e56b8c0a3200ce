"""A layer of experts, for arrays."""

from collections.abc import Hashable
from typing import Any

from .._core import arrays as _arrays
from .._core import launch as _launch
from .._core.arrays import Array
from .._core.formats import check_rule
from .._core.ir import Value
from .._core.module import scalar_view
from .block_scaled import BlockScaled
from .matvec import STATIC_VECTORS, Arguments, Options, check_shape, result_rows
from .product import INTERLEAVED, Product
from .quantize import float_view

_OPERANDS = (
    *("%w", "%w_scales", "%w_global", "%up", "%up_scales", "%up_global"),
    *("%down", "%down_scales", "%down_global"),
    *("%x", "%experts", "%weights", "%bias", "%up_bias", "%down_bias", "%limit"),
)
"""The IR's names for the operands that `run_mixture` gathers."""


def run_mixture(
    w: BlockScaled,
    up: BlockScaled | None,
    down: BlockScaled,
    arrays: tuple[Array | None, ...],
    limit: float,
    options: Options,
) -> Array:
    """`fp4.mixture`, on real `arrays`: x, the experts, their weights and the three biases."""
    operands = (
        *(w._codes, w._scales, w._global_scale),
        *((None, None, None) if up is None else (up._codes, up._scales, up._global_scale)),
        *(down._codes, down._scales, down._global_scale),
        *arrays,
        limit,
    )
    key = (
        options,
        w._storage,
        up and up._storage,
        down._storage,
        *[None if operand is None else _launch.describe(operand) for operand in operands],
    )
    if (launch := _launch.find(key)) and (result := launch(operands)) is not None:
        return result
    return _check_and_run(w, up, down, options, operands, key)


def _check_stacks(
    w: BlockScaled, up: BlockScaled | None, down: BlockScaled, activation: str | None
) -> None:
    for name, stack in ("w", w), ("up", up or w), ("down", down):
        stack._check()
        if len(stack.shape) != 3:
            raise ValueError(f"expected {name} to be a stack, (E, M, K), found {stack.shape}")
        if stack.format != w.format:
            raise ValueError(f"expected {name} in w's format, {w.format}, found {stack.format}")
    if up is not None:
        check_shape("up", up.shape, w.shape)
    widths = [result_rows(w, activation, up is not None)]
    if up is None and activation != INTERLEAVED and widths[0] % 2 == 0:
        widths.append(widths[0] // 2)
    check_shape("down", down.shape, *((w.shape[0], down.shape[1], width) for width in widths))


def _check_and_run(
    w: BlockScaled,
    up: BlockScaled | None,
    down: BlockScaled,
    options: Options,
    operands: tuple[Any, ...],
    key: Hashable,
) -> Array:
    *_, x, experts, weights, bias, up_bias, down_bias, limit = operands
    activation, quantize_x, rule, out_dtype, batch_invariant, constant_matrix, target, simulate = (
        options
    )
    _check_stacks(w, up, down, activation)
    check_rule(rule, w.format)
    if rule is not None and not quantize_x:
        raise ValueError("expected quantize_x=True with rule, found False")
    if up_bias is not None and up is None:
        raise ValueError("expected up with up_bias, found None; bias serves all the rows of w")
    vector, ids = float_view(x, "x"), _arrays.view(experts, "experts").with_contiguous_rows()
    if len(ids.shape) != 2:
        raise ValueError(f"expected experts of shape (N, T), found {ids.shape}")
    check_shape("x", vector.shape, (ids.shape[0], w.shape[2]))
    check_shape("weights", _arrays.view(weights, "weights").shape, ids.shape)

    arguments = Arguments(_arrays.view(w.codes, "w").place)
    if ids.shape[0] not in STATIC_VECTORS:
        arguments.dynamic_axis = 0
    *matrices, second = (
        arguments.add_matrix(name, m) for name, m in (("w", w), ("up", up), ("down", down)) if m
    )
    operand = arguments.add_vector(vector, (*ids.shape, w.shape[2]))
    arguments.add_experts(ids)
    arguments.add_floats("weights", weights, per_vector=True)
    arguments.add_bias("bias", bias, w)
    arguments.add_bias("up_bias", up_bias, w)
    arguments.add_bias("down_bias", down_bias, down)
    if activation == INTERLEAVED:
        arguments.append(Value("%limit", None, "f32"), scalar_view(limit, "f32", "limit"))

    dtype = _arrays.dtype_name(x.dtype if out_dtype is None else out_dtype)
    flags = {"batch_invariant": batch_invariant, "constant_matrix": constant_matrix}
    product = Product(
        tuple(arguments.values),
        w.format,
        tuple(matrices),
        operand,
        _arrays.float_element(dtype, "the result"),
        quantize_x,
        rule,
        activation,
        tuple(name for name, is_set in flags.items() if is_set),
        second,
    )
    result = _arrays.view(arguments.place.empty((ids.shape[0], down.shape[1]), dtype), "the result")
    binary = arguments.call(product, [result], target, simulate)
    _launch.remember(key, binary, operands, arguments.bind(_OPERANDS), [result])
    return result.array
