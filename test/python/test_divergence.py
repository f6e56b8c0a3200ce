"""Past the back end, every lane of a subgroup reaches each matrix or cross-lane instruction."""

import re
import runpy

import pytest
from commands import ROOT, run
from divergence import find_faults
from fuzzing.schedules import ATOMS, count_lanes
from sources import product_source

contest = runpy.run_path(str(ROOT / "benchmarks/amd_contest.py"))


def check(source, target, expected):
    assembly = run("fp4-compile", f"--target={target}", stdin=source)
    assert expected in assembly
    assert find_faults(assembly, target) == []
    # gfx950 is reported to compute this form wrongly (ROCm/rocMLIR#2459).
    assert target != "gfx950" or not re.search(r"v_pk_fma_f32 .* op_sel:\[0,1,0\]", assembly)
    # Scales in scalar registers, or constant ones, would mean something else.
    for operands in re.findall(r"v_wmma_scale\w+ (.*?) matrix_", assembly):
        assert all(scales.startswith("v") for scales in operands.split(", ")[-2:])


@pytest.mark.parametrize("shape", [*contest["SHAPES"], (15, 2880, 512), (1, 7168, 2048)], ids=str)
def test_contest(shape):
    check(contest["source"](*shape), "gfx950", "v_mfma_scale")


