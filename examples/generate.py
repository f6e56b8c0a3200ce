"""Quantizes a language model, generates text with it, and compares it with plain PyTorch.

Needs `torch` and `transformers`. The perplexity is taken in float32, on the excerpts of the Python
Language Reference that come with Python (copyright the Python Software Foundation), or on `--text`.
"""

import argparse
import copy
import math
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import fp4.torch
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 512


def perplexity(model: Any, tokens: torch.Tensor) -> float:
    losses = [model(window[None], labels=window[None]).loss for window in tokens.view(-1, WINDOW)]
    return math.exp(sum(losses) / len(losses))


def dequantized(original: Any, converted: Any) -> Any:
    """A copy of `original` with the values of `converted`, which runs none of our kernels."""
    model, dtype = copy.deepcopy(original), original.dtype
    for name, layer in converted.named_modules():
        if isinstance(layer, fp4.torch.Linear):
            dense, values = model.get_submodule(name), fp4.dequantize(layer.weight)
            # Rounding the weights to 16 bits would make this a different model.
            dense.float().weight.copy_(values if isinstance(dense, torch.nn.Linear) else values.T)
            dense.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
            dense.register_forward_hook(lambda _, __, output: output.to(dtype))
    return model


def compare(ours: torch.Tensor, theirs: torch.Tensor, dtype: torch.dtype) -> None:
    """Both models read our text, since a near tie between two tokens would part their ways."""
    difference = (ours - theirs).abs().max()
    same = (ours.argmax(-1) == theirs.argmax(-1)).sum()
    print(
        f"\nIn {dtype}, plain PyTorch picks {same} of the {len(ours)} tokens too; "
        f"the logits differ by at most {difference:.1e}."
    )
    limit = max(8 * torch.finfo(dtype).eps, 1e-4) * theirs.abs().max()
    if not difference <= limit:
        raise SystemExit(f"plain PyTorch disagrees: rounding explains only {limit:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--format", default="nvfp4", choices=["nvfp4", "mxfp4"])
    parser.add_argument("--dtype", default="auto", help="such as float32; by default the model's")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--prompt", default="Why is the sky blue?")
    parser.add_argument("--tokens", type=int, default=48, help="how many to generate")
    parser.add_argument("--text", type=Path, help="a file on which to take the perplexity")
    parser.add_argument("--windows", type=int, default=16, help=f"of {WINDOW} tokens of the text")
    options = parser.parse_args()
    torch.set_grad_enabled(False)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    original = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    model = fp4.torch.convert(copy.deepcopy(original.to(options.device)), options.format)
    plain = dequantized(original, model)

    prompt = options.prompt
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    inputs = tokenizer(prompt, return_tensors="pt").to(options.device)
    settings = {"max_new_tokens": options.tokens, "do_sample": False, "output_logits": True}
    output = model.generate(**inputs, **settings, return_dict_in_generate=True)
    start = inputs.input_ids.shape[1]
    print(tokenizer.decode(output.sequences[0, start:]))
    theirs = plain(output.sequences[:, :-1]).logits[0, start - 1 :]
    compare(torch.cat(output.logits), theirs.float(), original.dtype)

    reference = "\n".join(topics[name] for name in sorted(topics))
    text = options.text.read_text() if options.text else reference
    tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0].to(options.device)
    if count := min(options.windows, len(tokens) // WINDOW) * WINDOW:
        before, after = (perplexity(m.float(), tokens[:count]) for m in (original, model))
        print(f"Perplexity on {count} tokens: {before:.2f} before, {after:.2f} in {options.format}")


if __name__ == "__main__":
    main()
