"""The products that a model's layers share, and the activations that their kernels take over."""

import copy
import gc
import io
import weakref
from concurrent.futures import ThreadPoolExecutor

import fp4
import pytest
from devices import require_gpu
from tiny_models import (
    assert_same_logits,
    converted,
    make_model,
    no_gradients,  # noqa: F401
    rounded,
    torch,
)

F = torch.nn.functional


def list_products(model, *inputs):
    """The activation of each, or None."""
    found = []

    class Mode(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if operator.namespace == "fp4":
                names = [argument.name for argument in operator._schema.arguments]
                found.append(dict(zip(names, arguments, strict=False)).get("activation"))
                if operator is torch.ops.fp4.mixture.default:
                    found.append(None)  # Its down projection.
            return operator(*arguments, **options or {})

    with Mode():
        model(*inputs or [torch.tensor([[5]])])
    return found


@pytest.mark.parametrize(
    ("kind", "activation"),
    [
        *[(kind, "silu") for kind in ("llama", "phi3", "mixtral", "qwen3_moe")],
        ("gpt2", "gelu_tanh"),
        ("gpt_oss", "gpt_oss_swiglu"),
    ],
)
@pytest.mark.filterwarnings("ignore:load this checkpoint")
def test_four_products_a_layer(tmp_path, kind, activation):
    fp4.torch.save(tmp_path, model := converted(kind))
    for each in model, fp4.torch.from_pretrained(tmp_path, progress=False):
        assert list_products(each) == [None, None, activation, None]
    graphs, tokens = [], torch.tensor([[5]])
    torch._dynamo.reset()
    compiled = torch.compile(model, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    for _ in range(2):
        torch.testing.assert_close(compiled(tokens, use_cache=False).logits, model(tokens).logits)
    (graph,) = graphs
    calls = [n.target for n in graph.graph.nodes if getattr(n.target, "namespace", "") == "fp4"]
    assert len(calls) + calls.count(torch.ops.fp4.mixture.default) == 4


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (torch.nn.Linear(32, 32, bias=name != "b") for name in "abc")
        self.relu = torch.nn.ReLU(inplace=True)


class Shared(Block):
    def forward(self, x):
        return self.a(x).view(-1, 8).sum() + self.b(x).mul_(2) + self.c(x)


class Gated(Block):
    def forward(self, x):
        return self.c(self.b(x) * F.gelu(self.a(x), approximate="tanh"))


class BiasedUp(Block):
    def forward(self, x):
        return self.b(F.silu(self.a(x)) * self.c(x))


class Clamped(Block):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU6()

    def forward(self, x):
        return self.c(self.relu(self.a(x)) * self.b(x))


class Chained(Block):
    def forward(self, x):
        x = self.a(x)
        return self.b(x) - self.c(x + 1)


class Overwritten(Block):
    def forward(self, x):
        x = x.clone()
        first = self.a(x)
        self.relu(x)
        return first + self.b(x)


@pytest.mark.parametrize(
    ("kind", "products"),
    [
        (Shared, [None]),
        (Gated, ["gelu_tanh", None]),
        (BiasedUp, [None] * 2),
        (Clamped, [None] * 2),
        (Chained, [None] * 3),
        (Overwritten, [None] * 2),
    ],
)
def test_fusion_follows_the_code(kind, products):
    torch.manual_seed(0)
    dense, x = kind(), 10 * torch.randn(2, 32)
    dense.b.weight *= 5
    model = fp4.torch.convert(copy.deepcopy(dense), progress=False)
    for name in "abc":
        getattr(dense, name).weight.copy_(fp4.dequantize(getattr(model, name).weight))
    assert list_products(model, x) == products
    torch.testing.assert_close(model(x), dense(x), atol=1e-3, rtol=1e-4)


def test_fused_layers_follow_changes():
    with torch.inference_mode():
        model = converted("llama")
        assert_same_logits(model, rounded(make_model("llama")))
    model, other = converted("llama"), make_model("llama", initializer_range=0.05)
    dense = rounded(other)
    model.load_state_dict(fp4.torch.convert(other, progress=False).state_dict())
    assert_same_logits(model, dense)

    ours, theirs = (each.model.layers[0] for each in (model, dense))
    ours.self_attn.v_proj.global_scale *= 2
    theirs.self_attn.v_proj.weight *= 2
    for layer in ours, theirs:
        layer.self_attn.v_proj.bias.data += 1
        layer.self_attn.q_proj.bias = None
    assert_same_logits(model, dense)

    stored = io.BytesIO()
    torch.save(model, stored)
    stored.seek(0)
    for twin in copy.deepcopy(model).double().float(), torch.load(stored, weights_only=False):
        assert_same_logits(twin, dense)
        assert len(list_products(twin)) == 4

    for layer in ours, theirs:
        layer.mlp.up_proj.register_forward_hook(lambda module, inputs, y: -y)
        layer.self_attn.v_proj.register_forward_pre_hook(lambda module, inputs: 2 * inputs[0])
    assert_same_logits(model, dense)


def test_threads_do_not_share_results():
    model, tokens = converted("llama"), torch.tensor([[5]])
    attention = model.model.layers[0].self_attn

    def interrupt(*_):
        hook.remove()
        with ThreadPoolExecutor() as pool:
            pool.submit(torch.no_grad()(model), tokens + 1).result()

    hook = attention.k_proj.register_forward_pre_hook(interrupt)
    assert len(list_products(model, tokens)) == 4


def test_model_is_freed_at_once():
    model = converted("llama")
    gc.collect()
    model(torch.tensor([[5]]))
    codes = weakref.ref(model.model.layers[0].self_attn.q_proj.codes)
    del model
    assert codes() is None


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_nothing_compiles_after_warming_up(kind, where, monkeypatch):
    if where == "cuda":
        require_gpu()
    model = converted(kind, "mxfp4", hidden_size=96).to(where, torch.bfloat16)
    fp4.torch.warm_up(model, progress=False)
    monkeypatch.setattr(fp4._core.binary, "build", lambda *_, **__: pytest.fail("compiled"))
    for length in *range(1, 20), 32, 33, 64, 100, 600:
        model(torch.ones(1, length, dtype=torch.int64, device=where))
