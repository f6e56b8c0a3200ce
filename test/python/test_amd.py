"""The AMD contest's problem, and what we hand to AMD's driver."""

import os
import re
import runpy
from pathlib import Path

import fp4
import pytest
from commands import ROOT, find, run
from devices import Device, block_scaled
from reference import (
    FORMATS,
    VECTORS,
    assert_within_bound,
    product,
    quantize,
    random_fp4,
    random_vector,
)
from sources import product_source

contest = runpy.run_path(str(ROOT / "benchmarks/amd_contest.py"))


@pytest.mark.parametrize(("n", "m", "k"), contest["SHAPES"])
def test_contest_in_the_simulator(rng, n, m, k):
    """With fewer rows, unless FP4_FULL_SIZES is set."""
    m = m if os.environ.get("FP4_FULL_SIZES") else 80
    w, x = random_fp4(rng, (m, k), "mxfp4"), random_vector(rng, (n, k), "mxfp4", "bf16")
    matrix = block_scaled(w, "aiter", "aiter")
    y = Device("gfx950", simulate=True).call(fp4.matvec, matrix, x, quantize_x=True, rule="even")
    assert y.dtype == x.dtype
    assert_within_bound(y, *product(w, quantize(x, "mxfp4", "even")))


@pytest.mark.parametrize("shape", contest["SHAPES"], ids=str)
def test_contest_assembly(shape):
    kernel = contest["report"](Path(find("fp4-opt")).parent, contest["source"](*shape))
    assert kernel.launches == (2 if shape == (16, 2112, 7168) else 1)
    assert kernel.get("ScratchSize") == 0
    assert "v_cvt_scalef32_pk_fp4_bf16" in kernel.assembly
    assert not re.search("buffer_load_u?(byte|short)", kernel.assembly)
    # A step is four loads of codes. When the first one is multiplied, the next are in flight: they
    # stand before it, or in a loop its wait allows for them.
    before = kernel.assembly.split("v_mfma_scale_f32_16x16x128_f8f6f4")[0]
    issued = len(re.findall(r"buffer_load_dwordx4 .* nt", before))
    assert issued >= 8 or int(re.findall(r"vmcnt\((\d+)\)", before)[-1]) >= 4


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("format", FORMATS)
def test_gfx942_gets_only_its_own_instructions(tmp_path, format, kind):
    source = product_source((512, 2880), (3, 2880), format, kind)
    path = tmp_path / "kernels.hsaco"
    run("fp4-compile", "--target=gfx942", "--emit=binary", "-o", path, stdin=source)
    listing = run("llvm-objdump-22", "--disassemble", path)
    assert "s_endpgm" in listing
    assert not re.search(r"\.long|<unknown>|scalef32|mfma_scale|scratch_", listing)
