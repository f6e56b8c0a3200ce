"""Compiles GPU MODE's amd-mxfp4-mm shapes for gfx950, and reports what the kernels use.

Needs no GPU, and times nothing.
"""

import argparse
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

SHAPES = (
    (4, 2880, 512),
    (16, 2112, 7168),
    (32, 4096, 512),
    (32, 2880, 512),
    (64, 7168, 2048),
    (256, 3072, 1536),
)


def source(n: int, m: int, k: int) -> str:
    """bf16 vectors, quantized by the even rule, times a matrix in AITER's layouts."""
    padded = -(-m // 256) * 256 * -(-k // 256) * 8
    codes, scales = f"tensor<{m * k}xf4E2M1FN>", f"tensor<{padded}xf8E8M0FNU>"
    a, sa = f"tensor<{m}x{k}xf4E2M1FN>", f"tensor<{m}x{k // 32}xf8E8M0FNU>"
    q, sq = f"tensor<{n}x{k}xf4E2M1FN>", f"tensor<{n}x{k // 32}xf8E8M0FNU>"
    x, sums, y = f"tensor<{n}x{k}xbf16>", f"tensor<{n}x{m}xf32>", f"tensor<{n}x{m}xbf16>"
    return f"""
    func.func @f(%codes: {codes}, %scales: {scales}, %x: {x}) -> {y} {{
      %a = fp4.unswizzle %codes layout(aiter_codes) : {codes} to {a}
      %sa = fp4.unswizzle %scales layout(aiter_scales) : {scales} to {sa}
      %q, %sq = fp4.quantize %x rule(even) : {x} to {q}, {sq}
      %zero = arith.constant dense<0.0> : {sums}
      %sums = fp4.scaled_matvec matrix(%a, %sa : {a}, {sa}) vector(%q, %sq : {q}, {sq})
          outs(%zero : {sums}) -> {sums}
      %y = arith.truncf %sums : {sums} to {y}
      return %y : {y}
    }}"""


class Report(NamedTuple):
    """Of the kernel for aligned buffers."""

    launches: int
    workgroups: int
    threads: int
    assembly: str

    def get(self, comment: str) -> int:
        return int(re.findall(rf"; {comment}: (\d+)", self.assembly)[0])


def report(tools: Path, text: str) -> Report:
    def run(tool: str, flag: str) -> str:
        return subprocess.check_output([tools / tool, flag], input=text, text=True)

    kernels = run("fp4-opt", "--fp4-kernel-pipeline=target=gfx950")
    launches = re.findall(
        r"launch_func +@kernels::@(\w+) blocks in \(%c(\d+).* threads in \(%c(\d+)", kernels
    )
    assembly = run("fp4-compile", "--target=gfx950").split("\nfp4_f:")[1].split("; Occupancy: ")
    # One launch is that of the copy for unaligned buffers.
    return Report(
        len(launches) - 1,
        int(launches[0][1]),
        int(launches[0][2]),
        f"{assembly[0]}; Occupancy: {assembly[1][:2]}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default=Path(__file__).parents[1] / "build/bin")
    tools = parser.parse_args().tools
    print(
        "| N, M, K | Launches | Workgroups | Threads | VGPRs | SGPRs | LDS bytes | Waves a SIMD |"
    )
    print("|---" * 8 + "|")
    for shape in SHAPES:
        kernel = report(tools, source(*shape))
        usage = map(kernel.get, ("TotalNumVgprs", "TotalNumSgprs", "LDSByteSize", "Occupancy"))
        print(f"| {', '.join(map(str, shape))} | {' | '.join(map(str, (*kernel[:3], *usage)))} |")


if __name__ == "__main__":
    main()
