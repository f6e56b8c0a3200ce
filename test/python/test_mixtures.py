"""Whole layers of experts, against float64. They have their models' sizes on a GPU."""

import functools
import math
import runpy
from concurrent.futures import ThreadPoolExecutor

import fp4
import numpy as np
import pytest
from commands import ROOT, run
from devices import block_scaled, require_gpu
from reference import (
    BLOCKS,
    CODE_VALUES,
    SCALE_DTYPES,
    quantize,
    random_fp4,
    random_vector,
    swizzle,
)
from test_decoding import ACTIVATIONS, assert_close, expert_sums, gpt_oss_swiglu

torch = pytest.importorskip("torch")

# The format, the experts, the choices, a token's width and an expert's.
MODELS = {
    "Qwen3-30B-A3B": {"cuda": ("nvfp4", 128, 8, 2048, 768), "cpu": ("nvfp4", 11, 3, 128, 48)},
    "gpt-oss-20b": {"cuda": ("mxfp4", 32, 4, 2880, 2880), "cpu": ("mxfp4", 5, 2, 96, 96)},
}
COUNTS = {"cuda": (1, 3, 16, 64, 333, 2048), "cpu": (1, 70)}
INVARIANT_COUNTS = {"cuda": (1, 333), "cpu": (1, 70)}


