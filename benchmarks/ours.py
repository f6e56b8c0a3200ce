"""This compiler's kernel for each case."""

import functools
from typing import Any

import fp4
import torch
from cases import Case
from data import (
    check,
    check_experts,
    check_roughly,
    operands,
    random_vector,
    rotate_experts,
    routings,
    to_float64,
    weight_bytes,
)
from timing import Kernel


def _clone(w: fp4.BlockScaled) -> fp4.BlockScaled:
    return fp4.BlockScaled(w.codes.clone(), w.scales.clone(), w.format)


def _plain(case: Case) -> Kernel:
    w, x = operands(case)
    options: dict[str, Any] = {
        "out_dtype": torch.float16 if case.vector == "fp4" else None,
        "constant_matrix": case.variant == "overlapped",
    }
    layout = "blocked_128x4" if case.variant == "128x4 scales" else "plain"
    return Kernel(
        lambda copy: fp4.matvec(copy, x, **options),
        lambda _: _clone(w).to_layout(scale_layout=layout),
        weight_bytes(w),
        lambda y: check(y, w, x),
    )


@functools.cache
def _dynamic_module(m: int, k: int) -> fp4.Module:
    def typed(name: str, rows: str) -> tuple[str, str]:
        codes, scales = f"tensor<?x{rows}x{k}xf4E2M1FN>", f"tensor<?x{rows}x{k // 16}xf8E4M3FN>"
        return f"%{name}: {codes}, %s{name}: {scales}", f"%{name}, %s{name} : {codes}, {scales}"

    (a, a_use), (x, x_use) = typed("a", str(m)), typed("x", "?")
    sums, result = f"tensor<?x?x{m}xf32>", f"tensor<?x?x{m}xf16>"
    source = f"""
    func.func @f({a}, {x}) -> {result} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %l = tensor.dim %x, %c0 : tensor<?x?x{k}xf4E2M1FN>
      %n = tensor.dim %x, %c1 : tensor<?x?x{k}xf4E2M1FN>
      %zeros = tensor.splat %zero[%l, %n] : {sums}
      %sums = fp4.scaled_matvec matrix({a_use}) vector({x_use}) outs(%zeros : {sums}) -> {sums}
      %y = arith.truncf %sums : {sums} to {result}
      return %y : {result}
    }}"""
    return fp4.compile(source)


def _dynamic(case: Case) -> Kernel:
    module, (_, x) = _dynamic_module(case.m, case.k), operands(case)
    return _plain(case)._replace(launch=lambda w: module.f(w.codes, w.scales, x.codes, x.scales))


def _experts(case: Case) -> Kernel:
    """The time includes grouping the tokens by expert."""
    w, x = operands(case)
    return Kernel(
        lambda copy: fp4.matvec(copy[0], x, experts=copy[1]),
        rotate_experts(lambda: _clone(w), list(routings(case))),
        case.matrix_bytes,
        lambda y: check_experts(y, case, check),
    )


def _with_gelu(case: Case) -> Kernel:
    (w, x), row = operands(case), random_vector((case.m,), case.format, "bf16")
    return _plain(case)._replace(
        launch=lambda w: fp4.matvec(w, x, bias=row, activation="gelu", residual=row[None]),
        check=lambda y: check_roughly(
            y, torch.nn.functional.gelu(x.double() @ to_float64(w).T + row) + row
        ),
    )


def _interleaved(case: Case) -> Kernel:
    (w, x), bias = operands(case), random_vector((case.m,), case.format, "bf16")

    def check_swiglu(y: torch.Tensor) -> None:
        sums = x.double() @ to_float64(w).T + bias
        gate, up = sums[:, 0::2].clamp(max=7), sums[:, 1::2].clamp(-7, 7)
        check_roughly(y, gate * torch.sigmoid(1.702 * gate) * (up + 1))

    return _plain(case)._replace(
        launch=lambda w: fp4.matvec(w, x, bias=bias, activation="gpt_oss_swiglu"),
        check=check_swiglu,
    )


def _gate_and_up(case: Case) -> Kernel:
    w, x = operands(case)

    def halves(_: int) -> list[fp4.BlockScaled]:
        parts = zip(w.codes.clone().chunk(2), w.scales.clone().chunk(2), strict=True)
        return [fp4.BlockScaled(*part, w.format, global_scale=0.5) for part in parts]

    def check_gated(y: torch.Tensor) -> None:
        gate, up = (0.5 * x.double() @ to_float64(w).T).chunk(2, -1)
        check_roughly(y, torch.nn.functional.silu(gate) * up)

    return Kernel(
        lambda copy: fp4.matvec(copy[0], x, up=copy[1], activation="silu"),
        halves,
        weight_bytes(w),
        check_gated,
    )


_VARIANTS = {
    "": _plain,
    "overlapped": _plain,
    "128x4 scales": _plain,
    "dynamic N and L": _dynamic,
    "experts": _experts,
    "bias, GELU, residual": _with_gelu,
    "interleaved SwiGLU": _interleaved,
    "gate and up": _gate_and_up,
}


def kernel(case: Case) -> Kernel:
    return _VARIANTS[case.variant](case)
