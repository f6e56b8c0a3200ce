"""Other libraries' kernels for the decode suite, each with its own layout of the weights.

A library is imported when it is used, so that a missing one fails only its own cases.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from cases import BLOCKS, Case
from data import check_roughly, operands, to_float64
from timing import Kernel


def pytorch_bf16(case: Case) -> Kernel:
    """On the dequantized matrix, which bf16 holds exactly."""
    w, x = operands(case)
    dense = to_float64(w).bfloat16()
    return Kernel(
        lambda weight: torch.nn.functional.linear(x, weight),
        lambda _: dense.clone(),
        dense.nbytes,
        lambda y: check_roughly(y, x.double() @ dense.double().T),
    )


def pytorch_int4(case: Case) -> Kernel:
    """Another format, whose groups are sized so that the matrix has as many bytes."""
    w, x = operands(case)
    group = 4 * BLOCKS[case.format]
    packed = torch._convert_weight_to_int4pack(w.codes, 8)
    scales_and_zeros = torch.rand(case.k // group, case.m, 2, dtype=x.dtype, device=x.device)

    def check(y: torch.Tensor) -> None:
        integers = torch.stack([w.codes >> 4, w.codes & 15], -1).reshape(case.m, -1, group)
        scales, zeros = scales_and_zeros.double().transpose(0, 1).split(1, -1)
        check_roughly(y, x.double() @ ((integers.double() - 8) * scales + zeros).flatten(1).T)

    return Kernel(
        lambda weights: torch._weight_int4pack_mm(x, weights[0], group, weights[1]),
        lambda _: (packed.clone(), scales_and_zeros.clone()),
        case.matrix_bytes,
        check,
    )


def humming(case: Case) -> Kernel:
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    w, x = operands(case)
    tensors = {"weight": w.codes, "weight_scale": w.scales}
    schema = {"quant_method": "mxfp4"}
    if case.format == "nvfp4":
        schema = {"quant_method": "modelopt", "quant_algo": "nvfp4"}
        tensors["weight_scale"] = w.scales.view(torch.float8_e4m3fn)
        tensors["weight_scale_2"] = torch.ones(1)
    layer = HummingLayer(case.m, case.k, schema, torch_dtype=x.dtype).cuda()
    layer.load_from_tensors(tensors)
    layer.transform()
    # This is what the layer would choose, after compiling a kernel for every other N too.
    config = get_heuristics_config(layer.humming_config, shape_m=case.n)
    return Kernel(
        lambda layer: layer(x, tuning_config=config),
        lambda _: copy.deepcopy(layer, {id(layer.humming_config): layer.humming_config}),
        case.matrix_bytes,
        lambda y: check_roughly(y, x.double() @ to_float64(w).T),
    )


def _launch_once(launch: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    launch()
    return [0.0] * len(quantiles)


def gemlite(case: Case, *, autotune: bool = True) -> Kernel:
    """Without `autotune`, its candidates are only compiled, which needs no quiet GPU."""
    from gemlite.helper import A16W4_MXFP, A16W4_NVFP
    from gemlite.triton_kernels.gemm_splitK_kernels import gemm_splitK_MX_kernel as autotuner
    from triton.testing import do_bench

    # A fifth of Triton's usual time still launches each candidate about a hundred times.
    autotuner.do_bench = functools.partial(do_bench, warmup=2, rep=20) if autotune else _launch_once
    w, x = operands(case)

    def make_layer(_: int) -> Any:
        codes, scales = w.codes.clone(), w.scales.clone()
        if case.format == "nvfp4":
            return A16W4_NVFP(dtype=x.dtype).from_packed_weights(
                codes, scales=scales, meta_scale=torch.ones(())
            )
        scales = scales.view(torch.float8_e8m0fnu)
        return A16W4_MXFP(dtype=x.dtype).from_packed_weights(codes, scales)

    return Kernel(
        lambda layer: layer(x),
        make_layer,
        case.matrix_bytes,
        lambda y: check_roughly(y, x.double() @ to_float64(w).T),
    )