class Layer:
    """Random weights. Gates and up projections are one stack, as transformers holds them."""

    def __init__(self, model, place):
        self.place, self.is_gpt_oss = place, model == "gpt-oss-20b"
        self.format, self.experts, self.choices, self.width, hidden = MODELS[model][place]
        self.random = {"device": place, "generator": torch.Generator(place).manual_seed(0)}
        self.w, self.bias = self.draw_stack(2 * hidden, self.width)
        self.down, self.down_bias = self.draw_stack(self.width, hidden)
        scales = np.arange(256, dtype=np.uint8).view(SCALE_DTYPES[self.format]).astype(np.float64)
        self.tables = [torch.from_numpy(table).to(place) for table in (CODE_VALUES, scales)]

    def draw_stack(self, rows, k):
        """Its products are about twice as large as their vectors, so some reach gpt-oss's limit."""
        shape, factor = (self.experts, rows), 0.6 / math.sqrt(k)

        def draw_bytes(low, high, columns):
            return torch.randint(low, high, (*shape, columns), dtype=torch.uint8, **self.random)

        codes = draw_bytes(0, 256, k // 2)
        if self.is_gpt_oss:
            middle = 127 + round(math.log2(factor))
            scales = draw_bytes(middle - 1, middle + 2, k // 32)
            bias = torch.randn(shape, **self.random).bfloat16()
            return fp4.BlockScaled(codes, scales, "mxfp4"), bias
        scales, factors = draw_bytes(0x30, 0x40, k // 16), torch.rand(shape, **self.random) + 0.5
        return fp4.BlockScaled(codes, scales, "nvfp4", global_scale=factor * factors), None

    def draw_inputs(self, tokens, routing="even"):
        shape = tokens, self.choices
        x = torch.randn(tokens, self.width, **self.random).bfloat16()
        ids = torch.rand(tokens, self.experts, **self.random).topk(self.choices).indices
        if routing == "skewed":  # With duplicates, and indices out of range at both ends.
            ids = (torch.rand(shape, **self.random) ** 3 * (self.experts + 2)).long() - 1
        elif routing == "one":
            ids = torch.full_like(ids, self.experts - 1)
        return x, ids, torch.randn(shape, **self.random).softmax(-1)

    def __call__(self, *inputs, **options):
        return fp4.mixture(
            *(self.w, self.down, *inputs),
            activation="gpt_oss_swiglu" if self.is_gpt_oss else "silu",
            bias=self.bias,
            down_bias=self.down_bias,
            **options,
        )

    def project(self, w, bias, expert, x):
        codes, scales = w.codes[expert].long(), w.scales[expert].long()
        matrix = self.tables[0][torch.stack([codes & 15, codes >> 4], -1).flatten(1)]
        matrix *= self.tables[1][scales].repeat_interleave(BLOCKS[self.format], -1)
        sums = x.double() @ matrix.T
        return sums + bias[expert] if self.is_gpt_oss else sums * w.global_scale[expert]

    def check(self, found, x, ids, weights):
        terms = x.new_zeros((*ids.shape, self.width), dtype=torch.float64)
        for expert in set(ids.unique().tolist()) & set(range(self.experts)):
            tokens, choices = torch.where(ids == expert)
            sums = self.project(self.w, self.bias, expert, x[tokens])
            if self.is_gpt_oss:
                gate, up = sums[:, 0::2].clamp(max=7), sums[:, 1::2].clamp(-7, 7)
                hidden = gate * (1.702 * gate).sigmoid() * (up + 1)
            else:
                gate, up = sums.chunk(2, -1)
                hidden = gate * gate.sigmoid() * up
            terms[tokens, choices] = self.project(
                self.down, self.down_bias, expert, hidden.bfloat16()
            )
        expected = (terms * weights[..., None]).sum(1)
        assert (found.shape, found.dtype) == (expected.shape, x.dtype)
        # The result is rounded, and a few hidden values may round the other way.
        allowed = 2**-8 * expected.abs() + 2**-7 * expected.abs().amax(-1, keepdim=True)
        is_wrong = ~((found - expected).abs() <= allowed)
        assert not is_wrong.any(), f"{is_wrong.sum()} wrong, first at {is_wrong.nonzero()[0]}"


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def layers(request):
    """Compiling takes most of the time, so all kernels are made at once."""
    place = request.param
    if place == "cuda":
        require_gpu()
    layers = {model: Layer(model, place) for model in MODELS}
    calls = [
        functools.partial(layer, *layer.draw_inputs(tokens), batch_invariant=is_invariant)
        for layer in layers.values()
        for is_invariant, counts in [(False, COUNTS), (True, INVARIANT_COUNTS)]
        for tokens in counts[place]
    ]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(lambda call: call(), calls))
    return layers


@pytest.fixture(params=MODELS)
def layer(request, layers):
    return layers[request.param]


@pytest.mark.parametrize("routing", ["even", "skewed", "one"])
def test_layer(layer, routing):
    for tokens in COUNTS[layer.place]:
        inputs = layer.draw_inputs(tokens, routing)
        y = layer(*inputs)
        layer.check(y, *inputs)
        for _ in range(3):
            assert torch.equal(layer(*inputs), y)


def test_replay_follows_the_routing(layer):
    for tokens in COUNTS[layer.place]:
        inputs = layer.draw_inputs(tokens)
        if layer.place == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = layer(*inputs)
        for routing in "skewed", "one", "even":
            for old, new in zip(inputs, layer.draw_inputs(tokens, routing), strict=True):
                old.copy_(new)
            if layer.place == "cuda":
                graph.replay()
            else:
                y = layer(*inputs)
            layer.check(y, *inputs)
            assert torch.equal(layer(*inputs), y)


def test_batch_invariance(layer):
    tokens = INVARIANT_COUNTS[layer.place][-1]
    inputs, others = layer.draw_inputs(tokens), layer.draw_inputs(tokens, "skewed")
    together = layer(*inputs, batch_invariant=True)
    layer.check(together, *inputs)
    for other, own in zip(others, inputs, strict=True):
        other[9] = own[9]
    assert torch.equal(layer(*others, batch_invariant=True)[9], together[9])
    assert torch.equal(layer(*(t[9:10] for t in inputs), batch_invariant=True)[0], together[9])


def test_one_trace_serves_every_token_count(layer):
    torch._dynamo.reset()
    traced = torch.compile(layer.__call__, backend="aot_eager", fullgraph=True, dynamic=True)
    # A count that equals the width would be traced as that same symbol.
    for fewer in 1, 2:
        inputs = layer.draw_inputs(COUNTS[layer.place][-1] - fewer)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert torch.equal(traced(*inputs), layer(*inputs))


def test_experts_of_a_model():
    """One operator for any number of tokens, unless a gradient is needed."""
    from test_torch_ops import Calls
    from tiny_models import converted

    module = converted("mixtral").model.layers[0].mlp.experts
    x, ids, weights = torch.randn(70, 64), torch.randint(5, (70, 2)), torch.rand(70, 2)
    with Calls() as mode:
        y = module(x, ids, weights)
    ((operator, arguments),) = mode.calls
    torch.library.opcheck(operator, arguments)
    for trained in weights, x:
        slow = module(x.requires_grad_(trained is x), ids, weights.requires_grad_())
        torch.testing.assert_close(slow, y)
        assert torch.autograd.grad(slow.sum(), trained)[0].any()


def draw_routing(rng, tokens, experts):
    return rng.integers(-1, experts + 1, (tokens, 2)), rng.random((tokens, 2), np.float32)


def test_two_stacks_with_biases(device, rng):
    stacks = [random_fp4(rng, shape, "nvfp4") for shape in [(3, 48, 64)] * 2 + [(3, 20, 48)]]
    scales = [0.1, rng.random(3, np.float32), 0.7]
    biases = [rng.standard_normal(w.codes.shape[:2], np.float32) for w in stacks]
    x, (ids, weights) = random_vector(rng, (19, 64), "nvfp4", "f16"), draw_routing(rng, 19, 3)
    gate, up, down = (block_scaled(w, global_scale=s) for w, s in zip(stacks, scales, strict=True))
    options = dict(zip(["bias", "up_bias", "down_bias"], biases, strict=True))
    y = device.call(
        *(fp4.mixture, gate, down, x, ids, weights),
        **{"up": up, "activation": "gelu", "out_dtype": np.float32, **options},
    )
    gates, ups = (expert_sums(stacks[i], x, ids, scales[i], biases[i]) for i in (0, 1))
    hidden = (ACTIVATIONS["gelu"](gates) * ups).astype(np.float16)
    terms = expert_sums(stacks[2], hidden, ids, scales[2], biases[2])
    assert_close(y, (terms * weights[..., None]).sum(1), 2**-10)


@pytest.mark.parametrize("form", ["ungated", "halves", "interleaved"])
def test_swizzled_stacks(rng, form):
    w = random_fp4(rng, (3, 64 if form == "ungated" else 128, 64), "mxfp4")
    down, bias = random_fp4(rng, (3, 16, 64), "mxfp4"), rng.random(w.codes.shape[:2], np.float32)
    x, (ids, weights) = random_vector(rng, (5, 64), "mxfp4", "f32"), draw_routing(rng, 5, 3)
    stacks = [block_scaled(stack, "aiter", "aiter") for stack in (w, down)]
    options = {"activation": "gpt_oss_swiglu" if form == "interleaved" else "relu", "bias": bias}
    sums = expert_sums(w, x, ids, bias=bias)
    hidden = np.maximum(sums[..., :64], 0) * (sums[..., 64:] if form == "halves" else 1)
    terms = expert_sums(down, gpt_oss_swiglu(sums) if form == "interleaved" else hidden, ids)
    y = fp4.mixture(*stacks, x, ids, weights, **options)
    assert_close(y, (terms * weights[..., None]).sum(1))
    assert fp4.mixture(*stacks, x[:0], ids[:0], weights[:0], **options).shape == (0, 16)


def zeros(*shape, format="mxfp4"):
    return block_scaled(quantize(np.zeros(shape), format))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": zeros(64, 32)}, r"w to be a stack"),
        ({"down": zeros(3, 8, 96)}, r"down of shape \(3, 8, 64\) or \(3, 8, 32\)"),
        ({"down": zeros(4, 8, 64)}, r"down of shape \(3, 8, 64\)"),
        ({"down": zeros(3, 8, 32), "up": zeros(3, 64, 32)}, r"down of shape \(3, 8, 64\), found"),
        ({"down": zeros(3, 8, 64, format="nvfp4")}, "down in w's format"),
        ({"down": None}, "down to be a BlockScaled"),
        ({"x": np.zeros((4, 32))}, r"x of shape \(5, 32\)"),
        ({"experts": np.zeros(5, int)}, r"experts of shape \(N, T\)"),
        ({"weights": np.zeros((5, 1))}, r"weights of shape \(5, 2\)"),
        ({"weights": np.zeros((5, 2), int)}, "weights to have dtype"),
        ({"up_bias": np.zeros(64)}, "up with up_bias"),
        ({"down_bias": np.zeros(64)}, r"down_bias of shape \(8,\)"),
        ({"rule": "even"}, "quantize_x=True"),
    ],
)
def test_bad_arguments(rng, change, message):
    arguments = dict(zip(["experts", "weights"], draw_routing(rng, 5, 3), strict=True))
    arguments |= {"w": zeros(3, 64, 32), "down": zeros(3, 8, 64), "x": np.zeros((5, 32))}
    with pytest.raises((ValueError, TypeError), match=message):
        fp4.mixture(**arguments | change, activation="silu")


