"""A whole decode step of a randomly initialized Llama-3-8B, in bf16 and in FP4.

Both sides run the same code: fused q/k/v and gate/up matrices, a static KV cache, `torch.compile`
and one CUDA graph. The embedding and the head stay in bf16.
"""

import argparse
import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import fp4.torch
import torch
from timing import time_us
from torch import Tensor, nn


class Config(NamedTuple):
    layers: int = 32
    width: int = 4096
    hidden: int = 14336
    heads: int = 32
    kv_heads: int = 8
    vocabulary: int = 128256
    cached_tokens: int = 512
    cache_size: int = 576


def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    (first, second), (cos, sin) = x.float().chunk(2, -1), rotation
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.head_size = config, config.width // config.heads
        qkv_rows = (config.heads + 2 * config.kv_heads) * self.head_size
        self.attention_norm = nn.RMSNorm(config.width, 1e-5)
        self.qkv = nn.Linear(config.width, qkv_rows, bias=False)
        self.output = nn.Linear(config.width, config.width, bias=False)
        self.mlp_norm = nn.RMSNorm(config.width, 1e-5)
        self.gate_up = nn.Linear(config.width, 2 * config.hidden, bias=False)
        self.down = nn.Linear(config.hidden, config.width, bias=False)
        for name in "keys", "values":
            cache = torch.randn(config.kv_heads, config.cache_size, self.head_size)
            self.register_buffer(name, cache, persistent=False)

    def attend(self, x: Tensor, position: Tensor, rotation: Tensor) -> Tensor:
        heads, kv_heads = self.config.heads, self.config.kv_heads
        q, k, v = self.qkv(x).view(-1, 1, self.head_size).split([heads, kv_heads, kv_heads])
        self.keys[:, position], self.values[:, position] = rotate(k, rotation), v
        q = rotate(q, rotation).view(kv_heads, -1, 1, self.head_size).float()
        scores = (q * self.keys[:, None]).sum(-1) * self.head_size**-0.5
        is_ahead = torch.arange(self.config.cache_size, device=x.device) > position
        weights = scores.masked_fill(is_ahead, -torch.inf).softmax(-1)
        mixed = (weights[..., None] * self.values[:, None]).sum(-2)
        return self.output(mixed.view(1, -1).to(x.dtype))

    def forward(
        self, x: Tensor, update: Tensor, position: Tensor, rotation: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The next block adds the update, where that fuses with its norm."""
        x = x + update
        x = x + self.attend(self.attention_norm(x), position, rotation)
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, -1)
        return x, self.down(nn.functional.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.RMSNorm(config.width, 1e-5)
        self.lm_head = nn.Linear(config.width, config.vocabulary, bias=False)
        half = config.width // config.heads // 2
        frequencies = 500_000.0 ** (-torch.arange(half, dtype=torch.float32) / half)
        angles = torch.arange(config.cache_size)[:, None] * frequencies
        self.register_buffer("rotations", torch.stack([angles.cos(), angles.sin()]), False)

    def start(self, token: Tensor, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self.embedding(token)
        return x, torch.zeros_like(x), self.rotations[:, position]

    def finish(self, x: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.lm_head(self.norm(x + update))
        return logits, logits.argmax(-1)


def make_step(model: Llama, config: Config, compile: Callable[[Any], Any]) -> Callable[[], Any]:
    """The blocks share one compiled function."""
    start, block, finish = map(compile, (Llama.start, Block.forward, Llama.finish))
    device = model.rotations.device
    token, position = (torch.tensor([n], device=device) for n in (1, config.cached_tokens))

    def step() -> Any:
        x, update, rotation = start(model, token, position)
        for layer in model.blocks:
            x, update = block(layer, x, update, position, rotation)
        return finish(model, x, update)

    return step


def check(logits: Tensor, model: Llama, dense: Llama, config: Config) -> float:
    """The relative error against eager PyTorch on the dequantized weights."""
    reference = copy.deepcopy(dense)
    for name, layer in model.named_modules():
        if isinstance(layer, fp4.torch.Linear):
            reference.get_submodule(name).weight.copy_(fp4.dequantize(layer.weight))
    expected = make_step(reference, config, lambda function: function)()[0].float()
    error = float((logits - expected).norm() / expected.norm())
    # Quantizing moves the logits by several times this bound, and bf16's rounding by less.
    if not error < 0.03:
        raise SystemExit(f"expected the logits of the dequantized model, found an error of {error}")
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="nvfp4", choices=["nvfp4", "mxfp4"])
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="also time tuned schedules")
    options, config = parser.parse_args(), Config()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        dense = Llama(config)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Weights | GB | ms a step | Tokens a second | Against bf16 | Error of the logits |")
    print("|---|---|---|---|---|---|")
    times = []

    def report(name: str, model: Llama) -> Callable[[], Any]:
        step = make_step(model, config, lambda function: torch.compile(function, fullgraph=True))
        error = check(step()[0], model, dense, config)
        times.append(time_us(lambda _: step(), copies=1) / 1e3)
        size = sum(tensor.nbytes for tensor in model.state_dict().values()) / 1e9
        print(
            f"| {name} | {size:.2f} | {times[-1]:.2f} | {1e3 / times[-1]:.0f} "
            f"| {times[0] / times[-1]:.2f}x | {error:.1%} |"
        )
        return step

    report("bf16", dense)
    for name, is_constant in (options.format, False), (f"{options.format}, overlapped", True):
        model = copy.deepcopy(dense)
        fp4.torch.convert(model, options.format, constant_matrix=is_constant, progress=False)
        step = report(name, model)
    if options.tune:
        fp4.tune(step, budget=options.tune)
        report(f"{options.format}, overlapped and tuned", model)


if __name__ == "__main__":
    main()
