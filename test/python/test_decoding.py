"""What a decoding step needs: epilogues, experts, invariance and overlap."""

import math
import subprocess
import sys

import fp4
import ml_dtypes
import numpy as np
import pytest
from commands import ROOT, run
from devices import block_scaled
from reference import FORMATS, FP4, VECTORS, product, quantize, random_fp4, random_vector


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


def gpt_oss_swiglu(sums, limit=7):
    gate, up = np.minimum(sums[..., 0::2], limit), np.clip(sums[..., 1::2], -limit, limit)
    return gate * sigmoid(1.702 * gate) * (up + 1)


def expert_sums(w, x, ids, scale=1.0, bias=None):
    """`scale` is a number or (E,), and `bias` is (E, M)."""
    sums = np.zeros((*ids.shape, w.codes.shape[1]))
    for (token, slot), expert in np.ndenumerate(ids):
        if 0 <= expert < len(w.codes):
            vector = (
                x[token] if (x.codes if isinstance(x, FP4) else x).ndim == 2 else x[token, slot]
            )
            sums[token, slot] = (
                product(w[expert], vector)[0] * np.resize(scale, len(w.codes))[expert]
            )
            sums[token, slot] += 0 if bias is None else bias[expert].astype(np.float64)
    return sums


def assert_close(found, expected, tolerance=2e-5):
    np.testing.assert_allclose(
        found.astype(np.float64), expected, tolerance, tolerance * abs(expected).max()
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gate_and_up_keep_their_own_scales(device, rng, activation):
    gate, up = random_fp4(rng, (50, 1024), "nvfp4"), random_fp4(rng, (50, 1024), "nvfp4")
    x = random_vector(rng, (9, 1024), "nvfp4", "bf16")
    bias, residual = (rng.standard_normal(shape).astype(np.float16) for shape in [50, (9, 50)])
    y = device.call(
        fp4.matvec,
        *(block_scaled(gate, global_scale=1 / 32), x),
        up=block_scaled(up, global_scale=1 / 64),
        bias=bias,
        activation=activation,
        residual=residual,
        out_dtype=np.float32,
    )
    expected = ACTIVATIONS[activation](product(gate, x)[0] / 32 + bias) * product(up, x)[0] / 64
    assert_close(y, expected + residual)


def test_residual_may_be_the_output(hardware, rng):
    w, x = random_fp4(rng, (50, 64), "nvfp4"), random_vector(rng, (64,), "nvfp4", "f32")
    values = rng.standard_normal(50).astype(np.float32)
    y = hardware.put(values)
    fp4.matvec(hardware.put(w), hardware.put(x), residual=y, out=y, **hardware.options)
    assert_close(hardware.get(y), product(w, x)[0] + values)


@pytest.mark.parametrize("layouts", [("plain", "plain"), ("aiter", "aiter")])
@pytest.mark.parametrize("shape", [(1088,), (11, 1088)])
def test_interleaved_rows(device, rng, shape, layouts):
    w, x = random_fp4(rng, (80, 1088), "mxfp4"), random_vector(rng, shape, "mxfp4", "bf16")
    scale, bias = (rng.uniform(0.03, 0.1, 80).astype(np.float32) for _ in range(2))
    matrix = block_scaled(w, *layouts, global_scale=scale)
    options = {"activation": "gpt_oss_swiglu", "limit": 5, "out_dtype": np.float32}
    y = device.call(fp4.matvec, matrix, x, bias=bias, **options)
    assert_close(y, gpt_oss_swiglu(product(w, x)[0] * scale + bias, limit=5))


@pytest.mark.parametrize(("kind", "tokens", "dtype"), [("bf16", 2, np.int64), ("fp4", 9, np.int32)])
@pytest.mark.parametrize("per_expert", [False, True])
def test_experts(device, rng, kind, tokens, dtype, per_expert):
    w = random_fp4(rng, (5, 22, 1056), "mxfp4")
    x = random_vector(rng, (tokens, *[3] * per_expert, 1056), "mxfp4", kind)
    ids = rng.integers(1, 5, (tokens, 3)).astype(dtype)
    ids[0] = -1, 5, np.iinfo(dtype).min + 1
    # What a missing expert reads in its place must not show.
    w.scales[0] = 255
    scale, bias = (
        rng.uniform(1, 2, 5).astype(np.float32),
        rng.standard_normal((5, 22)).astype(np.float32),
    )
    matrix = block_scaled(
        w, scale_layout="blocked_128x4" if per_expert else "plain", global_scale=scale
    )
    y = device.call(fp4.matvec, matrix, x, experts=ids, bias=bias, out_dtype=np.float32)
    np.testing.assert_array_equal(y[0], 0)
    assert_close(y, expert_sums(w, x, ids, scale, bias))


def test_experts_with_a_quantized_vector(device, rng):
    w, x = random_fp4(rng, (4, 32, 256), "mxfp4"), random_vector(rng, (2, 256), "mxfp4", "bf16")
    ids = np.array([[3, 0], [1, 9]])
    y = device.call(fp4.matvec, w, x, experts=ids, quantize_x=True, out_dtype=np.float32)
    assert_close(y, expert_sums(w, quantize(x, "mxfp4"), ids))


def check_gpt_oss_layer(device, rng, experts, hidden):
    scales = range(118, 122)
    up = random_fp4(rng, (experts, 2 * hidden, hidden), "mxfp4", scales)
    down = random_fp4(rng, (experts, hidden, hidden), "mxfp4", scales)
    biases = [rng.standard_normal(w.codes.shape[:2]).astype(ml_dtypes.bfloat16) for w in (up, down)]
    x, ids = random_vector(rng, (2, hidden), "mxfp4", "bf16"), rng.integers(0, experts, (2, 4))
    h = device.call(fp4.matvec, up, x, experts=ids, bias=biases[0], activation="gpt_oss_swiglu")
    assert_close(h, gpt_oss_swiglu(expert_sums(up, x, ids, bias=biases[0])), 2**-8)
    y = device.call(fp4.matvec, down, h, experts=ids, bias=biases[1], out_dtype=np.float32)
    assert_close(y, expert_sums(down, h, ids, bias=biases[1]))


def test_gpt_oss_layer(device, rng):
    check_gpt_oss_layer(device, rng, *((32, 2880) if device.is_gpu else (6, 96)))


def test_llama_mlp_block(device):
    source = (ROOT / "examples/mlp.mlir").read_text()
    if not device.is_gpu:
        for size, small in [("14336", "192"), ("4096", "64"), ("896", "12"), ("256", "4")]:
            source = source.replace(size, small)
    assert "check passed" in run("fp4-run", "--check", *device.flags, stdin=source)


@pytest.mark.parametrize("kind", VECTORS)
def test_batch_invariance(device, rng, kind):
    format = FORMATS[kind == "fp4"]
    w = random_fp4(
        rng, (2, 40, 4128), format, range(0x10, 0x70) if format == "nvfp4" else range(110, 140)
    )
    x = random_vector(rng, (2, 21, 4128), format, kind)

    def call(w, x):
        return device.call(fp4.matvec, w, x, batch_invariant=True, out_dtype=np.float32)

    together = call(w, x)
    np.testing.assert_array_equal(call(w[1], x[1, 19]), together[1, 19])
    np.testing.assert_array_equal(call(w[1], x[1, 5:8]), together[1, 5:8])


@pytest.mark.parametrize("vectors", [(), (8,)])
def test_overlapped_chain(device, rng, vectors):
    """Each kernel reads the result of the one before, and overwrites the input of that one."""
    size, steps = (4096, 200) if device.is_gpu else (128, 3)
    matrices = [device.put(random_fp4(rng, (size, size), "nvfp4")) for _ in range(3)]
    scale = 0.45 / math.sqrt(size)
    matrices = [fp4.BlockScaled(w.codes, w.scales, "nvfp4", global_scale=scale) for w in matrices]
    start = random_vector(rng, (*vectors, size), "nvfp4", "bf16")

    def chain(constant_matrix):
        buffers = [device.put(start), device.put(start)]

        def launch_all():
            for step in range(steps):
                x, y = buffers[step % 2], buffers[1 - step % 2]
                fp4.matvec(
                    matrices[step % 3], x, out=y, constant_matrix=constant_matrix, **device.options
                )

        if device.is_gpu:
            import torch

            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                launch_all()
            graph.replay()
        else:
            launch_all()
        return device.get(buffers[steps % 2]).astype(np.float32)

    expected = chain(constant_matrix=False)
    assert np.isfinite(expected).all() and len(np.unique(expected)) > 50
    np.testing.assert_array_equal(chain(constant_matrix=True), expected)


def test_captured_graph_follows_new_experts(gpu, rng):
    import torch

    w, x = random_fp4(rng, (8, 64, 1024), "mxfp4"), random_vector(rng, (1, 1024), "mxfp4", "f16")
    operands, ids = (gpu.put(w), gpu.put(x)), torch.zeros((1, 2), dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = fp4.matvec(*operands, experts=ids, out_dtype=torch.float32)
    for chosen in np.array([[[1, 7]], [[4, -1]]]):
        ids.copy_(torch.from_numpy(chosen))
        graph.replay()
        assert_close(gpu.get(y), expert_sums(w, x, chosen))


def test_first_call_of_a_process_is_captured(gpu):
    """It loads the kernels and sets up the memory pool, neither of which may break the graph."""
    script = """if True:
        import fp4, torch
        codes = torch.randint(0, 256, (4096, 512), dtype=torch.uint8, device="cuda")
        w = fp4.BlockScaled(codes, torch.full_like(codes[:, :64], 56), "nvfp4")
        x = torch.randn(512, 1024, dtype=torch.bfloat16, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = fp4.matvec(w, x)
        graph.replay()
        assert torch.equal(y, fp4.matvec(w, x))
    """
    subprocess.run([sys.executable, "-c", script], check=True)
