"""The C API, through ctypes. The declarations mirror include/fp4-c."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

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


Entry = ctypes.CFUNCTYPE(c_int, POINTER(Buffer), POINTER(CallOptions))

library = ctypes.CDLL(str(Path(__file__).with_name("libFP4.so")))
library.fp4_last_error.restype = c_char_p
library.fp4_compile.argtypes = (c_char_p, c_size_t, c_char_p, c_char_p, POINTER(c_void_p))
library.fp4_module_destroy.argtypes = (c_void_p,)
library.fp4_module_destroy.restype = None
library.fp4_module_target.argtypes = (c_void_p,)
library.fp4_module_target.restype = c_char_p
library.fp4_module_function.argtypes = (c_void_p, c_size_t)
library.fp4_module_function.restype = POINTER(Function)
library.fp4_module_entry.argtypes = (c_void_p, c_char_p, POINTER(Entry))
library.fp4_module_simulated_entry.argtypes = library.fp4_module_entry.argtypes

_ERRORS = {1: ValueError, 2: CompileError, 3: RuntimeError, 4: MemoryError}


def check(status: int) -> None:
    """Raises the exception that an `fp4_status` stands for."""
    if status:
        raise _ERRORS[status](library.fp4_last_error().decode(errors="replace"))
