"""The public functions. Each runs its kernel, or records its operator while PyTorch traces.

The operators are imported on demand, because PyTorch is optional.
"""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import arrays as _arrays
from .._core.arrays import Array
from .._core.formats import FORMATS, check_choice, check_rule
from .block_scaled import BlockScaled
from .dequantize import run_dequantize
from .matvec import Joined, result_rows, run_matvec
from .mixture import run_mixture
from .quantize import run_quantize


def matvec(
    w: BlockScaled | Sequence[BlockScaled],
    x: BlockScaled | Array,
    *,
    norm: str | None = None,
    norm_weight: Array | None = None,
    norm_bias: Array | None = None,
    norm_eps: float = 1e-5,
    bias: Array | None = None,
    activation: str | None = None,
    limit: float = 7.0,
    up: BlockScaled | None = None,
    residual: Array | None = None,
    experts: Array | None = None,
    quantize_x: bool = False,
    rule: str | None = None,
    x_global_scale: float | Array | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    batch_invariant: bool = False,
    constant_matrix: bool = False,
    target: str | None = None,
    simulate: bool = False,
) -> Array:
    """Computes `activation(x @ w.T + bias) * (x @ up.T) + residual`, with the global scales.

    Arrays are used in place, and must all be of one kind and on one device. On a GPU the work is
    queued on PyTorch's current stream. The first call with each shape compiles, unless the cache
    has its kernel. No gradient flows through the product.

    Args:
        w: The matrix, (M, K), or a stack of them, (L, M, K). Or a tuple of either that differ only
            in M, such as q, k and v, which take no `up`, `residual` or `out`.
        x: One vector or N of them: (K,) or (N, K), and for a stack (L, K) or (L, N, K). Floats, or
            FP4 in the matrix's format.
        norm: Normalize each vector first, in float32, and round it to its own dtype. "rms_norm"
            and "layer_norm" are `torch.nn.functional`'s. "llama_rms_norm" also rounds before the
            weight, as most models in `transformers` do.
        norm_weight: Floats of shape (K,), by which the norm multiplies.
        norm_bias: Floats of shape (K,), which "layer_norm" adds.
        norm_eps: What the norm adds to the mean of the squares.
        bias: Floats of shape (M,), or (L, M) for a stack. For a tuple of matrices, a tuple of
            these or of None.
        activation: "relu", "silu", "gelu" or "gelu_tanh". Or "gpt_oss_swiglu", for which even rows
            are gates and odd rows are up projections, and the result has M / 2 rows.
        limit: Where "gpt_oss_swiglu" clamps both.
        up: A second matrix like `w`, with a global scale of its own.
        residual: Floats of the result's shape. It may be `out`.
        experts: int32 or int64 of shape (N, T), which pick matrices from the stack. `x` is then
            (N, K) or (N, T, K), and the result (N, T, M). An index out of range gives zeros, with
            no bias.
        quantize_x: Round `x` to the matrix's format first, as `fp4.quantize` does.
        rule: With `quantize_x`, the rule for MXFP4's scales.
        x_global_scale: With `quantize_x`, NVFP4's global scale. 1 by default.
        out: Overwritten with the result.
        out_dtype: By default `x`'s dtype, or float32 when `x` is FP4.
        batch_invariant: Give a vector's result the same bits whatever the other vectors are.
        constant_matrix: Promise that nothing queued on the stream writes `w` or `up`, so that the
            kernel may start reading them before the previous one ends.
        target: A chip, such as "sm_80". By default, that of the arrays' device.
        simulate: Run a GPU target's kernels on the CPU.

    Returns:
        An array of `x`'s shape with M in place of K. For a tuple of matrices, a tuple of such
        arrays, which are views of one.
    """
    matrices = None
    joined: Joined = ()
    if isinstance(w, (tuple, list)):
        matrices, ((w, bias), *joined) = w, _pair_with_biases(w, bias, up, residual, out)
    if not isinstance(w, BlockScaled) or not (up is None or isinstance(up, BlockScaled)):
        name, matrix = ("up", up) if isinstance(w, BlockScaled) else ("w", w)
        raise TypeError(f"expected {name} to be a BlockScaled, found {type(matrix).__name__}")
    options = (
        activation,
        quantize_x,
        rule,
        out_dtype,
        batch_invariant,
        constant_matrix,
        target,
        simulate,
    )
    has_norm = norm is not None or norm_weight is not None or norm_bias is not None
    whole_norm = (norm, norm_weight, norm_bias, norm_eps) if has_norm else None
    run = run_matvec
    if is_traced := _arrays.is_traced(w._codes):
        from . import torch_ops

        run = torch_ops.matvec
    y = run(
        w, x, up, bias, residual, experts, x_global_scale, limit, out, options, whole_norm, joined
    )
    if out is not None and not is_traced and not isinstance(out, np.ndarray):
        # Autograd must know, in case it saved the old values.
        sys.modules["torch"].autograd.graph.increment_version(out)
    if matrices is None:
        return y
    rows = [result_rows(matrix, activation, has_up=False) for matrix in matrices]
    if isinstance(y, np.ndarray):
        return tuple(np.split(y, list(itertools.accumulate(rows[:-1])), -1))
    return tuple(y.split_with_sizes(rows, -1))


