"""The runtime's use of the vendors' drivers, against their headers and a stand-in."""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import pytest
from commands import ROOT, find, run
from sources import product_source

SOURCES = ROOT / "test/drivers"


def find_headers(header, *folders):
    """Triton, which PyTorch installs, carries both vendors' headers."""
    triton = importlib.util.find_spec("triton")
    carried = Path(triton.origin).parent.glob("backends/*/include") if triton else []
    found = [folder for folder in (*map(Path, folders), *carried) if (folder / header).exists()]
    return found[0] if found else pytest.skip(f"needs {header}")


@pytest.mark.parametrize(
    ("vendor", "header", "folder"),
    [
        ("CUDA", "cuda.h", "/usr/local/cuda/include"),
        ("HIP", "hip/hip_runtime_api.h", "/opt/rocm/include"),
    ],
)
def test_declarations_match_the_headers(vendor, header, folder):
    flags = [f"-DFP4_CHECK_{vendor}", "-isystem", find_headers(header, folder), f"-I{ROOT}/lib"]
    run("c++", "-std=c++17", "-fsyntax-only", *flags, SOURCES / "declarations.cpp")


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Runs fp4-run on a HIP that logs its calls, and fails the one named."""
    folder = tmp_path_factory.mktemp("hip")
    command = [
        find("c++"),
        "-std=c++17",
        "-shared",
        "-fPIC",
        f"-I{ROOT}/lib",
        SOURCES / "stand_in_hip.cpp",
    ]
    subprocess.run([*command, "-o", folder / "libamdhip64.so.7"], check=True)

    def call(*flags, fails="", lacks="", status=0):
        source = product_source((6, 65536), (65536,), "mxfp4")
        environment = os.environ | {
            "LD_LIBRARY_PATH": str(folder),
            "STAND_IN_FAILS": fails,
            "STAND_IN_LACKS": lacks,
        }
        return run("fp4-run", "--benchmark", *flags, stdin=source, env=environment, status=status)

    return call


def test_hip_calls(stand_in):
    log = stand_in("--target=hip:0")
    assert "for gfx950 on Stand-in" in log
    assert "hipInit alone" in log
    assert log.count("hipModuleLoadData ELF") == log.count("hipModuleUnload") == 1
    # The product is split, so each call has a workspace and two kernels, all on one stream.
    for stream in "default", "created":
        calls = re.findall(rf"^(.*) {stream}$", log, re.MULTILINE)
        assert "hipMallocAsync, launch fp4_f, launch fp4_f_2, hipFreeAsync" in ", ".join(calls)
    assert log.count("hipMallocAsync") == log.count("hipFreeAsync")
    # The thread's device is 1, and is put back.
    assert log.count("hipSetDevice 0") == log.count("hipSetDevice 1") > 0


def test_the_named_device_runs(stand_in):
    """It is the thread's own, so nothing has to switch devices."""
    log = stand_in("--target=hip:1")
    assert "launch fp4_f" in log and "hipSetDevice" not in log


def test_device_without_memory_pools(stand_in):
    calls = re.findall(r"^(\w+)", stand_in("--target=hip:0", lacks="hipMallocAsync"), re.MULTILINE)
    assert calls.count("hipMallocAsync") == 1 and "hipFreeAsync" not in calls
    # A workspace is freed only when its kernels have run.
    assert calls.count("hipMalloc") == " ".join(calls).count("hipStreamSynchronize hipFree") > 0
    assert "launch" in calls


@pytest.mark.parametrize(
    ("fails", "message"),
    [
        ("hipInit", "the HIP runtime did not start: stand-in failure (error 2)"),
        ("hipSetDevice", "could not use the device"),
        ("hipMallocAsync", "could not allocate device memory"),
        ("hipMemcpy", "could not copy memory"),
        ("hipModuleLoadData", "could not run a kernel for gfx950 on Stand-in"),
        ("hipModuleGetFunction", "could not run a kernel for gfx950 on Stand-in"),
        ("hipModuleLaunchKernel", "could not run a kernel for gfx950 on Stand-in"),
        ("hipDeviceSynchronize", "could not finish the kernels"),
        ("hipStreamEndCapture", "could not capture a graph"),
        ("hipGraphLaunch", "could not replay a graph"),
    ],
)
def test_hip_errors(stand_in, fails, message):
    assert message in stand_in("--target=gfx950", fails=fails, status=1)


def test_hip_device_of_another_chip(stand_in):
    assert "a device that runs gfx942, found Stand-in" in stand_in("--target=gfx942", status=1)
