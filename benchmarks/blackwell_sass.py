"""Counts sm_100a instructions in the steady-state loop, for each 16 bytes of matrix.

Needs ptxas and cuobjdump, but no GPU.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

SHAPES = ((7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4))


def source(m: int, k: int, batches: int) -> str:
    a, sa = f"tensor<{batches}x{m}x{k}xf4E2M1FN>", f"tensor<{batches}x{m}x{k // 16}xf8E4M3FN>"
    x, sx = f"tensor<{batches}x{k}xf4E2M1FN>", f"tensor<{batches}x{k // 16}xf8E4M3FN>"
    sums, y = f"tensor<{batches}x{m}xf32>", f"tensor<{batches}x{m}xf16>"
    return f"""
    func.func @f(%a: {a}, %sa: {sa}, %x: {x}, %sx: {sx}) -> {y} {{
      %zero = arith.constant dense<0.0> : {sums}
      %sums = fp4.scaled_matvec matrix(%a, %sa : {a}, {sa}) vector(%x, %sx : {x}, {sx})
          outs(%zero : {sums}) -> {sums}
      %y = arith.truncf %sums : {sums} to {y}
      return %y : {y}
    }}"""


def disassemble(tools: Path, text: str) -> dict[int, str]:
    """The instructions of the kernel for dense, aligned buffers, by address."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        flags = ["--target=sm_100a", "--emit=binary", "-o", cubin.name]
        subprocess.run([str(tools / "fp4-compile"), *flags], input=text, text=True, check=True)
        listing = subprocess.check_output(
            ["cuobjdump", "-sass", "-fun", "fp4_f", cubin.name], text=True
        )
    return {int(at, 16): line for at, line in re.findall(r"/\*([0-9a-f]{4})\*/ +(.*?) *;", listing)}


def main_loop(code: dict[int, str]) -> list[str]:
    """The longest stretch that a branch repeats."""
    branches = ((at, re.search(r"BRA.* 0x([0-9a-f]+)", line)) for at, line in code.items())
    loops = [(int(branch[1], 16), at) for at, branch in branches if branch]
    bodies = [[line for at, line in code.items() if first <= at <= last] for first, last in loops]
    return max((body for body in bodies if not any("EXIT" in line for line in body)), key=len)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default=Path(__file__).parents[1] / "build/bin")
    tools = parser.parse_args().tools
    if not shutil.which("cuobjdump"):
        raise SystemExit("expected CUDA's cuobjdump on the PATH, found none")
    print("| M, K, L | Instructions | Conversions | Spills |\n|---|---|---|---|")
    for shape in SHAPES:
        code = disassemble(tools, source(*shape))
        loop = main_loop(code)
        chunks = sum(bool(re.search(r"LDG\S*\.128", line)) for line in loop)
        conversions = sum("F2FP" in line for line in loop)
        spills = sum(bool(re.search(r"\b(STL|LDL)", line)) for line in code.values())
        name = ", ".join(map(str, shape))
        print(f"| {name} | {len(loop) / chunks:.1f} | {conversions / chunks:.1f} | {spills} |")


if __name__ == "__main__":
    main()
