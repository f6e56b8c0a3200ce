"""The product, for arrays."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from typing import Any

from .._core import arrays as _arrays
from .._core import launch as _launch
from .._core.arrays import Array, Place, View
from .._core.binary import Binary, build_once, choose_target
from .._core.formats import CODE_LAYOUTS, FORMATS, FP4, SCALE_LAYOUTS, check_choice, check_rule
from .._core.ir import Shape, Value
from .._core.module import scalar_view
from .block_scaled import BlockScaled, is_host_number
from .norms import NORMS
from .product import ACTIVATIONS, INTERLEAVED, Operand, Product
from .quantize import check_global_scale, float_view, global_scale_argument

STATIC_VECTORS = range(1, 17)
"""The counts with a kernel of their own. Others share one that has a model's schedule."""

_MODEL_VECTORS = (32, 64, 96, 112, 128, 160, 192, 256, 320, 384, 512, 768, 1024, 2048)
"""They are closest where a product has only one or two tiles of vectors, so padding costs most."""

_OPERANDS = (
    *("%w", "%w_scales", "%w_global", "%up", "%up_scales", "%up_global"),
    *("%x", "%x_scales", "%x_global", "%bias", "%residual", "%experts", "%limit"),
    *("%norm_weight", "%norm_bias", "%norm_eps"),
)
"""The IR's names for the operands that `run_matvec` gathers, before those of joined matrices."""

recorded: ContextVar[dict[tuple[str, str], None] | None] = ContextVar("recorded", default=None)
"""Collects the source and the target of each product, for the tuner."""

Options = tuple[str | None, bool, str | None, Any, bool, bool, str | None, bool]
"""activation, quantize_x, rule, out_dtype, batch_invariant, constant_matrix, target, simulate"""

Norm = tuple[str | None, Array | None, Array | None, float]
"""norm, norm_weight, norm_bias, norm_eps"""

Joined = Sequence[tuple[BlockScaled, Array | None]]
"""The matrices after the first, each with its bias."""

_to_mlir = functools.cache(Product.to_mlir)


