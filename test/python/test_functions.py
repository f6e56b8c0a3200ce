"""What may stand around a product in a compiled function."""

import fp4
import ml_dtypes
import numpy as np
import pytest
from launches import count_launches
from reference import CODE_VALUES, SCALE_DTYPES, SCALE_ELEMENTS, product, random_fp4, to_float64
from sources import operand

MATRIX, MATRIX_USE = operand("a", (40, 64), "nvfp4")
T = "tensor<40xf32>"


def function(body, arguments="", results=T):
    """@f(matrix, x, ...), in which `PRODUCT(init)` is their product."""
    head = f"fp4.scaled_matvec matrix({MATRIX_USE}) vector(%x : tensor<64xf32>)"
    for init in "%zero", "%init":
        body = body.replace(f"PRODUCT({init})", f"{head} outs({init} : {T}) -> {T}")
    return f"""
    func.func @f({MATRIX}, %x: tensor<64xf32>{arguments}) -> ({results}) {{
      %zero = arith.constant dense<0.0> : {T}
      {body}
    }}"""


@pytest.fixture
def data(rng):
    """A matrix and a vector whose sums are exact, and those sums."""
    w = random_fp4(rng, (40, 64), "nvfp4", [0x28, 0x30])
    x = (rng.integers(-4, 5, 64) / 8).astype(np.float32)
    return w, x, product(w, x)[0]


def test_outs_is_added_and_left_unchanged(device, data):
    w, x, sums = data
    source = function(f"%y = PRODUCT(%init) return %y : {T}", f", %init: {T}")
    values = np.arange(40, dtype=np.float32)
    matrix, init = device.put(w), device.put(values)
    y = fp4.compile(source, **device.options).f(matrix.codes, matrix.scales, device.put(x), init)
    np.testing.assert_array_equal(device.get(y), sums + values)
    np.testing.assert_array_equal(device.get(init), values)


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        (f"%init = arith.constant dense<1.5> : {T}", 1.5),
        (f"%init = arith.constant dense<{[float(i) for i in range(40)]}> : {T}", np.arange(40)),
        (f"%e = tensor.empty() : {T} %init = linalg.fill ins(%s : f32) outs(%e : {T}) -> {T}", 3),
        (f"%v = tensor.extract %t[] : tensor<f32> %init = tensor.splat %v : {T}", 5),
    ],
    ids=["splat", "constant", "fill", "extract"],
)
def test_kinds_of_outs(device, data, definition, value):
    w, x, sums = data
    body = f"{definition} %y = PRODUCT(%init) return %y : {T}"
    call = device.compile(function(body, ", %s: f32, %t: tensor<f32>"))
    np.testing.assert_array_equal(call(w, x, 3.0, np.array(5, np.float32)), sums + value)


def test_sum_with_several_uses(device, data):
    w, x, sums = data
    results = f"{T}, tensor<40xbf16>, {T}, tensor<64xf32>"
    body = f"""%y = PRODUCT(%zero)
      %z = arith.truncf %y : {T} to tensor<40xbf16>
      return %y, %z, %y, %x : {results}"""
    y, z, again, copy = device.compile(function(body, results=results))(w, x)
    np.testing.assert_array_equal(y, sums)
    np.testing.assert_array_equal(z, sums.astype(ml_dtypes.bfloat16))
    np.testing.assert_array_equal(again, sums)
    np.testing.assert_array_equal(copy, x)


def test_chain_of_products_on_slices(device, data):
    w, x, sums = data
    body = f"""%h = PRODUCT(%zero)
      %r = arith.maximumf %h, %zero : {T}
      %v = tensor.extract_slice %r[4][32][1] : {T} to tensor<32xf32>
      %b = tensor.extract_slice %a[0, 16][40, 32][1, 1]
          : tensor<40x64xf4E2M1FN> to tensor<40x32xf4E2M1FN>
      %sb = tensor.extract_slice %sa[0, 1][40, 2][1, 1]
          : tensor<40x4xf8E4M3FN> to tensor<40x2xf8E4M3FN>
      %y = fp4.scaled_matvec matrix({operand("b", (40, 32), "nvfp4")[1]})
          vector(%v : tensor<32xf32>) outs(%zero : {T}) -> {T}
      return %y : {T}"""
    expected = to_float64(w)[:, 16:48] @ np.maximum(sums, 0)[4:36]
    np.testing.assert_array_equal(device.compile(function(body))(w, x), expected)


