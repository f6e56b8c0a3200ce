"""Reading checkpoints."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .._ops.block_scaled import BlockScaled
from .producers import find_layers, read_layer
from .tensor_files import NDArray, open_tensors, read_json

T = TypeVar("T")


class _OnDemand(Mapping[str, T]):
    """Reads a value each time that it is asked for, and keeps none."""

    def __init__(self, readers: Mapping[str, Callable[[], T]]) -> None:
        self._readers = readers

    def __getitem__(self, name: str) -> T:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def _read_quantization_config(folder: Path) -> dict[str, Any]:
    for file, key in (
        ("config.json", "quantization_config"),
        ("hf_quant_config.json", "quantization"),
    ):
        if (folder / file).is_file() and isinstance(
            found := read_json(folder / file).get(key), dict
        ):
            return found
    return {}


class Checkpoint(_OnDemand[BlockScaled]):
    """What `fp4.load` returns: the FP4 layers by name, as NumPy arrays, read on demand."""

    def __init__(self, path: str | os.PathLike[str], *, swap_nibbles: bool = False) -> None:
        self._path = path = Path(path)
        tensors = open_tensors(path)
        config = _read_quantization_config(path if path.is_dir() else path.parent)
        layers = find_layers(tensors, config)
        if not layers:
            dtypes = ", ".join(sorted({tensor.dtype for tensor in tensors.values()})) or "none"
            raise ValueError(
                f"expected FP4 layers of ModelOpt, compressed-tensors, gpt-oss, Quark or GGUF in "
                f"{path}, found none among {len(tensors)} tensors (dtypes: {dtypes})"
            )
        super().__init__(
            {
                name: functools.partial(read_layer, tensors, layers[name], swap_nibbles)
                for name in sorted(layers)
            }
        )
        self._producer = next(iter(layers.values())).producer
        used = set().union(*(layer.tensors for layer in layers.values()))
        self._tensors = _OnDemand(
            {name: tensors[name].read for name in sorted(tensors.keys() - used)}
        )

    @property
    def producer(self) -> str:
        """One of "modelopt", "compressed-tensors", "gpt-oss", "quark" and "gguf"."""
        return self._producer

    @property
    def tensors(self) -> Mapping[str, NDArray]:
        """All the other tensors, such as biases and norms, by their full names."""
        return self._tensors

    def __repr__(self) -> str:
        return f"<Checkpoint of {len(self)} {self.producer} layers in {self._path}>"


def load(path: str | os.PathLike[str], *, swap_nibbles: bool = False) -> Checkpoint:
    """Opens a checkpoint of ModelOpt, compressed-tensors, gpt-oss, Quark or GGUF.

    Args:
        path: A safetensors or GGUF file, a `*.safetensors.index.json`, or a folder of such.
        swap_nibbles: For files that hold element 2i in the high nibble, against the convention.

    Returns:
        A mapping from a layer's name, without ".weight", to its `BlockScaled`. Global and input
        scales multiply, whichever way the file has them.

    Raises:
        ValueError: A file is truncated, a scale is missing, shapes disagree, or a layer has tensors
            that we would ignore. A scale that is not finite raises it when its layer is read.
    """
    return Checkpoint(path, swap_nibbles=swap_nibbles)
