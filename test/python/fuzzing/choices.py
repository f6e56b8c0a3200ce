"""Random choices that have names, so that one can be changed while the others stay."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class Choices:
    """Each choice follows from the seed and its name, unless `fixed` holds a value for it."""

    def __init__(self, seed: str, fixed: dict[str, Any] | None = None) -> None:
        self.seed, self.fixed, self.prefix = seed, fixed or {}, ""
        self.simpler: dict[str, list[Any]] = {}
        """For each choice made, the values that a shrinker may try instead."""

    def within(self, scope: str) -> "Choices":
        inner = Choices(self.seed, self.fixed)
        inner.prefix, inner.simpler = f"{self.prefix}{scope}/", self.simpler
        return inner

    def pick(self, name: str, options: Sequence[T]) -> T:
        """The first option is the simplest, and a repeated one is likelier."""
        value = self._draw(name, lambda r: r.choice(options), options.__contains__)
        earlier = list(dict.fromkeys(options[: options.index(value)]))
        self.simpler[self.prefix + name] = earlier[:3]
        return value

    def chance(self, name: str, probability: float) -> bool:
        value = self._draw(name, lambda r: r.random() < probability, lambda _: probability > 0)
        self.simpler[self.prefix + name] = [False] * value
        return value

    def integer(self, name: str, low: int, high: int) -> int:
        """Small numbers are likelier."""
        value = self._draw(
            name,
            lambda r: low + int((high - low + 1) * r.random() ** 2),
            lambda found: low <= found <= high,
        )
        smaller = {low, (low + value) // 2, value - 1}
        self.simpler[self.prefix + name] = sorted(n for n in smaller if low <= n < value)
        return value

    def _draw(
        self, name: str, draw: Callable[[random.Random], T], is_valid: Callable[[Any], bool]
    ) -> T:
        name = self.prefix + name
        if name in self.fixed and is_valid(self.fixed[name]):
            value: T = self.fixed[name]
            return value
        return draw(random.Random(f"{self.seed}/{name}"))


def shrink(
    fixed: dict[str, Any],
    list_simpler: Callable[[dict[str, Any]], dict[str, list[Any]]],
    still_fails: Callable[[dict[str, Any]], bool],
) -> dict[str, Any]:
    """Fixes choices at simpler values, until no single change keeps the failure."""
    while True:
        before = fixed
        simpler = list_simpler(fixed)
        for name in list(simpler):
            for value in simpler.get(name, ()):
                if still_fails(fixed | {name: value}):
                    fixed = fixed | {name: value}
                    simpler = list_simpler(fixed)
                    break
        if fixed == before:
            return fixed
