"""The one timing engine. It plays a round: laps of short turns, in which rivals stay side by side."""

import itertools
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from vitbench.schema.errors import Failure
from vitbench.schema.rounds import Round, Sitting, TurnResult
from vitbench.schema.turns import Turn

Clock = Callable[[], float]
#: Cases that are ready at the same time, by their ids. Each inner sequence is a set of rivals.
Group = Sequence[Sequence[str]]

_FEWEST_LAPS = 4


class Seats(Protocol):
    """Where the cases run. Only one runs at a time."""

    #: Whether only one case can be ready at a time, so that each turn costs a process.
    by_process: bool

    def begin(self, cases: Sequence[str]) -> Mapping[str, Failure]:
        """Make these cases ready and warm, unless they are, and return those that failed."""

    def take(self, case: str, seconds: float, fewest_calls: int) -> TurnResult:
        """Time one turn of a case. A Failure is raised, and leaves the other cases unharmed."""

    def end(self) -> None:
        """End every process, so that the next round has fresh ones."""


class Effort(NamedTuple):
    """What goes into one round's laps."""

    seconds: float
    #: For each case, even past those seconds.
    fewest_calls: int
    turn_seconds: float


@dataclass
class _Rivals:
    cases: list[str]
    laps: int = 0
    seconds: float = 0.0

    @property
    def service(self) -> float:
        """Return how much these rivals have had.

        Equal laps would starve quick rivals, and equal time slow ones.
        """
        return self.laps * self.seconds / len(self.cases)


class _Laps:
    def __init__(self, seats: Seats, number: int, failures: Mapping[str, Failure]) -> None:
        self._seats, self._number, self.failures = seats, number, dict(failures)
        self._turns: dict[str, list[Turn]] = {}
        self._calls: dict[str, int] = {}
        self._latest: dict[str, TurnResult] = {}

    def _lap(self, cases: list[str], lap: int, seconds: float, fewest_calls: int) -> None:
        """Give each case a turn, in random order. One that fails is taken out of `cases`."""
        for case in random.sample(cases, len(cases)):
            try:
                self._latest[case] = taken = self._seats.take(case, seconds, fewest_calls)
            except Failure as failure:
                self.failures[case] = failure
                cases.remove(case)
                continue
            turn = taken.turn.model_copy(update={"round": self._number, "lap": lap})
            self._turns.setdefault(case, []).append(turn)
            self._calls[case] = self._calls.get(case, 0) + min(map(len, turn.samples_s.values()))

    def run(self, group: Group, effort: Effort, first_lap: int, clock: Clock) -> None:
        share, end = effort.seconds / sum(map(len, group)), clock() + effort.seconds
        sets_of_rivals = [
            _Rivals([case for case in cases if case not in self.failures])
            for cases in random.sample(group, len(group))
        ]

        def is_due(rivals: _Rivals) -> bool:
            if any(self._calls.get(case, 0) < effort.fewest_calls for case in rivals.cases):
                return True
            if not rivals.cases or self._seats.by_process:
                return False
            return clock() + rivals.seconds / rivals.laps / 2 < end

        for lap in itertools.count(first_lap):
            if not (due := list(filter(is_due, sets_of_rivals))):
                return
            rivals, start = min(due, key=lambda rivals: rivals.service), clock()
            if self._seats.by_process:  # each turn costs a process, so there is one long one
                self._lap(rivals.cases, lap, share, effort.fewest_calls)
            else:
                self._lap(rivals.cases, lap, min(effort.turn_seconds, share / _FEWEST_LAPS), 1)
            rivals.laps += 1
            rivals.seconds += clock() - start

    def sittings(self) -> dict[str, Sitting]:
        return {
            case: Sitting(
                turns=tuple(self._turns[case]),
                methods=taken.methods,
                warmup=taken.warmup,
                telemetry=taken.telemetry,
                missing=taken.missing,
            )
            for case, taken in self._latest.items()
            if case not in self.failures
        }


def play_round(
    number: int,
    group: Group,
    seats: Seats,
    effort: Effort,
    clock: Clock = time.perf_counter,
    first_lap: int = 0,
) -> tuple[Round, dict[str, Failure]]:
    """Return the round, and the cases that failed in it."""
    start = clock()
    laps = _Laps(seats, number, seats.begin([case for rivals in group for case in rivals]))
    starting_seconds = clock() - start
    laps.run(group, effort, first_lap, clock)
    played = Round(
        number=number,
        sittings=laps.sittings(),
        starting_seconds=starting_seconds,
        seconds=clock() - start,
        by_process=seats.by_process,
    )
    return played, laps.failures
