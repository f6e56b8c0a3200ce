"""Operands that are views, scalars or the results of other kernels."""

import fp4
import numpy as np
import pytest
from devices import Device
from reference import FLOAT_DTYPES, product, quantize, random_fp4, swizzle, to_float64
from sources import operand, product_source, tensor
from test_functions import MATRIX, MATRIX_USE, T, function


@pytest.fixture(params=[("cpu", False), ("sm_90", False), ("sm_90", True)], ids=str)
def device(request):
    return Device(*request.param)


@pytest.fixture
def w(rng):
    return random_fp4(rng, (40, 64), "nvfp4", [0x28, 0x30, 0x38])


def test_views_with_a_stride_along_k(device, rng, w):
    source = f"""
    func.func @f(%a: tensor<40x64xf4E2M1FN>, %spread: tensor<1024xf8E4M3FN>,
                 %columns: tensor<64x3xf32>, %init: {T}) -> ({T}, {T}) {{
      %stored = tensor.extract_slice %spread[0][512][2]
          : tensor<1024xf8E4M3FN> to tensor<512xf8E4M3FN>
      %sa = fp4.unswizzle %stored layout(blocked_128x4)
          : tensor<512xf8E4M3FN> to tensor<40x4xf8E4M3FN>
      %x = tensor.extract_slice %columns[0, 1][64, 1][1, 1] : tensor<64x3xf32> to tensor<64xf32>
      %q, %sq = fp4.quantize %x : tensor<64xf32> to tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>
      %y = fp4.scaled_matvec matrix({MATRIX_USE}) vector(%x : tensor<64xf32>)
          outs(%init : {T}) -> {T}
      %z = fp4.scaled_matvec matrix({MATRIX_USE}) vector({operand("q", (64,), "nvfp4")[1]})
          outs(%init : {T}) -> {T}
      return %y, %z : {T}, {T}
    }}"""
    spread = np.full(1024, 0xFF, np.uint8)
    spread[::2] = swizzle(w.scales, "blocked_128x4")
    columns = rng.integers(-6, 7, (64, 3)).astype(np.float32)
    y, z = device.compile(source)(w.codes, spread, columns, np.zeros(40, np.float32))
    np.testing.assert_array_equal(y, product(w, columns[:, 1])[0])
    np.testing.assert_array_equal(z, product(w, quantize(columns[:, 1], "nvfp4"))[0])


def test_expansion_into_two_dynamic_extents(device, rng, w):
    source = product_source("??", "?", kind="f32").replace(
        "%a: tensor<?x?xf4E2M1FN>", "%m: index, %k: index, %flat: tensor<?xf4E2M1FN>"
    )
    expansion = """%a = tensor.expand_shape %flat [[0, 1]] output_shape [%m, %k]
        : tensor<?xf4E2M1FN> into tensor<?x?xf4E2M1FN>"""
    call = device.compile(source.replace("%y =", f"{expansion} %y ="))
    x = rng.integers(-6, 7, 64).astype(np.float32)
    y = call(40, 64, w.codes.ravel(), w.scales, x, np.zeros(40, np.float32))
    np.testing.assert_array_equal(y, product(w, x)[0])


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_arithmetic_on_narrow_scalars(device, w, element):
    body = f"""%y = PRODUCT(%zero)
      %e = math.exp %p : {element}
      %less = arith.cmpf olt, %e, %q : {element}
      %s = arith.select %less, %p, %q : {element}
      %wide = arith.extf %s : {element} to f32
      %factor = tensor.splat %wide : {T}
      %z = arith.mulf %y, %factor : {T}
      return %z : {T}"""
    call = device.compile(function(body, f", %p: {element}, %q: {element}"))
    x = np.ones(64, np.float32)
    np.testing.assert_array_equal(call(w, x, 0.5, 2.0), 0.5 * product(w, x)[0])
    np.testing.assert_array_equal(call(w, x, 1.0, 2.0), 2 * product(w, x)[0])


def test_split_product_before_another_of_its_shape(rng, w):
    """Both start from the same zeros, which CSE shares."""
    schedule = """schedule(#fp4.schedule<atom = <float_dot, lanes = 32 x 1>, rows = 64,
        k_subgroups = 2, step_rows = 32, step_k = 32, split_k = 2>)"""
    head = f"fp4.scaled_matvec matrix({MATRIX_USE}) vector(%x : tensor<64xf32>)"
    source = f"""func.func @f({MATRIX}, %x: tensor<64xf32>, %init: {T}) -> {T} {{
      %y = {head} outs(%init : {T}) {schedule} -> {T}
      %z = {head} outs(%y : {T}) -> {T}
      return %z : {T}
    }}"""
    x = rng.integers(-6, 7, 64).astype(np.float32)
    z = Device("sm_90", simulate=True).compile(source)(w, x, np.zeros(40, np.float32))
    np.testing.assert_array_equal(z, 2 * to_float64(w) @ x)


