"""The parent's side of a worker: start it, hear from it, and end it."""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from vitbench.host import nvidia, systems
from vitbench.host.processes import CannotStart, Child, Starter
from vitbench.launch import child
from vitbench.launch.spawning import Spawner
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.record import Record
from vitbench.worker.requests import Answer, Complete, Measure, Prepare, Request, Scoring, SpoiledBy

#: Set to `spawn`, it keeps the fork server from being tried.
CHOICE = "VITBENCH_LAUNCHER"
#: Imports that cost a second or more, and that a worker which is only timed does without.
FOR_COUNTING = ("torch._dynamo", "vitbench.worker.trackers.static", "scipy.special")
_ENVIRONMENT = {
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "KINETO_LOG_LEVEL": "6",
    # After 2.14, torch would take cuBLAS's workspace in each call, where it passes for activations.
    "TORCH_CUBLAS_WORKSPACE_CACHE": "1",
}
_LIVENESS_SECONDS = 0.5
_DRAINING_SECONDS = 5
_STARTING_SECONDS = 600


def _how_it_ended(code: int | None) -> str:
    if code is None:
        return "The worker was lost with the process that started it."
    if cause := systems.this.cause_of_death(code):
        return f"The worker was {cause}."
    return f"The worker exited with code {code} before it finished."


class OutOfTime(Exception):
    """The launcher's deadline has passed. It is no fault of any case, so none gets a record."""


class Worker:
    """A fresh process that answers requests. Leaving the block ends it."""

    def __init__(self, launcher: Launcher, process: Child, log: Path | None) -> None:
        self._launcher, (self.tree, self._channel), self.log = launcher, process, log
        #: Its case's record, as far as it has got.
        self.so_far: Record | None = None
        self.spoiled_by: int | None = None
        #: The request that it has yet to answer, for which it may have kernels running.
        self.busy_with: Request[Any] | None = None

    @property
    def may_be_timing(self) -> bool:
        if isinstance(self.busy_with, Measure):  # it counts first, and then opens its device
            return bool(self.so_far and self.so_far.conditions)
        if isinstance(self.busy_with, Prepare):
            return self.busy_with.job.case.compile  # which times kernels, to choose among them
        return not isinstance(self.busy_with, Complete | None)

    def send(self, message: Any) -> None:
        if isinstance(message, Request):
            self.busy_with = message
            self._launcher.keep_timings_undisturbed()
        with suppress(OSError):  # the wait for its answer says what became of it
            self._channel.send(message)

    def ask(self, request: Request[Answer], seconds: float) -> Answer:
        """Return the answer.

        Raise InputError for bad input, OSError for a full disk, and else Failure.
        """
        self.send(request)
        return self.answer(seconds)

    def answer(self, seconds: float) -> Any:
        """Wait for the answer to the request last sent."""
        deadline = time.monotonic() + seconds
        while True:
            final, message = self._receive(deadline, seconds)
            if final:
                self.busy_with = None
            if isinstance(message, Exception):
                raise message
            if final:
                return message
            if isinstance(message, Scoring):  # a large dataset takes long, and has not hung
                deadline = time.monotonic() + seconds
                self._launcher.on_scoring(message)
            elif isinstance(message, SpoiledBy):
                self.spoiled_by = message.batch
            else:
                self.so_far = message
                self._launcher.keep_timings_undisturbed()

    def _receive(self, deadline: float, seconds: float) -> Any:
        self._launcher.check_the_time()
        with suppress(EOFError, OSError):
            while not self._channel.poll(
                min(_LIVENESS_SECONDS, max(deadline - time.monotonic(), 0))
            ):
                self._launcher.check_the_time()
                if time.monotonic() >= deadline:
                    raise Failure(
                        "timeout", f"Stopped after {seconds:g} s (timing.timeout_seconds)."
                    )
                # A child of the worker can hold the channel open after the worker has died.
                if not self.is_alive() and not self._channel.poll():
                    break
            else:
                return self._channel.recv()
        raise Failure("error", _how_it_ended(self._launcher.end(self)))

    def is_alive(self) -> bool:
        return self.tree.is_alive()

    def end(self) -> None:
        self._launcher.end(self)
        self._channel.close()

    def freeze(self, frozen: bool) -> None:
        """Stop or continue it, and whatever it started."""
        self._launcher.freeze(self, frozen)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()


