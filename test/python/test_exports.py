"""What front ends exported, against their own results.

FP4_TEST_EXPORTS is a folder of `.mlir` files. Each has an `.npz` with its arguments in order, and
with the front end's result as `expected`.
"""

import os
from pathlib import Path

import fp4
import ml_dtypes
import numpy as np
import pytest
from commands import run
from launches import count_launches

FOLDER = os.environ.get("FP4_TEST_EXPORTS")
if not FOLDER:
    pytest.skip("needs FP4_TEST_EXPORTS, a folder of front ends' exports", allow_module_level=True)


def load(array):
    """NumPy stores bf16 as its bits."""
    return array.view(ml_dtypes.bfloat16) if array.dtype == np.uint16 else array


@pytest.mark.parametrize("path", sorted(Path(FOLDER).glob("*.mlir")), ids=lambda path: path.stem)
def test_export(path):
    source, arrays = path.read_text(), dict(np.load(path.with_suffix(".npz")))
    expected = load(arrays.pop("expected")).astype(np.float64)
    remarks = run("fp4-opt", "--fp4-raise", "-o", os.devnull, stdin=source)
    relaxed = "the option 'relaxed' allows that" in remarks
    tolerance = (2e-2 if "bf16" in source else 1e-5) * abs(expected).max()
    for options in {"target": "cpu"}, {"target": "sm_90", "simulate": True}:
        found = fp4.compile(source, relaxed=relaxed, **options).main(*map(load, arrays.values()))
        np.testing.assert_allclose(found.astype(np.float64), expected, rtol=0, atol=tolerance)
    # Each is one product with what surrounds it, but an MLP has two that follow each other.
    assert count_launches(source, *["--relaxed"] * relaxed) == 1 + ("mlp" in path.stem)
