"""Launches kernels from their ABI alone, with the CUDA driver or on the CPU.

Usage: launch.py ABI.json IMAGE, where the image is PTX, a cubin or a CPU's shared library.
"""

import ctypes
import json
import operator
import random
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Buffer:
    address: int
    sizes: list[int]
    strides: list[int]


def signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ORDERS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
SIGNED: dict[str, Callable[..., int]] = {
    **{name + "i": getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    **{"s" + name: order for name, order in ORDERS.items()},
    "andi": operator.and_,
    "ori": operator.or_,
    "eq": operator.eq,
    "ne": operator.ne,
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "minsi": min,
    "maxsi": max,
    "divsi": divide,
    "remsi": lambda a, b: a - b * divide(a, b),
    "select": lambda condition, a, b: a if condition else b,
}
UNSIGNED: dict[str, Callable[..., int]] = {
    **{"u" + name: order for name, order in ORDERS.items()},
    "divui": operator.floordiv,
    "remui": operator.mod,
    "shrui": operator.rshift,
    "minui": min,
    "maxui": max,
}


class CPU:
    def __init__(self, image: Path) -> None:
        self.library = ctypes.CDLL(str(image.resolve()))
        self.memory: list[Any] = []

    def allocate(self, size: int) -> int:
        self.memory.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(self.memory[-1])

    def launch(self, kernel: str, grid: int, block: int, shared: int, arguments: list[Any]) -> None:
        for workgroup in range(grid):
            self.library[kernel](*arguments, ctypes.c_int64(workgroup))


class CUDA:
    def __init__(self, image: Path) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context, self.module = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuModuleLoadData", ctypes.byref(self.module), image.read_bytes())

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.driver[name](*arguments):
            raise RuntimeError(f"{name} gave error {status}")

    def allocate(self, size: int) -> int:
        address = ctypes.c_uint64()
        self.call("cuMemAllocManaged", ctypes.byref(address), ctypes.c_size_t(max(size, 1)), 1)
        return address.value

    def launch(self, kernel: str, grid: int, block: int, shared: int, arguments: list[Any]) -> None:
        function = ctypes.c_void_p()
        self.call("cuModuleGetFunction", ctypes.byref(function), self.module, kernel.encode())
        max_dynamic_shared_bytes = 8
        self.call("cuFuncSetAttribute", function, max_dynamic_shared_bytes, shared)
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self.call("cuLaunchKernel", function, grid, 1, 1, block, 1, 1, shared, None, pointers, None)
        self.call("cuCtxSynchronize")


def run(function: dict[str, Any], device: CPU | CUDA, arguments: list[Any]) -> list[Buffer]:
    """Calls `function` on buffers and numbers, and gives its results."""
    buffers, workspaces = list(arguments), list[int]()

    def evaluate(expression: Any) -> Any:
        match expression:
            case ["value", index]:
                return evaluate(function["values"][index])
            case ["scalar", index]:
                return buffers[index]
            case ["address", index]:
                return buffers[index].address
            case ["size", index, dim]:
                return buffers[index].sizes[dim]
            case ["stride", index, dim]:
                return buffers[index].strides[dim]
            case ["workspace", index]:
                return workspaces[index]
            case [name, *operands] if name in UNSIGNED:
                return signed(UNSIGNED[name](*(evaluate(value) % 2**64 for value in operands)))
            case [name, *operands]:
                return signed(SIGNED[name](*map(evaluate, operands)))
        return expression

    for result in function["buffers"][len(arguments) :]:
        sizes, strides = list(map(evaluate, result["sizes"])), [1]
        for size in reversed(sizes):
            strides.insert(0, strides[0] * size)
        address = device.allocate(strides.pop(0) * result["element_bytes"])
        buffers.append(Buffer(address, sizes, strides))
    for check in function["checks"]:
        if evaluate(check["when"]) and evaluate(check["expected"]) != evaluate(check["found"]):
            raise ValueError(check["what"])
    for workspace in function["workspaces"]:
        is_used = evaluate(workspace["when"])
        workspaces.append(device.allocate(evaluate(workspace["bytes"])) if is_used else 0)
    types = {"ptr": ctypes.c_void_p, "i64": ctypes.c_int64, "f32": ctypes.c_float}
    for launch in function["launches"]:
        if evaluate(launch["when"]) and evaluate(launch["grid"]) > 0:
            device.launch(
                launch["kernel"],
                evaluate(launch["grid"]),
                evaluate(launch["block"]),
                evaluate(launch["dynamic_shared_bytes"]),
                [types[item["type"]](evaluate(item["value"])) for item in launch["arguments"]],
            )
    return buffers[len(arguments) :]


def main() -> None:
    abi = json.loads(Path(sys.argv[1]).read_text())
    device = (CPU if abi["target"] == "cpu" else CUDA)(Path(sys.argv[2]))
    size = 256

    def upload(rows: list[bytes], element_bytes: int, padding: int) -> Buffer:
        data = b"".join(row + b"\xff" * padding * element_bytes for row in rows)
        address, columns = device.allocate(len(data)), len(rows[0]) // element_bytes
        ctypes.memmove(address, data, len(data))
        return Buffer(address, [len(rows), columns], [columns + padding, 1])

    random.seed(0)
    codes = [random.randbytes(size // 2) for _ in range(size)]
    scales = [bytes(random.choices([126, 127], k=size // 32)) for _ in range(size)]
    values = [sign * value for sign in (1, -1) for value in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]
    matrix = [
        [values[c[k // 2] >> k % 2 * 4 & 15] * 2.0 ** (s[k // 32] - 127) for k in range(size)]
        for c, s in zip(codes, scales, strict=True)
    ]

    def multiply(vector: list[float]) -> list[float]:
        return [sum(map(operator.mul, row, vector)) for row in matrix]

    # The number of vectors and the strides choose among kernels. Every sum is exact.
    for count, padding in (1, 0), (5, 0), (2, 16), (1, 3):
        vectors = [random.choices([-1.0, 0.0, 1.0], k=size) for _ in range(count)]
        x = upload([struct.pack(f"{size}e", *vector) for vector in vectors], 2, padding)
        arguments = [upload(codes, 1, padding), upload(scales, 1, padding), x, 0.25]
        (y,) = run(abi["functions"]["layers"], device, arguments)
        found = list((ctypes.c_float * (count * size)).from_address(y.address))
        expected = [0.25 * value for vector in vectors for value in multiply(multiply(vector))]
        if found != expected:
            sys.exit(f"expected {expected[:4]}..., found {found[:4]}...")
        print(f"{abi['target']}: {count} x {size} sums are exact, with padding {padding}")


if __name__ == "__main__":
    main()