def test_simulator_allows_a_load_that_llvm_speculates(rng):
    """Only lane 0 loads the absent second vector's place in shared memory, at a known address."""
    schedule = "atom = <float_dot, lanes = 1 x 32>, vectors = 2, rows = 1, step_rows = 1, "
    schedule += "step_k = 1024, stage_vector = true"
    source = product_source((1, 16), ("?", 16), kind="f16", schedule=schedule)
    w, x = random_fp4(rng, (1, 16), "nvfp4"), np.ones((1, 16), FLOAT_DTYPES["f16"])
    y = Device("sm_90", simulate=True).compile(source)(w, x, np.zeros((1, 1), np.float32))
    np.testing.assert_array_equal(y, product(w, x)[0])


def test_reshape_that_is_known_to_be_empty(device):
    source = """func.func @f(%a: tensor<?x0xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %flat = tensor.collapse_shape %a [[0, 1]] : tensor<?x0xf32> into tensor<?xf32>
      %negated = arith.negf %flat : tensor<?xf32>
      %y = arith.addf %negated, %b : tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    assert device.compile(source)(np.zeros((3, 0), np.float32), np.zeros(0, np.float32)).size == 0


def test_products_with_different_defaults_in_one_epilogue(rng):
    matrix, use = operand("a", (40, 64), "mxfp4")
    vector, plain = operand("x", (64,), "mxfp4")
    source = f"""func.func @f({matrix}, {vector}, %floats: tensor<64xf32>, %init: {T}) -> {T} {{
      %q, %sq = fp4.quantize %floats : tensor<64xf32> to tensor<64xf4E2M1FN>, tensor<2xf8E8M0FNU>
      %y = fp4.scaled_matvec matrix({use}) vector({plain}) outs(%init : {T}) -> {T}
      %z = fp4.scaled_matvec matrix({use}) vector({operand("q", (64,), "mxfp4")[1]})
          outs(%y : {T}) -> {T}
      return %z : {T}
    }}"""
    w, x = random_fp4(rng, (40, 64), "mxfp4", [127]), random_fp4(rng, (64,), "mxfp4", [127])
    call = Device("sm_90", simulate=True).compile(source)
    z = call(w, x, to_float64(x).astype(np.float32), np.zeros(40, np.float32))
    np.testing.assert_array_equal(z, 2 * product(w, x)[0])


def test_static_rows_too_far_apart_for_a_buffer_load(rng):
    """AMD's offsets have 32 bits. Only the pages of these five rows exist."""
    step, k = 1 << 21, 1024
    arguments, _ = operand("whole", (4 * step + 1, k), "mxfp4")
    codes, scales = (np.zeros((4 * step + 1, size), np.uint8) for size in (k // 2, k // 32))
    w, x = random_fp4(rng, (5, k), "mxfp4", [127]), np.ones(k, np.float32)
    codes[::step], scales[::step] = w.codes, w.scales
    slices = f"""
      %a = tensor.extract_slice %whole[0, 0][5, {k}][{step}, 1]
          : tensor<{len(codes)}x{k}xf4E2M1FN> to tensor<5x{k}xf4E2M1FN>
      %sa = tensor.extract_slice %swhole[0, 0][5, 32][{step}, 1]
          : tensor<{len(codes)}x32xf8E8M0FNU> to tensor<5x32xf8E8M0FNU>"""
    source = product_source((5, k), (k,), "mxfp4", "f32").replace("%y =", f"{slices} %y =")
    source = source.replace(operand("a", (5, k), "mxfp4")[0], arguments)
    y = fp4.compile(source, "gfx950", simulate=True).f(codes, scales, x, np.zeros(5, np.float32))
    np.testing.assert_array_equal(y, product(w, x)[0])


@pytest.mark.parametrize(
    ("sizes", "steps", "result"),
    [((1, 1, 1), (2, 2, 3), (1,)), ((1, 1, 3), (2, 3, 2), (1, 3)), ((2, 1, 1), (3, 1, 2), (2, 1))],
)
def test_slice_with_steps_that_drops_some_unit_dimensions(device, sizes, steps, result):
    sliced = tensor(result, "f32")
    function = device.compile(f"""
    func.func @f(%x: tensor<512xf32>) -> {sliced} {{
      %cube = tensor.expand_shape %x [[0, 1, 2]] output_shape [8, 8, 8]
          : tensor<512xf32> into tensor<8x8x8xf32>
      %part = tensor.extract_slice %cube[1, 2, 3] {list(sizes)} {list(steps)}
          : tensor<8x8x8xf32> to {sliced}
      %y = arith.negf %part : {sliced}
      return %y : {sliced}
    }}""")
    x = np.arange(512, dtype=np.float32)
    picks = (
        first + step * np.arange(n) for first, step, n in zip((1, 2, 3), steps, sizes, strict=True)
    )
    np.testing.assert_array_equal(function(x), -x.reshape(8, 8, 8)[np.ix_(*picks)].reshape(result))


def test_function_without_tensor_arguments(device):
    function = device.compile("""
    func.func @f(%x: f32) -> tensor<3xf32> {
      %y = tensor.splat %x : tensor<3xf32>
      return %y : tensor<3xf32>
    }""")
    np.testing.assert_array_equal(function(2.5), [2.5] * 3)
