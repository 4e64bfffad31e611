"""One case in one process: Slurm's tasks, `turns: false`, a profile, and the pytest fixture."""

import time
from collections.abc import Callable, Mapping, Sequence

from vitbench.analysis import intervals
from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.schema.rounds import Taken
from vitbench.schema.series import StopReason
from vitbench.suite.timing_keys import Timing
from vitbench.timing import records, scheduler
from vitbench.timing.scheduler import Clock, Dropped, Effort, Group

#: Takes a turn of about so many seconds, and at least so many calls.
Take = Callable[[float, int], Taken]

_MOST_SAMPLES = 5000
# Fewer samples than this can look tight by luck.
_FEWEST_TO_STOP_EARLY = 30
# Each look is a chance to stop on a lucky stretch, so there are few: at these shares of the budget.
_LOOKS = (0.25, 0.5, 1.0)


class _OneSeat:
    """A process that is warm already, and lives on from round to round."""

    by_process = False

    def __init__(self, take: Take) -> None:
        self._take = take

    def begin(self, cases: Sequence[str]) -> Mapping[str, Failure]:
        return {}

    def take(self, case: str, seconds: float, fewest_calls: int) -> Taken:
        return self._take(seconds, fewest_calls)

    def end(self) -> None:
        """Its owner ends the process."""


def _samples(group: Group) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for turns in group.turns().values():
        for turn in turns:
            for figure, seconds in turn.samples_s.items():
                found.setdefault(figure, []).extend(seconds)
    return found


def _count(group: Group) -> int:
    return min(map(len, _samples(group).values()), default=0)


class UntilTight:
    """Samples until each median's interval is within `timing.interval`, or the budget ends."""

    def __init__(self, timing: Timing, budgets: int) -> None:
        self._timing, self._budget = timing, timing.seconds * budgets

    def stopped_by(self, group: Group) -> StopReason | None:
        if len(group.rounds) >= len(_LOOKS) or group.seconds >= self._budget:
            return "budget"
        widths = (intervals.median_interval(each).half_width for each in _samples(group).values())
        if _count(group) >= _FEWEST_TO_STOP_EARLY and max(widths) <= self._timing.interval:
            return "interval"
        return "sample limit" if _count(group) >= _MOST_SAMPLES else None

    def next_cases(self, group: Group) -> Sequence[str]:
        return [] if self.stopped_by(group) else group.cases

    def effort(self, group: Group, cases: Sequence[str], starting_seconds: float) -> Effort:
        seconds = max(_LOOKS[len(group.rounds)] * self._budget - group.seconds, 0)
        return Effort(
            seconds, self._timing.min_samples - _count(group), _MOST_SAMPLES - _count(group)
        )


def timed(record: Record, take: Take, timing: Timing, clock: Clock = time.perf_counter) -> Record:
    """The record with its timings. Whatever `take` raises is passed on."""
    group, rule = Group([record.case.id]), UntilTight(timing, record.case.timing_budgets)
    for event in scheduler.run(group, _OneSeat(take), rule, clock):
        if isinstance(event, Dropped):
            raise event.failure
    stopped_by, series = rule.stopped_by(group) or "budget", {}
    for figure, samples in _samples(group).items():
        summed_up = intervals.mean_series if figure == "throughput" else intervals.series
        series[figure] = summed_up(samples, stopped_by, group.methods[figure])
    return records.with_timings(record, series, group.sittings(record.case.id))
