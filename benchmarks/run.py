"""Times this compiler, the floor and other libraries on an NVIDIA GPU, with cold caches.

Every result is checked against float64 before it is timed. Prints Markdown tables, and writes them
with the JSON, the plot and the compilers' log. Needs PyTorch and nvcc, and for the other libraries
and the plot: pip install -r benchmarks/requirements.txt
"""

import argparse
import concurrent.futures
import contextlib
import importlib.metadata
import multiprocessing
import os
import shlex
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import worker
from cases import DECODE, HELD_OUT, SUITES, Case
from report import report
from results import FLOOR, OURS, PEERS, TUNED, Results

_PACKAGES = ("fp4-mlir", "torch", "triton", "humming-kernels", "gemlite")
_START = time.monotonic()


def _say(text: str) -> None:
    print(f"[{time.monotonic() - _START:4.0f} s] {text}", file=sys.stderr, flush=True)


def _versions() -> dict[str, str]:
    versions = {"CUDA": str(torch.version.cuda)}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions


def _plan(suites: list[str], peers: list[str]) -> dict[str, list[Case]]:
    """Each contender's cases."""

    def cases_of(names: list[str]) -> list[Case]:
        return list(dict.fromkeys(case for name in names for case in SUITES[name]))

    plan = {OURS: cases_of(suites), FLOOR: cases_of([name for name in suites if name != "costs"])}
    if "decode" in suites:
        plan |= dict.fromkeys(peers, DECODE)
    return {contender: cases for contender, cases in plan.items() if cases}


class _Run:
    """Each contender is timed in a process of its own, so that a crash takes no other with it."""

    def __init__(self, results: Results, folder: Path) -> None:
        self._results, self._folder = results, folder
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["torch"])

    def _processes(self, count: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(count, self._context, worker.start, (self._folder / "log.txt",))

    def _fill_caches(self, plan: dict[str, list[Case]]) -> None:
        _say("compiling")
        # Each process takes about 1 GB of the GPU, and more for a moment.
        count = min(len(os.sched_getaffinity(0)), torch.cuda.mem_get_info()[0] // (3 << 30))
        with (
            self._processes(max(count, 1)) as pool,
            contextlib.suppress(concurrent.futures.BrokenExecutor),
        ):
            for contender in "GemLite", "Humming", OURS:  # The slowest first.
                for case in plan.get(contender, ()):
                    pool.submit(worker.fill_cache, contender, case)

    def _measure(self, process: ProcessPoolExecutor, contender: str, cases: list[Case]) -> None:
        _say(f"timing {contender}")
        try:
            outcomes = process.submit(worker.measure, contender, cases).result()
        except concurrent.futures.BrokenExecutor:
            outcomes = dict.fromkeys(cases, "its process died")
        self._results.outcomes |= {(contender, case): outcomes[case] for case in cases}
        self._results.save(self._folder / "results.json")

    def time_defaults(self, plan: dict[str, list[Case]]) -> None:
        processes = {contender: self._processes(1) for contender in plan}
        ready = [process.submit(worker.get_ready, name) for name, process in processes.items()]
        self._fill_caches(plan)
        concurrent.futures.wait(ready)
        for contender, process in processes.items():
            with process:
                self._measure(process, contender, plan[contender])

    def time_tuned(self, cases: list[Case], budget: float) -> None:
        end = time.monotonic() + budget
        with self._processes(1) as process:
            for index, case in enumerate(cases):
                _say(f"tuning {HELD_OUT[case]}")
                share = max((end - time.monotonic()) / (len(cases) - index), 0.1)
                try:
                    self._results.searches[case] = process.submit(worker.tune, case, share).result()
                except Exception as error:
                    self._results.outcomes[TUNED, case] = f"{type(error).__name__}: {error}"
            self._measure(process, TUNED, list(self._results.searches))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--suite", choices=SUITES, action="append", help="default: all but held_out"
    )
    parser.add_argument("--peers", choices=PEERS, nargs="*", default=PEERS, help="default: all")
    parser.add_argument(
        "--budget",
        type=float,
        default=160,
        help="seconds for tuning all of held_out (default: 160)",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("build/benchmarks"), help="default: build/benchmarks"
    )
    options = parser.parse_args()
    if not 0 < options.budget < float("inf"):
        parser.error(f"expected a positive budget in seconds, found {options.budget}")
    return options


def main() -> None:
    options = _parse_arguments()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs an NVIDIA GPU")
    suites = list(dict.fromkeys(options.suite or (name for name in SUITES if name != "held_out")))
    command = shlex.join(["python", *sys.argv])
    results = Results(torch.cuda.get_device_name(), _versions(), command, suites)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "log.txt").write_text("")
    # The user's tuned schedules must not pass for defaults, nor this run's replace them.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FP4_CACHE_DIR"] = cache
        run = _Run(results, options.out)
        run.time_defaults(_plan(suites, options.peers))
        if "held_out" in suites:
            run.time_tuned(SUITES["held_out"], options.budget)
    report(results, options.out)
    _say(f"wrote {options.out}")
    if any(name not in PEERS and not results.us(name, case) for name, case in results.outcomes):
        raise SystemExit("some of this project's own kernels failed")


if __name__ == "__main__":
    main()