# With a round K the loop becomes straight-line code, which LLVM is freest to move.
SHAPES = {
    "round": ((2880, 512), (2, 512)),
    "long": ((7168, 2048), (8, 2048)),
    "batched": ((3, 256, 1024), (3, 33, 1024)),
    "ragged": ((75, 4640), (5, 4640)),
    "single": ((5761, 2880), (2880,)),
    "dynamic N": ((2880, 512), ("?", 512)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("target", "format", "kind", "expected"),
    [
        ("gfx950", "mxfp4", "fp4", "v_mfma_scale"),
        ("gfx942", "nvfp4", "f16", "v_mfma"),
        ("gfx1250", "mxfp4", "fp4", "v_wmma_scale"),
        ("sm_90", "nvfp4", "bf16", "mma.sync"),
    ],
)
def test_default_schedules(target, format, kind, expected, shape):
    if shape == "single" and target in ("gfx942", "gfx950"):
        expected = "ds_bpermute"
    check(product_source(*SHAPES[shape], format, kind), target, expected)


@pytest.mark.parametrize("k", ["one step", 4640])
@pytest.mark.parametrize(
    ("target", "name"),
    [
        (target, name)
        for target in ("gfx950", "gfx1250", "sm_120a")
        for name, atom in ATOMS.items()
        if target.startswith(atom.targets)
    ],
)
def test_every_atom(target, name, k):
    atom, is_amd = ATOMS[name], target.startswith("gfx")
    row_lanes, k_lanes = atom.lanes or (count_lanes(target) // 4, 4)
    rows, step = row_lanes * atom.rows_a_lane, k_lanes * atom.k_a_lane
    schedule = (
        f"atom = <{name}, lanes = {row_lanes} x {k_lanes}>, vectors = {atom.tile_vectors}, "
        f"rows = {2 * rows}, row_subgroups = 2, step_rows = {rows}, step_k = {step}"
    )
    if k == "one step":
        k = step
    else:
        schedule += ", k_subgroups = 3, split_k = 2, grid = 5"
    source = product_source((75, k), (3, k), "mxfp4", schedule=schedule)
    check(source, target, ".sync" if not is_amd else "ma_" if atom.lanes else "ds_bpermute")


def test_gfx1250_keeps_to_256_registers():
    """LLVM 22 may misplace `s_set_vgpr_msb`, which selects the others; this schedule wants more."""
    schedule = (
        "atom = <wmma, lanes = 16 x 2>, vectors = 128, rows = 80, row_subgroups = 5, "
        "step_rows = 16, step_k = 128, epilogue_in_registers = true, share_vectors = true"
    )
    source = product_source((64, 1216), (1, 1216), "nvfp4", "bf16", schedule)
    assembly = run("fp4-compile", "--target=gfx1250", stdin=source)
    assert "v_wmma" in assembly and "s_set_vgpr_msb" not in assembly


@pytest.mark.parametrize(("format", "kind"), [("nvfp4", "fp4"), ("mxfp4", "f16")])
def test_gfx1250_defaults_fit_them(format, kind):
    source = product_source((4096, 4096), (2048, 4096), format, kind)
    assembly = run("fp4-compile", "--target=gfx1250", stdin=source)
    assert set(re.findall(r"; ScratchSize: (\d+)", assembly)) == {"0"}


AMD = """
kernel: ; @kernel
    v_lshrrev_b32_e32 v1, {shift}, v0
    v_cmp_eq_u32_e32 vcc, 0, v1
    s_and_saveexec_b64 s[0:1], vcc
    s_cbranch_execz .LBB0_1
    v_mfma_in_branch v[4:7], v2, v3, 0
.LBB0_1:
    s_or_b64 exec, exec, s[0:1]
    s_mov_b64 s[2:3], 0
.LBB0_2:
    v_mfma_in_loop v[4:7], v2, v3, 0
    v_add_u32_e32 v1, 1, v1
    v_cmp_le_u32_e32 vcc, s8, v1
    s_or_b64 s[2:3], vcc, s[2:3]
    s_andn2_b64 exec, exec, s[2:3]
    s_cbranch_execnz .LBB0_2
    s_or_b64 exec, exec, s[2:3]
    v_mfma_after v[4:7], v2, v3, 0
    s_endpgm
\t.section
"""
WAVE32 = """
kernel: ; @kernel
    v_dual_mov_b32 v0, 0 :: v_dual_lshrrev_b32 v1, {shift}, v0
    s_mov_b32 s0, exec_lo
    v_cmpx_eq_u32_e32 0, v1
    s_cbranch_execz .LBB0_1
    v_wmma_in_branch v[4:11], v2, v3, 0
.LBB0_1:
    s_or_b32 exec_lo, exec_lo, s0
    s_mov_b32 s2, 0
.LBB0_2:
    v_wmma_in_loop v[4:11], v2, v3, 0
    v_add_nc_u32_e32 v1, 1, v1
    v_cmp_le_u32_e32 vcc_lo, s8, v1
    s_or_b32 s2, vcc_lo, s2
    s_and_not1_b32 exec_lo, exec_lo, s2
    s_cbranch_execnz .LBB0_2
    s_or_b32 exec_lo, exec_lo, s2
    v_wmma_after v[4:11], v2, v3, 0
    s_endpgm
\t.section
"""
NVIDIA = """
.entry kernel()
{{
    mov.u32 %r0, %tid.x;
    shr.u32 %r1, %r0, {shift};
    setp.eq.b32 %p0, %r1, 0;
    @%p0 bra $L1;
    mma.sync.in_branch {{%r4}}, {{%r2}};
$L1:
    @!%p0 shfl.sync.in_guard %r4, %r2, 1, 31, -1;
$L2:
    mma.sync.in_loop {{%r4}}, {{%r2}};
    add.s32 %r1, %r1, 1;
    setp.lt.u32 %p1, %r1, %r8;
    @%p1 bra $L2;
    mma.sync.after {{%r4}}, {{%r2}};
    ret;
    // -- End function
"""


@pytest.mark.parametrize(
    ("target", "assembly", "lane_bits"),
    [("gfx950", AMD, 6), ("gfx1250", WAVE32, 5), ("sm_90", NVIDIA, 5)],
    ids=["AMD", "AMD with 32 lanes", "PTX"],
)
def test_the_analysis_tells_lanes_from_subgroups(target, assembly, lane_bits):
    assert find_faults(assembly.format(shift=lane_bits), target) == []
    faults = find_faults(assembly.format(shift=lane_bits - 1), target)
    assert len(faults) == assembly.count("in_")
    assert all("in_" in fault for fault in faults)
