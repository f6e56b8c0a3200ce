"""Swizzled storage, read in place and converted."""

import runpy

import fp4
import numpy as np
import pytest
from commands import ROOT, run
from devices import block_scaled, require_gpu
from reference import (
    FORMATS,
    FP4,
    assert_within_bound,
    product,
    quantize,
    random_fp4,
    random_vector,
    swizzle,
)


def test_reference_has_the_published_offsets():
    cases = [
        ("blocked_128x4", 90, 13, 13333),
        ("aiter", 90, 13, 15686),
        ("aiter codes", 1440, 37, 230933),
    ]
    for layout, columns, column, offset in cases:
        array = np.zeros((176, columns), np.uint8)
        array[161, column] = 1
        assert np.flatnonzero(swizzle(array, layout, padding=0)) == offset


@pytest.mark.parametrize(("m", "k"), [(1, 32), (75, 256), (144, 768), (48, 2880)])
@pytest.mark.parametrize("scale_layout", ["plain", "blocked_128x4", "aiter"])
@pytest.mark.parametrize("format", FORMATS)
def test_padding_never_reaches_a_result(device, rng, format, scale_layout, m, k):
    w, x = random_fp4(rng, (m, k), format), random_fp4(rng, (k,) if k == 768 else (3, k), format)
    for code_layout in ["plain", "aiter"] if m % 16 == k % 64 == 0 else ["plain"]:
        operands = (
            block_scaled(w, code_layout, scale_layout),
            block_scaled(x, "plain", scale_layout),
        )
        assert_within_bound(device.matvec(*operands), *product(w, x))


def test_unaligned_stack_in_layouts(device, rng):
    w, x = random_fp4(rng, (3, 48, 320), "mxfp4"), random_vector(rng, (3, 2, 320), "mxfp4", "bf16")
    found = device.matvec(block_scaled(w, "aiter", "aiter"), x, offset=1)
    assert_within_bound(found, *product(w, x))


@pytest.mark.parametrize("shape", [(192,), (144, 2880), (2, 16, 64)])
@pytest.mark.parametrize("scale_layout", ["blocked_128x4", "aiter"])
def test_conversion_both_ways(hardware, rng, scale_layout, shape):
    data = random_fp4(rng, shape, "mxfp4")
    code_layout = "aiter" if len(shape) > 1 else "plain"
    swizzled = hardware.put(data).to_layout(code_layout=code_layout, scale_layout=scale_layout)
    expected = block_scaled(data, code_layout, scale_layout)
    np.testing.assert_array_equal(hardware.get(swizzled.codes), expected.codes)
    np.testing.assert_array_equal(
        hardware.get(swizzled.scales).ravel(), swizzle(data.scales, scale_layout, 0)
    )
    plain = hardware.put(expected).to_layout()
    np.testing.assert_array_equal(hardware.get(plain.codes), data.codes)
    np.testing.assert_array_equal(hardware.get(plain.scales), data.scales)


DYNAMIC = """
func.func @f(%codes: tensor<?xf4E2M1FN>, %scales: tensor<?xf8E8M0FNU>, %x: tensor<?xf16>,
             %init: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf8E8M0FNU>) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %init, %c0 : tensor<?xf32>
  %k = tensor.dim %x, %c0 : tensor<?xf16>
  %blocks = affine.apply affine_map<()[k] -> (k floordiv 32)>()[%k]
  %a = fp4.unswizzle %codes[%m, %k] layout(aiter_codes) : tensor<?xf4E2M1FN> to tensor<?x?xf4E2M1FN>
  %sa = fp4.unswizzle %scales[%m, %blocks] layout(aiter_scales)
      : tensor<?xf8E8M0FNU> to tensor<?x?xf8E8M0FNU>
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<?x?xf4E2M1FN>, tensor<?x?xf8E8M0FNU>)
      vector(%x : tensor<?xf16>) outs(%init : tensor<?xf32>) -> tensor<?xf32>
  %copy = fp4.unswizzle %scales[%m, %blocks] layout(aiter_scales)
      : tensor<?xf8E8M0FNU> to tensor<?x?xf8E8M0FNU>
  %other = fp4.swizzle %copy layout(blocked_128x4) : tensor<?x?xf8E8M0FNU> to tensor<?xf8E8M0FNU>
  return %y, %other : tensor<?xf32>, tensor<?xf8E8M0FNU>
}"""


