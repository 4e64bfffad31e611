"""What a check found for each case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record

#: Worst first.
Verdict = Literal[
    "regressed", "not compared", "inconclusive", "accepted", "new", "improved", "unchanged"
]
WORST_FIRST: tuple[Verdict, ...] = get_args(Verdict)
_HIGHER_IS_BETTER = ("throughput", "estimated_throughput", "largest_batch")
_MOST_NAMED = 4


def listed(things: Sequence[object], between: str = "; ") -> str:
    named = [str(thing) for thing in things[:_MOST_NAMED]]
    if len(things) > _MOST_NAMED:
        named.append(f"and {len(things) - _MOST_NAMED} more")
    return between.join(named)


@dataclass(frozen=True)
class Change:
    """One metric of one case, or with the metric "case", its fate. One that does not `gate` is advice."""

    metric: str
    verdict: Verdict
    before: float | None = None
    after: float | None = None
    ratio: Quantity | None = None
    detail: str = ""
    gates: bool = True
    #: False for a crash, which a suite cannot accept.
    acceptable: bool = True

    @property
    def fails(self) -> bool:
        return self.gates and self.verdict in ("regressed", "not compared")

    @property
    def worsening(self) -> Quantity:
        """As a share of the earlier figure. Without one, it is unbounded."""
        if self.ratio is None:
            return Quantity(math.inf, math.inf, math.inf)
        value, low, high = self.ratio
        if self.metric in _HIGHER_IS_BETTER:
            return Quantity(1 - value, 1 - high, 1 - low)
        return Quantity(value - 1, low - 1, high - 1)

    @property
    def size(self) -> float:
        """For ranking: halving and doubling are alike."""
        return abs(math.log(self.ratio.value)) if self.ratio and self.ratio.value else math.inf


@dataclass(frozen=True)
class Outcome:
    """`record` is the working tree's, with its timing if one was taken."""

    name: str
    changes: Sequence[Change]
    record: Record | None = None
    #: The model's label, by which a suite accepts its changes.
    model: str = ""

    @property
    def verdict(self) -> Verdict:
        gating = [change.verdict for change in self.changes if change.gates]
        return min(gating, key=WORST_FIRST.index, default="unchanged")


def some_must_run(outcomes: list[Outcome]) -> list[Outcome]:
    """A sweep may hold an unsupported case or two. If it holds nothing else, it guards nothing."""
    if any(not o.record or o.record.status != "unsupported" for o in outcomes):
        return outcomes
    refusal = Change(
        "case", "not compared", detail="No case of this suite runs. Change its settings."
    )
    return [replace(outcome, changes=[*outcome.changes, refusal]) for outcome in outcomes]


@dataclass(frozen=True)
class Result:
    against: str
    outcomes: Sequence[Outcome]
    notices: Sequence[str] = field(default_factory=list)
    #: Whether entries under `check.accept` would count.
    can_accept: bool = False

    @property
    def verdict(self) -> Verdict:
        verdicts = (outcome.verdict for outcome in self.outcomes)
        return min(verdicts, key=WORST_FIRST.index, default="not compared")

    def exit_code(self, fail_on_inconclusive: bool = False) -> int:
        codes = {"regressed": 1, "not compared": 2, "inconclusive": int(fail_on_inconclusive)}
        return codes.get(self.verdict, 0)

    def fails(self, on_inconclusive: bool = False) -> bool:
        return self.exit_code(on_inconclusive) != 0
