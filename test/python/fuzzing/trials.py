"""One damaged input, and the commands that get it."""

import os
import random
import re
import resource
import shlex
import subprocess
from pathlib import Path

from commands import find

from .choices import Choices
from .programs import generate

TARGETS = ["cpu", "sm_80", "sm_90", "sm_100a", "sm_120a", "gfx942", "gfx950", "gfx1250"]
SECONDS, BYTES = 60, 4 << 30


class Failure(Exception):
    pass


class Trial:
    """One damaged input, in a folder of its own."""

    def __init__(self, seed: str, folder: Path) -> None:
        self.seed, self.r, self.folder = seed, random.Random(seed), folder
        self.target = self.r.choice(TARGETS)

    def write(self, name: str, data: str | bytes) -> str:
        (self.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return name

    def run(self, name: str, *arguments: str) -> tuple[bool, str]:
        """Whether the command accepted its input, and what it said."""
        self.write("command", shlex.join([name, *arguments]) + "\n")
        result = subprocess.run(
            [find(name), *arguments],
            cwd=self.folder,
            capture_output=True,
            env=os.environ | {"LSAN_OPTIONS": "detect_leaks=1"},
            preexec_fn=_limit_command,
        )
        text = result.stderr.decode(errors="replace")
        has_report = re.search(r"Sanitizer|runtime error:|^LLVM ERROR", text, re.MULTILINE)
        if re.search("FP4_PARSE_IN_PROCESS", text):
            # The process that screens the input has died, which is a fault only in our dialect.
            has_report = re.search(r"#\d+ .*(/lib/Dialect/|/include/fp4/|fp4::\w+::verify)", text)
        if has_report or (result.returncode and (result.returncode != 1 or "error" not in text)):
            raise Failure(f"status {result.returncode}\n{text[:20000]}")
        return result.returncode == 0, text

    def draw_program(self, **fixed: object) -> str:
        fixed |= {"profile": "small", "allows constants": False}
        return generate(Choices(str(self.r.random()), fixed), 0, self.target, True).text

    def compile(self, source: str | bytes) -> bool:
        self.write("in.mlir", source)
        return self.run("fp4-compile", "in.mlir", f"--target={self.target}", "--emit=object")[0]


def set_limits() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # AddressSanitizer reserves terabytes, and has a limit of its own.
    if "ASAN_OPTIONS" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))


def _limit_command() -> None:
    set_limits()
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
