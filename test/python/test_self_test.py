"""fp4-run --self-test."""

import platform
import sys
from pathlib import Path

import pytest
from commands import run
from fp4._core.library import library
from fuzzing.schedules import ATOMS


def read_table(report):
    rows = [line.strip("|").split("|") for line in report.splitlines() if line.startswith("|")]
    names, _, *cases = ([cell.strip() for cell in row] for row in rows)
    return [dict(zip(names, case, strict=True)) for case in cases]


def check_report(report, target):
    """The table, if it has passed every atom of `target` on every kind of vector."""
    table = read_table(report)
    assert f"All {len(table)} cases passed" in report
    assert all(case["Result"] == "ok" and 0 <= float(case["Error"]) <= 1 for case in table)
    assert any(float(case["Error"]) > 0 for case in table)
    assert {(case["Atom"], case["Vectors"].lower()) for case in table} >= {
        (name, vector)
        for name, atom in ATOMS.items()
        if target.startswith(atom.targets)
        for vector in atom.vectors
    }
    return table


@pytest.mark.parametrize("target", ["gfx950", "gfx1250", "sm_120a"])
def test_in_the_simulator(target):
    report = run("fp4-run", "--self-test", f"--target={target}", "--simulate")
    assert f"for {target} on the simulator" in report
    assert not any(case["GB/s"] for case in check_report(report, target))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="edits x86-64 code")
def test_a_broken_atom_fails(tmp_path):
    """In a copy of the library, the table of `integer_dot` gives the code for 6 the value 5."""
    code = Path(library._name).read_bytes()
    right, wrong = bytes([4, 6, 8, 12]), bytes([4, 6, 8, 10])
    assert right in code
    (tmp_path / "broken.so").write_bytes(code.replace(right, wrong))
    script = f"""if True:
        import ctypes, sys
        words = b"fp4-run --self-test --target=sm_90a --simulate".split()
        main = ctypes.CDLL("{tmp_path}/broken.so").fp4py_run_main
        sys.exit(main(len(words), (ctypes.c_char_p * len(words))(*words)))"""
    report = run(sys.executable, "-c", script, status=1)
    table = read_table(report)
    for case in table:
        if case["Atom"] != "(default)":
            is_broken = case["Atom"] == "integer_dot"
            assert (case["Result"] == "FAILED") == (float(case["Error"]) > 1) == is_broken
    assert "- integer_dot, NVFP4 x NVFP4" in report and f"of {len(table)} cases failed" in report


def test_takes_no_file():
    assert "expected only --target" in run("fp4-run", "--self-test", "in.mlir", status=1)


def test_on_a_gpu(gpu):
    report = run("fp4-run", "--self-test", *gpu.flags)
    assert "driver: NVIDIA driver, version" in report
    assert all(float(case["GB/s"]) > 0 for case in check_report(report, gpu.target))
