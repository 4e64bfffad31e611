"""What we ask of an operating system. The answers here are those of one that offers no more."""

import os
import platform
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench.host.processes import Channel, Child, Starter
from vitbench.schema.turns import Usage


class ThreadTime(NamedTuple):
    """In seconds."""

    ran: float
    #: For how long it was ready and had no core.
    waited: float | None


class Remark(NamedTuple):
    """For `doctor`."""

    finding: str
    advice: str
    is_problem: bool = False


class System(ABC):
    name: str
    #: Why it cannot give `pinning`, `waiting_time` or `resident_peak`, for each that it cannot.
    lacks: Mapping[str, str] = {}
    #: Whether a process that has imported torch, and run no operator, may fork.
    forks = False
    #: Whether its C library can be told to keep freed memory.
    can_keep_memory = False
    #: Whether its GPUs are under Windows' display driver, unless they say otherwise.
    has_windows_gpus = False
    #: What ends a line of a command that goes on. None if its shells do not agree.
    line_continuation: str | None = None

    # Processes

    @abstractmethod
    def spawn(self, module: str, arguments: Sequence[str], environment: dict[str, str]) -> Child:
        """Run `python -m module CHANNEL arguments`, out of the reach of a terminal's Ctrl-C."""

    @abstractmethod
    def inherited_channel(self, word: str) -> Channel:
        """Open the channel in a spawned process, from its argument CHANNEL."""

    def fork_server(
        self, module: str, preload: Sequence[str], environment: dict[str, str]
    ) -> Starter | None:
        """Start a server whose forks run `module`, or return None where a process may not fork."""
        return None

    @abstractmethod
    def cause_of_death(self, code: int) -> str | None:
        """Say how a process died, in words that follow "was", unless it chose this exit code."""

    # Cores

    def cpu_name(self) -> str:
        return platform.processor() or platform.machine()

    def multiplies_bf16(self) -> bool:
        return False

    def allowed_cores(self) -> list[int]:
        return [*range(os.cpu_count() or 1)]

    def fast_cores(self) -> list[int]:
        """Return the allowed cores, without those that are built to save power."""
        return self.allowed_cores()

    def thread_times(self) -> dict[int, ThreadTime]:
        """Return the times of this process's threads, by their native ids."""
        return {}

    def pin(self, thread: int, cores: Collection[int]) -> None:
        """Keep one of our threads to these cores. Not for a system that lacks `pinning`."""
        raise OSError(self.lacks["pinning"])

    # Memory

    @abstractmethod
    def lifetime_peak_bytes(self) -> int: ...

    def restart_resident_peak(self) -> None:
        """Give freed memory back, where reuse would hide growth, and forget the peak so far."""
        return None

    def resident_peak_bytes(self) -> int | None:
        """Return the peak since it was restarted, or None if the system lacks `resident_peak`."""
        return None

    def usage(self) -> Usage | None:
        """Return this process's page faults and CPU time so far, where the system counts them."""
        return None

    def lines_to_keep_memory(self) -> list[str]:
        """Return lines of Python that do what `keep_freed_memory` does."""
        return []

    def keep_freed_memory(self) -> None:
        """Keep freed memory for the rest of this process's life, on a system that `can_keep_memory`."""
        return None

    def scatter_heap(self) -> None:
        """Lay out memory at random. A process that was not forked has that from the system."""
        return None

    # Files and text

    def mapped_files(self) -> set[str]:
        """Return the files in memory.

        Native code opens libraries and safetensors without telling Python.
        """
        return set()

    def replace(self, draft: Path, target: Path) -> None:
        """Replace `target` with `draft` in one step."""
        draft.replace(target)

    def link(self, link: Path, source: Path) -> None:
        """Make a file or folder readable under a second name."""
        link.symlink_to(source)

    def check_name(self, path: Path) -> None:
        """Raise OSError if no file can be given this name."""
        return None

    def is_broken_pipe(self, error: Exception) -> bool:
        """Tell whether the program that read our output has stopped reading."""
        return isinstance(error, BrokenPipeError)

    @abstractmethod
    def quote(self, word: str) -> str:
        """Quote a word as one argument, for the system's usual shell."""

    def remarks(self) -> Iterator[Remark]:
        """Yield what else a user should know before measuring here."""
        return iter(())
