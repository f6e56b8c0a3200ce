"""Compiling a model's kernels before it runs."""

import functools
import sys
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from tqdm.auto import tqdm

from .._ops.matvec import distinct_counts
from ._experts import Experts
from ._linear import Linear
from ._mlp import Fused
from ._products import activated_linear, linear, max_kernel_tokens

Product = tuple[Callable[..., Any], torch.dtype, tuple[Any, ...]]
"""A function of an input and of operands, the first of which is the matrix's codes."""


def _run_experts(module: Experts, choices: int, x: torch.Tensor, *_: Any) -> None:
    module._run_together(x, torch.zeros(len(x), choices, dtype=torch.int64, device=x.device))


def _list_products(model: torch.nn.Module) -> Iterator[Product]:
    fused = set()
    for module in model.modules():
        if isinstance(module, Fused) and (operands := module._operands()):
            fused |= {module._modules[name] for name in module._structure.replaced}
            yield activated_linear, module._modules[module._structure.gate]._dtype, operands
        elif isinstance(module, Linear) and module not in fused:
            joined = module._siblings and module._siblings.refresh() and module._siblings.operands
            yield linear, module._dtype, joined or module._operands()
        elif isinstance(module, Experts):
            first, choices = module._modules[module._first], module.choices
            operands = first.codes, *module.state_dict().values(), first.format, module._activation
            yield functools.partial(_run_experts, module, choices), first._dtype, operands


def _describe(operand: Any) -> Hashable:
    is_tensor = isinstance(operand, torch.Tensor)
    return (operand.shape, operand.dtype, operand.device) if is_tensor else operand


def _run(run: Callable[..., Any], dtype: torch.dtype, operands: tuple[Any, ...], n: int) -> None:
    with torch.no_grad():
        run(operands[0].new_zeros((n, 2 * operands[0].shape[-1]), dtype=dtype), *operands)


def warm_up(model: torch.nn.Module, *, progress: bool = True) -> None:
    """Compiles the kernels that the model's FP4 layers need, for every number of tokens.

    Args:
        model: On its device, and in the dtype in which it will run.
        progress: Show a progress bar.
    """
    products = {(p[1], *map(_describe, p[2])): p for p in _list_products(model)}
    calls = []
    for run, dtype, operands in products.values():
        counts = set(distinct_counts())
        limit = max_kernel_tokens(operands[0].device, dtype)
        if run in (linear, activated_linear) and limit < sys.maxsize:
            counts = {count for count in counts if count <= limit} | {limit + 1}
        calls += [functools.partial(_run, run, dtype, operands, count) for count in counts]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        done = pool.map(lambda call: call(), calls)
        list(tqdm(done, "Compiling", len(calls), unit="kernel", disable=not progress))
