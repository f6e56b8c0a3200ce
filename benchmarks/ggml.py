"""ggml's CPU product, through ctypes, on blocks as GGUF files store them."""

import ctypes
from collections.abc import Callable
from ctypes import c_bool, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import fp4
import numpy as np
from numpy.typing import NDArray

_TYPES = {"f32": 0, "mxfp4": 39, "nvfp4": 40}


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


_SIGNATURES = {
    "ggml_init": (c_void_p, _InitParams),
    "ggml_new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "ggml_get_data": (c_void_p, c_void_p),
    "ggml_mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "ggml_new_graph": (c_void_p, c_void_p),
    "ggml_build_forward_expand": (None, c_void_p, c_void_p),
    "ggml_backend_cpu_init": (c_void_p,),
    "ggml_backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "ggml_backend_graph_compute": (c_int, c_void_p, c_void_p),
}


def to_blocks(w: fp4.BlockScaled) -> NDArray[np.uint8]:
    """Scales, then codes. A byte holds a code from each half of those that share a scale."""
    codes = np.stack([w.codes & 15, w.codes >> 4], -1).reshape(w.scales.size, 2, -1)
    scales = w.scales.reshape(-1, 4 if w.format == "nvfp4" else 1)
    return np.hstack([scales, (codes[:, 0] | codes[:, 1] << 4).reshape(len(scales), -1)])


class Library:
    """A libggml-cpu. A process can hold only one."""

    def __init__(self, path: Path) -> None:
        # Some packages leave finding this to their own program.
        if base := next(path.parent.glob("libggml-base.so*"), None):
            ctypes.CDLL(str(base))
        self._ggml = ctypes.CDLL(str(path))
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(self._ggml, name)
            function.restype, function.argtypes = result, arguments

    def describe(self) -> str:
        """Builds differ greatly in speed, by the instructions that they may use."""
        names = ("avx512", "avx2", "avx", "sse3", "neon")
        built = (name.upper() for name in names if getattr(self._ggml, f"ggml_cpu_has_{name}")())
        return f"built for {next(built, 'no vector instructions')}"

    def products(
        self, w: fp4.BlockScaled, x: NDArray[np.float32], copies: int, threads: int
    ) -> Callable[[], NDArray[np.float32]]:
        """Multiplies by every copy in one graph, as a model would, and returns the last result."""
        ggml, (m, k), blocks = self._ggml, w.shape, to_blocks(w)
        if not hasattr(ggml, f"quantize_row_{w.format}"):
            raise NotImplementedError(f"this build has no {w.format}")
        # NumPy asks for huge pages, which the other contenders' matrices have too.
        memory = np.empty(copies * (blocks.nbytes + 4 * m) + (16 << 20), np.uint8)
        context = ggml.ggml_init(_InitParams(memory.nbytes, memory.ctypes.data))

        def tensor(type: str, rows: int, data: NDArray[np.generic]) -> int:
            made: int = ggml.ggml_new_tensor_2d(context, _TYPES[type], k, rows)
            ctypes.memmove(ggml.ggml_get_data(made), data.ctypes.data, data.nbytes)
            return made

        vector, graph = tensor("f32", 1, x), ggml.ggml_new_graph(context)
        for _ in range(copies):
            product = ggml.ggml_mul_mat(context, tensor(w.format, m, blocks), vector)
            ggml.ggml_build_forward_expand(graph, product)
        offset = ggml.ggml_get_data(product) - memory.ctypes.data
        result = memory[offset : offset + 4 * m].view(np.float32)
        backend = ggml.ggml_backend_cpu_init()
        ggml.ggml_backend_cpu_set_n_threads(backend, threads)

        def run() -> NDArray[np.float32]:
            if status := ggml.ggml_backend_graph_compute(backend, graph):
                raise RuntimeError(f"ggml failed with status {status}")
            return result

        return run