def _pair_with_biases(
    matrices: Sequence[Any], biases: Any, up: Any, residual: Any, out: Any
) -> Joined:
    for name, value in ("up", up), ("residual", residual), ("out", out):
        if value is not None:
            raise TypeError(f"expected one matrix with {name}, found a tuple of {len(matrices)}")
    if not matrices:
        raise ValueError("expected at least one matrix in w, found none")
    for w in matrices:
        if not isinstance(w, BlockScaled):
            raise TypeError(f"expected each of w to be a BlockScaled, found {type(w).__name__}")
    biases = [None] * len(matrices) if biases is None else biases
    if not isinstance(biases, (tuple, list)):
        raise TypeError(f"expected a tuple of biases, as w is one, found {type(biases).__name__}")
    if len(biases) != len(matrices):
        raise ValueError(f"expected {len(matrices)} biases, one a matrix, found {len(biases)}")
    return list(zip(matrices, biases, strict=True))


def mixture(
    w: BlockScaled,
    down: BlockScaled,
    x: Array,
    experts: Array,
    weights: Array,
    *,
    activation: str | None,
    limit: float = 7.0,
    up: BlockScaled | None = None,
    bias: Array | None = None,
    up_bias: Array | None = None,
    down_bias: Array | None = None,
    quantize_x: bool = False,
    rule: str | None = None,
    out_dtype: Any = None,
    batch_invariant: bool = False,
    constant_matrix: bool = False,
    target: str | None = None,
    simulate: bool = False,
) -> Array:
    """Computes a layer of experts: for each token, the weighted sum of its experts' results.

    An expert's result is `hidden @ down.T + down_bias`, where `hidden` is
    `activation(x @ w.T + bias) * (x @ up.T + up_bias)`, rounded to `x`'s dtype. The results are
    added in float32, in the order of `experts`. Nothing waits for the GPU, and no gradient flows.

    Args:
        w: The stack of gates, (E, H, K). Without `up` it is an ungated projection, or else it is
            (E, 2 * H, K) and holds both: gates first, or interleaved for "gpt_oss_swiglu".
        down: Shape (E, M, H), in the format of `w`.
        x: Floats of shape (N, K).
        experts: int32 or int64 of shape (N, T). An index out of range gives a result of zeros.
        weights: The router's, as floats of shape (N, T).
        activation: As for `fp4.matvec`.
        limit: Where "gpt_oss_swiglu" clamps gates and up projections.
        up: A second stack like `w`.
        bias: Floats for the rows of `w`, the same for all experts or with an axis of E first.
        up_bias: The same for `up`.
        down_bias: The same for `down`.
        quantize_x: Round `x` and `hidden` to the matrices' format. NVFP4's global scale is 1.
        rule: With `quantize_x`, the rule for MXFP4's scales.
        out_dtype: By default `x`'s dtype.
        batch_invariant: Give a token's result the same bits whatever the others are and choose.
        constant_matrix: Promise that nothing queued on the stream writes the matrices.
        target: A chip, such as "sm_80". By default, that of the arrays' device.
        simulate: Run a GPU target's kernels on the CPU.

    Returns:
        An array of shape (N, M).
    """
    for name, matrix in ("w", w), ("down", down), ("up", w if up is None else up):
        if not isinstance(matrix, BlockScaled):
            raise TypeError(f"expected {name} to be a BlockScaled, found {type(matrix).__name__}")
    arrays = x, experts, weights, bias, up_bias, down_bias
    options = (
        activation,
        quantize_x,
        rule,
        out_dtype,
        batch_invariant,
        constant_matrix,
        target,
        simulate,
    )
    if not _arrays.is_traced(w._codes):
        return run_mixture(w, up, down, arrays, limit, options)
    from . import torch_ops

    return torch_ops.mixture(w, up, down, arrays, limit, options)


def quantize(
    values: Array,
    format: str,
    *,
    rule: str | None = None,
    global_scale: float | Array | None = None,
    target: str | None = None,
    simulate: bool = False,
) -> BlockScaled:
    """Rounds floats to FP4, to nearest even. A block with NaN or an infinity gets a NaN scale.

    Args:
        values: Shape (..., K), with K a multiple of the format's block.
        format: "nvfp4", by ModelOpt's recipe, or "mxfp4".
        rule: How an MXFP4 scale is chosen: "floor" (the default), "even" or "rceil".
        global_scale: NVFP4's. By default the largest finite magnitude over 2688, or 1 if that is 0.
        target: A chip. By default, that of the array's device.
        simulate: Run a GPU target's kernel on the CPU.
    """
    check_choice("format", format, tuple(FORMATS))
    check_rule(rule, format)
    if _arrays.is_traced(values):
        from . import torch_ops

        return torch_ops.quantize(values, format, rule, global_scale, target, simulate)
    return run_quantize(values, format, rule, global_scale, target, simulate)


def dequantize(
    w: BlockScaled, *, out_dtype: Any = None, target: str | None = None, simulate: bool = False
) -> Array:
    """The values of `w`: `code * (scale * global scale)`, in float32.

    Args:
        w: Of any shape and layout.
        out_dtype: float16 or bfloat16, to round the values once more.
        target: A chip. By default, that of the arrays' device.
        simulate: Run a GPU target's kernel on the CPU.
    """
    if not isinstance(w, BlockScaled):
        raise TypeError(f"expected w to be a BlockScaled, found {type(w).__name__}")
    if _arrays.is_traced(w.codes):
        from . import torch_ops

        return torch_ops.dequantize(w, out_dtype, target, simulate)
    return run_dequantize(w, out_dtype, target, simulate)
