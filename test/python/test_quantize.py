"""fp4.quantize and fp4.dequantize, alone and fused."""

import fp4
import ml_dtypes
import numpy as np
import pytest
from commands import run
from devices import block_scaled
from reference import (
    BLOCKS,
    FLOAT_DTYPES,
    FORMATS,
    FP4,
    SCALE_ELEMENTS,
    assert_within_bound,
    pack,
    product,
    quantize,
    random_fp4,
    random_vector,
    to_float64,
)
from sources import operand

EVERY_BF16 = np.arange(1 << 16, dtype=np.uint16).view(ml_dtypes.bfloat16)
RECIPES = [("mxfp4", {"rule": rule}) for rule in ("floor", "even", "rceil")]
RECIPES += [("nvfp4", {"global_scale": scale}) for scale in (1.0, 0.0123)]


def assert_same_bytes(found, expected):
    np.testing.assert_array_equal(found.scales, expected.scales)
    np.testing.assert_array_equal(found.codes, expected.codes)


@pytest.mark.parametrize(("format", "options"), RECIPES)
def test_every_bf16_value(device, format, options):
    """As a block's largest magnitude, and as an element under a scale of 1."""
    block = BLOCKS[format]
    alone = np.zeros((1 << 16, block), ml_dtypes.bfloat16)
    alone[np.arange(1 << 16), np.arange(1 << 16) % block] = EVERY_BF16
    with np.errstate(invalid="ignore"):
        small = EVERY_BF16[abs(EVERY_BF16) <= 6]
    beside_six = np.resize(small, (len(small) // (block - 1) + 1, block - 1))
    beside_six = np.pad(beside_six, [(0, 0), (0, 1)], constant_values=6)
    values = np.vstack([alone, beside_six])
    found, _ = device.call(fp4.quantize, values, format, **options)
    assert_same_bytes(found, quantize(values, format, **options))


@pytest.mark.parametrize("kind", ["f16", "f32"])
@pytest.mark.parametrize(("format", "options"), RECIPES[1:4])
def test_other_types_over_their_whole_range(device, rng, format, options, kind):
    info = np.finfo(FLOAT_DTYPES[kind])
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp - 2, (3, 100, 1))
    values = np.ldexp(rng.standard_normal((3, 100, 64)).clip(-3, 3), exponents).astype(info.dtype)
    found, _ = device.call(fp4.quantize, values, format, **options)
    assert_same_bytes(found, quantize(values, format, **options))


@pytest.mark.parametrize("format", FORMATS)
def test_ties_go_to_even(device, format):
    ties = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6], np.float32)
    options = {"global_scale": 1} if format == "nvfp4" else {}
    found, _ = device.call(fp4.quantize, np.tile([*ties, *-ties], 2), format, **options)
    expected = np.array([0, 1, 1, 2, 2, 4, 4, 6])
    np.testing.assert_array_equal(to_float64(found)[:16], [*expected, *-expected])


def test_nvfp4_chooses_its_global_scale(device, rng):
    values = rng.standard_normal((5, 64)).astype(np.float32)
    largest = abs(values).max() * 2
    values[0, :2], values[1, 20] = (largest, np.inf), np.nan
    found, scale = device.call(fp4.quantize, values, "nvfp4")
    assert scale == largest / np.float32(2688)
    assert_same_bytes(found, quantize(values, "nvfp4", global_scale=scale))
    assert device.call(fp4.quantize, np.zeros((2, 16), np.float32), "nvfp4")[1] == 1
    assert device.call(fp4.quantize, np.zeros((0, 16), np.float32), "nvfp4")[0].codes.shape == (
        0,
        8,
    )


@pytest.mark.parametrize("format", FORMATS)
def test_dequantize_every_code_and_scale(device, format):
    codes = pack(np.resize(np.arange(16), (256, BLOCKS[format])))
    data = FP4(codes, np.arange(256, dtype=np.uint8)[:, None], format)
    with np.errstate(over="ignore"):
        expected = to_float64(data).astype(np.float32)
    np.testing.assert_array_equal(device.call(fp4.dequantize, data), expected)
    arguments, use = operand("a", codes.shape[:1] + expected.shape[1:], format)
    result = f"tensor<256x{BLOCKS[format]}xf32>"
    source = f"""func.func @f({arguments}) -> {result} {{
      %x = fp4.dequantize {use} to {result}
      return %x : {result}
    }}"""
    np.testing.assert_array_equal(device.compile(source)(data), expected)


@pytest.mark.parametrize("kind", FLOAT_DTYPES)
def test_dequantize_multiplies_the_scales_first(device, rng, kind):
    """As ModelOpt does. The other order differs in the last bit."""
    data, scale = random_fp4(rng, (37, 48), "nvfp4"), rng.uniform(0.1, 1, 37).astype(np.float32)
    scales = data.scales.view(ml_dtypes.float8_e4m3fn).astype(np.float32) * scale[:, None]
    codes = to_float64(data._replace(scales=np.full_like(data.scales, 0x38))).astype(np.float32)
    expected = (codes * scales.repeat(16, -1)).astype(FLOAT_DTYPES[kind])
    w = block_scaled(data, global_scale=scale)
    for _ in range(2):
        found = device.call(fp4.dequantize, w, out_dtype=FLOAT_DTYPES[kind])
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found, expected)


def test_dequantize_applies_layouts_and_the_global_scale(hardware, rng):
    data, scale = random_fp4(rng, (2, 16, 64), "nvfp4"), np.array([2, 0.25], np.float16)
    w = block_scaled(data, "aiter", "blocked_128x4", global_scale=scale)
    expected = to_float64(data) * scale[:, None, None]
    np.testing.assert_array_equal(hardware.call(fp4.dequantize, w), expected)


@pytest.mark.parametrize("shape", [(1056,), (19, 1056)])
@pytest.mark.parametrize(("format", "options"), [RECIPES[1], RECIPES[4]])
def test_quantizing_inside_the_product(device, rng, format, options, shape):
    w, x = random_fp4(rng, (70, 1056), format), random_vector(rng, shape, format, "bf16")
    sums, magnitudes = product(w, quantize(x, format, **options))
    scale = options.get("global_scale")
    options = {"x_global_scale": scale} if scale else options
    y = device.call(fp4.matvec, w, x, quantize_x=True, **options)
    assert_within_bound(y, sums * (scale or 1), magnitudes * (scale or 1))


@pytest.mark.parametrize("format", FORMATS)
def test_check_knows_these_ops(device, format):
    """K is dynamic, so the vector is quantized by a kernel of its own."""
    codes, scales = "tensor<?x?xf4E2M1FN>", f"tensor<?x?x{SCALE_ELEMENTS[format]}>"
    arguments, use = operand("a", "??", format)
    floats, option = "tensor<?x?xf32>", "rule(rceil)" if format == "mxfp4" else "global_scale(%g)"
    source = f"""
    func.func @f({arguments}, %x: {floats}, %init: {floats}, %g: f32)
        -> ({floats}, tensor<?x?xbf16>, {codes}) {{
      %q, %sq = fp4.quantize %x {option} : {floats} to {codes}, {scales}
      %y = fp4.scaled_matvec matrix({use}) vector(%q, %sq : {codes}, {scales})
          outs(%init : {floats}) -> {floats}
      %back = fp4.dequantize %q, %sq : {codes}, {scales} to tensor<?x?xbf16>
      return %y, %back, %q : {floats}, tensor<?x?xbf16>, {codes}
    }}"""
    assert "check passed" in run("fp4-run", "--check", *device.flags, stdin=source)
