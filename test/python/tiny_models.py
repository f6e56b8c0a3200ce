"""Small random Hugging Face models, and plain PyTorch references for their FP4 versions."""

import copy
import re

import fp4
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 100,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
EXPERTS = {**SIZES, "head_dim": 32, "num_local_experts": 4, "num_experts_per_tok": 2}
CONFIGS = {
    "llama": {**SIZES, "tie_word_embeddings": True, "attention_bias": True},
    "gpt2": {"n_embd": 64, "n_layer": 1, "n_head": 2, "vocab_size": 100, "eos_token_id": 0},
    "phi3": SIZES,
    "mamba": {"vocab_size": 100, "hidden_size": 64, "num_hidden_layers": 1, "time_step_rank": 16},
    "qwen3_moe": {**SIZES, "moe_intermediate_size": 32, "num_experts": 4, "num_experts_per_tok": 2},
    "mixtral": EXPERTS,
    "gpt_oss": EXPERTS,
    "llama4_text": {**EXPERTS, "intermediate_size_mlp": 64},
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@torch.no_grad()
def make_model(kind, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    return model


def converted(kind, format="nvfp4", **changes):
    return fp4.torch.convert(make_model(kind, **changes), format, progress=False)


def rounded(model, format="nvfp4", pattern=""):
    """A dense copy with the values that `convert` should give the layers."""
    model, groups = copy.deepcopy(model), {}
    kind = model.config.model_type
    for name, parameter in model.named_parameters():
        if re.search(r"(proj|c_attn|c_fc)(\.weight)?$", name) and re.search(pattern, name):
            is_stack = parameter.ndim == 3
            is_transposed = kind == "gpt2" or (is_stack and kind in ("gpt_oss", "llama4_text"))
            matrices = parameter.mT if is_transposed else parameter
            group = re.sub(r"\.[kv]_proj", ".q_proj", name).replace(".up_proj", ".gate_proj")
            for index, matrix in enumerate(matrices if is_stack else [matrices]):
                groups.setdefault((group, index), []).append(matrix)
    for group in groups.values():
        values = fp4.dequantize(fp4.quantize(torch.cat(group), format))
        for matrix, part in zip(group, values.split([len(m) for m in group]), strict=True):
            matrix.copy_(part)
    return model


def assert_same_logits(model, expected, tolerance=1e-4):
    for length in 1, 70:
        tokens = torch.arange(length, device=model.device)[None]
        found, wanted = (m(tokens).logits.float() for m in (model, expected))
        torch.testing.assert_close(found, wanted, atol=tolerance, rtol=0)
