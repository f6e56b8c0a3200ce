"""The promises of docs/numerics.md, over every code."""

import numpy as np
import pytest
from commands import run
from devices import LEVELS, Device
from reference import (
    BLOCKS,
    CODE_VALUES,
    FLOAT_DTYPES,
    FORMATS,
    FP4,
    NAN,
    ONE,
    VECTORS,
    assert_within_bound,
    pack,
    product,
    random_fp4,
    random_vector,
    to_float64,
)
from sources import product_source

CONTEST_SHAPES = [
    *[(7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4), (128, 256, 1), (128, 1536, 1)],
    *[(128, 3072, 1), (256, 7168, 1), (2432, 4608, 2), (384, 7168, 2), (512, 512, 2)],
    *[(512, 4096, 2), (512, 1536, 2)],
]


def with_unit_scales(nibbles, format):
    shape = (*nibbles.shape[:-1], nibbles.shape[-1] // BLOCKS[format])
    return FP4(pack(nibbles), np.full(shape, ONE[format], np.uint8), format)


def as_vector(x, kind):
    return x if kind == "fp4" else to_float64(x).astype(FLOAT_DTYPES[kind])


def every_code_under_every_scale(format, k):
    """Sixteen rows for each scale, with one code each, at a place that moves."""
    rows = np.arange(16 * 256)
    nibbles = np.zeros((len(rows), k), np.uint8)
    nibbles[rows, (rows + rows // 16) % k] = rows % 16
    scales = np.repeat(rows[:, None] // 16, k // BLOCKS[format], 1).astype(np.uint8)
    return FP4(pack(nibbles), scales, format)


def assert_equal_where_specified(found, w, x):
    """For sums of one term, which may be flushed to zero or overflow."""
    expected = product(w, x)[0]
    specified = np.isnan(expected) | (expected == 0) | (abs(expected) >= 2.0**-126)
    specified &= ~(np.maximum(abs(expected), abs(to_float64(w)).max(-1)) >= 2.0**128)
    np.testing.assert_array_equal(found[specified], expected[specified])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("m", "k", "batches"), CONTEST_SHAPES)
def test_contest_shapes_over_every_finite_scale(hardware, rng, format, m, k, batches):
    if format == "nvfp4":
        finite = [code for code in range(256) if code & 0x7F != 0x7F]
        w, x = (random_fp4(rng, shape, format, finite) for shape in [(batches, m, k), (batches, k)])
    else:
        # Each matrix scale is near the inverse of the vector's, so that the sums stay finite.
        x = random_fp4(rng, (batches, k), format, range(255))
        w = random_fp4(rng, (batches, m, k), format, range(5))
        w.scales[...] = np.clip(252 - x.scales[:, None].astype(np.int16) + w.scales, 0, 254)
        # Nor may a scaled element overflow: from 2^126 on, only codes up to 1.5 are safe.
        for operand in w, x:
            operand.codes[(operand.scales >= 253).repeat(16, -1)] &= 0xBB
    assert_within_bound(hardware.matvec(w, x), *product(w, x))


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("format", FORMATS)
def test_every_pair_of_codes_at_every_position(device, format, kind):
    one_hot = (np.eye(128, dtype=np.uint8)[:, None] * np.arange(16)[:, None]).reshape(-1, 128)
    w = with_unit_scales(one_hot, format)
    x = with_unit_scales((np.arange(16)[:, None] + np.arange(128)) % 16, format)
    np.testing.assert_array_equal(device.matvec(w, as_vector(x, kind)), product(w, x)[0])


def test_every_four_codes_in_both_halves_of_a_word(device):
    """The integer atom decodes four codes at a time, in the matrix and in the vector."""
    quads = np.arange(1 << 16)[:, None] >> np.arange(0, 16, 4) & 15
    words = with_unit_scales(np.hstack([quads, quads[::-1]]).reshape(-1, 2048), "nvfp4")
    # The probe has no zeros, so a wrong code changes its row's exact sum.
    probe = with_unit_scales(np.random.default_rng(0).integers(1, 8, 2048), "nvfp4")
    expected = product(words, probe)[0]
    np.testing.assert_array_equal(device.matvec(words, probe), expected)
    probes = FP4(*(np.tile(array, (256, 1, 1)) for array in (probe.codes, probe.scales)), "nvfp4")
    np.testing.assert_array_equal(device.matvec(probes, words)[:, 0], expected)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", VECTORS)
def test_every_scale_of_the_matrix(device, format, kind):
    """With one vector, which takes other atoms than several do."""
    scales = np.full((256, 1024 // BLOCKS[format]), ONE[format], np.uint8)
    scales[:, 1] = np.arange(256)
    nibbles = np.zeros((256, 1024), np.uint8)
    nibbles[:, BLOCKS[format]] = 2
    w, x = FP4(pack(nibbles), scales, format), with_unit_scales(np.full(1024, 2), format)
    np.testing.assert_array_equal(device.matvec(w, as_vector(x, kind)), product(w, x)[0])


@pytest.mark.parametrize("format", FORMATS)
def test_every_code_under_every_scale_in_a_matrix_unit(device, format):
    """A step holds one scale, since its highest decides how the codes are decoded."""
    if device.lanes == 1:
        pytest.skip("a CPU has no matrix unit")
    atom = "mma, lanes = 8 x 4" if device.lanes == 32 else "mfma, lanes = 16 x 4"
    schedule = f"atom = <{atom}>, vectors = 16, rows = 64, step_rows = 16, step_k = 128"
    w = every_code_under_every_scale(format, 32)
    # The fewest and the most bits, near both ends of the range.
    x = np.outer([1, 255 * 2.0**-120, 255 * 2.0**110], np.ones(32)).astype(FLOAT_DTYPES["bf16"])
    function = device.compile(product_source((len(w.codes), 32), x.shape, format, "bf16", schedule))
    assert_equal_where_specified(function(w, x, np.zeros((3, len(w.codes)), np.float32)), w, x)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_every_code_under_every_scale_of_a_block_sum(target, format):
    """AMD's dots scale a block's sum, which must lose nothing at either end of bf16's range."""
    w = every_code_under_every_scale(format, 32)
    x = np.outer([255 * 2.0**-133, 255 * 2.0**120], np.ones(32)).astype(FLOAT_DTYPES["bf16"])
    schedule = (
        "atom = <float_dot, lanes = 64 x 1>, vectors = 2, rows = 64, step_rows = 64, step_k = 32"
    )
    source = product_source((len(w.codes), 32), x.shape, format, "bf16", schedule)
    found = Device(target, simulate=True).compile(source)(
        w, x, np.zeros((2, len(w.codes)), np.float32)
    )
    assert_equal_where_specified(found, w, x)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("target", LEVELS)
def test_every_code_under_every_scale_on_each_kind_of_cpu(format, target):
    w, x = every_code_under_every_scale(format, 128), np.arange(1, 129, dtype=np.float32) / 128
    source = product_source((len(w.codes), 128), x.shape, format, "f32")
    lowered = run("fp4-opt", f"--fp4-pipeline=target={target}", stdin=source)
    assert ("llvm.x86" in lowered) == (target != "cpu:x86-64-v2")
    found = Device(target).compile(lowered)(w, x, np.zeros(len(w.codes), np.float32))
    assert_equal_where_specified(found, w, x)


@pytest.mark.parametrize("format", FORMATS)
def test_every_pair_of_scales(device, format):
    scales = np.full((256, 32 // BLOCKS[format]), ONE[format], np.uint8)
    scales[:, -1] = np.arange(256)
    nibbles = np.zeros((256, 32), np.uint8)
    nibbles[:, -1] = 2
    operand = FP4(pack(nibbles), scales, format)
    expected = product(operand, operand)[0]
    specified = np.isnan(expected) | (expected == 0) | (abs(expected) >= 2.0**-126)
    specified &= ~(abs(expected) >= 2.0**128)
    found = device.matvec(operand, operand)
    np.testing.assert_array_equal(found[specified], expected[specified])


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("format", FORMATS)
def test_sums_that_fit_f32_are_exact(device, rng, format, kind):
    step = 8 if format == "nvfp4" else 1
    powers = [ONE[format] - step, ONE[format], ONE[format] + step]
    w, x = random_fp4(rng, (67, 4128), format, powers), random_fp4(rng, (4128,), format, powers)
    expected, magnitudes = product(w, x)
    assert magnitudes.max() < 2**20  # All terms are multiples of 2^-4.
    np.testing.assert_array_equal(device.matvec(w, as_vector(x, kind)), expected)


@pytest.mark.parametrize("format", FORMATS)
def test_block_sums_too_wide_for_f16(device, format):
    nibbles = np.full((32, 32), 7)
    np.fill_diagonal(nibbles, 1)
    w = with_unit_scales(nibbles, format)
    np.testing.assert_array_equal(device.matvec(w, w), product(w, w)[0])


@pytest.mark.parametrize("kind", ["bf16", "f32"])
def test_smallest_scale_against_a_huge_vector(device, kind):
    w = FP4(np.full((1, 16), 0x77, np.uint8), np.zeros((1, 1), np.uint8), "mxfp4")
    x = np.full(32, 2.0**127, FLOAT_DTYPES[kind])
    assert device.matvec(w, x) == 32 * CODE_VALUES[7]


@pytest.mark.parametrize("format", FORMATS)
def test_nan_scale_reaches_exactly_its_outputs(device, rng, format):
    w, x = random_fp4(rng, (2, 37, 1056), format), random_fp4(rng, (2, 3, 1056), format)
    w.scales[0, 5, -1] = w.scales[1, 36, 0] = x.scales[1, 1, 7] = NAN[format]
    w.codes[0, 5] = 0
    expected = np.zeros((2, 3, 37), bool)
    expected[0, :, 5] = expected[1, :, 36] = expected[1, 1] = True
    np.testing.assert_array_equal(np.isnan(device.matvec(w, x)), expected)


@pytest.mark.parametrize("kind", ["f16", "bf16"])
@pytest.mark.parametrize("format", FORMATS)
def test_infinities_in_a_vector(device, format, kind):
    """With one vector and with several, which take other atoms."""
    w = with_unit_scales(np.tile([[2], [9], [0], [7]], (4, 1024)), format)
    x = np.ones((4, 1024), FLOAT_DTYPES[kind])
    x[0, 0] = x[1, 1023] = x[2, 5] = np.inf
    x[2, 6] = -np.inf
    with np.errstate(invalid="ignore"):
        expected = (x.astype(float)[:, None] * to_float64(w)).sum(-1)
    np.testing.assert_array_equal(device.matvec(w, x[0]), expected[0])
    np.testing.assert_array_equal(device.matvec(w, x), expected)


def test_same_call_gives_same_bits(device, rng):
    w, x = random_fp4(rng, (1000, 7168), "nvfp4"), random_vector(rng, (7168,), "nvfp4", "bf16")
    first = device.matvec(w, x)
    for _ in range(3):
        np.testing.assert_array_equal(device.matvec(w, x), first)
