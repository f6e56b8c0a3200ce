"""A whole decode step of a randomly initialized Llama-3-8B, in bf16 and in FP4.

Both sides have joined q/k/v matrices, a static KV cache, the same attention and one CUDA graph. The
embedding and the head stay in bf16. In bf16 a whole layer goes through `torch.compile`; in FP4 all
but the attention is four of our kernels.
"""

import argparse
import copy
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import fp4
import torch
from timing import print_kernels, time_us
from torch import Tensor, nn

EXAMPLE = Path(__file__).parents[1] / "examples/decoder-layer.mlir"

Compile = Callable[[Any], Any]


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
    (first, second), (cos, sin) = x.chunk(2, -1), rotation
    return x * cos + torch.cat([-second, first], -1) * sin


def attend(q: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """The caches have the shape (heads, positions, head size)."""
    kv_heads, _, head_size = keys.shape
    scores = torch.bmm(q.view(kv_heads, -1, head_size), keys.mT)
    weights = (scores.float() * head_size**-0.5 + mask).softmax(-1)
    return torch.bmm(weights.to(q.dtype), values).view(1, -1)


class Place(NamedTuple):
    """Where the token stands in its sequence."""

    position: Tensor
    rotation: Tensor
    mask: Tensor


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        head_size = config.width // config.heads
        qkv_rows = (config.heads + 2 * config.kv_heads) * head_size
        self.attention_norm = nn.RMSNorm(config.width, 1e-5)
        self.qkv = nn.Linear(config.width, qkv_rows, bias=False)
        self.output = nn.Linear(config.width, config.width, bias=False)
        self.mlp_norm = nn.RMSNorm(config.width, 1e-5)
        self.gate_up = nn.Linear(config.width, 2 * config.hidden, bias=False)
        self.down = nn.Linear(config.hidden, config.width, bias=False)
        for name in "keys", "values":
            cache = torch.randn(config.kv_heads, config.cache_size, head_size)
            self.register_buffer(name, cache, persistent=False)

    def forward(self, x: Tensor, update: Tensor, place: Place) -> tuple[Tensor, Tensor]:
        """The next block adds the update, where that fuses with its norm."""
        x = x + update
        kv_heads, _, head_size = self.keys.shape
        qkv = self.qkv(self.attention_norm(x)).view(-1, 1, head_size)
        q, k, v = qkv.tensor_split([-2 * kv_heads, -kv_heads])
        self.keys[:, place.position], self.values[:, place.position] = rotate(k, place.rotation), v
        x = x + self.output(attend(rotate(q, place.rotation), self.keys, self.values, place.mask))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, -1)
        return x, self.down(nn.functional.silu(gate) * up)


@functools.cache
def compile_example(format: str, overlaps: bool) -> fp4.Module:
    source = EXAMPLE.read_text()
    if format == "mxfp4":
        for blocks in 256, 896:
            source = source.replace(f"x{blocks}xf8E4M3FN", f"x{blocks // 2}xf8E8M0FNU")
    return fp4.compile(source if overlaps else source.replace("{constant_matrix}", ""))


