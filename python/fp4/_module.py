"""Compiled IR, and calls of its functions."""

import contextlib
import ctypes
import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _library
from ._arrays import DTYPES, Array, Place, View
from ._library import CompileError, check, library


class _Type(NamedTuple):
    element: str
    is_tensor: bool
    shape: tuple[int, ...]
    """As stored, so in bytes for FP4; negative where dynamic."""

    @classmethod
    def read(cls, described: _library.Type) -> "_Type":
        element, shape = described.element.decode(), list(described.sizes[: described.rank])
        if element == "f4E2M1FN":
            shape[-1] //= 2
        return cls(element, bool(described.is_tensor), tuple(shape))


class Binary:
    """One source, compiled for one target."""

    def __init__(self, source: bytes, target: str, simulate: bool) -> None:
        self._simulate = simulate
        if not isinstance(target, str):
            raise TypeError(f"expected target to be a str, found {type(target).__name__}")
        self.handle = ctypes.c_void_p()
        check(library.fp4_compile(source, len(source), None, target.encode(), self.handle))
        # At exit the driver may be gone before us.
        weakref.finalize(self, library.fp4_module_destroy, self.handle).atexit = False
        self.target: str = library.fp4_module_target(self.handle).decode()
        self.signatures: dict[str, tuple[list[_Type], list[_Type]]] = {}
        self._entries: dict[str, Any] = {}
        while pointer := library.fp4_module_function(self.handle, len(self.signatures)):
            function = pointer.contents
            count = function.num_arguments
            types = [_Type.read(t) for t in function.types[: count + function.num_results]]
            name = function.name.decode(errors="surrogateescape")
            self.signatures[name] = types[:count], types[count:]

    def call(self, name: str, views: Sequence[View], place: Place) -> None:
        """Runs a function on its arguments and results."""
        is_on_host = self.target == "cpu" or self._simulate
        if is_on_host != (place.device is None):
            memory = "the CPU" if is_on_host else "a GPU, or simulate=True,"
            raise ValueError(f"expected arrays on {memory} for {self.target}, found {place}")
        options = _library.CallOptions(place.current_stream(), place.device or 0)
        check(self._entry(name)(_to_buffers(views, len(views)), options))

    def run(self, name: str, arguments: Sequence[View], place: Place) -> list[Array]:
        """Runs a function into new arrays."""
        shapes, types = self._result_shapes(name, arguments), self.signatures[name][1]
        results = [place.empty(s, DTYPES[t.element][0]) for s, t in zip(shapes, types, strict=True)]
        self.call(
            name, [*arguments, *(_arrays.view(array, "a result") for array in results)], place
        )
        return results

    def _result_shapes(self, name: str, arguments: Sequence[View]) -> list[tuple[int, ...]]:
        results = self.signatures[name][1]
        if all(size >= 0 for result in results for size in result.shape):
            return [result.shape for result in results]
        buffers = _to_buffers(arguments, len(arguments) + len(results))
        check(self._entry(name)(buffers, _library.CallOptions(flags=_library.QUERY_RESULTS)))
        return [tuple(buffer.sizes[: buffer.rank]) for buffer in buffers[len(arguments) :]]

    def _entry(self, name: str) -> Any:
        if name not in self._entries:
            entry = _library.Entry()
            find = (
                library.fp4_module_simulated_entry if self._simulate else library.fp4_module_entry
            )
            check(find(self.handle, name.encode(errors="surrogateescape"), entry))
            self._entries[name] = entry
        return self._entries[name]


def _to_buffers(views: Sequence[View], count: int) -> Any:
    buffers = (_library.Buffer * count)()
    for buffer, view in zip(buffers, views, strict=False):
        buffer.data, buffer.rank = view.address, len(view.shape)
        buffer.sizes[: buffer.rank] = view.shape
        buffer.strides[: buffer.rank] = view.strides
    return buffers


def choose_target(target: str | None, place: Place) -> str:
    if target is not None:
        return target
    if place.device is None:
        return "cpu"
    # PyTorch calls an AMD GPU "cuda" too.
    return f"{'hip' if sys.modules['torch'].version.hip else 'cuda'}:{place.device}"


# Never evicted: a captured graph may still launch the kernels.
@functools.cache
def compile_cached(source: str, target: str, simulate: bool) -> Binary:
    return Binary(source.encode(), target, simulate)


