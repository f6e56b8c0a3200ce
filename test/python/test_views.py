"""Reshapes, slices and constants around a product cost no kernel."""

import fp4
import numpy as np
import pytest
from commands import run
from fp4._core.arrays import view
from fp4._core.binary import build
from launches import count_launches
from reference import product, random_fp4

HEADS = """
func.func @f(%w: tensor<4x16x64xf4E2M1FN>, %s: tensor<4x16x4xf8E4M3FN>, %x: tensor<Bx3x64xf32>,
             %angles: tensor<3x16xf32>) -> tensor<Bx3x4x16xf32> {
  %c0 = arith.constant 0 : index
  %b = tensor.dim %x, %c0 : tensor<Bx3x64xf32>
  %a = tensor.collapse_shape %w [[0, 1], [2]] : tensor<4x16x64xf4E2M1FN> into tensor<64x64xf4E2M1FN>
  %sa = tensor.collapse_shape %s [[0, 1], [2]] : tensor<4x16x4xf8E4M3FN> into tensor<64x4xf8E4M3FN>
  %v = tensor.collapse_shape %x [[0, 1], [2]] : tensor<Bx3x64xf32> into tensor<Nx64xf32>
  %n = tensor.dim %v, %c0 : tensor<Nx64xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero SIZES : tensor<Nx64xf32>
  %y = fp4.scaled_matvec matrix(%a, %sa : tensor<64x64xf4E2M1FN>, tensor<64x4xf8E4M3FN>)
      vector(%v : tensor<Nx64xf32>) outs(%zeros : tensor<Nx64xf32>) -> tensor<Nx64xf32>
  %heads = tensor.expand_shape %y [[0, 1], [2, 3]] output_shape [COUNT, 3, 4, 16]
      : tensor<Nx64xf32> into tensor<Bx3x4x16xf32>
  %r = linalg.elementwise kind=#linalg.elementwise_kind<mul>
      indexing_maps = [affine_map<(b, s, h, d) -> (b, s, h, d)>, affine_map<(b, s, h, d) -> (s, d)>,
                       affine_map<(b, s, h, d) -> (b, s, h, d)>]
      ins(%heads, %angles : tensor<Bx3x4x16xf32>, tensor<3x16xf32>)
      outs(%heads : tensor<Bx3x4x16xf32>) -> tensor<Bx3x4x16xf32>
  return %r : tensor<Bx3x4x16xf32>
}"""


def fill(source, **words):
    for word, text in words.items():
        source = source.replace(word, text)
    return source


STATIC = fill(HEADS, Bx="2x", Nx6="6x6", SIZES="", COUNT="2")
DYNAMIC = fill(HEADS, Bx="?x", Nx6="?x6", SIZES="[%n]", COUNT="%b")


def draw(rng, rows, *vectors):
    """A matrix and vectors whose sums are exact, and those sums."""
    w = random_fp4(rng, (rows, 64), "nvfp4", [0x28, 0x30])
    x = (rng.integers(-4, 5, (*vectors, 64)) / 8).astype(np.float32)
    return w, x, product(w, x.reshape(-1, 64))[0].reshape(*vectors, rows)


def test_leading_dimensions_are_copied_only_for_their_strides():
    assert count_launches(STATIC) == 1
    for buffer in 0, 1, 2, 4:
        assert count_launches(STATIC, padded=[buffer]) == 2


@pytest.mark.parametrize("source", [STATIC, DYNAMIC], ids=["static", "dynamic"])
def test_any_strides(source, device, rng):
    w, x, sums = draw(rng, 64, 2, 3)
    angles = rng.integers(-3, 4, (3, 16)).astype(np.float32)
    module = fp4.compile(source, **device.options)
    for step in 1, 2:
        arrays = w.codes.reshape(4, 16, -1), w.scales.reshape(4, 16, -1), x
        spaced = [device.put(np.repeat(array, step, 0))[::step] for array in arrays]
        found = device.get(module.f(*spaced, device.put(angles)))
        np.testing.assert_array_equal(found, sums.reshape(2, 3, 4, 16) * angles[:, None])


def test_result_with_gaps(device, rng):
    w, x, sums = draw(rng, 64, 2, 3)
    arrays = w.codes.reshape(4, 16, -1), w.scales.reshape(4, 16, -1), x, np.ones((3, 16), "f4")
    memory = device.put(np.full((2, 4, 4, 20), -7, np.float32))
    views = [view(a, "a buffer") for a in (*map(device.put, arrays), memory[:, :3, :, :16])]
    build(STATIC.encode(), **device.options).call("f", views, views[0].place)
    expected = np.full(memory.shape, -7.0)
    expected[:, :3, :, :16] = sums.reshape(2, 3, 4, 16)
    np.testing.assert_array_equal(device.get(memory), expected)


