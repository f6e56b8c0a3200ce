"""The registered operators, and fp4.torch.Linear."""

import copy
import subprocess
import sys

import fp4
import pytest
from devices import block_scaled, require_gpu
from reference import FORMATS, random_fp4, to_float64

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def where(request):
    if request.param == "cuda":
        require_gpu()
    torch.manual_seed(0)
    torch._dynamo.reset()
    return request.param


def make_layer(rng, where, format="nvfp4", shape=(300, 96)):
    """With its weights in float64."""
    data, scale = random_fp4(rng, shape, format), rng.uniform(0.01, 0.02, shape[0]).astype("f4")
    layer = fp4.torch.Linear(block_scaled(data, global_scale=scale), torch.randn(shape[0]))
    return layer.to(where), torch.from_numpy(to_float64(data) * scale[:, None]).to(where)


class Calls(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.namespace == "fp4":
            self.calls.append((operator, arguments))
        return operator(*arguments, **options or {})


def everything(w, stack, x, ids, out):
    y = fp4.matvec(w, x, up=w, activation="silu", bias=x[0, :32], residual=x[:, :32])
    fp4.matvec(w, fp4.quantize(x, "nvfp4"), out=out)
    rebuilt = fp4.BlockScaled(stack.codes, stack.scales, "mxfp4", global_scale=0.5)
    z = fp4.matvec(rebuilt, x, experts=ids, activation="gpt_oss_swiglu", out_dtype=torch.float32)
    normalized = fp4.matvec(w, x, norm="layer_norm", norm_weight=x[0], norm_bias=x[1])
    short = fp4.quantize(x[:1].repeat(16, 1), "nvfp4")
    others = short, fp4.BlockScaled(short.codes, short.scales, "nvfp4", global_scale=0.5)
    joined = fp4.matvec(
        (w, *others), x, bias=(None, x[0, :16], None), norm="rms_norm", norm_eps=0.1
    )
    return y, z, normalized, *joined, fp4.dequantize(w, out_dtype=torch.bfloat16)


def operands(where, tokens=3):
    w = fp4.quantize(torch.randn(32, 64, device=where), "nvfp4")
    stack = fp4.quantize(torch.randn(4, 16, 64, device=where), "mxfp4")
    x = torch.randn(tokens, 64, device=where, dtype=torch.bfloat16)
    ids = torch.randint(4, (tokens, 2), device=where)
    return w.to_layout(scale_layout="blocked_128x4"), stack, x, ids, x.new_zeros(tokens, 32)


def test_opcheck(where, rng):
    arguments, (layer, _) = operands(where), make_layer(rng, where)
    with Calls() as mode:
        everything(*arguments)
        layer(torch.randn(2, 1, 96, device=where, requires_grad=True))
    names = {operator.__name__.split(".")[0] for operator, _ in mode.calls}
    assert names == {"matvec", "quantize", "dequantize", "linear"}
    for operator, arguments in mode.calls:
        torch.library.opcheck(operator, arguments)


def test_one_graph_serves_every_token_count(where):
    torch._dynamo.reset()
    compiled = torch.compile(everything, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in 5, 7:
        *arguments, out = operands(where, tokens)
        expected_out = torch.zeros_like(out)
        expected = everything(*arguments, expected_out)
        with torch._dynamo.config.patch(error_on_recompile=True):
            torch.testing.assert_close(compiled(*arguments, out), expected, rtol=0, atol=0)
        assert torch.equal(out, expected_out)


def test_inductor_with_pytorchs_dtypes_and_no_import_of_ours(where):
    code = f"""if True:
        import fp4, torch
        x = torch.randn(2, 64, device="{where}", dtype=torch.bfloat16)
        for format, dtype in ("nvfp4", torch.float8_e4m3fn), ("mxfp4", torch.float8_e8m0fnu):
            q = fp4.quantize(x.repeat(8, 1), format)
            w = fp4.BlockScaled(q.codes.view(torch.float4_e2m1fn_x2), q.scales.view(dtype), format)
            assert torch.compile(fp4.matvec, fullgraph=True)(w, x).equal(fp4.matvec(w, x))
        joined = lambda x: torch.cat(fp4.matvec((w, w), x, norm="rms_norm", norm_weight=x[0]))
        assert torch.compile(joined, fullgraph=True)(x).equal(joined(x))"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bad_arguments_in_a_graph_are_errors():
    w, _, x, _, _ = operands("cpu")

    def multiply(codes, scales, x):
        return fp4.matvec(fp4.BlockScaled(codes, scales, "nvfp4"), x)

    with pytest.raises(ValueError, match=r"scales of shape \(32, 4\), found \(512,\)"):
        torch.compile(multiply, fullgraph=True, backend="eager")(w.codes, w.scales, x)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_linear_takes_any_leading_shape(where, rng, monkeypatch, format, dtype):
    layer, weights = make_layer(rng, where, format)
    layer.to(dtype)
    assert layer.global_scale.dtype == torch.float32
    # Pieces of 128 rows, for the second long prompt.
    for leading, piece in ((), 0), ((3, 1, 2), 0), ((2, 0), 0), ((5, 40), 1 << 26), ((200,), 1):
        monkeypatch.setattr(fp4.torch._products, "_PIECE_ELEMENTS", piece)
        x = torch.randn(*leading, 96, device=where, dtype=dtype)
        with torch.no_grad():
            y = layer(x)
        assert (y.shape, y.dtype) == ((*leading, 300), dtype)
        expected = x.double() @ weights.T + layer.bias
        magnitudes = x.double().abs() @ weights.abs().T + layer.bias.abs()
        assert ((y - expected).abs() <= max(torch.finfo(dtype).eps, 2**-16) * magnitudes).all()
    with pytest.raises(ValueError, match=r"shape \(\.\.\., 96\), found \(2, 48\)"):
        layer(torch.ones(2, 48, device=where))


def test_repeated_calls_with_any_strides(where, rng):
    layer, weights = make_layer(rng, where)
    for _ in range(2):
        x = torch.randn(4, 4, 192, device=where)
        for view in x[..., :96], x[..., ::2], x[:, :2, :96], x[0, 0, :96], x[:, :1, 96:]:
            expected = view @ weights.float().T + layer.bias
            torch.testing.assert_close(layer(view), expected, atol=1e-4, rtol=1e-4)


def test_linear_has_gradients_and_follows_autocast(where, rng):
    layer, weights = make_layer(rng, where)
    layer.bias.requires_grad_()
    x = torch.randn(2, 2, 96, device=where, requires_grad=True)
    gradient = torch.randn(2, 2, 300, device=where)
    layer(x).backward(gradient)
    torch.testing.assert_close(x.grad, gradient @ weights.float())
    torch.testing.assert_close(layer.bias.grad, gradient.sum((0, 1)))
    with torch.autocast(where, torch.bfloat16):
        assert torch.equal(layer(x), layer(x.bfloat16()))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_linear_under_transforms(rng):
    (layer, weights), x = make_layer(rng, "cpu"), torch.randn(2, 3, 96)

    def dense(x):
        return x @ weights.float().T + layer.bias

    def forward_mode(f):
        with torch.autograd.forward_ad.dual_level():
            dual = f(torch.autograd.forward_ad.make_dual(x, 2 * x))
            return torch.autograd.forward_ad.unpack_dual(dual).tangent

    for transform in (
        forward_mode,
        lambda f: torch.func.grad(lambda x: f(x).square().sum())(x),
        lambda f: torch.func.vmap(f, 1)(x),
        lambda f: torch.func.jacfwd(f)(x[0, 0]),
        lambda f: (f(x[0]), f(torch._neg_view(x[0]))),
    ):
        torch.testing.assert_close(transform(layer), transform(dense), atol=1e-3, rtol=1e-4)
    torch.nn.utils.parametrize.register_parametrization(layer, "bias", torch.nn.Tanh())
    torch.testing.assert_close(layer(x), dense(x))


def test_weight_passes_for_a_constant_tensor(rng):
    (layer, weights), x = make_layer(rng, "cpu"), torch.randn(96)
    w, dense = layer.weight, weights.float()
    assert isinstance(layer, torch.nn.Linear)
    assert (w.dtype, w.device, w.shape, w.ndim) == (x.dtype, x.device, (300, 96), 2)
    assert (w.size(1), w.is_cuda) == (96, False)
    for use in (
        lambda w: w @ x,
        lambda w: x @ w.T,
        lambda w: 2 * w[3],
        lambda w: 1 - w,
        lambda w: torch.nn.functional.linear(x, weight=w),
        lambda w: torch.cat([w, w.data]),
        lambda w: w.to(torch.float64).sum(0),
    ):
        torch.testing.assert_close(use(w), use(dense), atol=1e-5, rtol=1e-5)
    assert layer.bfloat16().weight.dtype == torch.bfloat16
    for write in (
        lambda: w.add_(1),
        lambda: setattr(w, "data", dense),
        lambda: setattr(layer, "weight", torch.nn.Parameter(dense)),
        lambda: torch.nn.init.normal_(w),
        lambda: torch.add(dense, 1, out=w),
    ):
        with pytest.raises(TypeError, match="only read, found a write"):
            write()


def test_linear_copies_and_loads_its_state(rng):
    (first, _), (second, _), x = make_layer(rng, "cpu"), make_layer(rng, "cpu"), torch.randn(96)
    twin, expected = copy.deepcopy(second), second(x)
    second.load_state_dict(first.state_dict())
    assert torch.equal(second(x), first(x))
    assert torch.equal(twin(x), expected)


def test_warm_calls_follow_the_current_stream_into_a_graph(gpu, rng):
    layer, _ = make_layer(rng, "cuda", shape=(96, 96))
    layer.constant_matrix = True
    x, graph = torch.zeros(1, 96, device="cuda", dtype=torch.bfloat16), torch.cuda.CUDAGraph()
    layer(x)
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        y = layer(layer(x))
    reduced = torch.compile(lambda x: layer(layer(x)), mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        x.normal_()
        graph.replay()
        assert torch.equal(y, layer(layer(x)))
        assert torch.equal(y, reduced(x))


WORKER = """if True:
    import sys, torch, torch.distributed as dist, fp4.torch
    rank = int(sys.argv[1])
    dist.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=2)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    x = torch.randn(4, 160)
    for format, first in ("nvfp4", 80), ("mxfp4", 96):
        parts = [fp4.quantize(torch.randn(rows, 160) * rows, format) for rows in (30, 2)]
        whole = fp4.torch.Linear(fp4.concatenate(parts), torch.randn(32))
        gathered = [torch.empty(4, 16) for _ in range(2)]
        dist.all_gather(gathered, whole.shard(rank, 2, axis=0)(x))
        torch.testing.assert_close(torch.cat(gathered, -1), whole(x), rtol=1e-5, atol=1e-3)
        part = whole.shard(rank, 2, axis=1)
        assert part.codes.untyped_storage().nbytes() == 32 * part.in_features // 2
        y = part(x.split([first, 160 - first], -1)[rank])
        dist.all_reduce(y)
        torch.testing.assert_close(y, whole(x), rtol=1e-5, atol=1e-3)
    dist.destroy_process_group()"""


def test_two_processes_split_rows_and_k(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [sys.executable, "-c", WORKER]
    workers = [subprocess.Popen([*command, rank, tmp_path / "store"]) for rank in "01"]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()


def test_a_block_is_never_split(rng):
    with pytest.raises(ValueError, match="1 to 2 parts, as many as the blocks, found 4"):
        block_scaled(random_fp4(rng, (8, 64), "mxfp4")).split(4, -1)
