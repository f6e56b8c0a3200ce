"""Finds matrix and cross-lane instructions that only some lanes of a subgroup may reach.

It reads a back end's assembly, which the simulator never sees. Two analyses feed each other until
neither learns more: which bits of each register may differ between lanes, and which blocks the
lanes may enter apart. Both err towards a report.
"""

import functools
import itertools
import operator
import re
from typing import NamedTuple

ALL = (1 << 64) - 1
LOGIC = {
    "mov": lambda a: a,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
}


class Instruction(NamedTuple):
    text: str
    name: str
    results: list[str]
    sources: list[str]
    guard: str | None = None


def constant(operand):
    return int(operand, 0) if re.fullmatch(r"-?(0x[0-9a-f]+|0|[1-9]\d*)", operand) else None


def union(masks):
    return functools.reduce(operator.or_, masks, 0)


def varying_result(kind, masks, sources):
    """The bits of a result that may differ between lanes, from those of its sources."""
    if kind == "copy":
        return union(masks)
    numbers = [constant(source) for source in sources]
    if kind == "and":
        return functools.reduce(operator.and_, (n for n in numbers if n is not None), union(masks))
    if None in numbers[1:]:
        return ALL
    if kind == "left":
        return masks[0] << numbers[1] & ALL
    if kind == "right":
        return masks[0] >> numbers[1]
    if kind == "field":
        return masks[0] >> numbers[1] & (1 << numbers[2]) - 1
    # All lanes are on one side of a bound that is aligned above their varying bits.
    bound = numbers[1] + (kind == "above")
    return 0 if bound % (1 << masks[0].bit_length()) == 0 else ALL


class Kernel:
    """A graph of blocks. Subclasses give a vendor's syntax and its model of divergence."""

    def __init__(self, body):
        self.blocks, labels = [[]], {}
        for line in map(str.strip, self.split(body)):
            if line.endswith(":"):
                labels[line[:-1]] = len(self.blocks)
                self.blocks.append([])
            elif re.match("[a-z@]", line):
                self.blocks[-1].append(self.parse(line))
                if self.ends_block(self.blocks[-1][-1]):
                    self.blocks.append([])
        self.successors = [
            self.follow(block[-1], index + 1, labels) if block else [index + 1]
            for index, block in enumerate(self.blocks)
        ]
        self.successors[-1] = []

    def evaluate(self, name, masks, sources):
        if not any(masks):
            return 0
        match = self.KINDS.match(name)
        return varying_result(match.lastgroup, masks, sources) if match else ALL

    def find_varying(self, divergent):
        """For each instruction of each block, the operands that may differ between lanes."""
        entries, varying, pending = {0: dict(self.THREAD_ID)}, {}, {0}
        while pending:
            pending.remove(index := min(pending))
            bits = dict(entries[index])
            varying[index] = [
                self.propagate(i, bits, index in divergent) for i in self.blocks[index]
            ]
            for successor in self.successors[index]:
                known = entries.get(successor)
                joined = bits | {r: m | bits.get(r, 0) for r, m in (known or {}).items()}
                if joined != known:
                    entries[successor] = joined
                    pending.add(successor)
        return varying

    def find_faults(self):
        divergent = set()
        while True:
            varying = self.find_varying(divergent)
            if (found := self.find_divergent(varying)) <= divergent:
                break
            divergent |= found
        return [
            instruction.text
            for index in varying
            for instruction, operands in zip(self.blocks[index], varying[index], strict=True)
            if self.CROSS_LANE.search(instruction.text)
            and (index in divergent or instruction.guard in operands)
        ]


