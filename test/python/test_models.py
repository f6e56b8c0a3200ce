"""Models that `convert` changes, from their own weights or from a checkpoint."""

import copy
import os
import runpy
import sys

import fp4
import pytest
from commands import ROOT
from devices import require_gpu
from tiny_models import (
    CONFIGS,
    assert_same_logits,
    converted,
    make_model,
    no_gradients,  # noqa: F401
    rounded,
    torch,
)

safetensors = pytest.importorskip("safetensors.torch")


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize("kind", CONFIGS)
def test_convert_in_place(kind, where, capsys):
    if where == "cuda":
        require_gpu()
    model = make_model(kind).to(where)
    expected = rounded(model)
    assert fp4.torch.convert(model) is model
    assert "100%" in capsys.readouterr().err
    assert type(model.lm_head) is torch.nn.Linear
    assert_same_logits(model, expected)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "mixtral", "gpt_oss"])
@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.filterwarnings("ignore:load this checkpoint")
def test_checkpoint_fills_a_model(tmp_path, kind, device):
    model, other = converted(kind), make_model(kind)
    fp4.torch.save(tmp_path, model)
    for parameter in other.parameters():
        empty = torch.nn.Parameter(torch.zeros_like(parameter, device=device))
        torch.utils.swap_tensors(parameter, empty)
    skip = {"gpt2": "*c_proj", "gpt_oss": "*experts"}.get(kind, "*o_proj")
    assert_same_logits(fp4.torch.convert(other, tmp_path, skip=[skip], progress=False), model)


def test_checkpoint_fills_a_plain_module(tmp_path):
    first, second = (
        torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.LayerNorm(32)) for _ in range(2)
    )
    fp4.torch.save(tmp_path, fp4.torch.convert(first, progress=False))
    x = torch.randn(64)
    torch.testing.assert_close(fp4.torch.convert(second, tmp_path, progress=False)(x), first(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.norm.weight": None}, r"expected model\.norm\.weight in <Checkpoint"),
        ({"model.norm.weight": torch.ones(3)}, r"norm\.weight of shape \(64,\), found \(3,\)"),
        ({"model.norm.weight_scale": torch.ones(())}, "to be FP4, FP8 or unscaled"),
        ({"model.layers.0.mlp.up_proj.weight_global_scale": torch.zeros(1)}, "up_proj.* positive"),
    ],
)
def test_bad_checkpoint_leaves_the_model_unchanged(tmp_path, change, message):
    source = make_model("llama")
    source.model.embed_tokens.weight.normal_()
    fp4.torch.save(tmp_path, fp4.torch.convert(source, progress=False))
    path = tmp_path / "model.safetensors"
    state = safetensors.load(path.read_bytes()) | change
    safetensors.save_file({name: t for name, t in state.items() if t is not None}, path)
    model = make_model("llama")
    with pytest.raises(ValueError, match=message):
        fp4.torch.convert(model, tmp_path, progress=False)
    assert_same_logits(model, make_model("llama"), tolerance=0)


def test_layers_that_cannot_be_converted():
    model = torch.nn.Sequential(torch.nn.Linear(64, 20), torch.nn.Linear(20, 4))
    with pytest.warns(UserWarning, match="left 1 dense"):
        fp4.torch.convert(model, progress=False)
    assert list(map(type, model)) == [fp4.torch.Linear, torch.nn.Linear]
    with pytest.raises(ValueError, match="expected linear layers"):
        fp4.torch.convert(model)
    with pytest.raises(FileNotFoundError, match="found 'int4'"):
        fp4.torch.convert(model, "int4")


def test_what_stays_dense_is_reported():
    with pytest.warns(UserWarning, match="'down_proj' to match .* found only .*mlp.down_proj"):
        fp4.torch.convert(make_model("llama"), skip=["lm_head", "down_proj"], progress=False)
    with pytest.warns(UserWarning, match="left lm_head dense: a shared weight"):
        fp4.torch.convert(make_model("llama"), skip=[], progress=False)
    model = make_model("mixtral")
    model.model.layers[0].mlp.experts.temperature = torch.nn.Parameter(torch.ones(()))
    with pytest.warns(UserWarning, match="mlp.experts dense: MixtralExperts is no plain"):
        fp4.torch.convert(model, progress=False)


def test_pytorchs_encoder_layer():
    dense = torch.nn.TransformerEncoderLayer(64, 2, 128, batch_first=True).eval()
    with pytest.warns(UserWarning, match="left self_attn.out_proj dense"):
        layer = fp4.torch.convert(copy.deepcopy(dense), progress=False)
    for name in "linear1", "linear2":
        getattr(dense, name).weight.copy_(fp4.dequantize(getattr(layer, name).weight))
    x = torch.randn(1, 4, 64)
    torch.testing.assert_close(layer(x), dense(x))


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
@pytest.mark.parametrize("is_converted_first", [True, False])
def test_lora_trains_as_on_dense_layers(tmp_path, kind, is_converted_first):
    peft = pytest.importorskip("peft")

    def adapt(model):
        torch.manual_seed(0)
        targets = ["q_proj", "v_proj", *["up_proj"] * (kind == "llama")]
        config = peft.LoraConfig(r=16, target_modules=targets, init_lora_weights=False)
        return peft.get_peft_model(model, config)

    dense, tokens = adapt(rounded(make_model(kind))), torch.arange(4)[None]
    if is_converted_first:
        model = adapt(converted(kind))
    else:
        model = fp4.torch.convert(adapt(make_model(kind)), progress=False)
    with torch.enable_grad():
        for each in model, dense:
            each(tokens, labels=tokens).loss.backward()
    found, expected = (
        {name: p.grad for name, p in each.named_parameters() if p.requires_grad}
        for each in (model, dense)
    )
    assert found
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert_same_logits(model, dense)

    model.save_pretrained(tmp_path / "adapter")
    if kind == "llama":
        fp4.torch.save(tmp_path / "base", converted(kind))
        loaded = fp4.torch.from_pretrained(tmp_path / "base", progress=False)
        loaded.load_adapter(str(tmp_path / "adapter"))
        assert_same_logits(loaded, dense)
    with pytest.raises(ValueError, match="without adapters"):
        fp4.torch.save(tmp_path, model)
    with pytest.raises(TypeError, match="adapter is merged"):
        model.merge_and_unload()


def test_example_generates_text(monkeypatch, capsys):
    if not (model := os.environ.get("FP4_TEST_MODEL")):
        pytest.skip("needs FP4_TEST_MODEL, a language model to download")
    monkeypatch.setattr(sys, "argv", ["generate", f"--model={model}", "--tokens=12", "--windows=1"])
    runpy.run_path(str(ROOT / "examples" / "generate.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "of the 12 tokens too" in output
    before, after = (float(word) for word in output.split()[-5:-2:2])
    assert before < after < 1.5 * before
