"""The console scripts. All but the tuner are inside the library."""

import argparse
import ctypes
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._core.library import CompileError, library
from ._tuning.tune import tune


def _run(symbol: str) -> int:
    # Python would hold an interrupt back until the command returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(library[symbol](len(sys.argv), arguments))


def compile_main() -> int:
    return _run("fp4py_compile_main")


def opt_main() -> int:
    return _run("fp4py_opt_main")


def run_main() -> int:
    return _run("fp4py_run_main")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """With status 1, like the other commands. A diagnostic starts with its own location."""
        self.exit(1, f"{message}\n" if "error: " in message else f"{self.prog}: error: {message}\n")


def tune_main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parser = _Parser("fp4-tune", description="Prints the fastest schedule of each product.")
    parser.add_argument("input", nargs="?", default="-", help="IR with static shapes")
    parser.add_argument("--target", help="the chip (default: the best device present)")
    parser.add_argument("--budget", type=float, default=60, help="seconds (default: 60)")
    parser.add_argument("-o", dest="output", type=Path, help="write the IR with its schedules")
    options = parser.parse_args()
    try:
        is_piped = options.input == "-"
        source = sys.stdin.buffer.read() if is_piped else Path(options.input).read_bytes()
        (result,) = tune(source, budget=options.budget, target=options.target)
        print(*result.schedules, sep="\n")
        print(
            f"{result.microseconds:.2f} us a call, the best of {result.candidates} schedules; "
            f"the default takes {result.default_microseconds:.2f} us",
            file=sys.stderr,
        )
        if options.output:
            options.output.write_text(result.source)
    except (CompileError, MemoryError, OSError, RuntimeError, ValueError) as error:
        parser.error(str(error))
    return 0
