"""Compiled IR, and calls of its functions."""

import contextlib
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from . import arrays as _arrays
from .arrays import DTYPES, Array, Place, View
from .binary import Binary, Type, build, choose_target, is_cpu
from .library import CompileError


def _check_integer(number: int, element: str, name: str) -> None:
    """MLIR's integers have no sign, so either reading of the bits will do."""
    limits = [np.iinfo(dtype) for dtype in DTYPES[element] if "int" in dtype]
    low = min((limit.min for limit in limits), default=0)
    high = max((limit.max for limit in limits), default=1)
    if not low <= number <= high:
        raise ValueError(f"expected {name} from {low} to {high} for {element}, found {number}")


def _round(value: Any, element: str, name: str) -> Array:
    """A number may lose digits, but must not become zero or infinite."""
    dtype = _arrays.numpy_dtype(DTYPES[element][0])
    with contextlib.suppress(OverflowError), np.errstate(all="ignore"):
        rounded = np.array(float(value)).astype(dtype)
        if 0 < abs(float(rounded)) < math.inf or float(rounded) == value or math.isnan(rounded):
            return rounded
    limits = ml_dtypes.finfo(dtype)
    raise ValueError(
        f"expected {name} to have a magnitude from {float(limits.smallest_subnormal):.3g} to "
        f"{float(limits.max):.3g} for {element}, found {value}"
    )


def scalar_view(value: Any, element: str, name: str) -> View:
    """A number in host memory, as functions take their scalars."""
    dtype = DTYPES[element][0]
    is_float = dtype in _arrays.FLOAT_ELEMENTS
    if np.ndim(value) != 0 or not hasattr(value, "__float__" if is_float else "__index__"):
        raise TypeError(f"expected {name} to be a number for {element}, found {value!r}")
    if is_float:
        return _arrays.view(_round(value, element, name), name)
    _check_integer(int(value), element, name)
    return _arrays.view(np.array(int(value)).astype(dtype), name)


def _bind(value: Any, expected: Type, name: str) -> View:
    if not expected.is_tensor:
        return scalar_view(value, expected.element, name)
    view = _arrays.view(value, name)
    _arrays.check_dtype(view, expected.element, name)
    if len(view.shape) != len(expected.shape) or any(
        0 <= wanted != found for wanted, found in zip(expected.shape, view.shape, strict=True)
    ):
        wanted = str(tuple(expected.shape)).replace("-1", "?")
        raise ValueError(f"expected {name} to have shape {wanted}, found {view.shape}")
    if not view.has_contiguous_rows:
        raise ValueError(f"expected the last stride of {name} to be 1, found {view.strides[-1]}")
    return view


def _run_into(
    binary: Binary, name: str, arguments: Sequence[View], place: Place, out: Any
) -> list[Array]:
    """Runs a function into the arrays of `out`, and into new ones where that has None."""
    types = binary.signatures[name][1]
    arrays = list(out) if isinstance(out, tuple | list) else [out]
    if len(arrays) != len(types):
        raise TypeError(f"expected {len(types)} arrays or None in out, found {len(arrays)}")
    results: list[View] = []
    for index, shape in enumerate(binary.result_shapes(name, arguments)):
        expected, view = types[index]._replace(shape=shape), None
        if arrays[index] is not None:
            view = _bind(arrays[index], expected, label := f"result {index} of out")
            _arrays.check_place(view, place, label)
            _arrays.check_writable(view, label)
        if view is None or _is_in_the_way(view, [*arguments, *results], expected.updated_argument):
            dtype = view.dtype if view else DTYPES[expected.element][0]
            view = _arrays.view(place.empty(shape, dtype), "a result")
        results.append(view)
    binary.call(name, [*arguments, *results], place)
    for array, result in zip(arrays, results, strict=True):
        if array is not None and array is not result.array:
            array[...] = result.array
        elif _arrays.is_tensor(array):
            # Autograd must know, in case it saved the old values.
            sys.modules["torch"].autograd.graph.increment_version(array)
    return [r.array if array is None else array for array, r in zip(arrays, results, strict=True)]


def _is_in_the_way(result: View, others: Sequence[View], updated: int) -> bool:
    """Whether writing `result` could change one of `others` while the function needs it."""
    return any(
        result.may_overlap(other)
        and not (
            index == updated and other.address == result.address and other.is_laid_out_as(result)
        )
        for index, other in enumerate(others)
    )


