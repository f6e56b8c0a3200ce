"""IR survives bytecode, keeps its locations, and is understood by the language server."""

import json
import re
import subprocess

import pytest
from commands import ROOT, find, run

STORED = ROOT / "test/Dialect/Inputs"


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        (STORED / "version-1.txt", []),
        (STORED / "version-1.txt", ["--fp4-kernel-pipeline=target=sm_90"]),
        (ROOT / "examples/mlp.mlir", ["--fp4-kernel-pipeline=target=gfx950"]),
    ],
    ids=["tensors", "NVIDIA lanes", "AMD lanes"],
)
@pytest.mark.parametrize("form", ["--emit-bytecode", "--mlir-print-op-generic"])
def test_round_trip(source, passes, form, tmp_path):
    text = run("fp4-opt", source, *passes)
    run("fp4-opt", form, "-o", tmp_path / "ir", stdin=text)
    assert run("fp4-opt", tmp_path / "ir") == run("fp4-opt", stdin=text)


def test_version_1_still_opens():
    """Neither file may ever be written again: they stand for what users have stored."""
    assert run("fp4-opt", STORED / "version-1.mlirbc") == run("fp4-opt", STORED / "version-1.txt")
    assert ".entry" in run("fp4-compile", STORED / "version-1.mlirbc", "--target=sm_90")


def test_newer_version_is_refused(tmp_path):
    # The version's section: its kind 7, then a length of 1 and the number 1, as varints.
    stored, version = (STORED / "version-1.mlirbc").read_bytes(), b"\x07\x03\x03"
    assert stored.index(version) < 64
    (tmp_path / "ir").write_bytes(stored.replace(version, b"\x07\x03\xc7", 1))
    text = run("fp4-compile", tmp_path / "ir", status=1)
    assert "expected the fp4 dialect of version 1 or older, found 99" in text


@pytest.mark.parametrize(
    ("target", "product", "rounding"),
    [
        ("cpu", "llvm.intr.fmuladd", "llvm.bitcast.* to f16"),
        ("sm_90", "nvvm.(dot|mma)", "llvm.fptrunc.* to f16"),
        ("gfx950", "llvm.intr.fma", "llvm.fptrunc.* to f16"),
    ],
)
def test_locations_reach_the_kernels(target, product, rounding):
    flags = "--mlir-print-debuginfo", "--mlir-print-local-scope"
    text = run("fp4-opt", ROOT / "examples/gemv.mlir", f"--fp4-pipeline=target={target}", *flags)

    def lines_of(op):
        found = [line for line in text.splitlines() if re.search(op, line)]
        assert found
        return {tuple(re.findall(r'gemv.mlir":(\d+)', line)) for line in found}

    assert lines_of(product) == {("5",)}
    assert lines_of(rounding) == {("9",)}
    assert () not in lines_of(r"llvm\.(load|store|call) ")


def test_language_server():
    source = (ROOT / "examples/gemv.mlir").read_text().replace("7168x1024", "7168x512")
    document = {"uri": "test:///a.mlir", "languageId": "mlir", "version": 1, "text": source}
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    replies = subprocess.check_output(find("fp4-lsp-server"), input=stream.encode()).decode()
    assert "publishDiagnostics" in replies
    assert "expected dimension 1 of matrix scales to be 1024" in replies
