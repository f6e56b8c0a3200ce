"""Models that transformers loads and saves through our quantizer."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import fp4
import numpy as np
import pytest
from tiny_models import (
    CONFIGS,
    assert_same_logits,
    converted,
    make_model,
    no_gradients,  # noqa: F401
    rounded,
    torch,
    transformers,
)

safetensors = pytest.importorskip("safetensors.torch")
pytestmark = pytest.mark.filterwarnings("ignore:load this checkpoint")

DATA = os.environ.get("FP4_TEST_DATA")
EXPORTS = sorted(Path(DATA).glob("checkpoints/*")) if DATA else []


def load(folder, **options):
    return fp4.torch.from_pretrained(
        folder, **{"dtype": torch.float32, "progress": False} | options
    )


def read_tensors(folder):
    return safetensors.load((folder / "model.safetensors").read_bytes())


def rewrite(folder, change):
    safetensors.save_file(change(read_tensors(folder)), folder / "model.safetensors")


def modules_in(folder):
    return {name.rpartition(".")[0] for name in read_tensors(folder)}


@pytest.mark.parametrize("folder", EXPORTS, ids=lambda folder: folder.name)
@pytest.mark.filterwarnings("error:expanded")
def test_exports_of_real_producers(tmp_path, folder):
    """FP4_TEST_DATA has them, with the logits of their dequantized weights."""
    expected = np.load(folder / "expected.npz")
    tokens, logits = (torch.from_numpy(expected[key]) for key in ("tokens", "logits"))
    model = load(folder)
    model.save_pretrained(tmp_path)
    for each in model, load(tmp_path):
        assert (each(tokens).logits - logits).norm() < 1e-4 * logits.norm()
    assert all("experts" in name for name in modules_in(folder) ^ modules_in(tmp_path))
    model = load(folder, dtype=torch.bfloat16)
    found = model.generate(tokens, max_new_tokens=2, min_new_tokens=2, do_sample=False)
    assert found.shape[1] == tokens.shape[1] + 2
    assert (model(tokens).logits - logits).norm() < 0.1 * logits.norm()


@pytest.mark.parametrize("kind", CONFIGS)
def test_saved_model_loads_again(tmp_path, kind):
    model = converted(kind)
    model.generation_config.eos_token_id = [3, 4]
    model.save_pretrained(tmp_path / "shards", max_shard_size="20KB")
    fp4.torch.save(tmp_path / "one", model)
    for name in "shards", "one":
        loaded = load(tmp_path / name)
        assert loaded.generation_config.eos_token_id == [3, 4]
        assert loaded.state_dict().keys() == model.state_dict().keys()
        assert_same_logits(loaded, model)


def test_saved_names_and_scales_are_those_that_servers_expect(tmp_path):
    model = converted("mixtral")
    with pytest.warns(UserWarning, match="transformers alone drops the global scales"):
        model.save_pretrained(tmp_path / "fp4")
    make_model("mixtral").save_pretrained(tmp_path / "dense")
    assert modules_in(tmp_path / "fp4") == modules_in(tmp_path / "dense")
    layers = fp4.load(tmp_path / "fp4")
    for group in r"[qkv]_proj", r"experts\.1\.w[13]":
        scales = [w.global_scale for name, w in layers.items() if re.search(group, name)]
        assert len(scales) > len(set(scales)) == 1
    model.model.layers[0].self_attn.k_proj.global_scale *= 2
    with pytest.warns(UserWarning, match="k_proj.* have different global scales"):
        model.save_pretrained(tmp_path / "fp4")


@pytest.mark.parametrize(
    ("kind", "format"),
    [
        *[(kind, "nvfp4") for kind in ("llama", "phi3", "gpt2", "llama4_text")],
        *[(kind, "mxfp4") for kind in ("llama", "qwen3_moe", "mixtral")],
    ],
)
def test_transformers_reads_what_we_save(tmp_path, kind, format):
    pytest.importorskip("compressed_tensors")
    model, tokens = converted(kind, format), torch.arange(3, 7)[None]
    model.save_pretrained(tmp_path)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    assert not any(isinstance(module, fp4.torch.Linear) for module in theirs.modules())
    expected = model(tokens).logits
    assert (theirs(tokens).logits - expected).norm() < 0.03 * expected.norm()


def test_saving_leaves_a_shared_config_alone(tmp_path):
    model = make_model("llama")
    config = model.config
    fp4.torch.convert(model, progress=False).save_pretrained(tmp_path)
    assert not hasattr(config, "quantization_config")
    assert model.config is model.model.layers[0].self_attn.config


def test_config_and_keywords_of_transformers(tmp_path):
    pytest.importorskip("accelerate")
    model = converted("llama")
    fp4.torch.save(tmp_path, model)
    asked = fp4.torch.FP4Config(constant_matrix=True)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=asked)
    assert loaded.model.layers[0].mlp.up_proj.constant_matrix
    assert_same_logits(loaded, model)
    options = {"attn_implementation": "eager", "trust_remote_code": False, "use_cache": False}
    loaded = load(tmp_path, dtype="auto", device_map="auto", **options)
    assert (loaded.config._attn_implementation, loaded.config.use_cache) == ("eager", False)
    assert_same_logits(loaded.cpu(), model)
    places = {"model.embed_tokens": "cpu", "model.rotary_emb": "cpu", "lm_head": "cpu"}
    places |= {"model.layers": "disk", "model.norm": "cpu"}
    assert_same_logits(load(tmp_path, device_map=places, offload_folder=tmp_path / "disk"), model)


def test_dense_model_from_the_hub_is_named():
    if not (name := os.environ.get("FP4_TEST_MODEL")):
        pytest.skip("needs FP4_TEST_MODEL, a language model to download")
    with pytest.raises(ValueError, match=r"expected FP4 layers .*BF16"):
        load(name)


def test_files_of_any_name(tmp_path):
    fp4.torch.save(tmp_path, model := converted("llama"))
    items = list(read_tensors(tmp_path).items())
    (tmp_path / "model.safetensors").unlink()
    for part in 0, 1:
        safetensors.save_file(dict(items[part::2]), tmp_path / f"part{part}.safetensors")
    assert_same_logits(load(tmp_path), model)


def as_modelopt(tensors, pattern):
    for name in [name for name in tensors if re.search(pattern, name)]:
        w = fp4.quantize(tensors[name], "nvfp4")
        tensors |= {name: w.codes, f"{name}_scale": w.scales.view(torch.float8_e4m3fn)}
        tensors[f"{name}_scale_2"] = w.global_scale
        tensors[name.replace(".weight", ".input_scale")] = torch.zeros(())
    return tensors


@pytest.mark.parametrize("pattern", [r"o_proj\.weight", r"experts\.1\..*weight", "embed_tokens"])
def test_part_of_a_model_in_fp4(tmp_path, pattern, recwarn):
    """Experts that are left dense, experts of which one is FP4, and a layer that is not linear."""
    make_model("mixtral").save_pretrained(tmp_path / "dense")
    make_model("mixtral").save_pretrained(tmp_path / "fp4")
    rewrite(tmp_path / "fp4", lambda tensors: as_modelopt(tensors, pattern))
    values = {
        name: fp4.dequantize(fp4.quantize(tensor, "nvfp4")) if re.search(pattern, name) else tensor
        for name, tensor in read_tensors(tmp_path / "dense").items()
    }
    rewrite(tmp_path / "dense", lambda _: values)
    expected = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "dense")
    assert_same_logits(load(tmp_path / "fp4"), expected)
    assert any("expanded" in str(w.message) for w in recwarn) == ("o_proj" not in pattern)


@pytest.mark.parametrize("scale_shape", [(), (64, 1), (2, 4)], ids=["tensor", "row", "block"])
def test_fp8_layers_are_expanded(tmp_path, scale_shape):
    fp4.torch.save(
        tmp_path, model := fp4.torch.convert(make_model("llama"), skip=["*d", "*q_proj"])
    )
    weight, name = model.model.layers[0].self_attn.q_proj.weight, "model.layers.0.self_attn.q_proj"
    values, scale = weight.to(torch.float8_e4m3fn), torch.rand(scale_shape) + 0.5
    rewrite(tmp_path, lambda t: t | {f"{name}.weight": values, f"{name}.weight_scale": scale})
    rows, columns = scale_shape or (1, 1)
    weight.copy_(values.float() * torch.kron(scale, torch.ones(64 // rows, 64 // columns)))
    assert_same_logits(load(tmp_path), model)


@pytest.mark.parametrize("producer", ["gpt-oss", "quark"])
def test_gpt_oss(tmp_path, producer):
    model = make_model("gpt_oss")
    state = model.state_dict()
    for name in [name for name in state if name.endswith("_proj")]:
        w = fp4.quantize(state.pop(name).mT, "mxfp4")
        if producer == "gpt-oss":
            state |= {f"{name}_blocks": w.codes.unflatten(-1, (-1, 16)), f"{name}_scales": w.scales}
            continue
        parts = {"weight": w.codes, "weight_scale": w.scales, "bias": state.pop(f"{name}_bias")}
        for expert in range(4):
            layer = name.replace("experts.", f"experts.{expert}.")
            state |= {f"{layer}.{key}": value[expert].clone() for key, value in parts.items()}
    safetensors.save_file(state, tmp_path / "model.safetensors")
    config = model.config.to_dict() | {"quantization_config": {"quant_method": "mxfp4"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_same_logits(load(tmp_path), rounded(model, "mxfp4", "experts"))


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        (("q_proj", "query"), r"q_proj\.weight in .* no place for are: .*self_attn\.query"),
        ((r"experts\.3\.", "other.3."), r"experts\.\w+_proj of shape \(4, .* found \(3,"),
        ((r"experts\.3\.w1", "other.w1"), r"fit together, found .*experts\.0\.w1"),
    ],
)
def test_errors_show_the_names_that_were_found(tmp_path, rename, message):
    fp4.torch.save(tmp_path, converted("mixtral"))
    rewrite(tmp_path, lambda tensors: {re.sub(*rename, name): t for name, t in tensors.items()})
    with pytest.raises(ValueError, match=message):
        load(tmp_path)


MEASURE = """if True:
    import re, sys, fp4.torch
    def megabytes(key):
        return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
    fp4.torch.from_pretrained(sys.argv[1], progress=False)  # Imports all that it needs.
    before = megabytes("VmRSS")
    fp4.torch.from_pretrained(sys.argv[2], progress=False)
    print(megabytes("VmHWM") - before)"""


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_peak_memory_of_loading(tmp_path, kind):
    fp4.torch.save(tmp_path / "small", converted(kind))
    sizes = {"hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 16}
    sizes |= {"head_dim": 128, "intermediate_size": 2048, "num_hidden_layers": 6}
    with torch.device("meta"):
        model = make_model(kind, **sizes)
    state = transformers.core_model_loading.revert_weight_conversion(model, model.state_dict())
    w = fp4.quantize(torch.randn(2048, 2048), "nvfp4")
    layers = {name.removesuffix(".weight"): w for name, t in state.items() if t.shape == w.shape}
    tensors = {name: torch.ones(t.shape) for name, t in state.items() if t.shape != w.shape}
    fp4.save(tmp_path / "large", layers, tensors=tensors, config=model.config.to_dict())
    command = [sys.executable, "-c", MEASURE, tmp_path / "small", tmp_path / "large"]
    peak = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    ratio = peak * 2**20 / (tmp_path / "large" / "model.safetensors").stat().st_size
    print(f"{ratio:.2f} times the file")
    assert 0.8 < ratio < 1.3
