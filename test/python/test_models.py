"""Hugging Face models: converted, saved, and loaded by us and by transformers."""

import copy
import os
import runpy
import sys

import fp4
import pytest
from commands import ROOT
from devices import require_gpu

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 100,
    "initializer_range": 0.1,
}
CONFIGS = {
    "llama": {**SIZES, "tie_word_embeddings": True, "attention_bias": True},
    "gpt2": {"n_embd": 64, "n_layer": 1, "n_head": 2, "vocab_size": 100, "eos_token_id": 0},
    "qwen3_moe": {**SIZES, "moe_intermediate_size": 32, "num_experts": 4, "num_experts_per_tok": 2},
    "gpt_oss": {**SIZES, "head_dim": 32, "num_local_experts": 4, "num_experts_per_tok": 2},
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def make_model(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    return model


def round_weights(model, format, pattern=""):
    """Plain PyTorch, with the values that `convert` should give the layers."""
    for name, parameter in model.named_parameters():
        if (
            name.endswith(("proj.weight", "c_attn.weight", "c_fc.weight", "_proj"))
            and pattern in name
        ):
            is_transposed = model.config.model_type == "gpt2" or (
                model.config.model_type == "gpt_oss" and parameter.ndim == 3
            )
            matrices = parameter.mT if is_transposed else parameter
            for matrix in matrices if matrices.ndim == 3 else [matrices]:
                matrix.copy_(fp4.dequantize(fp4.quantize(matrix, format)))
    return model


def assert_same_logits(model, expected, tolerance=1e-4):
    for length in 1, 70:
        tokens = torch.arange(length, device=model.device)[None]
        found, wanted = (m(tokens).logits.float() for m in (model, expected))
        torch.testing.assert_close(found, wanted, atol=tolerance, rtol=0)


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize("kind", CONFIGS)
def test_convert_in_place(kind, where, capsys):
    if where == "cuda":
        require_gpu()
    model = make_model(kind).to(where)
    expected = round_weights(copy.deepcopy(model), "nvfp4")
    assert fp4.torch.convert(model) is model
    assert "100%" in capsys.readouterr().err
    assert type(model.lm_head) is torch.nn.Linear
    assert_same_logits(model, expected)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "qwen3_moe"])
def test_saved_model_loads_again(tmp_path, kind):
    model = fp4.torch.convert(make_model(kind), progress=False)
    model.generation_config.eos_token_id = [3, 4]
    fp4.torch.save(tmp_path, model)
    loaded = fp4.torch.from_pretrained(tmp_path, progress=False)
    assert loaded.generation_config.eos_token_id == [3, 4]
    assert not any(parameter.is_meta for parameter in loaded.parameters())
    assert_same_logits(loaded, model)
    other = make_model(kind)
    for parameter in other.parameters():
        parameter.zero_()
    assert_same_logits(fp4.torch.convert(other, tmp_path, skip=["*c_proj", "*o_proj"]), model)


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_transformers_reads_what_we_save(tmp_path, format):
    pytest.importorskip("compressed_tensors")
    model = fp4.torch.convert(make_model("llama").bfloat16(), format, progress=False)
    fp4.torch.save(tmp_path, model)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert_same_logits(model, theirs, tolerance=0.08)
    name = "model.layers.0.mlp.up_proj"
    values = fp4.dequantize(model.get_submodule(name).weight)
    torch.testing.assert_close(
        theirs.get_submodule(name).weight.float(), values, rtol=2**-7, atol=0
    )


def test_gpt_oss_checkpoint(tmp_path):
    model = make_model("gpt_oss")
    state = model.state_dict()
    for name in [name for name in state if name.endswith("_proj")]:
        w = fp4.quantize(state.pop(name).mT, "mxfp4")
        state |= {f"{name}_blocks": w.codes.unflatten(-1, (-1, 16)), f"{name}_scales": w.scales}
    safetensors.save_file(state, tmp_path / "model.safetensors")
    model.config.quantization_config = {"quant_method": "mxfp4"}
    model.config.save_pretrained(tmp_path)
    loaded = fp4.torch.from_pretrained(tmp_path, dtype=torch.float32, progress=False)
    assert_same_logits(loaded, round_weights(model, "mxfp4", "experts"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.norm.weight": None}, r"expected model\.norm\.weight in <Checkpoint"),
        ({"model.norm.weight": torch.ones(3)}, r"norm\.weight of shape \(64,\), found \(3,\)"),
        ({"model.norm.weight_scale": torch.ones(())}, "to be FP4 or unscaled"),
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


@pytest.mark.parametrize("kind", ["llama", "gpt_oss"])
def test_converted_model_is_one_graph(kind):
    model, tokens = fp4.torch.convert(make_model(kind), progress=False), torch.tensor([[5]])
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(tokens, use_cache=False).logits, model(tokens).logits)


def test_example_generates_text(monkeypatch, capsys):
    if not (model := os.environ.get("FP4_TEST_MODEL")):
        pytest.skip("needs FP4_TEST_MODEL, a language model to download")
    monkeypatch.setattr(sys, "argv", ["generate", f"--model={model}", "--tokens=12", "--windows=1"])
    runpy.run_path(str(ROOT / "examples" / "generate.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "of the 12 tokens too" in output
    before, after = (float(word) for word in output.split()[-5:-2:2])
    assert before < after < 1.5 * before
