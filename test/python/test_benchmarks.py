"""The benchmark's conclusions, from made-up times."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

REPORT = Path(__file__).parents[2] / "benchmarks/report.py"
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
