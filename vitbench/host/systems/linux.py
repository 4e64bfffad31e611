"""Linux, with glibc."""

# Type checkers for other systems must stop before the imports that are empty there.
# ruff: noqa: E402

import ctypes
import os
import platform
import random
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

import resource

from vitbench.host.processes import Starter
from vitbench.host.systems.base import ThreadTime
from vitbench.host.systems.fork_server import ForkServer
from vitbench.host.systems.posix import Posix
from vitbench.schema.turns import Usage

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# As far as glibc raises that threshold by itself.
_MOST_KEPT_BLOCK = 32 * 2**20
_KEEPING = {_M_MMAP_THRESHOLD: _MOST_KEPT_BLOCK, _M_TRIM_THRESHOLD: -1}
_SCATTERED_BLOCKS = 200
_WITHOUT_A_PEAK = {
    "resident_peak": "This kernel, like gVisor's, keeps no peak of resident memory that can be reset."
}


def _lines(file: str | Path) -> list[str]:
    return os.fsdecode(Path("/proc", file).read_bytes()).splitlines()


def _field(file: str, name: str) -> str | None:
    return next((x.partition(":")[2].strip() for x in _lines(file) if x.startswith(name)), None)


def _kilobytes(name: str) -> int:
    """Return a size from this process's status, or 0 if this kernel does not keep it."""
    return int((_field("self/status", name) or "0").split()[0])


class Linux(Posix):
    name, forks = "Linux", True
    has_windows_gpus = "microsoft" in platform.release().lower()  # WSL
    can_keep_memory = "CS_GNU_LIBC_VERSION" in os.confstr_names
    _forgotten_peak = 0

    def fork_server(
        self, module: str, preload: Sequence[str], environment: dict[str, str]
    ) -> Starter:
        return ForkServer(module, preload, environment)

    def cpu_name(self) -> str:
        return _field("cpuinfo", "model name") or super().cpu_name()

    def multiplies_bf16(self) -> bool:
        words = (word for line in _lines("cpuinfo") for word in line.split())
        return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(words)

    def allowed_cores(self) -> list[int]:
        return sorted(os.sched_getaffinity(0))

    def thread_times(self) -> dict[int, ThreadTime]:
        with suppress(OSError, ValueError):
            return {
                int(thread.name): ThreadTime(int(ran) / 1e9, int(waited) / 1e9)
                for thread in Path("/proc/self/task").iterdir()
                for ran, waited, _ in [(thread / "schedstat").read_bytes().split()]
            }
        return {}

    def pin(self, thread: int, cores: Collection[int]) -> None:
        with suppress(ProcessLookupError):
            # OpenMP may have bound the thread already, and that is kept where it can be.
            os.sched_setaffinity(thread, os.sched_getaffinity(thread) & {*cores} or cores)

    def lifetime_peak_bytes(self) -> int:
        # A spawned process inherits its parent's `ru_maxrss`, and not this.
        peak = _kilobytes("VmHWM") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return max(self._forgotten_peak, 1024 * max(peak, _kilobytes("VmRSS")))

    def restart_resident_peak(self) -> None:
        self._forgotten_peak = self.lifetime_peak_bytes()
        if self.can_keep_memory:
            ctypes.CDLL(None).malloc_trim(0)
        try:
            Path("/proc/self/clear_refs").write_bytes(b"5")
        except OSError:
            self.lacks = _WITHOUT_A_PEAK

    def resident_peak_bytes(self) -> int | None:
        if not (peak := _kilobytes("VmHWM")):
            self.lacks = _WITHOUT_A_PEAK
        return None if self.lacks else 1024 * peak

    def usage(self) -> Usage:
        used = resource.getrusage(resource.RUSAGE_SELF)
        return Usage(used.ru_minflt, used.ru_stime, used.ru_stime + used.ru_utime)

    def lines_to_keep_memory(self) -> list[str]:
        return [
            "import ctypes",
            "",
            "# Have glibc keep freed memory, or each call pays page faults to get it again.",
            *(f"ctypes.CDLL(None).mallopt({key}, {value})" for key, value in _KEEPING.items()),
        ]

    def keep_freed_memory(self) -> None:
        """Stop glibc from giving memory back after each call, only to fault it in again."""
        for key, value in _KEEPING.items():
            ctypes.CDLL(None).mallopt(key, value)

    def scatter_heap(self) -> None:
        """Shift the heap at random.

        Where tensors lie moves a call by a per cent or so, and forked workers would lay them alike.
        So each first takes some blocks of random sizes, for good. That puts the luck inside the
        interval.
        """
        chance, malloc = random.SystemRandom(), ctypes.CDLL(None).malloc
        for _ in range(_SCATTERED_BLOCKS):
            malloc(int(2 ** chance.uniform(6, 17)))

    def mapped_files(self) -> set[str]:
        return {line[line.index("/") :] for line in _lines("self/maps") if "/" in line}
