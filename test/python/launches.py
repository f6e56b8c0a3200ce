"""Counts the kernels that a call launches, from the kernel ABI."""

import json
import math
import runpy

from commands import ROOT, run

LAUNCHER = runpy.run_path(str(ROOT / "examples/own-launcher/launch.py"))
OPERATORS = LAUNCHER["SIGNED"] | LAUNCHER["UNSIGNED"]


def count_launches(source, *flags, padded=()):
    """Of a static function, on aligned buffers. Those `padded` have gaps along dimension 0."""
    text = run("fp4-compile", "--target=sm_90", "--emit=abi", *flags, stdin=source)
    (function,) = json.loads(text)["functions"].values()

    def evaluate(expression):
        if isinstance(expression, int):
            return expression
        name, *operands = expression
        if name in ("address", "workspace"):
            return 256
        if name == "value":
            return evaluate(function["values"][operands[0]])
        if name in ("size", "stride"):
            buffer, dim = operands
            sizes = function["buffers"][buffer]["sizes"]
            gaps = 2 if buffer in padded and dim == 0 else 1
            return sizes[dim] if name == "size" else gaps * math.prod(sizes[dim + 1 :])
        return int(OPERATORS[name](*map(evaluate, operands)))

    return sum(bool(evaluate(launch["when"])) for launch in function["launches"])
