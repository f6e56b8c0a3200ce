"""A slice of mutate.py, what it has found, and the ordinary variations of input."""

import ctypes
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys

import fp4
import mutate
import numpy as np
import pytest
from commands import ROOT, find, run
from fp4._core.library import check, library
from sources import product_source

T = "tensor<?xf32>"
COPY = f"func.func @f(%a: {T}) -> {T} {{\n  return %a : {T}\n}}\n"
PRODUCT = product_source((2, 32), (32,))


@pytest.mark.parametrize(
    ("kind", "cases"),
    [
        ("ir", 12),
        ("raise", 12),
        ("schedule", 4),
        ("bytecode", 8),
        ("pass", 10),
        ("npy", 20),
        ("cache", 3),
    ],
)
def test_mutations(tmp_path, kind, cases):
    find("fp4-opt")
    assert mutate.main([kind, f"--cases={cases}", "--seed=ci", f"--output={tmp_path}"]) == 0


def test_mutated_checkpoints(tmp_path):
    assert mutate.main(["checkpoint", "--cases=300", "--seed=ci", f"--output={tmp_path}"]) == 0


@pytest.mark.parametrize(
    "encode",
    [lambda s: s.replace("\n", "\r\n").encode(), lambda s: s.encode("utf-8-sig")],
    ids=["CRLF", "byte-order mark"],
)
def test_text_from_other_editors(tmp_path, encode):
    path = tmp_path / "données d'essai" / "mon modèle.mlir"
    path.parent.mkdir()
    path.write_bytes(encode("// Un modèle (\n" + PRODUCT))
    assert "check passed" in run("fp4-run", path, "--check", "--target=cpu")
    run("fp4-compile", path, "--emit=object", cwd=path.parent)
    assert "fp4_run_f(" in path.with_suffix(".h").read_text()
    assert "fp4.scaled_matvec" in run("fp4-opt", path)


@pytest.fixture
def bytecode(tmp_path):
    run("fp4-opt", "--emit-bytecode", "-o", tmp_path / "in.mlirbc", stdin=PRODUCT)
    return tmp_path / "in.mlirbc"


def test_bytecode(bytecode):
    assert "check passed" in run("fp4-run", bytecode, "--check", "--target=cpu")
    assert "f" in dir(fp4.compile(bytecode.read_bytes(), "cpu"))
    flag = "--mlir-print-debuginfo"
    assert run("fp4-opt", bytecode, flag) == run("fp4-opt", flag, stdin=PRODUCT)


def test_printing_flags_do_not_change_what_bytecode_means(tmp_path):
    source = """func.func @f() -> (i8, tensor<1xi8>) {
      "test.unknown"() : () -> ()
      %one = arith.constant 1 : index
      %t = arith.constant dense<[5, 6, 7]> : tensor<3xi8>
      %r = arith.constant dense_resource<blob> : tensor<1xi8>
      %y = tensor.extract %t[%one] : tensor<3xi8>
      return %y, %r : i8, tensor<1xi8>
    }
    {-# dialect_resources: {builtin: {blob: "0x010000002A"}} #-}"""
    flags, path = ["--allow-unregistered-dialect"], tmp_path / "in.mlirbc"
    run("fp4-opt", *flags, "--emit-bytecode", "-o", path, stdin=source)
    text = run("fp4-opt", *flags, path, "--canonicalize", "--mlir-elide-elementsattrs-if-larger=1")
    assert "arith.constant 6 : i8" in text and '"0x010000002A"' in text


def assert_refused(source, message, folder):
    """By every way in."""
    path = folder / "bad.mlir"
    path.write_bytes(source)
    for command in "fp4-opt", "fp4-compile", "fp4-run":
        assert message in run(command, path, status=1)
    for function in fp4.compile, fp4.tune:
        with pytest.raises(fp4.CompileError, match=message):
            function(source, target="cpu")
    module = ctypes.c_void_p()
    with pytest.raises(fp4.CompileError, match=message):
        check(
            library.fp4_compile(
                source, ctypes.c_size_t(len(source)), None, b"cpu", ctypes.byref(module)
            )
        )


def test_bytecode_that_crashes_its_reader(bytecode, tmp_path):
    """After the producer's name, the first section starts with a count, here of 2^56 dialects."""
    head, _, rest = bytecode.read_bytes().partition(b"\0")
    assert rest[1] & 1, "expected a length of one byte"
    count = b"\0" + struct.pack("<Q", 1 << 56)
    damaged = head + bytes([0, rest[0], rest[1] + 2 * 8]) + count + rest[3:]
    assert_refused(damaged, "expected MLIR bytecode, found a damaged file", tmp_path)


