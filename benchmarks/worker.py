"""What `run.py`'s other processes do. A case that fails yields its reason, and stops no other."""

import contextlib
import importlib
import os
import statistics
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import floor
import fp4
import ours
import peers
import torch
from cases import Case
from results import FLOOR, OURS, TUNED, Outcome, Search
from timing import Kernel, time_kernel

_KERNELS: dict[str, Callable[[Case], Kernel]] = {
    OURS: ours.kernel,
    TUNED: ours.kernel,
    "Humming": peers.humming,
    "GemLite": peers.gemlite,
    "PyTorch int4": peers.pytorch_int4,
    "PyTorch bf16": peers.pytorch_bf16,
}


def start(log: Path) -> None:
    """Compilers write straight to the file descriptors, and some at great length."""
    with log.open("a") as file:
        for descriptor in 1, 2:
            os.dup2(file.fileno(), descriptor)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)


def _explain(error: Exception) -> str:
    traceback.print_exception(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def get_ready(contender: str) -> None:
    """Does what is slow only the first time in a process."""
    torch.zeros(1, device="cuda")
    if contender == FLOOR:
        floor.library()
    elif module := {"Humming": "humming.layer", "GemLite": "gemlite"}.get(contender):
        importlib.import_module(module)


def fill_cache(contender: str, case: Case) -> None:
    """Leaves the kernel in its compiler's cache on disk. `measure` reports what goes wrong."""
    with contextlib.suppress(Exception):
        is_autotuned = contender == "GemLite"
        kernel = peers.gemlite(case, autotune=False) if is_autotuned else _KERNELS[contender](case)
        kernel.launch(kernel.make_copy(0))
    torch.cuda.empty_cache()


def _time(contender: str, case: Case) -> float:
    if contender == FLOOR:
        return floor.floor_us(case.matrix_bytes, case.variant == "overlapped")
    # Many vectors make a replay last milliseconds, which vary little.
    return time_kernel(_KERNELS[contender](case), 3 if case.n >= 256 else 7)


def measure(contender: str, cases: list[Case], rounds: int) -> dict[Case, Outcome]:
    """A time is the median of the rounds, taken apart so that a brief upset spoils only one."""
    failures: dict[Case, str] = {}
    for case in cases if contender != FLOOR else ():
        try:
            kernel = _KERNELS[contender](case)
            kernel.check(kernel.launch(kernel.make_copy(0)))
        except Exception as error:
            failures[case] = _explain(error)
    times: dict[Case, list[float]] = {case: [] for case in cases}
    for _ in range(rounds):
        # The checks' float64 work, and many vectors, lower the clocks for a moment. So a round
        # starts after a pause, with the fewest vectors.
        time.sleep(1)
        for case in sorted(cases, key=lambda case: case.n):
            try:
                if case not in failures:
                    times[case].append(_time(contender, case))
            except Exception as error:
                failures[case] = _explain(error)
    print(contender, *times.items(), sep="\n", flush=True)
    return {case: failures.get(case) or statistics.median(times[case]) for case in cases}


def tune(case: Case, budget: float) -> Search:
    kernel = ours.kernel(case)
    weights = kernel.make_copy(0)
    (tuning,) = fp4.tune(lambda: kernel.launch(weights), budget=budget, progress=False)
    return Search(tuning.schedules[0], tuning.candidates)
