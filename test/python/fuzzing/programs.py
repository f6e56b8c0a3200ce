"""Random functions around products, with their arguments and their exact results."""

import math
import zlib
from typing import NamedTuple

import numpy as np
from reference import BLOCKS, FLOAT_DTYPES, FORMATS, SCALE_ELEMENTS, quantize

from . import data
from .builder import CODE, Builder, Extent, Shape, Value, format_type, get_sizes, unpack
from .choices import Choices
from .epilogues import combine, convert, draw_epilogue, draw_tensor, select_positive
from .prologues import draw_prologue
from .results import draw_results
from .schedules import draw_schedule

PROFILES = {
    "small": (3, 5, 40, 512),
    "medium": (2, 9, 130, 2304),
    "long": (2, 3, 20, 20480),
    "tall": (1, 2, 600, 256),
    "very tall": (2, 2, 20000, 128),
    "many": (4, 40, 40, 512),
    "large": (1, 9, 1500, 5120),
}
"""The largest L, N, M and K."""


class Vectors(NamedTuple):
    operands: tuple[Value, ...]
    values: data.Array
    spread: data.Spread
    unit: float
    """About the smallest step between two values."""
    factors: Value | None = None
    """For each vector, what its sums are multiplied by."""


class Generator:
    def __init__(self, c: Choices, case: int, target: str, is_simulated: bool) -> None:
        self.c, self.target = c, target
        # Constants hold data, so that all cases of such a program must have the same.
        self.is_fixed = c.chance("allows constants", 0.06)
        self.case = c.within(f"case {0 if self.is_fixed else case}")
        rng = np.random.default_rng(zlib.crc32(f"{c.seed}/{self.case.prefix}".encode()))
        self.b = Builder(rng, self.is_fixed)
        self.format = c.pick("format", FORMATS)
        self.block = BLOCKS[self.format]
        profiles = [*["small", "medium"] * 5, *["long", "tall", "many"] * 2]
        self.largest = PROFILES[
            c.pick("profile", profiles + ["large", "very tall"] * (not is_simulated))
        ]

        # The simulator spends as long on a step past the end of K as on any other.
        self.span = (8_000_000 if is_simulated else 1 << 30) // math.prod(self.largest[:3])

    def generate(self) -> Builder:
        c, b = self.c, self.b
        is_stack, is_deep = c.chance("stack", 0.35), c.chance("deep", 0.2)
        outer = [self.draw_extent("L", self.largest[0])] * is_stack
        outer += [self.draw_extent("N", self.largest[1])] * c.chance("several vectors", 0.6)
        k = self.draw_extent("K", self.largest[3], self.block)
        rows = self.draw_extent("M", self.largest[2], self.block if is_deep else 1)
        vectors = self.draw_vectors(c.within("vector"), [*outer, k])

        def draw_part(s: Choices, height: Extent) -> Value:
            scope = s.within("other") if s.chance("differs", 0.15) else c.within("product")
            return self.scale(self.draw_product(scope, vectors, height, is_stack, s), vectors)

        if c.chance("several results", 0.3):
            draw_results(b, c.within("results"), draw_part)
            return b

        def draw_another(s: Choices) -> Value:
            # The same choices give the same types and schedule, and so one kernel for both.
            scope = s.within("other") if s.chance("differs", 0.2) else c.within("product")
            others, views = vectors, s if s.chance("own views", 0.5) else None
            if s.chance("own vectors", 0.4):
                size = self.draw_extent("K", self.largest[3], self.block, s) if k.is_dynamic else k
                others = self.draw_vectors(c.within("vector"), [*outer, size], views)
            return self.draw_product(scope, others, rows, is_stack, views)

        value = self.scale(self.draw_product(c.within("product"), vectors, rows, is_stack), vectors)
        value = draw_epilogue(b, c.within("epilogue"), value, draw_another)
        if is_deep and value.shape[-1].is_multiple_of(self.block):
            value = self.draw_second_layer(c.within("second"), value)
        b.results.append(value)
        return b

    def scale(self, sums: Value, vectors: Vectors) -> Value:
        if vectors.factors is None:
            return sums
        factors = self.b.broadcast(vectors.factors, sums.shape, [len(sums.shape) - 1])
        return combine(self.b, "arith.mulf", sums, factors)

    def draw_extent(
        self, name: str, largest: int, unit: int = 1, twin: Choices | None = None
    ) -> Extent:
        """A `twin` has the same type as the other extent of this name, but its own size."""
        is_dynamic = not self.is_fixed and self.c.chance(f"dynamic {name}", 0.35)
        multiple = unit * self.c.pick(f"multiple of {name}", [1, 1, 1, 4, 16, 32])
        multiple = multiple if multiple <= largest else unit
        c = self.case.within(twin.prefix if twin else "") if is_dynamic else self.c
        count = 0 if c.chance(f"no {name}", 0.015) else c.integer(name, 1, largest // multiple or 1)
        return Extent(count * multiple, is_dynamic, multiple)

    def draw_vectors(self, c: Choices, shape: Shape, views: Choices | None = None) -> Vectors:
        b, rows = self.b, get_sizes(shape[:-1])
        element = c.pick("element", ["f32", "bf16", "f16", CODE, CODE])
        kind = self.format if element == CODE else element
        is_quantized = element != CODE and c.chance("quantized", 0.25)
        if element != CODE and c.chance("prologue", 0.55):
            has_nan = self.case.chance("NaN", 0.15)
            value, factors = draw_prologue(b, c.within("prologue"), shape, element, has_nan)
            level = data.Spread(np.zeros(shape[-1].size // self.block), False, has_nan)
            return self.as_vectors(c, value, is_quantized, level, 1.0)._replace(factors=factors)
        exponents = c.pick("exponents", ["level", "level", "tilted", "wide"])
        reach = min(data.EXPONENTS[kind][1], data.EXPONENTS[self.format][1])
        reach *= exponents == "tilted"
        spread = data.Spread(
            b.rng.integers(-reach, reach + 1, shape[-1].size // self.block),
            exponents == "wide",
            self.case.chance("NaN", 0.15),
        )
        unit, c = 2.0 ** data.EXPONENTS[kind][0], views.within("vector") if views else c
        if element == CODE:
            codes, scales = data.draw_fp4(b.rng, self.format, rows, spread, -1)
            operands = self.draw_fp4_operand(c, shape, codes, scales)
            return Vectors(operands, data.decode(codes, scales, self.format), spread, unit)
        floats = data.draw_floats(b.rng, element, self.block, rows, spread)
        if c.chance("widened", 0.1):
            value = convert(b, b.operand(c, shape, "f32", floats.astype(np.float32)), element)
        else:
            value = b.operand(c, shape, element, floats)
        return self.as_vectors(c, value, is_quantized, spread, unit)

    def draw_fp4_operand(
        self, c: Choices, shape: Shape, codes: data.Array, scales: data.Array
    ) -> tuple[Value, Value]:
        if self.format == "nvfp4" or not c.chance("requantized", 0.1):
            return self.b.fp4_operand(c, shape, self.format, codes, scales)
        # Every rule keeps the values of MXFP4.
        floats = data.decode(codes, scales, self.format).astype(FLOAT_DTYPES["bf16"])
        return self.quantize(c, self.b.operand(c, shape, "bf16", floats), 1.0)

    def as_vectors(
        self, c: Choices, value: Value, is_quantized: bool, spread: data.Spread, unit: float
    ) -> Vectors:
        if not is_quantized:
            return Vectors((value,), value.data.astype(np.float64), spread, unit)
        codes, scales = self.quantize(c, value, unit)
        values = data.decode(codes.data, scales.data, self.format)
        return Vectors((codes, scales), values, spread, unit)

    def quantize(self, c: Choices, value: Value, unit: float) -> tuple[Value, Value]:
        clause, rule, scale = "", "floor", 1.0
        if self.format == "mxfp4":
            rule = c.pick("rule", ["floor", "even", "rceil"])
            clause = f" rule({rule})"
        elif c.chance("global scale", 0.6):
            scale = unit * self.case.pick("global scale", [1.0, 0.3, 7.0])
            clause = f" global_scale({self.b.parameter('f32', scale)})"
        blocks = [*value.shape[:-1], value.shape[-1].divide(self.block)]
        element = SCALE_ELEMENTS[self.format]
        types = f"{format_type(value.shape, CODE)}, {format_type(blocks, element)}"
        name = self.b.write(f"fp4.quantize {value.name}{clause} : {value.type} to {types}", 2)
        result = quantize(value.data, self.format, rule, scale)
        return (
            Value(f"{name}#0", value.shape, CODE, unpack(result.codes)),
            Value(f"{name}#1", blocks, element, result.scales),
        )

    def draw_second_layer(self, c: Choices, value: Value) -> Value:
        """Quantizes `value`, or multiplies its signs by another matrix."""
        b, shape = self.b, value.shape
        if len(shape) > 3 or c.chance("only quantized", 0.3):
            codes, scales = self.quantize(c, value, 1.0)
            b.results += [codes, scales] * c.chance("returns codes", 0.5)
            op = f"fp4.dequantize {codes.name}, {scales.name} : {codes.type}, {scales.type} to $"
            values = data.decode(codes.data, scales.data, self.format).astype(np.float32)
            return b.add(op, shape, "f32", values)
        element = c.pick("element", list(FLOAT_DTYPES))
        yes, no = (b.splat(c, shape, element, number) for number in (3.0, -0.5))
        spread = data.Spread(np.zeros(shape[-1].size // self.block), False, False)
        signs = select_positive(b, c, value, yes, no)
        vectors = self.as_vectors(c, signs, c.chance("quantized", 0.4), spread, 1.0)
        return self.draw_product(c, vectors, self.draw_extent("second M", 40), len(shape) == 3)

    def draw_outs(self, c: Choices, vectors: Vectors, shape: Shape, is_stack: bool) -> Value:
        kind = c.pick("outs", ["zero", "zero", "tensor", "tensor", "tensor", "product"])
        if kind == "zero" or vectors.spread.is_wide:
            return self.b.splat(c, shape, "f32", 0.0)
        if kind == "product":
            return self.draw_product(c.within("outs"), vectors, shape[-1], is_stack)
        # Decimal literals hold few digits.
        return draw_tensor(self.b, c.within("outs"), shape, "f32", max(vectors.unit, 2.0**-6))

    def draw_product(
        self,
        c: Choices,
        vectors: Vectors,
        rows: Extent,
        is_stack: bool,
        views: Choices | None = None,
    ) -> Value:
        """`views` chooses how the matrix is stored, if not as `c` would."""
        b = self.b
        *outer, k = vectors.operands[0].shape
        stack, experts, clauses = outer[:is_stack], None, ""
        if is_stack and c.chance("experts", 0.5):
            count = c.integer("E", 1, c.pick("most experts", [4, 4, 40]))
            stack = [Extent(count, not self.is_fixed and c.chance("dynamic E", 0.3))]
            shape = outer[: c.integer("rank of experts", 1, len(outer))]
            bits = c.pick("bits of experts", [32, 64])
            choices = [*range(count)] * 6 + [-1, count, 1 << (bits // 2), -(1 << bits - 1)]
            # Skewed routing sends most vectors to a few of these, and leaves experts empty.
            odds = b.rng.random(len(choices)) ** self.case.pick("skew", [0, 0, 8, 200]) + 1e-300
            indices = b.rng.choice(choices, get_sizes(shape), p=odds / odds.sum())
            indices = indices.astype(f"int{bits}")
            experts = b.operand(c.within("experts"), shape, f"i{bits}", indices)
            clauses += f" experts({experts.name} : {experts.type})"
        outs = self.draw_outs(c, vectors, [*outer, rows], is_stack)
        clauses += f" outs({outs.name} : $)"

        codes, scales = data.draw_fp4(
            b.rng, self.format, get_sizes([*stack, rows]), vectors.spread, 1
        )
        sums = self.make_exact(codes, scales, vectors.values, experts, outs.data)
        shape = [*stack, rows, k]
        # An extent that one operand knows need not be static in the others.
        if not self.is_fixed and c.chance("loose matrix", 0.08):
            dim = c.integer("loose dim", 0, len(shape) - 1)
            shape[dim] = Extent(shape[dim].size, True, k.multiple if shape[dim] is k else 1)
        matrix = self.draw_fp4_operand((views or c).within("matrix"), shape, codes, scales)

        attributes = [
            name for name in ("batch_invariant", "constant_matrix") if c.chance(name, 0.1)
        ]
        if c.chance("scheduled", 0.6):
            element = vectors.operands[0].element
            schedule = draw_schedule(
                c.within("schedule"),
                self.target,
                self.format if element == CODE else element,
                is_single=len(outer) == is_stack,
                is_k_static=not k.is_dynamic and k.size <= 5120,
                is_ordered="batch_invariant" in attributes,
                shares_matrix=experts is None or len(experts.shape) == 1,
                has_static_experts=experts is not None and not shape[0].is_dynamic,
                span=self.span,
            )
            clauses += f"\n      schedule(#fp4.schedule<{schedule}>)"
        clauses += f" {{{', '.join(attributes)}}}" * bool(attributes)
        uses = [
            f"{', '.join(v.name for v in values)} : {', '.join(v.type for v in values)}"
            for values in (matrix, vectors.operands)
        ]
        op = f"fp4.scaled_matvec matrix({uses[0]})\n      vector({uses[1]}){clauses} -> $"
        return b.add(op, outs.shape, "f32", sums.astype(np.float32))

    def make_exact(
        self,
        codes: data.Array,
        scales: data.Array,
        vectors: data.Array,
        experts: Value | None,
        outs: data.Array,
    ) -> data.Array:
        """Clears some of `codes` until every sum is exact, and gives the sums."""
        # Each vector gets a matrix of its own where experts need that.
        ids = experts.data if experts else None
        is_single = vectors.ndim < codes.ndim or (ids is not None and ids.ndim == 2)
        left, start = (v[..., None, :] if is_single else v for v in (vectors, outs))
        while True:
            matrix = data.decode(codes, scales, self.format)
            if ids is not None:
                is_valid = ((ids >= 0) & (ids < len(codes)))[..., None, None]
                matrix = matrix[np.where(is_valid[..., 0, 0], ids, 0)]
            sums, is_exact = data.multiply(matrix, left, start.astype(np.float64), self.block)
            if ids is not None:
                sums, is_exact = np.where(is_valid, sums, start), is_exact | ~is_valid
            if is_exact.all():
                return sums.reshape(outs.shape)
            rows = ~is_exact.reshape(-1, is_exact.shape[-1]).all(0)
            codes[..., rows, :] *= self.b.rng.random(codes[..., rows, :].shape) < 0.4


def generate(c: Choices, case: int, target: str, is_simulated: bool) -> Builder:
    with np.errstate(all="ignore"):
        return Generator(c, case, target, is_simulated).generate()
