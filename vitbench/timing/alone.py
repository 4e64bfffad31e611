"""One case in a process that is warm already: pytest's."""

import time
from collections.abc import Callable, Mapping, Sequence

from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.schema.rounds import TurnResult
from vitbench.timing import records, rounds
from vitbench.timing.keys import Timing
from vitbench.timing.scheduler import Clock

#: Takes a turn of about so many seconds, and at least so many calls.
Take = Callable[[float, int], TurnResult]


class _OneSeat:
    """A process that lives on from round to round."""

    by_process = False

    def __init__(self, take: Take) -> None:
        self._take = take

    def begin(self, cases: Sequence[str]) -> Mapping[str, Failure]:
        return {}

    def take(self, case: str, seconds: float, fewest_calls: int) -> TurnResult:
        return self._take(seconds, fewest_calls)

    def end(self) -> None:
        """Leave the process to its owner, who ends it."""


def timed(record: Record, take: Take, timing: Timing, clock: Clock = time.perf_counter) -> Record:
    """Return the record with its timings. Whatever `take` raises is passed on."""
    case, played = record.case.id, []
    for event in rounds.run([case], _OneSeat(take), timing, lambda cases: [[cases]], clock=clock):
        if isinstance(event, rounds.Dropped):
            raise event.failure
        played.append(event)
    return records.timed({case: record}, played)[case]
