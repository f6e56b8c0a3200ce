"""Checks that a front end's export is raised, and gives the framework's own result."""

import inspect
import runpy
from collections.abc import Callable
from typing import NamedTuple

import fp4
import ml_dtypes
import numpy as np
import pytest
from commands import ROOT, run
from launches import count_launches

E, M, K, N = 4, 24, 128, 3
VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


class Model(NamedTuple):
    function: Callable
    """Its parameters name their data, as in `draw`."""
    relaxed: bool = False
    """Whether it is raised only with that option."""
    reason: str | None = None
    """Why it is not raised at all."""
    launches: int | None = 1
    """None if it has other work than the product and its epilogue."""


def draw(name, rng):
    """A leading `e_` adds a dimension of experts."""
    lead, name = ((E,), name[2:]) if name.startswith("e_") else ((), name)

    def floats(*shape):
        return rng.standard_normal(shape).astype(np.float32)

    def positive(*shape):
        return rng.uniform(0.5, 2, (*lead, *shape)).astype(np.float32)

    return {
        "w": lambda: (2 * floats(*lead, M, K)).astype(ml_dtypes.float4_e2m1fn),
        "packed": lambda: rng.integers(0, 256, (*lead, M, K // 2), np.uint8),
        "e4m3": lambda: positive(M, K // 16).astype(ml_dtypes.float8_e4m3fn),
        "e4m3_bytes": lambda: rng.integers(0x30, 0x40, (*lead, M, K // 16), np.uint8),
        "e8m0": lambda: positive(M, K // 32).astype(ml_dtypes.float8_e8m0fnu),
        "exponents": lambda: rng.integers(124, 130, (*lead, M, K // 32), np.uint8),
        "wide_scales": lambda: positive(M, K // 16),
        "g": positive,
        "rows": lambda: positive(M),
        "columns": lambda: positive(K),
        "groups": lambda: positive(N, K // 64),
        "x": lambda: floats(N, K),
        "x1": lambda: floats(K),
        "bsk": lambda: floats(2, N, K),
        "x16": lambda: floats(N, K).astype(ml_dtypes.bfloat16),
        "x8": lambda: floats(N, K).astype(ml_dtypes.float8_e4m3fn),
        "ids": lambda: np.array([2, -1, 0], np.int64),
        "top2": lambda: rng.integers(0, E, (N, 2), np.int32),
    }[name]()


def scaled(values, scales):
    """Works in both frameworks."""
    return (values.reshape(*scales.shape, -1) * scales[..., None]).reshape(values.shape)


def load_example(name):
    return runpy.run_path(str(ROOT / f"examples/frontends/{name}.py"))


def check(model, export, rng):
    names = inspect.signature(model.function).parameters
    source, arguments, expected = export(model.function, [draw(n, rng) for n in names])
    remarks = run("fp4-opt", "--fp4-raise", "-o", "-", stdin=source)
    if model.reason:
        assert model.reason in remarks
        assert "relaxed" not in remarks
        with pytest.raises(fp4.CompileError, match="not raised"):
            fp4.compile(source, relaxed=True)
        return

    assert ("the option 'relaxed' allows that" in remarks) == model.relaxed
    assert ("fp4.scaled_matvec" in remarks) != model.relaxed
    # A framework's own 16-bit roundings are the only difference that may show.
    tolerance = (2e-2 if "bf16" in source else 1e-5) * np.abs(expected.astype(np.float64)).max()
    for options in {"target": "cpu"}, {"target": "sm_90", "simulate": True}:
        found = fp4.compile(source, relaxed=model.relaxed, **options).main(*arguments)
        np.testing.assert_allclose(
            found.astype(np.float64), expected.astype(np.float64), rtol=0, atol=tolerance
        )
    if model.launches:
        assert count_launches(source, *["--relaxed"] * model.relaxed) == model.launches
    assert "check passed" in run("fp4-run", "--check", *["--relaxed"] * model.relaxed, stdin=source)
