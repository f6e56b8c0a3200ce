"""Times FP4 x FP4 products, with default schedules, against the read-only floor."""

import argparse
import statistics

import fp4
import torch
from data import check, random_fp4, weight_bytes
from floor import floor_us
from timing import copies_for, time_us

SHAPES = ((7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4))


def measure(m: int, k: int, batches: int, format: str) -> tuple[float, float]:
    """Our time and the floor, in microseconds."""
    weights = [random_fp4((batches, m, k), format)]
    nbytes = weight_bytes(weights[0])
    weights += [random_fp4((batches, m, k), format) for _ in range(copies_for(nbytes) - 1)]
    x = random_fp4((batches, k), format)
    y = torch.full((batches, m), torch.nan, dtype=torch.float16, device="cuda")
    check(fp4.matvec(weights[0], x, out=y), weights[0], x)
    ours = time_us(lambda copy: fp4.matvec(weights[copy], x, out=y), len(weights))
    return ours, floor_us(nbytes)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs an NVIDIA GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Format | M, K, L | fp4 (us) | Floor (us) | Share of floor |\n|---|---|---|---|---|")
    for format in ("nvfp4", "mxfp4"):
        shares = []
        for m, k, batches in SHAPES:
            ours, floor = measure(m, k, batches, format)
            shares.append(floor / ours)
            print(
                f"| {format} | {m}, {k}, {batches} | {ours:.2f} | {floor:.2f} | {shares[-1]:.1%} |"
            )
        print(f"| {format} | geometric mean | | | {statistics.geometric_mean(shares):.1%} |")


if __name__ == "__main__":
    main()
