"""Live workers that take turns: one runs, and the others wait frozen. Sweeps and the gate use it."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from vitbench.launch.workers import ForkServer, Worker
from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.worker.requests import Answer, Calls, Job, Prepare, Request, TimeCalls

# How CUDA refuses a second process on a GPU in exclusive mode.
_GPU_TAKEN = re.compile("busy or unavailable|exclusive", re.IGNORECASE)


class WorkerFailure(Failure):
    """The worker in `seat` raised, hung or died. The others are unharmed."""

    def __init__(self, seat: int, failure: Failure, so_far: Record | None) -> None:
        super().__init__(failure.status, failure.reason)
        self.seat, self.so_far = seat, so_far


class Turns:
    """A seat for each job, numbered in their order. Leaving the block ends every worker.

    A seat gets a fresh process when it is asked something and has none: the case is prepared, and
    then given `warm_up`. With `by_process`, only one seat has a process at a time. That turns
    itself on when a worker finds its device full, or taken, while others are waiting.
    """

    def __init__(
        self,
        server: ForkServer,
        jobs: Sequence[Job],
        warm_up: Request[Any] | None = None,
        by_process: bool = False,
    ) -> None:
        self.jobs, self.by_process = jobs, by_process
        self._server, self._warm_up = server, warm_up
        self._workers: dict[int, Worker] = {}
        #: What each seat's process answered to `warm_up`.
        self.warmed: dict[int, Any] = {}

    @property
    def live(self) -> set[int]:
        """The seats that have a process."""
        return set(self._workers)

    def ask(self, seat: int, request: Request[Answer]) -> Answer:
        """Raises WorkerFailure, after which the seat has no process."""
        try:
            return self._ask(seat, request)
        except WorkerFailure as failure:
            crowded = failure.status == "oom" or _GPU_TAKEN.search(failure.reason)
            if not (crowded and self._workers):
                raise
        self.end_processes()
        answer = self._ask(seat, request)
        self.by_process = True  # only now is it known that the others were to blame
        return answer

    def time(self, seat: int, calls: int) -> Calls:
        """One turn: the seconds of every call, in order. The first meets cold caches."""
        return self.ask(seat, TimeCalls(calls))

    def round(self, calls: Mapping[int, int]) -> dict[int, Calls]:
        """A turn of that many calls for each of these seats, in random order."""
        return {seat: self.time(seat, calls[seat]) for seat in self.shuffled(calls)}

    def shuffled(self, seats: Iterable[int] | None = None) -> list[int]:
        order = list(range(len(self.jobs)) if seats is None else seats)
        random.shuffle(order)
        return order

    def build_together(self, seats: Iterable[int]) -> None:
        """Prepare these seats at once, to save time. One that fails says why when it is asked."""
        starting = [seat for seat in seats if seat not in self._workers and not self.by_process]
        for seat in starting:
            with suppress(Failure):
                self._start(seat).send(Prepare(self.jobs[seat]))
        for seat in set(starting) & set(self._workers):
            try:
                self._workers[seat].answer(self.jobs[seat].timing.timeout_seconds)
                self._workers[seat].freeze(True)
            except Failure:
                self.end_processes([seat])

    def end_processes(self, seats: Iterable[int] | None = None) -> None:
        """Of these seats, or of all. Their next turns are taken by fresh ones."""
        for seat in list(self._workers if seats is None else seats):
            self.warmed.pop(seat, None)
            if worker := self._workers.pop(seat, None):
                worker.end()

    def _start(self, seat: int) -> Worker:
        self._workers[seat] = self._server.start(self.jobs[seat].log)
        return self._workers[seat]

    def _ask(self, seat: int, request: Request[Answer]) -> Answer:
        seconds, worker = self.jobs[seat].timing.timeout_seconds, self._workers.get(seat)
        if worker and not worker.is_alive():
            self.end_processes([seat])  # it was frozen, so its death is not its own doing
        if self.by_process:
            self.end_processes(set(self._workers) - {seat})
        try:
            if (worker := self._workers.get(seat)) is None:
                worker = self._start(seat)
                worker.ask(Prepare(self.jobs[seat]), seconds)
            worker.freeze(False)
            if self._warm_up and seat not in self.warmed:
                self.warmed[seat] = worker.ask(self._warm_up, seconds)
            answer = worker.ask(request, seconds)
        except Failure as failure:
            self.end_processes([seat])
            raise WorkerFailure(seat, failure, worker.so_far if worker else None) from None
        # OpenMP's threads spin for milliseconds after a call, which would slow the next turn.
        worker.freeze(True)
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end_processes()
