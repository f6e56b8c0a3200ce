"""CPUs other than this one: `cpu:NAME`, and `FP4_CPU`."""

import os
import platform
import re
import sys

import arithmetic
import fp4
import numpy as np
import pytest
from commands import run
from devices import LEVELS, Device, cpu_flags
from reference import FORMATS, VECTORS, assert_within_bound, product, random_fp4, random_vector
from sources import product_source

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 CPU")
SOURCE = product_source((8, 128), (128,), "nvfp4", "f32")


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("target", LEVELS)
def test_ragged_products(rng, target, kind):
    device, format = Device(target), FORMATS[kind in ("bf16", "f32")]
    w = random_fp4(rng, (37, 416), format)
    for count in 1, 3, 7, 100:
        x = random_vector(rng, (count, 416), format, kind)
        assert_within_bound(device.matvec(w, x), *product(w, x))


@pytest.mark.parametrize(("format", "kind"), [("nvfp4", "bf16"), ("mxfp4", "fp4")])
@pytest.mark.parametrize("target", LEVELS)
def test_panels_for_every_count_of_vectors(rng, target, format, kind):
    """Each count leaves other register tiles. A vector's bits are the same in all of them."""
    schedule = (
        "atom = <simd_outer, lanes = 1 x 1>, vectors = 24, rows = 128, step_rows = 64, step_k = 128"
    )
    function = Device(target).compile(product_source("??", "??", format, kind, schedule))
    w, firsts = random_fp4(rng, (150, 288), format), []
    for count in range(1, 27):
        x = random_vector(np.random.default_rng(0), (count, 288), format, kind)
        y = function(w, x, np.zeros((count, 150), np.float32))
        assert_within_bound(y, *product(w, x))
        firsts += [y[0]]
    if kind != "fp4":
        np.testing.assert_array_equal(firsts[1:], firsts[:-1])


def test_the_tallest_default_panels(rng):
    """They fill the stack, so that two matrices must take shorter ones."""
    w, up = (random_fp4(rng, (2100, 160), "nvfp4") for _ in range(2))
    x = random_vector(rng, (301, 160), "nvfp4", "f32")
    device = Device("cpu")
    plain = device.matvec(w, x)
    assert_within_bound(plain, *product(w, x))
    gated = fp4.matvec(device.put(w), x, up=device.put(up), activation="relu")
    np.testing.assert_array_equal(gated, np.maximum(plain, 0) * device.matvec(up, x))


@pytest.fixture(scope="module")
def everything():
    """Every op in kernels and in launching code, and products under every kind of mask."""
    sources = [
        write(element, arithmetic.cases(element))
        for element in [*arithmetic.FLOATS, "i8", "i64"]
        for write in (arithmetic.kernel_source, arithmetic.launcher_source)
    ]
    sources += [product_source(("?", "?"), ("?", "?"), "nvfp4", kind) for kind in ("f16", "bf16")]
    sources += [product_source((5, 96), (3, 96), "mxfp4", kind) for kind in ("fp4", "bf16")]
    for atom in "integer_dot", "half_dot", "float_dot":
        schedule = f"atom = <{atom}, lanes = 1 x 1>, rows = 1, step_rows = 1, step_k = 32"
        sources += [product_source((2, 64), (64,), "nvfp4", "fp4", schedule)]
    sources += [
        f"""func.func @f(%x: tensor<?x32x{element}>, %g: f32) -> tensor<?x32x{element}> {{
          %q, %s = fp4.quantize %x global_scale(%g)
              : tensor<?x32x{element}> to tensor<?x32xf4E2M1FN>, tensor<?x2xf8E4M3FN>
          %y = fp4.dequantize %q, %s
              : tensor<?x32xf4E2M1FN>, tensor<?x2xf8E4M3FN> to tensor<?x32x{element}>
          return %y : tensor<?x32x{element}>
        }}"""
        for element in ("f16", "bf16")
    ]
    return "".join(source.replace("@f(", f"@f{n}(") for n, source in enumerate(sources))