def test_two_products_in_one_epilogue(device, data, rng):
    w, x, gate = data
    other = random_fp4(rng, (40, 64), "nvfp4", [0x28, 0x30])
    arguments, use = operand("b", (40, 64), "nvfp4")
    body = f"""%g = PRODUCT(%zero)
      %u = fp4.scaled_matvec matrix({use}) vector(%x : tensor<64xf32>) outs(%zero : {T}) -> {T}
      %one = arith.constant dense<1.0> : {T}
      %n = arith.negf %g : {T}
      %e = math.exp %n : {T}
      %d = arith.addf %e, %one : {T}
      %s = arith.divf %g, %d : {T}
      %y = arith.mulf %s, %u : {T}
      return %y : {T}"""
    expected = gate / (1 + np.exp(-gate)) * product(other, x)[0]
    found = device.compile(function(body, f", {arguments}"))(w, x, other)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_constant_matrix_is_packed(device):
    values = np.resize(CODE_VALUES[np.arange(17) % 16], (3, 16))
    source = f"""
    func.func @f(%x: tensor<16xf32>) -> tensor<3xf32> {{
      %a = arith.constant dense<{values.tolist()}> : tensor<3x16xf4E2M1FN>
      %sa = arith.constant dense<2.0> : tensor<3x1xf8E4M3FN>
      %zero = arith.constant dense<0.0> : tensor<3xf32>
      %y = fp4.scaled_matvec matrix({operand("a", (3, 16), "nvfp4")[1]})
          vector(%x : tensor<16xf32>) outs(%zero : tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }}"""
    x = np.arange(16, dtype=np.float32)
    np.testing.assert_array_equal(device.compile(source)(x), 2 * values @ x)


def test_matrix_from_bytes(device, data):
    w, x, sums = data
    body = f"""%a = fp4.from_bytes %bytes : tensor<40x32xi8> to tensor<40x64xf4E2M1FN>
      %y = PRODUCT(%zero) return %y : {T}"""
    source = function(body).replace("%a: tensor<40x64xf4E2M1FN>", "%bytes: tensor<40x32xi8>")
    np.testing.assert_array_equal(device.compile(source)(w, x), sums)


@pytest.mark.parametrize("format", SCALE_DTYPES)
def test_extending_every_scale(device, format):
    t = f"tensor<256x{SCALE_ELEMENTS[format]}>"
    source = f"""func.func @f(%s: {t}) -> tensor<256xf32> {{
      %y = arith.extf %s : {t} to tensor<256xf32>
      return %y : tensor<256xf32>
    }}"""
    codes = np.arange(256, dtype=np.uint8)
    expected = codes.view(SCALE_DTYPES[format]).astype(np.float32)
    np.testing.assert_array_equal(device.compile(source)(codes), expected)


def check_one_kernel(source, device, arguments, expected, **counting):
    np.testing.assert_array_equal(device.compile(source)(*arguments), expected)
    assert count_launches(source, **counting) == 1


def test_elementwise_prologue(device, data, rng):
    (w, x, _), gamma, v = data, rng.integers(-3, 4, 64).astype(np.float32), "tensor<64xf32>"
    body = f"%h = arith.mulf %x, %gamma : {v}\n%y = PRODUCT(%zero)\nreturn %y : {T}"
    source = function(body, f", %gamma: {v}").replace("vector(%x", "vector(%h")
    check_one_kernel(source, device, (w, x, gamma), product(w, x * gamma)[0])


