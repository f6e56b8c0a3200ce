"""Saves, loads and runs a model with the installed wheel, against plain PyTorch."""

import sys

import fp4.torch
import torch
import transformers

assert fp4.__file__.startswith(sys.prefix), fp4.__file__
torch.manual_seed(0)
torch.set_grad_enabled(False)
config = transformers.LlamaConfig(
    hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=4
)
fp4.torch.convert(transformers.LlamaForCausalLM(config)).save_pretrained("checkpoint")

model, dense = fp4.torch.from_pretrained("checkpoint"), transformers.LlamaForCausalLM(config)
layers = fp4.load("checkpoint")
state = {f"{name}.weight": fp4.dequantize(w) for name, w in layers.items()} | dict(layers.tensors)
dense.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
tokens = model.generate(torch.arange(3, 13)[None], max_new_tokens=4, do_sample=False)
torch.testing.assert_close(model(tokens).logits, dense(tokens).logits, atol=1e-4, rtol=0)
print("The wheel ran a checkpoint:", tokens[0].tolist())
