"""What a fused RMSNorm adds to a product of 30 MB or more."""

import argparse
import itertools
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import fp4
import torch
from data import check_product_roughly, random_fp4, weight_bytes
from timing import copies_for, time_us

SHAPES = (4096, 14336), (10240, 8192), (28672, 4096), (7168, 16384)


class Case(NamedTuple):
    rows: int
    k: int
    vectors: int
    overlaps: bool


class Products:
    """One case's product, without the norm and with it."""

    def __init__(self, case: Case, format: str) -> None:
        self.case, self.w = case, random_fp4((case.rows, case.k), format)
        self.x = 3 * torch.randn(case.vectors, case.k, dtype=torch.bfloat16, device="cuda")
        self.weight = torch.randn_like(self.x[0])

    def run(self, w: fp4.BlockScaled, has_norm: bool) -> torch.Tensor:
        norm = {"norm": "rms_norm", "norm_weight": self.weight} if has_norm else {}
        return fp4.matvec(w, self.x, constant_matrix=self.case.overlaps, **norm)

    def time(self) -> list[float]:
        w = self.w
        normalized = torch.nn.functional.rms_norm(self.x, self.weight.shape, self.weight, 1e-5)
        check_product_roughly(self.run(w, has_norm=True), w, normalized)
        copies = [
            fp4.BlockScaled(w.codes.clone(), w.scales.clone(), w.format)
            for _ in range(copies_for(weight_bytes(w)))
        ]

        def time_with(has_norm: bool) -> float:
            return time_us(lambda index: self.run(copies[index], has_norm), len(copies))

        # The first round is slow, as it follows the freeing of the check's memory.
        rounds = [(time_with(False), time_with(True)) for _ in range(3)]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="nvfp4", choices=["nvfp4", "mxfp4"])
    parser.add_argument("--vectors", type=int, nargs="+", default=[1, 8])
    options = parser.parse_args()
    torch.manual_seed(0)
    cases = [
        Products(Case(rows, k, vectors, overlaps), options.format)
        for vectors, (rows, k), overlaps in itertools.product(
            options.vectors, SHAPES, (False, True)
        )
    ]
    torch.cuda.synchronize()
    with ThreadPoolExecutor() as compilers:
        list(compilers.map(lambda each: (each.run(each.w, False), each.run(each.w, True)), cases))

    print(f"{torch.cuda.get_device_name()}, {options.format}\n")
    print("| M, K, N | MB | Overlapped | Product | With the norm | Added |")
    print("|---|---|---|---|---|---|")
    for products in cases:
        (rows, k, vectors, overlaps), (plain, fused) = products.case, products.time()
        print(
            f"| {rows}, {k}, {vectors} | {weight_bytes(products.w) / 1e6:.0f} "
            f"| {overlaps} | {plain:.1f} | {fused:.1f} | {fused / plain - 1:+.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
