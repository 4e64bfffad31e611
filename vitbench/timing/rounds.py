"""A run's rounds. They are its outer loop, so that every case sees the same stretches of time."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from vitbench.schema.errors import Failure
from vitbench.schema.rounds import Round, sittings_of
from vitbench.timing import scheduler
from vitbench.timing.keys import Timing
from vitbench.timing.scheduler import Clock, Effort, Group, Seats

FEWEST_ROUNDS, MOST_ROUNDS = 4, 10
# The first round is played as one of so many, and shows what a round costs.
_ROUNDS_ASSUMED = 8
#: Starting and warming processes may take this share of the budget, on top of it.
STARTING_SHARE = 0.4
# Processes differ in speed by chance, and with one that would be outside the interval.
_FEWEST_PROCESSES = 2
# Short turns leave the machine little time to change between rivals. A case alone has none.
_TURN_SECONDS, _LONE_TURN_SECONDS = 0.03, 0.2
# A round is longer than one turn of every case, so that quick cases can have several.
_ROOM_FOR_QUICK_CASES = 1.3
_INSTANT = 1e-9


class Dropped(NamedTuple):
    case: str
    failure: Failure


class Schedule(NamedTuple):
    """The number of rounds and processes follows from what the first round cost, and never from a result."""

    timing: Timing
    rounds: int
    #: For each case. Where they are fewer than the rounds, a process stays for the next.
    processes: int

    @classmethod
    def after(cls, timing: Timing, played: Sequence[Round]) -> "Schedule":
        if timing.rounds > 1:
            return cls(timing, timing.rounds, timing.rounds)
        first = [part for part in played if part.number == 0]
        sittings = [sitting for part in first for sitting in part.sittings.values()]
        if not sittings:
            return cls(timing, _ROUNDS_ASSUMED, _ROUNDS_ASSUMED)
        budget = timing.seconds * len(sittings)
        one_lap = sum(sitting.turns[0].elapsed_s for sitting in sittings)
        laps = budget / (_ROOM_FOR_QUICK_CASES * one_lap + _INSTANT)
        starts = STARTING_SHARE * budget / (sum(part.starting_seconds for part in first) + _INSTANT)
        if any(part.by_process for part in first):
            return cls(timing, FEWEST_ROUNDS, FEWEST_ROUNDS)
        can_stay = len(first) == 1  # else each group must make room for the next
        rounds = min(max(int(laps if can_stay else min(laps, starts)), FEWEST_ROUNDS), MOST_ROUNDS)
        processes = min(max(int(starts), _FEWEST_PROCESSES), rounds)
        return cls(timing, rounds, processes if can_stay else rounds)

    def seconds(self, number: int) -> float:
        """Return a case's seconds of turns in this round."""
        if self.timing.rounds > 1:
            return self.timing.seconds
        first = self.timing.seconds / _ROUNDS_ASSUMED
        return (self.timing.seconds - first) / (self.rounds - 1) if number else first

    def starts_afresh(self, number: int) -> bool:
        """Tell whether this round has new processes. Such rounds are spread evenly over the run."""
        return number * self.processes % self.rounds < self.processes

    def effort(self, number: int, calls_so_far: Sequence[int]) -> Effort:
        """Return the effort for a group whose cases have made so many calls."""
        lacking = self.timing.min_samples * self.timing.rounds - min(calls_so_far)
        return Effort(
            seconds=len(calls_so_far) * self.seconds(number),
            fewest_calls=max(math.ceil(lacking / (self.rounds - number)), 1),
            turn_seconds=_TURN_SECONDS if len(calls_so_far) > 1 else _LONE_TURN_SECONDS,
        )


def run(
    cases: Sequence[str],
    seats: Seats,
    timing: Timing,
    grouped: Callable[[Sequence[str]], Sequence[Group]],
    earlier: Sequence[Round] = (),
    clock: Clock = time.perf_counter,
) -> Iterator[Round | Dropped]:
    """Yield each group's part of each round, and each case that fails. `earlier` is not played again.

    `grouped` divides cases into groups that fit in memory. The caller ends the last workers.
    """
    played, living = list(earlier), dict.fromkeys(cases)
    seated: Group = ()
    for number in itertools.count():
        schedule = Schedule.after(timing, played if number else ())
        if number >= schedule.rounds:
            return
        sat = sittings_of(played)
        done = {case for part in played if part.number == number for case in part.sittings}
        groups = grouped([case for case in living if case not in done])
        for group in random.sample(groups, len(groups)):
            stays = seated == group and not schedule.starts_afresh(number)
            if not stays:
                seats.end()
            calls = [sum(s.calls for s in sat.get(case, ())) for rivals in group for case in rivals]
            effort = schedule.effort(number, calls)
            first_lap = max((part.laps for part in played if part.number == number), default=0)
            finished, failures = scheduler.play_round(
                number, group, seats, effort, clock, first_lap
            )
            finished, seated = finished.model_copy(update={"stayed": stays}), group
            played.append(finished)
            for case, failure in failures.items():
                del living[case]
                yield Dropped(case, failure)
            yield finished
