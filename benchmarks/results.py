"""What a run found, and its JSON. Needs neither PyTorch nor a GPU."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

from cases import Case, cases_of

OURS, TUNED, FLOOR = "fp4", "fp4, tuned", "floor"
HUMMING, BF16 = "Humming", "PyTorch bf16"
PEERS = (HUMMING, "GemLite", "PyTorch int4", BF16)

Outcome = float | str
"""Microseconds, or why there are none."""


def timed_as(contender: str, case: Case) -> Case:
    """A dense bf16 product is the same whichever format its matrix came from."""
    return case._replace(format="nvfp4") if contender == BF16 and not case.experts else case


class Search(NamedTuple):
    """What the tuner did with one product."""

    schedule: str
    candidates: int


class PeerTime(NamedTuple):
    us: float
    peer: str
    is_mxfp4_instead: bool


@dataclasses.dataclass
class Results:
    card: str
    versions: dict[str, str]
    command: str
    suites: list[str]
    seed: int = 0
    outcomes: dict[tuple[str, Case], Outcome] = dataclasses.field(default_factory=dict)
    """By contender and case."""
    searches: dict[Case, Search] = dataclasses.field(default_factory=dict)

    def cases(self, suite: str) -> list[Case]:
        """Those of the suite that the run's options kept."""
        return [case for case in cases_of(suite, self.seed) if (OURS, case) in self.outcomes]

    def us(self, contender: str, case: Case) -> float | None:
        outcome = self.outcomes.get((contender, timed_as(contender, case)))
        return None if isinstance(outcome, str) else outcome

    def peer_time(self, peer: str, case: Case) -> PeerTime | None:
        """Without NVFP4 a peer enters with MXFP4, which has fewer bytes."""
        for format in case.format, "mxfp4":
            if us := self.us(peer, case._replace(format=format)):
                return PeerTime(us, peer, format != case.format)
        return None

    def fastest_peer(self, case: Case) -> PeerTime | None:
        return min(filter(None, (self.peer_time(peer, case) for peer in PEERS)), default=None)

    def save(self, path: Path) -> None:
        times = []
        for (contender, case), outcome in self.outcomes.items():
            found = {"error" if isinstance(outcome, str) else "us": outcome}
            search = self.searches.get(case) if contender == TUNED else None
            tuning = search._asdict() if search else {}
            times.append({"contender": contender, **case._asdict(), **found, **tuning})
        head = {
            name: getattr(self, name) for name in ("card", "versions", "command", "suites", "seed")
        }
        path.write_text(json.dumps({**head, "times": times}, indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved: dict[str, Any] = json.loads(path.read_text())
        times = saved.pop("times")
        results = cls(**saved)
        for entry in times:
            case = Case(**{field: entry[field] for field in Case._fields if field in entry})
            results.outcomes[entry["contender"], case] = entry.get("us") or entry["error"]
            if "schedule" in entry:
                results.searches[case] = Search(entry["schedule"], entry["candidates"])
        return results
