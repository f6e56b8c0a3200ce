"""Compares random programs with the float64 reference, exactly, and shrinks those that differ.

A program is one function for one device. A case is one call of it, with its own data, dynamic
sizes, strides and alignment. Program I of a seed is the same on every run with the same devices.
"""

import argparse
import collections
import itertools
import os
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import fp4
import numpy as np
from commands import find
from devices import runnable_levels
from fuzzing.builder import CODE, FP8_DTYPES, Builder, Value, unpack
from fuzzing.choices import Choices, shrink
from fuzzing.data import Array
from fuzzing.memory import Placed
from fuzzing.programs import generate
from fuzzing.schedules import REFUSAL
from fuzzing.workers import CrashError, Worker
from reference import FLOAT_DTYPES

SIMULATED = ["sm_80", "sm_89", "sm_90", "sm_90a", "sm_100a", "sm_110a", "sm_120a", "sm_121a"]
SIMULATED += ["gfx942", "gfx950", "gfx1250"]
DEFAULT_DEVICES = [
    "cpu",
    *runnable_levels(),
    *(f"sim:{t}" for t in [*SIMULATED, "sm_90a", "gfx950"]),
]


class Program(NamedTuple):
    seed: str
    device: str
    cases: list[int]
    fixed: dict[str, Any]
    assembles: bool

    @property
    def target(self) -> str:
        return self.device.removeprefix("sim:")

    @property
    def is_simulated(self) -> bool:
        return self.device.startswith("sim:")

    @property
    def is_gpu(self) -> bool:
        return not self.device.startswith("cpu") and not self.is_simulated

    def prepare(self, c: Choices, case: int) -> Builder:
        return generate(c, case, self.target, self.is_simulated)


class Outcome(NamedTuple):
    kind: str
    message: str = ""
    case: int | None = None

    @property
    def is_failure(self) -> bool:
        return self.kind not in ("passed", "refused")

    @property
    def summary(self) -> str:
        """What stays the same while a failure shrinks."""
        first = self.message.strip().partition("\n")[0].rpartition("error: ")[2]
        return f"{self.kind}: {re.split(r'[0-9<]|found', first)[0]}"


def compare(found: Array, expected: Value, index: int) -> None:
    """The sign of a zero is unspecified, and so are the bits of a NaN."""
    wanted = expected.data
    if expected.element == CODE:
        found, wanted = (np.where(codes == 8, 0, codes) for codes in (unpack(found), wanted))
    if dtype := FP8_DTYPES.get(expected.element):
        found, wanted = found.view(dtype), wanted.view(dtype)
    with np.errstate(invalid="ignore"):
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
    wrong = np.argwhere((found != wanted) & ~(np.isnan(found) & np.isnan(wanted)))
    if len(wrong):
        first = tuple(map(int, wrong[0]))
        raise AssertionError(
            f"{len(wrong)} of {wanted.size} values of result {index} differ; "
            f"at {first}, expected {wanted[first]}, found {found[first]}"
        )


def place(c: Choices, case: int, b: Builder, is_gpu: bool) -> tuple[list[Any], list[Placed]]:
    """The arguments, and results that hold a number which a missing write would leave."""
    c = c.within(f"case {case}")
    is_regular = not c.chance("irregular", 0.55)

    def put(name: str, data: Array) -> Placed:
        s = c.within(name)
        return Placed(s, data, is_gpu, is_regular or not s.chance("irregular", 0.5))

    arguments = [
        put(f"argument {index}", value) if isinstance(value, np.ndarray) else value
        for index, value in enumerate(b.arguments)
    ]
    return arguments, [
        arguments[b.updates[index]]
        if index in b.updates and c.chance(f"result {index} in place", 0.6)
        else put(f"result {index}", np.full_like(value.stored, 77))
        for index, value in enumerate(b.results)
    ]


def run_case(function: Any, c: Choices, case: int, b: Builder, is_gpu: bool) -> None:
    arguments, results = place(c, case, b, is_gpu)
    values = [a.array if isinstance(a, Placed) else a for a in arguments]
    function(*values, out=[result.array for result in results])
    for index, (result, expected) in enumerate(zip(results, b.results, strict=True)):
        compare(result.read_result(), expected, index)
    for argument in arguments:
        if isinstance(argument, Placed) and argument not in results:
            argument.check_unchanged()


def assemble(text: str, target: str) -> None:
    """Runs the back end, which the simulator does not."""
    command = [find("fp4-compile"), f"--target={target}", "--emit=binary", "-o", os.devnull]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        raise fp4.CompileError(result.stderr)


def run_program(program: Program) -> Outcome:
    c, text, case = Choices(program.seed, program.fixed), None, None
    try:
        for case in program.cases:
            b = program.prepare(c, case)
            if text is None:
                text = b.text
                function = fp4.compile(text, program.target, simulate=program.is_simulated).f
                if program.assembles:
                    assemble(text, program.target)
            assert b.text == text, "the generator wrote another function for this case"
            run_case(function, c, case, b, program.is_gpu)
    except fp4.CompileError as error:
        is_refusal = "schedule(" in str(text) and REFUSAL.search(str(error))
        return Outcome("refused" if is_refusal else "rejected", str(error), case)
    except AssertionError as error:
        return Outcome("wrong", str(error), case)
    except Exception as error:
        return Outcome("raised", f"{error}\n{traceback.format_exc()}", case)
    return Outcome("passed")


