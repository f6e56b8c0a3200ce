"""The short way for a call like an earlier one.

Checking arguments and finding their kernel takes far longer than launching it. The outcome depends
only on what `describe` returns, so it is kept, and a later call fills in its addresses.
"""

import copy
import ctypes
import math
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from . import library as _library
from .arrays import Array, View, numpy_dtype
from .binary import Binary, to_buffers
from .ir import Value

_WORDS_PER_BUFFER = ctypes.sizeof(_library.Buffer) // 8
_MAX_LAUNCHES = 4096

launches: dict[Hashable, "Launch"] = {}
"""By a call's options and the descriptions of its operands."""


def describe(value: Any) -> Any:
    """All about an array but its address, and the type of anything else."""
    if type(value) is float:
        return float
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.flags.num
    try:
        return value.dtype, value.shape, value.stride(), value.device, value.is_neg()
    except (AttributeError, RuntimeError):
        return type(value)


def find(key: Hashable) -> "Launch | None":
    try:
        return launches.get(key)
    except TypeError:  # An option is unhashable, and so invalid.
        return None


def _numpy_address(array: Array) -> int:
    return int(array.ctypes.data)


class Launch:
    """A call of a function @f, to repeat on operands with the same descriptions."""

    def __init__(
        self,
        binary: Binary,
        arguments: Sequence[tuple[int, Value, View]],
        results: Sequence[View],
    ) -> None:
        self._entry, result = binary.entry("f"), results[0]
        views = [*(view for _, _, view in arguments), *results]
        place = result.place
        options = _library.CallOptions(device=place.device or 0)
        self._template = bytes(to_buffers(views, len(views))) + bytes(options)
        self._words = ctypes.c_int64 * (len(self._template) // 8)
        self._results = [
            (position * _WORDS_PER_BUFFER, view.address - result.address)
            for position, view in enumerate(results, len(arguments))
        ]
        self._options_word = len(views) * _WORDS_PER_BUFFER
        self._result_reach = result.reach

        self._arrays: list[tuple[int, int]] = []
        self._numbers: list[tuple[int, int]] = []
        self._reaches: list[tuple[int, int, int, bool]] = []
        for position, (operand, value, view) in enumerate(arguments):
            word = position * _WORDS_PER_BUFFER
            (self._numbers if value.shape is None else self._arrays).append((word, operand))
            if value.shape is not None:
                may_be_result = value.name == "%residual" and view.is_laid_out_as(result)
                self._reaches.append((word, *view.reach, may_be_result))

        self._shape, self._device = tuple(result.array.shape), place.device
        self._address: Any
        self._allocate: Any
        if place.is_torch:
            torch = sys.modules["torch"]
            self._address = torch.Tensor.data_ptr
            self._allocate = torch.empty
            self._options = {"dtype": getattr(torch, result.dtype), "device": result.array.device}
            # The public function builds a Stream, which costs as much as a launch.
            self._stream = None if place.device is None else torch._C._cuda_getCurrentRawStream
        else:
            self._address, self._allocate = _numpy_address, np.empty
            self._options, self._stream = {"dtype": numpy_dtype(result.dtype)}, None

    def __call__(self, operands: Sequence[Any], out: Array | None = None) -> Array | None:
        """The result, or None if nothing was done.

        Then `out` overlaps an operand, or a number may not fit f32, and the long way decides.
        """
        words, address = self._words.from_buffer_copy(self._template), self._address
        for word, operand in self._arrays:
            words[word] = address(operands[operand])
        numbers = []
        for word, operand in self._numbers:
            number = operands[operand]
            if not (1e-44 < abs(number) < 3e38 or number in (0, math.inf)):
                return None
            numbers.append(ctypes.c_float(number))
            words[word] = ctypes.addressof(numbers[-1])
        if out is None:
            out = self._allocate(self._shape, **self._options)
        elif self._overlaps(words, address(out)):
            return None
        result = address(out)
        for word, offset in self._results:
            words[word] = result + offset
        if self._stream:
            words[self._options_word] = self._stream(self._device)
        start = ctypes.addressof(words)
        if status := self._entry(start, start + 8 * self._options_word):
            _library.check(status)
        return out

    def with_shape(self, shape: tuple[int, ...]) -> "Launch":
        """The same call, whose new results have another shape of the same size."""
        launch = copy.copy(self)
        launch._shape = shape
        return launch

    def _overlaps(self, words: Any, result: int) -> bool:
        start, end = result + self._result_reach[0], result + self._result_reach[1]
        for word, before, after, may_be_result in self._reaches:
            other = words[word]
            meets = other + before < end and start < other + after
            if meets and not (may_be_result and other == result):
                return True
        return False


def remember(
    key: Hashable,
    binary: Binary,
    operands: Sequence[Any],
    arguments: Sequence[tuple[int, Value, View]],
    results: Sequence[View],
) -> None:
    """Keeps a call that has succeeded, unless it read a copy of an operand.

    Each of `arguments` starts with the index of its operand. `results` are the pieces, in
    order, of the one array that it returned.
    """
    if any(
        value.shape is not None and view.array is not operands[operand]
        for operand, value, view in arguments
    ):
        return
    if len(launches) >= _MAX_LAUNCHES:
        launches.clear()
    launches[key] = Launch(binary, arguments, results)
