"""Follows a wavefront through CDNA assembly, and counts what it executes and waits for.

Only integer arithmetic is evaluated, which is all that addresses and branches depend on. What a
load gives, or any other instruction, is unknown, and an address or a branch must not use it.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

LANES = 64
LINE = 128
Lanes = Any
"""An int, or an array with one for each lane; None if it is unknown."""

ARITHMETIC: dict[str, Callable[..., Lanes]] = {
    "mov": lambda a: a,
    "movk": lambda a: signed(a, 16),
    "not": operator.invert,
    "bfrev": lambda a: int(f"{a:032b}"[::-1], 2),
    "brev": lambda a: int(f"{a:032b}"[::-1], 2),
    "add": operator.add,
    "addk": lambda a, b: a + signed(b, 16),
    "add3": lambda a, b, c: a + b + c,
    "addc": lambda a, b, carry: a + b + carry,
    "sub": operator.sub,
    "subb": lambda a, b, borrow: a - b - borrow,
    "subbrev": lambda a, b, borrow: b - a - borrow,
    "subrev": lambda a, b: b - a,
    "mul": operator.mul,
    "mulk": lambda a, b: a * signed(b, 16),
    "mul_lo": operator.mul,
    "mul_hi": lambda a, b: a * b >> 32,
    "mad": lambda a, b, c: a * b + c,
    "min": np.minimum,
    "max": np.maximum,
    "and": operator.and_,
    "andn2": lambda a, b: a & ~b,
    "or": operator.or_,
    "orn2": lambda a, b: a | ~b,
    "or3": lambda a, b, c: a | b | c,
    "xor": operator.xor,
    "and_or": lambda a, b, c: a & b | c,
    "lshl": operator.lshift,
    "lshr": operator.rshift,
    "ashr": operator.rshift,
    "lshlrev": lambda a, b: b << a,
    "lshrrev": lambda a, b: b >> a,
    "ashrrev": lambda a, b: b >> a,
    "lshl_or": lambda a, b, c: a << b | c,
    "lshl_add": lambda a, b, c: (a << b) + c,
    "add_lshl": lambda a, b, c: a + b << c,
    "alignbit": lambda a, b, c: (a << 32 | b) >> c,
    "bfe": lambda a, b, c=None: a >> b % 32 & (1 << (b >> 16 if c is None else c)) - 1,
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
COMPARISONS["lg"] = operator.ne
WIDTHS = {"ubyte": 1, "ushort": 2, "dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16}


def signed(value: Lanes, bits: int) -> Lanes:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def each(value: Lanes) -> Lanes:
    return np.broadcast_to(np.array(value, object), LANES)


def to_lanes(mask: int) -> Lanes:
    return np.array([mask >> lane & 1 for lane in range(LANES)], object)


def to_mask(lanes: Lanes) -> int:
    return sum(int(bit) << lane for lane, bit in enumerate(each(lanes)))


def split(operand: str) -> list[str]:
    """The 32-bit registers of an operand."""
    if span := re.fullmatch(r"([sva])\[(\d+):(\d+)\]", operand):
        return [f"{span[1]}{number}" for number in range(int(span[2]), int(span[3]) + 1)]
    return [f"{operand}_lo", f"{operand}_hi"] if operand in ("vcc", "exec") else [operand]


class Load(NamedTuple):
    codes: int
    """The bytes that it takes from the matrix's codes."""
    depth: int
    """One more than the deepest load that had to end before it started."""


class Wait(NamedTuple):
    pending: int
    codes_in_flight: int
    codes_started: int


@dataclass
class Trace:
    instructions: int = 0
    codes: int = 0
    lines: int = 0
    """Of codes, counted once for each load that touches them."""
    serial_waits: int = 0
    waits: list[Wait] = field(default_factory=list)

    def steady_waits(self) -> list[Wait]:
        """Those from the first arrival of codes until the last of them are asked for."""
        return [w for w in self.waits if w.codes_in_flight < w.codes_started < self.codes]

    def least_in_flight(self) -> int:
        return min((wait.codes_in_flight for wait in self.steady_waits()), default=self.codes)


