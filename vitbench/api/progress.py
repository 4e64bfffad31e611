"""What a running sweep has just done, and about how long the rest will take."""

import time
from collections.abc import Callable
from pathlib import Path

from vitbench.launch.sweeps import Sweep
from vitbench.render import terminal
from vitbench.runs import journal, store
from vitbench.schema.record import Record
from vitbench.schema.rounds import Round
from vitbench.worker.requests import Scoring


class Progress:
    """A case that takes turns has two parts: a step on its own, and then its share of the turns."""

    def __init__(
        self,
        sweep: Sweep,
        folder: Path,
        show: terminal.Bar,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._folder, self._show, self._clock = folder, show, clock
        timing = sweep.suite.timing
        in_turn = sweep.executor == "local" and timing.turns
        #: The seconds of turns that each unfinished case may take, by its id.
        self._budgets = {
            case.id: timing.seconds * timing.rounds * case.timing_budgets
            for case in sweep.plan.cases
            if in_turn and case.figures_from_turns
        }
        #: The cases that are set up, and those of them that are taking turns now.
        self._waiting: set[str] = set()
        self._seated: set[str] = set()
        self._done = self._total = self._steps = 0
        self._in_steps = self._in_turns = self._budget_done = 0.0
        #: Seconds of turns that the seated cases have had.
        self._under_way = 0.0
        self._last = clock()

    def _lap(self) -> float:
        before, self._last = self._last, self._clock()
        return self._last - before

    def _step(self) -> None:
        self._steps += 1
        self._in_steps += self._lap()

    def _seconds_left(self) -> float | None:
        if not self._steps or self._done == self._total:
            return None
        steps = self._total - self._done - len(self._waiting)
        # Turns stop early or overrun. The cases that are finished show by how much.
        pace = self._in_turns / self._budget_done if self._budget_done else 1
        turns = max(pace * sum(self._budgets.values()) - self._under_way, 0)
        return steps * self._in_steps / self._steps + turns

    def _say(self, text: str) -> None:
        self._show(self._done, self._total, text, self._seconds_left() or 0)

    def recorded(self, done: int, total: int, latest: Record | None) -> None:
        self._done, self._total = done, total
        if latest is None:
            for record in store.read(self._folder).records if done else ():
                self._budgets.pop(record.case.id, None)
            self._lap()
            self._say(f"Writing to {self._folder}")
            return
        if latest.case.id in self._seated and latest.status == "ok":  # its group is finished
            self._budget_done += sum(self._budgets.pop(case, 0) for case in self._seated)
            self._in_turns += self._under_way
            self._seated, self._under_way = set(), 0.0
        self._budgets.pop(latest.case.id, None)
        if latest.case.id in self._waiting:
            self._waiting.remove(latest.case.id)
        else:
            self._step()
        self._say(f"{latest.case.describe()}: {latest.status}")

    def scoring(self, so_far: Scoring) -> None:
        case, done, total = so_far
        self._show.within(f"{case.describe()}: scoring", done, total)

    def working(self, entry: journal.Entry) -> None:
        if isinstance(entry, journal.SetUp):
            self._waiting.add(entry.record.case.id)
            self._step()
            self._say(f"{entry.record.case.describe()}: ready to time")
        elif isinstance(entry, Round) and entry.sittings:
            self._seated = entry.sittings.keys() & self._budgets.keys()
            self._waiting |= self._seated
            self._under_way += self._lap()
            number = next(iter(entry.sittings.values())).turns[0].round + 1
            self._say(f"Taking turns, {len(entry.sittings)} at once: round {number} done")
