"""The benchmark's conclusions, from made-up times."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

REPORT = Path(__file__).parents[2] / "benchmarks/report.py"
CASES = runpy.run_path(str(REPORT.with_name("cases.py")))
SHAPES = (7168, 16384), (28672, 4096), (4096, 14336), (4096, 4096)


def report(folder, outcome):
    times = [
        {"contender": who, "m": m, "k": k, "n": n, "format": format, **outcome(who, format, m, n)}
        | {"vector": "bf16", "batches": 0, "variant": ""}
        for who in ("fp4", "floor", "Humming", "GemLite")
        for format in ("nvfp4", "mxfp4")
        for m, k in SHAPES
        for n in (1, 8, 16)
    ]
    saved = {"card": "card", "versions": {}, "command": "run", "suites": ["decode"], "times": times}
    (folder / "results.json").write_text(json.dumps(saved))
    subprocess.run([sys.executable, REPORT, folder / "results.json"], check=True)
    return (folder / "tables.md").read_text()


@pytest.fixture
def usual():
    return {"floor": {"us": 8}, "fp4": {"us": 10}, "Humming": {"us": 20}, "GemLite": {"us": 30}}


def test_losses_and_failed_peers_are_shown(tmp_path, usual):
    def outcome(who, format, m, n):
        if (who, format) == ("GemLite", "nvfp4"):
            return {"error": "no such kernel"}
        return {"us": 5} if (who, m, n) == ("GemLite", 7168, 16) else usual[who]

    text = report(tmp_path, outcome)
    assert "| nvfp4, N = 8 | 10.0 | 10.0 | 10.0 | 10.0 | 80.0% |" in text
    assert "| 7168, 16384, 16 | 8.0 | 10.0 | 20.0 | 5.0 (MXFP4) | - | - | GemLite | 0.50 |" in text
    assert f"is {(2**11 * 0.5) ** (1 / 12):.2f} times as fast" in text
    assert "slower on 7168, 16384, 16 (GemLite, 0.50)." in text
    assert "GemLite failed for nvfp4: `no such kernel`" in text


def test_no_mean_leaves_out_a_failure_of_ours(tmp_path, usual):
    text = report(
        tmp_path,
        lambda who, format, m, n: {"error": "wrong"} if (who, m) == ("fp4", 7168) else usual[who],
    )
    assert "| nvfp4, N = 1 | - | 10.0 | 10.0 | 10.0 | - |" in text
    assert "times as fast" not in text


def report_suite(folder, suite, us):
    """`us` gives each contender's time for a case."""
    times = [
        {"contender": who, **case._asdict(), "us": time}
        for case in CASES["cases_of"](suite, 7)
        for who, time in us(case).items()
    ]
    saved = {"card": "card", "versions": {}, "command": "run", "suites": [suite], "seed": 7}
    (folder / "results.json").write_text(json.dumps({**saved, "times": times}))
    subprocess.run([sys.executable, REPORT, folder / "results.json"], check=True)
    return (folder / "tables.md").read_text()


def test_the_sweep_shows_losses_and_cliffs(tmp_path):
    def us(case):
        ours = 160 if (case.m, case.n, case.format) == (7168, 100, "mxfp4") else 10
        return {"floor": 8, "fp4": ours, "Humming": 20, "PyTorch bf16": 200}

    text = report_suite(tmp_path, "sweep", us)
    assert "| 128 | 10.0 | 10.0 | 10.0 | 10.0 | 80.0% | 0.05 | 0.10 | 0.50 |" in text
    assert "| 100 | 160.0 | 10.0 | 10.0 | 10.0 | 40.0% | 0.10 | 0.10 | 1.00 |" in text
    assert text.count("Slower than") == 1
    assert "Slower than Humming on 7168, 16384, 100 (+700.0%)." in text
    assert "the worst count costs +1500.0% (mxfp4 7168, 16384, 100)" in text


def test_drawn_layers_follow_the_seed(tmp_path):
    cases = CASES["drawn"](7)
    assert cases == CASES["drawn"](7) != CASES["drawn"](8)
    assert all(20e6 <= (c.batches or 1) * c.m * c.k * 9 / 16 <= 130e6 for c in cases)
    slow = cases[-1]
    text = report_suite(tmp_path, "drawn", lambda c: {"floor": 8, "fp4": 20 if c == slow else 10})
    assert "| 1 fp4 | 80.0% |" in text
    assert f"| 13 bf16 | {0.8 / 2 ** (1 / 24):.1%} | 40.0% ({slow.m}, {slow.k});" in text


def test_the_floor_reads_each_chosen_expert_once(tmp_path):
    def us(case):
        return {"floor": case.matrix_bytes, "fp4": case.experts * case.m * case.k * 9 / 16}

    rows = report_suite(tmp_path, "experts", us).splitlines()
    assert "| 6.2% |" in next(row for row in rows if row.startswith("| 1 |"))  # 8 of 128
    assert "| 100.0% |" in next(row for row in rows if row.startswith("| 2048 |"))
