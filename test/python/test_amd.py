"""The AMD contest's problem, and what AMD kernels execute, keep in flight and wait for."""

import os
import re
import sys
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

sys.path.append(str(ROOT / "benchmarks"))
import amd_contest
import amd_counts
import amd_trace


def count(source, target="gfx950"):
    return amd_counts.count(Path(find("fp4-compile")).parent, source, target)


@pytest.mark.parametrize(("n", "m", "k"), amd_contest.SHAPES)
def test_contest_in_the_simulator(rng, n, m, k):
    """With fewer rows, unless FP4_FULL_SIZES is set."""
    m = m if os.environ.get("FP4_FULL_SIZES") else 80
    w, x = random_fp4(rng, (m, k), "mxfp4"), random_vector(rng, (n, k), "mxfp4", "bf16")
    matrix = block_scaled(w, "aiter", "aiter")
    y = Device("gfx950", simulate=True).call(fp4.matvec, matrix, x, quantize_x=True, rule="even")
    assert y.dtype == x.dtype
    assert_within_bound(y, *product(w, quantize(x, "mxfp4", "even")))


@pytest.mark.parametrize("shape", amd_contest.SHAPES, ids=str)
def test_contest_counts(shape):
    source = amd_contest.source(*shape)
    counts, (wavefronts, waits) = count(source), amd_contest.SHAPES[shape]
    assert counts.wavefronts() >= wavefronts
    assert counts.serial_waits() <= waits
    product = counts.launches[0]
    assert product.get("ScratchSize") == 0
    assert "v_cvt_scalef32_pk_fp4_bf16" in product.assembly
    assert not re.search("buffer_load_u?(byte|short)", product.assembly)
    chosen = run("fp4-opt", "--fp4-select-schedule=target=gfx950", stdin=source)
    assert int(re.search(r" rows = (\d+)", chosen)[1]) >= 128


@pytest.mark.parametrize("vector", amd_counts.VECTORS)
@pytest.mark.parametrize("format", amd_counts.FORMATS)
@pytest.mark.parametrize(("target", "most"), [("gfx950", 85), ("gfx942", 130)])
def test_one_vector_keeps_up_with_memory(target, most, format, vector):
    counts = count(amd_counts.layer_source(4096, 14336, format, vector), target)
    assert counts.instructions() <= most
    assert counts.kib_in_flight() >= 24
    assert counts.share_of_lines() == 1
    assert (counts.drains(), len(counts.launches), counts.workspaces) == (0, 1, 0)


@pytest.mark.parametrize("name", amd_counts.RINGS)
def test_loads_to_shared_memory_stay_in_flight(name):
    counts = count(amd_counts.ring_source(name))
    assert " lds" in counts.launches[0].assembly
    assert counts.drains() == 0
    assert counts.kib_in_flight() >= 24
    assert counts.share_of_lines() == 1


def test_trace_of_a_loop_that_drains():
    """Three rounds, each of which takes half of 16 lines and waits for them."""
    assembly = """
        s_load_dwordx2 s[4:5], s[0:1], 0x0
        s_movk_i32 s6, 0x1800
        s_mov_b32 s7, 0
        v_lshrrev_b32_e32 v1, 2, v0
        v_and_b32_e32 v0, 3, v0
        v_lshl_or_b32 v0, v1, 3, v0
        v_lshlrev_b32_e32 v0, 4, v0
        s_mov_b32 s8, 0
    .LBB0_1: ; a comment
        v_add_u32_e32 v1, s8, v0
        buffer_load_dwordx4 v[2:5], v1, s[4:7], 0 offen
        s_waitcnt vmcnt(0)
        s_addk_i32 s8, 0x800
        s_cmp_lt_u32 s8, s6
        s_cbranch_scc1 .LBB0_1
        s_endpgm"""
    trace = amd_trace.Wavefront([1 << 20], range(1 << 20, 2 << 20), 0, 0).run(assembly)
    assert (trace.instructions, trace.codes, trace.lines) == (8 + 3 * 6, 3072, 48)
    assert [wait.pending for wait in trace.steady_waits()] == [0, 0]
    assert (trace.serial_waits, trace.least_in_flight()) == (3, 0)


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("format", FORMATS)
def test_gfx942_gets_only_its_own_instructions(tmp_path, format, kind):
    source = product_source((512, 2880), (3, 2880), format, kind)
    path = tmp_path / "kernels.hsaco"
    run("fp4-compile", "--target=gfx942", "--emit=binary", "-o", path, stdin=source)
    listing = run("llvm-objdump-22", "--disassemble", path)
    assert "s_endpgm" in listing
    assert not re.search(r"\.long|<unknown>|scalef32|mfma_scale|scratch_", listing)
