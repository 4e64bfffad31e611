"""Facts about this machine that need no torch."""

import ctypes
import gc
import math
import os
import platform
import random
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from vitbench.host import cgroups

_IDLENESS_SECONDS = 0.03
_WORKING_SHARE = 0.02
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# As far as glibc raises that threshold by itself.
_MOST_KEPT_BLOCK = 32 * 2**20
_SCATTERED_BLOCKS = 200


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


def keep_freed_memory() -> bool:
    """For the rest of this process's life. False where the C library cannot be told to.

    Whether glibc gives memory back after each call, and faults it in again, turns on where small
    objects happen to lie. Forked workers inherit that luck, so fresh ones do not average it out.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    return bool(
        mallopt and mallopt(_M_MMAP_THRESHOLD, _MOST_KEPT_BLOCK) and mallopt(_M_TRIM_THRESHOLD, -1)
    )


def scatter_heap() -> None:
    """Where tensors lie moves a call by a per cent or so, and forked workers would all lay them alike.

    So each first takes some blocks of random sizes, for good. That puts the luck inside the interval.
    """
    chance, malloc = random.SystemRandom(), ctypes.CDLL(None).malloc
    for _ in range(_SCATTERED_BLOCKS):
        malloc(int(2 ** chance.uniform(6, 17)))


def peak_resident_bytes() -> int:
    return _own_status("VmHWM")


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def lifetime_peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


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


def _thread_seconds() -> dict[int, tuple[float, float]]:
    """For how long each of our threads has run, and has been ready and had no core. Linux knows."""
    with suppress(OSError, ValueError):
        return {
            int(thread.name): (int(ran) / 1e9, int(waited) / 1e9)
            for thread in Path("/proc/self/task").iterdir()
            for ran, waited, _ in [(thread / "schedstat").read_text().split()]
        }
    return {}


def _waiting_seconds() -> float | None:
    threads = _thread_seconds().values()
    return sum(waited for _, waited in threads) if threads else None


@contextmanager
def then_pinned(core: int) -> Iterator[None]:
    """After the block this thread keeps to `core`, and those that worked beside it keep off it.

    On a busy machine, the system may put a thread pool on its master's core and leave it there.
    Each barrier then costs a time slice, and a call takes ten times as long.
    """
    before, start = _thread_seconds(), time.monotonic()
    yield
    least = _WORKING_SHARE * (time.monotonic() - start)
    helpers = [
        thread
        for thread, (ran, _) in _thread_seconds().items()
        if thread != threading.get_native_id() and ran - before.get(thread, (0, 0))[0] > least
    ]
    others = set(allowed_cores()) - {core}
    os.sched_setaffinity(0, {core})
    for thread in helpers if len(helpers) <= len(others) else ():  # or they need that core too
        with suppress(ProcessLookupError):
            if own := os.sched_getaffinity(thread) - {core}:
                os.sched_setaffinity(thread, own)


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


def git_commit(folder: Path) -> str | None:
    """The commit that `folder` is checked out at, with `-dirty` if tracked files differ from it."""
    with suppress(OSError, subprocess.CalledProcessError):

        def git(*args: str) -> str:
            command = ["git", "--no-optional-locks", "-C", str(folder), *args]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()

        commit = git("rev-parse", "HEAD")
        return f"{commit}-dirty" if git("status", "--porcelain", "-uno") else commit
    return None


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def multiplies_bf16() -> bool:
    """Other CPUs emulate it, more slowly than they run fp32."""
    info = Path("/proc/cpuinfo")
    return info.exists() and not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(
        info.read_text().split()
    )
