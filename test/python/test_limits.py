"""The largest sizes, running out of memory, leaks and concurrent calls."""

import ctypes
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fp4
import numpy as np
import pytest
from commands import run
from devices import Device
from reference import product, random_fp4
from sources import product_source

EXACT_SCALES = [0x30, 0x38, 0xB8]


@pytest.fixture(params=["cpu", "sm_90"])
def hardware(request):
    return Device(request.param)


def exact_operands(rng, rows, k):
    w = random_fp4(rng, (rows, k), "nvfp4", EXACT_SCALES)
    return w, rng.integers(-4, 5, k).astype(np.float16), np.zeros(rows, np.float32)


def compile_split(device, rows, k, atomic=False):
    """A product that needs a workspace."""
    schedule = f"atom = <float_dot, lanes = 1 x {device.lanes}>, rows = 4, step_rows = 2, "
    schedule += f"step_k = {32 * device.lanes}, split_k = 4, atomic = {str(atomic).lower()}"
    source = product_source((rows, k), (k,), kind="f16", schedule=schedule)
    return fp4.compile(source, device.target).f


def test_static_size_is_refused_past_its_limit():
    fp4.compile(product_source((1 << 24, 1 << 24), (1 << 24,)), "cpu")
    with pytest.raises(fp4.CompileError, match=r"at most 2\^48 elements, found .*16777217x"):
        fp4.compile(product_source((1 << 24 | 1, 1 << 24), (1 << 24,)), "cpu")


def test_dynamic_size_is_refused_past_its_limit():
    t = "tensor<?x?x?xi8>"
    copy = fp4.compile(f"func.func @f(%a: {t}) -> {t} {{ return %a : {t} }}", "cpu").f
    with pytest.raises(ValueError, match=r"2\^48 elements in buffer 0, found 33554432 x 16777216"):
        copy(np.broadcast_to(np.int8(0), (1 << 25, 1 << 24, 1)))


@pytest.mark.parametrize("target", ["cpu", "sm_90", "gfx950"])
def test_code_does_not_grow_with_the_extents(target):
    def count_lines(rows, k):
        source = product_source((rows, k), (k,))
        return run("fp4-compile", f"--target={target}", "--emit=llvm", stdin=source).count("\n")

    assert count_lines(1 << 24, 1 << 24) < 1.2 * count_lines(1 << 17, 1 << 17)


ROW = "tensor<?xf32>"


def test_long_epilogue_is_one_kernel(rng):
    """Several rounds of fusion, of values with one use and with two."""
    steps = "".join(
        f"%t{n} = math.absf %y{n} : {ROW}\n%u{n} = arith.subf %t{n}, %init : {ROW}\n"
        f"%y{n + 1} = arith.{'minimumf' if n % 2 else 'maximumf'} %u{n}, %y{n} : {ROW}\n"
        for n in range(300)
    )
    source = product_source(("?", 32), (32,), kind="f16").replace("%y =", "%y0 =")
    source = source.replace("return %y", steps + "return %y300")
    assert run("fp4-opt", "--fp4-fuse-epilogues", stdin=source).count("linalg.generic") == 1
    w, x, _ = exact_operands(rng, 8, 32)
    init = np.arange(8, dtype=np.float32) / 4
    y = product(w, x)[0] + init
    for n in range(300):
        y = (np.minimum if n % 2 else np.maximum)(abs(y) - init, y)
    np.testing.assert_array_equal(fp4.compile(source, "cpu").f(w.codes, w.scales, x, init), y)


def nested_calls(depth, calls):
    """Each function calls the next `calls` times, and the last negates."""
    lines = []
    for n in range(depth + 1):
        lines.append(f"func.func {'private' if n else ''} @f{n}(%a0: {ROW}) -> {ROW} {{")
        for k in range(calls):
            op = f"call @f{n + 1}(%a{k}) : ({ROW}) ->" if n < depth else f"arith.negf %a{k} :"
            lines.append(f"%a{k + 1} = {op} {ROW}")
        lines.append(f"return %a{calls} : {ROW} }}")
    return "\n".join(lines)


