"""Products as JAX programs spell them, exported by JAX and IREE."""

import numpy as np
import pytest
from frontends import VALUES, K, M, Model, check, draw, load_example, scaled

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytest.importorskip("iree.compiler")
example = load_example("jax_mlp")

f32, bf16 = jnp.float32, jnp.bfloat16
stored = {name: draw(name, np.random.default_rng(0)) for name in ("w", "e4m3", "packed")}


def dense(w, scales, dtype=f32):
    return scaled(w.astype(dtype), scales.astype(dtype))


def nibbles(packed, order=1):
    pairs = jnp.stack([packed & 15, packed >> 4][::order], -1)
    return pairs.reshape(*packed.shape[:-1], -1)


def lookup(codes, table=VALUES):
    return jnp.asarray(table)[codes]


def arithmetic(codes):
    exponent, mantissa = (codes >> 1 & 3).astype(jnp.int32), (codes & 1).astype(f32)
    normal = (1 + mantissa / 2) * (1 << exponent).astype(f32) / 2
    magnitude = jnp.where(exponent == 0, mantissa / 2, normal)
    return jnp.where(codes >= 8, -magnitude, magnitude)


def from_exponents(exponents):
    return jax.lax.bitcast_convert_type(exponents.astype(jnp.uint32) << 23, f32)


def ggml(packed, exponents, x):
    blocks = packed.reshape(M, -1, 16)
    codes = jnp.concatenate([blocks & 15, blocks >> 4], -1).reshape(M, K)
    tiny = jax.lax.bitcast_convert_type(0x200000 << exponents.astype(jnp.uint32), f32)
    halved = jnp.where(exponents < 2, tiny, from_exponents(exponents - 1))
    doubled = lookup(codes, (2 * VALUES).astype(np.int8)).astype(f32)
    return x @ scaled(doubled, halved).T


def pairs(packed, e4m3, x):
    table = np.stack([VALUES[np.arange(256) & 15], VALUES[np.arange(256) >> 4]], -1)
    return x @ dense(lookup(packed, table).reshape(M, K), e4m3).T


def k_major(x):
    values = lookup(jnp.stack([(p := jnp.asarray(stored["packed"].T)) & 15, p >> 4], 1))
    scales = jnp.repeat(jnp.asarray(stored["e4m3"].T).astype(f32), 16, 0)
    return x @ (values.reshape(K, M) * scales)


def layer_norm(w, e4m3, columns, x):
    x = x - x.mean(-1, keepdims=True)
    return (x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True)) * columns) @ dense(w, e4m3).T


def rms_norm(w, e4m3, columns, x):
    return (x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * columns) @ dense(w, e4m3).T


def routed(e_w, e_e8m0, e_g, top2, x):
    matrices = dense(e_w[top2], e_e8m0[top2]) * e_g[top2][..., None, None]
    return jnp.einsum("nemk,nk->nem", matrices, x)


MODELS = {
    "leading dimensions": Model(lambda w, e4m3, bsk: bsk @ dense(w, e4m3).T),
    "heads": Model(lambda e_w, e_e4m3, x: jnp.einsum("nk,hmk->nhm", x, dense(e_w, e_e4m3))),
    "bytes cast to scales": Model(
        lambda w, e4m3_bytes, x: x @ dense(w, e4m3_bytes.view(jnp.float8_e4m3fn)).T
    ),
    "arithmetic": Model(lambda packed, e4m3, x: x @ dense(arithmetic(nibbles(packed)), e4m3).T),
    "table of pairs": Model(pairs),
    "high nibble first": Model(
        lambda packed, e4m3, x: x @ dense(lookup(nibbles(packed, -1)), e4m3).T, launches=None
    ),
    "ggml": Model(ggml, relaxed=True, launches=None),
    "exp2": Model(
        lambda w, exponents, x: x @ dense(w, jnp.exp2(exponents.astype(f32) - 127)).T, True
    ),
    "bf16": Model(lambda w, e4m3, x16: x16 @ dense(w, e4m3, bf16).T, relaxed=True),
    "rounded weights": Model(
        lambda w, e4m3, g, x16: jnp.matmul(
            x16, (dense(w, e4m3) * g).astype(bf16).T, preferred_element_type=f32
        ),
        relaxed=True,
    ),
    "rows and columns": Model(
        lambda w, e4m3, rows, columns, x: x @ (dense(w, e4m3) * rows[:, None] / columns).T
    ),
    "fp8 in groups": Model(lambda w, e8m0, x8, groups: dense(x8, groups) @ dense(w, e8m0).T),
    "constant": Model(lambda x: x @ dense(*map(jnp.asarray, [*stored.values()][:2])).T),
    "constant bytes, K-major": Model(k_major),
    "layer norm": Model(layer_norm),
    "rms norm": Model(rms_norm),
    "fp8 with one scale": Model(lambda w, e8m0, x8, g: (x8.astype(f32) * g) @ dense(w, e8m0).T),
    "softmax": Model(lambda w, e4m3, x: jax.nn.softmax(x @ dense(w, e4m3).T / 16), launches=None),
    "argmax": Model(lambda w, e4m3, x: jnp.argmax(x @ dense(w, e4m3).T, -1), launches=2),
    "experts of one vector": Model(lambda e_w, e_e8m0, ids, x1: dense(e_w[ids], e_e8m0[ids]) @ x1),
    "gathered after scaling": Model(
        lambda e_w, e_e4m3, e_g, ids, x1: (dense(e_w, e_e4m3) * e_g[:, None, None])[ids] @ x1
    ),
    "experts of each token": Model(routed),
    "wide scales": Model(
        lambda w, wide_scales, x: jnp.tanh(x) @ dense(w, wide_scales).T,
        reason="expected scales of 'f8E4M3FN' or 'f8E8M0FNU', found tensor<24x8xf32>",
    ),
    "another table": Model(
        lambda packed, e4m3, x: (x + 1) @ dense(lookup(nibbles(packed), VALUES**3), e4m3).T,
        reason="expected a byte to decode as f4E2M1FN",
    ),
    "another bias": Model(
        lambda w, exponents, x: x @ dense(w, jnp.exp2(exponents.astype(f32) - 126.5)).T,
        reason="expected a byte to decode as f8E8M0FNU",
    ),
    "zero point": Model(
        lambda w, e4m3, x: jnp.abs(x) @ (dense(w, e4m3) - 1).T, reason="found 'arith.subf'"
    ),
    "two indices": Model(
        lambda e_w, e_e8m0, ids, x1: dense(e_w[ids], e_e8m0[ids // 2]) @ x1,
        reason="expected one index to pick an expert's codes and scales",
    ),
}


def export(function, arrays):
    arguments = [jnp.asarray(array) for array in arrays]
    packed = [example["to_numpy"](argument) for argument in arguments]
    return example["export"](function, *arguments), packed, np.asarray(function(*arguments))


def test_example(capsys):
    example["main"]()
    assert "values match" in capsys.readouterr().out


@pytest.mark.parametrize("name", MODELS)
def test_model(name, rng):
    check(MODELS[name], export, rng)
