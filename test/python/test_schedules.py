"""Every atom and technique, on shapes that fit none of their tiles."""

import re

import fp4
import numpy as np
import pytest
from commands import run
from devices import Device
from launches import count_workspace_bytes
from reference import FORMATS, assert_within_bound, product, quantize, random_fp4, random_vector
from sources import operand, product_source, tensor
from test_shapes import check_function

MATRIX, VECTORS = (75, 4640), (4, 4640)

# For a subgroup of L lanes and a step of S elements.
DOT_SCHEDULES = {
    "warp per row": "1 x {L}>, rows = 4, row_subgroups = 4, step_rows = 1, step_k = {S}, "
    "prefetch = 3",
    "stationary": "1 x {L}>, rows = 30, k_subgroups = 5, step_rows = 3, step_k = {S}, prefetch = 2",
    "staged": "1 x {L}>, vectors = 2, rows = 8, row_subgroups = 2, step_rows = 2, "
    "step_k = 2048, stage_vector = true, cache_matrix = true",
    "short rows": "{L4} x 4>, vectors = 3, rows = 32, k_subgroups = 2, step_rows = 16, "
    "step_k = 128",
    "split": "1 x {L}>, rows = 8, step_rows = 2, step_k = {S}, prefetch = 1, split_k = 4, grid = 7",
    "atomic": "1 x {L}>, rows = 8, k_subgroups = 2, step_rows = 4, step_k = {S}, "
    "split_k = 2, atomic = true",
    "wave": "1 x {L}>, rows = 64, row_subgroups = 2, k_subgroups = 2, step_rows = 2, "
    "step_k = {S}, prefetch = 1, wave = 20",
    "through shared": "1 x {L}>, rows = 4, row_subgroups = 2, step_rows = 2, step_k = {S}, "
    "prefetch = 1, prefetch_to_shared = true",
}
TILE_SCHEDULES = {
    "plain": "vectors = 16, rows = 16, step_rows = 16, step_k = 128",
    "wide": "vectors = 32, rows = 64, row_subgroups = 2, k_subgroups = 2, "
    "step_rows = 32, step_k = 256",
    "through shared": "vectors = 16, rows = 64, k_subgroups = 2, step_rows = 32, step_k = 128, "
    "prefetch = 2, prefetch_to_shared = true",
    "everything": "vectors = 16, rows = 32, k_subgroups = 2, step_rows = 16, step_k = 256, "
    "prefetch = 2, split_k = 3, grid = 4, stage_vector = true, "
    "prefetch_to_shared = true",
}

# Subgroups own tiles of the result.
OWNED_SCHEDULES = {
    "registers": "vectors = 64, rows = 64, row_subgroups = 4, vector_subgroups = 2, "
    "step_rows = 16, step_k = 128",
    "shared": "vectors = 64, rows = 128, row_subgroups = 4, step_rows = 32, step_k = 128, "
    "prefetch = 1, prefetch_to_shared = true, share_vectors = true",
    "shared, split": "vectors = 32, rows = 64, row_subgroups = 4, vector_subgroups = 2, "
    "step_rows = 16, step_k = 256, prefetch = 2, split_k = 3, share_vectors = true",
    "shared, no prefetch": "vectors = 96, rows = 64, row_subgroups = 4, step_rows = 16, "
    "step_k = 128, share_vectors = true",
}


def check_schedule(device, rng, schedule, format, kind="fp4", shapes=(MATRIX, VECTORS)):
    function = device.compile(product_source(*shapes, format, kind, schedule))
    check_function(function, rng, MATRIX, VECTORS, format, kind)


def require_gpu_target(device):
    if device.lanes == 1:
        pytest.skip("a schedule for GPUs")


