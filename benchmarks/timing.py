"""How every benchmark times a kernel."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

COLD_BYTES = 1_000_000_000
"""Cached scales outlast streamed codes in L2, so the scales alone, a 17th, must overflow it."""


class Kernel(NamedTuple):
    """One contender's way to run one case."""

    launch: Callable[[Any], Any]
    """Takes a copy of the weights, and returns the result."""
    make_copy: Callable[[int], Any]
    """Makes the copy with this index."""
    copy_bytes: int
    check: Callable[[Any], None]
    """Raises unless given the right result for copy 0."""


def copies_for(nbytes: int) -> int:
    """Enough copies of the weights that none is still in L2 when its turn comes again."""
    return max(4, -(-COLD_BYTES // nbytes))


def time_us(launch: Callable[[int], object], copies: int, replays: int = 7) -> float:
    """The median microseconds of `launch(copy)`, in a CUDA graph that rotates over the copies."""
    launches = copies * max(1, 24 // copies)
    launch(0)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for index in range(launches):
            launch(index % copies)
    graph.replay()

    samples: list[float] = []
    for _ in range(replays):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        # The first replay keeps the GPU busy while the timed one is queued.
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) * 1e3 / launches)
    return statistics.median(samples)


def time_kernel(kernel: Kernel, replays: int = 7) -> float:
    copies = [kernel.make_copy(index) for index in range(copies_for(kernel.copy_bytes))]
    return time_us(lambda index: kernel.launch(copies[index]), len(copies), replays)
