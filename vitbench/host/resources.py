"""Facts about this machine that need no torch."""

import ctypes
import gc
import math
import os
import platform
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from vitbench.host import cgroups

# The system counts CPU time in hundredths of a second.
_SHORTEST_CONTENTION_SECONDS = 0.5
_IDLENESS_SECONDS = 0.03


def available_bytes() -> int:
    """Free memory, within the limit of the container if there is one."""
    available, left = psutil.virtual_memory().available, cgroups.memory_left()
    return available if left is None else min(available, int(left))


def _own_status(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def settled_resident_bytes() -> int:
    """After freed memory has gone back to the system, where reuse would hide growth. Resets the peak."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _own_status("VmRSS")


def peak_resident_bytes() -> int:
    return _own_status("VmHWM")


def allowed_cores() -> list[int]:
    """The numbers of those that this process may run on."""
    return (
        sorted(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else [*range(os.cpu_count() or 1)]
    )


def cores() -> int:
    """How many it can keep busy, within a container's quota."""
    return min(len(allowed_cores()), math.ceil(cgroups.cpu_quota() or sys.maxsize))


def idlest_core() -> int:
    """Of those that this process may use, so that two runs on one machine seldom choose alike."""
    before = psutil.cpu_times(percpu=True)
    time.sleep(_IDLENESS_SECONDS)
    idle = [b.idle - a.idle for a, b in zip(before, psutil.cpu_times(percpu=True), strict=False)]
    allowed = allowed_cores()
    most = max((idle[core] for core in allowed if core < len(idle)), default=0)
    return random.choice([core for core in allowed if core >= len(idle) or idle[core] >= most / 2])


def _waiting_seconds() -> float | None:
    """How long this process's threads have been ready to run and had no core. Linux knows."""
    with suppress(OSError, ValueError, IndexError):
        threads = list(Path("/proc/self/task").iterdir())
        return sum(int((thread / "schedstat").read_text().split()[1]) for thread in threads) / 1e9
    return None


class Contention:
    """The time that other processes have had on our cores since this was made."""

    def __init__(self, cores: Sequence[int] | None = None) -> None:
        self._cores = cores or allowed_cores()
        self._others, self._waiting = self._others_seconds(), _waiting_seconds()
        self._start = time.monotonic()

    def so_far(self) -> tuple[float, float | None, float]:
        """Seconds passed, seconds that our threads waited for a core, and others' CPU seconds."""
        elapsed, waiting = time.monotonic() - self._start, _waiting_seconds()
        waited = None if waiting is None or self._waiting is None else waiting - self._waiting
        return elapsed, waited, self._others_seconds() - self._others

    def _others_seconds(self) -> float:
        every, own = psutil.cpu_times(percpu=True), os.times()
        # A container may be shown its own cores alone, under other numbers.
        ours = every if len(every) <= max(self._cores) else [every[core] for core in self._cores]
        return sum(core.user + core.system + core.nice for core in ours) - own.user - own.system

    def crowded_out(self, threads: int) -> bool | None:
        """Whether they took a quarter of a core that `threads` needed. None if it is too soon."""
        elapsed = time.monotonic() - self._start
        if elapsed < _SHORTEST_CONTENTION_SECONDS:
            return None
        spare_cores = max(len(self._cores) - threads, 0)
        return (self._others_seconds() - self._others) / elapsed > spare_cores + 0.25


def git_commit(folder: Path) -> str | None:
    """The commit that `folder` is checked out at, with `-dirty` if tracked files differ from it."""
    with suppress(OSError, subprocess.CalledProcessError):

        def git(*args: str) -> str:
            command = ["git", "--no-optional-locks", "-C", str(folder), *args]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()

        return git("rev-parse", "HEAD") + "-dirty" * bool(git("status", "--porcelain", "-uno"))
    return None


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
