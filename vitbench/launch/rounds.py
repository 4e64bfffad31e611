"""Times one group: rounds of fresh processes, each taking laps of short turns in random order."""

import itertools
import math
import os
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from vitbench.analysis import turn_series
from vitbench.host import resources
from vitbench.launch.turns import Turns, WorkerFailure
from vitbench.launch.workers import ForkServer
from vitbench.runs.journal import Round, Sitting
from vitbench.schema.errors import Failure
from vitbench.schema.turns import FIGURES, Turn
from vitbench.worker.requests import Job, TakeTurn, WarmUp

_FEWEST_ROUNDS, _USUAL_ROUNDS = 3, 6
# Starting and warming the processes comes out of the budget, so it has this much more.
_ALLOWANCE = 1.4
_MOST_STARTING_SHARE, _LEAST_SAMPLING_SHARE = 0.35, 0.3
_TURN_SECONDS = 0.03
_LEAST_RATE, _CLEARLY_NARROWER = 0.3, 1.5


@dataclass
class Group:
    """`jobs` has the cases that have not failed, by id. `guest` links it to earlier groups."""

    lane: str
    name: str
    jobs: dict[str, Job]
    guest: str | None
    by_process: bool = False
    rounds: list[Round] = field(default_factory=list)
    #: The digests of the user's files, as each case was set up from them.
    imported: dict[str, dict[str, str]] = field(default_factory=dict)

    def turns(self) -> dict[str, list[Turn]]:
        """Those of every case that has had some, whether or not it has its record by now."""
        found: dict[str, list[Turn]] = {}
        for each in self.rounds:
            for case, sitting in each.sittings.items():
                found.setdefault(case, []).extend(sitting.turns)
        return found

    def margins(self) -> dict[str, float]:
        """Of each case's first figure."""
        turns, found = self.turns(), dict[str, float]()
        for figure in reversed(FIGURES):
            fitted = turn_series.estimates(turns, figure)
            found |= {case: estimate.ratio_margin for case, estimate in fitted.items()}
        return {case: found.get(case, math.inf) for case in self.jobs}


