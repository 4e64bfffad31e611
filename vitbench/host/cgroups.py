"""The limits of the container or job that this process is in: cgroup v1 or v2, at any depth."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

# v1 writes "no limit" as a number near 2**63.
_NO_LIMIT = 2**60


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """Yield this process's group and each above it. A container may see only the last few."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                relative = Path(path.lstrip("/"))
                for group in (relative, *relative.parents):
                    yield root / "sys/fs/cgroup" / (controllers and controller) / group


def _least(controller: str, root: Path, *readers: Callable[[Path], float]) -> float | None:
    limits = []
    for folder in _folders(controller, root):
        for read in readers:
            with suppress(OSError, ValueError, KeyError):  # the other version's, or "max"
                limits.append(read(folder))
    return min((limit for limit in limits if limit < _NO_LIMIT / 2), default=None)


def _memory_left(limit_file: str, used_key: str | None) -> Callable[[Path], float]:
    def read(folder: Path) -> float:
        limit = int((folder / limit_file).read_text("utf-8"))
        if used_key is None:
            return limit
        # The page cache counts as used too, but gives way.
        used = dict(
            line.split() for line in (folder / "memory.stat").read_text("utf-8").splitlines()
        )
        return max(limit - int(used[used_key]), 0)

    return read


def memory_limit(root: Path = Path("/")) -> float | None:
    readers = _memory_left("memory.max", None), _memory_left("memory.limit_in_bytes", None)
    return _least("memory", root, *readers)


def memory_left(root: Path = Path("/")) -> float | None:
    readers = _memory_left("memory.max", "anon"), _memory_left("memory.limit_in_bytes", "total_rss")
    return _least("memory", root, *readers)


def _cores(quota: str, period: str) -> float:
    return int(quota) / int(period) if int(quota) > 0 else _NO_LIMIT


def cpu_quota(root: Path = Path("/")) -> float | None:
    """Return the container's CPU quota in cores, if it has one."""
    return _least(
        "cpu",
        root,
        lambda folder: _cores(*(folder / "cpu.max").read_text("utf-8").split()),
        lambda folder: _cores(
            *((folder / f"cpu.cfs_{key}_us").read_text("utf-8") for key in ("quota", "period"))
        ),
    )
