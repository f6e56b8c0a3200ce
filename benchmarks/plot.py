"""The decode suite for NVFP4, as bars: each contender's share of the floor."""

from pathlib import Path

import matplotlib
from cases import DECODE, Case
from matplotlib.figure import Figure
from results import FLOOR, OURS, PEERS, Results

_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#999999")
_BAR_WIDTH = 0.17


def _share(results: Results, contender: str, case: Case) -> float:
    peer = results.peer_time(contender, case) if contender in PEERS else None
    floor, us = results.us(FLOOR, case), peer.us if peer else results.us(contender, case)
    return 100 * floor / us if floor and us else float("nan")


def _label(results: Results, contender: str, cases: list[Case]) -> str:
    times = [results.peer_time(contender, case) for case in cases]
    if not any(times):
        return f"{contender} (no result)"
    return f"{contender} (MXFP4)" if any(t and t.is_mxfp4_instead for t in times) else contender


def draw(results: Results, path: Path) -> None:
    suite = [case for case in DECODE if case.format == "nvfp4"]
    counts = sorted({case.n for case in suite})
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(counts), sharey=True)
    for panel, n in zip(panels, counts, strict=True):
        cases = [case for case in suite if case.n == n]
        for index, (contender, color) in enumerate(zip((OURS, *PEERS), _COLORS, strict=True)):
            offset = (index - len(PEERS) / 2) * _BAR_WIDTH
            panel.bar(
                [position + offset for position in range(len(cases))],
                [_share(results, contender, case) for case in cases],
                _BAR_WIDTH,
                color=color,
                label=_label(results, contender, suite),
            )
        panel.set_xticks(range(len(cases)), [f"{case.m}\nx {case.k}" for case in cases])
        panel.set(title=f"{n} vector{'s' * (n > 1)}", ylim=(0, 100), axisbelow=True)
        panel.grid(axis="y", color="#dddddd")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("% of the speed of only reading\nthe matrix (higher is faster)")
    figure.suptitle(f"NVFP4 matrix x bf16 vectors, {results.card}")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "fp4", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
