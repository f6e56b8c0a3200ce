"""fp4-compile and fp4-run."""

import os
import subprocess

import ml_dtypes
import numpy as np
import pytest
from commands import BUILD, ROOT, find, run
from devices import compute_capability
from reference import assert_within_bound, product, random_fp4
from sources import product_source
from test_functions import T, function

SOURCE = product_source((24, 64), ("?", 64), "mxfp4", "bf16")


@pytest.fixture
def files(tmp_path, rng):
    """Flags for SOURCE's inputs, and the reference's result."""
    w, x = (
        random_fp4(rng, (24, 64), "mxfp4"),
        rng.standard_normal((3, 64)).astype(ml_dtypes.bfloat16),
    )
    arrays = {
        "a": np.asfortranarray(w.codes),
        "sa": w.scales,
        "x": x.view(np.uint16).astype(">u2"),
        "init": np.zeros((3, 24), np.float32),
    }
    for index, (name, array) in enumerate(arrays.items()):
        with open(tmp_path / f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version=(index % 3 + 1, 0))
    return [f"--input={tmp_path}/{name}.npy" for name in arrays], product(w, x)


def test_run_on_files(device, files, tmp_path):
    flags, expected = files
    output = tmp_path / "résultat y.npy"
    text = run("fp4-run", *device.flags, *flags, f"--output={output}", stdin=SOURCE)
    assert f"running @f for {device.target} on" in text
    assert_within_bound(np.load(output), *expected)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((24, 64), np.uint8), "shape (24, 32) (two FP4 elements a byte), found (24, 64)"),
        (np.zeros((24, 32), np.float32), "expected dtype uint8 ('u1') for f4E2M1FN, found 'f4'"),
    ],
)
def test_wrong_input(files, tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    assert message in run("fp4-run", *files[0], stdin=SOURCE, status=1)


def test_damaged_input(files, tmp_path):
    path = tmp_path / "sa.npy"
    whole = path.read_bytes()
    for size in 0, 7, 11, 40, 127, len(whole) - 1:
        path.write_bytes(whole[:size])
        assert "sa.npy': expected" in run("fp4-run", *files[0], stdin=SOURCE, status=1)


def test_inputs_that_disagree(files, tmp_path):
    np.save(tmp_path / "init.npy", np.zeros((2, 24), np.float32))
    assert "(N) to be 3, found 2" in run("fp4-run", *files[0], stdin=SOURCE, status=1)


@pytest.mark.parametrize(
    ("arguments", "source", "message"),
    [
        (["fp4-run"], SOURCE, "expected 4 --input files, found 0"),
        (["fp4-run", "--check"], SOURCE + SOURCE.replace("@f", "@g"), "one of f, g; found none"),
        (["fp4-run", "missing.mlir"], None, "'missing.mlir': No such file"),
        (["fp4-run", "--check"], "func.func @", "<stdin>:1:12: error:"),
        (["fp4-compile", "--target=h100"], SOURCE, "unknown target: expected one of cpu"),
        (["fp4-compile", "--emit=pdf"], SOURCE, "Cannot find option named 'pdf'"),
        (["fp4-compile", "-o", "/no/such/folder/a.s"], SOURCE, "No such file"),
    ],
)
def test_bad_usage(arguments, source, message):
    assert message in run(*arguments, stdin=source, status=1)


def test_absent_device():
    target = "sm_100a" if compute_capability() == (12, 1) else "sm_121a"
    text = run("fp4-run", "--check", f"--target={target}", stdin=SOURCE, status=1)
    assert ("a device that runs" if compute_capability() else "NVIDIA driver") in text


def test_check_and_benchmark(hardware):
    body = f"""%y = PRODUCT(%init)
      %t = math.tanh %y : {T}
      %e = tensor.splat %g : {T}
      %p = arith.mulf %t, %e : {T}
      %c = arith.cmpf ogt, %p, %zero : {T}
      %s = arith.select %c, %p, %y : tensor<40xi1>, {T}
      %z = arith.truncf %s : {T} to tensor<40xbf16>
      return %z : tensor<40xbf16>"""
    source = function(body, f", %init: {T}, %g: f32", "tensor<40xbf16>")
    flags = ["--check", *hardware.flags]
    assert "check passed: 40 values" in run("fp4-run", *flags, stdin=source)
    text = run("fp4-run", *flags, "--benchmark", stdin=product_source("???", "???"))
    assert "check passed: 402 values" in text
    assert "us a call" in text


def test_check_can_fail(tmp_path):
    """Scaled elements overflow f32 here, so the kernel departs from float64."""
    arrays = np.full((1, 16), 0x77, np.uint8), np.full((1, 1), 254, np.uint8)
    arrays += np.full(32, 2.0**-100, np.float32), np.zeros(1, np.float32)
    for index, array in enumerate(arrays):
        np.save(tmp_path / f"{index}.npy", array)
    flags = [f"--input={tmp_path}/{index}.npy" for index in range(4)]
    source = product_source((1, 32), (32,), "mxfp4", "f32")
    text = run("fp4-run", "--check", "--target=cpu", *flags, stdin=source, status=1)
    assert "check failed: expected result 0 at (0,) between" in text


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_object_links_into_a_c_program(tmp_path, target):
    runtime = BUILD / "lib" / "libFP4Runtime.a"
    if not runtime.exists():
        pytest.skip("needs the build's runtime library")
    source = product_source((2, 16), (16,), kind="f32")
    run("fp4-compile", f"--target={target}", "--emit=object", "-o", tmp_path / "f.o", stdin=source)
    (tmp_path / "main.c").write_text("""
        #include "f.h"
        #include <stdio.h>
        int main(void) {
          unsigned char codes[16] = {[0] = 0x21, [15] = 0xF0}, scales[2] = {0x38, 0x40};
          float x[16] = {1, 10, [15] = 100}, init[2] = {0, 1}, y[2];
          fp4_buffer buffers[] = {{codes, 2, {2, 8}, {8, 1}}, {scales, 2, {2, 1}, {1, 1}},
                                  {x, 1, {16}, {1}}, {init, 1, {2}, {1}}, {y, 1, {2}, {1}}};
          fp4_call_options options = {.device = 99};
          if (fp4_run_f(buffers, &options) != FP4_SUCCESS)
            return puts(fp4_last_error()) < 0;
          return printf("%g %g", y[0], y[1]) < 0;
        }""")
    command = [find("cc"), "main.c", "f.o", runtime, f"-I{ROOT}/include", "-lstdc++", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    text = subprocess.check_output(tmp_path / "main", text=True)
    if target == "cpu":
        assert text == "10.5 -1199"
    else:
        assert "NVIDIA driver" in text or "found 99" in text


@pytest.mark.parametrize(
    ("command", "flag", "start"),
    [
        (["fp4-opt"], "-o", b"module"),
        (["fp4-compile", "--emit=abi"], "-o", b"{"),
        (["fp4-run", "--check", "--target=cpu"], "--output", b"\x93NUMPY"),
        (["fp4-tune", "--budget=0.01", "--target=cpu"], "-o", b"module"),
    ],
    ids=["opt", "compile", "run", "tune"],
)
def test_output_goes_through_a_link_or_a_fifo(tmp_path, command, flag, start):
    file, link, fifo = (tmp_path / name for name in ("file", "link", "fifo"))
    file.write_bytes(bytes(1 << 16))
    link.symlink_to(file)
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in link, fifo:
            run(*command, flag, path, stdin=product_source((2, 32), (32,)))
        assert reader.read().startswith(start)
    assert link.is_symlink() and fifo.is_fifo()
    assert file.read_bytes().startswith(start) and file.stat().st_size < 1 << 16