def dot_schedule(device, atom, name):
    lanes = DOT_SCHEDULES[name].format(L=device.lanes, L4=device.lanes // 4, S=32 * device.lanes)
    return f"atom = <{atom}, lanes = {lanes}"


@pytest.mark.parametrize("name", DOT_SCHEDULES)
@pytest.mark.parametrize(
    ("atom", "format"),
    [
        ("integer_dot", "nvfp4"),
        ("half_dot", "nvfp4"),
        ("half_dot", "mxfp4"),
        ("float_dot", "mxfp4"),
    ],
)
def test_dots(device, rng, atom, format, name):
    """Where a chip lacks an atom's conversion, the portable one runs."""
    require_gpu_target(device)
    check_schedule(device, rng, dot_schedule(device, atom, name), format)


@pytest.mark.parametrize("row_lanes", [1, 2, 4])
@pytest.mark.parametrize(("format", "kind"), [("nvfp4", "bf16"), ("mxfp4", "f16")])
@pytest.mark.parametrize("simulate", [False, True], ids=["sm_90a", "simulated sm_90a"])
def test_the_diagonal_holds_several_rows(simulate, rng, format, kind, row_lanes):
    schedule = f"atom = <mma_dot, lanes = {row_lanes} x {32 // row_lanes}>, rows = 48, "
    schedule += f"k_subgroups = 3, step_rows = {6 * row_lanes}, step_k = {1024 // row_lanes}"
    check_schedule(Device("sm_90a", simulate), rng, schedule, format, kind)


@pytest.mark.parametrize("name", TILE_SCHEDULES)
@pytest.mark.parametrize(("format", "kind"), [("nvfp4", "bf16"), ("mxfp4", "fp4")])
def test_matrix_units(device, rng, format, kind, name):
    require_gpu_target(device)
    atom = "mma, lanes = 8 x 4" if device.lanes == 32 else "mfma, lanes = 16 x 4"
    if device.target == "gfx950" and kind == "fp4":
        atom = f"scaled_{atom}"
    check_schedule(device, rng, f"atom = <{atom}>, {TILE_SCHEDULES[name]}", format, kind)


def check_many_vectors(device, rng, atom, name, format, kind, flags=""):
    matrix, vectors = (150, 1184), (70, 1184)
    schedule = f"atom = <{atom}>, {OWNED_SCHEDULES[name]}, epilogue_in_registers = true{flags}"
    function = device.compile(product_source(matrix, vectors, format, kind, schedule))
    check_function(function, rng, matrix, vectors, format, kind)


@pytest.mark.parametrize("name", OWNED_SCHEDULES)
@pytest.mark.parametrize(("format", "kind"), [("nvfp4", "bf16"), ("mxfp4", "fp4")])
def test_many_vectors(device, rng, format, kind, name):
    require_gpu_target(device)
    atom = "mma, lanes = 8 x 4" if device.lanes == 32 else "mfma, lanes = 16 x 4"
    if device.target == "gfx950" and kind == "fp4":
        atom = f"scaled_{atom}"
    check_many_vectors(device, rng, atom, name, format, kind)


@pytest.mark.parametrize("name", [name for name in OWNED_SCHEDULES if "shared" in name])
@pytest.mark.parametrize("kind", ["bf16", "f16", "fp4"])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("simulate", [False, True], ids=["sm_90a", "simulated sm_90a"])
@pytest.mark.parametrize("flags", ["", ", convert_vectors = true"], ids=["image", "converted"])
def test_warpgroups(simulate, rng, format, kind, name, flags):
    device = Device("sm_90a", simulate)
    check_many_vectors(device, rng, "wgmma, lanes = 8 x 4", name, format, kind, flags)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 9, 13])
@pytest.mark.parametrize("kind", ["bf16", "fp4"])
@pytest.mark.parametrize("simulate", [False, True], ids=["sm_90a", "simulated sm_90a"])
def test_a_ring_holds_only_the_vectors_that_exist(simulate, rng, kind, count):
    shapes = (40, 1344), (count, 1344)
    schedule = f"atom = <mma, lanes = 8 x 4>, {TILE_SCHEDULES['through shared']}"
    function = Device("sm_90a", simulate).compile(product_source(*shapes, "nvfp4", kind, schedule))
    check_function(function, rng, *shapes, "nvfp4", kind)


@pytest.mark.parametrize("count", [64, 512])
@pytest.mark.parametrize(("kind", "bits"), [("bf16", 16), ("f16", 16), ("fp4", 4)])
@pytest.mark.parametrize("format", FORMATS)
def test_a_workspace_is_at_most_the_vectors_and_the_sums(format, kind, bits, count):
    rows, k = 4096, 14336
    source = product_source((rows, k), (count, k), format, kind)
    chosen = run("fp4-opt", "--fp4-select-schedule=target=sm_90a", stdin=source)
    assert "wgmma" in chosen
    split = re.search(r"split_k = (\d+)", chosen)
    sum_bytes = int(split[1]) * count * rows * 4 if split else 0
    workspace = count_workspace_bytes(source, target="sm_90a")
    assert sum_bytes <= workspace <= sum_bytes + count * k * bits // 8


