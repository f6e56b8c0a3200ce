"""The examples in the manual work."""

import re

import pytest
from commands import ROOT, run


def examples(language):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return [
        pytest.param(code, id=page.name)
        for page in pages
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_python(code):
    """Each holds its own assertions."""
    if "import torch" in code:
        pytest.importorskip("torch")
    exec(code, {})


@pytest.mark.parametrize("code", examples("mlir"))
def test_mlir(code):
    flags = ["--target=sm_90a", "--simulate"] if "wgmma" in code else []
    assert "check passed" in run("fp4-run", "--check", *flags, stdin=code)


@pytest.mark.parametrize(("part", "target"), [(0, "sm_90"), (1, "sm_90a")])
def test_walkthrough_quotes_real_ir(part, target):
    page = (ROOT / "docs/walkthrough.md").read_text().split("\n## Many vectors")[part]
    source = re.search(r"```mlir\n(.*?)```", page, re.DOTALL)[1]
    steps = re.findall(r"^##+ \d+\. `(.*?)`.*?```text\n(.*?)```", page, re.DOTALL | re.MULTILINE)
    flags = []
    for step, quote in steps:
        flags += step.split()
        lowered = run("fp4-opt", *flags, stdin=source)
        # Only constants keep their names.
        rest, quote = (re.sub(r"%(?!c\d)[\w#]+", "%", text) for text in (lowered, quote))
        rest = re.sub(r" +", " ", rest)
        for piece in filter(None, map(str.strip, re.split(r"\.\.\.|\n", quote))):
            assert piece in rest, f"after {step}"
            rest = rest[rest.index(piece) + len(piece) :]
    assert lowered == run("fp4-opt", f"--fp4-pipeline=target={target}", stdin=source)
