"""A run's results as Markdown."""

import collections
import statistics
from collections.abc import Iterable, Iterator, Sequence

from cases import BLOCKS, CONTEST, COSTS, DECODE, HELD_OUT, Case
from results import BF16, FLOOR, HUMMING, OURS, PEERS, TUNED, Results

Time = float | None


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _show(number: Time, style: str = ".1f") -> str:
    return "-" if number is None else format(number, style)


def _ratio(above: Time, below: Time) -> Time:
    return above / below if above and below else None


def _mean(ratios: Sequence[Time]) -> Time:
    """A mean that left out what failed would flatter."""
    return statistics.geometric_mean(filter(None, ratios)) if all(ratios) else None


def _excess(ratio: Time) -> str:
    return _show(ratio and ratio - 1, "+.1%")


def _shape(case: Case) -> str:
    return ", ".join(str(size) for size in (case.m, case.k, case.batches) if size)


def _shares(results: Results, title: str, rows: dict[str, list[Case]]) -> str:
    """Each row stands under its floor."""
    lines: list[list[str]] = []
    previous = None
    for name, cases in rows.items():
        floors, times = ([results.us(who, case) for case in cases] for who in (FLOOR, OURS))
        if floors != previous:
            floor = "floor, overlapped" if cases[0].variant == "overlapped" else "floor"
            lines.append([floor, *map(_show, floors), ""])
        previous = floors
        share = _mean(list(map(_ratio, floors, times)))
        lines.append([name, *map(_show, times), _show(share, ".1%")])
    return table([title, *map(_shape, cases), "Share of floor"], lines)


def _group(named: Iterable[tuple[str, Case]]) -> dict[str, list[Case]]:
    rows = collections.defaultdict(list)
    for name, case in named:
        rows[name].append(case)
    return rows


def _contest(results: Results) -> Iterator[str]:
    rows = _group((", ".join(filter(None, (c.format, c.variant))), c) for c in CONTEST)
    yield _shares(results, "FP4 x FP4; M, K, L", rows)


def _mean_ratio(results: Results, above: str, below: str, cases: Iterable[Case]) -> Time:
    return _mean([_ratio(results.us(above, case), results.us(below, case)) for case in cases])


def _by_count(results: Results, title: str, cases: list[Case]) -> Iterator[str]:
    """A row for each number of vectors: our times, then geometric means over the shapes."""
    rows = _group((str(case.n), case) for case in cases)
    ratios = (OURS, BF16), (HUMMING, BF16), (OURS, HUMMING)
    lines = [
        [
            n,
            *(_show(results.us(OURS, case)) for case in row),
            _show(_mean_ratio(results, FLOOR, OURS, row), ".1%"),
            *(_show(_mean_ratio(results, *pair, row), ".2f") for pair in ratios),
        ]
        for n, row in rows.items()
    ]
    means = "Share of floor", "Over bf16", "Humming over bf16", "Over Humming"
    yield table([f"{title}; N", *map(_shape, rows[str(cases[0].n)]), *means], lines)
    for peer in HUMMING, BF16:
        excesses = {case: _mean_ratio(results, OURS, peer, [case]) for case in cases}
        losses = [f"{_shape(c)}, {c.n} ({_excess(r)})" for c, r in excesses.items() if r and r > 1]
        if losses:
            yield f"Slower than {peer} on {'; '.join(losses)}."


def _sweep(results: Results) -> Iterator[str]:
    cases = results.cases("sweep")
    for format, group in _group((case.format, case) for case in cases).items():
        yield from _by_count(results, f"{format.upper()} x bf16", group)
    ragged = {}
    for case in cases:
        padded = case._replace(n=1 << (case.n - 1).bit_length())
        if padded != case and (ratio := _ratio(results.us(OURS, case), results.us(OURS, padded))):
            ragged[f"{case.format} {_shape(case)}, {case.n}"] = ratio
    if ragged:
        worst = max(ragged, key=ragged.__getitem__)
        cost = _excess(ragged[worst])
        yield f"Against the next power of two, the worst count costs {cost} ({worst})."


def _experts(results: Results) -> Iterator[str]:
    mixtures = _group(
        (f"{case.format.upper()} x bf16, {case.choices} of {case.experts} experts", case)
        for case in results.cases("experts")
    )
    for title, cases in mixtures.items():
        yield from _by_count(results, title, cases)
    yield (
        "The floor reads each chosen expert once. Our time includes grouping the tokens; for "
        "bf16 (`torch._grouped_mm`) and Humming they are sorted beforehand."
    )


