"""Feeds damaged input to the commands, which must succeed or give a diagnostic.

A crash, a hang, a sanitizer's report and a wrong answer are failures. FP4_BUILD_DIR names the
build, which may be that of scripts/sanitize.
"""

import argparse
import collections
import math
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from fuzzing.file_trials import try_cache, try_checkpoint, try_npy
from fuzzing.ir_trials import try_bytecode, try_ir, try_pass, try_raise, try_schedule
from fuzzing.trials import Failure, Trial

KINDS = {
    "ir": try_ir,
    "raise": try_raise,
    "schedule": try_schedule,
    "bytecode": try_bytecode,
    "pass": try_pass,
    "npy": try_npy,
    "checkpoint": try_checkpoint,
    "cache": try_cache,
}


def summarize(report: str) -> str:
    """The same for most failures of one cause."""
    report = "\n".join(line[:400] for line in report.splitlines())
    frames = re.findall(r"#\d+ 0x\w+ (?:in )?(.*(?:fp4|FP4).*)", report)
    lines = re.findall(r"(?m)^.*(?:Assertion|LLVM ERROR|error:).*", report)
    text = " ".join([report.split("\n")[0], *lines[:1], *frames[:1]])
    return re.sub(r"0x\w+|\d+|'\S*<.*>'", "#", text)[:300]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=list(KINDS))
    parser.add_argument("--seed", default="0")
    parser.add_argument("--cases", type=int, default=200, help="of each kind")
    parser.add_argument("--seconds", type=float, default=math.inf, help="for each kind")
    parser.add_argument("--output", type=Path, default=Path("build/mutate"), help="for failures")
    options = parser.parse_args(arguments)

    summaries = set()
    for kind in options.kinds:
        counts, start = collections.Counter(), time.monotonic()
        for index in range(options.cases):
            if time.monotonic() - start > options.seconds:
                break
            name = f"{kind}-{options.seed}-{index}"
            with tempfile.TemporaryDirectory() as folder:
                trial = Trial(name, Path(folder))
                try:
                    counts["accepted" if KINDS[kind](trial) else "refused"] += 1
                except Failure as failure:
                    counts["failed"] += 1
                    trial.write("report", str(failure))
                    shutil.copytree(folder, options.output / name, dirs_exist_ok=True)
                    if (summary := summarize(str(failure))) not in summaries:
                        print(f"{options.output / name}: {summary}", flush=True)
                    summaries.add(summary)
        outcomes = (f"{counts[outcome]} {outcome}" for outcome in ("accepted", "refused", "failed"))
        print(f"{kind}: {', '.join(outcomes)}", flush=True)
    return int(bool(summaries))


if __name__ == "__main__":
    sys.exit(main())
