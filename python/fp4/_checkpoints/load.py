"""Reading checkpoints."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from .._ops.block_scaled import BlockScaled
from .description import check_description, read_description
from .producers import find_layers
from .tensor_files import NDArray, Tensors, open_tensors
from .values import read_layer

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


class Checkpoint(_OnDemand[BlockScaled]):
    """What `fp4.load` returns: the FP4 layers by name, as NumPy arrays, read on demand."""

    def __init__(self, path: Path, tensors: Tensors, *, swap_nibbles: bool = False) -> None:
        self._path, self._stored = path, tensors
        self._description = read_description(path if path.is_dir() else path.parent, tensors.header)
        self._layers = layers = find_layers(tensors, self._description)
        if not layers:
            dtypes = ", ".join(sorted({tensor.dtype for tensor in tensors.values()})) or "none"
            method = self._description.get("quant_method", "none")
            raise ValueError(
                f"expected FP4 layers in {path}, found none among {len(tensors)} tensors (dtypes: "
                f"{dtypes}; quant_method: {method}); fp4.torch.convert quantizes a dense model"
            )
        check_description(self._description, tensors.header)
        swap_nibbles |= bool(self._description.get("swap_weight_nibbles"))
        self._read_layer = functools.partial(read_layer, tensors, swap_nibbles)
        super().__init__(
            {name: functools.partial(self._read_layer, layers[name]) for name in sorted(layers)}
        )
        self._producer = next(iter(layers.values())).producer
        used = set().union(*(layer.tensors for layer in layers.values()))
        self._tensors = _OnDemand(
            {name: tensors[name].read for name in sorted(tensors.keys() - used)}
        )

    @property
    def producer(self) -> str:
        """One of "modelopt", "compressed-tensors", "gpt-oss", "quark", "deepseek", "torchao"
        and "gguf".
        """
        return self._producer

    @property
    def tensors(self) -> Mapping[str, NDArray]:
        """All the other tensors, such as biases and norms, by their full names."""
        return self._tensors

    def __repr__(self) -> str:
        return f"<Checkpoint of {len(self)} {self.producer} layers in {self._path}>"


def load(path: str | os.PathLike[str], *, swap_nibbles: bool = False) -> Checkpoint:
    """Opens a checkpoint of ModelOpt, compressed-tensors, gpt-oss, Quark, torchao or GGUF.

    Args:
        path: A safetensors or GGUF file, a `*.safetensors.index.json`, or a folder of such.
        swap_nibbles: For files that hold element 2i in the high nibble, against the convention.
            A config's `swap_weight_nibbles` does the same.

    Returns:
        A mapping from a layer's name, without ".weight", to its `BlockScaled`. Global and input
        scales multiply, whichever way the file has them.

    Raises:
        ValueError: A file is truncated, a scale is missing, shapes disagree, a weight is packed
            in another format, or a layer needs more than a product. A weight's scale that is not
            finite raises it when its layer is read.
    """
    return Checkpoint(Path(path), open_tensors(Path(path)), swap_nibbles=swap_nibbles)