def run_cached(
    source: str,
    views: Sequence[View],
    place: Place,
    target: str | None = None,
    simulate: bool = False,
) -> list[Array]:
    """Runs the function @f of `source`."""
    return compile_cached(source, choose_target(target, place), simulate).run("f", views, place)


def scalar_view(value: Any, element: str, name: str) -> View:
    """A number in host memory, as functions take their scalars."""
    dtype = DTYPES[element][0]
    is_float = dtype in _arrays.FLOAT_ELEMENTS
    if np.ndim(value) != 0 or not hasattr(value, "__float__" if is_float else "__index__"):
        raise TypeError(f"expected {name} to be a number for {element}, found {value!r}")
    number = float(value) if is_float else int(value)
    return _arrays.view(np.array(number).astype(_arrays.numpy_dtype(dtype)), name)


def _bind(value: Any, expected: _Type, name: str) -> View:
    if not expected.is_tensor:
        return scalar_view(value, expected.element, name)
    view = _arrays.view(value, name)
    _arrays.check_dtype(view, expected.element, name)
    if len(view.shape) != len(expected.shape) or any(
        0 <= wanted != found for wanted, found in zip(expected.shape, view.shape, strict=True)
    ):
        wanted = str(expected.shape).replace("-1", "?")
        raise ValueError(f"expected {name} to have shape {wanted}, found {view.shape}")
    if not view.has_contiguous_rows:
        raise ValueError(f"expected the last stride of {name} to be 1, found {view.strides[-1]}")
    return view


def _compile_for_this_machine(source: bytes, simulate: bool) -> tuple[str, Binary]:
    """Any target that takes the source: a schedule in it may suit a GPU alone."""
    try:
        return "cpu", Binary(source, "cpu", simulate)
    except CompileError:
        for target in "cuda:0", "hip:0":
            with contextlib.suppress(CompileError, RuntimeError, ValueError):
                return target, Binary(source, target, simulate)
        raise


class Module:
    """What `fp4.compile` returns. Each public function is an attribute, and an item.

    A function takes NumPy arrays or PyTorch tensors, in place, and numbers for scalars. It returns
    new arrays of the same kind: one, or a tuple. FP4 arrays are bytes, with the last extent halved.
    A captured CUDA graph must not outlive the module whose kernels it launches.
    """

    def __init__(
        self, source: str | bytes, target: str | None = None, *, simulate: bool = False
    ) -> None:
        if not isinstance(source, str | bytes):
            raise TypeError(f"expected MLIR as str or bytes, found {type(source).__name__}")
        self._source = source.encode() if isinstance(source, str) else source
        self._target, self._simulate = target, simulate
        if target is None:
            first, binary = _compile_for_this_machine(self._source, simulate)
        else:
            first, binary = target, Binary(self._source, target, simulate)
        self._binaries = {first: binary}
        self._signatures = binary.signatures

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._signatures:
            raise KeyError(self._describe_missing(name))
        return lambda *arguments: self._call(name, arguments)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self.__dict__.get("_signatures", ()):
            raise AttributeError(self._describe_missing(name))
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._signatures]

    def _describe_missing(self, name: str) -> str:
        names = ", ".join(self.__dict__.get("_signatures", ()))
        return f"expected one of the functions {names}; found {name!r}"

    def _call(self, name: str, values: Sequence[Any]) -> Array | tuple[Array, ...]:
        arguments = self._signatures[name][0]
        if len(values) != len(arguments):
            raise TypeError(f"expected {len(arguments)} arguments for {name}, found {len(values)}")
        views, place = [], None
        for index, (value, expected) in enumerate(zip(values, arguments, strict=True)):
            views.append(_bind(value, expected, f"argument {index}"))
            if expected.is_tensor:
                place = place or views[-1].place
                _arrays.check_place(views[-1], place, f"argument {index}")
        place = place or Place(is_torch=False)

        target = choose_target(self._target, place)
        if target not in self._binaries:
            self._binaries.setdefault(target, Binary(self._source, target, self._simulate))
        outputs = self._binaries[target].run(name, views, place)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def compile(source: str | bytes, target: str | None = None, *, simulate: bool = False) -> Module:
    """Compiles MLIR text or bytecode.

    Args:
        source: A module of functions on tensors.
        target: A chip, such as "cpu" or "sm_90". By default each call runs where its arrays are.
        simulate: Run a GPU target's kernels on the CPU, lane by lane.

    Raises:
        CompileError: The IR is invalid, or cannot be compiled for the target.
        ValueError: The target is unknown.
    """
    return Module(source, target, simulate=simulate)
