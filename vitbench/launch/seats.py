"""Live workers that take turns: one runs, and the others wait frozen."""

import random
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from vitbench.host import resources
from vitbench.launch.grouping import shared_process
from vitbench.launch.workers import Launcher, Worker
from vitbench.schema.errors import Failure
from vitbench.schema.rounds import TurnResult
from vitbench.worker.requests import Answer, Job, Prepare, Request, TakeTurn, WarmUp

# How CUDA refuses a second process on a GPU in exclusive mode.
_GPU_TAKEN = re.compile("busy or unavailable|exclusive", re.IGNORECASE)
# Without this, imports would eat a small group's budget. With no limit, a large one's time doubles.
_FREE_LAUNCHING_SECONDS = 15


class WorkerSeats:
    """A seat for each job, by its name, with a process that lasts until `end`.

    On a GPU, the jobs that can do so share one. With `by_process`, only one seat has a process at a
    time. That turns itself on for cases that found their device full, or taken, while others were
    waiting. Leaving the block ends every worker.
    """

    def __init__(self, launcher: Launcher, jobs: Mapping[str, Job]) -> None:
        self.jobs, self.by_process = jobs, False
        self._launcher = launcher
        #: The worker of each case that is built.
        self._workers: dict[str, Worker] = {}
        self._warm: set[str] = set()
        self._crowded: set[str] = set()
        self._core: int | None = None
        self._launching_seconds = 0.0

    def clock(self) -> float:
        """Return the time for the gate's budget, less the first seconds in which spawned workers start."""
        return time.perf_counter() - min(self._launching_seconds, _FREE_LAUNCHING_SECONDS)

    def begin(self, cases: Sequence[str]) -> Mapping[str, Failure]:
        asked = [self.jobs[case].case for case in cases]
        self.by_process = not self._crowded.isdisjoint(cases)
        # Cores differ in speed, so all of a round's main threads keep to one. A GPU's need not.
        if not self._workers:
            self._core = resources.core_to_pin() if asked[0].on_host else None
        # These choose their kernels by timing them as they are built, and need the GPU alone.
        tunes = any(not case.on_host and (case.compile or case.cuda_graphs) for case in asked)
        order, width = random.sample(cases, len(cases)), 1 if tunes else resources.cores()
        apart = [
            case
            for case in order
            if not (self.by_process or case in self._workers or shared_process(self.jobs[case]))
        ]
        for first in range(0, len(apart), width):
            self._build_together(apart[first : first + width])
        failures = {}
        for case in order:
            try:
                if not (self.by_process or case in self._warm):
                    self._with_room(case, None)
            except Failure as failure:
                failures[case] = failure
        return failures

    def take(self, case: str, seconds: float, fewest_calls: int) -> TurnResult:
        others = set(self._workers.values()) - {self._worker_for(case)}
        companions = 0 if self.by_process else len(others)
        return self.ask(case, TakeTurn(seconds, fewest_calls, companions, self.jobs[case].case.id))

    def end(self) -> None:
        self._end(self._workers)

    def ask(self, case: str, request: Request[Answer]) -> Answer:
        """Put a request to a case's warm process, and start that if need be.

        A Failure ends the process.
        """
        return self._with_room(case, request)

    def _with_room(self, case: str, request: Request[Any] | None) -> Any:
        """Ask a case. If its device is full or taken, end the other workers and ask again."""
        had_company = not self.by_process and bool(self._workers.keys() - {case})
        try:
            return self._ask(case, request)
        except Failure as failure:
            if not (had_company and (failure.status == "oom" or _GPU_TAKEN.search(failure.reason))):
                raise
        self.end()
        answer = self._ask(case, request)
        self.by_process = True  # only now is it known that the others were to blame
        self._crowded.add(case)
        return answer

    def _build_together(self, cases: Sequence[str]) -> None:
        """Build these cases at once, to save time.

        One that fails says why when it is next asked.
        """
        for case in cases:
            with suppress(Failure):
                self._seat(case).send(Prepare(self.jobs[case]))
        for case in self._workers.keys() & cases:
            try:
                self._workers[case].answer(self.jobs[case].timing.timeout_seconds)
                self._workers[case].freeze(True)
            except Failure:
                self._end([case])

    def _end(self, cases: Iterable[str]) -> None:
        """End these cases' workers. A case that shared one is built again when it is next asked."""
        ending = {self._workers[case] for case in cases if case in self._workers}
        self._workers = {c: worker for c, worker in self._workers.items() if worker not in ending}
        self._warm &= self._workers.keys()
        for worker in ending:
            worker.end()

    def _worker_for(self, case: str) -> Worker | None:
        """Return the worker that has this case, or else one that it may share."""
        if case in self._workers or (key := shared_process(self.jobs[case])) is None:
            return self._workers.get(case)
        alike = (w for other, w in self._workers.items() if shared_process(self.jobs[other]) == key)
        return next(alike, None)

    def _seat(self, case: str) -> Worker:
        start = time.perf_counter()
        worker = self._worker_for(case) or self._launcher.start(self.jobs[case].log, counts=False)
        self._launching_seconds += time.perf_counter() - start
        self._workers[case] = worker
        return worker

    def _ask(self, case: str, request: Request[Any] | None) -> Any:
        job, worker = self.jobs[case], self._worker_for(case)
        if worker and not worker.is_alive():  # it was frozen, so its death is not its own doing
            self._end(
                [other for other, other_worker in self._workers.items() if other_worker is worker]
            )
        if self.by_process:
            self._end(self._workers.keys() - {case})
        try:
            is_built = case in self._workers
            worker, seconds = self._seat(case), job.timing.timeout_seconds
            worker.freeze(False)
            if not is_built:
                worker.ask(Prepare(job), seconds)
            if case not in self._warm:
                worker.ask(WarmUp(self._core, case=job.case.id), seconds)
                self._warm.add(case)
            answer = request and worker.ask(request, seconds)
        except Failure:
            self._end([case])
            raise
        # OpenMP's threads spin for milliseconds after a call, which would slow the next turn.
        worker.freeze(True)
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()
