"""The norms and the joined matrices of `fp4.matvec`."""

import fp4
import ml_dtypes
import numpy as np
import pytest
from devices import block_scaled
from fp4._ops.matvec import recorded
from launches import count_launches
from reference import FLOAT_DTYPES, assert_within_bound, product, quantize, random_fp4

BF16 = ml_dtypes.bfloat16
K = 192


def identity():
    return fp4.quantize(np.eye(K, dtype=np.float32), "mxfp4")


def to_torch(array):
    import torch

    return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name))


def their_norm(kind, x, weight, bias):
    import torch

    x, weight, bias = map(to_torch, (x, weight, bias))
    if kind == "rms_norm":
        return torch.nn.functional.rms_norm(x, (K,), weight, 0.01)
    if kind == "layer_norm":
        return torch.nn.functional.layer_norm(x, (K,), weight, bias, 0.01)
    norm = pytest.importorskip("transformers.models.llama.modeling_llama").LlamaRMSNorm(K, 0.01)
    norm.weight.data = weight
    return norm(x).detach()


@pytest.mark.parametrize(
    ("kind", "element", "vectors"),
    [
        ("rms_norm", "bf16", (5,)),
        ("rms_norm", "f32", ()),
        ("llama_rms_norm", "bf16", (1,)),
        ("llama_rms_norm", "f16", (37,)),
        ("layer_norm", "bf16", (37,)),
        ("layer_norm", "f16", (2,)),
    ],
)
def test_norms_round_as_their_models(device, rng, kind, element, vectors):
    pytest.importorskip("torch")
    x, weight, bias = (
        rng.normal(0.2, 0.5, shape).astype(FLOAT_DTYPES[element]) for shape in ((*vectors, K), K, K)
    )
    options = {"norm_weight": weight, "norm_bias": bias if kind == "layer_norm" else None}
    found = device.call(fp4.matvec, identity(), x, norm=kind, norm_eps=0.01, **options)
    expected = their_norm(kind, x, weight, bias).float().numpy()
    unit = float(ml_dtypes.finfo(x.dtype).eps)
    np.testing.assert_allclose(found.astype(np.float32), expected, rtol=4 * unit, atol=1e-6)
    # A rounding more or fewer changes a quarter of the values, and the order of a sum very few.
    assert element == "f32" or (found == expected).mean() > 0.98


