"""What Linux and macOS share: a tree of processes is a process group."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from vitbench.host.processes import Channel, Child
from vitbench.host.systems.base import System

assert sys.platform != "win32"

# A frozen process cannot notice that its parent is gone. This one waits for its input to close.
_WATCH = 'read _; kill -s KILL -- "-$0"'


def signal_group(leader: int, which: int) -> None:
    # For a group of zombies, macOS says that it is not permitted.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, which)


def python(
    module: str, arguments: Sequence[str], environment: dict[str, str]
) -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            # -P keeps the working folder, and any `models` or `torch.py` in it, off its path.
            [sys.executable, "-P", "-m", module, str(theirs.fileno()), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            env=environment,
        )
    return process, ours


class _Group:
    def __init__(self, leader: subprocess.Popen[bytes]) -> None:
        self._leader = leader
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, str(leader.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def is_alive(self) -> bool:
        return self._leader.poll() is None

    def freeze(self, frozen: bool) -> None:
        signal_group(self._leader.pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def end(self) -> int:
        signal_group(self._leader.pid, signal.SIGKILL)
        with self._watcher:
            self._watcher.kill()
        return self._leader.wait()


class Posix(System):
    line_continuation = "\\"

    def spawn(self, module: str, arguments: Sequence[str], environment: dict[str, str]) -> Child:
        process, channel = python(module, arguments, environment)
        return Child(_Group(process), channel)

    def inherited_channel(self, word: str) -> Channel:
        os.set_inheritable(int(word), False)
        return Connection(int(word))

    def cause_of_death(self, code: int) -> str | None:
        if code == -signal.SIGKILL:
            return "killed by SIGKILL. The system does that when memory runs out"
        return f"killed by {signal.Signals(-code).name}" if code < 0 else None

    def quote(self, word: str) -> str:
        return shlex.quote(word)
