"""The console scripts, which run the commands inside the library."""

import ctypes
import os
import signal
import sys

from ._library import library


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