class Arguments:
    """The arguments of one call, and how the IR declares them."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.values: list[Value] = []
        self.views: list[View] = []
        self.dynamic_axis: int | None = None
        """The axis that counts the vectors, if the kernel takes any count."""

    def relax(self, shape: tuple[int, ...]) -> Shape:
        return tuple(None if axis == self.dynamic_axis else n for axis, n in enumerate(shape))

    def append(self, value: Value, view: View) -> None:
        self.values.append(value)
        self.views.append(view)

    def add(self, name: str, view: View, element: str, *, per_vector: bool = False) -> None:
        _arrays.check_place(view, self.place, name)
        shape = (*view.shape[:-1], 2 * view.shape[-1]) if element == FP4 else view.shape
        self.append(Value(f"%{name}", self.relax(shape) if per_vector else shape, element), view)

    def add_floats(self, name: str, value: Any, *, per_vector: bool = False) -> None:
        if is_host_number(value):
            self.append(Value(f"%{name}", None, "f32"), scalar_view(value, "f32", name))
        elif value is not None:
            view = _arrays.view(value, name).with_contiguous_rows()
            self.add(name, view, _arrays.float_element(view.dtype, name), per_vector=per_vector)

    def add_matrix(self, name: str, w: BlockScaled) -> Operand:
        codes, scales = w._views()
        self.add(name, codes, FP4)
        self.add(f"{name}_scales", scales, FORMATS[w.format].scale_element)
        self.add_floats(f"{name}_global", w.global_scale)
        return Operand(name, w.shape, CODE_LAYOUTS[w.code_layout], SCALE_LAYOUTS[w.scale_layout])

    def add_vector(self, x: BlockScaled | View, shape: tuple[int, ...]) -> Operand:
        """`shape` may have one more axis than `x`, along which it is repeated."""

        def repeat(view: View) -> View:
            if len(shape) == len(x.shape):
                return view
            strides = (view.strides[0], 0, view.strides[1])
            return view._replace(shape=(*shape[:2], view.shape[1]), strides=strides)

        if isinstance(x, View):
            self.add("x", repeat(x), _arrays.FLOAT_ELEMENTS[x.dtype], per_vector=True)
            return Operand("x", self.relax(shape))
        codes, scales = map(repeat, x._views())
        self.add("x", codes, FP4, per_vector=True)
        self.add("x_scales", scales, FORMATS[x.format].scale_element, per_vector=True)
        self.add_floats("x_global", x.global_scale, per_vector=True)
        layouts = CODE_LAYOUTS[x.code_layout], SCALE_LAYOUTS[x.scale_layout]
        return Operand("x", self.relax(shape), *layouts)

    def add_experts(self, ids: View) -> None:
        if ids.dtype not in ("int32", "int64"):
            raise TypeError(f"expected experts of dtype int32 or int64, found {ids.dtype}")
        self.add("experts", ids, f"i{ids.dtype[3:]}", per_vector=True)

    def add_bias(self, name: str, bias: Array | None, w: BlockScaled) -> None:
        if bias is not None:
            check_shape(name, _arrays.view(bias, name).shape, w.shape[-2:-1], w.shape[:-1])
            self.add_floats(name, bias)

    def add_norm(self, norm: Norm, x: BlockScaled | View) -> None:
        kind, weight, bias, epsilon = norm
        if kind is None:
            raise ValueError("expected a norm with norm_weight or norm_bias, found None")
        check_choice("norm", kind, NORMS)
        if isinstance(x, BlockScaled):
            raise TypeError("expected x to be floats with a norm, found a BlockScaled")
        if bias is not None and kind != "layer_norm":
            raise ValueError(f"expected the norm 'layer_norm' with norm_bias, found {kind!r}")
        for name, parameter in ("norm_weight", weight), ("norm_bias", bias):
            if parameter is not None:
                check_shape(name, _arrays.view(parameter, name).shape, x.shape[-1:])
                self.add_floats(name, parameter)
        self.append(Value("%norm_eps", None, "f32"), scalar_view(epsilon, "f32", "norm_eps"))

    def call(
        self, product: Product, results: Sequence[View], target: str | None, simulate: bool
    ) -> Binary:
        """Compiles `product` unless that is done, and runs it."""
        source, model, result = _to_mlir(product), None, results[0]
        if self.dynamic_axis is not None:
            model = _to_mlir(product.with_vectors(_model_count(result.shape[self.dynamic_axis])))
        target = choose_target(target, self.place)
        binary = build_once(source, target, simulate, model)
        binary.call("f", [*self.views, *results], self.place)
        is_tunable = not simulate and "batch_invariant" not in product.attributes
        if (products := recorded.get()) is not None and is_tunable:
            products[model or source, target] = None
        return binary

    def bind(self, names: tuple[str, ...]) -> list[tuple[int, Value, View]]:
        """Each argument with its place among the `names` of a call's operands."""
        return [(names.index(v.name), v, w) for v, w in zip(self.values, self.views, strict=True)]


def _model_count(count: int) -> int:
    """The number of vectors whose schedule serves `count` of them.

    The compiler would make a kernel for each range at once. This way only those in use are made.
    """
    return next((model for model in _MODEL_VECTORS if count <= model), _MODEL_VECTORS[-1])


@functools.cache
def distinct_counts() -> list[int]:
    """The smallest number of vectors that each of a product's kernels serves."""
    kernels = {(n in STATIC_VECTORS and n, _model_count(n)): n for n in range(1 << 14, 0, -1)}
    return sorted(kernels.values())


def check_shape(name: str, found: tuple[int, ...], *allowed: tuple[int, ...]) -> None:
    if found not in allowed:
        expected = " or ".join(map(str, dict.fromkeys(allowed)))
        raise ValueError(f"expected {name} of shape {expected}, found {found}")


def vector_shape(matrix: tuple[int, ...], x: tuple[int, ...], ids: Any) -> tuple[int, ...]:
    """The shape of the vectors as the product sees them."""
    if ids is not None:
        if len(matrix) != 3 or len(ids.shape) != 2:
            raise ValueError(
                f"expected w of shape (E, M, K) and experts of shape (N, T), "
                f"found {matrix} and {ids.shape}"
            )
        check_shape("x", x, (ids.shape[0], matrix[2]), (*ids.shape, matrix[2]))
        return (*ids.shape, matrix[2])
    if len(matrix) not in (2, 3):
        raise ValueError(f"expected w of shape (M, K) or (L, M, K), found {matrix}")
    *batch, _, k = matrix
    if len(x) - len(batch) not in (1, 2) or x[-1] != k or list(x[: len(batch)]) != batch:
        several = str((*batch, "N", k)).replace("'", "")
        raise ValueError(f"expected x of shape {(*batch, k)} or {several}, found {x}")
    return x


