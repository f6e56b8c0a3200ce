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


def print_kernels(step: Callable[[], object], layers: int) -> None:
    """The kernels of one of a step's equal layers, in order, with their median microseconds.

    Kernels may overlap, so what one *adds* is the time from the end of the one before to its own.
    """
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    graph.replay()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        torch.cuda.synchronize()
    events = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    events.sort(key=lambda event: event.time_range.end)
    # Fewer kernels than there are layers lie outside them.
    period, ends = len(events) // layers, [event.time_range.end for event in events]
    for first in range(2 * period, 3 * period):
        repeats = range(first, first + (layers - 4) * period, period)
        lasts = statistics.median(events[index].time_range.elapsed_us() for index in repeats)
        adds = statistics.median(ends[index] - ends[index - 1] for index in repeats)
        print(f"    adds {adds:5.1f}, lasts {lasts:5.1f}: {events[first].name[:70]}")


def time_kernel(kernel: Kernel, replays: int = 7) -> float:
    copies = [kernel.make_copy(index) for index in range(copies_for(kernel.copy_bytes))]
    return time_us(lambda index: kernel.launch(copies[index]), len(copies), replays)
