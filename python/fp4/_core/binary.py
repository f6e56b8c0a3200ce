"""Compiled code: from the compiler or the cache, and then called."""

import contextlib
import ctypes
import json
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import arrays as _arrays
from . import cache as _cache
from . import library as _library
from . import schedules as _schedules
from .arrays import DTYPES, Array, Place, View
from .library import CompileError, check, fetch, library


class Type(NamedTuple):
    element: str
    is_tensor: bool
    shape: Sequence[int]
    """As stored, so in bytes for FP4; negative where dynamic."""
    updated_argument: int = -1
    """For a result, the argument whose buffer it may share."""

    @classmethod
    def read(cls, described: _library.Type) -> "Type":
        element, shape = described.element.decode(), list(described.sizes[: described.rank])
        if element == "f4E2M1FN":
            shape[-1] //= 2
        return cls(element, bool(described.is_tensor), shape)


Signatures = dict[str, tuple[list[Type], list[Type]]]
"""The arguments and the results of each function."""


def _read_signatures(module: ctypes.c_void_p) -> Signatures:
    signatures: Signatures = {}
    while pointer := library.fp4_module_function(module, len(signatures)):
        function = pointer.contents
        count = function.num_arguments
        types = [Type.read(t) for t in function.types[: count + function.num_results]]
        for result, described in enumerate(types[count:]):
            argument = library.fp4py_module_updated_argument(module, function.name, result)
            types[count + result] = described._replace(updated_argument=argument)
        signatures[function.name.decode(errors="surrogateescape")] = types[:count], types[count:]
    return signatures


def _compile(source: bytes, target: str, relaxed: bool) -> ctypes.c_void_p:
    module = ctypes.c_void_p()
    check(library.fp4py_compile(source, len(source), target.encode(), relaxed, module))
    return module


def compile_object(source: bytes, target: str, relaxed: bool = False) -> bytes:
    """A line of JSON that describes the functions, then their object file."""
    module = _compile(source, target, relaxed)
    try:
        header = [library.fp4_module_target(module).decode(), _read_signatures(module)]
        return json.dumps(header).encode() + b"\n" + fetch(library.fp4py_module_object, module)
    finally:
        library.fp4_module_destroy(module)


def is_cpu(target: str) -> bool:
    """Whether `target` is `cpu` or `cpu:NAME`."""
    return target.partition(":")[0] == "cpu"


class Binary:
    """Functions that this process can call."""

    def __init__(
        self, handle: ctypes.c_void_p, target: str, signatures: Signatures, simulate: bool
    ) -> None:
        """`handle` is a module to simulate, or else a loaded object."""
        self.handle, self.target, self.signatures = handle, target, signatures
        self._simulate = simulate
        self._entries: dict[str, Any] = {}
        destroy = library.fp4_module_destroy if simulate else library.fp4py_object_destroy
        # At exit the driver may be gone before us.
        weakref.finalize(self, destroy, handle).atexit = False

    @classmethod
    def load(cls, compiled: bytes) -> "Binary":
        """From what `compile_object` returns."""
        header, _, code = compiled.partition(b"\n")
        target, functions = json.loads(header)
        signatures = {
            name: ([Type(*t) for t in arguments], [Type(*t) for t in results])
            for name, (arguments, results) in functions.items()
        }
        handle = ctypes.c_void_p()
        check(library.fp4py_object_load(code, len(code), handle))
        return cls(handle, target, signatures, simulate=False)

    def call(self, name: str, views: Sequence[View], place: Place) -> None:
        """Runs a function on its arguments and results."""
        is_on_host = is_cpu(self.target) or self._simulate
        if is_on_host != (place.device is None):
            memory = "the CPU" if is_on_host else "a GPU, or simulate=True,"
            raise ValueError(f"expected arrays on {memory} for {self.target}, found {place}")
        options = _library.CallOptions(place.current_stream(), place.device or 0)
        check(self.entry(name)(to_buffers(views, len(views)), ctypes.byref(options)))

    def run(self, name: str, arguments: Sequence[View], place: Place) -> list[Array]:
        """Runs a function into new arrays."""
        shapes, types = self.result_shapes(name, arguments), self.signatures[name][1]
        results = [place.empty(s, DTYPES[t.element][0]) for s, t in zip(shapes, types, strict=True)]
        self.call(
            name, [*arguments, *(_arrays.view(array, "a result") for array in results)], place
        )
        return results

    def result_shapes(self, name: str, arguments: Sequence[View]) -> list[Sequence[int]]:
        results = self.signatures[name][1]
        if all(size >= 0 for result in results for size in result.shape):
            return [result.shape for result in results]
        buffers = to_buffers(arguments, len(arguments) + len(results))
        query = _library.CallOptions(flags=_library.QUERY_RESULTS)
        check(self.entry(name)(buffers, ctypes.byref(query)))
        return [buffer.sizes[: buffer.rank] for buffer in buffers[len(arguments) :]]

    def entry(self, name: str) -> Any:
        if name not in self._entries:
            entry = _library.Entry()
            find = (
                library.fp4_module_simulated_entry if self._simulate else library.fp4py_object_entry
            )
            check(find(self.handle, name.encode(errors="surrogateescape"), entry))
            self._entries[name] = entry
        return self._entries[name]


