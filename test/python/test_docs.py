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


def assert_quotes(lowered, quote, step):
    # Only constants keep their names.
    rest, quote = (re.sub(r"%(?!c\d)[\w#]+", "%", text) for text in (lowered, quote))
    rest = re.sub(r" +", " ", rest)
    for piece in filter(None, map(str.strip, re.split(r"\.\.\.|\n", quote))):
        assert piece in rest, f"after {step}"
        rest = rest[rest.index(piece) + len(piece) :]


@pytest.mark.parametrize(("part", "target"), [(0, "sm_90"), (1, "sm_90a")])
def test_walkthrough_quotes_real_ir(part, target):
    page = (ROOT / "docs/walkthrough.md").read_text().split("\n## Many vectors")[part]
    source = re.search(r"```mlir\n(.*?)```", page, re.DOTALL)[1]
    steps = re.findall(r"^##+ \d+\. `(.*?)`.*?```text\n(.*?)```", page, re.DOTALL | re.MULTILINE)
    flags = []
    for step, quote in steps:
        flags += step.split()
        lowered = run("fp4-opt", *flags, stdin=source)
        assert_quotes(lowered, quote, step)
    assert lowered == run("fp4-opt", f"--fp4-pipeline=target={target}", stdin=source)


def test_walkthrough_on_chips_with_fp4(tmp_path):
    page = (ROOT / "docs/walkthrough.md").read_text()
    (tmp_path / "gemv.mlir").write_text(re.search(r"```mlir\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    section = page.split("## The same op on chips with FP4")[1].split("\n## ")[0]
    steps = re.findall(r"```sh\n(.*?)```.*?```text\n(.*?)```", section, re.DOTALL)
    assert len(steps) == 4
    for command, quote in steps:
        assert_quotes(run(*command.split(), cwd=tmp_path), quote, command)
