"""Counts what gfx950 and gfx942 kernels execute, keep in flight and wait for.

Needs no GPU, and times nothing. It follows the wavefronts of each launch's first workgroup.
"""

import argparse
import json
import math
import operator
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import amd_contest
from amd_trace import LANES, LINE, Trace, Wavefront

COMPUTE_UNITS = {"gfx950": 256, "gfx942": 304}
LAYERS = ((4096, 14336), (7168, 16384), (28672, 4096), (4096, 4096))
FORMATS = {"NVFP4": (16, "f8E4M3FN"), "MXFP4": (32, "f8E8M0FNU")}
VECTORS = ("bf16", "f16", "FP4")
MEMORY_COUNTS = ("KiB in flight", "Lines", "`vmcnt(0)`")
RINGS = {
    "`float_dot`": "atom = <float_dot, lanes = 1 x 64>, rows = 32, k_subgroups = 7, "
    "step_rows = 4, step_k = 2048",
    "`scaled_mfma`": "atom = <scaled_mfma, lanes = 16 x 4>, vectors = 16, rows = 32, "
    "k_subgroups = 8, step_rows = 32, step_k = 256",
    "`share_vectors`": "atom = <scaled_mfma, lanes = 16 x 4>, vectors = 16, rows = 256, "
    "row_subgroups = 8, step_rows = 32, step_k = 256, epilogue_in_registers = true, "
    "share_vectors = true",
}
"""Schedules to count with `prefetch_to_shared`."""
OPERATORS: dict[str, Any] = {
    "addi": operator.add,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "eq": operator.eq,
    "select": lambda condition, first, second: first if condition else second,
}
SPACING = 1 << 36
"""Between the addresses that stand for the buffers. The matrix's codes come first."""


def layer_source(m: int, k: int, format: str, vector: str, schedule: str = "") -> str:
    """A plain layer with one vector."""
    block, scale = FORMATS[format]
    a, sa = f"tensor<{m}x{k}xf4E2M1FN>", f"tensor<{m}x{k // block}x{scale}>"
    x = {"%x": f"tensor<{k}x{vector}>"}
    if vector == "FP4":
        x = {"%x": f"tensor<{k}xf4E2M1FN>", "%sx": f"tensor<{k // block}x{scale}>"}
    sums, y = f"tensor<{m}xf32>", f"tensor<{m}xbf16>"
    return f"""
    func.func @f(%a: {a}, %sa: {sa}, {", ".join(map(": ".join, x.items()))}) -> {y} {{
      %zero = arith.constant dense<0.0> : {sums}
      %sums = fp4.scaled_matvec matrix(%a, %sa : {a}, {sa})
          vector({", ".join(x)} : {", ".join(x.values())}) outs(%zero : {sums})
          {schedule and f"schedule(#fp4.schedule<{schedule}>)"} -> {sums}
      %y = arith.truncf %sums : {sums} to {y}
      return %y : {y}
    }}"""


def ring_source(name: str) -> str:
    schedule = f"{RINGS[name]}, prefetch = 3, prefetch_to_shared = true"
    return layer_source(8192, 14336, "MXFP4", "FP4", schedule)


class Launch(NamedTuple):
    workgroups: int
    assembly: str
    traces: list[Trace]

    def get(self, comment: str) -> int:
        return int(re.findall(rf"; {comment}: (\d+)", self.assembly)[0])

    def total(self, count: str) -> int:
        return sum(getattr(trace, count) for trace in self.traces)


