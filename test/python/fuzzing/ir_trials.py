"""Damaged IR. Each trial says whether its input was accepted."""

import functools
import math
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from commands import ROOT, find
from spellings import random_generic

from .mutations import NUMBERS, mutate_bytes, mutate_text
from .trials import Failure, Trial


def _read_parts(paths: list[Path]) -> list[str]:
    parts = (part for path in sorted(paths) for part in path.read_text().split("// -----"))
    return [re.sub(r"^\s*//.*\n", "", part, flags=re.MULTILINE) for part in parts]


@functools.cache
def read_samples() -> list[str]:
    """The IR of the examples and of the lit tests."""
    return _read_parts([*ROOT.glob("examples/**/*.mlir"), *ROOT.glob("test/**/*.mlir")])


def is_small(source: str) -> bool:
    shapes = re.findall(r"<((?:[\d?]+x)+)", source)
    return all(math.prod(map(int, re.findall(r"\d+", s.replace("?", "64")))) < 3e5 for s in shapes)


def _damage_and_check(t: Trial, source: str) -> bool:
    if t.r.random() < 0.1:
        return t.compile(mutate_bytes(t.r, source.encode()))
    source = mutate_text(t.r, source)
    if not t.compile(source):
        return False
    # The simulator reports the accesses that are the caller's to keep in bounds.
    if is_small(source) and t.target != "cpu":
        t.run("fp4-run", "in.mlir", f"--target={t.target}", "--simulate", "--check")
    return True


def try_ir(t: Trial) -> bool:
    is_sample = t.r.random() < 0.3
    return _damage_and_check(t, t.r.choice(read_samples()) if is_sample else t.draw_program())


def try_raise(t: Trial) -> bool:
    """Products in linalg and TOSA."""
    if t.r.random() < 0.4:
        source = random_generic(np.random.default_rng(t.r.getrandbits(32))).source()
    else:
        paths = [*ROOT.glob("test/Dialect/Raise/*.mlir"), *ROOT.glob("examples/raising/*.mlir")]
        if folder := os.environ.get("FP4_TEST_INPUTS"):
            paths += Path(folder).glob("*.mlir")
        source = t.r.choice(_read_parts(paths))
    if t.r.random() < 0.2:
        return _damage_and_check(t, source)
    return _run_passes(t, mutate_text(t.r, source), ["--fp4-raise"])


def try_schedule(t: Trial) -> bool:
    source = t.draw_program(**{"product/scheduled": True, "epilogue/steps": 0, "deep": False})
    schedule = re.findall(r"schedule\(#fp4.schedule<(.*)>\)", source)[-1]
    if t.r.random() < 0.3:
        return t.compile(source.replace(schedule, mutate_text(t.r, schedule)))
    old = t.r.choice(re.findall(r"\w+ = \d+", schedule))
    name, number = old.split(" = ")
    new = t.r.choice([*NUMBERS, *(int(number) * factor for factor in (2, 3, 4, 8, 16, 32))])
    return t.compile(source.replace(old, f"{name} = {new}"))


def try_bytecode(t: Trial) -> bool:
    t.run("fp4-opt", t.write("text.mlir", t.draw_program()), "--emit-bytecode", "-o", "in.mlirbc")
    damaged = mutate_bytes(t.r, (t.folder / "in.mlirbc").read_bytes())
    if t.r.random() < 0.5:
        return t.run("fp4-opt", t.write("in.mlirbc", damaged), "-o", "out.mlir")[0]
    return t.compile(damaged)


@functools.cache
def list_passes() -> list[str]:
    text = subprocess.check_output([find("fp4-opt"), "--help"], text=True)
    return re.findall(r"^ +(--(?:convert-)?fp4-[\w-]+)", text, re.MULTILINE)


@functools.lru_cache(maxsize=1)
def list_stages(seed: str) -> list[str]:
    """One program after each pass. Ten trials in a row share it."""
    with tempfile.TemporaryDirectory() as folder:
        t = Trial(f"stages {seed}", Path(folder))
        flags = ["--mlir-print-ir-after-all", "--mlir-print-ir-module-scope"]
        flags += ["--mlir-disable-threading", f"--fp4-pipeline=target={t.target}"]
        text = t.run("fp4-opt", t.write("in.mlir", t.draw_program()), *flags)[1]
    return re.split(r"// -----// IR Dump After .*\n", text)[1:] or read_samples()


def try_pass(t: Trial) -> bool:
    """Any pass on the IR of any stage, which is often not its own."""
    source = t.r.choice(read_samples() if t.r.random() < 0.3 else list_stages(t.seed[:-1]))
    if t.r.random() < 0.6:
        source = mutate_text(t.r, source)
    return _run_passes(t, source, t.r.sample(list_passes(), t.r.choice([1, 1, 2])))


def _run_passes(t: Trial, source: str, flags: list[str]) -> bool:
    accepted, text = t.run("fp4-opt", t.write("in.mlir", source), *flags, "-o", "out.mlir")
    if not accepted:
        # A pass that claims success must leave valid IR.
        flags += ["--verify-each=false", "--mlir-print-op-generic"]
        if t.run("fp4-opt", "in.mlir", *flags, "-o", "out.mlir")[0]:
            raise Failure(f"invalid IR\n{text}")
    return accepted
