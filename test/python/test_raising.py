"""Raised products against NumPy's float64 evaluation of what was written."""

import os
import re
from pathlib import Path

import fp4
import numpy as np
import pytest
from commands import ROOT, run
from devices import Device
from reference import (
    FP4,
    assert_within_bound,
    product,
    quantize,
    random_fp4,
    random_vector,
    to_float64,
)
from sources import product_source
from spellings import Generic, random_generic


@pytest.mark.parametrize("seed", range(int(os.environ.get("FP4_SPELLINGS", 40))))
def test_any_order_of_loops_operands_and_factors(seed):
    case = random_generic(np.random.default_rng(seed))
    found = Device("cpu").compile(case.source())(*case.arguments)
    assert_within_bound(found, case.expected, case.magnitudes)


def test_packed_bytes_on_each_device(device, rng):
    case = Generic(rng, k_loops="bjh", kind="bf16", vector_axes="n", global_scale="m")
    found = device.compile(case.source())(*case.arguments)
    assert_within_bound(found, case.expected, case.magnitudes)


def test_blocks_must_be_contiguous_and_rows_need_not_be(rng):
    case = Generic(rng)
    function = fp4.compile(case.source(), target="cpu").f
    index = [operand.name for operand in case.operands].index("w")
    arguments, codes = list(case.arguments), case.arguments[index]
    arguments[index] = np.repeat(codes, 2, 0)[::2]
    assert_within_bound(function(*arguments), case.expected, case.magnitudes)
    arguments[index] = np.repeat(codes, 2, 1)[:, ::2]
    with pytest.raises(ValueError, match="merges with the next, to be 8, found 16"):
        function(*arguments)


# Each of these draws a function's arguments, and gives its sums and their terms' magnitudes.


def with_outs(rng, w, x, transposed=False):
    sums, magnitudes = (array.T if transposed else array for array in product(w, x))
    init = rng.standard_normal(sums.shape).astype(np.float32)
    return init, (sums + init, magnitudes + abs(init))


def in_blocks(w):
    return w.codes.reshape(*w.scales.shape, -1), w.scales


def both_fp4(rng, rows=8, vectors=2, k=128):
    w, x = random_fp4(rng, (rows, k), "mxfp4"), random_fp4(rng, (vectors, k), "mxfp4")
    init, expected = with_outs(rng, w, x, transposed=True)
    return [*in_blocks(w), *in_blocks(x), init], expected


def flat(rng, rows=8, k=128):
    w, x = random_fp4(rng, (rows, k), "nvfp4"), random_vector(rng, k, None, "f16")
    init, expected = with_outs(rng, w, x)
    return [w.codes, w.scales, x, init], expected


def globally_scaled(rng, rows=8, k=128):
    w, x = random_fp4(rng, (rows, k), "nvfp4"), random_vector(rng, k, None, "f32")
    g = np.array(0.375, np.float32)
    return [*in_blocks(w), g, x], tuple(array * 0.375 for array in product(w, x))


def linear(rng, rows=8, k=128):
    w, x = random_fp4(rng, (rows, k), "mxfp4"), random_vector(rng, (3, k), None, "bf16")
    init, expected = with_outs(rng, w, x)
    return [x, w.codes, w.scales, init], expected


def packed(rng, rows=8, k=128):
    (codes, scales, x, init), expected = flat(rng, rows, k)
    blocks = in_blocks(FP4(codes, scales, "nvfp4"))
    return [*(array.view(np.int8) for array in blocks), x, init], expected


def quantizing(rng, batches=1, vectors=2, rows=8, k=128):
    w = random_fp4(rng, (1, rows, k), "mxfp4")
    x = random_vector(rng, (batches, vectors, k), None, "f32")
    return [x, w.codes, w.scales], product(w[0], quantize(x, "mxfp4"))


def dequantizing(rng, rows=8, k=128):
    w = random_fp4(rng, (rows, k), "mxfp4")
    return [w.codes, w.scales], (to_float64(w), np.zeros((rows, k)))


def transposed_vectors(rng):
    w, x = random_fp4(rng, (12, 64), "nvfp4"), random_vector(rng, (3, 64), None, "f32")
    sums, magnitudes = product(w, x)
    codes, scales = w.codes.reshape(48, 8), w.scales.reshape(48)
    return [codes, scales, 4.0, x.T.copy()], (sums.T / 4, magnitudes.T / 4)


def table(rng):
    w, x = random_fp4(rng, (5, 96), "mxfp4"), random_vector(rng, 96, None, "f32")
    init, expected = with_outs(rng, w, x)
    return [w.codes.view(np.int8), w.scales, x, init], expected


def batched(rng):
    w, x = random_fp4(rng, (2, 6, 64), "mxfp4"), random_fp4(rng, (2, 3, 64), "mxfp4")
    return [x.codes, x.scales, w.codes, w.scales], product(w, x)


