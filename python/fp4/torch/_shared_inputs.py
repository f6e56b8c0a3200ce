"""Finding the children that a module calls with the same value.

This reads the source of `forward`, since attention, with its masks and caches, cannot be traced.
"""

import ast
import functools
import inspect
import textwrap
from typing import Any


class _Calls(ast.NodeVisitor):
    """Groups the calls `self.child(variable)`. A group ends where its variable might change."""

    def __init__(self, children: frozenset[str]) -> None:
        self._children = children
        self._open: dict[str, list[str]] = {}
        self.groups: list[list[str]] = []

    def visit_Call(self, call: ast.Call) -> None:
        match call:
            case ast.Call(ast.Attribute(ast.Name("self"), child), [ast.Name(variable)], []) if (
                child in self._children
            ):
                if variable not in self._open:
                    self.groups.append(self._open.setdefault(variable, []))
                self._open[variable].append(child)
            case _:
                self.generic_visit(call)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        is_query = node.attr in ("shape", "size", "dtype", "device", "ndim", "dim")
        if not (is_query and isinstance(node.value, ast.Name)):
            self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> None:
        self._open.pop(node.id, None)

    def visit_Assign(self, node: ast.Assign) -> None:
        for part in node.value, *node.targets:
            self.visit(part)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit(node.value)
        self._open.clear()  # Its target may be a view of any variable.


@functools.cache
def find_shared_inputs(forward: Any, children: frozenset[str]) -> list[list[str]]:
    """Groups of two or more of `children`, each in the order of its calls."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(forward)))
    except (OSError, TypeError, SyntaxError):
        return []
    calls = _Calls(children)
    calls.visit(tree)
    groups: list[list[str]] = []
    for group in sorted(calls.groups, key=lambda group: -len(set(group))):
        names = list(dict.fromkeys(group))
        if len(names) > 1 and not any(set(names) & set(other) for other in groups):
            groups.append(names)
    return groups
