"""Block-scaled products as upstream dialects spell them, with their values in float64."""

from dataclasses import dataclass, field

import numpy as np
from reference import BLOCKS, SCALE_ELEMENTS, random_fp4, random_vector, to_float64
from sources import tensor


@dataclass
class Operand:
    name: str
    element: str
    axes: str
    data: np.ndarray


@dataclass
class Generic:
    """One linalg.generic over the loops l, n, m and K, in a random order.

    K is one loop (k), a block and an element (b, e), or a block, a byte and a nibble (b, j, h).
    """

    rng: np.random.Generator
    format: str = "nvfp4"
    kind: str = "f16"
    k_loops: str = "be"
    matrix_axes: str = "m"
    vector_axes: str = ""
    dynamic: str = ""
    global_scale: str | None = None
    extents: dict = field(default_factory=lambda: {"l": 2, "m": 24, "n": 3, "p": 2, "b": 3})

    def __post_init__(self):
        block = BLOCKS[self.format]
        self.extents = {"e": block, "j": block // 2, "h": 2, **self.extents}
        self.extents["k"] = self.extents["b"] * block
        self.operands, self.body, self.factors = [], [], []
        w = random_fp4(self.rng, self.shape(self.matrix_axes + "k"), self.format)
        x = random_vector(self.rng, self.shape(self.vector_axes + "k"), self.format, self.kind)
        self.add_fp4("w", w, self.matrix_axes)
        if self.kind == "fp4":
            self.add_fp4("x", x, self.vector_axes)
        else:
            axes = self.vector_axes + self.k_loops
            self.factors.append(self.widen(self.add("x", self.kind, axes, x), self.kind))

        self.out = self.shuffled(sorted({*self.matrix_axes, *self.vector_axes}))
        formula = f"{self.matrix_axes}k,{self.vector_axes}k"
        terms = [to_float64(w), to_float64(x)]
        if self.global_scale is not None:
            g = np.array(self.rng.uniform(0.5, 2, self.shape(self.global_scale)), np.float32)
            self.factors.append(self.add("g", "f32", self.global_scale, g))
            formula += f",{self.global_scale}"
            terms.append(g.astype(np.float64))
        self.init = np.array(self.rng.standard_normal(self.shape(self.out)), np.float32)
        self.expected = np.einsum(f"{formula}->{self.out}", *terms) + self.init
        self.magnitudes = np.einsum(f"{formula}->{self.out}", *map(abs, terms)) + abs(self.init)
        self.rng.shuffle(self.operands)
        self.arguments = [*(operand.data for operand in self.operands), self.init]

    def shuffled(self, axes):
        return "".join(self.rng.permutation(list(axes)))

    def shape(self, axes):
        return tuple(self.extents[axis] for axis in axes)

    def type(self, axes, element):
        is_dynamic = {*self.dynamic, *"bK"} if "k" in self.dynamic else self.dynamic
        sizes = {**self.extents, "K": self.extents["b"]}
        return tensor(["?" if axis in is_dynamic else sizes[axis] for axis in axes], element)

    def add(self, name, element, axes, data):
        shape = list(self.shape(axes.replace("K", "b")))
        if element == "f4E2M1FN":
            shape[-1] //= 2
        self.operands.append(Operand(name, element, axes, data.reshape(shape)))
        return f"%{name}v"

    def widen(self, value, element):
        if element != "f32":
            self.body.append(f"{value}f = arith.extf {value} : {element} to f32")
        return value + "f" * (element != "f32")

    def add_fp4(self, name, data, rows):
        element = SCALE_ELEMENTS[self.format]
        blocks = rows + ("K" if self.k_loops == "k" else "b")
        if self.k_loops == "bjh":
            byte = self.add(name, "i8", rows + "bj", data.codes.view(np.int8))
            raw = self.add(f"s{name}", "i8", blocks, data.scales.view(np.int8))
            code, scale = f"%{name}code", f"%{name}scale"
            self.body += [
                f"%{name}high = arith.shrui {byte}, %four : i8",
                f"%{name}picked = arith.select %is_low, {byte}, %{name}high : i8",
                f"%{name}bits = arith.trunci %{name}picked : i8 to i4",
                f"{code} = arith.bitcast %{name}bits : i4 to f4E2M1FN",
                f"{scale} = arith.bitcast {raw} : i8 to {element}",
            ]
        else:
            code = self.add(name, "f4E2M1FN", rows + self.k_loops, data.codes)
            scale = self.add(f"s{name}", element, blocks, data.scales)
        if self.format == "mxfp4" and self.rng.random() < 0.5:
            self.body.append(
                f"%{name}s = arith.scaling_extf {code}, {scale} : f4E2M1FN, {element} to f32"
            )
            self.factors.append(f"%{name}s")
        else:
            self.factors += [self.widen(code, "f4E2M1FN"), self.widen(scale, element)]

    def source(self):
        loops = self.shuffled(self.out + self.k_loops)
        body, factors = list(self.body), list(self.factors)
        if "h" in loops:
            body[:0] = [
                f"%h = linalg.index {loops.index('h')} : index",
                "%is_low = arith.cmpi eq, %h, %zero : index",
            ]
        while len(factors) > 1:
            self.rng.shuffle(factors)
            body.append(f"%p{len(factors)} = arith.mulf {factors[0]}, {factors[1]} : f32")
            factors[:2] = [f"%p{len(factors)}"]
        addends = ", ".join(self.rng.permutation(["%sum", factors[0]]))
        maps = [
            f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>".replace(
                "K", f"k floordiv {BLOCKS[self.format]}"
            )
            for axes in [*(operand.axes for operand in self.operands), self.out]
        ]
        iterators = ['"parallel"' if loop in self.out else '"reduction"' for loop in loops]
        names = [f"%{operand.name}" for operand in self.operands]
        types = [self.type(operand.axes, operand.element) for operand in self.operands]
        out, lines = self.type(self.out, "f32"), "\n".join(body)
        return f"""
        func.func @f({", ".join(map("{}: {}".format, names, types))}, %init: {out}) -> {out} {{
          %zero = arith.constant 0 : index
          %four = arith.constant 4 : i8
          %y = linalg.generic {{indexing_maps = [{", ".join(maps)}],
                               iterator_types = [{", ".join(iterators)}]}}
              ins({", ".join(names)} : {", ".join(types)}) outs(%init : {out}) {{
          ^bb0({", ".join(f"%{o.name}v: {o.element}" for o in self.operands)}, %sum: f32):
            {lines}
            %next = arith.addf {addends} : f32
            linalg.yield %next : f32
          }} -> {out}
          return %y : {out}
        }}"""


def random_generic(rng):
    matrix, vector = [
        ("m", ""),
        ("m", "n"),
        ("lm", "l"),
        ("lm", "ln"),
        ("pm", "n"),
        ("m", "pn"),
        ("", ""),
    ][rng.integers(7)]
    kind = rng.choice(["fp4", "f16", "bf16", "f32"])
    extents = {axis: int(rng.choice([1, 2, 5])) for axis in "lnpb"}
    extents["m"] = int(rng.choice([1, 7, 24]))
    return Generic(
        rng,
        format=rng.choice(list(BLOCKS)),
        kind=kind,
        # Some operand must have a dimension for each loop.
        k_loops=rng.choice(["k", "be", "bjh"][: 2 if kind == "fp4" else 3]),
        matrix_axes=matrix,
        vector_axes=vector if kind == "fp4" else "".join(rng.permutation(list(vector))),
        dynamic="".join(axis for axis in "lmnpk" if rng.random() < 0.3),
        global_scale=[None, None, "", matrix[-1:], vector[:1]][rng.integers(5)],
        extents=extents,
    )
