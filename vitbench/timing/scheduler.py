"""The one timing engine: rounds of laps of short turns in random order, for as long as a rule says."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from vitbench.schema.errors import Failure
from vitbench.schema.rounds import Round, Sitting, Taken
from vitbench.schema.turns import Turn

Clock = Callable[[], float]

_FEWEST_LAPS = 4


@dataclass
class Group:
    """Cases that are timed together, by their ids, and what they have had so far."""

    #: Those that have not failed.
    cases: list[str]
    rounds: list[Round] = field(default_factory=list)
    name: str = ""
    lane: str = ""
    #: The case that is here only to link this group to earlier ones.
    guest: str | None = None

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.rounds)

    @property
    def methods(self) -> dict[str, str]:
        return {figure: text for each in self.rounds for figure, text in each.methods.items()}

    def sittings(self, case: str) -> list[Sitting]:
        return [each.sittings[case] for each in self.rounds if case in each.sittings]

    def turns(self) -> dict[str, list[Turn]]:
        """Those of every case that has had some, whether or not it has its record by now."""
        found: dict[str, list[Turn]] = {}
        for each in self.rounds:
            for case, sitting in each.sittings.items():
                found.setdefault(case, []).extend(sitting.turns)
        return found


class Seats(Protocol):
    """Where the cases run. Only one runs at a time."""

    #: Whether only one case can be ready at a time, so that each turn costs a process.
    by_process: bool

    def begin(self, cases: Sequence[str]) -> Mapping[str, Failure]:
        """Make these ready and warm for a round. Gives those that failed."""

    def take(self, case: str, seconds: float, fewest_calls: int) -> Taken:
        """Raises Failure, which leaves the other cases unharmed."""

    def end(self) -> None:
        """The round is over."""


class Effort(NamedTuple):
    """What goes into one round's laps."""

    seconds: float
    #: For each case, even past those seconds.
    fewest_calls: int
    #: With this many from every case, the round ends early.
    most_calls: float = math.inf
    turn_seconds: float = 0.03


class Rule(Protocol):
    """When to stop. It should decide from the group alone, so that a resumed run decides alike."""

    def next_cases(self, group: Group) -> Sequence[str]:
        """Those that take part in another round. With none, the timing ends."""

    def effort(self, group: Group, cases: Sequence[str], starting_seconds: float) -> Effort:
        """For a round whose processes have just taken this long to start."""


class Dropped(NamedTuple):
    case: str
    failure: Failure


class _Laps:
    def __init__(self, seats: Seats, cases: Sequence[str], number: int) -> None:
        self._seats, self._number = seats, number
        self._turns: dict[str, list[Turn]] = {case: [] for case in cases}
        self._calls = dict.fromkeys(cases, 0)
        self._latest: dict[str, Taken] = {}
        self.failures: dict[str, Failure] = {}

    def _lap(self, lap: int, seconds: float, fewest_calls: int) -> None:
        for case in random.sample(list(self._calls), len(self._calls)):
            try:
                taken = self._seats.take(case, seconds, fewest_calls)
            except Failure as failure:
                self.failures[case] = failure
                del self._calls[case]
                continue
            self._latest[case] = taken
            self._turns[case].append(
                taken.turn.model_copy(update={"round": self._number, "lap": lap})
            )
            self._calls[case] += min(map(len, taken.turn.samples_s.values()))

    def run(self, effort: Effort, clock: Clock) -> None:
        share, start = effort.seconds / len(self._calls), clock()
        for lap in itertools.count():
            if self._seats.by_process:  # each turn costs a process, so there is one long one
                self._lap(lap, share, effort.fewest_calls)
                return
            self._lap(lap, min(effort.turn_seconds, share / _FEWEST_LAPS), 1)
            elapsed, calls = clock() - start, min(self._calls.values(), default=math.inf)
            time_is_up = elapsed + elapsed / (lap + 1) / 2 >= effort.seconds
            if calls >= effort.most_calls or (time_is_up and calls >= effort.fewest_calls):
                return

    @property
    def methods(self) -> dict[str, str]:
        return {k: v for taken in self._latest.values() for k, v in taken.methods.items()}

    def sittings(self) -> dict[str, Sitting]:
        return {
            case: Sitting(
                turns=tuple(self._turns[case]),
                warmup=taken.warmup,
                telemetry=taken.telemetry,
                missing=taken.missing,
            )
            for case, taken in self._latest.items()
            if case not in self.failures
        }


def run(
    group: Group, seats: Seats, rule: Rule, clock: Clock = time.perf_counter
) -> Iterator[Round | Dropped]:
    """Adds rounds to `group`. Gives each case that fails, and each round once it is over."""
    while True:
        start = clock()  # the rule's own work comes out of its budget too
        if not (cases := group.cases and rule.next_cases(group)):
            return
        try:
            unready = seats.begin(cases)
            ready = [case for case in cases if case not in unready]
            laps = _Laps(seats, ready, len(group.rounds))
            if ready:
                laps.run(rule.effort(group, ready, clock() - start), clock)
        finally:
            seats.end()
        finished = Round(
            lane=group.lane,
            group=group.name,
            guest=group.guest,
            sittings=laps.sittings(),
            methods=laps.methods,
            seconds=clock() - start,
        )
        group.rounds.append(finished)
        for case, failure in {**unready, **laps.failures}.items():
            group.cases.remove(case)
            yield Dropped(case, failure)
        yield finished