class Schedule:
    """How long a group is timed, and who takes part in each lap."""

    def __init__(self, group: Group) -> None:
        self._group, self.timing = group, next(iter(group.jobs.values())).timing
        given = self.timing.rounds
        self._fewest, self._planned = (given,) * 2 if given > 1 else (_FEWEST_ROUNDS, _USUAL_ROUNDS)

    @property
    def _budget(self) -> float:
        own = [job for case, job in self._group.jobs.items() if case != self._group.guest]
        # A CPU's calls give both figures. A GPU's three have a budget each.
        figures = sum(
            1
            if job.case.device == "cpu"
            else sum(word in job.case.metrics for word in FIGURES.values())
            for job in own
        )
        return _ALLOWANCE * self.timing.seconds * self.timing.rounds * figures

    @property
    def fewest_calls(self) -> int:
        """For each case in each round."""
        return math.ceil(self.timing.min_samples * self.timing.rounds / self._fewest)

    def is_over(self) -> bool:
        rounds, group = self._group.rounds, self._group
        if set(group.jobs) <= {group.guest} or len(rounds) >= self._planned:
            return True
        if len(rounds) < self._fewest:
            return False
        spent = sum(each.seconds for each in rounds)
        tight = math.log1p(self.timing.interval) / math.sqrt(2)
        return (
            spent + rounds[-1].seconds / 3 > self._budget or max(group.margins().values()) <= tight
        )

    def sampling_seconds(self, starting_seconds: float) -> float:
        """For the coming round. Where processes are slow to start, there are fewer rounds."""
        done = len(self._group.rounds)
        left = self._budget - sum(each.seconds for each in self._group.rounds)
        affordable = int(left * _MOST_STARTING_SHARE / max(starting_seconds, 1e-9))
        to_come = max(min(self._planned - done, affordable), self._fewest - done, 1)
        least = _LEAST_SAMPLING_SHARE * self._budget / self._planned
        return max(left / to_come - starting_seconds, least)

    def rates(self) -> dict[str, float]:
        """The share of laps that each case takes part in: all of them, if its interval is wide."""
        if len(self._group.rounds) < 2 or len(self._group.jobs) < 3:
            return dict.fromkeys(self._group.jobs, 1.0)
        margins = self._group.margins()
        # Margins are rough, and a case that sits out no longer shows the drift to the others.
        wide = sorted(margins.values())[3 * len(margins) // 4] / _CLEARLY_NARROWER
        return {
            case: 1.0 if margin >= wide else max((margin / wide) ** 2, _LEAST_RATE)
            for case, margin in margins.items()
        }


class _Round:
    """Yields each case that fails, and then what the others did."""

    def __init__(self, group: Group, schedule: Schedule, turns: Turns) -> None:
        self._group, self._schedule, self._turns = group, schedule, turns
        self._cases = dict(enumerate(group.jobs))
        self._sittings: dict[str, Sitting] = {}
        self._methods: dict[str, str] = {}
        self._failures: list[tuple[str, Failure]] = []

    def _seats(self) -> list[int]:
        return self._turns.shuffled(
            s for s, case in self._cases.items() if case in self._group.jobs
        )

    def _fail(self, seat: int, failure: Failure) -> None:
        self._turns.end_processes([seat])
        del self._group.jobs[self._cases[seat]]
        self._sittings.pop(self._cases[seat], None)
        self._failures.append((self._cases[seat], failure))

    def _take(self, seat: int, lap: int | None, seconds: float = 0, calls: int = 0) -> None:
        """A turn; or, with no lap, only the warm-up that a first request brings."""
        case = self._cases[seat]
        request = TakeTurn(seconds, calls, companions=len(self._turns.live - {seat}))
        try:
            taken = self._turns.ask(seat, request)
        except WorkerFailure as failure:
            self._fail(seat, failure)
            return
        warmed, before = self._turns.warmed[seat], self._group.imported.get(case, {})
        if changed := [
            f for f, digest in warmed.imported.items() if before.get(f, digest) != digest
        ]:
            self._fail(seat, Failure("error", f"{', '.join(changed)} changed during the run."))
        elif taken.turn and lap is not None:
            turn = taken.turn.model_copy(update={"round": len(self._group.rounds), "lap": lap})
            earlier = self._sittings[case].turns if case in self._sittings else ()
            self._methods |= taken.methods
            self._sittings[case] = Sitting(
                turns=(*earlier, turn),
                warmup=warmed.warmup,
                telemetry=taken.watched.get("telemetry"),
                missing=taken.watched.get("missing", {}),
            )

    def _start(self) -> None:
        cases = [job.case for job in self._group.jobs.values()]
        # These choose their kernels by timing them as they are built, and need the GPU alone.
        tunes = any(c.device != "cpu" and (c.compile or c.cuda_graphs) for c in cases)
        seats, width = self._seats(), 1 if tunes else resources.cores()
        for first in range(0, len(seats), width):
            self._turns.build_together(seats[first : first + width])
        for seat in seats:
            if not self._turns.by_process:
                self._take(seat, None)

    def _lacks_calls(self, seat: int) -> bool:
        sitting = self._sittings.get(self._cases[seat])
        calls = sum(min(map(len, t.samples_s.values())) for t in sitting.turns) if sitting else 0
        return calls < self._schedule.fewest_calls

    def _laps(self, seconds: float) -> None:
        rates, start = self._schedule.rates(), time.monotonic()
        length = min(_TURN_SECONDS, seconds / max(len(self._seats()), 1) / 4)
        for lap in itertools.count():
            seats, elapsed = self._seats(), time.monotonic() - start
            if self._turns.by_process:  # each turn costs a process, so there is one long one
                for seat in seats:
                    self._take(seat, lap, seconds / len(seats), self._schedule.fewest_calls)
                return
            lacking = set(filter(self._lacks_calls, seats))
            if not seats or (not lacking and elapsed + elapsed / lap / 2 >= seconds):
                return
            for seat in seats:
                if seat in lacking or random.random() < rates[self._cases[seat]]:
                    self._take(seat, lap, length, 1)

    def run(self) -> Iterator[tuple[str, Failure] | Round]:
        group, start = self._group, time.monotonic()
        self._start()
        if group.jobs:
            self._laps(self._schedule.sampling_seconds(time.monotonic() - start))
        self._turns.end_processes()
        group.by_process = self._turns.by_process
        finished = Round(
            lane=group.lane,
            group=group.name,
            guest=group.guest,
            sittings=self._sittings,
            methods=self._methods,
            seconds=time.monotonic() - start,
        )
        group.rounds.append(finished)
        yield from self._failures
        yield finished


def _shared_core(jobs: Sequence[Job]) -> int | None:
    """Cores differ in speed, so all of a round's main threads keep to one. A GPU's need not."""
    if jobs[0].case.device != "cpu" or not hasattr(os, "sched_getaffinity"):
        return None
    return resources.idlest_core()


def time_group(group: Group, server: ForkServer) -> Iterator[tuple[str, Failure] | Round]:
    """Each round as it ends, and each case that fails, by its id. No worker lives between rounds."""
    if not group.jobs:
        return
    schedule = Schedule(group)
    while not schedule.is_over():
        jobs = list(group.jobs.values())
        with Turns(server, jobs, WarmUp(_shared_core(jobs)), group.by_process) as turns:
            yield from _Round(group, schedule, turns).run()