def attempt(worker: Worker, program: Program) -> Outcome:
    try:
        outcome: Outcome = worker.call(run_program, program)
    except CrashError as error:
        return Outcome("crashed", str(error))
    # A fault on the GPU spoils its process.
    if outcome.kind == "raised" and program.is_gpu:
        worker.stop()
    return outcome


def minimize(
    worker: Worker, program: Program, outcome: Outcome, seconds: float
) -> tuple[Program, Outcome]:
    deadline, summary = time.monotonic() + seconds, outcome.summary

    def still_fails(candidate: Program) -> bool:
        nonlocal outcome
        found = attempt(worker, candidate) if time.monotonic() < deadline else Outcome("passed")
        outcome = found if found.summary == summary else outcome
        return found.summary == summary

    cases = program.cases if outcome.case is None else [outcome.case]
    alone = (program._replace(cases=[case]) for case in cases)
    program = next(filter(still_fails, alone), program)

    def list_simpler(fixed: dict[str, Any]) -> dict[str, list[Any]]:
        c = Choices(program.seed, fixed)
        for case in program.cases:
            place(c, case, program.prepare(c, case), is_gpu=False)
        return c.simpler

    fixed = shrink(program.fixed, list_simpler, lambda f: still_fails(program._replace(fixed=f)))
    return program._replace(fixed=fixed), outcome


def save(program: Program, outcome: Outcome, folder: Path) -> Path:
    """Writes the function, with its arguments and expected results as fp4-run reads them."""
    c, case = Choices(program.seed, program.fixed), outcome.case or program.cases[0]
    b = program.prepare(c, case)
    folder /= program.seed
    folder.mkdir(parents=True, exist_ok=True)
    notes = [f"{outcome.kind} on {program.device}: {outcome.message}"]
    for index, argument in enumerate(place(c, case, b, is_gpu=False)[0]):
        if isinstance(argument, Placed):
            array = argument.array
            argument = f"{array.shape}, strides {array.strides}, at {array.ctypes.data % 256}"
        notes.append(f"%arg{index}: {argument}")
    arguments = map(np.asarray, b.arguments, map(FLOAT_DTYPES.get, b.argument_types))
    for name, arrays in ("arg", arguments), ("expected", (r.stored for r in b.results)):
        for index, array in enumerate(arrays):
            is_bf16 = array.dtype.name == "bfloat16"
            np.save(folder / f"{name}{index}.npy", array.view(np.uint16) if is_bf16 else array)
    comments = "".join(f"// {line}\n" for line in "\n".join(notes).splitlines())
    (folder / "case.mlir").write_text(comments + b.text)
    return folder / "case.mlir"


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", default="0")
    add("--cases", type=int, default=1000, help="stop after so many have run")
    add("--seconds", type=float, default=float("inf"), help="start no program after so long")
    add("--jobs", type=int, default=1)
    add(
        "--devices",
        type=lambda text: text.split(","),
        default=DEFAULT_DEVICES,
        help="cpu, cpu:x86-64-v3, a GPU that is present such as sm_90, or sim:gfx950",
    )
    add("--calls", type=int, default=4, help="cases for each program")
    add("--program", type=int, help="run this one alone")
    add("--assemble", action="store_true", help="also make each binary; NVIDIA's needs ptxas")
    add("--shrink-seconds", type=float, default=120, help="for each kind of failure")
    add("--output", type=Path, default=Path("build/differential"), help="for failures")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> int:
    options = parse_options(arguments)
    # Programs seldom repeat, and each worker has one processor.
    for name, value in ("FP4_CACHE_DIR", ""), ("OMP_NUM_THREADS", "1"), ("FP4_NUM_THREADS", "2"):
        os.environ.setdefault(name, value)
    start, lock, stop = time.monotonic(), threading.Lock(), threading.Event()
    indices = itertools.count() if options.program is None else iter([options.program])
    counts: dict[str, collections.Counter[str]] = {
        d: collections.Counter() for d in options.devices
    }
    summaries: set[str] = set()

    def total(kind: str) -> int:
        return sum(count[kind] for count in counts.values())

    def take_program() -> Program | None:
        index = next(indices, None)
        is_done = (total("passed") + total("failed")) * options.calls >= options.cases
        if index is None or is_done or stop.is_set() or time.monotonic() - start > options.seconds:
            return None
        device = options.devices[index % len(options.devices)]
        cases = list(range(options.calls))
        return Program(f"{options.seed}-{index}", device, cases, {}, options.assemble)

    def work(_: int) -> None:
        worker = Worker(seconds=120)
        while program := take_program():
            outcome = attempt(worker, program)
            with lock:
                counts[program.device]["failed" if outcome.is_failure else outcome.kind] += 1
                is_new = outcome.summary not in summaries or outcome.kind in ("wrong", "crashed")
                summaries.add(outcome.summary)
            if outcome.is_failure:
                program, outcome = minimize(
                    worker, program, outcome, options.shrink_seconds * is_new
                )
                path, line = save(program, outcome, options.output), outcome.message.split("\n")[0]
                print(f"{path}: {outcome.kind} on {program.device}: {line}", flush=True)
        worker.stop()

    with ThreadPoolExecutor(options.jobs) as pool:
        try:
            list(pool.map(work, range(options.jobs)))
        except KeyboardInterrupt:
            stop.set()
    for device, count in [*counts.items(), ("all", sum(counts.values(), collections.Counter()))]:
        print(
            f"{device}: {count['passed'] * options.calls} cases of {count['passed']} programs "
            f"passed; {count['refused']} schedules refused; {count['failed']} programs failed"
        )
    return int(total("failed") > 0 or total("passed") == 0)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
