"""The products that `run.py` times."""

from typing import NamedTuple

BLOCKS = {"nvfp4": 16, "mxfp4": 32}
EXPERTS, EXPERTS_PER_TOKEN = 32, 4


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

    @property
    def matrix_bytes(self) -> int:
        """What one launch must read."""
        count = self.n * EXPERTS_PER_TOKEN if self.variant == "experts" else self.batches or 1
        return count * self.m * (self.k // 2 + self.k // BLOCKS[self.format])


_CONTEST_SHAPES = ((7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4))

CONTEST = [
    Case(m, k, 1, format, "fp4", batches, variant)
    for format in BLOCKS
    for variant in ("", "overlapped")
    for m, k, batches in _CONTEST_SHAPES
]

DECODE = [
    Case(m, k, n, format)
    for format in BLOCKS
    for m, k in ((7168, 16384), (28672, 4096), (4096, 14336), (4096, 4096))
    for n in (1, 8, 16)
]

MIXTURES = [Case(m, 2880, n, "mxfp4", variant="experts") for m in (5760, 2880) for n in (1, 4)]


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

SUITES = {
    "contest": CONTEST,
    "decode": DECODE,
    "experts": MIXTURES,
    "costs": [case for pair in COSTS.values() for case in pair],
    "held_out": list(HELD_OUT),
}
