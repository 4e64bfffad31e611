"""Facts about this machine that need no torch."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """Free memory, within the limit of the container if there is one."""
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # no cgroup, or its limit is "max"
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        available = min(available, int((_CGROUP / "memory.max").read_text()) - int(usage["anon"]))
    return available


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def git_commit(folder: Path) -> str | None:
    """The commit that `folder` is checked out at, with `-dirty` if tracked files differ from it."""
    with suppress(OSError, subprocess.CalledProcessError):

        def git(*args: str) -> str:
            command = ["git", "--no-optional-locks", "-C", str(folder), *args]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()

        return git("rev-parse", "HEAD") + "-dirty" * bool(git("status", "--porcelain", "-uno"))
    return None
