"""The products that `run.py` times."""

import functools
import random
from typing import NamedTuple

BLOCKS = {"nvfp4": 16, "mxfp4": 32}


class Case(NamedTuple):
    m: int
    k: int
    n: int = 1
    format: str = "nvfp4"
    vector: str = "bf16"
    """Or "fp4", which gives an f16 result."""
    batches: int = 0
    """0 for a matrix that is not a stack."""
    variant: str = ""
    """How the product differs from the plain one."""
    experts: int = 0
    choices: int = 0
    """Each token chooses so many of the experts."""

    @property
    def matrices(self) -> int:
        """How many different matrices one launch reads."""
        return 1 + max(map(max, routing(self))) if self.experts else self.batches or 1

    @property
    def matrix_bytes(self) -> int:
        """What one launch must read."""
        return self.matrices * self.m * (self.k // 2 + self.k // BLOCKS[self.format])


@functools.cache
def routing(case: Case) -> list[list[int]]:
    """Each token's random choices. The chosen experts are numbered from 0, without gaps."""
    draw = random.Random(case.n)
    tokens = [draw.sample(range(case.experts), case.choices) for _ in range(case.n)]
    chosen = sorted({expert for token in tokens for expert in token})
    return [[chosen.index(expert) for expert in token] for token in tokens]


_CONTEST_SHAPES = ((7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4))

CONTEST = [
    Case(m, k, 1, format, "fp4", batches, variant)
    for format in BLOCKS
    for variant in ("", "overlapped")
    for m, k, batches in _CONTEST_SHAPES
]

_DENSE_SHAPES = ((7168, 16384), (28672, 4096), (4096, 14336), (4096, 4096))

DECODE = [Case(m, k, n, format) for format in BLOCKS for m, k in _DENSE_SHAPES for n in (1, 8, 16)]

SWEEP = [
    Case(m, k, n, format)
    for format in BLOCKS
    for m, k in _DENSE_SHAPES
    for n in (1, 2, 3, 4, 8, 12, 16, 24, 32, 64, 100, 128, 256, 300, 512, 2048)
]

MIXTURES = [
    Case(m, k, n, format, variant="experts", experts=experts, choices=choices)
    for format, experts, choices, shapes in (
        ("nvfp4", 128, 8, ((1536, 2048), (2048, 768))),  # Qwen3-30B-A3B
        ("mxfp4", 32, 4, ((5760, 2880), (2880, 2880))),  # gpt-oss-20b
    )
    for m, k in shapes
    for n in (1, 4, 16, 64, 512, 2048)
]


def drawn(seed: int) -> list[Case]:
    """Random layers of 20 to 130 MB: 24 for an FP4 vector, and 24 for 1, 5 and 13 bf16 vectors."""
    draw = random.Random(seed)

    def layer(vector: str) -> Case:
        batches = draw.randint(1, 8) if vector == "fp4" else 0
        while True:
            m, k = (draw.randrange(1024, 32768 + 1, 64) for _ in "mk")
            case = Case(m, k, vector=vector, batches=batches)
            if 20e6 <= case.matrix_bytes <= 130e6:
                return case

    cases = [layer("fp4") for _ in range(24)]
    for case in [layer("bf16") for _ in range(24)]:
        cases += [case._replace(n=n) for n in (1, 5, 13)]
    return cases


def _costs() -> dict[str, tuple[Case, Case]]:
    costs = {}
    for m, k, batches in _CONTEST_SHAPES:
        plain = Case(m, k, vector="fp4", batches=batches)
        for variant in "128x4 scales", "dynamic N and L":
            costs[f"{m}, {k}, {batches}: {variant}"] = plain._replace(variant=variant), plain
    costs["MXFP4 32768, 2880, against K = 3072"] = (
        Case(32768, 2880, 1, "mxfp4", "fp4"),
        Case(30720, 3072, 1, "mxfp4", "fp4"),
    )
    plain = Case(14336, 7168, vector="fp4")
    costs["14336, 7152, against K = 7168"] = plain._replace(k=7152), plain
    costs["14335, 7168, against M = 14336"] = plain._replace(m=14335), plain
    for plain in Case(28672, 4096), Case(14336, 4096):
        for variant in "bias, GELU, residual", "interleaved SwiGLU", "gate and up":
            name = f"{plain.m}, {plain.k} x bf16: {variant}"
            costs[name] = plain._replace(variant=variant), plain
    return costs


COSTS = _costs()
"""Each generality, and the aligned static product that it stands against."""

HELD_OUT = {
    Case(4096, 3584, 1): "Llama 3 8B, down / 4",
    Case(5120, 8192, 8): "Llama 3 70B, q/k/v / 2",
    Case(8192, 8192, 16): "Llama 3 70B, output",
    Case(28672, 8192, 8): "Llama 3 70B, gate and up / 2",
    Case(8192, 7168, 1): "Llama 3 70B, down / 4",
    Case(4608, 3584, 16): "Qwen2.5 7B, q/k/v",
    Case(37888, 3584, 1): "Qwen2.5 7B, gate and up",
    Case(3584, 9472, 8): "Qwen2.5 7B, down / 2",
    Case(12800, 5120, 16): "Qwen3 32B, gate and up / 4",
    Case(5120, 25600, 1): "Qwen3 32B, down",
    Case(24576, 1536, 16): "DeepSeek V3, q up",
    Case(9216, 7168, 8): "DeepSeek V3, dense gate and up / 4",
    Case(7168, 9216, 1): "DeepSeek V3, dense down / 2",
    Case(5120, 2880, 8, "mxfp4"): "gpt-oss, q/k/v",
    Case(2880, 4096, 1, "mxfp4"): "gpt-oss, output",
    Case(1440, 2880, 16, "mxfp4"): "gpt-oss, an expert's gate and up / 4",
}
"""Layers that the defaults were not fitted to. "/ 2" and "/ 4" are tensor-parallel parts."""

_FIXED_SUITES = {
    "contest": CONTEST,
    "decode": DECODE,
    "sweep": SWEEP,
    "experts": MIXTURES,
    "costs": [case for pair in COSTS.values() for case in pair],
    "held_out": list(HELD_OUT),
}
SUITES = (*_FIXED_SUITES, "drawn")


def cases_of(suite: str, seed: int) -> list[Case]:
    return drawn(seed) if suite == "drawn" else _FIXED_SUITES[suite]
