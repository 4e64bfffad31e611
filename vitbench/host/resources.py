"""This machine's cores and memory, and how other processes use them."""

import gc
import math
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from vitbench.host import cgroups, systems
from vitbench.host.systems.base import ThreadTime

_IDLENESS_SECONDS = 0.03
_WORKING_SHARE = 0.02
_LEAST_WORK_SECONDS = 5e-4


def available_bytes() -> int:
    """Return the free memory, within the limit of the container if there is one."""
    available, left = psutil.virtual_memory().available, cgroups.memory_left()
    return available if left is None else min(available, int(left))


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def settled_resident_bytes() -> int:
    """Return resident memory without garbage, and start the system's peak again from here."""
    gc.collect()
    systems.this.restart_resident_peak()
    return resident_bytes()


def lifetime_peak_bytes() -> int:
    return systems.this.lifetime_peak_bytes()


def is_on_battery() -> bool:
    with suppress(OSError):  # a container may have no folder of power supplies
        battery = psutil.sensors_battery()
        return battery is not None and battery.power_plugged is False
    return False


def cpu_name() -> str:
    return systems.this.cpu_name()


def multiplies_bf16() -> bool:
    """Tell whether this CPU has bf16 products.

    Others emulate them, more slowly than they run fp32.
    """
    return systems.this.multiplies_bf16()


def allowed_cores() -> list[int]:
    """Return the numbers of the cores that this process may run on."""
    return systems.this.allowed_cores()


def cores() -> int:
    """Return how many cores this process can keep busy, within a container's quota."""
    return min(len(allowed_cores()), math.ceil(cgroups.cpu_quota() or sys.maxsize))


def core_to_pin() -> int | None:
    """Choose an idle core, so that two runs on one machine seldom choose alike.

    Return None on a system that cannot pin.
    """
    if "pinning" in systems.this.lacks:
        return None
    before = psutil.cpu_times(percpu=True)
    time.sleep(_IDLENESS_SECONDS)
    idle = [b.idle - a.idle for a, b in zip(before, psutil.cpu_times(percpu=True), strict=False)]
    fast = systems.this.fast_cores()
    most = max((idle[core] for core in fast if core < len(idle)), default=0)
    return random.choice([core for core in fast if core >= len(idle) or idle[core] >= most / 2])


def lacking_in_timings() -> dict[str, str]:
    """Return what a timing on the CPU goes without on this system, and why."""
    return {k: why for k, why in systems.this.lacks.items() if k in ("pinning", "waiting_time")}


@contextmanager
def then_pinned(core: int) -> Iterator[None]:
    """Pin this thread to `core` after the block, and keep those that worked beside it off that core.

    On a busy machine, the system may put a thread pool on its master's core and leave it there.
    Each barrier then costs a time slice, and a call takes ten times as long.
    """
    system, main = systems.this, threading.get_native_id()
    before, start = system.thread_times(), time.perf_counter()
    yield
    least = _WORKING_SHARE * (time.perf_counter() - start)
    helpers = [
        thread
        for thread, (ran, _) in system.thread_times().items()
        if thread != main and ran - before.get(thread, (0, 0))[0] > least
    ]
    others = set(allowed_cores()) - {core}
    system.pin(main, {core})
    for thread in helpers if len(helpers) <= len(others) else ():  # or they need that core too
        system.pin(thread, others)


def _thread_times() -> dict[int, ThreadTime]:
    return {} if "waiting_time" in systems.this.lacks else systems.this.thread_times()


def _waited(before: dict[int, ThreadTime], after: dict[int, ThreadTime]) -> float | None:
    """Sum the waits of the threads that did any work.

    An idle one is woken with its process, and delays nothing.
    """
    if not (before and after):
        return None
    pairs = ((before.get(thread, ThreadTime(0, 0)), now) for thread, now in after.items())
    return sum(
        (now.waited or 0) - (then.waited or 0)
        for then, now in pairs
        if now.ran - then.ran > _LEAST_WORK_SECONDS
    )


class Contention:
    """The time that other processes have had on our cores since this was made."""

    def __init__(self, cores: Sequence[int] | None = None) -> None:
        self._cores = cores or allowed_cores()
        self._others, self._threads = self._others_seconds(), _thread_times()
        self._start = time.perf_counter()

    def so_far(self) -> tuple[float, float | None, float]:
        """Return seconds passed, seconds that our threads waited for a core, and others' CPU seconds."""
        elapsed, waited = time.perf_counter() - self._start, _waited(self._threads, _thread_times())
        return elapsed, waited, self._others_seconds() - self._others

    def _others_seconds(self) -> float:
        every, this_process = psutil.cpu_times(percpu=True), os.times()
        # A container may be shown its own cores alone, under other numbers.
        ours = every if len(every) <= max(self._cores) else [every[core] for core in self._cores]
        busy = sum(core.user + core.system + getattr(core, "nice", 0) for core in ours)
        return busy - this_process.user - this_process.system


def git_commit(folder: Path) -> str | None:
    """Return the commit that `folder` is checked out at, with `-dirty` if tracked files differ from it."""
    with suppress(OSError, subprocess.CalledProcessError):

        def git(*args: str) -> str:
            command = ["git", "--no-optional-locks", "-C", str(folder), *args]
            return (
                subprocess.check_output(command, stderr=subprocess.DEVNULL)
                .decode(errors="replace")
                .strip()
            )

        commit = git("rev-parse", "HEAD")
        return f"{commit}-dirty" if git("status", "--porcelain", "-uno") else commit
    return None
