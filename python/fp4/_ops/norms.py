"""The IR of the norms that `fp4.matvec` applies to its vectors."""

from collections.abc import Callable

from .._core.ir import Function, Value

NORMS = ("rms_norm", "llama_rms_norm", "layer_norm")


def _mean(f: Function, term: Callable[..., Value], x: Value, *means: Value) -> Value:
    """Of `term` along each vector, in f32."""
    *outer, k = x.shape or ()
    (sums,) = f.map_into(
        lambda *elements: [f.apply("arith.addf", term(*elements[:-1]), elements[-1])],
        [f.zeros(tuple(outer), x)],
        x,
        *means,
        reduces=True,
    )
    return f.map(lambda total: f.apply("arith.divf", total, k or 0), "f32", sums)


def normalize(
    f: Function, kind: str, x: Value, epsilon: Value, weight: Value | None, bias: Value | None
) -> Value:
    """`x` after the norm, in its own type."""

    def center(element: Value, mean: Value | None = None) -> Value:
        wide = f.convert(element, "f32")
        return f.apply("arith.subf", wide, mean) if mean else wide

    def square(*elements: Value) -> Value:
        centered = center(*elements)
        return f.apply("arith.mulf", centered, centered)

    means = [_mean(f, center, x)] if kind == "layer_norm" else []
    variances = _mean(f, square, x, *means)
    factors = f.map(
        lambda v: f.apply("math.rsqrt", f.apply("arith.addf", v, epsilon)), "f32", variances
    )
    steps = {p: name for p, name in ((weight, "arith.mulf"), (bias, "arith.addf")) if p}

    def finish(element: Value, factor: Value, *others: Value) -> list[Value]:
        value = f.apply("arith.mulf", center(element, *others[: len(means)]), factor)
        if kind == "llama_rms_norm":
            value = f.convert(f.convert(value, x.element), "f32")
        for name, parameter in zip(steps.values(), others[len(means) :], strict=True):
            value = f.apply(name, value, f.convert(parameter, "f32"))
        return [f.convert(value, x.element)]

    axes = dict.fromkeys(steps, (len(x.shape or ()) - 1,))
    result = f.empty_like(x, x.element)
    return f.map_into(finish, [result], x, factors, *means, *steps, axes=axes)[0]
