"""`fp4.torch.Linear` against bf16 on a GPU: the host's time for a call, and longer prompts."""

import statistics
import time
from collections.abc import Callable

import fp4.torch
import torch
from timing import copies_for, time_us

SHAPES = [(4096, 4096), (28672, 4096), (4096, 14336)]
TOKENS = [1, 3, 12, 32, 64, 128, 192, 512, 2048, 8192]


def host_us(call: Callable[[], object]) -> float:
    """The median over runs that are too short to fill the GPU's queue."""
    samples = []
    for _ in range(50):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(200):
            call()
        samples.append((time.perf_counter() - start) / 200 * 1e6)
    return statistics.median(samples)


def make_layers(rows: int, k: int) -> tuple[torch.nn.Linear, fp4.torch.Linear]:
    dense = torch.nn.Linear(k, rows, bias=False, device="cuda", dtype=torch.bfloat16)
    return dense, fp4.torch.Linear.from_linear(dense)


def report_host_times() -> None:
    dense, layer = make_layers(4096, 4096)
    x = torch.randn(1, 1, 4096, device="cuda", dtype=torch.bfloat16)
    weight, w, vector = dense.weight, layer.weight, x[0]
    calls: dict[str, Callable[[], object]] = {
        "torch.nn.functional.linear": lambda: torch.nn.functional.linear(vector, weight),
        "fp4.matvec": lambda: fp4.matvec(w, vector),
        "torch.nn.Linear": lambda: dense(x),
        "fp4.torch.Linear": lambda: layer(x),
    }
    print("| Warm eager call | us on the host |\n|---|---|")
    for name, call in calls.items():
        print(f"| `{name}` | {host_us(call):.1f} |")


def time_ratio(pairs: list[tuple[torch.nn.Linear, fp4.torch.Linear]], tokens: int) -> float:
    x = torch.randn(tokens, pairs[0][0].in_features, device="cuda", dtype=torch.bfloat16)
    torch.testing.assert_close(
        pairs[0][1](x).float(), x.float() @ fp4.dequantize(pairs[0][1].weight).T, atol=0.03, rtol=0
    )
    # A long prompt outlasts the cache's effect, and its copies would only take time.
    copies = len(pairs) if tokens <= 512 else 2
    dense = time_us(lambda copy: pairs[copy][0](x), copies, replays=3)
    return time_us(lambda copy: pairs[copy][1](x), copies, replays=3) / dense


def report_prompts() -> None:
    print(f"| Time over bf16's; tokens | {' | '.join(map(str, TOKENS))} |")
    print("|---" * (len(TOKENS) + 1) + "|")
    for rows, k in SHAPES:
        pairs = [make_layers(rows, k) for _ in range(copies_for(rows * k // 2))]
        ratios = (f"{time_ratio(pairs, tokens):.2f}" for tokens in TOKENS)
        print(f"| {rows} x {k} | {' | '.join(ratios)} |")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    report_host_times()
    print()
    report_prompts()
