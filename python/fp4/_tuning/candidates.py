"""Schedules near a given one. Which of them are legal is for the compiler's verifier to say."""

import re
from collections.abc import Iterator

Schedule = dict[str, int | str]
"""The attribute's parameters. The atom is "atom", "row_lanes" and "k_lanes"."""

_UNPRINTED: Schedule = {
    "vectors": 1,
    "row_subgroups": 1,
    "k_subgroups": 1,
    "prefetch": 0,
    "resident": 512,
    "split_k": 1,
    "grid": 0,
    "wave": 0,
    "stage_vector": "false",
    "prefetch_to_shared": "false",
    "cache_matrix": "false",
}
"""The values that the attribute leaves out. `atomic` would change results, and is never tried."""

_LANES = ("row_lanes", "k_lanes")
_DOTS = ("integer_dot", "half_dot", "mma_dot", "float_dot")
_MATRIX_ATOMS: list[Schedule] = [
    {"atom": "mma", "row_lanes": 8, "vectors": 8, "step_rows": 16, "step_k": 128},
    {"atom": "mfma", "row_lanes": 16, "vectors": 16, "step_rows": 16, "step_k": 128},
    {"atom": "scaled_mfma", "row_lanes": 16, "vectors": 16, "step_rows": 16, "step_k": 128},
]
_TOGETHER: list[dict[str, int]] = [
    {"k_subgroups": 1, "step_k": -1},
    {"k_subgroups": 1, "row_subgroups": -1},
    {"k_subgroups": 1, "rows": 1},
    {"row_subgroups": 1, "rows": 1},
    {"step_rows": 1, "rows": 1},
    {"resident": 1, "rows": -1},
    {"resident": 1, "k_subgroups": 1},
    {"resident": 1, "wave": 1},
    {"k_subgroups": 1, "wave": -1, "rows": 1},
    {"split_k": 1, "rows": 1},
    {"row_lanes": 1, "k_lanes": -1, "step_rows": 1, "step_k": -1},
]
"""Powers of two for parameters that change together, keeping the work or the waves as they are."""


def parse(attribute: str) -> Schedule:
    atom = r"atom = <(\w+), lanes = (\d+) x (\d+)>"
    text = re.sub(atom, r"atom = \1, row_lanes = \2, k_lanes = \3", attribute)
    pairs = re.findall(r"(\w+) = (\w+)", text)
    return _UNPRINTED | {name: int(value) if value.isdigit() else value for name, value in pairs}


def to_attribute(schedule: Schedule) -> str:
    atom = f"atom = <{schedule['atom']}, lanes = {schedule['row_lanes']} x {schedule['k_lanes']}>"
    others = [f"{name} = {v}" for name, v in schedule.items() if name not in ("atom", *_LANES)]
    return f"#fp4.schedule<{', '.join([atom, *others])}>"


def _row_unit(schedule: Schedule) -> int:
    return max(int(schedule["row_subgroups"]) * int(schedule["step_rows"]), 1)


def _changes(schedule: Schedule, multiprocessors: int) -> Iterator[Schedule]:
    """The likeliest gains come first, in case the time runs out."""
    numbers = {name: value for name, value in schedule.items() if isinstance(value, int)}
    lanes = numbers["row_lanes"] * numbers["k_lanes"]
    if multiprocessors and schedule["atom"] in _DOTS:
        # One wave of tall tiles or many of short ones: which is faster depends on the memory.
        threads = lanes * numbers["row_subgroups"] * numbers["k_subgroups"]
        wave = multiprocessors * max(numbers["resident"] // threads, 1)
        yield {"rows": 2048 // numbers["k_subgroups"], "wave": wave}
        yield {"rows": 2 * _row_unit(schedule), "wave": 0}
    for step in 1, -1:
        yield {"prefetch": numbers["prefetch"] + step}
        yield {"rows": numbers["rows"] + step * _row_unit(schedule)}
    alone = [{name: 1} for name in numbers if name not in _LANES]
    for powers in *_TOGETHER, *alone:
        for sign in (1, -1) if powers.keys() <= numbers.keys() else ():
            yield {name: int(numbers[name] * 2.0 ** (sign * p)) for name, p in powers.items()}
    for factor in 1.5, 0.75:
        for name in "rows", "k_subgroups", "resident":
            yield {name: int(numbers[name] * factor)}
    for name in ("grid", "wave", "prefetch"):
        if name in numbers:
            yield {name: 0}
    for name, value in schedule.items():
        if value in ("true", "false") and (name, value) != ("atomic", "false"):
            yield {name: "false" if value == "true" else "true"}

    for kind in _DOTS if lanes > 1 else ():
        as_dot = {"row_lanes": 1, "k_lanes": lanes, "step_rows": 2, "step_k": 32 * lanes}
        yield {"atom": kind, **({} if schedule["atom"] in _DOTS else {**as_dot, "vectors": 1})}
    for atom in _MATRIX_ATOMS:
        if atom["atom"] != schedule["atom"]:
            yield atom | {"k_lanes": 4, "rows": 16, "row_subgroups": 1, "k_subgroups": 8}


def neighbours(schedule: Schedule, multiprocessors: int) -> Iterator[Schedule]:
    """`multiprocessors` is 0 for the CPU."""
    for change in _changes(schedule, multiprocessors):
        candidate = schedule | change
        unit = _row_unit(candidate)
        yield candidate | {"rows": -(-int(candidate["rows"]) // unit) * unit}
