"""A process that makes a module's imports once, and then forks whenever it is asked.

It kills its copies when its channel closes, which happens however its parent ends.
The module has `prepare(preload)`, which must run no torch operator, and `work(channel)`.
"""

import ctypes
import importlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn

import psutil

from vitbench.host.processes import CannotStart, Channel, Child
from vitbench.host.systems import posix

assert sys.platform == "linux"

_CUDA_NOT_INITIALIZED = 3
# jemalloc, which pyarrow brings, keeps its thread through a fork and looks after its own locks.
_HARMLESS_THREADS = {b"jemalloc_bg_thd\n"}


class _Copy:
    def __init__(self, ask: Callable[..., Any], pid: int) -> None:
        self._ask, self._pid = ask, pid

    def is_alive(self) -> bool:
        return bool(self._ask("alive", self._pid))

    def freeze(self, frozen: bool) -> None:
        posix.signal_group(self._pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def end(self) -> int | None:
        if (code := self._ask("end", self._pid)) is None:
            posix.signal_group(self._pid, signal.SIGKILL)
        return code


class ForkServer:
    """The parent's side. A server that dies is replaced."""

    process_bytes = 0

    def __init__(self, module: str, preload: Sequence[str], environment: dict[str, str]) -> None:
        self._launch = lambda: posix.python(__name__, [module, *preload], environment)
        self._lock, self._is_ready, self._closed = threading.RLock(), False, False
        self._process, self._control = self._launch()

    def _ask(self, *request: Any, descriptor: int | None = None) -> Any:
        """Return the server's answer, or None if it is gone."""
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

    def start(self) -> Child:
        ours, theirs = Pipe()
        with self._lock, theirs:
            answer = self._ask("fork", descriptor=theirs.fileno())
            if answer is None and self._is_ready and not self._closed:
                self._process.wait()
                self._process, self._control = self._launch()
                answer = self._ask("fork", descriptor=theirs.fileno())
            self._is_ready = isinstance(answer, int)
        if not isinstance(answer, int):
            raise CannotStart(answer or "The fork server failed.")
        return Child(_Copy(self._ask, answer), ours)

    def hold(self, held: bool) -> None:
        """Do nothing, since the server only ever works when it is asked."""

    def close(self) -> None:
        self._closed = True
        if self._is_ready:  # else it has no copies, and may be in the middle of its imports
            self._process.terminate()  # on which it ends its copies
        else:
            self._process.kill()
        self._process.wait()
        with self._lock:
            self._control.close()


def _cuda_has_started() -> bool:
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        return True
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _CUDA_NOT_INITIALIZED


def _threads_have_started() -> bool:
    """Tell whether any thread outlives a fork.

    A pool that is safe to fork, such as OpenBLAS's, ends its threads at the first one.
    """
    if not (trial := os.fork()):
        os._exit(0)
    os.waitpid(trial, 0)
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            names.append((thread / "comm").read_bytes())
    return sum(name not in _HARMLESS_THREADS for name in names) > 1


def _why_not_to_fork() -> str | None:
    """Say why a fork could use no GPU, or would wait for ever for a thread that it does not have."""
    if _cuda_has_started():
        return "An import has started CUDA."
    return "An import has started threads." if _threads_have_started() else None


def _fork(control: Connection, descriptor: int, work: Callable[[Channel], NoReturn]) -> int:
    if not (pid := os.fork()):
        control.close()
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        work(Connection(descriptor))
    os.close(descriptor)
    with suppress(OSError):
        os.setpgid(pid, pid)  # on both sides, so that it holds whichever runs first
    return pid


def _end(pid: int) -> int:
    posix.signal_group(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@contextmanager
def _uninterrupted() -> Iterator[None]:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def _serve(control: Connection, work: Callable[[Channel], NoReturn]) -> NoReturn:
    copies, refusal = set[int](), _why_not_to_fork()

    def stop(*_: object) -> NoReturn:
        """End every copy and exit.

        It raises nothing, since Python drops an exception that is raised in a hook of `fork`.
        """
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            for pid in copies:
                _end(pid)
        finally:
            os._exit(0)

    signal.signal(signal.SIGTERM, stop)
    try:
        while True:
            request, *args = control.recv()
            if request == "fork":
                with socket.socket(fileno=os.dup(control.fileno())) as carrier:
                    _, (descriptor,), _, _ = socket.recv_fds(carrier, 1, 1)
                if refusal:
                    control.send(refusal)
                else:
                    with _uninterrupted():
                        copies.add(pid := _fork(control, descriptor, work))
                    control.send(pid)
            elif args[0] not in copies:  # an earlier server started it
                control.send(None)
            elif request == "alive":
                control.send(psutil.Process(args[0]).status() != psutil.STATUS_ZOMBIE)
            else:
                with _uninterrupted():
                    code = _end(args[0])
                    copies.remove(args[0])
                control.send(code)
    finally:  # its channel has closed
        stop()


def main() -> None:
    descriptor, name, *preload = sys.argv[1:]
    module = importlib.import_module(name)
    module.prepare(preload)
    _serve(Connection(int(descriptor)), module.work)


if __name__ == "__main__":
    main()
