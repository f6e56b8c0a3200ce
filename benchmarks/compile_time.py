"""Prints the processor time and the peak memory of compiling, against extents and ops."""

import argparse
import os
import subprocess


def layers(count: int, size: int, steps: int) -> str:
    """A chain of `count` square products, each with an epilogue of `steps` pairs of ops."""
    codes, scales = f"tensor<{size}x{size}xf4E2M1FN>", f"tensor<{size}x{size // 16}xf8E4M3FN>"
    narrow, wide = f"tensor<{size}xbf16>", f"tensor<{size}xf32>"
    arguments = [f"%x0: {narrow}", f"%bias: {wide}"]
    lines = []
    for n in range(count):
        arguments.append(f"%a{n}: {codes}, %sa{n}: {scales}")
        lines.append(
            f"%y{n}_0 = fp4.scaled_matvec matrix(%a{n}, %sa{n} : {codes}, {scales}) "
            f"vector(%x{n} : {narrow}) outs(%bias : {wide}) -> {wide}"
        )
        for step in range(steps):
            lines.append(f"%t{n}_{step} = arith.mulf %y{n}_{step}, %bias : {wide}")
            lines.append(f"%y{n}_{step + 1} = arith.addf %t{n}_{step}, %bias : {wide}")
        lines.append(f"%x{n + 1} = arith.truncf %y{n}_{steps} : {wide} to {narrow}")
    lines.append(f"return %x{count} : {narrow}")
    return f"func.func @f({', '.join(arguments)}) -> {narrow} {{\n" + "\n".join(lines) + "\n}"


def dynamic_rows(steps: int) -> str:
    source = layers(1, 4096, steps).replace("<4096x", "<?x")
    return source.replace("%x0: tensor<?x", "%x0: tensor<4096x").replace(
        "%x0 : tensor<?x", "%x0 : tensor<4096x"
    )


def functions(count: int) -> str:
    return "\n".join(layers(1, 4096, 1).replace("@f", f"@f{n}") for n in range(count))


def measure(compiler: str, source: str, target: str) -> str:
    command = [compiler, f"--target={target}", "-o", os.devnull]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        assert process.stdin
        process.stdin.write(source)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{compiler} failed")
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="build/bin/fp4-compile")
    parser.add_argument("--targets", nargs="+", default=["cpu", "sm_90"])
    options = parser.parse_args()
    sources = {f"One product, M = K = {n}": layers(1, n, 1) for n in (4096, 40960, 1 << 24)}
    sources |= {f"A chain of {n} products": layers(n, 4096, 1) for n in (10, 100)}
    sources |= {f"An epilogue of {2 * n} ops": layers(1, 4096, n) for n in (10, 100, 1000, 10000)}
    sources |= {f"The same with dynamic M, {2 * n} ops": dynamic_rows(n) for n in (1000, 10000)}
    sources |= {f"{n} functions": functions(n) for n in (10, 100)}
    for name, source in sources.items():
        cells = [measure(options.compiler, source, target) for target in options.targets]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