class NVIDIAKernel(Kernel):
    """Lanes part at a branch on a varying predicate, and meet at its first post-dominator."""

    BODY = re.compile(r"\.entry .*?^\{$(.*?)// -- End function", re.DOTALL | re.MULTILINE)
    CROSS_LANE = re.compile(r"\.(sync|aligned)\b")
    THREAD_ID = (("%tid.x", 31), ("%laneid", 31))
    BRANCHES = ("bra", "ret", "exit")
    OWN_RESULTS = ("shfl", "mma", "wgmma", "ldmatrix", "atom", "elect")
    """These give each lane a result of its own, whatever the operands."""
    KINDS = re.compile(
        r"(?P<copy>mov\.|cvt\.[su]\d+\.u)|(?P<and>and\.b)|(?P<left>shl)|(?P<right>shr\.u)"
        r"|(?P<field>bfe\.u)|setp\.(?:(?P<below>lt|ge)|(?P<above>gt|le))\.[su]"
    )

    @staticmethod
    def split(body):
        statements = re.split(r"(?<=\d:)(?=\s)|;", re.sub(r"//.*", "", body))
        return [" ".join(statement.lstrip("{} \t\n").split()) for statement in statements]

    @staticmethod
    def parse(line):
        guard, name, rest = re.fullmatch(r"(?:@!?(\S+)\s+)?(\S+)\s*(.*)", line).groups()
        first, *others = re.findall(r"\{.*?\}|[^,]+", rest) or [""]
        results = re.findall(r"[%\w.]+", first) if others and "[" not in first else []
        sources = re.findall(r"-?[%\w.$]+", " ".join(others) if results else rest)
        if "{" in rest:  # Such a `mov` packs or unpacks, which shifts bits.
            name = name.replace("mov", "pack")
        return Instruction(line, name, results, sources, guard)

    def ends_block(self, instruction):
        return instruction.guard or instruction.name.startswith(self.BRANCHES)

    def follow(self, last, following, labels):
        if not last.name.startswith(self.BRANCHES):
            return [following]
        target = labels[last.sources[0]] if last.sources else len(self.blocks) - 1
        return [target, following] if last.guard else [target]

    def propagate(self, instruction, bits, is_divergent):
        _, name, results, sources, guard = instruction
        operands = [guard] if bits.get(guard) else []
        if is_divergent or operands or name.startswith(self.OWN_RESULTS):
            mask = ALL
        elif name.startswith(("vote", "redux")):
            mask = 0
        else:
            mask = self.evaluate(name, [bits.get(source, 0) for source in sources], sources)
        for result in results:
            bits[result] = mask | (bits.get(result, 0) if guard else 0)
        return operands

    def find_divergent(self, varying):
        after = [set(range(len(self.blocks)))] * (len(self.blocks) - 1) + [set()]
        previous = None
        while after != previous:
            previous = list(after)
            for index in reversed(range(len(after) - 1)):
                after[index] = set.intersection(*(after[s] | {s} for s in self.successors[index]))

        divergent = set()
        for index, operands in varying.items():
            if any(operands):
                seen, pending = set(after[index]), [index]
                while pending:
                    new = set(self.successors[pending.pop()]) - seen
                    seen |= new
                    pending += new
                divergent |= seen - after[index]
        return divergent


@functools.cache
def registers(operand):
    """The 32-bit registers of an AMD operand."""
    if operand in ("vcc", "exec"):
        return operand, f"{operand}_hi"
    if match := re.search(r"\b([sva])\[(\d+):(\d+)\]", operand):
        return tuple(f"{match[1]}{n}" for n in range(int(match[2]), int(match[3]) + 1))
    return tuple(re.findall(r"\b(?:[sva][\d.]+|vcc_hi)\b|\bvcc(?=_lo)", operand))


