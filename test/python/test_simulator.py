"""The simulator can fail: kernels that were broken on purpose are caught."""

import re

import fp4
import numpy as np
import pytest
from commands import run
from devices import Device
from fuzzing.memory import allocate_before_guard
from reference import FORMATS, assert_within_bound, product, random_fp4
from sources import product_source

SHAPES = (37, 4128), (4128,)


@pytest.fixture(params=["sm_90", "gfx942"])
def target(request):
    return request.param


def run_edited(
    rng, target, edit, *, after_conversion=False, format="nvfp4", shapes=SHAPES, schedule=None
):
    """Checks a product whose IR was edited, between the pipeline's halves or after them."""
    options = [f"--fp4-{half}-pipeline=target={target}" for half in ("kernel", "conversion")]
    flags = options if after_conversion else options[:1]
    lowered = run(
        "fp4-opt",
        *flags,
        "--mlir-print-local-scope",
        stdin=product_source(*shapes, format, schedule=schedule),
    )
    edited = edit(lowered) if edit else lowered
    assert not edit or edited != lowered
    if not after_conversion:
        edited = run("fp4-opt", options[1], stdin=edited)
    w, x = (random_fp4(rng, shape, format) for shape in shapes)
    sums, magnitudes = product(w, x)
    y = Device(target, simulate=True).compile(edited)(w, x, np.zeros(sums.shape, np.float32))
    assert_within_bound(y, sums, magnitudes)


def test_unedited_kernel_passes(rng, target):
    run_edited(rng, target, None)


def test_a_selected_value_is_read_no_further_than_its_end():
    source = """func.func @f(%a: tensor<1xf32>, %b: tensor<1xf32>) -> tensor<1xf32> {
      %two = arith.constant dense<2.0> : tensor<1xf32>
      %is_more = arith.cmpf ogt, %a, %two : tensor<1xf32>
      %y = arith.select %is_more, %b, %two : tensor<1xi1>, tensor<1xf32>
      return %y : tensor<1xf32>
    }"""
    last = allocate_before_guard(4).view(np.float32)
    last[0] = 7
    assert fp4.compile(source, "sm_90", simulate=True).f(np.full(1, 3, np.float32), last) == 7


def test_wrong_lane_in_a_shuffle(rng, target):
    with pytest.raises(AssertionError, match="first at"):
        run_edited(
            rng, target, lambda ir: re.sub(r"(gpu.shuffle +xor %\w+), %c2_i32", r"\1, %c4_i32", ir)
        )


@pytest.mark.parametrize("target", ["sm_90", "gfx950"])
def test_wrong_lane_map_of_a_matrix_instruction(rng, target):
    def edit(ir):
        if target == "sm_90":
            return ir.replace("[0, 1, 2, 3, 4, 5, 6, 7]", "[0, 1, 4, 5, 2, 3, 6, 7]")
        return re.sub(
            r"(multiply_tiles \w+) (%\w+), (%\w+) scales\((%\w+), (%\w+)",
            r"\1 \3, \2 scales(\5, \4",
            ir,
        )

    with pytest.raises(AssertionError, match="first at"):
        run_edited(rng, target, edit, format="mxfp4", shapes=((32, 256), (16, 256)))


def test_missing_mask(rng, target):
    """AMD's buffer loads give zeros past an operand's end, so it takes a second vector to read."""
    with pytest.raises((RuntimeError, AssertionError), match=r"out-of-bounds read of|first at"):
        run_edited(
            rng,
            target,
            lambda ir: re.sub(r"(fp4.load .*\]) if %\w+", r"\1", ir),
            shapes=((37, 4128), (2, 4128)),
        )


def test_write_to_an_argument(rng, target):
    """The first word of a buffer's description is its role: 2 for a result, 0 for an argument."""
    with pytest.raises(
        RuntimeError, match=r"thread \d+: out-of-bounds write of 4 bytes, .* buffer 5"
    ):
        run_edited(
            rng,
            target,
            lambda ir: ir.replace("dense<[2, 4,", "dense<[0, 4,"),
            after_conversion=True,
        )


def test_misaligned_load(rng):
    with pytest.raises(
        RuntimeError, match=r"misaligned read of 16 bytes: .* multiple of 16, found .* 8"
    ):
        run_edited(rng, "sm_90", lambda ir: ir.replace("2064, 1]", "2056, 1]"))


