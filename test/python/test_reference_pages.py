"""The examples in the reference that is generated from the ops' and passes' definitions."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from commands import BUILD, find, run
from test_embedding import read_cache

PUBLIC_OPS = {
    *("scaled_matvec", "quantize", "dequantize"),
    *("swizzle", "unswizzle", "from_bytes", "to_bytes"),
}


def read_examples(page):
    path = BUILD / "docs" / page
    if not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("needs a build")
    return re.findall(r"```mlir\n(.*?)```", path.read_text(), re.DOTALL)


def verify(snippet):
    """Defines each free value with the type that the parser says its use needs."""
    names = set(re.findall(r"%\w+", snippet))
    defined = re.findall(r"%\w+", " ".join(re.findall(r"^\s*(%[^=\n]*)=", snippet, re.MULTILINE)))
    defined += re.findall(r"scf.forall \((%\w+)\)", snippet)
    types = dict.fromkeys(sorted(names - set(defined)), "none")
    while True:
        arguments = ", ".join(f"{name}: {type}" for name, type in types.items())
        source = f"func.func @f({arguments}) {{\n{snippet}\nreturn\n}}"
        result = subprocess.run([find("fp4-opt")], input=source, capture_output=True, text=True)
        wanted = re.search(r"value '(%\w+)' expects .* uses: '(.*)' vs 'none'", result.stderr)
        if not wanted:
            assert result.returncode == 0, result.stderr
            return result.stdout
        types[wanted[1]] = wanted[2]


@pytest.mark.parametrize("page", ["dialect.md", "internal-ops.md"])
def test_each_op_has_an_example(page):
    printed = "".join(
        verify(f"arith.constant {{a = {code}}} 0 : i1" if code.startswith("#") else code)
        for code in read_examples(page)
    )
    ops = re.findall(r"^#+ `fp4\.(\w+)`", (BUILD / "docs" / page).read_text(), re.MULTILINE)
    assert [op for op in ops if f"fp4.{op}" not in printed] == []
    assert (set(ops) == PUBLIC_OPS) if page == "dialect.md" else set(ops).isdisjoint(PUBLIC_OPS)


def test_passes(tmp_path):
    examples = read_examples("rewrites.md") + read_examples("passes-partition.md")
    assert len(examples) >= 3
    file_check = Path(read_cache("FP4_LIT")).with_name("FileCheck")
    for code in examples:
        (tmp_path / "checks").write_text(code)
        text = run(*shlex.split(re.search(r"// RUN: (.*)", code)[1]), stdin=code)
        run(
            str(file_check) if file_check.exists() else "FileCheck", tmp_path / "checks", stdin=text
        )
