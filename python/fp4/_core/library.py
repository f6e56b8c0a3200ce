"""The C API, through ctypes. The declarations mirror include/fp4-c and PythonEntry.cpp."""

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from pathlib import Path
from typing import Any

MAX_RANK = 6
QUERY_RESULTS = 1


class CompileError(Exception):
    """The IR is invalid, or cannot be compiled for the target."""


class Buffer(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rank", c_int64),
        ("sizes", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class CallOptions(ctypes.Structure):
    _fields_ = (("stream", c_void_p), ("device", c_int32), ("flags", c_uint32))


class Type(ctypes.Structure):
    _fields_ = (
        ("element", c_char_p),
        ("is_tensor", c_int64),
        ("rank", c_int64),
        ("sizes", c_int64 * MAX_RANK),
    )


class Function(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("num_arguments", c_int64),
        ("num_results", c_int64),
        ("types", POINTER(Type)),
    )


Entry = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)

library = ctypes.CDLL(str(Path(__file__).parents[1] / "libFP4.so"))
library.fp4_last_error.restype = c_char_p
library.fp4_module_destroy.argtypes = (c_void_p,)
library.fp4_module_destroy.restype = None
library.fp4_module_target.argtypes = (c_void_p,)
library.fp4_module_target.restype = c_char_p
library.fp4_module_function.argtypes = (c_void_p, c_size_t)
library.fp4_module_function.restype = POINTER(Function)
library.fp4_module_simulated_entry.argtypes = (c_void_p, c_char_p, POINTER(Entry))

_TEXT = (POINTER(c_void_p), POINTER(c_size_t))
library.fp4py_screen.argtypes = (c_char_p, c_size_t, *_TEXT)
library.fp4py_compile.argtypes = (c_char_p, c_size_t, c_char_p, c_int, POINTER(c_void_p))
library.fp4py_compiler_fingerprint.argtypes = _TEXT
library.fp4py_target_fingerprint.argtypes = (c_char_p, *_TEXT)
library.fp4py_module_object.argtypes = (c_void_p, *_TEXT)
library.fp4py_module_updated_argument.argtypes = (c_void_p, c_char_p, c_size_t)
library.fp4py_module_updated_argument.restype = c_int64
library.fp4py_object_load.argtypes = (c_char_p, c_size_t, POINTER(c_void_p))
library.fp4py_object_entry.argtypes = (c_void_p, c_char_p, POINTER(Entry))
library.fp4py_object_destroy.argtypes = (c_void_p,)
library.fp4py_object_destroy.restype = None
library.fp4py_list_schedules.argtypes = (c_char_p, c_size_t, c_char_p, *_TEXT)
library.fp4py_list_neighbours.argtypes = (c_char_p, c_size_t, c_size_t, c_char_p, *_TEXT)
library.fp4py_replace_schedules.argtypes = (c_char_p, c_size_t, c_char_p, *_TEXT)
library.fp4py_workload_create.argtypes = (c_char_p, c_size_t, c_char_p, POINTER(c_void_p))
library.fp4py_workload_check.argtypes = (c_void_p, c_void_p)
library.fp4py_workload_measure.argtypes = (c_void_p, c_void_p, POINTER(c_double))
library.fp4py_workload_destroy.argtypes = (c_void_p,)
library.fp4py_workload_destroy.restype = None

_ERRORS = {1: ValueError, 2: CompileError, 3: RuntimeError, 4: MemoryError}


def check(status: int) -> None:
    """Raises the exception that an `fp4_status` stands for."""
    if status:
        raise _ERRORS[status](library.fp4_last_error().decode(errors="replace"))


def fetch(function: Any, *arguments: object) -> bytes:
    """What `function` returns through its last two arguments."""
    data, size = c_void_p(), c_size_t()
    check(function(*arguments, data, size))
    return ctypes.string_at(data, size.value)


def screen(source: bytes) -> bytes:
    """A user's text or bytecode as text that the library's other functions can safely parse."""
    return fetch(library.fp4py_screen, source, len(source))


def target_fingerprint(target: str | None) -> bytes:
    """The chip's name, a space, and whatever else about the target decides its code."""
    return fetch(library.fp4py_target_fingerprint, None if target is None else target.encode())
