"""One kernel for an MLP's gate and up projections and its activation."""

import functools
import inspect
import operator
from typing import Any, NamedTuple

import torch
from torch import fx

from ._activations import identify
from ._linear import Linear
from ._products import activated_linear, autocast, needs_derivative

_FUNCTIONS = torch.nn.functional.silu, torch.nn.functional.gelu, torch.nn.functional.relu


class Structure(NamedTuple):
    """A module that computes `rest(activation(gate(x)) * up(x))`, by the names of its children."""

    gate: str
    up: str | None
    """The same as `gate` if each is half of one layer's rows."""
    activation: str
    replaced: tuple[str, ...]
    """The children that the kernel stands for."""
    rest: tuple[str, ...]


class _Tracer(fx.Tracer):
    def is_leaf_module(self, *_: Any) -> bool:
        return True


def _only_input(node: Any) -> Any:
    """The argument of a call of a child."""
    is_call = isinstance(node, fx.Node) and node.op == "call_module" and "." not in node.target
    return node.args[0] if is_call and len(node.args) == 1 and not node.kwargs else None


def _match_layer(module: Any, node: Any) -> tuple[str, int | None] | None:
    """The layer that gives `node` from the input, and which half of its result `node` is."""
    half = None
    if getattr(node, "target", None) is operator.getitem:
        chunk, half = node.args
        arguments = (*chunk.args[1:], *chunk.kwargs.values())
        if chunk.target not in ("chunk", torch.chunk) or arguments != (2, -1):
            return None
        node = chunk.args[0]
    if getattr(_only_input(node), "op", None) != "placeholder":
        return None
    return (node.target, half) if type(module._modules[node.target]) is Linear else None


def _match_activation(module: Any, node: Any) -> str | None:
    if _only_input(node) is not None:
        return identify(module._modules[node.target])
    if getattr(node, "target", None) in _FUNCTIONS and len(node.all_input_nodes) == 1:
        return identify(lambda x: node.target(x, *node.args[1:], **node.kwargs))
    return None


def _match_head(module: Any, node: fx.Node) -> tuple[str, str | None, str] | None:
    is_product = node.target in (operator.mul, torch.mul) and len(node.args) == 2
    for activated, other in (node.args, node.args[::-1]) if is_product else [(node, None)]:
        activation = _match_activation(module, activated)
        if not activation or not (gate := _match_layer(module, next(iter(activated.args), None))):
            continue
        if other is None:
            return (gate[0], None, activation) if gate[1] is None else None
        if up := _match_layer(module, other):
            halves = (0, 1) if gate[0] == up[0] else (None, None)
            return (gate[0], up[0], activation) if (gate[1], up[1]) == halves else None
    return None


def _match(module: Any) -> Structure | None:
    try:
        graph = _Tracer().trace(module)
    except Exception:  # Its code branches on values, or does more than a tracer can follow.
        return None
    *nodes, output = graph.nodes
    if not all(node.users for node in nodes):
        return None
    node, rest = output.args[0], list[str]()
    while isinstance(node, fx.Node):
        if head := _match_head(module, node):
            children = [n.target for n in nodes[: nodes.index(node) + 1] if n.op == "call_module"]
            return Structure(*head, tuple(children), tuple(reversed(rest)))
        rest.append(node.target)
        node = _only_input(node)
    return None


def _find_structure(module: Any) -> Structure | None:
    if len(inspect.signature(type(module).forward).parameters) != 2:
        return None
    was_training, found = module.training, set()
    for module.training in not was_training, was_training:
        found.add(_match(module))
    if len(found) != 1 or (structure := found.pop()) is None:
        return None
    gate, up = module._modules[structure.gate], module._modules.get(structure.up)
    if up is None:
        return structure
    # The kernel has no bias for the up projection.
    is_alike = (gate.format, gate.codes.shape) == (up.format, up.codes.shape)
    return structure if is_alike and up.bias is None else None


class Fused:
    """Precedes an MLP's own class, whose `forward` still runs if anything watches the children."""

    _modules: dict[str, Any]
    _structure: Structure

    def forward(self, *arguments: Any, **options: Any) -> Any:
        operands = None if options or len(arguments) != 1 else self._operands()
        if operands is None or needs_derivative(arguments[0], operands[3]):
            return super().forward(*arguments, **options)  # type: ignore[misc]
        x = activated_linear(autocast(arguments[0]), *operands)
        for name in self._structure.rest:
            x = self._modules[name](x)
        return x

    def _operands(self) -> tuple[Any, ...] | None:
        modules, structure = self._modules, self._structure
        for name in structure.replaced:
            child = modules[name]
            # Comparing with the child of old would cost a compiled model a slow guard on each step.
            is_known = getattr(child, "_fused_with", None) == structure.activation
            if not is_known or child._forward_hooks or child._forward_pre_hooks:
                return None
        gate = modules[structure.gate]._operands()
        if structure.up is None:
            return *gate, structure.activation, None, None, None
        up = modules[structure.up]._operands()
        if up[3] is not None or up[4] != gate[4]:
            return None
        if structure.up == structure.gate:
            halves = [(t, t) if t is None or t.ndim == 0 else t.chunk(2) for t in gate[:3]]
            gate, up = (*(h[0] for h in halves), *gate[3:]), tuple(h[1] for h in halves)
        return *gate, structure.activation, *up[:3]

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return _new_fused, (type(self).__bases__[1],), self.__getstate__()


@functools.cache
def _fused_class(base: type) -> type:
    return type(base.__name__, (Fused, base), {})


def _new_fused(base: type) -> Any:
    return object.__new__(_fused_class(base))


def fuse_mlp(module: Any) -> bool:
    """Whether `module` is an MLP, and now runs fused."""
    if isinstance(module, Fused):
        return True
    # An instance's own `forward` would hide ours, and a container's children may be rearranged.
    if "forward" in vars(module) or isinstance(module, torch.nn.Sequential):
        return False
    if (structure := _find_structure(module)) is None:
        return False
    module.__class__ = _fused_class(module.__class__)
    module._structure = structure
    for name in structure.replaced:
        module._modules[name]._fused_with = structure.activation
    return True
