"""Times this compiler, the floor and other libraries on an NVIDIA GPU, with cold caches.

Every result is checked against float64 before it is timed. Prints Markdown tables, and writes them
with the JSON, the plot and the compilers' log. Needs PyTorch and nvcc, and for the other libraries
and the plot: pip install -r benchmarks/requirements.txt
"""

import argparse
import concurrent.futures
import contextlib
import importlib.metadata
import itertools
import multiprocessing
import os
import random
import shlex
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import worker
from cases import BLOCKS, HELD_OUT, SUITES, Case, cases_of
from report import report
from results import BF16, FLOOR, HUMMING, OURS, PEERS, TUNED, Results, timed_as

_PACKAGES = ("fp4-mlir", "torch", "triton", "humming-kernels", "gemlite")
_SUITE_PEERS = {"decode": PEERS, "sweep": (HUMMING, BF16), "experts": (HUMMING, BF16)}
_START = time.monotonic()


def _say(text: str) -> None:
    print(f"[{time.monotonic() - _START:4.0f} s] {text}", file=sys.stderr, flush=True)


def _versions() -> dict[str, str]:
    versions = {"CUDA": str(torch.version.cuda)}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions


def _plan(suites: list[str], options: argparse.Namespace) -> dict[str, list[Case]]:
    """Each contender's cases."""
    plan: dict[str, dict[Case, None]] = {}
    for suite in suites:
        cases = cases_of(suite, options.seed)
        if suite in ("sweep", "drawn", "experts"):
            cases = [case for case in cases if case.format in options.formats]
            cases = [case for case in cases if not options.vectors or case.n in options.vectors]
        floor = [] if suite == "costs" else [FLOOR]
        peers = [peer for peer in _SUITE_PEERS.get(suite, ()) if peer in options.peers]
        for contender, case in itertools.product([OURS, *floor, *peers], cases):
            plan.setdefault(contender, {})[timed_as(contender, case)] = None
    return {contender: list(cases) for contender, cases in plan.items()}


class _Run:
    """Each contender is timed in a process of its own, so that a crash takes no other with it."""

    def __init__(self, results: Results, folder: Path, rounds: int) -> None:
        self._results, self._folder, self._rounds = results, folder, rounds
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
            outcomes = process.submit(worker.measure, contender, cases, self._rounds).result()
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
    narrows = "narrows sweep, drawn and experts"
    parser.add_argument("--formats", choices=BLOCKS, nargs="+", default=BLOCKS, help=narrows)
    parser.add_argument("--vectors", type=int, nargs="+", metavar="N", help=narrows)
    parser.add_argument(
        "--seed", type=int, default=random.randrange(1 << 30), help="of drawn (default: a new one)"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="a time is the median of so many (default: 3)"
    )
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
    if options.rounds < 1:
        parser.error(f"expected at least one round, found {options.rounds}")
    return options


def main() -> None:
    options = _parse_arguments()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs an NVIDIA GPU")
    suites = list(dict.fromkeys(options.suite or (name for name in SUITES if name != "held_out")))
    if not (plan := _plan(suites, options)):
        raise SystemExit("expected --formats and --vectors to keep a case, found none")
    command = shlex.join(["python", *sys.argv])
    results = Results(torch.cuda.get_device_name(), _versions(), command, suites, options.seed)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "log.txt").write_text("")
    # The user's tuned schedules must not pass for defaults, nor this run's replace them.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FP4_CACHE_DIR"] = cache
        run = _Run(results, options.out, options.rounds)
        run.time_defaults(plan)
        if "held_out" in suites:
            run.time_tuned(list(HELD_OUT), options.budget)
    report(results, options.out)
    _say(f"wrote {options.out}")
    if any(name not in PEERS and not results.us(name, case) for name, case in results.outcomes):
        raise SystemExit("some of this project's own kernels failed")


if __name__ == "__main__":
    main()
