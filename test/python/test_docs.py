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
    assert "check passed" in run("fp4-run", "--check", stdin=code)