class Quantized:
    """A block in FP4. Each of its seven matrices has its own global scale, as in a checkpoint."""

    def __init__(self, block: Block, format: str) -> None:
        def quantize(weight: Tensor) -> fp4.BlockScaled:
            w = fp4.quantize(weight, format)
            scale = 1.0 if w.global_scale is None else float(w.global_scale)
            return fp4.BlockScaled(w.codes, w.scales, format, global_scale=scale)

        self.norms = block.attention_norm.weight, block.mlp_norm.weight
        self.caches = block.keys.clone(), block.values.clone()
        kv_rows = block.keys[:, 0].numel()
        parts = [quantize(w) for w in block.qkv.weight.tensor_split([-2 * kv_rows, -kv_rows])]
        self.qkv, self.qkv_scales = fp4.concatenate(parts), [w.global_scale for w in parts]
        self.output, self.down = quantize(block.output.weight), quantize(block.down.weight)
        self.gate, self.up = map(quantize, block.gate_up.weight.chunk(2))

    def matrices(self) -> dict[str, list[fp4.BlockScaled]]:
        """By the names of the dense layers."""
        singles = {name: [getattr(self, name)] for name in ("qkv", "output", "down")}
        return singles | {"gate_up": [self.gate, self.up]}

    def forward(self, x: Tensor, place: Place, overlaps: bool, compile: Compile) -> Tensor:
        caches = [cache.transpose(0, 1) for cache in self.caches]
        q, *_ = compile_example(self.qkv.format, overlaps).before_attention(
            *(x, self.norms[0], self.qkv.codes, self.qkv.scales, *self.qkv_scales),
            *(*place.rotation, place.position[0], *caches),
            out=(None, *caches),
        )
        mixed = compile(attend)(q, *self.caches, place.mask)
        # The example's second function would allocate between its kernels, and such a node of a
        # CUDA graph keeps them from overlapping.
        matvec = functools.partial(fp4.matvec, constant_matrix=overlaps)
        x = matvec(self.output, mixed, residual=x)
        hidden = matvec(
            self.gate, x, norm="rms_norm", norm_weight=self.norms[1], up=self.up, activation="silu"
        )
        return matvec(self.down, hidden, residual=x)


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.RMSNorm(config.width, 1e-5)
        self.lm_head = nn.Linear(config.width, config.vocabulary, bias=False)
        half = config.width // config.heads // 2
        frequencies = 500_000.0 ** (-torch.arange(half, dtype=torch.float32) / half)
        angles = torch.arange(config.cache_size)[:, None] * frequencies.repeat(2)
        rotations = torch.stack([angles.cos(), angles.sin()]).to(self.norm.weight.dtype)
        self.register_buffer("rotations", rotations, persistent=False)

    def start(self, token: Tensor, position: Tensor) -> tuple[Tensor, Tensor, Place]:
        x = self.embedding(token)
        is_ahead = torch.arange(self.rotations.shape[1], device=x.device) > position
        mask = torch.where(is_ahead, -torch.inf, 0).to(x.dtype)
        return x, torch.zeros_like(x), Place(position, self.rotations[:, position], mask)

    def finish(self, x: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.lm_head(self.norm(x + update))
        return logits, logits.argmax(-1)


def make_step(
    model: Llama,
    config: Config,
    compile: Compile,
    blocks: list[Quantized] | None = None,
    overlaps: bool = False,
) -> Callable[[], Any]:
    """With `blocks` in place of the model's own. They share their compiled functions."""
    device = model.rotations.device
    token, position = (torch.tensor([n], device=device) for n in (1, config.cached_tokens))

    def step() -> Any:
        x, update, place = compile(Llama.start)(model, token, position)
        for block in blocks or model.blocks:
            if isinstance(block, Quantized):
                x = block.forward(x, place, overlaps, compile)
            else:
                x, update = compile(Block.forward)(block, x, update, place)
        return compile(Llama.finish)(model, x, update)

    return step


def eager_logits(dense: Llama, config: Config, blocks: list[Quantized]) -> Tensor:
    """Of PyTorch alone, on the dequantized weights of `blocks`."""
    reference = copy.deepcopy(dense)
    for block, quantized in zip(reference.blocks, blocks, strict=False):
        for name, parts in quantized.matrices().items():
            block.get_submodule(name).weight.copy_(torch.cat([fp4.dequantize(w) for w in parts]))
    return make_step(reference, config, lambda function: function)()[0].float()


def check(logits: Tensor, expected: Tensor) -> float:
    error = float((logits - expected).norm() / expected.norm())
    # Quantizing moves the logits by several times this bound, and bf16's rounding by less.
    if not error < 0.03:
        raise SystemExit(f"expected the logits of the dequantized model, found an error of {error}")
    return error


def count_bytes(dense: Llama, blocks: list[Quantized]) -> int:
    size = sum(tensor.nbytes for tensor in dense.state_dict().values())
    for block, quantized in zip(dense.blocks, blocks, strict=False):
        for name, parts in quantized.matrices().items():
            size += sum(w.codes.nbytes + w.scales.nbytes for w in parts)
            size -= block.get_submodule(name).weight.nbytes
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--format", default="nvfp4", choices=["nvfp4", "mxfp4"])
    add("--profile", action="store_true", help="also print the kernels of a layer")
    add("--tune", type=float, metavar="SECONDS", help="also time tuned schedules")
    options, config = parser.parse_args(), Config()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        dense = Llama(config)
    compile = functools.cache(lambda function: torch.compile(function, fullgraph=True))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Weights | GB | ms a step | Tokens a second | Error of the logits |")
    print("|---|---|---|---|---|")

    def report(name: str, blocks: list[Quantized], expected: Tensor, overlaps: bool = False) -> Any:
        step = make_step(dense, config, compile, blocks, overlaps)
        error, ms = check(step()[0], expected), time_us(lambda _: step(), copies=1) / 1e3
        size = count_bytes(dense, blocks) / 1e9
        print(f"| {name} | {size:.2f} | {ms:.3f} | {1e3 / ms:.0f} | {error:.1%} |", flush=True)
        if options.profile:
            print_kernels(step, config.layers)
        return step

    report("bf16", [], eager_logits(dense, config, []))
    blocks = [Quantized(block, options.format) for block in dense.blocks]
    expected = eager_logits(dense, config, blocks)
    report(options.format, blocks, expected)
    step = report(f"{options.format}, overlapped", blocks, expected, overlaps=True)
    if options.tune:
        fp4.tune(step, budget=options.tune)
        report(f"{options.format}, overlapped and tuned", blocks, expected, overlaps=True)


if __name__ == "__main__":
    main()
