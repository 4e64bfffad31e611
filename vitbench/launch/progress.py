"""What a running sweep has just done, and about how long the rest will take."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from vitbench import store
from vitbench.launch.sweeps import Sweep
from vitbench.schema.case import Case
from vitbench.schema.record import Record
from vitbench.schema.rounds import Round
from vitbench.store import journal
from vitbench.timing import rounds
from vitbench.worker.requests import Scoring

# About as many as setting a case up makes.
_CALLS_IN_A_STEP = 3
_FEWEST_SET_UPS_TO_GO_BY = 4


class Display(Protocol):
    """Where progress is shown."""

    def __call__(self, done: int, total: int, latest: str, left: float | None = None, /) -> None:
        """Show a step. `left` is in seconds."""

    def within(self, what: str, done: int, total: int) -> None:
        """Show how far one long step has got."""


class Progress:
    """Every case has a step on its own. One that takes turns then has its share of each round."""

    def __init__(
        self,
        sweep: Sweep,
        folder: Path,
        show: Display,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._folder, self._show, self._clock = folder, show, clock
        self._timing, self._is_local = sweep.suite.timing, sweep.executor == "local"
        self._gpus = len(sweep.suite.gpus or [0])
        #: The cases whose own step is to come, by their ids.
        self._pending = {case.id: case for case in sweep.plan.cases}
        #: The cases that are set up and have no record, with the seconds of one call.
        self._waiting: dict[str, tuple[Case, float]] = {}
        #: By a case's series, the seconds for a pixel at the latest size that was set up.
        self._pixel_seconds: dict[str, float] = {}
        self._played: dict[str, list[Round]] = {}
        self._first_rounds: dict[str, journal.Played] = {}
        self._rounds_had: Counter[str] = Counter()
        #: The seconds of each step so far, less those of its calls.
        self._steps: list[float] = []
        self._done = self._total = 0
        self._last = clock()

    def _lap(self) -> float:
        before, self._last = self._last, self._clock()
        return self._last - before

    def _takes_turns(self, case: Case) -> bool:
        return self._is_local and bool(case.figures_from_turns)

    def _schedule(self, group: str) -> rounds.Schedule:
        return rounds.Schedule.after(self._timing, self._played[group])

    def _turns_left(
        self, case: Case, call_seconds: float, schedules: Mapping[str, rounds.Schedule]
    ) -> float:
        """Return the seconds that a case's remaining rounds will add to the run."""
        timing = self._timing
        if (first := self._first_rounds.get(case.id)) is None:
            fewest_calls = timing.min_samples * timing.rounds + rounds.FEWEST_ROUNDS
            budget = timing.seconds * timing.rounds * (1 + rounds.STARTING_SHARE)
            seconds = max(budget, fewest_calls * call_seconds)
        else:
            schedule = schedules[first.group]
            starting = first.round.starting_seconds / len(first.round.sittings)
            seconds = sum(
                schedule.seconds(number) + starting * schedule.starts_afresh(number)
                for number in range(self._rounds_had[case.id], schedule.rounds)
            )
        return seconds / self._gpus if case.takes_any_gpu else seconds

    def _seconds_left(self) -> float:
        """Return 0 until there is enough to go by, rather than a figure that would jump."""
        to_set_up = list(filter(self._takes_turns, self._pending.values()))
        if not self._steps or (to_set_up and len(self._waiting) < _FEWEST_SET_UPS_TO_GO_BY):
            return 0
        seconds = len(self._pending) * statistics.fmean(self._steps)
        schedules = {group: self._schedule(group) for group in self._played}
        usual = statistics.median(self._pixel_seconds.values()) if to_set_up else 0
        for case in to_set_up:
            call_seconds = self._pixel_seconds.get(case.series, usual) * case.pixels
            if not self._timing.skips(case, call_seconds):
                seconds += _CALLS_IN_A_STEP * call_seconds + self._turns_left(
                    case, call_seconds, schedules
                )
        return seconds + sum(
            self._turns_left(*waiting, schedules) for waiting in self._waiting.values()
        )

    def _say(self, text: str) -> None:
        self._show(self._done, self._total, text, self._seconds_left())

    def recorded(self, done: int, total: int, latest: Record | None) -> None:
        self._done, self._total = done, total
        if latest is None:  # a resumed run has done some already
            entries = journal.read(self._folder)
            for entry in entries:
                self._note(entry)
            groups = {e.record.case.id: e.group for e in entries if isinstance(e, journal.SetUp)}
            for case, record in store.read(self._folder).results.items() if done else ():
                self._pending.pop(case, None)
                if record.timing_group in (None, groups.get(case)):  # else it is being timed again
                    self._waiting.pop(case, None)
            self._lap()
            self._say(f"Writing to {self._folder}")
            return
        self._waiting.pop(latest.case.id, None)
        if self._pending.pop(latest.case.id, None):
            self._steps.append(self._lap())
        self._say(f"{latest.case.describe()}: {latest.status}")

    def scoring(self, so_far: Scoring) -> None:
        case, done, total = so_far
        self._show.within(f"{case.describe()}: scoring", done, total)

    def _note(self, entry: journal.Entry) -> None:
        if isinstance(entry, journal.Played):
            self._played.setdefault(entry.group, []).append(entry.round)
            self._first_rounds = dict.fromkeys(entry.round.sittings, entry) | self._first_rounds
            self._rounds_had.update(entry.round.sittings.keys())
            return
        case, seconds = entry.record.case, entry.footprint.call_seconds
        self._pending.pop(case.id, None)
        self._waiting[case.id] = case, seconds
        self._pixel_seconds[case.series] = seconds / case.pixels

    def working(self, entry: journal.Entry) -> None:
        self._note(entry)
        seconds = self._lap()
        if isinstance(entry, journal.SetUp):
            self._steps.append(max(seconds - _CALLS_IN_A_STEP * entry.footprint.call_seconds, 0))
            self._say(f"{entry.record.case.describe()}: ready to time")
        else:
            count = self._schedule(entry.group).rounds
            cases = len(entry.round.sittings)
            self._say(f"Timed {cases} in turns, in round {entry.round.number + 1} of {count}")
