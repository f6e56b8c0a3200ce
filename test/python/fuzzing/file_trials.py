"""Damaged arrays, checkpoints and cache entries. Each trial says whether its input was accepted."""

import io
import json
import math
import os
import random
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fp4
import numpy as np
from reference import product, random_fp4
from sources import product_source

from .mutations import NUMBERS, mutate_bytes, mutate_text
from .trials import SECONDS, Failure, Trial, set_limits
from .workers import CrashError, Worker


def try_npy(t: Trial) -> bool:
    """Whatever is accepted must mean what it means to NumPy."""
    element, dtype = t.r.choice([("f32", "<f4"), ("f16", ">f2"), ("i64", "<i8"), ("i8", "u1")])
    shape = [t.r.choice([0, 1, 2, 3, 5]) for _ in range(t.r.randrange(4))]
    array = np.arange(math.prod(shape)).astype(dtype).reshape(shape, order=t.r.choice("CF"))
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version=(t.r.randint(1, 3), 0))
    data = file.getvalue()
    start, end = data.index(b"{"), data.index(b"\n", 12)
    if t.r.random() < 0.5:
        data = mutate_bytes(t.r, data, front=data.index(b"}", start))
    else:
        header = mutate_text(t.r, data[start:end].decode().rstrip()).ljust(end - start)
        data = data[:start] + header.encode() + data[end:]
    type = f"tensor<{'?x' * len(shape)}{element}>"
    t.write("in.mlir", f"func.func @f(%a: {type}) -> {type} {{ return %a : {type} }}")
    flags = ["--target=cpu", f"--input={t.write('in.npy', data)}", "--output=out.npy"]
    if not t.run("fp4-run", "in.mlir", *flags)[0]:
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = np.load(t.folder / "in.npy")
    except Exception as error:
        raise Failure(f"accepted what NumPy refuses\n{error}") from None
    found = np.load(t.folder / "out.npy")
    if not np.array_equal(found, expected.astype(found.dtype), equal_nan=True):
        raise Failure("read other values than NumPy")
    return True


_worker = Worker(SECONDS)


def _catch(function: Callable[..., bool], *arguments: Any) -> bool | str:
    set_limits()
    try:
        return function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}\n{traceback.format_exc()}"


def _run_in_worker(function: Callable[..., bool], *arguments: Any) -> bool:
    try:
        result = _worker.call(_catch, function, *arguments)
    except CrashError as error:
        result = str(error)
    if isinstance(result, str):
        raise Failure(result)
    return bool(result)


LAYERS = [
    {
        "a.weight": ("U8", [2, 16]),
        "a.weight_scale": ("F8_E4M3", [2, 2]),
        "a.weight_scale_2": ("F32", []),
        "a.input_scale": ("F32", []),
    },
    {
        "b.weight_packed": ("U8", [2, 16]),
        "b.weight_scale": ("F8_E4M3", [2, 2]),
        "b.weight_global_scale": ("F32", [1]),
        "b.bias": ("BF16", [2]),
    },
    {"c.up_blocks": ("U8", [2, 3, 1, 16]), "c.up_scales": ("U8", [2, 3, 1])},
    {"d.weight": ("F4", [2, 32]), "d.weight_scale": ("F8_E8M0", [2, 1]), "norm": ("F16", [4])},
]
BITS = {"U8": 8, "F4": 4, "F8_E4M3": 8, "F8_E8M0": 8, "F8_E5M2": 8, "F32": 32, "BF16": 16}
BITS |= {"F16": 16, "I64": 64, "BOOL": 8, "F64": 64, "C64": 64, "F6_E2M3": 6}
CONFIG = {
    "quantization_config": {
        "quant_method": "modelopt",
        "transform_config": {"config_groups": {"u": {"apply": [{"location": "weight_input"}]}}},
    }
}


def _mutate_json(r: random.Random, value: Any) -> Any:
    if isinstance(value, dict | list) and value and r.random() < 0.8:
        value = value.copy()
        key = r.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if r.random() < 0.15:
            del value[key]
        else:
            value[key] = _mutate_json(r, value[key])
        return value
    return r.choice([None, True, 1.5, "", "x", "\0", [], {}, [value], {"x": value}, *NUMBERS[:9]])


def _write_safetensors(t: Trial, damage: str) -> None:
    tensors = t.r.choice(LAYERS) | t.r.choice(LAYERS)
    if damage == "tensors":
        name = t.r.choice(list(tensors))
        dtype, shape = tensors.pop(name)
        shape = t.r.choice([shape, shape[1:], [*shape, 1], [0, *shape], [*shape[:-1], 0], [3]])
        if t.r.random() < 0.9:
            tensors[name] = t.r.choice([dtype, t.r.choice(list(BITS))]), shape
    header, size = {}, 0
    for name, (dtype, shape) in tensors.items():
        offsets = [size, size := size + math.prod(shape) * BITS[dtype] // 8]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    files = {"header": header, "config.json": CONFIG}
    files["model.safetensors.index.json"] = {"weight_map": dict.fromkeys(header, "m.safetensors")}
    if damage == "json":
        name = t.r.choice(list(files))
        files[name] = _mutate_json(t.r, files[name])
    contents = {name: json.dumps(value).encode() for name, value in files.items()}
    text = contents.pop("header")
    contents["m.safetensors"] = len(text).to_bytes(8, "little") + text + b"\x3c" * size
    if damage == "bytes":
        name = t.r.choice(list(contents))
        contents[name] = mutate_bytes(t.r, contents[name])
    for name, data in contents.items():
        t.write(name, data)


def _write_gguf(t: Trial) -> None:
    import gguf

    writer = gguf.GGUFWriter(t.folder / "m.gguf", "llama")
    writer.add_array("words", ["a", "b"])
    writer.add_array("numbers", [1, 2, 3])
    for name, size in ("MXFP4", 17), ("NVFP4", 36), ("Q8_0", 34):
        data = np.full((2, size), 0x38, np.uint8)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=gguf.GGMLQuantizationType[name])
    writer.add_tensor("NVFP4.scale", np.ones(1, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    t.write("m.gguf", mutate_bytes(t.r, (t.folder / "m.gguf").read_bytes(), front=400))


def _load_everything(folder: Path) -> bool:
    try:
        checkpoint = fp4.load(folder)
        dict(checkpoint), dict(checkpoint.tensors)
    except (ValueError, OSError):
        return False
    return True


def try_checkpoint(t: Trial) -> bool:
    damage = t.r.choice(["tensors", "json", "bytes", "gguf"])
    if damage == "gguf":
        _write_gguf(t)
    else:
        _write_safetensors(t, damage)
    return _run_in_worker(_load_everything, t.folder)


def _multiply_with_cache(folder: Path) -> bool:
    os.environ["FP4_CACHE_DIR"] = str(folder)
    w, x = random_fp4(np.random.default_rng(0), (1, 32), "mxfp4"), np.ones(32, np.float32)
    function = fp4.compile(product_source((1, 32), (32,), "mxfp4", "f32"), "cpu").f
    assert function(w.codes, w.scales, x, np.zeros(1, np.float32)) == product(w, x)[0]
    return True


def try_cache(t: Trial) -> bool:
    """A damaged entry is a miss, so there is nothing to refuse."""
    _run_in_worker(_multiply_with_cache, t.folder)
    path = t.r.choice(sorted(path for path in t.folder.rglob("*") if path.is_file()))
    if t.r.random() < 0.1:
        path.unlink()
        path.mkdir()
    else:
        path.write_bytes(mutate_bytes(t.r, path.read_bytes()))
    return _run_in_worker(_multiply_with_cache, t.folder)
