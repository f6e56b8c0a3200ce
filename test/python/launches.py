"""Counts a call's kernels and its workspace, from the kernel ABI."""

import json
import math
import runpy

from commands import ROOT, run

LAUNCHER = runpy.run_path(str(ROOT / "examples/own-launcher/launch.py"))
OPERATORS = LAUNCHER["SIGNED"] | LAUNCHER["UNSIGNED"]


def describe_call(source, *flags, target="sm_90", entry=None, padded=(), same=None):
    """The function's ABI, and what evaluates it on aligned buffers whose dynamic extents are 100.

    Those `padded` have gaps along dimension 0. `same` maps results to arguments that they update.
    """
    text = run("fp4-compile", f"--target={target}", "--emit=abi", *flags, stdin=source)
    functions = json.loads(text)["functions"]
    (function,) = [functions[entry]] if entry else functions.values()

    def evaluate(expression):
        if isinstance(expression, int):
            return expression
        name, *operands = expression
        if name == "address":
            return (1 + (same or {}).get(operands[0], operands[0])) << 32
        if name == "workspace":
            return 256
        if name == "value":
            return evaluate(function["values"][operands[0]])
        if name in ("size", "stride"):
            buffer, dim = operands
            sizes = [n if isinstance(n, int) else 100 for n in function["buffers"][buffer]["sizes"]]
            gaps = 2 if buffer in padded and dim == 0 else 1
            return sizes[dim] if name == "size" else gaps * math.prod(sizes[dim + 1 :])
        return int(OPERATORS[name](*map(evaluate, operands)))

    return function, evaluate


def count_launches(source, *flags, **options):
    function, evaluate = describe_call(source, *flags, **options)
    return sum(bool(evaluate(launch["when"])) for launch in function["launches"])


def count_workspace_bytes(source, **options):
    function, evaluate = describe_call(source, **options)
    return sum(evaluate(each["bytes"]) for each in function["workspaces"] if evaluate(each["when"]))
