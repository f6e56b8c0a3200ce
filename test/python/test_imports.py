"""The package's folders are layers, and its modules import each other in no circle."""

import ast
import graphlib
import importlib.util

import pytest
from commands import ROOT

ORDER = ["_core", "_ops", "_checkpoints", "_tuning", "torch"]


@pytest.fixture(scope="module")
def imports():
    """The modules of ours that each one imports, inside its functions too."""
    files = {
        ".".join(path.relative_to(ROOT / "python").with_suffix("").parts): path
        for path in ROOT.glob("python/fp4/**/*.py")
    }
    modules = {name.removesuffix(".__init__") for name in files}
    found = {}
    for name, path in files.items():
        imported = found[name.removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names} & modules
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                source = importlib.util.resolve_name(relative, name.rpartition(".")[0])
                members = (f"{source}.{alias.name}" for alias in node.names)
                imported |= {m if m in modules else source for m in members} & modules
    assert "fp4._ops.torch_ops" in found["fp4._ops.functions"]
    return found


def test_a_folder_imports_only_earlier_ones(imports):
    def layer(module):
        """The modules outside the folders come last."""
        folder = module.removeprefix("fp4.").partition(".")[0]
        return ORDER.index(folder) if folder in ORDER else len(ORDER)

    assert {path.parent.name for path in ROOT.glob("python/fp4/*/__init__.py")} == set(ORDER)
    assert not [(a, b) for a in imports for b in imports[a] if layer(b) > layer(a)]


def test_no_circle(imports):
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(imports)
