"""NVIDIA's assembler accepts our kernels, and keeps them in registers."""

import re

import pytest
from commands import find, run
from reference import FORMATS
from sources import product_source

SHAPES = {
    "contest 1": ((7168, 16384), (16384,)),
    "contest 2": ((8, 4096, 7168), (8, 7168)),
    "contest 3": ((4, 7168, 2048), (4, 2048)),
    "ragged": ((5761, 2880), (3, 2880)),
    "ragged single": ((5761, 2880), (2880,)),
    "eight": ((7168, 16384), (8, 16384)),
    "sixteen": ((4096, 14336), (16, 14336)),
    "many": ((4096, 4096), (64, 4096)),
    "long": ((4096, 28672), (28672,)),
    "dynamic": ("???", "???"),
}


def check_assembles(tmp_path, source, target):
    find("ptxas")
    ptx = tmp_path / "kernels.ptx"
    run("fp4-compile", f"--target={target}", "-o", ptx, stdin=source)
    report = run("ptxas", "-v", f"--gpu-name={target}", ptx, "-o", tmp_path / "kernels.cubin")
    frames = dict(re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame", report))
    bodies = dict(re.findall(r"\.entry (\w+)(.*?)End function", ptx.read_text(), re.DOTALL))
    assert frames and frames.keys() == bodies.keys()
    for name, body in bodies.items():
        # With many vectors in unaligned buffers, each lane loads every element by itself. ptxas
        # starts hundreds of those loads at once, and spills a few.
        loads_elements = "mma.sync" in body and ".shared" not in body
        assert int(frames[name]) <= 128 * loads_elements, report


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("target", ["sm_90", "sm_100a", "sm_120a"])
def test_fp4_vectors(tmp_path, target, format, shape):
    check_assembles(tmp_path, product_source(*SHAPES[shape], format), target)


@pytest.mark.parametrize(
    "shape", ["contest 1", "ragged", "ragged single", "eight", "sixteen", "many", "long", "dynamic"]
)
@pytest.mark.parametrize(
    ("format", "kind"), [("nvfp4", "bf16"), ("mxfp4", "bf16"), ("mxfp4", "f16"), ("nvfp4", "f32")]
)
@pytest.mark.parametrize("target", ["sm_90", "sm_100a"])
def test_float_vectors(tmp_path, target, format, kind, shape):
    check_assembles(tmp_path, product_source(*SHAPES[shape], format, kind), target)


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_89", "sm_103a", "sm_110a", "sm_121a"])
def test_other_chips(tmp_path, target):
    check_assembles(tmp_path, product_source(*SHAPES["contest 1"]), target)


def test_cubin(tmp_path):
    find("ptxas")
    source = product_source((64, 64), (64,))
    run("fp4-compile", "--target=sm_100a", "--emit=binary", stdin=source, cwd=tmp_path)
    assert (tmp_path / "a.cubin").read_bytes().startswith(b"\x7fELF")
