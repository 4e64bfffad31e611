"""Live workers that take turns: one runs, and the others wait frozen."""

import random
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from vitbench.host import resources
from vitbench.launch.workers import Launcher, Worker
from vitbench.schema.errors import Failure
from vitbench.schema.rounds import Taken
from vitbench.worker.requests import Answer, Job, Prepare, Request, TakeTurn, WarmUp

# How CUDA refuses a second process on a GPU in exclusive mode.
_GPU_TAKEN = re.compile("busy or unavailable|exclusive", re.IGNORECASE)
# Without this, imports would eat a small group's budget. With no limit, a large one's time doubles.
_FREE_LAUNCHING_SECONDS = 15


class WorkerSeats:
    """A seat for each job, by its name, with a fresh process in each round.

    With `by_process`, only one seat has a process at a time. That turns itself on when a worker
    finds its device full, or taken, while others are waiting. Leaving the block ends every worker.
    """

    def __init__(
        self,
        server: Launcher,
        jobs: Mapping[str, Job],
        by_process: bool = False,
    ) -> None:
        self.jobs, self.by_process = jobs, by_process
        self._server = server
        self._workers: dict[str, Worker] = {}
        self._warm: set[str] = set()
        self._core: int | None = None
        self._launching_seconds = 0.0

    def clock(self) -> float:
        """For a budget. At first it stands still while spawned workers import torch."""
        return time.perf_counter() - min(self._launching_seconds, _FREE_LAUNCHING_SECONDS)

    def begin(self, cases: Sequence[str]) -> Mapping[str, Failure]:
        asked = [self.jobs[case].case for case in cases]
        # Cores differ in speed, so all of a round's main threads keep to one. A GPU's need not.
        self._core = resources.core_to_pin() if asked[0].on_host else None
        # These choose their kernels by timing them as they are built, and need the GPU alone.
        tunes = any(not each.on_host and (each.compile or each.cuda_graphs) for each in asked)
        order, width = random.sample(cases, len(cases)), 1 if tunes else resources.cores()
        for first in range(0, len(order), width):
            self._build_together(order[first : first + width])
        failures = {}
        for case in order:
            try:
                if not self.by_process:
                    self._with_room(case, None)
            except Failure as failure:
                failures[case] = failure
        return failures

    def take(self, case: str, seconds: float, fewest_calls: int) -> Taken:
        companions = 0 if self.by_process else len(self._workers.keys() - {case})
        return self.ask(case, TakeTurn(seconds, fewest_calls, companions))

    def end(self) -> None:
        self._end(self._workers)

    def ask(self, case: str, request: Request[Answer]) -> Answer:
        """Of a warm process, which is started if need be. After a Failure, the seat has none."""
        return self._with_room(case, request)

    def _with_room(self, case: str, request: Request[Any] | None) -> Any:
        try:
            return self._ask(case, request)
        except Failure as failure:
            crowded = failure.status == "oom" or _GPU_TAKEN.search(failure.reason)
            if not (crowded and self._workers):
                raise
        self._end(self._workers)
        answer = self._ask(case, request)
        self.by_process = True  # only now is it known that the others were to blame
        return answer

    def _build_together(self, cases: Sequence[str]) -> None:
        """At once, to save time. One that fails says why when it is asked."""
        for case in () if self.by_process else cases:
            with suppress(Failure):
                self._start(case).send(Prepare(self.jobs[case]))
        for case in self._workers.keys() & cases:
            try:
                self._workers[case].answer(self.jobs[case].timing.timeout_seconds)
                self._workers[case].freeze(True)
            except Failure:
                self._end([case])

    def _end(self, cases: Iterable[str]) -> None:
        for case in list(cases):
            self._warm.discard(case)
            if worker := self._workers.pop(case, None):
                worker.end()

    def _start(self, case: str) -> Worker:
        start = time.perf_counter()
        self._workers[case] = self._server.start(self.jobs[case].log, counts=False)
        self._launching_seconds += time.perf_counter() - start
        return self._workers[case]

    def _ask(self, case: str, request: Request[Any] | None) -> Any:
        seconds, worker = self.jobs[case].timing.timeout_seconds, self._workers.get(case)
        if worker and not worker.is_alive():
            self._end([case])  # it was frozen, so its death is not its own doing
        if self.by_process:
            self._end(self._workers.keys() - {case})
        try:
            if (worker := self._workers.get(case)) is None:
                worker = self._start(case)
                worker.ask(Prepare(self.jobs[case]), seconds)
            worker.freeze(False)
            if case not in self._warm:
                worker.ask(WarmUp(self._core), seconds)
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