def test_ir_example(device):
    source = (ROOT / "examples/mixture.mlir").read_text()
    sizes = {"768x2048": "48x64", "768x128": "48x4", "2048x768": "64x48", "2048x48": "64x3"}
    sizes |= {"<128x": "<5x", "<32x": "<4x", "x2048x": "x64x", "x768x": "x48x"}
    for size, small in sizes.items():
        source = source.replace(size, small)
    assert "check passed" in run("fp4-run", "--check", *device.flags, stdin=source)


@pytest.mark.parametrize("tokens", [2, 24])
def test_amd_moe_mxfp4_example(rng, tokens):
    """Three routed experts and a shared one. As in the task, both products take FP4 vectors."""
    width, hidden, scales = 512, 256, range(120, 123)
    w = random_fp4(rng, (4, 2 * hidden, width), "mxfp4", scales)
    down = random_fp4(rng, (4, width, hidden), "mxfp4", scales)
    x = random_vector(rng, (tokens, width), "mxfp4", "bf16")
    ids = np.array([[*rng.permutation(3)[:2], 3] for _ in range(tokens)], np.int32)
    weights = np.where(ids == 3, 1, rng.random(ids.shape, np.float32))

    def tensors(arrays, dtype):
        return [torch.from_numpy(array).view(dtype) for array in arrays]

    codes = [swizzle(s.codes, "aiter codes").reshape(s.codes.shape) for s in (w, down)]
    # The task shuffles the scales of a whole stack as one matrix.
    rows = [s.scales.reshape(-1, s.scales.shape[-1]) for s in (w, down)]
    data = (
        *(*tensors([x.view(np.int16)], torch.bfloat16), None, None, None, None),
        *tensors(codes, torch.float4_e2m1fn_x2),
        *tensors([swizzle(r, "aiter").reshape(r.shape) for r in rows], torch.float8_e8m0fnu),
        *(torch.from_numpy(weights), torch.from_numpy(ids), {"d_hidden": width}),
    )
    custom_kernel = runpy.run_path(str(ROOT / "examples/amd_moe_mxfp4.py"))["custom_kernel"]
    y = custom_kernel(data, target="gfx950", simulate=True)
    gate, up = np.split(expert_sums(w, quantize(x, "mxfp4", "even"), ids), 2, -1)
    gated = quantize((ACTIVATIONS["silu"](gate) * up).astype(x.dtype), "mxfp4", "even")
    assert y.dtype == torch.bfloat16
    expected = (expert_sums(down, gated, ids) * weights[..., None]).sum(1)
    assert_close(y.float().numpy(), expected, 2**-7)