def _check_operands(w: Any, x: Any, up: Any, quantize_x: bool) -> None:
    for operand in w, x, up:
        if isinstance(operand, BlockScaled):
            operand._check()
    for name, other in ("x", x), ("up", up):
        if isinstance(other, BlockScaled) and other.format != w.format:
            raise ValueError(
                f"expected {name} in the matrix's format, {w.format}, found {other.format}"
            )
    if up is not None:
        check_shape("up", up.shape, w.shape)
    if quantize_x and isinstance(x, BlockScaled):
        raise TypeError("expected x to be floats with quantize_x, found a BlockScaled")


def _check_joined(w: BlockScaled, joined: Joined) -> None:
    for other, _ in joined:
        other._check()
    matrices = [w, *(other for other, _ in joined)]
    if len({(m.format, len(m.shape), m.shape[:-2], m.shape[-1]) for m in matrices}) != 1:
        raise ValueError(f"expected matrices that differ only in their rows, found {matrices}")


def _split(result: View, sizes: Sequence[int]) -> list[View]:
    """Pieces of the last axis."""
    return [
        result._replace(
            address=result.address + start * result.itemsize, shape=(*result.shape[:-1], size)
        )
        for start, size in zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
    ]


def result_rows(w: BlockScaled, activation: str | None, has_up: bool) -> int:
    if activation is not None:
        check_choice("activation", activation, (*ACTIVATIONS, INTERLEAVED))
    if activation != INTERLEAVED:
        return w.shape[-2]
    if has_up or w.shape[-2] % 2:
        found = "up" if has_up else f"{w.shape[-2]} rows"
        raise ValueError(
            f"expected one matrix of gate and up rows for {INTERLEAVED}, found {found}"
        )
    return w.shape[-2] // 2


def _destination(
    out: Array, shape: tuple[int, ...], dtype: str | None, arguments: Arguments
) -> View:
    """`out`, or a stand-in if the kernel cannot write there."""
    view = _arrays.view(out, "out")
    _arrays.check_place(view, arguments.place, "out")
    check_shape("out", view.shape, shape)
    if dtype not in (None, view.dtype):
        raise TypeError(f"expected out of dtype {dtype}, found {view.dtype}")
    _arrays.check_writable(view, "out")
    # An element of the residual is read just before the same one of the result is written.
    inputs = [
        other
        for value, other in zip(arguments.values, arguments.views, strict=True)
        if value.name != "%residual"
        or not (other.address == view.address and other.is_laid_out_as(view))
    ]
    if view.has_contiguous_rows and not any(map(view.may_overlap, inputs)):
        return view
    return _arrays.view(view.place.empty(shape, view.dtype), "out")


def _gather(
    w: BlockScaled,
    x: BlockScaled | Array,
    up: BlockScaled | None,
    bias: Array | None,
    residual: Array | None,
    experts: Array | None,
    x_global_scale: float | Array | None,
    limit: float,
    out: Array | None,
    options: Options,
    norm: Norm | None = None,
    joined: Joined = (),
) -> tuple[tuple[Any, ...], Hashable]:
    """A call's operands, and the key of its launch."""
    is_scaled = isinstance(x, BlockScaled)
    operands: tuple[Any, ...] = (
        *(w._codes, w._scales, w._global_scale),
        *((None, None, None) if up is None else (up._codes, up._scales, up._global_scale)),
        *((x._codes, x._scales, x._global_scale) if is_scaled else (x, None, x_global_scale)),
        *(bias, residual, experts, limit),
    )
    more = None
    if norm or joined:
        operands += norm[1:] if norm else (None, None, None)
        for other, its_bias in joined:
            operands += other._codes, other._scales, other._global_scale, its_bias
        more = norm and norm[0], *[other._storage for other, _ in joined]
    describe = _launch.describe
    key = (
        options,
        more,
        w._storage,
        up and up._storage,
        is_scaled and (x._storage, x_global_scale is None),
        None if out is None else describe(out),
        *[None if operand is None else describe(operand) for operand in operands],
    )
    return operands, key


def find_launch(
    w: BlockScaled, x: Array, up: BlockScaled | None, bias: Array | None, options: Options
) -> _launch.Launch | None:
    """The launch that `run_matvec` kept for these operands and no others."""
    return _launch.find(_gather(w, x, up, bias, None, None, None, 0.0, None, options)[1])