@pytest.mark.parametrize("target", ["cpu:x86-64", *LEVELS, "cpu:neoverse-n1"])
def test_objects_need_only_the_runtime_and_libc(tmp_path, everything, target):
    path = tmp_path / "all.o"
    run("fp4-compile", f"--target={target}", "--emit=object", "-o", path, stdin=everything)
    needed = set(run("nm", "--undefined-only", "--format=just-symbols", path).split())
    assert "fp4rt_launch" in needed
    assert {name for name in needed if not name.startswith("fp4rt_")} <= {"memcpy", "memset"}


@needs_x86
@pytest.mark.parametrize(("level", "widest"), [("v2", "xmm"), ("v3", "ymm"), ("v4", "zmm")])
def test_each_level_uses_its_own_registers(level, widest):
    environment = os.environ | {"FP4_CPU": f"x86-64-{level}"}
    named = run("fp4-compile", f"--target=cpu:x86-64-{level}", "--emit=asm", stdin=SOURCE)
    assert max(re.findall("[xyz]mm", named)) == widest
    assert run("fp4-compile", "--emit=asm", stdin=SOURCE, env=environment) == named


@needs_x86
@pytest.mark.parametrize(("name", "message"), [("bdver2", "without .*xop"), ("neoverse-v2", "x86")])
def test_code_that_this_cpu_lacks_is_an_error(name, message):
    if "xop" in cpu_flags():
        pytest.skip("needs a CPU without XOP")
    w = fp4.quantize(np.ones((8, 128), np.float32), "nvfp4")
    with pytest.raises(RuntimeError, match=message):
        fp4.matvec(w, np.ones(128, np.float32), target=f"cpu:{name}")


@needs_x86
@pytest.mark.parametrize("kind", ["f32", "f16"])
def test_the_simulator_runs_on_the_oldest_cpu(kind):
    source = product_source((8, 128), (128,), "mxfp4", kind)
    flags, environment = ("--check", "--target=sm_90", "--simulate"), {"FP4_CPU": "x86-64"}
    assert "check passed" in run("fp4-run", *flags, stdin=source, env=os.environ | environment)


@pytest.mark.parametrize(
    ("target", "parameters", "message"),
    [
        ("cpu", "step_k = 256", "expected step_k = 128, prefetch = 0"),
        ("cpu", "step_k = 128, prefetch = 1", "found 128, 1 and false"),
        ("cpu", "step_k = 128, vectors = 256", "at most 262144 bytes"),
        ("sm_90", "step_k = 128", "expected an atom of 32 lanes"),
    ],
)
def test_impossible_panels(target, parameters, message):
    schedule = f"atom = <simd_outer, lanes = 1 x 1>, rows = 128, step_rows = 128, {parameters}"
    source = product_source("??", "??", "nvfp4", "f32", schedule)
    assert message in run("fp4-compile", f"--target={target}", stdin=source, status=1)


def test_unknown_names_are_errors():
    with pytest.raises(ValueError, match="found 'cpu:pentium'"):
        fp4.compile(SOURCE, "cpu:pentium")
    environment = os.environ | {"FP4_CPU": "avx2"}
    assert "found 'avx2'" in run("fp4-compile", stdin=SOURCE, status=1, env=environment)


@needs_x86
def test_the_cache_tells_levels_apart(tmp_path):
    script = "import fp4, numpy; fp4.quantize(numpy.ones((1, 32), 'f'), 'mxfp4')"
    counts = []
    for level in "x86-64", "x86-64-v2", "x86-64":
        environment = os.environ | {"FP4_CPU": level, "FP4_CACHE_DIR": str(tmp_path)}
        run(sys.executable, "-c", script, env=environment)
        counts += [sum(path.is_file() for path in tmp_path.rglob("*"))]
    assert counts[0] < counts[1] == counts[2]
