"""What a checkpoint does to a model: which layers become FP4, and how each tensor is read."""

import functools
import warnings
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import torch

from .._checkpoints import fp8
from .._checkpoints.load import Checkpoint
from .._checkpoints.producers import Layer
from .._core import arrays as _arrays
from .._core.formats import FORMATS
from .._ops.block_scaled import BlockScaled
from .._ops.functions import dequantize
from ._experts import stack_names
from ._layers import dense_weights, has_k_first, replace, summarize
from ._products import plain
from ._routes import Route, Values, find_routes
from ._rows import Gathered, Rows

UNUSED = r"[._]([qkv]_scale|[kv]_bias|output_scale|weight_shape|inv_freq)$"
"""Tensors that a model with activations and a cache in floats has no need of."""


class Job(NamedTuple):
    tensors: set[str]
    """Those of the checkpoint that it reads."""
    target: str
    """The first key of its result. Keys are those of the model once its layers are replaced."""
    read: Callable[[], dict[str, torch.Tensor]]
    is_plain: bool = False
    """Whether transformers can do it alone."""


def _check_shape(name: str, expected: Iterable[int], found: Iterable[int], route: Route) -> None:
    if tuple(expected) != tuple(found):
        raise ValueError(
            f"expected {name} of shape {tuple(expected)}, found {tuple(found)} in "
            + summarize(route.sources)
        )


def _convert(route: Route, values: Values) -> dict[str, torch.Tensor]:
    try:
        return route.convert(values)
    except RuntimeError as error:
        message = f"expected tensors that fit together, found {summarize(values)}: {error}"
        raise ValueError(message) from None


def _weights_name(parameter: str) -> str:
    """The name of the module that will hold a parameter's FP4 buffers."""
    return parameter.removesuffix(".weight")


def _read_buffers(matrices: dict[str, Gathered]) -> dict[str, torch.Tensor]:
    buffers: dict[str, torch.Tensor] = {}
    for parameter, matrix in matrices.items():
        w, name = matrix.read(), _weights_name(parameter)
        buffers |= {f"{name}.codes": w.codes, f"{name}.scales": w.scales}
        for key, scale in ("global_scale", w.global_scale), ("input_scale", w.input_scale):
            if scale is not None:
                buffers[f"{name}.{key}"] = torch.as_tensor(scale, dtype=torch.float32, device="cpu")
    return buffers


