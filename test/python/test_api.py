"""The Python interface: what it accepts, and how it refuses the rest."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fp4
import ml_dtypes
import numpy as np
import pytest
from devices import block_scaled, compute_capability
from reference import SCALE_DTYPES, assert_within_bound, product, random_fp4, to_float64
from sources import product_source


@pytest.fixture
def w(rng):
    return block_scaled(random_fp4(rng, (8, 64), "nvfp4"))


X = np.ones(64, np.float32)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_result_has_the_vectors_dtype(rng, dtype):
    data = random_fp4(rng, (8, 64), "mxfp4")
    x = rng.standard_normal(128).astype(dtype)[::2]
    y = fp4.matvec(block_scaled(data), x)
    assert y.dtype == dtype
    assert_within_bound(y, *product(data, x))
    assert fp4.matvec(block_scaled(data), x, out_dtype=np.float16).dtype == np.float16


def test_fp4_vector_gives_float32_and_takes_typed_scales(rng):
    data = random_fp4(rng, (8, 64), "nvfp4")
    w = fp4.BlockScaled(data.codes, data.scales.view(SCALE_DTYPES["nvfp4"]), "nvfp4")
    assert (w.shape, w.format, w.global_scale) == ((8, 64), "nvfp4", None)
    assert w.codes is data.codes
    y = fp4.matvec(w, w)
    assert y.dtype == np.float32
    assert_within_bound(y, *product(data, data))


@pytest.mark.parametrize(
    ("batch", "scale_shape", "bias_shape"),
    [((), (), (4,)), ((), (4,), (4,)), ((4,), (4,), (4,)), ((4,), (4, 4), (4, 4))],
)
def test_global_scales_and_bias(device, rng, batch, scale_shape, bias_shape):
    w, x = random_fp4(rng, (*batch, 4, 64), "nvfp4"), random_fp4(rng, (*batch, 4, 64), "nvfp4")
    scale = np.asarray(rng.uniform(1, 2, scale_shape)).astype(ml_dtypes.bfloat16)
    bias = rng.standard_normal(bias_shape).astype(np.float16)
    y = fp4.matvec(
        block_scaled(device.put(w), global_scale=device.put(scale)),
        block_scaled(device.put(x), global_scale=0.25),
        bias=device.put(bias),
        **device.options,
    )
    matrix = to_float64(w) * scale.astype(float).reshape(
        scale_shape + (1,) * (len(batch) + 2 - scale.ndim)
    )
    expected = 0.25 * to_float64(x) @ matrix.swapaxes(-1, -2) + bias[..., None, :]
    np.testing.assert_allclose(device.get(y), expected, atol=1e-4)


def test_global_scale_applies_before_narrowing(device):
    codes, scales = np.full((1, 32), 0x77, np.uint8), np.full((1, 4), 0x7E, np.uint8)
    w = fp4.BlockScaled(device.put(codes), device.put(scales), "nvfp4", global_scale=2.0**-10)
    y = fp4.matvec(w, w, out_dtype=np.float16, **device.options)
    assert device.get(y) == 64 * (6 * 448) ** 2 * 2.0**-20


def test_out_may_be_strided_or_overlap_an_input(rng):
    w = block_scaled(random_fp4(rng, (256, 256), "nvfp4"))
    x = rng.standard_normal(256).astype(np.float32)
    expected = fp4.matvec(w, x)
    strided = np.zeros(512, np.float32)[::2]
    assert fp4.matvec(w, x, out=strided) is strided
    np.testing.assert_array_equal(strided, expected)
    np.testing.assert_array_equal(fp4.matvec(w, x, out=x), expected)


def test_reversed_and_broadcast_rows(w):
    expected = fp4.matvec(w, X)
    reversed_rows = fp4.BlockScaled(w.codes[::-1], w.scales[::-1], "nvfp4")
    found = fp4.matvec(reversed_rows, np.broadcast_to(X, (2, 64)))
    np.testing.assert_array_equal(found, [expected[::-1]] * 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w: fp4.BlockScaled(w.codes, w.scales, "int4"), ValueError, "found 'int4'"),
        (
            lambda w: fp4.BlockScaled(w.codes, w.scales, "mxfp4"),
            ValueError,
            r"\(8, 2\), found \(8, 4",
        ),
        (lambda w: fp4.BlockScaled([1], w.scales, "nvfp4"), TypeError, "found list"),
        (lambda w: fp4.BlockScaled(X, w.scales, "nvfp4"), TypeError, "found float32"),
        (lambda w: fp4.BlockScaled(w.codes[:, :7], w.scales, "nvfp4"), ValueError, "blocks of 16"),
        (
            lambda w: fp4.BlockScaled(w.codes[:, ::2], w.scales[:, :2], "nvfp4"),
            ValueError,
            "along K",
        ),
        (
            lambda w: fp4.BlockScaled(w.codes, w.scales, "nvfp4", global_scale=X),
            ValueError,
            r"\(\) or \(8,\), found \(64,\)",
        ),
        (lambda w: block_scaled(w, global_scale="1"), TypeError, "found str"),
        (lambda w: fp4.matvec(w.codes, X), TypeError, "BlockScaled, found ndarray"),
        (lambda w: fp4.matvec(w, X[:32]), ValueError, r"\(64,\) or \(N, 64\), found \(32,\)"),
        (lambda w: fp4.matvec(w, X[0, ...]), ValueError, r"found \(\)"),
        (lambda w: fp4.matvec(w, X.astype(int)), TypeError, "found int64"),
        (lambda w: fp4.matvec(w, X, bias=X), ValueError, r"bias of shape \(8,\), found \(64,\)"),
        (lambda w: fp4.matvec(w, X, out=X), ValueError, r"out of shape \(8,\), found \(64,\)"),
        (lambda w: fp4.matvec(w, X, out=np.broadcast_to(X[:8], 8)), ValueError, "writable"),
        (lambda w: fp4.matvec(w, X, out_dtype=np.int8), TypeError, "found int8"),
        (lambda w: w.to_layout(code_layout="aiter"), ValueError, r"M % 16 .* found \(8, 64\)"),
        (lambda w: w.to_layout(scale_layout="x"), ValueError, "scale_layout to be 'plain' or"),
        (
            lambda w: fp4.BlockScaled(w.codes, w.scales, "nvfp4", scale_layout="aiter"),
            ValueError,
            "2048 contiguous",
        ),
        (lambda w: fp4.quantize(X[:20], "nvfp4"), ValueError, r"blocks of 16, found shape \(20,\)"),
        (lambda w: fp4.quantize(X, "nvfp4", rule="even"), ValueError, "'mxfp4' with a rule"),
        (lambda w: fp4.quantize(X, "nvfp4", global_scale=0), ValueError, "positive and finite"),
        (lambda w: fp4.matvec(w, X, x_global_scale=2), ValueError, "quantize_x=True"),
        (lambda w: fp4.matvec(w, w, quantize_x=True), TypeError, "floats with quantize_x"),
        (lambda w: fp4.matvec(w, X, activation="tanh"), ValueError, "found 'tanh'"),
        (lambda w: fp4.matvec(w, X, residual=X), ValueError, r"residual of shape \(8,\)"),
        (lambda w: fp4.matvec(w, X, experts=X), ValueError, r"w of shape \(E, M, K\)"),
        (lambda w: fp4.matvec(w, X, target="sm_1"), ValueError, "one of cpu, .* found 'sm_1'"),
        (lambda w: fp4.matvec(w, X, target="sm_90"), ValueError, "on a GPU, .* found a NumPy"),
    ],
)
def test_bad_arguments(w, call, error, message):
    with pytest.raises(error, match=message):
        call(w)


def test_bad_calls_of_a_module(w):
    module = fp4.compile(product_source((8, 64), (64,), kind="f32"))
    init = np.zeros(8, np.float32)
    assert "f" in dir(module)
    np.testing.assert_array_equal(module["f"](w.codes, w.scales, X, init), fp4.matvec(w, X))
    with pytest.raises(AttributeError, match="functions f; found 'g'"):
        module.g()
    with pytest.raises(TypeError, match="4 arguments for f, found 1"):
        module.f(X)
    with pytest.raises(TypeError, match="argument 2 to have dtype float32, found float16"):
        module.f(w.codes, w.scales, X.astype(np.float16), init)
    with pytest.raises(ValueError, match=r"argument 0 to have shape \(8, 32\), found \(7, 32\)"):
        module.f(w.codes[1:], w.scales, X, init)


def test_bad_ir_raises_the_diagnostic():
    with pytest.raises(fp4.CompileError, match=r":3:\d+: error: .* to be 64 \(K\), found 32"):
        fp4.compile(product_source((8, 64), (32,)))
    with pytest.raises(fp4.CompileError, match="expected a public function"):
        fp4.compile("")


def test_missing_driver_is_an_error():
    if compute_capability():
        pytest.skip("needs a machine without a GPU")
    with pytest.raises(RuntimeError, match="NVIDIA driver"):
        fp4.compile(product_source((8, 64), (64,)), "cuda:0")


def test_calls_from_several_threads(rng):
    cases = [random_fp4(rng, (300 + rows, 256), "mxfp4") for rows in range(4)] * 8
    x = rng.standard_normal(256).astype(np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda data: fp4.matvec(block_scaled(data), x), cases))
    for data, y in zip(cases, results, strict=True):
        assert_within_bound(y, *product(data, x))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_computes(rng):
    w = block_scaled(random_fp4(rng, (512, 64), "nvfp4"))
    expected = fp4.matvec(w, X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fp4.matvec, (w, X)).get(60), expected)


def test_pytorch_is_not_imported():
    code = "import sys, fp4; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
