"""The tensors of safetensors and GGUF files, by name, each read when it is asked for."""

import functools
import json
import os
import re
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import numpy_dtype

NDArray = np.ndarray[Any, Any]


class Stored(NamedTuple):
    dtype: str
    """As the file spells it, such as "U8", "F8_E4M3" or "MXFP4"."""
    shape: tuple[int, ...]
    """Of the array that `read` returns, which for FP4 holds bytes."""
    read: Callable[..., NDArray]
    """Returns a new array. Its arguments, if any, index the first axes."""


class Tensors(dict[str, Stored]):
    def __init__(self) -> None:
        super().__init__()
        self.header: dict[str, str] = {}
        """What safetensors files say about themselves."""


DTYPES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
"""NumPy's names for those of safetensors."""

_MAX_GGUF_ARRAY = 1 << 22
"""Several times the largest vocabulary."""


def read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: expected JSON, found an error: {error}") from None
    if not isinstance(contents, dict):
        raise ValueError(f"{path}: expected a JSON object, found {type(contents).__name__}")
    return contents


def _check_length(path: Path, size: int, what: str, end: int) -> None:
    if end > size:
        raise ValueError(
            f"{path} is truncated: expected {what} to end at byte {end}, found {size} bytes"
        )


class _SafetensorsFile:
    """The library checks the header. We read the data, since mapped pages would stay resident."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._ranges = self._read_ranges()

    def tensors(self) -> Tensors:
        import safetensors

        try:
            file = safetensors.safe_open(self._path, "np")
        except safetensors.SafetensorError as error:
            # The library does not say which tensor a short file lacks.
            self._check_ranges(self._ranges)
            message = f"{self._path}: expected a safetensors file, found this: {error}"
            raise ValueError(message) from None
        tensors = Tensors()
        tensors.header = file.metadata() or {}
        for name in self._ranges:
            piece = file.get_slice(name)
            dtype, shape = piece.get_dtype(), tuple(piece.get_shape())
            if dtype == "F4" and shape:
                shape = (*shape[:-1], shape[-1] // 2)
            tensors[name] = Stored(dtype, shape, functools.partial(self._read, name, dtype, shape))
        return tensors

    def _size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def _read_ranges(self) -> dict[str, tuple[int, int]]:
        """Empty if the header makes no sense."""
        start = os.pread(self._descriptor, 9, 0)
        if start[8:] != b"{":
            return {}
        data = 8 + int.from_bytes(start[:8], "little")
        _check_length(self._path, self._size(), "the header", data)
        try:
            header = json.loads(os.pread(self._descriptor, data - 8, 8))
            header.pop("__metadata__", None)
            offsets = {name: entry["data_offsets"] for name, entry in header.items()}
            return {name: (data + first, data + end) for name, (first, end) in offsets.items()}
        except (ValueError, TypeError, KeyError, RecursionError):
            return {}

    def _check_ranges(self, ranges: dict[str, tuple[int, int]]) -> None:
        size = self._size()
        for name in sorted(ranges, key=ranges.__getitem__):
            _check_length(self._path, size, name, ranges[name][1])

    def _read(self, name: str, dtype: str, shape: tuple[int, ...], *index: int) -> NDArray:
        if dtype not in DTYPES and dtype != "F4":
            raise ValueError(f"expected {name} of a dtype that NumPy can hold, found {dtype}")
        array = np.empty(shape[len(index) :], numpy_dtype(DTYPES.get(dtype, "uint8")))
        position, end = self._ranges[name]
        if index:
            position += int(np.ravel_multi_index(index, shape[: len(index)])) * array.nbytes
        rest = array.reshape(-1).view(np.uint8)
        while len(rest):
            if not (count := os.preadv(self._descriptor, [rest.data], position)):
                _check_length(self._path, min(position, self._size()), name, end)
            rest, position = rest[count:], position + count
        return array


def _open_gguf(path: Path) -> Tensors:
    import gguf

    def check_length(name: str, end: int) -> None:
        _check_length(path, path.stat().st_size, name, end)

    class Reader(gguf.GGUFReader):
        def _get_field_parts(self, offset: int, kind: int) -> Any:
            # The library walks an array for as long as its count says, even past the file's end.
            count = self._get(offset + 4, np.uint64) if kind == gguf.GGUFValueType.ARRAY else [0]
            if count[0] > (limit := min(len(self.data) - offset, _MAX_GGUF_ARRAY)):
                raise ValueError(f"expected an array of at most {limit} values, found {count[0]}")
            return super()._get_field_parts(offset, kind)

        def _build_tensors(self, start_offs: int, fields: list[Any]) -> None:
            # The library does not say which tensor a short file lacks.
            for field in fields:
                *_, shape, kind, offset = field.parts
                block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(kind[0])]
                length = int(np.prod(shape)) * size // block
                check_length(field.name, int(start_offs) + int(offset[0]) + length)
            super()._build_tensors(start_offs, fields)

    try:
        reader = Reader(path)
    except (ValueError, IndexError, KeyError, OverflowError, RecursionError) as error:
        if str(error).startswith(str(path)):
            raise
        raise ValueError(
            f"{path}: expected a GGUF header, found a truncated or invalid one: {error}"
        ) from None
    if reader.byte_order != "I":
        raise ValueError(f"{path}: expected a GGUF file in this machine's byte order")
    size = path.stat().st_size

    def read(tensor: Any, is_raw: bool, *index: int) -> NDArray:
        # A mapped file that has shrunk would be a fault. One that was replaced is still mapped.
        if (now := reader.data.base.size()) < size:
            _check_length(path, now, tensor.name, tensor.data_offset + tensor.n_bytes)
        data = np.array(tensor.data[index])
        return data if is_raw else gguf.quants.dequantize(data, tensor.tensor_type)

    tensors = Tensors()
    for tensor in reader.tensors:
        dtype = tensor.tensor_type.name
        is_raw = dtype in ("MXFP4", "NVFP4") or tensor.data.dtype != np.uint8
        shape = tensor.data.shape if is_raw else tuple(map(int, tensor.shape[::-1]))
        tensors[tensor.name] = Stored(dtype, shape, functools.partial(read, tensor, is_raw))
    return tensors


def _is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"GGUF" or path.suffix == ".gguf"


def _all_parts(path: Path) -> list[Path]:
    """Every part of a GGUF file that was split, given one of them."""
    if not (match := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name)):
        return [path]
    stem, count = match.groups()
    return [path.with_name(f"{stem}-{n + 1:05}-of-{count}.gguf") for n in range(int(count))]


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """Hidden files are no part of a checkpoint: macOS leaves a `._` file beside each file."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def choose_in_folder(folder: Path) -> list[Path]:
    """An index, the safetensors files, or one GGUF file."""
    if (folder / "model.safetensors.index.json").exists():
        return [folder / "model.safetensors.index.json"]
    files = visible_files(folder, "*.safetensors.index.json")
    if not files and (shards := visible_files(folder, "*.safetensors")):
        return shards
    files = files or sorted({_all_parts(path)[0] for path in visible_files(folder, "*.gguf")})
    if len(files) != 1:
        found = ", ".join(path.name for path in files) or "none"
        raise ValueError(f"expected one safetensors or GGUF checkpoint in {folder}, found {found}")
    return files


