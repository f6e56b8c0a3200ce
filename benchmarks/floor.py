"""The time of the best kernel that only reads a given number of bytes. Needs nvcc."""

import ctypes
import functools
import itertools
import subprocess
import tempfile
from pathlib import Path

import torch
from timing import copies_for, time_us


@functools.cache
def library() -> ctypes.CDLL:
    source = Path(__file__).with_name("floor.cu")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/floor.so"
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
        subprocess.run(["nvcc", *flags, str(source), "-o", path], check=True)
        loaded = ctypes.CDLL(path)
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    loaded.launch_read.argtypes = (pointer, ctypes.c_size_t, pointer, *[integer] * 4, pointer)
    return loaded


@functools.cache
def floor_us(nbytes: int, overlapped: bool = False) -> float:
    buffers = [
        torch.randint(0, 256, (nbytes,), dtype=torch.uint8, device="cuda")
        for _ in range(copies_for(nbytes))
    ]
    sink = torch.zeros(1, dtype=torch.int32, device="cuda")

    def launch(configuration: tuple[int, int, int], copy: int) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        data = buffers[copy].data_ptr()
        arguments = data, nbytes, sink.data_ptr(), *configuration, overlapped, stream
        if error := library().launch_read(*arguments):
            raise RuntimeError(f"the read-only kernel failed with CUDA error {error}")

    multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
    grids = (0, 2 * multiprocessors, 4 * multiprocessors)
    return min(
        time_us(functools.partial(launch, configuration), len(buffers))
        for configuration in itertools.product((2, 4, 8), (256, 512), grids)
    )
