"""What pyproject.toml promises of the wheel, whose library has the same entry points as ours."""

import subprocess
import sys

import pytest
from commands import ROOT

tomllib = pytest.importorskip("tomllib")

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("command", "flags", "expected"),
    [
        ("fp4-opt", ["--canonicalize", "--fp4-pipeline=target=sm_90"], "gpu.module"),
        ("fp4-compile", ["--target=sm_90", "--emit=asm"], ".entry"),
        ("fp4-run", ["--check"], "check passed"),
    ],
)
def test_console_scripts(command, flags, expected):
    module, function = PROJECT["scripts"][command].split(":")
    code = f"import {module}; raise SystemExit({module}.{function}())"
    arguments = [sys.executable, "-c", code, ROOT / "examples" / "mlp.mlir", *flags]
    assert expected in subprocess.check_output(arguments, text=True)


def test_numpy_alone_saves_loads_and_multiplies(tmp_path):
    code = """if True:
        import sys
        sys.modules["torch"] = None
        import fp4, numpy as np
        fp4.save(sys.argv[1], {"a": fp4.quantize(np.full((4, 32), 3.0), "nvfp4")})
        assert np.allclose(fp4.matvec(fp4.load(sys.argv[1])["a"], np.ones(32)), 96)"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
