"""FP8 layers, which some checkpoints have beside their FP4 ones."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import numpy_dtype
from .description import settings
from .producers import check_nothing_is_ignored, first_present, layer_name, spell
from .tensor_files import NDArray, Tensors

_USUAL_BLOCK = 128


class FP8Layer(NamedTuple):
    values: str
    scale: str
    input_scale: str | None
    blocks: tuple[int, ...]
    """For each axis, how many elements share a scale."""

    @property
    def tensors(self) -> set[str]:
        return {name for name in self[:3] if name}


def _find_blocks(tensors: Tensors, values: str, scale: str, stated: list[Any]) -> tuple[int, ...]:
    """The count of scales does not decide a block's size if the last block is partial."""
    shape, found = tensors[values].shape, tensors[scale].shape
    counts = (*found, *[1] * len(shape))[: len(shape)]
    exact = tuple(size // max(count, 1) for size, count in zip(shape, counts, strict=True))
    usual = tuple(
        size if count in (1, whole) else _USUAL_BLOCK
        for size, count, whole in zip(exact, counts, shape, strict=True)
    )
    for blocks in [*((*exact[:-2], *pair) for pair in stated), usual, exact]:
        is_valid = len(found) <= len(shape) and all(type(n) is int and n > 0 for n in blocks)
        if is_valid and tuple(-(-n // b) for n, b in zip(shape, blocks, strict=True)) == counts:
            return blocks
    raise ValueError(
        f"expected {scale} to have a value for the tensor, a row or a block of the shape {shape}, "
        f"found the shape {found}"
    )


def find_fp8_layers(
    tensors: Tensors, names: Collection[str], description: dict[str, Any]
) -> dict[str, FP8Layer]:
    """Among `names`, by the name that each weight has in a dense checkpoint."""
    stated = [
        value
        for key, value in settings(description)
        if key in ("weight_block_size", "block_structure")
        if isinstance(value, list) and len(value) == 2
    ]
    layers, kinds = {}, {}
    for name in names:
        dtype, shape, _ = tensors[name]
        spelling = spell(name)
        if dtype.startswith("F8_") and len(shape) > 1 and "scale" not in name.rpartition(".")[2]:
            kinds[layer_name(spelling.parameter)] = "FP8"
            if scale := first_present(tensors, *spelling.scales):
                input_scale = first_present(tensors, *spelling.input_scales)
                blocks = _find_blocks(tensors, name, scale, stated)
                layers[spelling.parameter] = FP8Layer(name, scale, input_scale, blocks)
        elif name.endswith(".weight") and (
            scale := first_present(tensors, f"{name}_scale", f"{name}_scale_inv")
        ):
            raise ValueError(f"expected {name} to be FP4, FP8 or unscaled, found {scale}")
    used = set().union(*(layer.tensors for layer in layers.values()))
    others = [name for name in names if name not in used and layer_name(name) not in kinds]
    check_nothing_is_ignored(others, kinds)
    return layers


def expand(tensors: Tensors, layer: FP8Layer) -> NDArray:
    """The layer's values in float32."""
    values, scale = tensors[layer.values].read().astype(np.float32), tensors[layer.scale].read()
    if scale.dtype == np.uint8:
        scale = scale.view(numpy_dtype("float8_e8m0fnu"))
    scale = scale.astype(np.float32).reshape((*scale.shape, *[1] * (values.ndim - scale.ndim)))
    if not np.isfinite(scale).all():
        raise ValueError(f"expected finite scales in {layer.scale}, found {np.abs(scale).max()}")
    for axis, block in enumerate(layer.blocks):
        if scale.shape[axis] > 1:
            scale = scale.take(np.arange(values.shape[axis]) // block, axis)
    values *= scale
    return values
