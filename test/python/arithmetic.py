"""Each op of Arithmetic.def on each type, with its inputs and NumPy's result.

Run this file to measure the table of accuracy in docs/numerics.md, or the rows named.
"""

import ctypes
import ctypes.util
import functools
import itertools
import math
import operator
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

import fp4
import ml_dtypes
import numpy as np
from commands import ROOT

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
INTEGERS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 64}
SMALL_FLOATS = {
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
}
BITS = INTEGERS | {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
INPUTS = "abcd"


class Case(NamedTuple):
    """`text` defines %r from the inputs. Its other values start with %r, too."""

    text: str
    result: str
    reference: Callable
    """Of the inputs. For floats the exact value; for integers, masked where it is undefined."""
    function: str | None = None
    """The row of the docs' table that bounds its error, if it is not rounded correctly."""
    has_signed_zeros: bool = True


def accepted_ops():
    text = (ROOT / "lib/Transforms/Partition/Arithmetic.def").read_text()
    return set(re.findall(r'^FP4_ARITHMETIC\("(.*)",', text, re.MULTILINE))


def round_to(values, element):
    """Rounds once. `astype` goes through f32 on its way to bf16."""
    info = ml_dtypes.finfo(FLOATS[element])
    unit = last_place(values, element)
    rounded = np.where(np.isfinite(values), np.rint(values / unit) * unit, values)
    return np.where(abs(rounded) > float(info.max), np.copysign(np.inf, values), rounded)


def last_place(values, element):
    info = ml_dtypes.finfo(FLOATS[element])
    exponent = np.where(values == 0, info.minexp, np.maximum(np.frexp(values)[1] - 1, info.minexp))
    return np.ldexp(np.ones_like(values), exponent - info.nmant)


def fused(element):
    def in_libm(a, b, c, _):
        name, scalar = ("fma", ctypes.c_double) if element == "f64" else ("fmaf", ctypes.c_float)
        function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
        function.restype, function.argtypes = scalar, [scalar] * 3
        return np.vectorize(function)(*(x.astype(float) for x in (a, b, c)))

    def exactly(a, b, c, _):
        """A term far below the other only breaks ties, so it may grow until the sum is exact."""
        terms = np.array([a * b, c])
        floor = np.where(np.isfinite(terms) & (terms != 0), abs(terms[::-1]) * 2.0**-40, 0)
        first, second = np.copysign(np.maximum(abs(terms), np.nan_to_num(floor, posinf=0)), terms)
        return first + second

    return exactly if BITS[element] == 16 else in_libm


def maximum(a, b):
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def minimum(a, b):
    return -maximum(-a, -b)


def in_float64(function):
    return lambda x: np.vectorize(function)(x.astype(float))


POLYNOMIALS = {
    "cos": np.cos,
    "erf": in_float64(math.erf),
    "erfc": in_float64(math.erfc),
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "sin": np.sin,
    "tanh": np.tanh,
}
UNARY = {
    "arith.negf": np.negative,
    "math.absf": abs,
    "math.ceil": np.ceil,
    "math.floor": np.floor,
    "math.round": lambda x: np.copysign(np.floor(abs(x)) + (np.modf(abs(x))[0] >= 0.5), x),
    "math.roundeven": np.rint,
    "math.sqrt": lambda x: np.sqrt(x.astype(float)),
    "math.trunc": np.trunc,
}
BINARY = {
    "arith.addf": operator.add,
    "arith.divf": operator.truediv,
    "arith.maximumf": maximum,
    "arith.maxnumf": np.fmax,
    "arith.minimumf": minimum,
    "arith.minnumf": np.fmin,
    "arith.mulf": operator.mul,
    "arith.subf": operator.sub,
    "math.copysign": np.copysign,
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
EXPONENTS = [-7, -2, -1, 0, 1, 2, 3, 4, 7]


def function_cases(t):
    def case(name, function):
        return Case(f"%r = math.{name} %a : {t}", t, lambda a, *_: function(a), name)

    yield case("rsqrt", lambda x: 1 / np.sqrt(x))
    if t != "f64":
        for name, function in POLYNOMIALS.items():
            yield case(name, lambda x, function=function: function(x.astype(float)))
        text = f"%r2 = arith.constant 2.0 : {t}\n%r = math.powf %r2, %a : {t}"
        yield Case(text, t, lambda a, *_: np.exp2(a), "exp2")
    for n in EXPONENTS:
        for text in (
            f"%rn = arith.constant {n}.0 : {t}\n%r = math.powf %a, %rn : {t}",
            f"%rn = arith.constant {n} : i32\n%r = math.fpowi %a, %rn : {t}, i32",
        ):
            yield Case(text, t, lambda a, *_, n=n: a**n, "powf" if "powf" in text else "fpowi")


def truncate(values, bits, is_signed):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if is_signed else (0, 2**bits)
    whole = np.trunc(values)
    fits = (whole >= low) & (whole < high)
    return np.ma.array(
        np.where(fits, whole, 0).astype(np.int64 if is_signed else np.uint64), None, mask=~fits
    )


def float_cases(t):
    yield from function_cases(t)
    for name, function in UNARY.items():
        yield Case(f"%r = {name} %a : {t}", t, lambda a, *_, f=function: f(a))
    for name, function in BINARY.items():
        # f64 has so many bits that rounding through it changes nothing for the other types.
        yield Case(
            f"%r = {name} %a, %b : {t}",
            t,
            lambda a, b, *_, f=function: f(a.astype(float), b.astype(float)),
            has_signed_zeros="num" not in name,
        )
    yield Case(f"%r = math.fma %a, %b, %c : {t}", t, fused(t))
    text = f"%r = math.clampf %a to [%c, %d] : {t}"
    yield Case(text, t, lambda a, _, c, d: minimum(maximum(a, c), d))
    text = f"%rc = arith.cmpf olt, %a, %b : {t}\n%r = arith.select %rc, %c, %a : {t}"
    yield Case(text, t, lambda a, b, c, _: np.where(a < b, c, a))

    predicates = COMPARISONS | {"rd": lambda a, _: a == a, "no": lambda a, _: a < a}
    for name, holds in predicates.items():
        if name != "no":
            text = f"%r = arith.cmpf o{name}, %a, %b : {t}"
            yield Case(text, "i1", lambda a, b, *_, f=holds: f(a, b) & (a == a) & (b == b))
        if name != "rd":
            text = f"%r = arith.cmpf u{name}, %a, %b : {t}"
            yield Case(text, "i1", lambda a, b, *_, f=holds: f(a, b) | (a != a) | (b != b))

    for other in FLOATS:
        if BITS[other] != BITS[t]:
            name = "extf" if BITS[other] > BITS[t] else "truncf"
            yield Case(f"%r = arith.{name} %a : {t} to {other}", other, lambda a, *_: a)
    for other, sign in itertools.product(INTEGERS.keys() - {"index"}, "su"):
        convert = functools.partial(truncate, bits=BITS[other], is_signed=sign == "s")
        text = f"%r = arith.fpto{sign}i %a : {t} to {other}"
        yield Case(text, other, lambda a, *_, f=convert: f(a))
    yield Case(
        f"%r = arith.bitcast %a : {t} to i{BITS[t]}",
        f"i{BITS[t]}",
        lambda a, *_: np.ma.array(a.astype(FLOATS[t]).view(f"i{BITS[t] // 8}"), mask=a != a),
    )


def integer_cases(t):
    """Inputs are Python's signed integers. %c is a safe divisor, and %d a safe shift."""
    bits = BITS[t]

    def u(x):
        return x % 2**bits

    def quotient(a, c):
        return abs(a) // abs(c) * np.sign(a) * np.sign(c)

    for name, (operand, function) in {
        "addi": ("b", operator.add),
        "andi": ("b", operator.and_),
        "ceildivsi": ("c", lambda a, c: -(-a // c)),
        "ceildivui": ("c", lambda a, c: -(-u(a) // u(c))),
        "divsi": ("c", quotient),
        "divui": ("c", lambda a, c: u(a) // u(c)),
        "floordivsi": ("c", operator.floordiv),
        "maxsi": ("b", np.maximum),
        "maxui": ("b", lambda a, b: np.maximum(u(a), u(b))),
        "minsi": ("b", np.minimum),
        "minui": ("b", lambda a, b: np.minimum(u(a), u(b))),
        "muli": ("b", operator.mul),
        "ori": ("b", operator.or_),
        "remsi": ("c", lambda a, c: a - c * quotient(a, c)),
        "remui": ("c", lambda a, c: u(a) % u(c)),
        "shli": ("d", operator.lshift),
        "shrsi": ("d", operator.rshift),
        "shrui": ("d", lambda a, d: u(a) >> d),
        "subi": ("b", operator.sub),
        "xori": ("b", operator.xor),
    }.items():
        # In i1, the only divisor is -1, and -1 / -1 overflows.
        if bits > 1 or not re.search("(div|rem)si", name):
            index = INPUTS.index(operand)
            text = f"%r = arith.{name} %a, %{operand} : {t}"
            yield Case(text, t, lambda *x, f=function, index=index: f(x[0], x[index]))
    yield Case(f"%r = math.absi %a : {t}", t, lambda a, *_: abs(a))
    text = f"%rc = arith.cmpi slt, %a, %b : {t}\n%r = arith.select %rc, %c, %a : {t}"
    yield Case(text, t, lambda a, b, c, _: np.where(a < b, c, a))
    text = f"%rl, %r = arith.mulsi_extended %a, %b : {t}"
    yield Case(text, t, lambda a, b, *_: a * b >> bits)
    text = f"%rl, %r = arith.mului_extended %a, %b : {t}"
    yield Case(text, t, lambda a, b, *_: u(a) * u(b) >> bits)
    text = f"%rl, %r = arith.addui_extended %a, %b : {t}, i1"
    yield Case(text, "i1", lambda a, b, *_: u(a) + u(b) >> bits)

    for sign, view in ("s", operator.pos), ("u", u):
        for name, holds in COMPARISONS.items():
            text = f"%r = arith.cmpi {'' if name in ('eq', 'ne') else sign}{name}, %a, %b : {t}"
            yield Case(text, "i1", lambda a, b, *_, f=holds, view=view: f(view(a), view(b)))
        for other in BITS:
            if (t == "index") != (other == "index"):
                name = None if other in FLOATS else "index_cast" + "ui" * (sign == "u")
            elif other in FLOATS:
                name = f"{sign}itofp"
            else:
                name = f"ext{sign}i" if BITS[other] > bits else "trunci" * (BITS[other] < bits)
            if name:
                text = f"%r = arith.{name} %a : {t} to {other}"
                yield Case(text, other, lambda a, *_, view=view: view(a))

    for other in FLOATS:
        if BITS[other] == bits and t != "index":
            yield Case(
                f"%r = arith.bitcast %a : {t} to {other}",
                other,
                lambda a, *_, other=other: a.astype(f"i{bits // 8}").view(FLOATS[other]),
            )
    if t == "index":
        yield from affine_cases()
    yield from chain_cases(t)


def chain_cases(t):
    """Two casts in a row, of which the first loses bits."""
    for sign, start in ("", -128), ("ui", 0):
        cast = f"arith.index_cast{sign}"
        if t == "index":
            text = f"%rn = {cast} %a : index to i8\n%r = {cast} %rn : i8 to index"
            yield Case(text, t, lambda a, *_, start=start: (a - start) % 256 + start)
        if t == "i32":
            text = f"%rn = arith.{sign or 'si'}tofp %a : i32 to f32\n"
            view = np.uint32 if sign else np.int32
            yield Case(
                f"{text}%r = arith.truncf %rn : f32 to bf16",
                "bf16",
                lambda a, *_, view=view: a.astype(np.int32).view(view).astype(np.float32),
            )


def affine_cases():
    for name, results, function in [
        ("apply", "d0 floordiv 7 + (d1 mod 5) * 3", lambda a, b, *_: a // 7 + b % 5 * 3),
        ("apply", "(d0 floordiv 2) ceildiv 3", lambda a, *_: -(-(a // 2) // 3)),
        ("max", "d0, d1, 3", lambda a, b, *_: np.maximum(np.maximum(a, b), 3)),
        ("min", "d0, d1, 3", lambda a, b, *_: np.minimum(np.minimum(a, b), 3)),
    ]:
        text = f"%r = affine.{name} affine_map<(d0, d1) -> ({results})>(%a, %b)"
        yield Case(text, "index", function)


def code_cases():
    """The formats' own types, which come from bytes and can only be chosen or extended."""
    for small, dtype in SMALL_FLOATS.items():
        width = 4 if small == "f4E2M1FN" else 8
        text = "%rc = arith.cmpi slt, %a, %b : i8\n"
        for name in "ac":
            source = f"%r{name}4" if width == 4 else f"%{name}"
            text += f"{source} = arith.trunci %{name} : i8 to i4\n" * (width == 4)
            text += f"%r{name}f = arith.bitcast {source} : i{width} to {small}\n"
        text += f"%rs = arith.select %rc, %rcf, %raf : {small}\n"

        def decode(a, b, c, _, width=width, dtype=dtype):
            return (np.where(a < b, c, a) % 2**width).astype(np.uint8).view(dtype)

        for result in FLOATS:
            yield Case(f"{text}%r = arith.extf %rs : {small} to {result}", result, decode)


@functools.cache
def cases(t):
    if t in FLOATS:
        return sorted(float_cases(t), key=lambda case: case.text)
    return [*integer_cases(t), *(code_cases() if t == "i8" else ())]


def float_inputs(t, rng):
    info, dtype, bits = ml_dtypes.finfo(FLOATS[t]), FLOATS[t], BITS[t]
    eps, least = float(info.eps), float(info.smallest_subnormal)
    edges = [0, least, float(info.tiny), 0.5 - eps / 4, 1 + eps, 1.5, float(info.max), np.inf]
    edges = np.array([*edges, *np.negative(edges), np.nan]).astype(dtype)
    triples = np.array(np.meshgrid(edges, edges, edges)).reshape(3, -1)

    def draw(count):
        return rng.integers(0, 2**bits, count, f"u{bits // 8}").view(dtype)

    if bits == 16:
        a = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    else:
        # Just off the ties of each narrower type, the integers, and the zeros of the sines.
        ties = [(1 + 2.0**-n) * (1 + s * eps) for n in (8, 11, 24) for s in (-1, 0, 1)]
        usual = [np.arange(-320, 320) / 2, np.arange(500) * np.pi / 2, rng.normal(0, 3, 3000)]
        usual += [np.outer(ties, 2.0 ** np.arange(-140, 128, 3)).ravel(), [16367173 * 2.0**72]]
        usual += [np.ldexp(1 + rng.random(1000), rng.integers(-30, 70, 1000))]
        a = np.concatenate([np.concatenate(usual).astype(dtype), draw(4000)])
    b = rng.permutation(a)
    # A third of the addends cancel the product, and leave what an unfused one would lose.
    c = np.where(rng.random(len(a)) < 1 / 3, -(a * b), rng.permutation(a)).astype(dtype)
    a, b, c = np.concatenate([triples, [a, b, c]], axis=1)
    low, high = c.astype(float), b.astype(float)
    return a, b, c, np.where(low < high, b, c)


def integer_inputs(t, rng):
    bits = BITS[t]
    # Around powers of two, and just off the ties of each float.
    edges = [0, 1, 2, 7, 2 ** (bits - 1) - 1, 2 ** (bits - 1)]
    edges += [-n for n in edges]
    values = [
        2**n + 2 ** (n - p) + s
        for n in range(8, bits)
        for p in (8, 11, 24, 53)
        if n >= p
        for s in (-1, 0, 1)
    ]
    values += [-n for n in values] + list(range(256))
    values += [int(rng.integers(2**63)) >> int(rng.integers(64)) for _ in range(300)]
    pairs = [
        *itertools.product(edges, edges),
        *zip(values, rng.permutation(np.array(values, object)), strict=True),
    ]
    a, b = (np.array(pairs, object).T + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    unsafe = (b == 0) | ((b == -1) & (a == -(2 ** (bits - 1))))
    return a, b, np.where(unsafe, -1 if bits == 1 else 3, b), b % bits


def store(values, t):
    if t in FLOATS:
        return values
    return values.astype(bool if t == "i1" else f"i{BITS[t] // 8}")


@functools.cache
def inputs_and_results(t):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        inputs = (float_inputs if t in FLOATS else integer_inputs)(t, rng)
        exact = [x.astype(float).astype(np.longdouble) if t in FLOATS else x for x in inputs]
        results = [expect(case, exact) for case in cases(t)]
    return [store(x, t) for x in inputs], results


def expect(case, inputs):
    values = as_result(case.reference(*inputs), case.result)
    if case.result in FLOATS and not case.function:
        return round_to(values, case.result).astype(float)
    # Long doubles are slow, and only f64 needs them.
    return values.astype(float) if case.function and case.result != "f64" else values


def as_result(values, t):
    """Floats exactly, and integers as their bits, masked where they are undefined."""
    if t in FLOATS and values.dtype == object:
        # Halves, because NumPy converts Python's large integers through f64.
        high, low = (
            (part).astype(np.int64).astype(np.longdouble) for part in (values >> 32, values % 2**32)
        )
        return high * 2**32 + low
    if t in FLOATS:
        return (
            values if values.dtype == np.longdouble else values.astype(float).astype(np.longdouble)
        )
    data = np.ma.getdata(values)
    data = data % 2**64 if data.dtype == object else data
    return np.ma.array(
        data.astype(np.uint64) & np.uint64(2 ** BITS[t] - 1), mask=np.ma.getmask(values)
    )


def body(selected):
    return "\n".join(case.text.replace("%r", f"%r{n}_") for n, case in enumerate(selected))


def kernel_source(t, selected):
    """One kernel with a result for each case."""

    def tensors(elements):
        return ", ".join(f"tensor<?x{element}>" for element in elements)

    def each(template):
        return [template.format(n=n, t=case.result) for n, case in enumerate(selected)]

    results = tensors(case.result for case in selected)
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(INPUTS) + len(selected)))
    return f"""
    func.func @f({", ".join(f"%{x}s: tensor<?x{t}>" for x in INPUTS)}) -> ({results}) {{
      %zero = arith.constant 0 : index
      %size = tensor.dim %as, %zero : tensor<?x{t}>
      {" ".join(each("%e{n} = tensor.empty(%size) : tensor<?x{t}>"))}
      %y:{len(selected)} = linalg.generic
          {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(f"%{x}s" for x in INPUTS)} : {tensors([t] * len(INPUTS))})
          outs({", ".join(each("%e{n}"))} : {results}) {{
      ^bb0({", ".join([f"%{x}: {t}" for x in INPUTS] + each("%o{n}: {t}"))}):
        {body(selected)}
        linalg.yield {", ".join(each("%r{n}_"))} : {", ".join(each("{t}"))}
      }} -> ({results})
      return {", ".join(each("%y#{n}"))} : {results}
    }}"""


def launcher_source(t, selected):
    """Gives each case's bits as extents of empty tensors, which the launching code computes."""
    lines = ["%shift = arith.constant 32 : i64"]
    for n, case in enumerate(selected):
        value, element = f"%r{n}_", case.result
        if element in FLOATS or element == "index":
            name = "index_cast" if element == "index" else "bitcast"
            lines += [f"%b{n} = arith.{name} {value} : {element} to i{BITS[element]}"]
            value, element = f"%b{n}", f"i{BITS[element]}"
        if element != "i64":
            lines += [f"%w{n} = arith.extui {value} : {element} to i64"]
            value = f"%w{n}"
        lines += [f"%h{n} = arith.shrui {value}, %shift : i64"]
        for half, source in ("low", value), ("high", f"%h{n}"):
            lines += [
                f"%{half}{n}t = arith.trunci {source} : i64 to i32",
                f"%{half}{n}i = arith.index_castui %{half}{n}t : i32 to index",
                f"%{half}{n} = tensor.empty(%{half}{n}i) : tensor<?x0xi8>",
            ]
    names = [f"%{half}{n}" for n in range(len(selected)) for half in ("low", "high")]
    results = ", ".join(["tensor<?x0xi8>"] * len(names))
    return f"""
    func.func @f({", ".join(f"%{x}: {t}" for x in INPUTS)}) -> ({results}) {{
      {body(selected)}
      {" ".join(lines)}
      return {", ".join(names)} : {results}
    }}"""


def count_ulps(found, exact, element):
    """Each error in units of the last place. It is infinite for a wrong NaN, infinity or sign."""
    with np.errstate(all="ignore"):
        found, rounded = found.astype(float), round_to(exact, element)
        errors = np.where(found == rounded, 0, np.inf)
        errors[np.isnan(found) & np.isnan(exact)] = 0
        finite = np.isfinite(found) & np.isfinite(rounded)
        errors[finite] = (abs(found - exact) / last_place(exact, element))[finite]
    errors[(np.signbit(found) != np.signbit(exact)) & ~np.isnan(exact)] = np.inf
    return errors


def sweep(t, stride=127):
    """Every 16-bit value; every `stride`th f32; and a million random f64."""
    if BITS[t] == 16:
        yield np.arange(1 << 16, dtype=np.uint16).view(FLOATS[t])
    elif t == "f64":
        yield np.random.default_rng(0).integers(0, 2**64, 1 << 20, np.uint64).view(float)
    else:
        for start in range(0, 1 << 32, 1 << 24):
            yield np.arange(start, start + (1 << 24), stride).astype(np.uint32).view(np.float32)


def measure(names):
    worst = {}
    for t in FLOATS:
        selected = [case for case in function_cases(t) if not names or case.function in names]
        if not selected:
            continue
        function = fp4.compile(kernel_source(t, selected), "cpu").f
        for x in sweep(t):
            exact = x.astype(np.longdouble if t == "f64" else float)
            for case, found in zip(selected, np.atleast_2d(function(x, x, x, x)), strict=True):
                error = count_ulps(found, case.reference(exact), t).max()
                row = worst.setdefault(case.function, {})
                row[t] = max(row.get(t, 0), error)
    for name, row in sorted(worst.items()):
        cells = [f"{np.ceil(row[t] * 100) / 100:.2f}" if t in row else "refused" for t in FLOATS]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        measure(sys.argv[1:])
