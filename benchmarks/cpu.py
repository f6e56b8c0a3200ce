"""Times an FP4 matrix times a float32 vector on the CPU, against NumPy and ggml. Needs no GPU.

Each contender cycles through 1 GB of copies of its matrix, so that none stays in a cache. NumPy's
is the dequantized one, in float32. Every result is checked against float64 before it is timed.
Needs threadpoolctl: pip install -r benchmarks/requirements.txt
"""

import argparse
import functools
import json
import multiprocessing
import os
import platform
import re
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import fp4
import ggml
import ml_dtypes
import numpy as np
from cases import BLOCKS
from numpy.typing import NDArray
from results import OURS, Outcome
from tables import table
from threadpoolctl import threadpool_limits

M, K = 4096, 14336
COLD_BYTES = 1_000_000_000
_SECONDS = 0.3

Products = Callable[[], NDArray[Any]]
"""Multiplies by each copy of the matrix, and returns the last result."""


class Problem(NamedTuple):
    format: str
    codes: NDArray[np.uint8]
    scales: NDArray[np.uint8]
    x: NDArray[np.float32]

    def matrix(self) -> fp4.BlockScaled:
        return fp4.BlockScaled(self.codes.copy(), self.scales.copy(), self.format)

    def dequantized(self) -> NDArray[np.float32]:
        """Exact, and independent of the compiler."""
        values = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
        pairs = np.stack([np.tile(values, 16), np.repeat(values, 16)], -1)
        dtype = ml_dtypes.float8_e4m3fn if self.format == "nvfp4" else ml_dtypes.float8_e8m0fnu
        blocks = (
            pairs.view(np.uint64).take(self.codes).view(np.float32).reshape(-1, BLOCKS[self.format])
        )
        blocks *= self.scales.view(dtype).astype(np.float32).reshape(-1, 1)
        return blocks.reshape(M, K)


def random_problem(format: str) -> Problem:
    random = np.random.default_rng(0)
    low, high = (0x20, 0x40) if format == "nvfp4" else (124, 129)
    codes = random.integers(0, 256, (M, K // 2), np.uint8)
    scales = random.integers(low, high, (M, K // BLOCKS[format]), np.uint8)
    return Problem(format, codes, scales, random.standard_normal(K, np.float32))


def _ours(problem: Problem, copies: int, threads: int) -> Products:
    os.environ["FP4_NUM_THREADS"] = str(threads)
    matrices = [problem.matrix() for _ in range(copies)]
    return lambda: [fp4.matvec(w, problem.x) for w in matrices][-1]


def _numpy(problem: Problem, copies: int, threads: int) -> Products:
    threadpool_limits(threads)
    first = problem.dequantized()
    matrices = [first, *(first.copy() for _ in range(copies - 1))]
    return lambda: [w @ problem.x for w in matrices][-1]


def _ggml(path: Path, problem: Problem, copies: int, threads: int) -> Products:
    return ggml.Library(path).products(problem.matrix(), problem.x, copies, threads)


class Contender(NamedTuple):
    make: Callable[[Problem, int, int], Products]
    is_dense: bool = False
    tolerance: float = 1e-5
    """Of the largest error, as a share of a typical result."""


def measure(
    contender: Contender, threads: int, problem: Problem, expected: NDArray[np.float64]
) -> float:
    """The median microseconds of a product, over passes through all the copies."""
    errors = contender.make(problem, 1, threads)() - expected
    error = np.abs(errors).max() / expected.std()
    if not error < contender.tolerance:
        raise AssertionError(f"expected errors under {contender.tolerance}, found {error:.2g}")
    nbytes = 4 * M * K if contender.is_dense else problem.codes.nbytes + problem.scales.nbytes
    copies = -(-COLD_BYTES // nbytes)
    products, passes = contender.make(problem, copies, threads), list[float]()
    while sum(passes) < _SECONDS:
        start = time.perf_counter()
        products()
        passes.append(time.perf_counter() - start)
    return statistics.median(passes) / copies * 1e6


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Our thread count is fixed by the first call, and idle threads would slow the next library."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        try:
            return process.submit(function, *arguments).result()
        except Exception as error:
            return f"{type(error).__name__}: {error}"


def _describe_ggml(path: Path) -> str:
    return ggml.Library(path).describe()


def _processor() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


def _row(outcomes: dict[str, Outcome]) -> list[str]:
    ours, numpy = outcomes[OURS], outcomes["NumPy"]
    ratio = "-" if isinstance(ours, str) or isinstance(numpy, str) else f"{numpy / ours:.2f}"
    return [*(us if isinstance(us, str) else f"{us:.0f}" for us in outcomes.values()), ratio]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--ggml",
        type=Path,
        action="append",
        default=[],
        metavar="LIBRARY",
        help="a libggml-cpu.so, such as that of conda-forge's llama.cpp; may be repeated",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("build/benchmarks"), help="default: build/benchmarks"
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    builds = {
        f"ggml {number}, {_in_new_process(_describe_ggml, path.absolute())}": path.absolute()
        for number, path in enumerate(options.ggml, 1)
    }

    contenders = {OURS: Contender(_ours), "NumPy": Contender(_numpy, is_dense=True)}
    for name, path in builds.items():
        contenders[name] = Contender(functools.partial(_ggml, path), tolerance=0.04)

    times: dict[tuple[str, int], dict[str, Outcome]] = {}
    for format in BLOCKS:
        problem = random_problem(format)
        vector = problem.x.astype(np.float64)
        expected = np.array([np.sum(row * vector) for row in problem.dequantized()])
        for threads in sorted({1, len(os.sched_getaffinity(0))}):
            times[format, threads] = {
                name: _in_new_process(measure, contender, threads, problem, expected)
                for name, contender in contenders.items()
            }

    saved = {
        "processor": _processor(),
        "versions": {"numpy": np.__version__},
        "command": shlex.join(["python", *sys.argv]),
        "times": [
            {"format": format, "m": M, "k": K, "threads": threads, "us": outcomes}
            for (format, threads), outcomes in times.items()
        ],
    }
    (options.out / "cpu.json").write_text(json.dumps(saved, indent=1) + "\n")
    print(f"{_processor()}, NumPy {np.__version__}; {M} x {K}; times in microseconds\n")
    head = ["Format", "Threads", OURS, "NumPy", *builds, "NumPy's time over ours"]
    print(table(head, ([*map(str, key), *_row(outcomes)] for key, outcomes in times.items())))
    if builds:
        print("\nggml rounds the vector to 8 bits, so its errors may be 4% of a typical result.")
    else:
        print("\nggml was not timed: --ggml names its library.")
    if any(isinstance(outcomes[OURS], str) for outcomes in times.values()):
        raise SystemExit("some of this project's own kernels failed")


if __name__ == "__main__":
    # Without the user's tuned schedules.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FP4_CACHE_DIR"] = cache
        main()
