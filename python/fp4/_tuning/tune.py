"""The search for a faster schedule."""

import contextlib
import ctypes
import dataclasses
import itertools
import math
import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from .._core import binary as _binary
from .._core import launch as _launch
from .._core import schedules as _schedules
from .._core.binary import Binary
from .._core.library import CompileError, check, library, screen, target_fingerprint
from .._ops import matvec as _matvec

_NOISE = 0.01
"""A schedule must be faster by this fraction to count as faster."""

_PATIENCE = 3
"""The search ends when the neighbours of so many of the fastest schedules have all been tried."""


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What `fp4.tune` found for one source."""

    schedules: tuple[str, ...]
    """The winning `#fp4.schedule` attribute of each product."""
    source: str
    """The IR with those attributes, for `fp4-compile`."""
    microseconds: float
    default_microseconds: float
    candidates: int
    """How many were compiled, found correct and timed, the default among them."""


class _Search:
    """Tries the neighbours of the fastest schedules so far. Schedules are as in `_schedules`."""

    def __init__(
        self, source: bytes, target: str, deadline: float, show: Callable[[str], None]
    ) -> None:
        self._source, self._target, self._deadline, self._report = source, target, deadline, show
        self._text = source = screen(source)
        self._default = _schedules.defaults(source, target)
        if not self._default:
            raise ValueError("expected an fp4.scaled_matvec to tune, found none")
        self._seen = {self._default}
        self._seconds: dict[bytes, float] = {}
        self._workload = ctypes.c_void_p()
        check(library.fp4py_workload_create(source, len(source), target.encode(), self._workload))
        weakref.finalize(self, library.fp4py_workload_destroy, self._workload)

    def _with(self, schedules: bytes) -> bytes:
        return _schedules.apply(self._text, schedules)

    def _build(self, source: bytes) -> Binary:
        """The first launch is here too, as it has the driver compile."""
        binary = Binary.load(_binary.compile_object(source, self._target))
        check(library.fp4py_workload_check(self._workload, binary.handle))
        return binary

    def _try_build(self, schedules: bytes) -> Binary | RuntimeError | None:
        try:
            return self._build(self._with(schedules))
        except CompileError:
            return None
        except RuntimeError as error:
            return error

    def _measure(self, binary: Binary) -> float:
        seconds = ctypes.c_double()
        check(library.fp4py_workload_measure(self._workload, binary.handle, seconds))
        return seconds.value

    def _neighbours(self, schedules: bytes) -> Iterator[bytes]:
        """Products with one default change together, since they may share a kernel."""
        lines, defaults = schedules.split(b"\n"), self._default.split(b"\n")
        source = self._with(schedules)
        for default in filter(None, dict.fromkeys(defaults)):
            for new in _schedules.neighbours(source, defaults.index(default), self._target):
                pairs = zip(defaults, lines, strict=True)
                yield b"\n".join(new if d == default else old for d, old in pairs)

    def _new_and_legal(self, candidates: Iterator[bytes]) -> Iterator[bytes]:
        for candidate in candidates:
            try:
                # A schedule that suits one product may not suit the others that take it.
                candidate = _schedules.defaults(self._with(candidate), self._target)
            except CompileError:
                continue
            if candidate not in self._seen:
                self._seen.add(candidate)
                yield candidate

    def _candidates(self) -> Iterator[bytes]:
        """Each comes from the fastest schedules at the time, and is empty if they have no more."""
        if earlier := _schedules.tuned(self._source, self._target):
            yield from self._new_and_legal(iter([earlier]))
        untried: dict[bytes, Iterator[bytes]] = {}
        while True:
            for schedules in sorted(self._seconds, key=self._seconds.__getitem__)[:_PATIENCE]:
                neighbours = self._new_and_legal(self._neighbours(schedules))
                if candidate := next(untried.setdefault(schedules, neighbours), None):
                    yield candidate
                    break
            else:
                yield b""

    def run(self) -> tuple[bytes, float, float]:
        """The winner, its seconds and the default's."""
        start = time.monotonic()
        default = fastest = self._build(self._text)
        built = time.monotonic()
        winner, self._seconds[self._default] = self._default, self._measure(default)
        to_measure = time.monotonic() - built
        to_build, deadline = built - start, self._deadline - 2 * to_measure

        workers, candidates = len(os.sched_getaffinity(0)), self._candidates()
        with ThreadPoolExecutor(workers) as pool:
            while (spare := deadline - time.monotonic() - to_build) > to_measure:
                count = int(min(workers, spare / to_measure))
                batch = list(itertools.takewhile(bool, itertools.islice(candidates, count)))
                if not batch:
                    break
                # Nothing is timed while anything else runs.
                start = time.monotonic()
                binaries = list(pool.map(self._try_build, batch))
                to_build = time.monotonic() - start
                for schedules, binary in zip(batch, binaries, strict=True):
                    if isinstance(binary, RuntimeError):
                        warnings.warn(f"{schedules.decode()} failed: {binary}", stacklevel=4)
                    elif binary and time.monotonic() < deadline:
                        self._seconds[schedules] = self._measure(binary)
                        if self._seconds[schedules] < self._seconds[winner]:
                            winner, fastest = schedules, binary
                        self._show(winner)

        if winner != self._default:
            # The least of many noisy times is too low, so the winner must win a second time.
            to_beat = min(self._seconds[self._default], self._measure(default))
            if (seconds := self._measure(fastest)) < to_beat * (1 - _NOISE):
                return winner, seconds, to_beat
        return self._default, self._seconds[self._default], self._seconds[self._default]

    def _show(self, winner: bytes) -> None:
        best, default = (self._seconds[schedules] * 1e6 for schedules in (winner, self._default))
        self._report(f"{len(self._seconds)} timed, {default:.2f} -> {best:.2f} us")

    def finish(self) -> Tuning:
        winner, seconds, default_seconds = self.run()
        # Storing the default would keep it after a later release has found a better one.
        is_stored = _schedules.store(
            self._source, self._target, b"" if winner == self._default else winner
        )
        if not is_stored:
            warnings.warn("the cache is off, so only this process uses the winner", stacklevel=3)
        _binary.retire(self._source)
        _launch.launches.clear()
        return Tuning(
            tuple(winner.decode().splitlines()),
            self._with(winner).decode(),
            seconds * 1e6,
            default_seconds * 1e6,
            len(self._seconds),
        )