@pytest.mark.parametrize("element", ["f8E4M3FN", "f8E5M2"])
def test_fp8_result(device, data, element):
    (w, x, sums), narrow = data, f"tensor<40x{element}>"
    body = f"%y = PRODUCT(%zero)\n%r = arith.truncf %y : {T} to {narrow}\nreturn %r : {narrow}"
    expected = sums.astype(getattr(ml_dtypes, f"float8_{element[2:].lower()}")).view(np.uint8)
    check_one_kernel(function(body, results=narrow), device, (w, x), expected)


def test_unit_reshape_before_the_epilogue(device, data):
    (w, x, sums), row = data, "tensor<1x40xf32>"
    body = f"""%y = PRODUCT(%zero)
      %e = tensor.expand_shape %y [[0, 1]] output_shape [1, 40] : {T} into {row}
      %r = arith.addf %e, %residual : {row}
      return %r : {row}"""
    residual = np.arange(40, dtype=np.float32)[None]
    source = function(body, f", %residual: {row}", row)
    check_one_kernel(source, device, (w, x, residual), sums + residual)


CACHE = "tensor<9x40xf32>"
INSERT = f"""%y = PRODUCT(%zero)
  %new = tensor.insert_slice %y into %cache[%at, 0][1, 40][1, 1] : {T} into {CACHE}
"""


def test_result_in_a_row_of_a_cache(device, data):
    source = function(f"{INSERT} return %new : {CACHE}", f", %cache: {CACHE}, %at: index", CACHE)
    (w, x, sums), old = data, np.arange(360, dtype=np.float32).reshape(9, 40)
    expected = np.concatenate([old[:5], [sums], old[6:]])
    check_one_kernel(source, device, (w, x, old, 5), expected, same={5: 3})
    module, cache = fp4.compile(source, **device.options), device.put(old, padding=3)
    assert module.f(*map(device.put, (w.codes, w.scales, x)), cache, 5, out=cache) is cache
    np.testing.assert_array_equal(device.get(cache), expected)


@pytest.mark.parametrize("reads_it", [False, True])
def test_only_an_update_is_written_in_place(data, monkeypatch, reads_it):
    other = f"%other = arith.negf {'%cache' if reads_it else '%second'} : {CACHE}"
    source = function(
        f"{INSERT} {other}\nreturn %new, %other : {CACHE}, {CACHE}",
        f", %cache: {CACHE}, %second: {CACHE}, %at: index",
        f"{CACHE}, {CACHE}",
    )
    (w, x, sums), module, new = data, fp4.compile(source), []
    monkeypatch.setattr(np, "empty", lambda *a, empty=np.empty: new.append(a) or empty(*a))
    cache, second = np.ones((2, 9, 40), np.float32)
    module.f(w.codes, w.scales, x, cache, second[::-1], 0, out=(cache, second))
    assert len(new) == 1 + reads_it
    np.testing.assert_array_equal(cache, [sums, *np.ones((8, 40))])
    assert (second == -1).all()


def test_a_result_may_overwrite_its_vector(device, data):
    (w, x, sums), source = data, function(f"%y = PRODUCT(%zero)\nreturn %y : {T}")
    module, x = fp4.compile(source, **device.options), device.put(x)
    module.f(device.put(w.codes), device.put(w.scales), x, out=x[:40])
    np.testing.assert_array_equal(device.get(x)[:40], sums)


def test_bad_out(data):
    (w, x, _), y = data, np.zeros(40, np.float32)
    f = fp4.compile(function(f"%y = PRODUCT(%zero)\nreturn %y : {T}")).f
    for out, message in (
        ((y, y), "expected 1 arrays or None in out, found 2"),
        (y[:8], r"result 0 of out to have shape \(40,\), found \(8,\)"),
        (y.astype(np.float16), "dtype float32, found float16"),
        (np.broadcast_to(y, 40), "to be writable"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            f(w.codes, w.scales, x, out=out)