class Launcher:
    """A source of workers that have imported torch and `preload`, and nothing of the user's.

    They are forked where that is safe, and else spawned. None outlives the block, or this process.
    """

    def __init__(self, preload: Iterable[str] = ()) -> None:
        if (choice := os.environ.get(CHOICE, "")) not in ("", "spawn"):
            raise InputError(f"{CHOICE} is {choice!r}. Set it to `spawn`, or leave it out.")
        self._preload, self._startup_environment = sorted(set(preload)), os.environ | _ENVIRONMENT
        self._lock = threading.RLock()
        self._living: set[Worker] = set()
        self._set_aside: list[Worker] = []
        self._closed = False
        #: What each later worker adds to its environment.
        self.environment = {nvidia.LAUNCHER: str(os.getpid())}
        self.on_scoring: Callable[[Scoring], None] = lambda _: None
        #: By the monotonic clock.
        self.deadline = math.inf
        self._starter = (None if choice else self._fork_server()) or self._spawner()

    def _fork_server(self) -> Starter | None:
        return systems.this.fork_server(child.__name__, self._preload, self._startup_environment)

    def _spawner(self) -> Starter:
        preload = [module for module in self._preload if module not in FOR_COUNTING]
        return Spawner(child.__name__, preload, self._startup_environment)

    @property
    def spawns(self) -> bool:
        """Tell whether workers are spawned and not forked. That is settled once one has started."""
        return isinstance(self._starter, Spawner)

    @property
    def process_bytes(self) -> int:
        return self._starter.process_bytes

    def check_the_time(self) -> None:
        if time.monotonic() >= self.deadline:
            raise OutOfTime

    def keep_timings_undisturbed(self) -> None:
        """Freeze the processes that were started early, while any worker may be reading a clock."""
        with self._lock:
            self._starter.hold(any(worker.may_be_timing for worker in self._living))

    def _process(self) -> Child:
        self.keep_timings_undisturbed()
        starter = self._starter
        try:
            return starter.start()
        except CannotStart as error:
            with self._lock:
                if self._closed or isinstance(starter, Spawner):
                    raise Failure("error", str(error)) from None
                if starter is self._starter:
                    self._starter = self._spawner()
                    starter.close()
        return self._process()

    def start(self, log: Path | None = None, counts: bool = True) -> Worker:
        """Start a worker whose output goes to `log`, or nowhere.

        `counts` says whether it will count.
        """
        worker = Worker(self, self._process(), log)
        with self._lock:
            self._living.add(worker)
            if self._closed:
                worker.end()
                raise Failure("error", "The run has ended.")
        late = tuple(module for module in self._preload if counts and module in FOR_COUNTING)
        here, log = Path.cwd(), log and log.resolve()
        with ExitStack() as unless_ready:
            unless_ready.push(worker)
            worker.send(
                child.Orders(sys.path, here, log, self.environment, late, self.process_bytes)
            )
            worker.answer(_STARTING_SECONDS)
            unless_ready.pop_all()
        return worker

    def set_aside(self, worker: Worker) -> None:
        """End a worker that is as good as new, unless a new one would take long."""
        if not self.spawns:
            return worker.end()
        worker.so_far = None
        with self._lock:
            self._set_aside.append(worker)

    def start_or_reuse(self, log: Path | None) -> Worker:
        with self._lock:
            for worker in self._set_aside:
                if worker.log == log and worker.is_alive():
                    self._set_aside.remove(worker)
                    return worker
        return self.start(log)

    def freeze(self, worker: Worker, frozen: bool) -> None:
        with self._lock:
            if worker in self._living:
                worker.tree.freeze(frozen)

    def end(self, worker: Worker) -> int | None:
        """Kill a worker and whatever it started, and return its exit code."""
        with self._lock:
            if worker not in self._living:
                return None
            if worker.busy_with and nvidia.has_multi_process_service():
                worker.tree.freeze(True)
                time.sleep(_DRAINING_SECONDS)  # what it has queued runs out
            self._living.remove(worker)
            return worker.tree.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        # Each step is taken even if a second Ctrl-C cuts another short.
        with self._lock, ExitStack() as steps:
            self._closed = True
            steps.callback(self._starter.close)
            for worker in self._living:
                steps.callback(self.end, worker)
