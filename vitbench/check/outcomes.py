"""What a check found for each case."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vitbench.results.changes import REGRESSIONS, WORST_FIRST, Change, ChangeVerdict
from vitbench.schema.case import Case
from vitbench.schema.record import Record


def _fail_if_past_tolerance(change: Change) -> Change:
    """Return an undecided change as `probably regressed` if it looks worse than is allowed."""
    if change.verdict == "inconclusive" and change.gates and change.past_tolerance:
        return replace(change, verdict="probably regressed")
    return change


@dataclass(frozen=True)
class Outcome:
    """`record` is the working tree's, with its timing if one was taken."""

    #: A case, or the name of something that has none, such as a model that does not import.
    subject: Case | str
    changes: Sequence[Change]
    record: Record | None = None
    #: The other side's.
    earlier: Record | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "changes", list(map(_fail_if_past_tolerance, self.changes)))

    @property
    def name(self) -> str:
        """Return the words for it, by which services that chart a benchmark know it."""
        return self.subject if isinstance(self.subject, str) else self.subject.describe()

    @property
    def case_id(self) -> str | None:
        return None if isinstance(self.subject, str) else self.subject.id

    @property
    def model(self) -> str:
        return self.subject if isinstance(self.subject, str) else self.subject.label

    @property
    def verdict(self) -> ChangeVerdict:
        gating = [change.verdict for change in self.changes if change.gates]
        return min(gating, key=WORST_FIRST.index, default="unchanged")


def some_must_run(outcomes: list[Outcome]) -> list[Outcome]:
    """Refuse outcomes that are all unsupported, since such a suite guards nothing."""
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
    def verdict(self) -> ChangeVerdict:
        verdicts = (outcome.verdict for outcome in self.outcomes)
        return min(verdicts, key=WORST_FIRST.index, default="not compared")

    def exit_code(self, fail_on_inconclusive: bool = False) -> int:
        codes = {"not compared": 2, "inconclusive": int(fail_on_inconclusive)}
        return 1 if self.verdict in REGRESSIONS else codes.get(self.verdict, 0)

    def fails(self, on_inconclusive: bool = False) -> bool:
        return self.exit_code(on_inconclusive) != 0