def _drawn(results: Results) -> Iterator[str]:
    rows = []
    for name, cases in _group((f"{c.n} {c.vector}", c) for c in results.cases("drawn")).items():
        shares = {case: _mean_ratio(results, FLOOR, OURS, [case]) for case in cases}
        worst = sorted(cases, key=lambda case: shares[case] or 0)[:3]
        lowest = "; ".join(f"{_show(shares[case], '.1%')} ({_shape(case)})" for case in worst)
        rows.append([name, _show(_mean(list(shares.values())), ".1%"), lowest])
    title = f"NVFP4, layers from seed {results.seed}; vectors"
    yield table([title, "Share of floor", "Lowest shares (M, K, L)"], rows)


def _against_peers(results: Results, format: str) -> Iterator[str]:
    rows, ratios, losses = [], [], []
    for case in (case for case in DECODE if case.format == format):
        ours, fastest = results.us(OURS, case), results.fastest_peer(case)
        ratios.append(ratio := _ratio(fastest.us if fastest else None, ours))
        times = [results.peer_time(peer, case) for peer in PEERS]
        cells = [f"{t.us:.1f}{' (MXFP4)' * t.is_mxfp4_instead}" if t else "-" for t in times]
        name, winner = f"{_shape(case)}, {case.n}", fastest.peer if fastest else "-"
        floor = results.us(FLOOR, case)
        rows.append([name, _show(floor), _show(ours), *cells, winner, _show(ratio, ".2f")])
        if ratio and ratio < 1:
            losses.append(f"{name} ({winner}, {ratio:.2f})")
    head = [f"{format.upper()} x bf16; M, K, N", FLOOR, OURS, *PEERS]
    yield table([*head, "Fastest peer", "Its time over ours"], rows)
    if mean := _mean(ratios):
        yield (
            f"In the geometric mean, {OURS} is {mean:.2f} times as fast as the fastest peer. "
            f"It is slower on {'; '.join(losses) or 'no shape'}."
        )


def _decode(results: Results) -> Iterator[str]:
    rows = _group((f"{case.format}, N = {case.n}", case) for case in DECODE)
    yield _shares(results, "FP4 x bf16; M, K", rows)
    if any((peer, case) in results.outcomes for peer in PEERS for case in DECODE):
        for format in BLOCKS:
            yield from _against_peers(results, format)
        yield (
            "PyTorch int4 reads as many bytes in a format of its own, and PyTorch bf16 reads the "
            "dequantized matrix. (MXFP4) marks a peer's MXFP4 time where its NVFP4 failed."
        )


def _costs(results: Results) -> Iterator[str]:
    rows = []
    for name, (case, baseline) in COSTS.items():
        times = results.us(OURS, case), results.us(OURS, baseline)
        cost = _ratio(_ratio(*times), case.matrix_bytes / baseline.matrix_bytes)
        rows.append([name, *map(_show, times), _excess(cost)])
    yield table(["Case", "us", "Baseline's us", "Cost a byte"], rows)


def _held_out(results: Results) -> Iterator[str]:
    rows, ratios, winners = [], [], []
    for case, name in HELD_OUT.items():
        times = [results.us(contender, case) for contender in (FLOOR, OURS, TUNED)]
        ratios.append(_ratio(*times[1:]))
        shape = f"{_shape(case)}, {case.n}"
        rows.append([name, case.format, shape, *map(_show, times), _excess(ratios[-1])])
        if search := results.searches.get(case):
            winners.append([shape, str(search.candidates), f"`{search.schedule}`"])
    yield table(["Layer", "Format", "M, K, N", FLOOR, "Default", "Tuned", "Default's cost"], rows)
    if mean := _mean(ratios):
        worst = max(filter(None, ratios))
        yield f"Defaults cost {_excess(mean)} in the geometric mean, and {_excess(worst)} at worst."
    yield table(["M, K, N", "Candidates", "Winning schedule"], winners)


def _failures(results: Results) -> Iterator[str]:
    failed = _group(
        (f"{contender} failed for {case.format}: `{outcome}`", case)
        for (contender, case), outcome in results.outcomes.items()
        if isinstance(outcome, str)
    )
    for reason, cases in failed.items():
        first = f"{_shape(cases[0])}, N = {cases[0].n} {cases[0].variant}".strip()
        yield f"**{reason}** ({first}{f' and {len(cases) - 1} more' if cases[1:] else ''})"


_SECTIONS = {
    "contest": _contest,
    "decode": _decode,
    "sweep": _sweep,
    "drawn": _drawn,
    "experts": _experts,
    "costs": _costs,
    "held_out": _held_out,
}


def to_markdown(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [f"{results.card}; {versions}. `{results.command}`; times in microseconds."]
    for suite in results.suites:
        parts += _SECTIONS[suite](results)
    return "\n\n".join([*parts, *_failures(results)]) + "\n"
