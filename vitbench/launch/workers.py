"""The parent's side of the fork server: start a worker, hear from it, and end it."""

from __future__ import annotations

import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Self

from vitbench.host import nvidia
from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.worker.requests import Answer, Request, Scoring

_LIVENESS_SECONDS = 0.5
_DRAINING_SECONDS = 5


def _how_it_ended(code: int | None) -> str:
    if code is None:
        return "The worker was lost with the process that started it."
    if code >= 0:
        return f"The worker exited with code {code} before it finished."
    name = signal.Signals(-code).name
    hint = " The system does that when memory runs out." if name == "SIGKILL" else ""
    return f"The worker was killed by {name}.{hint}"


class OutOfTime(Exception):
    """The server's deadline has passed. It is no fault of any case, so none gets a record."""


class Worker:
    """A fresh process that answers requests. Leaving the block ends it."""

    def __init__(self, server: ForkServer, pid: int, channel: Connection) -> None:
        self._server, self._pid, self._channel = server, pid, channel
        #: Its case's record, as far as it has got.
        self.so_far: Record | None = None

    def send(self, message: Any) -> None:
        if isinstance(message, Request):
            self._server.busy.add(self._pid)
        with suppress(OSError):  # the wait for its answer says what became of it
            self._channel.send(message)

    def ask(self, request: Request[Answer], seconds: float) -> Answer:
        """Raises InputError for bad input, and Failure if the task fails, hangs or dies."""
        self.send(request)
        return self.answer(seconds)

    def answer(self, seconds: float) -> Any:
        """Wait for the answer to the request last sent."""
        deadline = time.monotonic() + seconds
        while True:
            final, message = self._receive(deadline, seconds)
            if final:
                self._server.busy.discard(self._pid)
            if isinstance(message, Exception):
                raise message
            if final:
                return message
            if isinstance(message, Scoring):  # a large dataset takes long, and has not hung
                deadline = time.monotonic() + seconds
                self._server.on_scoring(message)
            else:
                self.so_far = message

    def _receive(self, deadline: float, seconds: float) -> Any:
        self._server.check_the_time()
        with suppress(EOFError, OSError):
            while not self._channel.poll(
                min(_LIVENESS_SECONDS, max(deadline - time.monotonic(), 0))
            ):
                self._server.check_the_time()
                if time.monotonic() >= deadline:
                    raise Failure(
                        "timeout", f"Stopped after {seconds:g} s (timing.timeout_seconds)."
                    )
                # A child of the worker can hold the channel open after the worker has died.
                if not self.is_alive() and not self._channel.poll():
                    break
            else:
                return self._channel.recv()
        raise Failure("error", _how_it_ended(self._server.end(self._pid)))

    def is_alive(self) -> bool:
        return bool(self._server.ask("alive", self._pid))

    def end(self) -> None:
        self._server.end(self._pid)
        self._channel.close()

    def freeze(self, frozen: bool) -> None:
        """Stop or continue it, and whatever it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()


class ForkServer:
    """A process that has imported torch and nothing of the user's, so that workers start at once.

    It kills its workers when its channel closes, which happens however this process ends.
    """

    def __init__(self, preload: Iterable[str] = ()) -> None:
        self._preload = sorted(set(preload))
        self._lock = threading.RLock()
        self._living: set[int] = set()
        #: The workers that have a request to answer, and so may have kernels running.
        self.busy: set[int] = set()
        #: What each later worker adds to its environment.
        self.environment: dict[str, str] = {}
        self.on_scoring: Callable[[Scoring], None] = lambda _: None
        #: By the monotonic clock.
        self.deadline = math.inf
        self._closed = False
        self._start()

    def _start(self) -> None:
        self._control, theirs = Pipe()
        # -P keeps the working folder, and any `models` or `torch.py` in it, off the server's path.
        command = [sys.executable, "-P", "-m", "vitbench.launch.server", str(theirs.fileno())]
        self._process = subprocess.Popen(
            [*command, *self._preload],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            env=os.environ | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "KINETO_LOG_LEVEL": "6"},
        )
        theirs.close()

    def check_the_time(self) -> None:
        if time.monotonic() >= self.deadline:
            raise OutOfTime

    def ask(self, *request: Any, descriptor: int | None = None) -> Any:
        """The server's answer, or None if it is gone."""
        with self._lock, suppress(EOFError, OSError):
            try:
                self._control.send(request)
                if descriptor is not None:
                    with socket.socket(fileno=os.dup(self._control.fileno())) as carrier:
                        socket.send_fds(carrier, [b"."], [descriptor])
                return self._control.recv()
            except BaseException:
                self._control.close()  # a half-finished exchange would confuse the next
                raise
        return None

    def start(self, log: Path | None = None) -> Worker:
        """The worker's output goes to `log`, or nowhere."""
        ours, theirs = Pipe()
        with self._lock, theirs:
            if self._closed:
                raise Failure("error", "The run has ended.")
            pid = self.ask("fork", descriptor=theirs.fileno())
            if pid is None:
                self._process.wait()
                self._start()
                pid = self.ask("fork", descriptor=theirs.fileno())
            if pid is None:
                raise Failure(
                    "error", "The process that starts workers failed; its error is above."
                )
            self._living.add(pid)
        worker = Worker(self, pid, ours)
        worker.send((sys.path, Path.cwd(), log and log.resolve(), self.environment))
        return worker

    def end(self, pid: int) -> int | None:
        """Kill a worker and whatever it started. Gives its exit code."""
        with self._lock:
            if pid not in self._living:
                return None
            self._living.remove(pid)
            if pid in self.busy and nvidia.has_multi_process_service():
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGSTOP)
                    time.sleep(_DRAINING_SECONDS)  # what it has queued runs out
            self.busy.discard(pid)
            code = self.ask("end", pid)
            if code is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
            return code

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed = True
            for pid in list(self._living):
                self.end(pid)
            self._control.close()
            self._process.kill()
            self._process.wait()
