"""Other libraries' kernels, each with its own layout of the weights.

A library is imported when it is used, so that a missing one fails only its own cases.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import fp4
import torch
from cases import BLOCKS, Case
from data import (
    check_experts,
    check_product_roughly,
    check_roughly,
    operands,
    rotate_experts,
    routings,
    to_float64,
)
from timing import Kernel


@functools.lru_cache(maxsize=1)
def _bf16_stack(layer: Case) -> torch.Tensor:
    w, _ = operands(layer)
    matrices = zip(w.codes, w.scales, strict=True)
    return torch.stack([to_float64(fp4.BlockScaled(*m, w.format)).bfloat16() for m in matrices])


def _pytorch_grouped(case: Case) -> Kernel:
    """The tokens are sorted by expert beforehand, which is not timed."""
    stack, (_, x) = _bf16_stack(case._replace(n=1)), operands(case)
    ids = routings(case).flatten(1)
    orders = ids.argsort(dim=1, stable=True)
    routes = [
        (x[order // case.choices], row.bincount(minlength=case.experts).cumsum(0).int())
        for row, order in zip(ids, orders, strict=True)
    ]
    return Kernel(
        lambda copy: torch._grouped_mm(copy[1][0], copy[0].mT, offs=copy[1][1]),
        rotate_experts(stack.clone, routes),
        case.matrices * stack[0].nbytes,
        lambda y: check_experts(y[orders[0].argsort()], case, check_product_roughly),
    )


def pytorch_bf16(case: Case) -> Kernel:
    """On the dequantized matrix, which bf16 holds exactly."""
    if case.experts:
        return _pytorch_grouped(case)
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


@functools.lru_cache(maxsize=1)
def _humming_layer(case: Case) -> Any:
    from humming.layer import HummingLayer

    w, x = operands(case)
    tensors = {"weight": w.codes, "weight_scale": w.scales}
    schema = {"quant_method": "mxfp4"}
    if case.format == "nvfp4":
        schema = {"quant_method": "modelopt", "quant_algo": "nvfp4"}
        tensors["weight_scale"] = w.scales.view(torch.float8_e4m3fn)
        tensors["weight_scale_2"] = torch.ones(case.experts or 1)
    layer = HummingLayer(
        case.m,
        case.k,
        schema,
        pad_n_to_multiple=256,
        pad_k_to_multiple=128,
        num_experts=case.experts or None,
        torch_dtype=x.dtype,
    ).cuda()
    layer.load_from_tensors(tensors)
    layer.transform()
    return layer


def _copy_layer(layer: Any) -> Any:
    return copy.deepcopy(layer, {id(layer.humming_config): layer.humming_config})


def _humming_route(ids: torch.Tensor, tile: int) -> dict[str, torch.Tensor]:
    """The choices in order of expert, each expert's padded to whole tiles by an index too large."""
    ids = ids.flatten().cpu()
    groups = [torch.where(ids == expert)[0] for expert in ids.unique()]
    rows = torch.cat(
        [torch.nn.functional.pad(g, (0, -len(g) % tile), value=len(ids)) for g in groups]
    )
    route = {
        "sorted_ids": rows,
        "expert_ids": ids[rows[::tile]],
        "num_tokens_padded": torch.tensor(len(rows)),
    }
    return {name: tensor.to("cuda", torch.int32) for name, tensor in route.items()}


def _humming_indexed(case: Case) -> Kernel:
    """The table of tiles is made beforehand, which is not timed."""
    from humming.tune import get_heuristics_config

    layer, (_, x) = _humming_layer(case._replace(n=1)), operands(case)
    config = get_heuristics_config(layer.humming_config, case.n * case.choices, gemm_type="indexed")
    options = {"compute_config": {"gemm_type": "indexed"}, "tuning_config": config}
    routes = [_humming_route(ids, config["block_shape"][0]) for ids in routings(case)]
    return Kernel(
        lambda copy: copy[0](x, top_k=case.choices, **copy[1], **options),
        rotate_experts(lambda: _copy_layer(layer), routes),
        case.matrix_bytes,
        lambda y: check_experts(y, case, check_product_roughly),
    )


def humming(case: Case) -> Kernel:
    from humming.tune import get_heuristics_config

    if case.experts:
        return _humming_indexed(case)
    layer, (w, x) = _humming_layer(case._replace(n=1)), operands(case)
    # This is what the layer would choose, after compiling a kernel for every other N too.
    config = get_heuristics_config(layer.humming_config, shape_m=case.n)
    return Kernel(
        lambda layer: layer(x, tuning_config=config),
        lambda _: _copy_layer(layer),
        case.matrix_bytes,
        lambda y: check_product_roughly(y, w, x),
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
        lambda y: check_product_roughly(y, w, x),
    )