def _best_device() -> str:
    for target in "cuda:0", "hip:0":
        with contextlib.suppress(RuntimeError, ValueError):
            target_fingerprint(target)
            return target
    return "cpu"


def _record(function: Callable[[], object]) -> list[tuple[bytes, str]]:
    products: dict[tuple[str, str], None] = {}
    # Only a call that takes the long way is recorded.
    _launch.launches.clear()
    token = _matvec.recorded.set(products)
    try:
        function()
    finally:
        _matvec.recorded.reset(token)
    if not products:
        raise ValueError(
            "expected the function to call fp4.matvec, without batch_invariant or simulate; "
            "found no such call"
        )
    return [(source.encode(), target) for source, target in products]


def tune(
    work: str | bytes | Callable[[], object],
    *,
    budget: float = 60,
    target: str | None = None,
    progress: bool = True,
) -> list[Tuning]:
    """Looks for faster schedules on this machine, and keeps them in the kernel cache.

    Candidates are compiled in parallel, checked against a float64 reference on random data, and
    timed with cold caches. Later calls of `fp4.matvec` and `fp4.compile` use the winners, in any
    process. A schedule decides the order of the sums, so results may change in their last bits.

    Args:
        work: A function of no arguments, such as a model's step. It is called once, and each
            product that it runs is tuned. Or MLIR with static shapes, as for `fp4.compile`.
        budget: Seconds for the whole search. The reference and the default are always completed.
        target: For MLIR, a target that this machine runs. By default, its best device.
        progress: Show a progress bar.

    Returns:
        The outcome for each product, or the one for the MLIR.
    """
    from tqdm.auto import tqdm

    if not 0 < budget < math.inf:
        raise ValueError(f"expected a positive budget in seconds, found {budget}")
    if isinstance(work, str | bytes):
        jobs = [(work.encode() if isinstance(work, str) else work, target or _best_device())]
    elif not callable(work):
        raise TypeError(f"expected a function or MLIR to tune, found {type(work).__name__}")
    elif target is not None:
        raise ValueError(f"expected a function to choose its own target, found {target!r}")
    else:
        jobs = _record(work)

    results: list[Tuning] = []
    end = time.monotonic() + budget
    layout = "Tuning: {bar} {n:.0f}/{total:.0f} s{postfix}"
    with tqdm(total=budget, bar_format=layout, disable=not progress) as bar:

        def show(text: str) -> None:
            bar.n = min(budget - (end - time.monotonic()), budget)
            bar.set_postfix_str(f"{len(results) + 1} of {len(jobs)}: {text}")

        for source, device in jobs:
            now = time.monotonic()
            show("computing the reference")
            deadline = now + (end - now) / (len(jobs) - len(results))
            results.append(_Search(source, device, deadline, show).finish())
    return results