def around(body, results, vectors="", arguments=""):
    y = f"tensor<{vectors}40xf32>"
    return f"""
    func.func @f(%w: tensor<40x64xf4E2M1FN>, %s: tensor<40x4xf8E4M3FN>,
                 %x: tensor<{vectors}64xf32>{arguments}) -> ({results}) {{
      %zero = arith.constant dense<0.0> : {y}
      %y = fp4.scaled_matvec matrix(%w, %s : tensor<40x64xf4E2M1FN>, tensor<40x4xf8E4M3FN>)
          vector(%x : tensor<{vectors}64xf32>) outs(%zero : {y}) -> {y}
      {body}
    }}"""


def test_flattened_before_the_epilogue(device, rng):
    flat = "tensor<120xf32>"
    body = f"""%all = tensor.collapse_shape %y [[0, 1]] : tensor<3x40xf32> into {flat}
      %r = arith.addf %all, %bias : {flat}
      return %r : {flat}"""
    source = around(body, flat, "3x", f", %bias: {flat}")
    w, x, sums = draw(rng, 40, 3)
    bias = np.arange(120, dtype=np.float32)
    np.testing.assert_array_equal(device.compile(source)(w, x, bias), sums.ravel() + bias)
    assert count_launches(source) == 1


@pytest.mark.parametrize("vectors", [1, 5])
def test_slices_are_one_kernel(vectors, device, rng):
    q, k, v, y = (f"tensor<{vectors}x{rows}xf32>" for rows in (25, 8, 7, 40))
    body = f"""%q = tensor.extract_slice %y[0, 0][{vectors}, 25][1, 1] : {y} to {q}
      %k = tensor.extract_slice %y[0, 25][{vectors}, 8][1, 1] : {y} to {k}
      %v = tensor.extract_slice %y[0, 33][{vectors}, 7][1, 1] : {y} to {v}
      %scaled = arith.mulf %k, %factors : {k}
      return %q, %scaled, %v : {q}, {k}, {v}"""
    source = around(body, f"{q}, {k}, {v}", f"{vectors}x", f", %factors: {k}")
    w, x, sums = draw(rng, 40, vectors)
    factors = rng.integers(-3, 4, (vectors, 8)).astype(np.float32)
    expected = sums[:, :25], sums[:, 25:33] * factors, sums[:, 33:]
    for found, wanted in zip(device.compile(source)(w, x, factors), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert count_launches(source) == 1


def with_constants(w, is_packed):
    """The codes are bytes, or else FP4, which a resource holds a byte an element."""
    rows = len(w.codes)
    codes, scales, y = (f"tensor<{rows}x{t}>" for t in ("64xf4E2M1FN", "4xf8E4M3FN", "f32"))
    stored = w.codes if is_packed else np.stack([w.codes & 15, w.codes >> 4], -1)
    matrix = f"%w = arith.constant dense_resource<codes> : {codes}"
    if is_packed:
        matrix = f"""%bytes = arith.constant dense_resource<codes> : tensor<{rows}x32xi8>
          %w = fp4.from_bytes %bytes : tensor<{rows}x32xi8> to {codes}"""
    return f"""func.func @f(%x: tensor<64xf32>) -> {y} {{
      {matrix}
      %raw = arith.constant dense_resource<scales> : tensor<{rows}x4xi8>
      %s = arith.bitcast %raw : tensor<{rows}x4xi8> to {scales}
      %zero = arith.constant dense<0.0> : {y}
      %y = fp4.scaled_matvec matrix(%w, %s : {codes}, {scales}) vector(%x : tensor<64xf32>)
          outs(%zero : {y}) -> {y}
      return %y : {y}
    }}
    {{-# dialect_resources: {{ builtin: {{ codes: "0x01000000{stored.tobytes().hex()}",
        scales: "0x01000000{w.scales.tobytes().hex()}" }} }} #-}}"""


@pytest.mark.parametrize("is_packed", [False, True])
def test_constants_are_read_in_place(is_packed, device, rng):
    w, x, sums = draw(rng, 100)
    source = with_constants(w, is_packed)
    np.testing.assert_array_equal(device.compile(source)(x), sums)
    assert count_launches(source) == 1


def test_constants_are_not_captured(gpu, rng):
    """The first call may be in a capture, and a call before the replay needs them too."""
    import torch

    w, x, sums = draw(rng, 100)
    function, x = fp4.compile(with_constants(w, True), **gpu.options).f, gpu.put(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = function(x)
    np.testing.assert_array_equal(gpu.get(function(x)), sums)
    graph.replay()
    np.testing.assert_array_equal(gpu.get(captured), sums)


@pytest.mark.parametrize("target", ["cpu", "sm_90", "gfx950"])
def test_an_object_is_as_large_as_its_weights(target, rng, tmp_path):
    w = random_fp4(rng, (1 << 16, 64), "nvfp4")
    flags = f"--target={target}", "--emit=object", "-o", tmp_path / "f.o"
    run("fp4-compile", *flags, stdin=with_constants(w, True))
    assert 1 <= (tmp_path / "f.o").stat().st_size / (w.codes.size + w.scales.size) < 1.1
