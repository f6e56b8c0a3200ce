"""The examples, built from an installed prefix outside the source and build trees."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from commands import BUILD, ROOT, find, run
from devices import Device

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/CMakeLists.txt"))


def read_cache(name):
    lines = (BUILD / "CMakeCache.txt").read_text().splitlines()
    return next(line.partition("=")[2] for line in lines if line.startswith(f"{name}:"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("needs a build to install")
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    # An installation can be moved.
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def build_example(source, folder, *options):
    shutil.copytree(ROOT / source, folder / "source")
    names = "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CMAKE_EXE_LINKER_FLAGS"
    options += tuple(f"-D{name}={read_cache(name)}" for name in names)
    build = folder / "build"
    run("cmake", "-GNinja", "-S", folder / "source", "-B", build, *options)
    run("cmake", "--build", build, "--parallel", min(os.cpu_count(), 8))
    return build


def build_and_test(source, folder, *options):
    build = build_example(source, folder, *options)
    run("ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error")
    return build


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, prefix, tmp_path):
    build = build_and_test(f"examples/{name}", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert str(ROOT) not in (build / "build.ninja").read_text().replace(str(ROOT / ".venv"), "")
    if name == "ahead-of-time":
        assert "llvm" not in run("nm", "-C", build / "linear") + run("ldd", build / "linear")


def test_upstream_host_on_a_gpu(prefix, tmp_path):
    """It is built wherever there is a toolkit."""
    toolkit = Path(find("nvcc")).resolve().parents[1]
    options = f"-DCMAKE_PREFIX_PATH={prefix}", "-DFP4_TARGET=sm_90", f"-DCUDAToolkit_ROOT={toolkit}"
    build = build_example("examples/upstream-host", tmp_path, *options)
    Device("sm_90")
    assert "256 values are right" in run("env", build / "model")


def read_commands(page):
    text = (ROOT / f"docs/{page}.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    return [pytest.param(block, id=f"{page} {number}") for number, block in enumerate(blocks)]


@pytest.mark.parametrize("commands", [*read_commands("embedding"), *read_commands("raising")])
def test_documented_commands(commands, prefix, tmp_path):
    """In a folder that looks like the checkout, with fp4 installed in `~/opt/fp4`."""
    for word in "aarch64-linux-gnu-g++", "qemu-aarch64":
        if "aarch64.cmake" in commands:
            find(word)
    for package in re.findall(r"(?:needs|and) (jax|torch)\b", commands):
        pytest.importorskip({"jax": "iree.compiler", "torch": "torch_mlir"}[package])
    for name in "CMakeLists.txt", "cmake", "examples", "include", "lib":
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)
    if "cmake --install" not in commands:
        (tmp_path / "opt").mkdir()
        (tmp_path / "opt/fp4").symlink_to(prefix)
    tools = Path(read_cache("MLIR_DIR")).parents[2] / "bin"
    path = prefix / "bin", tools, Path(sys.executable).parent, os.environ["PATH"]
    settings = {"HOME": str(tmp_path), "PATH": os.pathsep.join(map(str, path))}
    run("bash", "-eo", "pipefail", "-c", commands, cwd=tmp_path, env=os.environ | settings)
    shutil.rmtree(tmp_path)


def test_beside_other_llvms(prefix, tmp_path):
    """Preloaded, so that their symbols come first."""
    build = build_and_test("examples/c-api", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    ours = Path(read_cache("MLIR_DIR")).parents[1]
    found = [*ours.glob("libMLIR.so"), *Path("/usr/lib").glob("llvm-*/lib/libLLVM*.so*")]
    others = {path.resolve() for path in found if path.exists()}
    if not others:
        pytest.skip("needs a shared LLVM")
    for library in others:
        text = run("env", f"LD_PRELOAD={library}", build / "jit", library)
        assert text == "every thread's sums are exact\n"


def assert_no_gpu_dialects(program):
    symbols = run("nm", "-C", "--defined-only", program)
    assert "mlir::fp4::populateRaisePatterns" in symbols
    assert "mlir::fp4::populateDecomposePatterns" in symbols
    for dialect in "gpu::GPU", "NVVM::NVVM", "ROCDL::ROCDL", "LLVM::LLVM":
        assert f"mlir::{dialect}Dialect::" not in symbols


def test_static_mlir_and_its_c_api(prefix, tmp_path):
    build = build_and_test("test/package", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert_no_gpu_dialects(build / "dialect")
    shutil.rmtree(build)


def test_add_subdirectory(tmp_path):
    options = f"-DFP4_SOURCE={ROOT}", f"-DMLIR_DIR={read_cache('MLIR_DIR')}"
    build = build_and_test("test/package", tmp_path, *options)
    assert_no_gpu_dialects(build / "dialect")
    shutil.rmtree(build)
