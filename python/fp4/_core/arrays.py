"""One view of NumPy arrays and PyTorch tensors, without importing PyTorch."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

Array = Any
"""A NumPy array or a PyTorch tensor."""

DTYPES: dict[str, tuple[str, ...]] = {
    "f4E2M1FN": ("uint8", "float4_e2m1fn_x2"),
    "f8E4M3FN": ("uint8", "float8_e4m3fn"),
    "f8E5M2": ("uint8", "float8_e5m2"),
    "f8E8M0FNU": ("uint8", "float8_e8m0fnu"),
    "f16": ("float16",),
    "bf16": ("bfloat16",),
    "f32": ("float32",),
    "f64": ("float64",),
    "i1": ("bool",),
    "i8": ("int8", "uint8"),
    "i16": ("int16", "uint16"),
    "i32": ("int32", "uint32"),
    "i64": ("int64", "uint64"),
    "index": ("int64",),
}
"""The dtypes that can hold each of MLIR's element types. Results get the first."""

FLOAT_ELEMENTS = {DTYPES[element][0]: element for element in ("f16", "bf16", "f32", "f64")}


class Place(NamedTuple):
    """The library of an array, and its CUDA device if it has one."""

    is_torch: bool
    device: int | None = None

    def __str__(self) -> str:
        if not self.is_torch:
            return "a NumPy array"
        return f"a PyTorch tensor on {'cpu' if self.device is None else f'cuda:{self.device}'}"

    def empty(self, shape: Sequence[int], dtype: str) -> Array:
        if not self.is_torch:
            return np.empty(shape, numpy_dtype(dtype))
        torch = sys.modules["torch"]
        device = "cpu" if self.device is None else f"cuda:{self.device}"
        return torch.empty(tuple(shape), dtype=getattr(torch, dtype), device=device)

    def current_stream(self) -> int:
        if self.device is None:
            return 0
        return int(sys.modules["torch"].cuda.current_stream(self.device).cuda_stream)


class View(NamedTuple):
    """Where an array's elements are. Strides count elements."""

    array: Array
    place: Place
    dtype: str
    itemsize: int
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def has_contiguous_rows(self) -> bool:
        return not self.shape or 0 in self.shape or self.shape[-1] == 1 or self.strides[-1] == 1

    @property
    def is_contiguous(self) -> bool:
        return bool(
            self.array.is_contiguous() if self.place.is_torch else self.array.flags.c_contiguous
        )

    def with_contiguous_rows(self) -> "View":
        return self if self.has_contiguous_rows else self.copy_as(self.dtype)

    def may_overlap(self, other: "View") -> bool:
        (start, end), (other_start, other_end) = self.reach, other.reach
        distance = other.address - self.address
        return start < distance + other_end and distance + other_start < end

    @property
    def reach(self) -> tuple[int, int]:
        """The range of bytes that holds the elements, counted from `address`."""
        spans = [(n - 1) * s * self.itemsize for n, s in zip(self.shape, self.strides, strict=True)]
        start = sum(span for span in spans if span < 0)
        return start, start + sum(map(abs, spans)) + self.itemsize

    def is_laid_out_as(self, other: "View") -> bool:
        return (self.dtype, self.shape, self.strides) == (other.dtype, other.shape, other.strides)

    def copy_as(self, dtype: str) -> "View":
        """A contiguous copy."""
        copy = self.place.empty(self.shape, dtype)
        copy[...] = self.array.detach() if self.place.is_torch else self.array
        return view(copy, "a copy")


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_traced(value: object) -> bool:
    """Whether `value` is a tensor whose operations PyTorch is recording or intercepting."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return False
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def as_bytes(array: Array) -> Array:
    """A view of an array of one-byte elements as uint8."""
    return array.view(sys.modules["torch"].uint8 if is_tensor(array) else np.uint8)


def to_numpy(array: Array) -> "np.ndarray[Any, Any]":
    if not is_tensor(array):
        return np.asarray(array)
    stored = as_bytes(array.detach().cpu().contiguous().reshape(-1)).numpy()
    dtype = dtype_name(array.dtype).replace("float4_e2m1fn_x2", "uint8")
    return np.asarray(stored.view(numpy_dtype(dtype)).reshape(tuple(array.shape)))


def to_torch(array: Array, device: Any) -> Array:
    import torch

    if is_tensor(array):
        return array.to(device)
    # PyTorch knows none of ml_dtypes' types by NumPy's names, and has no read-only tensors.
    stored = torch.from_numpy(np.require(array, None, ["C", "W"]).view(f"u{array.itemsize}"))
    return stored.view(getattr(torch, array.dtype.name)).to(device)


def numpy_dtype(name: str) -> "np.dtype[Any]":
    return np.dtype(getattr(ml_dtypes, name, name))


def dtype_name(dtype: Any) -> str:
    """The name that NumPy and PyTorch share, for a dtype of either."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)


def view(array: Array, name: str) -> View:
    """Describes `array`, which errors call `name`."""
    if isinstance(array, np.ndarray):
        if not array.dtype.isnative or not array.flags.aligned or not array.itemsize:
            raise ValueError(f"expected {name} to be aligned and in native byte order")
        place, address = Place(is_torch=False), array.ctypes.data
        strides = tuple(stride // array.itemsize for stride in array.strides)
    elif is_tensor(array):
        if array.device.type not in ("cpu", "cuda") or str(array.layout) != "torch.strided":
            raise ValueError(
                f"expected {name} to be a strided tensor on cpu or cuda, "
                f"found a {array.layout} one on {array.device}"
            )
        array = array.resolve_neg()  # A negated view holds the values before their negation.
        place = Place(True, array.device.index if array.is_cuda else None)
        address, strides = array.data_ptr(), array.stride()
    else:
        raise TypeError(
            f"expected {name} to be a NumPy array or a PyTorch tensor, found {type(array).__name__}"
        )
    dtype = dtype_name(array.dtype)
    return View(array, place, dtype, array.itemsize, address, tuple(array.shape), strides)


def float_element(dtype: str, name: str) -> str:
    """MLIR's name for a floating-point dtype."""
    if dtype not in FLOAT_ELEMENTS:
        raise TypeError(f"expected {name} to have dtype {', '.join(FLOAT_ELEMENTS)}; found {dtype}")
    return FLOAT_ELEMENTS[dtype]


def check_dtype(array: View, element: str, name: str) -> None:
    if array.dtype not in DTYPES[element]:
        packing = ", with two FP4 elements a byte" if element == "f4E2M1FN" else ""
        expected = " or ".join(DTYPES[element])
        raise TypeError(f"expected {name} to have dtype {expected}{packing}, found {array.dtype}")


def check_writable(array: View, name: str) -> None:
    is_broadcast = 0 not in array.shape and any(
        size > 1 and stride == 0 for size, stride in zip(array.shape, array.strides, strict=True)
    )
    if is_broadcast or not (array.place.is_torch or array.array.flags.writeable):
        raise ValueError(f"expected {name} to be writable, found a read-only or broadcast array")


def check_place(array: View, expected: Place, name: str) -> None:
    if array.place != expected:
        raise ValueError(f"expected {name} to be {expected}, found {array.place}")