class Plan:
    """Made from the headers alone, with the model unchanged."""

    def __init__(
        self,
        model: torch.nn.Module,
        checkpoint: Checkpoint,
        dense: Collection[str],
        conversions: list[Any] | None = None,
    ) -> None:
        """The modules named in `dense` stay so, whatever the checkpoint has for them."""
        self._model, self._checkpoint = model, checkpoint
        self._state = {name: t.to("meta") for name, t in model.state_dict().items()}
        self._fp4 = {layer.parameter: layer for layer in checkpoint._layers.values()}
        self._fp8 = fp8.find_fp8_layers(
            checkpoint._stored, checkpoint.tensors, checkpoint._description
        )
        in_fp8 = set().union(*(layer.tensors for layer in self._fp8.values()))
        sources = {*self._fp4, *self._fp8, *(checkpoint.tensors.keys() - in_fp8)}
        routes = find_routes(model, sources, conversions)
        self.unplaced = sources.difference(*(route.sources for route in routes.values()))
        self.has_usual_names = not any(route.is_ours for route in routes.values())

        packed = {target: self._trace(route) for target, route in routes.items()}
        self._matrices = {name: m for group in packed.values() for name, m in group.items()}
        self.layers = self._choose_layers(dense)
        self.jobs = [self._make_job(name, route, packed[name]) for name, route in routes.items()]
        expanded = [
            target
            for target, route in routes.items()
            if self._fp4.keys() & route.sources
            and target.rpartition(".")[0] not in {*self.layers, *dense}
        ]
        if expanded:
            warnings.warn(
                f"expanded {summarize(expanded)} from FP4 to dense weights, as only plain linear "
                "layers and experts that are wholly in one format stay packed",
                stacklevel=4,
            )

    def _module(self, parameter: str) -> torch.nn.Module:
        return self._model.get_submodule(parameter.rpartition(".")[0])

    def _read_matrix(self, layer: Layer, *index: int) -> BlockScaled:
        return self._checkpoint._read_layer(layer, *index, is_quiet=True).to("cpu")

    def _trace(self, route: Route) -> dict[str, Gathered]:
        """The route's results as packed matrices, or nothing if they cannot be."""
        if not all(source in self._fp4 for source in route.sources):
            return {}
        rows, values = Rows(), {}
        for source in route.sources:
            layer = self._fp4[source]
            value = rows.add(layer.shape, layer.format, functools.partial(self._read_matrix, layer))
            values[source] = value.mT if layer.storage == "transposed" else value
        matrices = {}
        for target, value in _convert(route, values).items():
            if target not in self._state or (matrix := rows.gather(value)) is None:
                return {}
            like = self._state[target]
            like = like.mT if has_k_first(self._module(target)) else like
            _check_shape(target, like.shape, matrix.shape, route)
            matrices[target] = matrix
        return matrices

    def _choose_layers(self, dense: Collection[str]) -> set[str]:
        layers = set()
        for name in {parameter.rpartition(".")[0] for parameter in self._matrices} - {"", *dense}:
            keys = dense_weights(self._model.get_submodule(name))
            if keys and all(f"{name}.{key}" in self._matrices for key in keys):
                layers.add(name)
        return layers

    def _is_replaced(self, parameter: str) -> bool:
        return parameter.rpartition(".")[0] in self.layers

    def new_name(self, parameter: str) -> str:
        if not self._is_replaced(parameter):
            return parameter
        if parameter in self._matrices:
            return f"{_weights_name(parameter)}.codes"
        is_stack = stack_names(self._module(parameter))
        return f"{parameter.removesuffix('_bias')}.bias" if is_stack else parameter

    def _make_job(self, target: str, route: Route, matrices: dict[str, Gathered]) -> Job:
        layers = [self._fp4.get(source) or self._fp8.get(source) for source in route.sources]
        tensors = set[str]()
        for source, layer in zip(route.sources, layers, strict=True):
            tensors |= layer.tensors if layer else {source}
        name = self.new_name(target)
        if not matrices:
            read = functools.partial(self._read_dense, route, target, name)
            return Job(
                tensors, name, read, not any(layers) and not route.is_ours and name == target
            )
        kept = {key: matrix for key, matrix in matrices.items() if self._is_replaced(key)}
        flips = {key: has_k_first(self._module(key)) for key in matrices.keys() - kept.keys()}

        def read_matrices() -> dict[str, torch.Tensor]:
            results = _read_buffers(kept)
            for key, is_flipped in flips.items():
                values = dequantize(matrices[key].read()).to(self._state[key].dtype)
                results[key] = values.mT.contiguous() if is_flipped else values
            return results

        return Job(tensors, name, read_matrices)

    def _read_source(self, name: str) -> torch.Tensor:
        stored = self._checkpoint._stored
        if layer := self._fp4.get(name):
            values = dequantize(self._read_matrix(layer))
            return values.mT if layer.storage == "transposed" else values
        if name in self._fp8:
            return torch.from_numpy(fp8.expand(stored, self._fp8[name]))
        return _arrays.to_torch(stored[name].read(), "cpu")

    def _read_dense(self, route: Route, target: str, name: str) -> dict[str, torch.Tensor]:
        dtype = self._state[target].dtype
        values = {source: self._read_source(source).to(dtype) for source in route.sources}
        results = _convert(route, values)
        for key, value in results.items():
            _check_shape(key, self._state[key].shape, value.shape, route)
        return {name if key == target else key: v.contiguous() for key, v in results.items()}

    def replace_layers(self, constant_matrix: bool) -> None:
        """With FP4 layers on the meta device, which the jobs are to fill."""
        for name in self.layers:
            keys = dense_weights(self._model.get_submodule(name))
            weights = {key: _empty(self._matrices[f"{name}.{key}"]) for key in keys}
            replace(self._model, name, weights, constant_matrix)


def _empty(matrix: Gathered) -> BlockScaled:
    *rows, k = matrix.shape
    codes, scales = (
        torch.empty(*rows, k // size, dtype=torch.uint8, device="meta")
        for size in (2, FORMATS[matrix.format].block)
    )
    return plain(codes, scales, None, matrix.format)


def report_missing(missing: Iterable[str], unused: Iterable[str], source: object) -> ValueError:
    return ValueError(
        f"expected {summarize(missing)} in {source}, found none by that name; the names that the "
        f"model has no place for are: {summarize(unused, 6)}"
    )
