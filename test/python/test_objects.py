"""Objects with several targets, with prefixes, and for another architecture."""

import os
import re

import pytest
from commands import BUILD, ROOT, run
from sources import product_source

SOURCE = product_source((8, 64), (64,), "mxfp4", "f32")
MAIN = """
#include <stdio.h>
#include "one.h"
#include "two.h"

int main(void) {
  static float memory[5][64];
  fp4_buffer buffers[] = {{memory[0], 2, {8, 32}, {32, 1}}, {memory[1], 2, {8, 2}, {2, 1}},
                          {memory[2], 1, {64}, {1}}, {memory[3], 1, {8}, {1}},
                          {memory[4], 1, {8}, {1}}};
  fp4_call_options query = {NULL, 0, FP4_QUERY_RESULTS};
  printf("query: %d\\n", two_fp4_run_f(buffers, &query));
  printf("one: %s\\n", one_fp4_run_f(buffers, NULL) ? fp4_last_error() : "ran");
  printf("two: %s\\n", two_fp4_run_f(buffers, NULL) ? fp4_last_error() : "ran");
}
"""


def link_two(folder, targets):
    for name, target in ("one", "cpu"), ("two", targets):
        flags = f"--target={target}", f"--symbol-prefix={name}_", "--emit=object"
        run("fp4-compile", *flags, "-o", folder / f"{name}.o", stdin=SOURCE)
    (folder / "main.c").write_text(MAIN)
    libraries = BUILD / "lib/libFP4Runtime.a", "-lstdc++", "-lm"
    run("cc", "main.c", "one.o", "two.o", f"-I{ROOT}/include", *libraries, cwd=folder)
    return folder / "a.out"


@pytest.mark.parametrize(
    ("targets", "outcome"),
    [
        ("gfx942,gfx950", "two: could not run a kernel for gfx950"),
        ("gfx950,sm_121a,gfx942", "two: could not run a kernel for gfx950"),
        ("gfx942,sm_121a", "two: expected a GPU that runs one of gfx942, sm_121a; found Stand-in"),
    ],
)
def test_a_call_takes_its_device_s_target(targets, outcome, tmp_path):
    """The stand-in is a gfx950 that refuses to launch, so the error names the choice."""
    stand_in = ROOT / "test/drivers/stand_in_hip.cpp", "-o", tmp_path / "libamdhip64.so.7"
    run("c++", "-std=c++17", "-shared", "-fPIC", f"-I{ROOT}/lib", *stand_in)
    settings = {"LD_LIBRARY_PATH": str(tmp_path), "STAND_IN_FAILS": "hipModuleLaunchKernel"}
    text = run("env", link_two(tmp_path, targets), env=os.environ | settings)
    assert "query: 0\n" in text and "one: ran\n" in text and outcome in text


def test_a_cpu_beside_gpus_is_their_host(tmp_path):
    flags = "--target=sm_90", "--target=sm_121a", "--target=cpu:neoverse-v2", "--emit=object"
    run("fp4-compile", *flags, "-o", tmp_path / "f.o", stdin=SOURCE)
    code = (tmp_path / "f.o").read_bytes()
    aarch64 = 183
    assert code[18] == aarch64
    assert sorted(re.findall(rb"\.target (\w+)", code)) == [b"sm_121a", b"sm_90"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fp4-compile --target=sm_90 --target=sm_80", "only --emit=object takes several"),
        ("fp4-compile --target=sm_90,sm_90 --emit=object", "found sm_90 twice"),
        ("fp4-compile --target=cpu,cpu:znver4 --emit=object", "expected one CPU"),
        ("fp4-compile --emit=asm --emit=llvm", "expected --emit once, found it 2 times"),
        ("fp4-compile -o a -o b", "expected -o once"),
        ("fp4-compile --emit=object --symbol-prefix=a.b", "the start of a C identifier"),
        ("fp4-run --check --target=cpu --target=sm_90", "expected --target once"),
    ],
)
def test_flags_that_disagree(command, message, tmp_path):
    assert message in run(*command.split(), stdin=SOURCE, status=1, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
