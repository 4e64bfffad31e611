"""What a check found for each case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record

Verdict = Literal["regressed", "inconclusive", "improved", "unchanged"]
_WORST_FIRST: tuple[Verdict, ...] = ("regressed", "inconclusive", "improved", "unchanged")


@dataclass(frozen=True)
class Change:
    """One metric of one case. A change that does not `gate` is advice."""

    metric: str
    verdict: Verdict
    before: float | None = None
    after: float | None = None
    ratio: Quantity | None = None
    detail: str = ""
    gates: bool = True


@dataclass(frozen=True)
class Outcome:
    """`record` is the working tree's, with its timing if one was taken."""

    name: str
    changes: Sequence[Change]
    record: Record | None = None

    @property
    def verdict(self) -> Verdict:
        gating = [change.verdict for change in self.changes if change.gates]
        return min(gating, key=_WORST_FIRST.index, default="unchanged")


@dataclass(frozen=True)
class Result:
    against: str
    outcomes: Sequence[Outcome]
    notices: Sequence[str] = field(default_factory=list)

    def fails(self, on_inconclusive: bool = False) -> bool:
        failing = {"regressed", "inconclusive"} if on_inconclusive else {"regressed"}
        return any(outcome.verdict in failing for outcome in self.outcomes)