def test_missing_barrier(rng, target):
    with pytest.raises(RuntimeError, match="barrier"):
        run_edited(rng, target, lambda ir: ir.replace("gpu.barrier", ""))


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [("fp4.sync_subgroup", ""), (r"await_loads pending \d", "await_loads pending 8")],
)
def test_steps_in_shared_memory_are_read_too_early(rng, pattern, replacement):
    with pytest.raises(RuntimeError, match="barrier"):
        run_edited(
            rng,
            "sm_90",
            lambda ir: re.sub(pattern, replacement, ir),
            shapes=((32, 4096), (8, 4096)),
        )


WARPGROUPS = """atom = <wgmma, lanes = 8 x 4>, vectors = 16, rows = 128, row_subgroups = 8,
    step_rows = 16, step_k = 128, prefetch = 2, prefetch_to_shared = true,
    epilogue_in_registers = true, share_vectors = true"""


def skip_fences(ir):
    def pass_on(fence):
        return (
            f"{fence[1]} = builtin.unrealized_conversion_cast {fence[2]} : {fence[3]} to {fence[3]}"
        )

    return re.sub(r"(%\S+) = fp4.fence_fragments (.*) : (.*)", pass_on, ir)


def skip_last_wait(ir):
    cast = r"builtin.unrealized_conversion_cast \1 : \2 to \2"
    return re.sub(r"fp4.await_multiplies pending 0 for (%\S+) : (.*)", cast, ir)


def without(op):
    return lambda ir: re.sub(rf"{op}\b.*", "", ir)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (skip_fences, "wgmma.fence"),
        (skip_last_wait, "touched before a wgmma.wait_group"),
        (lambda ir: ir.replace("multiplies pending 0", "multiplies pending 1"), "in flight"),
        (lambda ir: ir.replace("multiplies pending 1", "multiplies pending 7"), "may overtake"),
        (without("fp4.acquire_stage"), "no awaited copy"),
        (without("fp4.release_stage"), "never completes"),
        (without("fp4.init_stages"), "nothing has written|initialized mbarrier"),
    ],
)
def test_faults_of_warpgroups(rng, edit, message):
    with pytest.raises((RuntimeError, fp4.CompileError), match=message):
        run_edited(rng, "sm_90a", edit, shapes=((128, 1024), (16, 1024)), schedule=WARPGROUPS)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (without("fp4.fence_stores"), "no fence.proxy.async"),
        (lambda ir: re.sub(r"(fence_stores\s+)gpu.barrier", r"\1", ir), "no awaited copy or store"),
        (lambda ir: ir.replace("multiplies pending 1", "multiplies pending 7"), "may overtake"),
    ],
)
def test_faults_of_converted_vectors(rng, edit, message):
    schedule = f"{WARPGROUPS}, convert_vectors = true"
    with pytest.raises(RuntimeError, match=message):
        run_edited(rng, "sm_90a", edit, shapes=((128, 1024), (16, 1024)), schedule=schedule)


def test_divergent_barrier(rng, target):
    guarded = """%id = gpu.thread_id x
        %some = arith.constant 40 : index
        %is_first = arith.cmpi ult, %id, %some : index
        scf.if %is_first { gpu.barrier }"""
    with pytest.raises(RuntimeError, match="workgroup 0, thread 0: divergent barrier"):
        run_edited(rng, target, lambda ir: ir.replace("gpu.barrier", guarded))


def test_unknown_instruction(rng):
    with pytest.raises(
        fp4.CompileError, match=r"no such instruction on sm_90: .*ld.global.volatile"
    ):
        run_edited(
            rng,
            "sm_90",
            lambda ir: ir.replace("global.nc", "global.volatile"),
            after_conversion=True,
        )


def test_instruction_that_the_chip_lacks():
    source = product_source((32, 256), (16, 256), "mxfp4")
    lowered = run("fp4-opt", "--fp4-pipeline=target=gfx950", stdin=source).replace(
        "gfx950", "gfx942"
    )
    text = run("fp4-run", "--target=gfx942", "--simulate", stdin=lowered, status=1)
    assert "no such instruction on gfx942: llvm.amdgcn.mfma.scale" in text


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("m", "k"), [(512, 4096), (77, 2880), (40, 20480)])
def test_agrees_with_the_gpu_bit_for_bit(gpu, rng, format, m, k):
    scales = range(0x01, 0x7F) if format == "nvfp4" else range(100, 150)
    w, x = random_fp4(rng, (m, k), format, scales), random_fp4(rng, (k,), format, scales)
    simulated = Device("sm_90", simulate=True).matvec(w, x)
    np.testing.assert_array_equal(simulated.view(np.uint32), gpu.matvec(w, x).view(np.uint32))
