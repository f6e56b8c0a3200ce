"""The two number formats, and the layouts in which they are stored."""

import math
from typing import NamedTuple

FP4 = "f4E2M1FN"


class Format(NamedTuple):
    block: int
    scale_element: str


FORMATS = {"nvfp4": Format(16, "f8E4M3FN"), "mxfp4": Format(32, "f8E8M0FNU")}
RULES = ("floor", "even", "rceil")


class Layout(NamedTuple):
    ir_name: str
    row_multiple: int
    column_multiple: int

    def storage_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The flat, padded storage of each matrix of an array of bytes."""
        *batch, rows, columns = shape if len(shape) > 1 else (1, *shape)
        multiples = self.row_multiple, self.column_multiple
        padded = (-(-n // m) * m for n, m in zip((rows, columns), multiples, strict=True))
        return (*batch, math.prod(padded))


CODE_LAYOUTS = {"plain": None, "aiter": Layout("aiter_codes", 16, 32)}
SCALE_LAYOUTS = {
    "plain": None,
    "blocked_128x4": Layout("blocked_128x4", 128, 4),
    "aiter": Layout("aiter_scales", 256, 8),
}


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"expected {name} to be {' or '.join(map(repr, choices))}, found {value!r}"
        )


def check_rule(rule: str | None, format: str) -> None:
    if rule is not None:
        check_choice("rule", rule, RULES)
        if format != "mxfp4":
            raise ValueError(f"expected the format 'mxfp4' with a rule, found {format!r}")
