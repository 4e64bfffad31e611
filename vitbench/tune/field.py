"""The candidates of a race, the stages that measure them, and who is ahead."""

import math
from collections.abc import Sequence

from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.schema.tuning import Offer, Wish
from vitbench.timing.ratios import linked
from vitbench.tune import budget
from vitbench.tune.candidates import Candidate
from vitbench.tune.stages import Stages

BRIEF_SECONDS = 1.0
#: Candidates that are not told apart tie only if they are also this near.
NEAR = 1.05


def require_ok(eager: Record) -> None:
    if eager.status != "ok":
        raise Failure(eager.status, f"It does not run in eager fp32. {eager.reason}")


class Field:
    def __init__(self, eager: Case, wish: Wish, stages: Stages) -> None:
        self.wish, self._stages = wish, stages
        #: Every timing stage has it, which links them.
        self._anchor = Candidate(eager, Offer({}), passed=True)
        #: For throughput, at its own best batch size.
        self.eager = self._anchor
        self.members = [self.eager]
        #: What was passed over, and why.
        self.untried: list[str] = []
        #: When the stages must stop, by the monotonic clock.
        self.until = math.inf

    def timed(self) -> list[Candidate]:
        return [candidate for candidate in self.members if candidate.is_timed(self.wish.goal)]

    def running(self) -> list[Candidate]:
        return [candidate for candidate in self.timed() if not candidate.why_not]

    def speedup(self, candidate: Candidate, other: Candidate | None = None) -> Quantity:
        return candidate.speedup(other or self.eager, self.wish.goal)

    def first_of(self, some: Sequence[Candidate]) -> Candidate:
        """Return the simplest of those that tie with the fastest."""
        fastest = max(some, key=lambda candidate: self.speedup(candidate).value, default=self.eager)
        leads = ((candidate, self.speedup(fastest, candidate)) for candidate in some)
        tied = [candidate for candidate, lead in leads if lead.low <= 1 and lead.value <= NEAR]
        return min(tied, key=lambda candidate: candidate.complexity, default=fastest)

    def measure(
        self, what: str, cases: Sequence[Case], *metrics: str, seconds: float = BRIEF_SECONDS
    ) -> list[Record]:
        asked = [case.model_copy(update={"metrics": metrics}) for case in cases]
        return self._stages.measure(what, asked, seconds, self.until)

    def _note(self, candidate: Candidate, record: Record) -> None:
        candidate.record = record
        if candidate is self._anchor:
            return
        if fault := budget.fault(record):
            candidate.why_not = fault
        elif objection := budget.error_objection(record, self.wish):
            candidate.why_not, candidate.loses_too_much = objection, True

    def check(self, candidate: Candidate) -> None:
        """Measure a candidate's output error, with no timing."""
        self.members.append(candidate)
        (record,) = self.measure(
            f"Trying {candidate.title}", [candidate.case], "macs", "output_error"
        )
        self._note(candidate, record)

    def time(self, what: str, some: Sequence[Candidate], seconds: float = BRIEF_SECONDS) -> None:
        entered = list(dict.fromkeys([self._anchor, *some]))
        self.members += [candidate for candidate in entered if candidate not in self.members]
        cases = [candidate.case for candidate in entered]
        records = self.measure(what, cases, "macs", self.wish.goal, seconds=seconds)
        require_ok(records[0])
        for candidate, record in zip(entered, records, strict=True):
            self._note(candidate, linked(record, records[0]))

    def has_batches_to_try(self, candidate: Candidate) -> bool:
        return len(self.wish.batch_sizes) > 1 and not candidate.batch_is_settled

    def at_its_best_batch(self, candidate: Candidate) -> Candidate:
        if not self.has_batches_to_try(candidate):
            return candidate
        alike = [candidate, *(candidate.but(batch_size=size) for size in self.wish.batch_sizes[1:])]
        for member in alike:
            member.batch_is_settled = True
            member.passed |= candidate is self._anchor
        self.time(f"Trying {candidate.title} at other batch sizes", alike)
        running = [candidate for candidate in self.running() if candidate in alike]
        best = self.first_of(running) if running else candidate
        for member in running:
            if member is not best:
                member.why_not = f"It is no faster than at batch {best.case.batch_size}."
        return best