class Wavefront:
    """`codes` are the addresses of the matrix's codes. `arguments` are 64 bits each."""

    def __init__(self, arguments: list[int], codes: range, workgroup: int, index: int):
        self.arguments, self.codes = arguments, codes
        self.registers: dict[str, Lanes] = {"s2": workgroup, "scc": 0}
        self.registers["v0"] = each(range(LANES * index, LANES * (index + 1)))
        self.write("exec", -1)
        self.in_flight: list[Load] = []
        self.trace = Trace()

    def read(self, operand: str) -> Lanes:
        if re.fullmatch(r"-?(0x\w+|\d+)", operand):
            return int(operand, 0)
        parts: list[Any] = [self.registers.get(register) for register in split(operand)]
        if any(part is None for part in parts):
            return None
        return sum(part << 32 * index for index, part in enumerate(parts))

    def need(self, operand: str) -> Lanes:
        if (value := self.read(operand)) is None:
            raise ValueError(f"expected a known value in {operand}; an instruction has no model")
        return value

    def write(self, operand: str, value: Lanes) -> None:
        for index, register in enumerate(split(operand)):
            part = None if value is None else value >> 32 * index & 0xFFFFFFFF
            old = self.registers.get(register)
            if re.match(r"v\d", register) and part is not None and old is not None:
                part = np.where(to_lanes(self.need("exec")), each(part), each(old))
            self.registers[register] = part

    def run(self, assembly: str) -> Trace:
        lines = [text for line in assembly.splitlines() if (text := line.split(";")[0].strip())]
        at = 0
        while lines[at] != "s_endpgm":
            name, *words = re.split(r"[\s,]+", lines[at])
            at += 1
            if name.startswith("."):
                continue
            self.trace.instructions += 1
            if "branch" not in name:
                self.execute(re.sub("_e(32|64)$", "", name), words)
            elif self.is_taken(name.split("_")[-1]):
                at = lines.index(f"{words[0]}:")
        return self.trace

    def is_taken(self, condition: str) -> bool:
        if condition == "branch":
            return True
        register, sense = re.findall("(scc|vcc|exec)(.+)", condition)[0]
        return bool(self.need(register)) == (sense in ("1", "nz"))

    def execute(self, name: str, words: list[str]) -> None:
        if name == "s_waitcnt":
            for count in re.findall(r"vmcnt\((\d+)\)", " ".join(words)):
                self.wait(int(count))
        elif name.startswith("s_load"):
            first = int(words[2], 0)
            self.write(
                words[0], sum(a << 64 * i for i, a in enumerate(self.arguments)) >> 8 * first
            )
        elif re.match("(buffer|global|flat)_load", name):
            self.load(name, words)
        elif name.startswith(("v_cmp", "s_cmp")):
            self.compare(name, words)
        elif "saveexec" in name:
            old = self.need("exec")
            self.write("exec", ARITHMETIC[name.split("_")[1]](self.need(words[1]), old))
            self.write(words[0], old)
        elif words and not re.search("store|ds_write", name):
            self.write(words[0], self.compute(name, words))

    def wait(self, count: int) -> None:
        ended = self.in_flight[: max(len(self.in_flight) - count, 0)]
        del self.in_flight[: len(ended)]
        trace = self.trace
        trace.serial_waits = max([trace.serial_waits, *(load.depth for load in ended)])
        trace.waits.append(Wait(count, sum(load.codes for load in self.in_flight), trace.codes))

    def load(self, name: str, words: list[str]) -> None:
        addresses: list[int] = []
        if "lds" not in words:
            result, *words = words
        if name.startswith("buffer"):
            low, high, size, _ = (self.need(register) for register in split(words[1]))
            offset = sum(int(word[7:]) for word in words if word.startswith("offset:"))
            offsets = each(offset + (self.need(words[0]) if "offen" in words else 0))
            active = offsets[(to_lanes(self.need("exec")) == 1) & (offsets < size)]
            addresses = list(active + (high << 32 | low))
        if "lds" not in words:
            self.write(result, None)
        codes = [address for address in addresses if address in self.codes]
        # A load that is out of range in every lane takes a place in the queue, but no time.
        depth = self.trace.serial_waits + 1 if addresses or not name.startswith("buffer") else 0
        self.in_flight.append(Load(len(codes) * WIDTHS[name.split("_")[2]], depth))
        self.trace.codes += self.in_flight[-1].codes
        self.trace.lines += len({address // LINE for address in codes})

    def read_as(self, kind: str, operands: list[str]) -> list[Lanes] | None:
        """`kind` is a suffix such as i32 or u64. Gives None if any operand is unknown."""
        values = [self.read(operand) for operand in operands]
        if any(value is None for value in values):
            return None
        bits = int(kind[1:])
        return [signed(v, bits) if kind[0] == "i" else v % (1 << bits) for v in values]

    def compare(self, name: str, words: list[str]) -> None:
        _, form, relation, kind = name.split("_")[:4]
        values = None if kind[0] == "f" or "sdwa" in name else self.read_as(kind, words[-2:])
        if values and form == "cmpk" and kind[0] == "i":
            values[1] = signed(values[1], 16)
        holds: Any = values and COMPARISONS[relation](*values)
        if name.startswith("s_"):
            self.registers["scc"] = None if values is None else int(holds)
        else:
            self.write(words[0], None if values is None else to_mask(holds) & self.need("exec"))

    def compute(self, name: str, words: list[str]) -> Lanes:
        """The result, after setting any carry."""
        parts = re.fullmatch(r"([sv])_(\w+?)_(?:[iu]\d+_)?([biu]\d\d)", name)
        if not parts or "clamp" in words:
            return None
        unit, verb, kind = parts.groups()
        sources = words[:2] if verb in ("addk", "mulk") else words[1:]
        if verb.endswith("_co") or (name.startswith("v_mad_") and "64" in name):
            return self.compute_with_carry(verb, kind, words)
        if verb == "bitop3":
            table, values = int(sources.pop()[7:], 0), self.read_as(kind, sources)
            return values and sum(
                (values[0] ^ (row >> 2) - 1)
                & (values[1] ^ (row >> 1 & 1) - 1)
                & (values[2] ^ (row & 1) - 1)
                for row in range(8)
                if table >> row & 1
            )
        if verb in ("cndmask", "cselect"):
            choice, values = (
                self.read(words[3] if unit == "v" else "scc"),
                self.read_as(kind, sources[:2]),
            )
            if choice is None or values is None:
                return None
            return (
                np.where(to_lanes(choice), *map(each, values[::-1]))
                if unit == "v"
                else values[1 - choice]
            )
        if verb in ("addc", "subb"):
            sources = [*sources, "scc"]
        values = self.read_as(kind, sources)
        if verb == "readfirstlane":
            return values and each(values[0])[to_lanes(self.need("exec")).argmax()]
        function = ARITHMETIC.get(verb)
        if verb == "mad" and values:
            # Only the factors are narrow.
            values[2] = self.read(sources[2])
        result = function(*values) if function and values else None
        if unit == "s" and not verb.startswith(("mov", "mul", "brev")):
            carries = verb.startswith(("add", "sub"))
            self.registers["scc"] = (
                None
                if result is None
                else int(bool(result >> 32 if carries else result % (1 << int(kind[1:]))))
            )
        return int(result) if isinstance(result, np.integer) else result

    def compute_with_carry(self, verb: str, kind: str, words: list[str]) -> Lanes:
        verb = verb.removesuffix("_co")
        values = self.read_as(kind, words[2:4])
        extra = [self.read(word) for word in words[4:]]
        if values is None or any(value is None for value in extra):
            self.write(words[1], None)
            return None
        if verb != "mad":
            extra = [to_lanes(carry) for carry in extra]
        result = ARITHMETIC[verb](*values, *extra)
        self.write(words[1], to_mask(result >> 32 != 0))
        return result
