"""The sweep's times against the number of vectors, with a panel for each shape."""

from pathlib import Path

import matplotlib
from cases import Case
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from results import BF16, FLOOR, HUMMING, OURS, Results

_COLORS = {OURS: "#0072b2", HUMMING: "#e69f00", BF16: "#999999"}


def _draw_panel(panel: Axes, results: Results, cases: list[Case]) -> None:
    def times(contender: str, cases: list[Case]) -> tuple[list[int], list[float]]:
        return [c.n for c in cases], [results.us(contender, c) or float("nan") for c in cases]

    def is_lost(case: Case) -> bool:
        ours, fastest = results.us(OURS, case), results.fastest_peer(case)
        return bool(ours and fastest and fastest.us < ours)

    for contender, color in _COLORS.items():
        panel.plot(*times(contender, cases), ".-", color=color, label=contender)
    panel.plot(*times(FLOOR, cases), ":", color="black", label="only reading the matrix")
    lost = times(OURS, list(filter(is_lost, cases)))
    panel.plot(*lost, "o", color="#d55e00", fillstyle="none", label=f"{OURS} is not the fastest")
    panel.set(title=f"{cases[0].m} x {cases[0].k}", xlabel="vectors", xscale="log", yscale="log")
    panel.xaxis.set_major_locator(LogLocator(8))
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axis in panel.xaxis, panel.yaxis:
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    panel.minorticks_off()
    panel.grid(color="#eeeeee")
    panel.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    suite = results.cases("sweep")
    format = suite[0].format
    layers = list(dict.fromkeys(case._replace(n=1) for case in suite if case.format == format))
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, len(layers))
    for panel, layer in zip(panels, layers, strict=True):
        _draw_panel(panel, results, [case for case in suite if case._replace(n=1) == layer])
    panels[0].set_ylabel("microseconds (lower is faster)")
    figure.suptitle(f"{format.upper()} matrix x bf16 vectors, {results.card}")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "fp4", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