@pytest.mark.parametrize("opening", ["[", "{a = ", "tuple<"])
def test_deep_nesting(opening, tmp_path):
    source = f"\nmodule attributes {{a.b = {opening * 100000}"
    assert_refused(source.encode(), ":2: error: expected brackets at most 256 deep", tmp_path)


def with_attribute(attribute, aliases=""):
    return f"{aliases}\nmodule attributes {{a.b = {attribute}}} {{ {COPY} }}".encode()


def chain_aliases(count, uses):
    lines = (f"#a{n + 1} = [{', '.join([f'#a{n}'] * uses)}]\n" for n in range(count))
    return with_attribute(f"#a{count}", "#a0 = 0\n" + "".join(lines))


CRASHES = {
    "array of index": with_attribute("array<index: 1>"),
    "negations": with_attribute(f"affine_map<(d0) -> ({'- ' * 100000}d0)>"),
    "chain of aliases": chain_aliases(30000, 1),
}


@pytest.mark.parametrize("source", CRASHES.values(), ids=CRASHES)
def test_text_that_crashes_its_parser(source, tmp_path):
    assert_refused(source, "expected valid MLIR, found text on which", tmp_path)


def test_crash_in_our_verifier_shows_its_stack(tmp_path):
    """A library that is loaded first makes the verifier's report of an error crash."""
    if "libMLIR" not in run("ldd", library._name):
        pytest.skip("needs a shared MLIR")
    code = "void _ZN4mlir7OpState11emitOpErrorERKN4llvm5TwineE(void) { __builtin_abort(); }"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "crash.so", stdin=code)
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "crash.so")}
    invalid = PRODUCT.replace("tensor<2xf32>", "tensor<3xf32>")
    script = f"import fp4; fp4.compile({invalid!r}, 'cpu')"
    for command in ["fp4-compile"], [sys.executable, "-c", script]:
        text = run(*command, stdin=invalid, env=environment, status=1)
        assert "a verifier crashes on it" in text and "parser" not in text
        assert "Aborted, with this stack" in text and "crash.so" in text
        if shutil.which("llvm-symbolizer"):
            assert "ScaledMatvecOp" in text
    environment["FP4_PARSE_IN_PROCESS"] = "1"
    run("fp4-compile", stdin=invalid, env=environment, status=-signal.SIGABRT, cwd=tmp_path)


def test_parsing_in_process(bytecode):
    environment = os.environ | {"FP4_PARSE_IN_PROCESS": "1"}
    assert run("fp4-opt", bytecode, env=environment) == run("fp4-opt", stdin=PRODUCT)


def test_aliases_that_double():
    assert "out of time" in run("fp4-opt", stdin=chain_aliases(60, 2).decode(), status=1)


def test_each_part_of_a_split_file_is_screened():
    unclosed = "// expected-error @below {{expected}}\nmodule attributes {a.b = " + "[" * 200 + "?"
    parts = "\n// -----\n".join([unclosed, unclosed, ""])
    flags = "--split-input-file", "--verify-diagnostics"
    assert "func.func @f" in run("fp4-opt", *flags, stdin=parts + COPY)
    text = run("fp4-opt", *flags, stdin=parts + CRASHES["array of index"].decode(), status=1)
    assert "expected valid MLIR" in text
    assert "<stdin>:7: error: expected br" in run(
        "fp4-opt", *flags, stdin=parts + "(" * 257, status=1
    )


@pytest.mark.parametrize("has_helper", [True, False])
def test_host_is_forked_only_without_the_helper(tmp_path, has_helper):
    """The host has no standard input, and does not wait for its children."""
    code = """if True:
        import ctypes, os, signal, sys
        os.close(0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        forks = []
        count = ctypes.CFUNCTYPE(None)(lambda: forks.append(1))
        ctypes.CDLL(None).__register_atfork(count, None, None, None)
        library, module = ctypes.CDLL(sys.argv[1]), ctypes.byref(ctypes.c_void_p())
        for text in map(str.encode, sys.argv[2:]):
            print(library.fp4_compile(text, ctypes.c_size_t(len(text)), None, b"cpu", module))
        print(len(forks))"""
    path = library._name if has_helper else shutil.copy(library._name, tmp_path)
    command = [sys.executable, "-c", code, path, COPY, CRASHES["array of index"]]
    assert subprocess.check_output(command).split() == [b"0", b"2", b"0" if has_helper else b"2"]