class Counts(NamedTuple):
    """Of a call on dense, aligned buffers. The first launch is the product."""

    target: str
    launches: list[Launch]
    workspaces: int

    def instructions(self) -> float:
        """For each 16 bytes of codes that a lane loads, from the kernel's start to its end."""
        product = self.launches[0]
        return product.total("instructions") / (product.total("codes") / (16 * LANES))

    def kib_in_flight(self) -> float:
        """In a compute unit that has work, if all its wavefronts are at their lowest."""
        product = self.launches[0]
        fitting = 4 * product.get("Occupancy") // len(product.traces)
        resident = min(max(product.workgroups // COMPUTE_UNITS[self.target], 1), fitting)
        return resident * sum(trace.least_in_flight() for trace in product.traces) / 1024

    def share_of_lines(self) -> float:
        """How much a load of codes takes of the lines that it touches."""
        return self.launches[0].total("codes") / (LINE * self.launches[0].total("lines"))

    def drains(self) -> int:
        """Waits for vmcnt(0) in the steady state."""
        return sum(w.pending == 0 for t in self.launches[0].traces for w in t.steady_waits())

    def wavefronts(self) -> int:
        return self.launches[0].workgroups * len(self.launches[0].traces)

    def serial_waits(self) -> int:
        return sum(max(t.serial_waits for t in launch.traces) for launch in self.launches)


def evaluate(function: dict[str, Any], expression: Any) -> Any:
    match expression:
        case ["value", index]:
            return evaluate(function, function["values"][index])
        case ["address", index]:
            return SPACING * (index + 1)
        case ["workspace", index]:
            return SPACING * (index + 1 + len(function["buffers"]))
        case ["stride", index, dim]:
            return math.prod(function["buffers"][index]["sizes"][dim + 1 :])
        case [name, *operands]:
            return OPERATORS[name](*(evaluate(function, operand) for operand in operands))
    return expression


def count(tools: Path, source: str, target: str) -> Counts:
    def emit(what: str) -> str:
        command = [str(tools / "fp4-compile"), f"--target={target}", f"--emit={what}"]
        return subprocess.check_output(command, input=source, text=True)

    function, listing = json.loads(emit("abi"))["functions"]["f"], emit("asm")
    launches = []
    for launch in function["launches"]:
        if not evaluate(function, launch["when"]):
            continue
        assembly = re.findall(rf"(?s)\n{launch['kernel']}:(.*?; Occupancy: \d+)", listing)[0]
        arguments = [evaluate(function, argument["value"]) for argument in launch["arguments"]]
        traces = [
            Wavefront(arguments, range(SPACING, 2 * SPACING), 0, index).run(assembly)
            for index in range(launch["block"] // LANES)
        ]
        launches.append(Launch(launch["grid"], assembly, traces))
    return Counts(target, launches, len(function["workspaces"]))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def format_memory_counts(kernels: list[Counts]) -> tuple[str, str, str]:
    """The worst of each."""
    return (
        f"{min(map(Counts.kib_in_flight, kernels)):.0f}",
        f"{min(map(Counts.share_of_lines, kernels)):.0%}",
        f"{max(map(Counts.drains, kernels))}",
    )


def print_layers(tools: Path) -> None:
    pairs = [(format, vector) for format in FORMATS for vector in VECTORS]
    names = [f"{format} x {vector}" for format, vector in pairs]
    print_header("Chip", "M, K", *names, *MEMORY_COUNTS, "Launches", "Workspaces")
    for target in COMPUTE_UNITS:
        for m, k in LAYERS:
            row = [count(tools, layer_source(m, k, *pair), target) for pair in pairs]
            print_row(
                target,
                f"{m}, {k}",
                *(f"{counts.instructions():.0f}" for counts in row),
                *format_memory_counts(row),
                max(len(counts.launches) for counts in row),
                max(counts.workspaces for counts in row),
            )


def print_rings(tools: Path) -> None:
    print_header("Schedule", *MEMORY_COUNTS)
    for name in RINGS:
        print_row(name, *format_memory_counts([count(tools, ring_source(name), "gfx950")]))


def print_contest(tools: Path) -> None:
    names = ("Wavefronts", "The entry's", "Waits in series", "The entry's")
    print_header("N, M, K", "Launches", *names, "VGPRs", "LDS bytes")
    for shape, (wavefronts, waits) in amd_contest.SHAPES.items():
        counts = count(tools, amd_contest.source(*shape), "gfx950")
        print_row(
            ", ".join(map(str, shape)),
            len(counts.launches),
            *(counts.wavefronts(), wavefronts, counts.serial_waits(), waits),
            *map(counts.launches[0].get, ("TotalNumVgprs", "LDSByteSize")),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default=Path(__file__).parents[1] / "build/bin")
    tools = parser.parse_args().tools
    print_layers(tools)
    print()
    print_rings(tools)
    print()
    print_contest(tools)


if __name__ == "__main__":
    main()