def run_matvec(
    w: BlockScaled,
    x: BlockScaled | Array,
    up: BlockScaled | None,
    bias: Array | None,
    residual: Array | None,
    experts: Array | None,
    x_global_scale: float | Array | None,
    limit: float,
    out: Array | None,
    options: Options,
    norm: Norm | None = None,
    joined: Joined = (),
) -> Array:
    """`fp4.matvec`, on real arrays. This much runs for every call, so microseconds count.

    The results of `joined` matrices follow the first one's, in one array.
    """
    operands, key = _gather(
        w, x, up, bias, residual, experts, x_global_scale, limit, out, options, norm, joined
    )
    if launch := _launch.find(key):
        if x_global_scale is not None:
            check_global_scale(x_global_scale, "x_global_scale")
        if (result := launch(operands, out)) is not None:
            return result
    return _check_and_run(w, x, up, x_global_scale, out, options, norm, joined, operands, key)


def _check_and_run(
    w: BlockScaled,
    x: BlockScaled | Array,
    up: BlockScaled | None,
    x_global_scale: float | Array | None,
    out: Array | None,
    options: Options,
    norm: Norm | None,
    joined: Joined,
    operands: tuple[Any, ...],
    key: Hashable,
) -> Array:
    bias, residual, experts, limit = operands[_OPERANDS.index("%bias") :][:4]
    activation, quantize_x, rule, out_dtype, batch_invariant, constant_matrix, target, simulate = (
        options
    )
    _check_operands(w, x, up, quantize_x)
    _check_joined(w, joined)
    check_rule(rule, w.format)
    if not quantize_x and (rule is not None or x_global_scale is not None):
        raise ValueError("expected quantize_x=True with rule or x_global_scale, found False")
    vector = x if isinstance(x, BlockScaled) else float_view(x, "x")
    ids = None if experts is None else _arrays.view(experts, "experts").with_contiguous_rows()
    shape = vector_shape(w.shape, vector.shape, ids)
    rows = [result_rows(m, activation, up is not None) for m, _ in ((w, bias), *joined)]
    result_shape = (*shape[:-1], sum(rows))
    if isinstance(vector, BlockScaled) and shape != vector.shape:
        vector = vector.to_layout()

    arguments = Arguments(_arrays.view(w.codes, "w").place)
    axis = 0 if ids else len(w.shape) - 2
    is_plain = isinstance(vector, View) or vector.code_layout == vector.scale_layout == "plain"
    if len(shape) == len(w.shape) and shape[axis] not in STATIC_VECTORS and is_plain:
        arguments.dynamic_axis = axis
    matrices = tuple(arguments.add_matrix(name, m) for name, m in (("w", w), ("up", up)) if m)
    operand = arguments.add_vector(vector, shape)
    if x_global_scale is not None:
        if w.format != "nvfp4":
            raise ValueError(f"expected the format 'nvfp4' with x_global_scale, found {w.format!r}")
        arguments.append(*global_scale_argument(x_global_scale, arguments.place, "x_global_scale"))
    if ids:
        arguments.add_experts(ids)
    arguments.add_bias("bias", bias, w)
    if activation == INTERLEAVED:
        arguments.append(Value("%limit", None, "f32"), scalar_view(limit, "f32", "limit"))
    if residual is not None:
        check_shape("residual", _arrays.view(residual, "residual").shape, result_shape)
        arguments.add_floats("residual", residual, per_vector=True)
    if norm:
        arguments.add_norm(norm, vector)
    names: tuple[str, ...] = _OPERANDS
    for number, (other, its_bias) in enumerate(joined, 1):
        matrices += (arguments.add_matrix(f"w{number}", other),)
        arguments.add_bias(f"w{number}_bias", its_bias, other)
        names += tuple(f"%w{number}{part}" for part in ("", "_scales", "_global", "_bias"))

    dtype = None if out_dtype is None else _arrays.dtype_name(out_dtype)
    if out is None:
        dtype = dtype or ("float32" if isinstance(x, BlockScaled) else _arrays.dtype_name(x.dtype))
        _arrays.float_element(dtype, "the result")
        out = arguments.place.empty(result_shape, dtype)
        result = _arrays.view(out, "out")
    else:
        result = _destination(out, result_shape, dtype, arguments)

    flags = {"batch_invariant": batch_invariant, "constant_matrix": constant_matrix}
    product = Product(
        tuple(arguments.values),
        w.format,
        matrices,
        operand,
        _arrays.float_element(result.dtype, "out"),
        quantize_x,
        rule,
        activation,
        tuple(name for name, is_set in flags.items() if is_set),
        norm=norm[0] if norm else None,
        is_joined=bool(joined),
    )
    results = _split(result, rows)
    binary = arguments.call(product, results, target, simulate)
    if result.array is not out:
        out[...] = result.array
    else:
        _launch.remember(key, binary, operands, arguments.bind(names), results)
    return out