def _compile_for_this_machine(source: bytes, simulate: bool, relaxed: bool) -> tuple[str, Binary]:
    """Any target that takes the source: a schedule in it may suit a GPU alone."""
    try:
        return "cpu", build(source, "cpu", simulate, relaxed=relaxed)
    except CompileError:
        for target in "cuda:0", "hip:0":
            with contextlib.suppress(CompileError, RuntimeError, ValueError):
                return target, build(source, target, simulate, relaxed=relaxed)
        raise


class Module:
    """What `fp4.compile` returns. Each public function is an attribute, and an item.

    A function takes NumPy arrays or PyTorch tensors, in place, and numbers for scalars. It returns
    new arrays of the same kind: one, or a tuple. FP4 arrays are bytes, with the last extent halved.
    `out=` gives arrays to write and return instead, with None for a result that is to be new.
    Without arrays, a GPU target's results are PyTorch tensors on its device.
    A captured CUDA graph must not outlive the module whose kernels it launches.
    """

    def __init__(
        self,
        source: str | bytes,
        target: str | None = None,
        *,
        simulate: bool = False,
        relaxed: bool = False,
    ) -> None:
        if not isinstance(source, str | bytes):
            raise TypeError(f"expected MLIR as str or bytes, found {type(source).__name__}")
        self._source = source.encode() if isinstance(source, str) else source
        self._target, self._simulate, self._relaxed = target, simulate, relaxed
        if target is None:
            first, binary = _compile_for_this_machine(self._source, simulate, relaxed)
        else:
            first, binary = target, build(self._source, target, simulate, relaxed=relaxed)
        self._binaries = {first: binary}
        self._signatures = binary.signatures

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._signatures:
            raise KeyError(self._describe_missing(name))
        return lambda *arguments, out=None: self._call(name, arguments, out)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self.__dict__.get("_signatures", ()):
            raise AttributeError(self._describe_missing(name))
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._signatures]

    def _describe_missing(self, name: str) -> str:
        names = ", ".join(self.__dict__.get("_signatures", ()))
        return f"expected one of the functions {names}; found {name!r}"

    def _place_without_arrays(self) -> Place:
        """Where the results of a function go that takes no tensor."""
        torch = sys.modules.get("torch")
        if (
            is_cpu(self._target or "cpu")
            or self._simulate
            or not (torch and torch.cuda.is_available())
        ):
            return Place(is_torch=False)
        _, _, ordinal = str(self._target).partition(":")
        return Place(is_torch=True, device=int(ordinal) if ordinal else torch.cuda.current_device())

    def _call(self, name: str, values: Sequence[Any], out: Any) -> Array | tuple[Array, ...]:
        arguments = self._signatures[name][0]
        if len(values) != len(arguments):
            raise TypeError(f"expected {len(arguments)} arguments for {name}, found {len(values)}")
        views, place = [], None
        for index, (value, expected) in enumerate(zip(values, arguments, strict=True)):
            views.append(_bind(value, expected, f"argument {index}"))
            if expected.is_tensor:
                place = place or views[-1].place
                _arrays.check_place(views[-1], place, f"argument {index}")
        place = place or self._place_without_arrays()

        target = choose_target(self._target, place)
        if target not in self._binaries:
            binary = build(self._source, target, self._simulate, relaxed=self._relaxed)
            self._binaries.setdefault(target, binary)
        binary = self._binaries[target]
        if out is None:
            outputs = binary.run(name, views, place)
        else:
            outputs = _run_into(binary, name, views, place, out)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def compile(
    source: str | bytes, target: str | None = None, *, simulate: bool = False, relaxed: bool = False
) -> Module:
    """Compiles MLIR text or bytecode.

    Args:
        source: A module of functions on tensors.
        target: A chip, such as "cpu", "cpu:x86-64-v3" or "sm_90". By default each call runs where
            its arrays are.
        simulate: Run a GPU target's kernels on the CPU, lane by lane.
        relaxed: Also raise products that round more than ours, such as a sum in bf16.

    Raises:
        CompileError: The IR is invalid, or cannot be compiled for the target.
        ValueError: The target is unknown.
    """
    return Module(source, target, simulate=simulate, relaxed=relaxed)
