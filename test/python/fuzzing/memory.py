"""Arrays at random alignments and strides, in memory that is otherwise NaN."""

import ctypes
import mmap
from typing import Any

import numpy as np

from .choices import Choices
from .data import Array


def allocate_before_guard(size: int) -> Array:
    """Bytes that end where a page starts that nothing may touch."""
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    if ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + pages), mmap.PAGESIZE, 0):
        raise OSError("mprotect failed")
    return memory[pages - size : pages]


def _draw_strides(c: Choices, shape: tuple[int, ...], may_reverse: bool) -> list[int]:
    strides, span = [1] * len(shape), shape[-1] if shape else 1
    outer = list(range(len(shape) - 1))
    for dim in outer if c.chance("transposed", 0.15) else outer[::-1]:
        gap = c.pick(f"gap {dim}", [0, 0, 1, 4, 16, 48, None])
        strides[dim] = span + (-span % 16 if gap is None else gap)
        span = strides[dim] * shape[dim]
        if may_reverse and c.chance(f"reversed {dim}", 0.1):
            strides[dim] *= -1
    return strides


class Placed:
    """`array` is a copy of `data`, on the host or on the GPU."""

    def __init__(self, c: Choices, data: Array, is_gpu: bool, is_regular: bool) -> None:
        shape, itemsize = data.shape, data.itemsize
        strides, start = [int(np.prod(shape[d + 1 :])) for d in range(data.ndim)], 256
        if not is_regular:
            strides = _draw_strides(c, shape, may_reverse=not is_gpu)
            start += c.pick("offset", [0, 0, 0, 1, 2, 4, 8, 16])
        reaches = [(n - 1) * s * (data.size > 0) for n, s in zip(shape, strides, strict=True)]
        start -= sum(reach for reach in reaches if reach < 0)
        size = (start + sum(reach for reach in reaches if reach > 0) + 1) * itemsize
        # Without a margin, the guard page or compute-sanitizer sees any access past the end.
        if not c.chance("no margin", 0.3):
            size += 256 + -size % 256
        self._memory = allocate_before_guard(size)
        self._memory[...] = 0xFF
        self._layout = shape, data.dtype, start * itemsize, [s * itemsize for s in strides]
        self.array: Any = self._view(self._memory)
        self.array[...] = data
        self._before = self._memory.copy()
        if is_gpu:
            import torch

            self._memory = torch.from_numpy(self._before).cuda()
            elements = self._memory.view(getattr(torch, data.dtype.name))
            self.array = elements.as_strided(shape, strides, start)

    def _view(self, memory: Array) -> Array:
        shape, dtype, offset, strides = self._layout
        return np.ndarray(shape, dtype, memory, offset, strides)

    def _read(self) -> Array:
        is_on_host = isinstance(self._memory, np.ndarray)
        return self._memory.copy() if is_on_host else self._memory.cpu().numpy()

    def check_unchanged(self) -> None:
        assert np.array_equal(self._read(), self._before), "an argument was written"

    def read_result(self) -> Array:
        memory = self._read()
        result = self._view(memory).copy()
        self._view(memory)[...] = self._view(self._before)
        assert np.array_equal(memory, self._before), "memory around a result was written"
        return result
