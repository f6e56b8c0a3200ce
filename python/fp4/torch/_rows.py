"""Following the rows of packed matrices through the conversions of transformers.

Between a file and a model, transformers stacks, joins, cuts, permutes and transposes weights. It
cannot do that to packed values, so it gets stand-ins, in which a row is just two numbers: 2r and
2r + 1. The numbers that come out say where each row goes, and which axis is now K.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from .._ops.block_scaled import BlockScaled, row_scales
from ._products import plain


class StandIn(torch.Tensor):
    """PyTorch's operations keep this class."""


class _Source(NamedTuple):
    read: Callable[[], BlockScaled]
    format: str
    k: int


class _Piece(NamedTuple):
    source: _Source
    rows: Any
    positions: Any


def _compact(indices: Any) -> Any:
    """A slice where that will do, which takes no memory and indexes with no copy."""
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    if step > 0 and (np.diff(indices) == step).all():
        return slice(int(indices[0]), int(indices[-1]) + 1, step)
    return torch.from_numpy(indices.copy())


class Gathered(NamedTuple):
    """A matrix, or a stack of them, that is yet to be read."""

    shape: tuple[int, ...]
    format: str
    pieces: list[_Piece]

    def read(self) -> BlockScaled:
        """Each row keeps its global scale. A matrix gets the largest input scale of its rows."""
        (source, rows, positions), *others = self.pieces
        if not others and len(self.shape) == 2 and positions == slice(0, self.shape[0], 1):
            w = source.read()
            scale: Any = w.global_scale
            scale = scale[rows] if getattr(scale, "ndim", 0) else scale
            result = plain(w.codes[rows].contiguous(), w.scales[rows].contiguous(), scale, w.format)
            result._input_scale = _largest(w.input_scale)
            return result

        outputs: list[torch.Tensor] = []
        has_global_scale, has_input_scale = False, True
        for source, rows, positions in self.pieces:
            w = source.read()
            factors = row_scales(w)
            parts = (
                w.codes,
                w.scales,
                factors,
                torch.full_like(factors, _largest(w.input_scale) or 0),
            )
            count = math.prod(self.shape[:-1])
            outputs = outputs or [part.new_empty((count, *part.shape[1:])) for part in parts]
            for output, part in zip(outputs, parts, strict=True):
                output[positions] = part[rows]
            has_global_scale |= w.global_scale is not None
            has_input_scale &= w.input_scale is not None
        codes, scales, factors, inputs = (t.unflatten(0, self.shape[:-1]) for t in outputs)
        result = plain(codes, scales, factors if has_global_scale else None, self.format)
        result._input_scale = inputs.amax(-1) if has_input_scale else None
        return result


def _largest(scale: Any) -> float | None:
    return None if scale is None else float(torch.as_tensor(scale).max())


class Rows:
    """Numbers the rows of some matrices."""

    def __init__(self) -> None:
        self._sources: list[_Source] = []
        self._starts = [0]

    def add(self, shape: tuple[int, ...], format: str, read: Callable[..., BlockScaled]) -> Any:
        """A stand-in with K last. `read` takes the index of a matrix, if `shape` is a stack's."""
        start = self._starts[-1]
        for index in itertools.product(*map(range, shape[:-2])):
            self._sources.append(_Source(functools.partial(read, *index), format, shape[-1]))
            self._starts.append(self._starts[-1] + shape[-2])
        numbers = torch.arange(2 * start, 2 * self._starts[-1], device="cpu")
        return numbers.view(*shape[:-1], 2).as_subclass(StandIn)

    def gather(self, stand_in: torch.Tensor) -> Gathered | None:
        """With K last. None if rows were cut, or if they differ in their format or length."""
        numbers = stand_in.as_subclass(torch.Tensor).numpy()
        for axis in range(numbers.ndim):
            if numbers.shape[axis] == 2 and (np.diff(numbers, axis=axis) == 1).all():
                return self._gather(numbers.take(0, axis) // 2)
        return None

    def _gather(self, numbers: Any) -> Gathered | None:
        positions = np.argsort(numbers, axis=None, kind="stable")
        ordered, pieces, done = numbers.reshape(-1)[positions], [], 0
        while done < len(ordered):
            index = bisect.bisect_right(self._starts, ordered[done]) - 1
            end = int(np.searchsorted(ordered, self._starts[index + 1]))
            rows = _compact(ordered[done:end] - self._starts[index])
            pieces.append(_Piece(self._sources[index], rows, _compact(positions[done:end])))
            done = end
        kinds = {(piece.source.format, piece.source.k) for piece in pieces}
        if len(kinds) != 1:
            return None
        format, k = kinds.pop()
        return Gathered((*numbers.shape, k), format, pieces)
