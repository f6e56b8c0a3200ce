"""The product, for arrays."""

import functools
from typing import Any

from . import _arrays
from ._arrays import Array, View
from ._block_scaled import FORMATS, BlockScaled, is_host_number
from ._ir import Product, Shape, Term
from ._module import Binary, default_target, scalar_view

_MAX_STATIC_VECTORS = 4
"""Larger counts share one kernel."""


# Never evicted: a captured graph may still launch the kernels.
@functools.cache
def _compile(product: Product, target: str) -> Binary:
    return Binary(product.to_mlir().encode(), target)


def _with_contiguous_rows(view: View) -> View:
    return view if view.has_contiguous_rows else view.copy_as(view.dtype)


def _vector_views(w: BlockScaled, x: BlockScaled | Array) -> list[View]:
    if isinstance(x, BlockScaled):
        if x.format != w.format:
            raise ValueError(f"expected x in the matrix's format, {w.format}, found {x.format}")
        return [_arrays.view(x.codes, "x"), _arrays.view(x.scales, "x")]
    view = _arrays.view(x, "x")
    if _arrays.float_element(view.dtype, "x") == "f64":
        return [view.copy_as("float32")]
    return [_with_contiguous_rows(view)]


def _result_shape(matrix: tuple[int, ...], vector: tuple[int, ...]) -> tuple[int, ...]:
    if len(matrix) not in (2, 3):
        raise ValueError(f"expected w of shape (M, K) or (L, M, K), found {matrix}")
    *batch, rows, k = matrix
    if (
        len(vector) not in (len(matrix) - 1, len(matrix))
        or vector[-1] != k
        or list(vector[: len(batch)]) != batch
    ):
        several = str((*batch, "N", k)).replace("'", "")
        raise ValueError(f"expected x of shape {(*batch, k)} or {several}, found {vector}")
    return (*vector[:-1], rows)


def _term(op: str, value: Any, axes: tuple[int, ...], name: str) -> tuple[Term, View]:
    """`value` runs along as many of `axes` as it has."""
    if is_host_number(value):
        return Term(op, "f32", None), scalar_view(value, "f32", name)
    view = _with_contiguous_rows(_arrays.view(value, name))
    return Term(op, _arrays.float_element(view.dtype, name), axes[: len(view.shape)]), view


def _epilogue(w: BlockScaled, x: BlockScaled | Array, bias: Array) -> list[tuple[Term, View]]:
    row_axis = len(x.shape) - 1
    matrix_axes = (0, row_axis) if len(w.shape) == 3 else (row_axis,)
    terms = []
    if w.global_scale is not None:
        terms.append(_term("mulf", w.global_scale, matrix_axes, "global_scale"))
    if isinstance(x, BlockScaled) and x.global_scale is not None:
        terms.append(_term("mulf", x.global_scale, tuple(range(row_axis)), "global_scale"))
    if bias is not None:
        view = _arrays.view(bias, "bias")
        _arrays.check_place(view, _arrays.view(w.codes, "w").place, "bias")
        allowed = dict.fromkeys([w.shape[-2:-1], w.shape[:-1]])
        if view.shape not in allowed:
            expected = " or ".join(map(str, allowed))
            raise ValueError(f"expected bias of shape {expected}, found {view.shape}")
        terms.append(_term("addf", bias, matrix_axes[-len(view.shape) :], "bias"))
    return terms


def _check_out(out: View, shape: tuple[int, ...], out_dtype: Any) -> None:
    if out.shape != shape:
        raise ValueError(f"expected out of shape {shape}, found {out.shape}")
    if out_dtype is not None and _arrays.dtype_name(out_dtype) != out.dtype:
        raise TypeError(f"expected out of dtype {_arrays.dtype_name(out_dtype)}, found {out.dtype}")
    is_broadcast = 0 not in shape and any(
        size > 1 and stride == 0 for size, stride in zip(shape, out.strides, strict=True)
    )
    if is_broadcast or not (out.place.is_torch or out.array.flags.writeable):
        raise ValueError("expected out to be writable, found a read-only or broadcast array")


def matvec(
    w: BlockScaled,
    x: BlockScaled | Array,
    *,
    bias: Array | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    target: str | None = None,
) -> Array:
    """Computes `w.global_scale * x.global_scale * (x @ w.T) + bias` in one kernel.

    Arrays are used in place, and must all be of one kind and on one device. On a GPU the kernel is
    queued on PyTorch's current stream. The first call with each shape compiles.

    Args:
        w: The matrix, (M, K), or a stack of them, (L, M, K).
        x: One vector or N of them: (K,) or (N, K), and for a stack (L, K) or (L, N, K). Floats, or
            FP4 in the matrix's format.
        bias: Floats of shape (M,), or (L, M) for a stack.
        out: Overwritten with the result.
        out_dtype: By default `x`'s dtype, or float32 when `x` is FP4.
        target: A chip, such as "sm_80". By default, that of the arrays' device.

    Returns:
        An array of `x`'s shape with M in place of K.
    """
    if not isinstance(w, BlockScaled):
        raise TypeError(f"expected w to be a BlockScaled, found {type(w).__name__}")
    views = [_arrays.view(w.codes, "w"), _arrays.view(w.scales, "w"), *_vector_views(w, x)]
    place, is_fp4 = views[0].place, isinstance(x, BlockScaled)
    _arrays.check_place(views[2], place, "x")
    shape = _result_shape(w.shape, tuple(x.shape))
    terms = _epilogue(w, x, bias)
    views += [view for _, view in terms]

    if out is None:
        default = "float32" if is_fp4 else _arrays.dtype_name(x.dtype)
        dtype = default if out_dtype is None else _arrays.dtype_name(out_dtype)
        _arrays.float_element(dtype, "the result")
        out = place.empty(shape, dtype)
        result = _arrays.view(out, "out")
    else:
        result = _arrays.view(out, "out")
        _arrays.check_place(result, place, "out")
        _check_out(result, shape, out_dtype)
        if not result.has_contiguous_rows or any(map(result.may_overlap, views)):
            result = _arrays.view(place.empty(shape, result.dtype), "out")

    vector: Shape = tuple(x.shape)
    if len(x.shape) == len(w.shape) and x.shape[-2] > _MAX_STATIC_VECTORS:
        vector = (*vector[:-2], None, vector[-1])
    product = Product(
        w.shape,
        *FORMATS[w.format],
        vector,
        "f4E2M1FN" if is_fp4 else _arrays.FLOAT_ELEMENTS[views[2].dtype],
        tuple(term for term, _ in terms),
        _arrays.float_element(result.dtype, "out"),
    )
    binary = _compile(product, default_target(place) if target is None else target)
    binary.call("matvec", [*views, result], place)
    if result.array is not out:
        out[...] = result.array
    return out