def test_more_shared_memory_than_a_kernel_can_declare(device, rng):
    require_gpu_target(device)
    schedule = f"atom = <float_dot, lanes = 1 x {device.lanes}>, vectors = 4, rows = 75, "
    schedule += (
        f"k_subgroups = 12, step_rows = 3, step_k = {32 * device.lanes}, stage_vector = true"
    )
    check_schedule(device, rng, schedule, "nvfp4", "bf16")


@pytest.mark.parametrize("name", ["split", "atomic"])
def test_split_of_dynamic_k(device, rng, name):
    require_gpu_target(device)
    check_schedule(
        device, rng, dot_schedule(device, "integer_dot", name), "nvfp4", shapes=("??", "??")
    )


@pytest.mark.parametrize("atom", ["integer_dot", "half_dot", "simd_dot"])
@pytest.mark.parametrize("format", FORMATS)
def test_portable_expansions_on_the_cpu(rng, atom, format):
    schedule = (
        f"atom = <{atom}, lanes = 1 x 1>, vectors = 2, rows = 9, step_rows = 3, step_k = 128, "
    )
    schedule += "prefetch = 1, split_k = 2, stage_vector = true"
    module = fp4.compile(product_source(MATRIX, VECTORS, format, "fp4", schedule))
    check_function(
        lambda w, x, init: module.f(w.codes, w.scales, x.codes, x.scales, init),
        *(rng, MATRIX, VECTORS, format, "fp4"),
    )


@pytest.mark.parametrize("kind", ["fp4", "bf16"])
def test_few_long_rows_are_split_by_default(device, rng, kind):
    w, x = random_fp4(rng, (6, 65536), "mxfp4"), random_vector(rng, (65536,), "mxfp4", kind)
    assert_within_bound(device.matvec(w, x), *product(w, x))


def test_vector_too_long_to_quantize_in_shared_memory(gpu, rng):
    w, x = random_fp4(rng, (3, 1 << 18), "mxfp4"), random_vector(rng, (16, 1 << 18), "mxfp4", "f16")
    y = gpu.call(fp4.matvec, w, x, quantize_x=True, out_dtype=np.float32)
    assert_within_bound(y, *product(w, quantize(x, "mxfp4")))


@pytest.mark.parametrize("target", ["sm_86", "sm_90", "gfx942", "gfx950"])
@pytest.mark.parametrize(("rows", "vectors"), [(5120, 16), ("?", 1), (8192, "?")])
def test_defaults_fit_shared_memory(target, rows, vectors):
    """With quantized vectors, and more products in one sum than a kernel has room for."""
    k, sums = 28672, tensor((vectors, rows), "f32")
    matrices = [operand(f"a{n}", (rows, k), "mxfp4") for n in range(5)]
    floats = tensor((vectors, k), "bf16")
    vector = operand("x", (vectors, k), "mxfp4")[1]
    lines = [f"%x, %sx = fp4.quantize %h : {floats} to {vector.split(' : ')[1]}"]
    lines += [
        f"%y{n + 1} = fp4.scaled_matvec matrix({use}) vector({vector}) "
        f"outs(%y{n} : {sums}) -> {sums}"
        for n, (_, use) in enumerate(matrices)
    ]
    arguments = ", ".join([*(declaration for declaration, _ in matrices), f"%h: {floats}"])
    body = "\n".join([*lines, f"return %y5 : {sums}"])
    source = f"func.func @f({arguments}, %y0: {sums}) -> {sums} {{\n{body}\n}}"
    passes = "fuse-epilogues", "copy-for-one-vector", f"select-schedule=target={target}"
    passes += "split-k", "tile-workgroups", "stage-vectors", "tile-subgroups", "tile-steps"
    passes += "vectorize", "pack", "bufferize", "tile-elementwise", "dispatch-variants"
    flags = [f"--fp4-{name}" for name in (*passes, "specialize-strides")]
    flags += ["--fp4-stage-steps", "--fp4-distribute"]
    assert run("fp4-opt", *flags, stdin=source).count("fp4.lane_contract") >= 5