class AMDKernel(Kernel):
    """Follows two lanes along every path, with their two bits of EXEC and of its saved copies."""

    BODY = re.compile(r"^\w+: +; @\w+$(.*?)^\t\.section", re.DOTALL | re.MULTILINE)
    CROSS_LANE = re.compile(
        r"^(v_s?mfma|v_wmma|v_permlane|ds_b?permute|ds_swizzle|\S+_tr\d*_|\S+_dpp)"
    )
    THREAD_ID = (("v0", 63),)
    BRANCHES = ("s_branch", "s_cbranch")
    NO_RESULT = re.compile(
        r"s_(c?branch|cmp|bitcmp|wait|nop|set)|\w+_(store|write\d*)(_|st64)|.* lds$"
    )
    TWO_RESULTS = re.compile(r"v_\w+_co_|v_mad_[iu]64|v_div_scale")
    OWN_RESULTS = re.compile(r"v_mbcnt|scratch_|\w+_atomic|\w+_rtn_")
    KINDS = re.compile(
        r"(?P<copy>[sv]_mov_)|(?P<and>v_and_b32_e)|(?P<left>v_lshlrev_b(32_e|64))"
        r"|(?P<right>v_lshrrev_b(32_e|64))|(?P<field>v_bfe_u32)"
        r"|v_cmp_(?:(?P<below>gt|le)|(?P<above>lt|ge))_[iu]\d+_e"
    )
    MASK_OP = re.compile(r"s_(mov|and|or|xor|andn2|orn2)(_saveexec)?_b(?:64|32)")

    @classmethod
    def split(cls, body):
        return re.sub(r";.*", "", body).splitlines()

    def __init__(self, body):
        super().__init__(body)
        # A comparison takes a large constant from a scalar register.
        for block in self.blocks:
            constants = {}
            for _, name, results, sources, _ in block:
                if name.startswith("v_"):
                    sources[:] = [constants.get(source, source) for source in sources]
                for register in itertools.chain(*map(registers, results)):
                    constants.pop(register, None)
                if name in ("s_mov_b32", "s_movk_i32") and constant(sources[0]) is not None:
                    constants[results[0]] = sources[0]

    def parse(self, line):
        name, *rest = line.split(None, 1)
        operands = "".join(rest).split(", ")
        # Scalar registers are spilled to the lanes of a vector register.
        if name == "v_writelane_b32":
            return Instruction(line, "s_mov_b32", [f"{operands[0]}.{operands[2]}"], operands[1:2])
        if name == "v_readlane_b32":
            return Instruction(line, "s_mov_b32", operands[:1], [f"{operands[1]}.{operands[2]}"])
        count = 0 if self.NO_RESULT.match(line) else 2 if self.TWO_RESULTS.match(name) else 1
        results, sources = operands[:count], operands[count:]
        if "saveexec" in name or "cmpx" in name:
            results, sources = [*results, "exec"], [*sources, "exec"]
        elif "mac_" in name or "d16" in name or "PRESERVE" in line:
            sources += results
        elif "rev_" in name or name.startswith("v_cmp"):  # These have their constant first.
            sources.reverse()
        return Instruction(line, name, results, sources)

    def ends_block(self, instruction):
        _, name, results, _, _ = instruction
        return "exec" in results or name.startswith(self.BRANCHES) or name == "s_endpgm"

    def follow(self, last, following, labels):
        assert "setpc" not in last.name, "cannot follow a long jump"
        if not last.name.startswith(self.BRANCHES):
            return [] if last.name == "s_endpgm" else [following]
        return [labels[last.sources[0]], *[following] * ("cbranch" in last.name)]

    def propagate(self, instruction, bits, is_divergent):
        text, name, results, sources, _ = instruction
        bits["exec"] = bits["exec_hi"] = ALL if is_divergent else 0
        masks = [
            union(bits.get(r, 0) << 32 * i for i, r in enumerate(registers(source)))
            for source in sources
        ]
        if name == "v_readfirstlane_b32":
            mask = 0
        elif (is_divergent and name[:2] != "s_") or self.OWN_RESULTS.match(name):
            mask = ALL
        else:
            mask = ALL if self.CROSS_LANE.match(text) else self.evaluate(name, masks, sources)
        for result in results:
            for i, register in enumerate(registers(result)):
                bits[register] = mask >> 32 * (i % 2) & 0xFFFFFFFF
        return list(itertools.compress(sources, masks))

    def step(self, instruction, masks, varying):
        """Each state of the known masks that may follow `masks`. Unknown ones take every value."""
        _, name, results, sources, _ = instruction
        written = {r for result in results for r in registers(result)}
        match = self.MASK_OP.match(name)
        if not match and written.isdisjoint(masks):
            return [masks]
        kept = {r: value for r, value in masks.items() if r not in written}
        names = [(*registers(source), source)[0] for source in sources]
        if not match or not ("exec" in results or any(n in masks for n in names)):
            assert "exec" not in results, f"cannot follow {instruction.text}"
            return [kept]

        def choices(name, source):
            if name in masks or name in ("0", "-1"):
                return [masks.get(name, 3 if name == "-1" else 0)]
            return range(4) if source in varying else (0, 3)

        states = []
        for values in itertools.product(*map(choices, names, sources)):
            value = LOGIC[match[1]](*values) & 3
            state = {n: v for n, v in zip(names, values, strict=True) if n not in written} | kept
            first = registers(results[0])[0]
            states.append(
                state | ({first: masks["exec"], "exec": value} if match[2] else {first: value})
            )
        return states

    @functools.cached_property
    def needed(self):
        """Around each instruction of each block, the registers that EXEC may be restored from."""
        needed, previous = [[{"exec"}] for _ in self.blocks], None
        while needed != previous:
            previous = list(needed)
            for index in reversed(range(len(self.blocks))):
                sets = [{"exec"}.union(*(needed[s][0] for s in self.successors[index]))]
                for _, name, results, sources, _ in reversed(self.blocks[index]):
                    live, written = sets[-1], {r for result in results for r in registers(result)}
                    if not live.isdisjoint(written):
                        live = live - (written - {"exec"})
                        if self.MASK_OP.match(name) and "s_and_saveexec" not in name:
                            live |= {r for source in sources for r in registers(source)[:1]}
                    sets.append(live)
                needed[index] = sets[::-1]
        return needed

    def find_divergent(self, varying):
        def keep(state, live):
            return frozenset(item for item in state.items() if item[0] in live)

        seen, pending = set(), [(0, frozenset({("exec", 3)}))]
        while pending:
            if (entry := pending.pop()) in seen:
                continue
            seen.add(entry)
            index, states = entry[0], {entry[1]}
            block, needed = self.blocks[index], self.needed[index][1:]
            for instruction, operands, live in zip(block, varying[index], needed, strict=True):
                states = {
                    keep(new, live)
                    for old in states
                    for new in self.step(instruction, dict(old), operands)
                }
            for state in map(dict, states):
                successors = self.successors[index]
                # A branch on an empty EXEC cannot take an active lane along.
                if block and state["exec"] and block[-1].name.startswith("s_cbranch_exec"):
                    successors = [successors[block[-1].name == "s_cbranch_execz"]]
                pending += [(s, keep(state, self.needed[s][0])) for s in successors]
        return {index for index, state in seen if dict(state)["exec"] in (1, 2)}