def normalized(rng, *vectors):
    """Vectors, and their exact norm: half of the squares are 1 and half are 49, times 4^n."""
    values = rng.permuted(np.broadcast_to(np.tile([1, -1, 7, -7], K // 4), (*vectors, K)), axis=-1)
    x = values * 2.0 ** rng.integers(-3, 4, (*vectors, 1))
    return x.astype(BF16), (values / 5).astype(BF16)


def test_norm_with_the_other_options(device, rng):
    stack, (x, expected) = random_fp4(rng, (3, 40, K), "mxfp4"), normalized(rng, 2)
    options = {"norm": "rms_norm", "norm_eps": 0.0, "out_dtype": "float32"}
    ids = np.array([[2, 0], [1, 1]])
    found = device.call(fp4.matvec, stack, x, experts=ids, **options)
    assert_within_bound(found, *product(stack[ids], expected[:, None].repeat(2, 1)))
    found = device.call(fp4.matvec, stack[0], x, quantize_x=True, **options)
    assert_within_bound(found, *product(stack[0], quantize(expected, "mxfp4")))
    found = device.call(fp4.matvec, stack[0], x, up=stack[1], **options)
    gated = product(stack[0], expected)[0] * product(stack[1], expected)[0]
    np.testing.assert_allclose(found, gated, atol=1e-5 * abs(gated).max())


def joined_matrices(rng):
    """With their global scales and their biases."""
    data = [random_fp4(rng, (rows, K), "nvfp4") for rows in (64, 17, 16)]
    scales = 0.5, None, rng.uniform(1, 2, 16).astype(np.float32)
    return data, scales, (None, rng.standard_normal(17).astype(BF16), None)


@pytest.mark.parametrize("vectors", [(), (3,), (20,)])
def test_joined_matrices(device, rng, vectors):
    # The second round takes the short way, with other data.
    for _ in range(2):
        (data, scales, biases), (x, normed) = joined_matrices(rng), normalized(rng, *vectors)
        matrices = [block_scaled(w, global_scale=g) for w, g in zip(data, scales, strict=True)]
        results = fp4.matvec(
            tuple(map(device.put, matrices)),
            device.put(x),
            bias=tuple(map(device.put, biases)),
            norm="rms_norm",
            norm_eps=0.0,
            **device.options,
        )
        for found, w, scale, bias in zip(results, data, scales, biases, strict=True):
            sums, magnitudes = (v * (1 if scale is None else scale) for v in product(w, normed))
            added = 0 if bias is None else bias.astype(np.float64)
            assert_within_bound(device.get(found), sums + added, magnitudes + abs(added))


def test_joined_stacks_in_different_layouts(rng):
    stacks = [block_scaled(random_fp4(rng, (3, rows, K), "mxfp4")) for rows in (32, 6)]
    stacks[0] = stacks[0].to_layout(code_layout="aiter", scale_layout="aiter")
    x, _ = normalized(rng, 2)
    options = {"experts": np.array([[2], [0]]), "activation": "gpt_oss_swiglu"}
    for found, w in zip(fp4.matvec(stacks, x, **options), stacks, strict=True):
        np.testing.assert_array_equal(found, fp4.matvec(w, x, **options))


@pytest.mark.parametrize("kind", ["llama_rms_norm", "layer_norm"])
def test_one_kernel(rng, kind):
    (data, scales, biases), (x, _) = joined_matrices(rng), normalized(rng, 1)
    q, k, v = (block_scaled(w, global_scale=g) for w, g in zip(data, scales, strict=True))
    token = recorded.set(products := {})
    fp4.matvec((q, k, v), x, bias=biases, norm=kind, norm_weight=x[0])
    fp4.matvec(q, x, up=q, activation="silu", norm=kind, norm_weight=x[0])
    recorded.reset(token)
    assert [count_launches(source) for source, _ in products] == [1, 1]


def test_bad_arguments(rng):
    w, x = identity(), np.ones((2, K), np.float32)
    narrow, nvfp4 = (
        block_scaled(random_fp4(rng, *a)) for a in (((4, 32), "mxfp4"), ((4, K), "nvfp4"))
    )
    fp4.matvec(w, x, norm="rms_norm", norm_weight=x[0])
    for matrix, vector, options, message in (
        (w, x, {"norm": "rms"}, "llama_rms_norm"),
        (w, x, {"norm_weight": x[0]}, "expected a norm with norm_weight"),
        (w, x, {"norm": "rms_norm", "norm_bias": x[0]}, "'layer_norm' with norm_bias"),
        (w, x, {"norm": "rms_norm", "norm_weight": x}, r"norm_weight of shape \(192,\)"),
        (w, x, {"norm": "rms_norm", "norm_eps": None}, "norm_eps to be a number"),
        (w, w, {"norm": "rms_norm"}, "floats with a norm"),
        ((), x, {}, "at least one matrix"),
        ((w, x), x, {}, "each of w to be a BlockScaled"),
        ((w, narrow), x, {}, "differ only in their rows"),
        ((w, nvfp4), x, {}, "differ only in their rows"),
        ((w, w), x, {"out": x}, "one matrix with out"),
        ((w, w), x, {"bias": x}, "a tuple of biases"),
        ((w, w), x, {"bias": [x[0]]}, "expected 2 biases"),
        ((w, w), x, {"bias": [None, x[0, :5]]}, r"of shape \(192,\), found \(5,\)"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            fp4.matvec(matrix, vector, **options)
