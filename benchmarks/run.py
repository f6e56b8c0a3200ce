"""Times default schedules on an NVIDIA GPU, with cold caches, and prints Markdown tables."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import fp4
import torch
from data import check, random_fp4, random_vector, weight_bytes
from floor import floor_us
from timing import copies_for, time_us

FORMATS = ("nvfp4", "mxfp4")
CONTEST = ((7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4))
DECODE = ((7168, 16384), (28672, 4096), (4096, 14336), (4096, 4096))
EXPERTS = ((5760, 2880), (2880, 2880))

Call = Callable[[fp4.BlockScaled, Any], torch.Tensor]


def matvec(**options: Any) -> Call:
    return lambda w, x: fp4.matvec(w, x, **options)


def measure(
    shape: tuple[int, ...],
    format: str = "nvfp4",
    kind: str = "fp4",
    vectors: tuple[int, ...] = (),
    call: Call | None = None,
    scale_layout: str = "plain",
    is_plain_product: bool = True,
) -> tuple[float, int]:
    """Microseconds, and the bytes of the matrix. The result is 16 bits wide."""
    call = call or matvec(out_dtype=torch.float16 if kind == "fp4" else None)
    first = random_fp4(shape, format)
    count = copies_for(weight_bytes(first))
    weights = [random_fp4(shape, format).to_layout(scale_layout=scale_layout) for _ in range(count)]
    x = random_vector((*shape[:-2], *vectors, shape[-1]), format, kind)
    if is_plain_product:
        check(call(weights[0], x), weights[0], x)
    # The check's float64 work lowers the clocks for a moment.
    time.sleep(0.3)
    return time_us(lambda copy: call(weights[copy], x), count), weight_bytes(first)


def print_shares(
    title: str, columns: Iterable[Any], rows: dict[str, list[tuple[float, int]]]
) -> None:
    names = [", ".join(map(str, column)) for column in columns]
    print(f"\n| {title} | {' | '.join(names)} | Share of floor |\n{'|---' * (len(names) + 2)}|")
    previous = None
    for name, results in rows.items():
        floors = [floor_us(nbytes) for _, nbytes in results]
        if floors != previous:
            print(f"| floor | {' | '.join(f'{floor:.1f}' for floor in floors)} | |")
        previous = floors
        share = statistics.geometric_mean(
            f / us for f, (us, _) in zip(floors, results, strict=True)
        )
        print(f"| {name} | {' | '.join(f'{us:.1f}' for us, _ in results)} | {share:.1%} |")


def contest() -> None:
    overlapped = matvec(out_dtype=torch.float16, constant_matrix=True)
    rows = {}
    for format in FORMATS:
        for name, call in (format, None), (f"{format}, overlapped", overlapped):
            rows[name] = [measure((batches, m, k), format, call=call) for m, k, batches in CONTEST]
    print_shares("FP4 x FP4; M, K, L", CONTEST, rows)


def decode() -> None:
    rows = {
        f"{format}, N = {n}": [measure(shape, format, "bf16", (n,)) for shape in DECODE]
        for format in FORMATS
        for n in (1, 8, 16)
    }
    print_shares("FP4 x bf16; M, K", DECODE, rows)


def measure_experts(m: int, k: int, tokens: int) -> tuple[float, int]:
    """Each launch takes other experts of several stacks of 32, 4 for each token."""
    stacks = [random_fp4((32, m, k), "mxfp4") for _ in range(3)]
    ids = torch.randperm(32, device="cuda").reshape(-1, tokens, 4)
    x = random_vector((tokens, k), "mxfp4", "bf16")
    chosen = fp4.BlockScaled(stacks[0].codes[ids[0, 0]], stacks[0].scales[ids[0, 0]], "mxfp4")
    check(fp4.matvec(stacks[0], x, experts=ids[0])[0], chosen, x[0].expand(4, k))
    time.sleep(0.3)
    us = time_us(lambda i: fp4.matvec(stacks[i % 3], x, experts=ids[i // 3]), 3 * len(ids))
    return us, tokens * weight_bytes(chosen)


def experts() -> None:
    rows = {f"N = {n}": [measure_experts(m, k, n) for m, k in EXPERTS] for n in (1, 4)}
    print_shares("MXFP4 x bf16, 4 of 32 experts; M, K", EXPERTS, rows)


def with_dynamic_n_and_l(m: int, k: int) -> Call:
    def typed(name: str, rows: str) -> tuple[str, str]:
        codes, scales = f"tensor<?x{rows}x{k}xf4E2M1FN>", f"tensor<?x{rows}x{k // 16}xf8E4M3FN>"
        return f"%{name}: {codes}, %s{name}: {scales}", f"%{name}, %s{name} : {codes}, {scales}"

    (a, a_use), (x, x_use) = typed("a", str(m)), typed("x", "?")
    sums, result = f"tensor<?x?x{m}xf32>", f"tensor<?x?x{m}xf16>"
    module = fp4.compile(f"""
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
    }}""")
    return lambda w, x: module.f(w.codes, w.scales, x.codes, x.scales)


def costs() -> None:
    """What each generality costs, per byte, against the aligned static product."""
    print("\n| Case | us | Baseline's us | Cost a byte |\n|---|---|---|---|")

    def report(name: str, case: tuple[float, int], baseline: tuple[float, int]) -> None:
        cost = case[0] / case[1] / (baseline[0] / baseline[1]) - 1
        print(f"| {name} | {case[0]:.1f} | {baseline[0]:.1f} | {cost:+.1%} |")

    for m, k, batches in CONTEST:
        shape, name = (batches, m, k), f"{m}, {k}, {batches}"
        baseline = measure(shape)
        report(f"{name}: 128x4 scales", measure(shape, scale_layout="blocked_128x4"), baseline)
        dynamic = measure(shape, vectors=(1,), call=with_dynamic_n_and_l(m, k))
        report(f"{name}: dynamic N and L", dynamic, baseline)
    report(
        "MXFP4 32768, 2880, against K = 3072",
        measure((32768, 2880), "mxfp4"),
        measure((30720, 3072), "mxfp4"),
    )
    baseline = measure((14336, 7168))
    report("14336, 7152, against K = 7168", measure((14336, 7152)), baseline)
    report("14335, 7168, against M = 14336", measure((14335, 7168)), baseline)

    layer, row = (28672, 4096), torch.randn(28672, dtype=torch.bfloat16, device="cuda")
    baseline = measure(layer, kind="bf16")
    calls = {
        "bias, GELU, residual": matvec(bias=row, activation="gelu", residual=row),
        "interleaved SwiGLU": matvec(bias=row, activation="gpt_oss_swiglu"),
        "gate and up": lambda w, x: fp4.matvec(half(w, 0), x, up=half(w, 1), activation="silu"),
    }
    for name, call in calls.items():
        report(
            f"28672, 4096 x bf16: {name}",
            measure(layer, kind="bf16", call=call, is_plain_product=False),
            baseline,
        )


def half(w: fp4.BlockScaled, index: int) -> fp4.BlockScaled:
    return fp4.BlockScaled(
        w.codes.chunk(2)[index], w.scales.chunk(2)[index], w.format, global_scale=0.5
    )


def main() -> None:
    suites = {suite.__name__: suite for suite in (contest, decode, experts, costs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=suites, action="append", help="by default, all")
    chosen = parser.parse_args().suite or suites
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs an NVIDIA GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; times in microseconds")
    for name in chosen:
        suites[name]()


if __name__ == "__main__":
    main()