class Wave32Kernel(AMDKernel):
    """gfx1250's assembly, respelled as the older chips' with a mask of 32 bits."""

    THREAD_ID = (("v0", 31),)
    SPELLINGS = (
        (r"\bexec_lo\b", "exec"),
        (r"_not1_", "n2_"),
        (r"s_(set|add)_pc", "s_setpc"),
        (r"v_cmpx_(\w+) (.*)", r"v_cmp_\1 s999, \2\ns_and_b32 exec, exec, s999"),
        (r"v_dual_bitop2_b32 ([^:\n]*) bitop3:0x40", r"v_dual_and_b32 \1"),
    )

    @classmethod
    def split(cls, body):
        for pattern, spelling in cls.SPELLINGS:
            body = re.sub(pattern, spelling, body)
        dual = r"v_dual_(\w+) (v\d+)(.*) :: v_dual_(\w+) (.*)"
        return super().split(re.sub(dual, cls.serialize, body))

    @staticmethod
    def serialize(match):
        """The second of two instructions that issue together reads the first one's old result."""
        first, result, sources, second, operands = match.groups()
        operands = re.sub(rf"\b{result}\b", "v9999", operands)
        lines = f"mov_b32_e32 v9999, {result}", f"{first}_e32 {result}{sources}"
        return "\n".join(f"v_{line}" for line in (*lines, f"{second}_e32 {operands}"))


def find_faults(assembly, target):
    """The cross-lane instructions that may run in some lanes only, in all kernels."""
    vendor = AMDKernel if target.startswith("gfx") else NVIDIAKernel
    vendor = Wave32Kernel if target == "gfx1250" else vendor
    bodies = vendor.BODY.findall(assembly)
    assert bodies, "expected kernels"
    return [fault for body in bodies for fault in vendor(body).find_faults()]