def test_brackets_in_comments_and_strings_do_not_nest():
    brackets = "([{<" * 300
    fp4.compile(f'// {brackets}\nmodule attributes {{a.b = "\\"{brackets}"}} {{ {COPY} }}', "cpu")


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2 3), }",
        "{'descr': '<f4', 'fortran_order': Falsetto, 'shape': (6,), }",
        "{'descr': '<f4', 'shape': (6,), }",
        "{'descr': [('shape', '<f4')], 'fortran_order': False, 'shape': (6,), }",
    ],
)
def test_npy_header_is_not_guessed(tmp_path, header):
    path = tmp_path / "a.npy"
    path.write_bytes(
        b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + bytes(24)
    )
    assert "expected a .npy header" in run("fp4-run", f"--input={path}", stdin=COPY, status=1)


def test_gguf_array_longer_than_its_file(tmp_path):
    array, uint8 = 9, 0
    fields = struct.pack("<IQQQ1sIIQ", 3, 0, 1, 1, b"a", array, uint8, 1 << 60)
    (tmp_path / "m.gguf").write_bytes(b"GGUF" + fields)
    with pytest.raises(ValueError, match=f"at most 12 values, found {1 << 60}"):
        fp4.load(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            json.dumps({"quantization_config": {"transform_config": 1}}),
            "groups in transform_config",
        ),
        ("[" * 100000, "expected JSON"),
    ],
    ids=["type", "depth"],
)
def test_damaged_configuration(tmp_path, text, message):
    fp4.save(tmp_path, {"a": fp4.quantize(np.ones((1, 32), np.float32), "mxfp4")})
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        fp4.load(tmp_path)


def test_slice_out_of_bounds():
    source = f"""func.func @f(%a: {T}, %offset: index, %size: index) -> {T} {{
      %y = tensor.extract_slice %a[%offset][%size][2] : {T} to {T}
      return %y : {T}
    }}"""
    function, a = fp4.compile(source, "cpu").f, np.arange(8, dtype=np.float32)
    np.testing.assert_array_equal(function(a, 1, 4), a[1::2])
    assert function(a, 8, 0).size == 0
    for offset, size, overrun in (2, 4, 1), (-3, 2, 3), (1 << 40, 1, (1 << 40) - 7):
        with pytest.raises(ValueError, match=f"tensor.extract_slice to be 0, found {overrun}$"):
            function(a, offset, size)


NAMES = ["*/ int x; /*", "../../up", "a b\\0Ac", "\\22; .entry", "é", "%s%n", "1", "fp4rt_begin"]
NAMES += ["kernels", "fp4_program", "llvm.trap", "a.b", "a-b", "program", "run_1", "fp4_run_1"]


@pytest.mark.parametrize("target", ["cpu", "sm_90", "gfx950"])
def test_names_stay_plain_text(tmp_path, target):
    one = "tensor<1xf32>"
    source = "".join(
        f"""func.func @"{name}"(%a: {one}) -> {one} {{
          %c = arith.constant dense<{index}.0> : {one} loc("{name}")
          %y = arith.addf %a, %c : {one} loc("{name}":1:1)
          return %y : {one}
        }}"""
        for index, name in enumerate(NAMES)
    )
    source = f'module @"*/ ../m" {{ {source} }}'
    run("fp4-compile", f"--target={target}", "--emit=object", stdin=source, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h", "a.o"]
    declared = re.findall(r"^fp4_status (\w+)\(", (tmp_path / "a.h").read_text(), re.MULTILINE)
    assert len(set(declared)) == len(NAMES)
    run(
        "cc",
        "-fsyntax-only",
        "-Werror",
        f"-I{ROOT}/include",
        "-include",
        "a.h",
        "-xc",
        "-",
        stdin="",
        cwd=tmp_path,
    )
    assert not any(
        name in run("fp4-compile", f"--target={target}", stdin=source) for name in NAMES[:2]
    )

    module = fp4.compile(source, target, simulate=target != "cpu")
    for index, name in enumerate(NAMES):
        unescaped = name.replace("\\0A", "\n").replace("\\22", '"')
        assert module[unescaped](np.zeros(1, np.float32)) == index
