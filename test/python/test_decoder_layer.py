"""examples/decoder-layer.mlir, against transformers' formulas in float64."""

import re

import fp4
import ml_dtypes
import numpy as np
import pytest
from commands import ROOT, run
from devices import Device
from launches import count_launches
from reference import product, random_fp4

BF16 = ml_dtypes.bfloat16
WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD_SIZE = 4096, 14336, 32, 8, 128
REDUCED = {4096: 192, 256: 12, 14336: 320, 896: 20, 32: 6, 8: 2, 128: 32, 64: 16}
REDUCED |= {1024: 64, 5120: 256, 6144: 320}
"""A smaller layer's number for each of the example's."""


def layer_source(tokens, sizes):
    source = (ROOT / "examples/decoder-layer.mlir").read_text()
    source = re.sub(r"(?<=[<x ])\d+(?=[x,\].])", lambda n: str(sizes.get(int(n[0]), n[0])), source)
    # A leading 1 is the count of tokens, except among a slice's strides.
    return re.sub(
        r"(tensor<|output_shape \[|0\]\[|\d\]\[(?!1, 1[,\]]))1(?=[x,])", rf"\g<1>{tokens}", source
    )


def rounded(x):
    return x.astype(np.float32).astype(BF16).astype(np.float64)


def rms_norm(x, weight):
    return rounded(weight * rounded(x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)))


def linear(w, scale, x):
    return rounded(product(w, x)[0] * scale)


def rotate(x, cos, sin):
    first, second = np.split(x, 2, -1)
    turned = np.concatenate([-second, first], -1)
    return rounded(rounded(x * cos[:, None]) + rounded(turned * sin[:, None]))


def assert_close(found, expected, exact_part):
    """Our f32 sums may tip a rounding to bf16, and later sums then move a little."""
    error = abs(found.astype(np.float64) - expected)
    assert (error <= 2.0**-6 * (abs(expected) + expected.std())).all()
    assert (error == 0).mean() >= exact_part


class Layer:
    def __init__(self, device, rng, tokens, sizes):
        self.device, self.rng, self.tokens = device, rng, tokens
        self.size = lambda real: sizes.get(real, real)
        self.module = fp4.compile(layer_source(tokens, sizes), **device.options)

    def floats(self, *shape):
        return rounded(self.rng.standard_normal(shape))

    def matrix(self, rows, k):
        """With a global scale that keeps the sizes of the values."""
        scale = np.float32(self.rng.uniform(0.3, 0.5) / np.sqrt(self.size(k)))
        return random_fp4(self.rng, (self.size(rows), self.size(k)), "nvfp4"), float(scale)

    def put(self, *arrays):
        return [self.device.put(array.astype(BF16)) for array in arrays]

    def put_matrix(self, w, *scales):
        return self.device.put(w.codes), self.device.put(w.scales), *scales

    def check_before_attention(self):
        tokens, width, head_size = self.tokens, self.size(WIDTH), self.size(HEAD_SIZE)
        heads, kv_heads, position = self.size(HEADS), self.size(KV_HEADS), 5
        x, weight = self.floats(tokens, width), self.floats(width)
        w, scale = self.matrix((HEADS + 2 * KV_HEADS) * HEAD_SIZE, WIDTH)
        scales = [float(np.float32(scale * factor)) for factor in (1, 1.7, 0.6)]
        cos, sin = self.floats(2, tokens, head_size)
        caches = self.floats(2, tokens + 9, kv_heads, head_size)

        row_scales = np.repeat(scales, np.array([heads, kv_heads, kv_heads]) * head_size)
        joined = linear(w, row_scales, rms_norm(x, weight)).reshape(tokens, -1, head_size)
        q, k, v = np.split(joined, [heads, heads + kv_heads], 1)
        expected = rotate(q, cos, sin), rotate(k, cos, sin), v

        arguments = *self.put(x, weight), *self.put_matrix(w, *scales), *self.put(cos, sin)
        arguments += (self.device.put(np.array(position)),)
        rows = slice(position, position + tokens)
        for is_in_place in False, True:
            given = self.put(*caches)
            out = (None, *given) if is_in_place else None
            queries, *updated = self.module.before_attention(*arguments, *given, out=out)
            assert_close(self.device.get(queries), expected[0], 0.9)
            for old, argument, new, wanted in zip(
                caches, given, updated, expected[1:], strict=True
            ):
                argument, new = map(self.device.get, (argument, new))
                assert_close(new[rows], wanted, 0.9)
                np.testing.assert_array_equal(np.delete(new, rows, 0), np.delete(old, rows, 0))
                np.testing.assert_array_equal(argument, new if is_in_place else old)

    def check_after_attention(self):
        x, attended = self.floats(2, self.tokens, self.size(WIDTH))
        weight = self.floats(self.size(WIDTH))
        shapes = (WIDTH, WIDTH), (HIDDEN, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN)
        output, gate, up, down = matrices = [self.matrix(*shape) for shape in shapes]

        residual = rounded(x + linear(*output, attended))
        normalized = rms_norm(residual, weight)
        gates = linear(*gate, normalized)
        hidden = rounded(rounded(gates / (1 + np.exp(-gates))) * linear(*up, normalized))
        expected = rounded(residual + linear(*down, hidden))

        stored = [array for matrix in matrices for array in self.put_matrix(*matrix)]
        found = self.module.after_attention(*self.put(x, attended, weight), *stored)
        # One tipped rounding before the norm moves about a third of a token's results.
        assert_close(self.device.get(found), expected, 0.5)


@pytest.mark.parametrize("tokens", [1, 3, 40])
def test_reduced(device, rng, tokens):
    layer = Layer(device, rng, tokens, REDUCED)
    layer.check_before_attention()
    layer.check_after_attention()


@pytest.mark.parametrize("half", ["before", "after"])
@pytest.mark.parametrize("tokens", [1, 8, 512])
def test_real_size(rng, tokens, half):
    getattr(Layer(Device("sm_90a"), rng, tokens, {}), f"check_{half}_attention")()


def test_four_kernels():
    source = layer_source(1, {})
    assert count_launches(source, entry="before_attention", same={13: 10, 14: 11}) == 1
    assert count_launches(source, entry="after_attention") == 3


@pytest.mark.parametrize("half", ["before", "after"])
def test_check_follows_it(half):
    source = layer_source(2, REDUCED).replace("?x", "9x")
    assert "check passed" in run("fp4-run", "--check", f"--entry={half}_attention", stdin=source)