def to_buffers(views: Sequence[View], count: int) -> Any:
    buffers = (_library.Buffer * count)()
    for buffer, view in zip(buffers, views, strict=False):
        buffer.data, buffer.rank = view.address, len(view.shape)
        buffer.sizes[: buffer.rank] = view.shape
        buffer.strides[: buffer.rank] = view.strides
    return buffers


def build(
    source: bytes,
    target: str,
    simulate: bool,
    model: bytes | None = None,
    *,
    is_ours: bool = False,
    relaxed: bool = False,
) -> Binary:
    """Compiles `source` with its tuned schedules, unless the cache has the result.

    With a `model`, a source with the same products, the schedules are the model's. A source
    that `is_ours`, and so not a user's, is not screened.
    """
    if not isinstance(target, str):
        raise TypeError(f"expected target to be a str, found {type(target).__name__}")
    tuned = _schedules.tuned(model or source, target)

    def compile_with(compiler: Any) -> Any:
        text = source if is_ours else _library.screen(source)
        # A schedule may have been tuned by another release, or suit only static extents.
        with contextlib.suppress(CompileError):
            if schedules := tuned or (model and _schedules.defaults(model, target)):
                return compiler(_schedules.apply(text, schedules), target, relaxed)
        return compiler(text, target, relaxed)

    if simulate:
        module = compile_with(_compile)
        chip = library.fp4_module_target(module).decode()
        return Binary(module, chip, _read_signatures(module), simulate=True)

    compiler = fetch(library.fp4py_compiler_fingerprint)
    key = _cache.key(
        source,
        model or b"",
        tuned or b"",
        _library.target_fingerprint(target),
        compiler,
        bytes([relaxed]),
    )
    compiled = _cache.read(_cache.KERNELS, key)
    if compiled is None:
        compiled = compile_with(compile_object)
        if compiler:
            _cache.write(_cache.KERNELS, key, compiled)
    return Binary.load(compiled)


def choose_target(target: str | None, place: Place) -> str:
    if target is not None:
        return target
    if place.device is None:
        return "cpu"
    # PyTorch calls an AMD GPU "cuda" too.
    return f"{'hip' if sys.modules['torch'].version.hip else 'cuda'}:{place.device}"


_binaries: dict[tuple[str, str, bool, str | None], Binary] = {}
_retired: list[Binary] = []
"""Nothing is unloaded: a captured graph may still launch the kernels."""


def build_once(source: str, target: str, simulate: bool, model: str | None = None) -> Binary:
    key = source, target, simulate, model
    if (binary := _binaries.get(key)) is None:
        encoded = model.encode() if model else None
        built = build(source.encode(), target, simulate, encoded, is_ours=True)
        binary = _binaries.setdefault(key, built)
    return binary


def retire(source: bytes) -> None:
    """Makes `build_once` look for the schedules of `source` again."""
    for key in list(_binaries):
        if (key[3] or key[0]).encode() == source:
            _retired.append(_binaries.pop(key))


def run_source(
    source: str,
    views: Sequence[View],
    place: Place,
    target: str | None = None,
    simulate: bool = False,
) -> list[Array]:
    """Runs the function @f of `source`."""
    return build_once(source, choose_target(target, place), simulate).run("f", views, place)