def check(path, function, draw, device, rng, **sizes):
    arguments, expected = draw(rng, **sizes)
    compiled = getattr(fp4.compile(path.read_text(), **device.options), function)
    assert_within_bound(device.get(compiled(*map(device.put, arguments))), *expected)


@pytest.mark.parametrize(
    ("file", "function", "draw", "sizes"),
    [
        ("linalg", "broadcast_scales", linear, {"rows": 20, "k": 96}),
        ("linalg", "flat_blocks", transposed_vectors, {}),
        ("linalg", "table", table, {}),
        ("linalg", "reduce", globally_scaled, {"rows": 6, "k": 48}),
        ("tosa", "shared_weights", quantizing, {"batches": 3, "rows": 10, "k": 64}),
        ("tosa", "batched", batched, {}),
        ("tosa", "dequantize", dequantizing, {"rows": 3, "k": 64}),
    ],
)
def test_producers(file, function, draw, sizes, rng):
    check(ROOT / f"test/Dialect/Raise/{file}.mlir", function, draw, Device("cpu"), rng, **sizes)


# Files that others wrote: each function's arguments, and the product that it should become.
FOREIGN = {
    "mxfp4_matmul": (both_fp4, ((8, 128), (2, 128), "mxfp4", "fp4")),
    "nvfp4_matvec": (flat, ((8, 128), (128,), "nvfp4", "f16")),
    "nvfp4_dequant_matvec": (globally_scaled, ((8, 128), (128,), "nvfp4", "f32")),
    "mxfp4_linear": (linear, ((8, 128), ("?", 128), "mxfp4", "bf16")),
    "nvfp4_packed_matvec": (packed, ((8, 128), (128,), "nvfp4", "f16")),
    "tosa_w4a4": (quantizing, None),
    "tosa_dequantize": (dequantizing, None),
}


def find_foreign(function):
    if "FP4_TEST_INPUTS" not in os.environ:
        pytest.skip("needs a folder of frontends' IR in FP4_TEST_INPUTS")
    paths = sorted(Path(os.environ["FP4_TEST_INPUTS"]).glob("*.mlir"))
    return next(path for path in paths if f"@{function}(" in path.read_text())


@pytest.mark.parametrize("function", FOREIGN)
def test_foreign_input(function, device, rng):
    check(find_foreign(function), function, FOREIGN[function][0], device, rng)


def choices(source, target):
    text = run("fp4-opt", f"--fp4-kernel-pipeline=target={target} explain", stdin=source)
    found = re.findall(r"remark: chose (.*)", text)
    assert found
    return sorted(found)


@pytest.mark.parametrize("function", [name for name in FOREIGN if FOREIGN[name][1]])
def test_foreign_input_gets_the_direct_schedule(function):
    direct = product_source(*FOREIGN[function][1])
    for target in "sm_90", "gfx950":
        assert choices(find_foreign(function).read_text(), target) == choices(direct, target)


def test_foreign_tosa_gets_the_direct_kernel():
    raised = find_foreign("tosa_w4a4").read_text().split("\n}\n")[0] + "\n}"
    codes, scales = "tensor<1x2x128xf4E2M1FN>", "tensor<1x2x4xf8E8M0FNU>"
    w, s, y = "tensor<1x8x128xf4E2M1FN>", "tensor<1x8x4xf8E8M0FNU>", "tensor<1x2x8xf32>"
    direct = f"""func.func @tosa_w4a4(%x: tensor<1x2x128xf32>, %w: {w}, %s: {s}) -> {y} {{
      %q, %sq = fp4.quantize %x : tensor<1x2x128xf32> to {codes}, {scales}
      %zero = arith.constant dense<0.0> : {y}
      %y = fp4.scaled_matvec matrix(%w, %s : {w}, {s}) vector(%q, %sq : {codes}, {scales})
          outs(%zero : {y}) -> {y}
      return %y : {y}
    }}"""
    assert instructions(raised) == instructions(direct)


def instructions(source):
    """The opcodes of all kernels, in order."""
    ptx = run("fp4-compile", "--target=sm_90", stdin=source)
    opcodes = re.findall(r"^\s+(?:@!?%\w+ )?([a-z][\w.:]*)\s.*;$", ptx, re.MULTILINE)
    assert len(opcodes) > 100
    return opcodes


@pytest.mark.parametrize(("k_loops", "kind"), [("k", "bf16"), ("be", "fp4"), ("bjh", "f16")])
def test_same_instructions_as_the_op(k_loops, kind, rng):
    """At a real size, and with no kernel that copies an operand."""
    case = Generic(rng, kind=kind, k_loops=k_loops, extents={"m": 512, "b": 256})
    case.operands.sort(key=lambda operand: ["w", "sw", "x", "sx"].index(operand.name))
    direct = product_source((512, 4096), (4096,), "nvfp4", kind)
    assert instructions(case.source()) == instructions(direct)