def test_calls_are_refused_past_their_limits():
    assert fp4.compile(nested_calls(256, 1), "cpu").f0(np.ones(1, np.float32)) == -1
    for depth in 257, 20000:
        with pytest.raises(fp4.CompileError, match="expected calls at most 256 deep"):
            fp4.compile(nested_calls(depth, 1), "cpu")
    with pytest.raises(fp4.CompileError, match="expected at most 262144 ops"):
        fp4.compile(nested_calls(100, 2), "cpu")


def test_chain_of_scalars_is_refused_past_its_limit():
    def compile_chain(length):
        steps = "".join(f"%s{n + 1} = arith.addf %s{n}, %s0 : f32\n" for n in range(length))
        source = f"""func.func @f(%s0: f32) -> tensor<1xf32> {{
          {steps} %y = tensor.splat %s{length} : tensor<1xf32>
          return %y : tensor<1xf32>
        }}"""
        return fp4.compile(source, "cpu").f

    assert compile_chain(1024)(2.0) == 2050
    with pytest.raises(fp4.CompileError, match="at most 1024 views and ops on scalars"):
        compile_chain(1025)


@pytest.mark.parametrize("kind", ["fp4", "f16"])
@pytest.mark.parametrize("is_static", [True, False], ids=["static", "dynamic"])
def test_matrix_above_4_gib(gpu, rng, kind, is_static):
    """Its rows repeat with a prime period, so an offset that wraps finds another one."""
    import torch

    period, repeats, k = 251, 2200, 16384
    w, x, _ = exact_operands(rng, period, k)
    if kind == "fp4":
        x = random_fp4(rng, (k,), "nvfp4", EXACT_SCALES)
    codes, scales = (torch.from_numpy(a).cuda().repeat(repeats, 1) for a in (w.codes, w.scales))
    assert codes.numel() > 1 << 32
    shapes = ((period * repeats, k), (k,)) if is_static else ("??", "?")
    function = fp4.compile(product_source(*shapes, kind=kind), gpu.target).f
    vector = map(gpu.put, (x.codes, x.scales) if kind == "fp4" else (x,))
    y = function(codes, scales, *vector, torch.zeros(len(codes), device="cuda"))
    np.testing.assert_array_equal(gpu.get(y), np.tile(product(w, x)[0], repeats))


def test_matrix_above_4_gib_on_the_cpu(rng):
    """Only the pages of the first and last rows exist; the others read as zeros."""
    w, x, _ = exact_operands(rng, 8, 16384)
    rows = (1 << 19) + 8
    codes, scales = np.zeros((rows, 8192), np.uint8), np.zeros((rows, 1024), np.uint8)
    codes[-8:], scales[-8:] = w.codes, w.scales
    y = fp4.matvec(fp4.BlockScaled(codes, scales, "nvfp4"), x, out_dtype=np.float32)
    np.testing.assert_array_equal(y[-8:], product(w, x)[0])
    assert not y[:-8].any()


def test_process_survives_running_out_of_memory(hardware):
    source = """
    func.func @f(%size: index, %x: tensor<4xf32>) -> tensor<4xf32> {
      %c1 = arith.constant 1 : index
      %empty = tensor.empty(%size) : tensor<?xf32>
      %temporary = linalg.map outs(%empty : tensor<?xf32>) (%out: f32) {
        %index = linalg.index 0 : index
        %integer = arith.index_cast %index : index to i32
        %real = arith.sitofp %integer : i32 to f32
        linalg.yield %real : f32
      }
      %last = arith.subi %size, %c1 : index
      %end = tensor.extract_slice %temporary[%last][1][1] : tensor<?xf32> to tensor<1xf32>
      %c0 = arith.constant 0 : index
      %value = tensor.extract %end[%c0] : tensor<1xf32>
      %addend = tensor.splat %value : tensor<4xf32>
      %y = arith.addf %x, %addend : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    call, x = hardware.compile(source), np.arange(4, dtype=np.float32)
    # More than a GPU's memory, or than a process's addresses.
    with pytest.raises(MemoryError, match="could not allocate"):
        call(1 << (37 if hardware.is_gpu else 46), x)
    np.testing.assert_array_equal(call(1000, x), x + 999)


def count_heap_bytes():
    class Statistics(ctypes.Structure):
        _fields_ = [(f"field{index}", ctypes.c_size_t) for index in range(10)]

    library = ctypes.CDLL(None)
    if not hasattr(library, "mallinfo2"):
        pytest.skip("needs glibc 2.33")
    library.mallinfo2.restype = Statistics
    gc.collect()
    statistics = library.mallinfo2()
    # `hblkhd` and `uordblks`.
    return statistics.field4 + statistics.field7


def count_pool_bytes():
    """In use of this process's default pool on the GPU, from which temporaries come."""
    import torch

    torch.cuda.synchronize()
    cuda, pool, used = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    used_now, used_at_most = 7, 8
    assert cuda.cuDeviceGetDefaultMemPool(ctypes.byref(pool), 0) == 0
    assert cuda.cuMemPoolGetAttribute(pool, used_at_most, ctypes.byref(used)) == 0
    assert used.value > 0, "temporaries come from elsewhere"
    assert cuda.cuMemPoolGetAttribute(pool, used_now, ctypes.byref(used)) == 0
    return used.value


