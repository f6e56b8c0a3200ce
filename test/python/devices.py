"""Runs NumPy data on a target, in buffers that are surrounded by NaN."""

import functools
import importlib.util
from pathlib import Path

import fp4
import ml_dtypes
import numpy as np
import pytest
from fuzzing.schedules import count_lanes
from reference import FP4, swizzle

# What each level of x86-64 adds, as Linux names it.
LEVELS = {
    "cpu:x86-64-v2": {"popcnt", "sse4_2", "ssse3"},
    "cpu:x86-64-v3": {"abm", "avx2", "bmi2", "f16c", "fma", "movbe"},
    "cpu:x86-64-v4": {"avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


@functools.cache
def cpu_flags():
    return set(Path("/proc/cpuinfo").read_text().split())


def runnable_levels():
    return [level for level, flags in LEVELS.items() if flags <= cpu_flags()]


@functools.cache
def compute_capability():
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    return torch.cuda.get_device_capability() if torch.cuda.is_available() else None


def require_gpu():
    if compute_capability() is None:
        pytest.skip("needs an NVIDIA GPU and PyTorch")


class Device:
    def __init__(self, target, simulate=False):
        self.target = target
        self.options = {"target": target, "simulate": simulate}
        self.flags = [f"--target={target}", *["--simulate"] * simulate]
        is_cpu = target.startswith("cpu")
        self.lanes = count_lanes(target)
        self.is_gpu = not is_cpu and not simulate
        if target in LEVELS and target not in runnable_levels():
            pytest.skip(f"needs a CPU that runs {target}")
        if self.is_gpu:
            require_gpu()
            found, needed = compute_capability(), divmod(int(target[3:].rstrip("a")), 10)
            if found != needed if target.endswith("a") else found < needed:
                pytest.skip(f"needs a GPU that runs {target}")

    def put(self, array, offset=0, padding=0):
        """A copy that starts `offset` elements past an aligned address, with gaps between rows."""
        if isinstance(array, FP4):
            array = fp4.BlockScaled(array.codes, array.scales, array.format)
        if isinstance(array, fp4.BlockScaled):
            layouts = {"code_layout": array.code_layout, "scale_layout": array.scale_layout}
            codes, scales = (
                self.put(stored, offset, padding if layout == "plain" else 0)
                for stored, layout in zip(
                    (array.codes, array.scales), layouts.values(), strict=True
                )
            )
            scale = self.put(array.global_scale)
            return fp4.BlockScaled(codes, scales, array.format, global_scale=scale, **layouts)
        if not isinstance(array, np.ndarray):
            return array
        padded = (*array.shape[:-1], array.shape[-1] + padding) if array.ndim else ()
        count, start = int(np.prod(padded)), 256 + offset
        memory = np.full((start + count + 256) * array.itemsize + 64, 0xFF, np.uint8)
        memory = memory[-memory.ctypes.data % 64 :][: len(memory) - 64]

        def select(elements):
            block = elements[start : start + count].reshape(padded)
            return block[..., : array.shape[-1]] if array.ndim else block

        select(memory.view(array.dtype))[...] = array
        if not self.is_gpu:
            return select(memory.view(array.dtype))
        import torch

        return select(torch.from_numpy(memory).cuda().view(getattr(torch, array.dtype.name)))

    def get(self, array):
        if not self.is_gpu:
            return array
        import torch

        if array.dtype == torch.bfloat16:
            return array.cpu().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return array.cpu().numpy()

    def call(self, function, *arguments, **options):
        """A function of the package, on copies of NumPy data."""
        options = {name: self.put(value) for name, value in options.items()}
        result = function(*map(self.put, arguments), **options, **self.options)
        if not isinstance(result, fp4.BlockScaled):
            return self.get(result)
        scale = None if result.global_scale is None else float(result.global_scale)
        return FP4(self.get(result.codes), self.get(result.scales), result.format), scale

    def matvec(self, w, x, dtype=np.float32, constant_matrix=False, **placement):
        """Also checks that nothing around the result is written."""
        w, x = self.put(w, **placement), self.put(x, **placement)
        rows = w.shape[-2]
        guarded = self.put(np.full((*x.shape[:-1], rows + 16), -7, dtype))
        out = guarded[..., 8 : 8 + rows]
        fp4.matvec(w, x, out=out, constant_matrix=constant_matrix, **self.options)
        guarded = self.get(guarded)
        assert (np.delete(guarded, slice(8, 8 + rows), -1) == -7).all()
        return guarded[..., 8 : 8 + rows]

    def compile(self, source):
        """The function @f of `source`, on NumPy arrays. FP4 stands for its codes and scales."""
        function = fp4.compile(source, **self.options).f

        def call(*values, **placement):
            arrays = [
                a for v in values for a in ((v.codes, v.scales) if isinstance(v, FP4) else (v,))
            ]
            results = function(*(self.put(array, **placement) for array in arrays))
            return (
                tuple(map(self.get, results)) if isinstance(results, tuple) else self.get(results)
            )

        return call


def block_scaled(data, code_layout="plain", scale_layout="plain", **options):
    """The reference's data in the given layouts, with 0xFF in all padding."""
    codes = swizzle(data.codes, "aiter codes") if code_layout == "aiter" else data.codes
    return fp4.BlockScaled(
        codes.reshape(data.codes.shape),
        swizzle(data.scales, scale_layout),
        data.format,
        code_layout=code_layout,
        scale_layout=scale_layout,
        **options,
    )
