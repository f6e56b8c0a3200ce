"""What a layer gives to code that reads its `weight`."""

import operator
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_map_only

from .._ops.block_scaled import BlockScaled
from .._ops.functions import dequantize


def refuse_write(*_: Any) -> NoReturn:
    raise TypeError(
        "expected an FP4 layer's weight to be only read, found a write, as when an adapter is "
        "merged; change the dense model, and then convert it"
    )


def _writes(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


class Weight(BlockScaled):
    """A `BlockScaled` that also passes for a constant tensor, by dequantizing for each use."""

    dtype: torch.dtype
    requires_grad = False
    _is_hf_initialized = True

    def _dense(self) -> torch.Tensor:
        dtype = torch.float32 if self.dtype == torch.float64 else self.dtype
        return dequantize(self, out_dtype=dtype).to(self.dtype)

    @property
    def device(self) -> torch.device:
        return self.codes.device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    data = property(lambda self: self, refuse_write)
    __setitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = refuse_write

    def to(self, *arguments: Any, **options: Any) -> Any:
        """A device alone keeps the values packed."""
        target = [*arguments, *options.values()]
        if len(target) == 1 and not isinstance(target[0], torch.dtype | torch.Tensor):
            return _as_weight(super().to(target[0]), self.dtype)
        return self._dense().to(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dtype" or not hasattr(torch.Tensor, name):
            raise AttributeError(f"an FP4 layer's weight has no attribute {name!r}")
        if name in ("size", "dim", "numel", "is_floating_point"):
            return getattr(torch.empty(self.shape, dtype=self.dtype, device="meta"), name)
        if name.startswith("is_") and not callable(getattr(torch.Tensor, name)):
            return getattr(self.codes, name)
        return refuse_write if _writes(name) else getattr(self._dense(), name)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: tuple[Any, ...] = (), options: Any = None
    ) -> Any:
        options = options or {}
        first = arguments[0] if arguments else options.get("tensor")
        if isinstance(first if _writes(function.__name__) else options.get("out"), Weight):
            refuse_write()
        arguments, options = tree_map_only(Weight, Weight._dense, (arguments, options))
        return function(*arguments, **options)


def _forward_operator(name: str) -> None:
    apply = getattr(operator, name)
    setattr(Weight, f"__{name}__", lambda self, *others: apply(self._dense(), *others))
    setattr(Weight, f"__r{name}__", lambda self, other: apply(other, self._dense()))


for _name in "add", "sub", "mul", "truediv", "matmul", "pow", "neg", "getitem":
    _forward_operator(_name)


def _as_weight(w: BlockScaled, dtype: torch.dtype) -> Weight:
    return make_weight(w.codes, w.scales, w.global_scale, w.input_scale, w.format, dtype)


def make_weight(
    codes: Any, scales: Any, global_scale: Any, input_scale: Any, format: str, dtype: torch.dtype
) -> Weight:
    w = Weight.__new__(Weight)
    w._codes, w._scales, w._global_scale, w._input_scale = codes, scales, global_scale, input_scale
    w._storage, w.dtype = (format, "plain", "plain"), dtype
    return w