def test_many_calls_leak_nothing(hardware, rng):
    """A leak of the smallest allocation, 32 bytes, would be four times the allowance."""
    calls = 100_000 if hardware.is_gpu or os.environ.get("FP4_FULL_SIZES") else 10_000
    w, x, init = exact_operands(rng, 4, 4096)
    function = compile_split(hardware, 4, 4096)
    arguments = [hardware.put(array) for array in (w.codes, w.scales, x, init)]

    def measure_after(count):
        for _ in range(count):
            y = function(*arguments)
        np.testing.assert_array_equal(hardware.get(y), product(w, x)[0])
        pool = count_pool_bytes() if hardware.is_gpu else 0
        return count_heap_bytes(), pool, len(os.listdir("/proc/self/fd"))

    (heap, *others), (later_heap, *later_others) = measure_after(calls // 10), measure_after(calls)
    assert later_heap - heap < 8 * calls
    assert later_others == others


@pytest.mark.parametrize("atomic", [False, True], ids=["in order", "atomic"])
def test_threads_and_streams_keep_their_workspaces(hardware, rng, atomic):
    if atomic and not hardware.is_gpu:
        pytest.skip("a schedule for GPUs")
    rows, k, calls = (512, 16384, 500) if hardware.is_gpu else (64, 2048, 100)
    # Not yet called, so that the threads also race to load its kernels.
    function = compile_split(hardware, rows, k, atomic)
    problems = [exact_operands(rng, rows, k) for _ in range(8)]

    def work(problem):
        w, x, init = problem
        arguments = [hardware.put(array) for array in (w.codes, w.scales, x, init)]
        if not hardware.is_gpu:
            return np.stack([function(*arguments) for _ in range(calls)])
        import torch

        torch.cuda.current_stream().synchronize()
        streams, results = [torch.cuda.Stream(), torch.cuda.Stream()], []
        for index in range(calls):
            with torch.cuda.stream(streams[index % 2]):
                results.append(function(*arguments))
        for stream in streams:
            stream.synchronize()
        return hardware.get(torch.stack(results))

    with ThreadPoolExecutor(len(problems)) as pool:
        for (w, x, _), found in zip(problems, pool.map(work, problems), strict=True):
            np.testing.assert_array_equal(found, np.tile(product(w, x)[0], (calls, 1)))


def test_fork_waits_for_another_thread_to_leave_the_library():
    """A child that inherited the simulator's lock, or one of LLVM's, would hang."""
    code = """if True:
        import os, signal, threading, fp4, numpy as np
        w = fp4.BlockScaled(np.full((64, 256), 0x22, "u1"), np.full((64, 16), 127, "u1"), "mxfp4")
        use = lambda: fp4.matvec(w, np.ones(512, "f4"), target="sm_90", simulate=True)[0]
        def repeat():
            while True:
                use()
                is_running.set()
        is_running = threading.Event()
        threading.Thread(target=repeat, daemon=True).start()
        for _ in range(10):
            is_running.clear()
            is_running.wait()
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(int(use() != 512))
            assert os.wait()[1] == 0
        os._exit(0)"""
    subprocess.run([sys.executable, "-c", code], check=True)
