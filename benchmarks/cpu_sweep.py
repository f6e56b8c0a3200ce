"""Times an FP4 matrix times N vectors on one CPU thread, against PyTorch's dense float32 product.

Each figure is the least processor time of calls that take turns, so that all meet the same load.
Every result is checked against PyTorch's before it is timed.
"""

import argparse
import functools
import os
import tempfile
import time
from collections.abc import Callable

import fp4
import torch
from tables import table

DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def least_seconds(calls: list[Callable[[], object]], seconds: float) -> list[float]:
    rounds: list[list[float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < seconds:
        rounds.append([])
        for call in calls:
            start = time.thread_time()
            call()
            rounds[-1].append(time.thread_time() - start)
    return [min(times) for times in zip(*rounds, strict=True)]


def measure(w: fp4.BlockScaled, dense: torch.Tensor, count: int, seconds: float) -> list[str]:
    # All three types hold these values exactly.
    x = torch.randint(-127, 128, (count, dense.shape[1])) / 128
    theirs = functools.partial(torch.nn.functional.linear, x, dense)
    ours = [functools.partial(fp4.matvec, w, x.to(dtype)) for dtype in DTYPES]
    expected = theirs()
    for call in ours:
        torch.testing.assert_close(call().float(), expected, rtol=2**-7, atol=1e-3)
    reference, *times = least_seconds([theirs, *ours], seconds)
    return [str(count), f"{reference * 1e3:.2f}", *(f"{each / reference:.2f}" for each in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, default=(4096, 14336), metavar=("M", "K"))
    parser.add_argument("--format", default="nvfp4", choices=["nvfp4", "mxfp4"])
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 5, 16, 64, 256])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each count, at least")
    options = parser.parse_args()
    os.environ["FP4_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    w = fp4.quantize(torch.randn(*options.shape), options.format)
    dense = fp4.dequantize(w)
    head = [
        "N",
        "PyTorch f32, ms",
        *(f"{name} vectors over that" for name in ("f32", "bf16", "f16")),
    ]
    print(table(head, (measure(w, dense, count, options.seconds) for count in options.counts)))


if __name__ == "__main__":
    # Without the user's tuned schedules.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FP4_CACHE_DIR"] = cache
        main()
