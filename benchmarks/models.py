"""Whole models through the `generate` of transformers, in bf16 and after `fp4.torch.convert`.

The weights are random. Each model has a process of its own, so that they compile at the same time;
then they take turns on the GPU.
"""

import argparse
import contextlib
import copy
import statistics
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import fp4.torch
import torch
import transformers

PROMPT, STEPS, REPEATS = 512, 32, 5
CONFIGS = {
    "Llama-3-8B": transformers.LlamaConfig(
        intermediate_size=14336,
        num_key_value_heads=8,
        vocab_size=128256,
        max_position_embeddings=8192,
    ),
    "Qwen3-30B-A3B, 12 layers": transformers.Qwen3MoeConfig(num_hidden_layers=12, head_dim=128),
}
CACHES = {"static cache": {"cache_implementation": "static"}, "default settings": {}}


def make_model(config: Any, device: str) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def check(config: Any, format: str, prompt: torch.Tensor) -> None:
    """One layer, against plain PyTorch on the dequantized weights, for a prompt and a token."""
    config = copy.deepcopy(config)
    config.num_hidden_layers = 1
    dense = make_model(config, prompt.device)
    model = fp4.torch.convert(copy.deepcopy(dense), format, progress=False)
    for name, module in model.named_modules():
        if isinstance(weight := getattr(module, "weight", None), fp4.BlockScaled):
            key = name if len(weight.shape) == 3 else f"{name}.weight"
            dense.get_parameter(key).copy_(fp4.dequantize(weight))
    for tokens in prompt, prompt[:, :1]:
        found, expected = (each(tokens).logits.float() for each in (model, dense))
        # Quantizing moves the logits by several times this bound, and bf16's rounding by less.
        if not (error := ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).median()) < 0.03:
            raise SystemExit(f"expected the dequantized model's logits, found an error of {error}")


class Clock(transformers.LogitsProcessor):
    """Records an event when each token's logits are ready.

    `generate` looks up a processor's signature on every step, which for a plain function takes
    a large part of a step.
    """

    def __init__(self) -> None:
        self.events = [torch.cuda.Event(enable_timing=True) for _ in range(STEPS + 1)]
        self._unused = iter(self.events)

    def __call__(self, tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        next(self._unused).record()
        return scores


def time_generation(model: Any, prompt: torch.Tensor, options: Any) -> tuple[float, float]:
    """Milliseconds from the call to the first token's logits, and for each later step."""
    start, clock = torch.cuda.Event(enable_timing=True), Clock()
    settings = {"max_new_tokens": STEPS + 1, "eos_token_id": None, "do_sample": False}
    torch.cuda.synchronize()
    start.record()
    model.generate(prompt, logits_processor=[clock], **settings, **options)
    torch.cuda.synchronize()
    first, last = clock.events[0], clock.events[-1]
    return start.elapsed_time(first), first.elapsed_time(last) / STEPS


@contextlib.contextmanager
def releasing(barrier: Any) -> Iterator[None]:
    """Lets the others go on if this process fails."""
    try:
        yield
    except BaseException:
        traceback.print_exc()
        barrier.abort()
        raise


def measure(name: str, format: str | None, barrier: Any, lock: Any) -> dict[str, float]:
    with releasing(barrier), torch.no_grad():
        prompt = torch.randint(1000, 30000, (1, PROMPT), generator=torch.manual_seed(0)).cuda()
        if format:
            check(CONFIGS[name], format, prompt)
        model = make_model(CONFIGS[name], "cuda")
        if format:
            fp4.torch.convert(model, format, progress=False)
        torch.cuda.empty_cache()
        for options in [*CACHES.values()] * 2:
            time_generation(model, prompt, options)
    samples: dict[str, list[float]] = {}
    for cache, options in [*CACHES.items()] * REPEATS:
        barrier.wait()
        with lock:
            times = time_generation(model, prompt, options)
        for kind, time in zip(("the first token", "a step"), times, strict=True):
            samples.setdefault(f"{cache}: {kind}", []).append(time)
    barrier.wait()  # A process that exits would disturb the one that is being timed.
    return {key: statistics.median(times) for key, times in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="nvfp4", choices=["nvfp4", "mxfp4"])
    format, context = parser.parse_args().format, get_context("spawn")
    jobs = [(name, side) for name in CONFIGS for side in (None, format)]
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        turns = manager.Barrier(len(jobs)), manager.Lock()
        results = {job: pool.submit(measure, *job, *turns) for job in jobs}
        versions = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"
        print(f"{torch.cuda.get_device_name()}, {versions}\n")
        print(
            f"| Model | Measure | bf16, ms | {format}, ms | Against bf16 |\n|---|---|---|---|---|"
        )
        for name in CONFIGS:
            dense, ours = (results[name, side].result() for side in (None, format))
            for key in dense:
                ratio = dense[key] / ours[key]
                print(f"| {name} | {key} | {dense[key]:.2f} | {ours[key]:.2f} | {ratio:.2f}x |")


if __name__ == "__main__":
    main()