def open_files(files: Iterable[Path]) -> Tensors:
    tensors = Tensors()
    for file in files:
        found = _open_gguf(file) if _is_gguf(file) else _SafetensorsFile(file).tensors()
        if twice := found.keys() & tensors.keys():
            raise ValueError(f"expected {min(twice)} in one file, found it again in {file}")
        tensors.update(found)
        tensors.header |= found.header
    return tensors


def open_tensors(path: Path) -> Tensors:
    """The tensors of a file, of the shards that an index names, or of a folder."""
    files = choose_in_folder(path) if path.is_dir() else [path]
    index: dict[str, str] = {}
    if files[0].suffix == ".json":
        index = read_json(files[0]).get("weight_map", {})
        if not isinstance(index, dict) or {type(file) for file in index.values()} != {str}:
            raise ValueError(f"{files[0]}: expected a weight_map from tensors to files, found none")
        folder = files[0].parent
        for name, shard in index.items():
            if not (folder / shard).is_file():
                raise FileNotFoundError(f"expected {name} in {folder / shard}, found no such file")
        files = [folder / shard for shard in sorted(set(index.values()))]
    elif _is_gguf(files[0]):
        files = _all_parts(files[0])

    tensors = open_files(files)
    for name, shard in index.items():
        if name not in tensors:
            raise ValueError(f"expected {name} in {shard}, as the index says, found no such tensor")
    return tensors