def test_dynamic_extents(device, rng, tmp_path):
    data, x = random_fp4(rng, (48, 320), "mxfp4"), random_vector(rng, (320,), "mxfp4", "f16")
    w, init = block_scaled(data, "aiter", "aiter"), np.zeros(48, np.float32)
    function = device.compile(DYNAMIC)
    y, blocked = function(w.codes.ravel(), w.scales, x, init)
    assert_within_bound(y, *product(data, x))
    np.testing.assert_array_equal(blocked, swizzle(data.scales, "blocked_128x4", 0))
    with pytest.raises(ValueError, match=r"fp4.unswizzle's storage to be 4096, found 4095"):
        function(w.codes.ravel(), w.scales[1:], x, init)
    with pytest.raises(ValueError, match="M of aiter_codes modulo 16 to be 0, found 15"):
        function(w.codes.ravel(), w.scales, x, init[1:])

    for index, array in enumerate([w.codes.ravel(), w.scales, x, init]):
        np.save(tmp_path / f"{index}.npy", array)
    inputs = [f"--input={tmp_path}/{index}.npy" for index in range(4)]
    assert "check passed" in run("fp4-run", "--check", *device.flags, *inputs, stdin=DYNAMIC)


@pytest.mark.parametrize("kind", ["fp4", "bf16"])
def test_offsets_past_4_gib(device, rng, kind):
    """Three rows that are over 2 GiB apart, of which only the touched pages exist on the host."""
    w, x = random_fp4(rng, (3, 1024), "nvfp4"), random_vector(rng, (1024,), "nvfp4", kind)
    if device.is_gpu:
        import torch

        memory = torch.empty((3, (1 << 31) + 1024), dtype=torch.uint8, device="cuda")
    else:
        memory = np.empty((3, (1 << 31) + 1024), np.uint8)
    codes, scales = memory[:, 16:528], memory[:, 528:592]
    codes[...], scales[...] = device.put(w.codes), device.put(w.scales)
    y = fp4.matvec(fp4.BlockScaled(codes, scales, "nvfp4"), device.put(x), **device.options)
    assert_within_bound(device.get(y), *product(w, x))


@pytest.fixture(params=["cpu", "cuda"])
def to_torch(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda":
        require_gpu()
    return lambda array, dtype: (
        torch.from_numpy(array).to(request.param).view(getattr(torch, dtype))
    )


def test_nvfp4_gemv_example(to_torch, rng):
    w, x = random_fp4(rng, (2, 384, 512), "nvfp4"), random_fp4(rng, (2, 128, 512), "nvfp4")
    a, b = (to_torch(data.codes, "float4_e2m1fn_x2").permute(1, 2, 0) for data in (w, x))
    permuted = [
        to_torch(
            swizzle(data.scales, "blocked_128x4").reshape(2, -1, 8, 32, 4, 4), "float8_e4m3fn"
        ).permute(3, 4, 1, 5, 2, 0)
        for data in (w, x)
    ]
    c = to_torch(np.zeros((2, 384, 1), np.float16), "float16").permute(1, 2, 0)
    custom_kernel = runpy.run_path(str(ROOT / "examples/nvfp4_gemv.py"))["custom_kernel"]
    assert custom_kernel((a, b, None, None, *permuted, c)) is c
    assert_within_bound(
        c[:, 0].T.cpu().numpy(), *product(w, FP4(x.codes[:, 0], x.scales[:, 0], "nvfp4"))
    )


def test_amd_mxfp4_mm_example(to_torch, rng):
    w, x = random_fp4(rng, (96, 512), "mxfp4"), random_vector(rng, (4, 512), "mxfp4", "bf16")
    shuffled = block_scaled(w, "aiter", "aiter")
    codes = to_torch(shuffled.codes, "float4_e2m1fn_x2")
    scales = to_torch(shuffled.scales.reshape(256, 16), "float8_e8m0fnu")
    custom_kernel = runpy.run_path(str(ROOT / "examples/amd_mxfp4_mm.py"))["custom_kernel"]
    y = custom_kernel((to_torch(x.view(np.int16), "bfloat16"), None, None, codes, scales))
    found = y.float().cpu().numpy().astype(x.dtype)
    assert_within_bound(found, *product(w, quantize(x, "mxfp4", "even")))
