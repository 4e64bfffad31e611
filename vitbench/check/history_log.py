"""What a history has measured so far, kept so that running it again goes on from there.

A figure is used again only if nothing that it could depend on has changed.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from vitbench.check.snapshots import WorkingTree
from vitbench.host import paths, resources
from vitbench.launch.sweeps import Sweep
from vitbench.results.changes import Change
from vitbench.schema.axes import Frozen
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record
from vitbench.store import files, folders, privacy
from vitbench.subject import datasets
from vitbench.subject.datasets.folders import walk
from vitbench.worker.imports import is_installed, is_the_systems

FILE = "history.jsonl"
_PART = "history's log"
#: Variables that say which shell or job this is, and change no measurement.
_OF_THE_SHELL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|STY|DISPLAY|(SSH|TERM|TMUX|WINDOW|DBUS|VSCODE|GITHUB|RUNNER|CI_).*"
    r"|SLURM_.*|.*SESSION.*|.*_PID"
)
_CACHE = re.compile(r"__pycache__|\..*cache")


class LogEntry(Frozen):
    """One commit's record, or the changes in time between two."""

    conditions: str
    case: str
    commits: tuple[str, ...]
    record: Record | None = None
    changes: tuple[Change, ...] = ()
    #: The files that it read and no commit has, from the repository's root, and their `_stamp`.
    read: tuple[str, ...] = ()
    stamp: str = ""


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:12]


def _stamp(files: Iterable[Path]) -> str:
    states = ((str(file), file.stat()) for file in sorted(files) if file.exists())
    return _digest([(name, state.st_size, state.st_mtime_ns) for name, state in states])


def _subject(sweep: Sweep) -> list[object]:
    suite = sweep.suite.model_dump(
        mode="json", exclude={"models": {"__all__": {"scores", "group"}}}
    )
    return [suite, str(sweep.folder), sweep.findings.machine.model_dump(), sweep.findings.versions]


def default_folder(sweep: Sweep) -> Path:
    """Return a folder outside the repository, so that the repository is left as it was."""
    return paths.cache() / f"history-{_digest(_subject(sweep))}"


def _datasets(sweep: Sweep) -> list[Path]:
    named = filter(None, {case.dataset for case in sweep.plan.cases})
    return [
        file.resolve() for dataset in named for file in datasets.files_of(dataset, sweep.folder)
    ]


def _files_in(places: Iterable[Path], out: Path) -> Iterator[Path]:
    """Yield the files under these places, without caches, Python environments and this history's output."""
    for place in places:
        if place == out or _CACHE.fullmatch(place.name) or (place / "pyvenv.cfg").exists():
            continue
        if not place.is_dir():
            yield place
        elif not place.is_symlink():
            yield from _files_in(place.iterdir(), out)


def _conditions(sweep: Sweep, root: Path, out: Path, scored_on: Iterable[Path]) -> str:
    ignored = (root / name for name in WorkingTree(root).ignored if "__pycache__" not in name.parts)
    lent = [file for file in _files_in(ignored, out) if not file.is_relative_to(out)]
    for place in scored_on:
        lent += [place / name for name in walk(place)] if place.is_dir() else [place]
    variables = {
        key: value for key, value in os.environ.items() if not _OF_THE_SHELL.fullmatch(key)
    }
    installed = sorted(
        f"{distribution.name} {distribution.version}" for distribution in metadata.distributions()
    )
    machine = [variables, installed, resources.allowed_cores()]
    return _digest([_subject(sweep), sweep.findings.digests, _stamp(lent), machine])


class Log:
    def __init__(self, file: Path, sweep: Sweep, root: Path) -> None:
        self._file, self._root = file, root
        scored_on = _datasets(sweep)
        self._conditions = _conditions(sweep, root, file.parent.resolve(), scored_on)
        self._covered = [sweep.exports.resolve(), *scored_on]
        self._entries: dict[tuple[str, ...], LogEntry] = {}
        files.mend_log(file)
        for entry in files.read_log(file, LogEntry)[0]:  # a damaged line is measured again
            if entry.conditions == self._conditions and entry.stamp == self._stamp(entry.read):
                self._entries[entry.case, *entry.commits] = entry

    def _stamp(self, names: Iterable[str]) -> str:
        try:
            return _stamp(self._root / paths.followed(name) for name in names)
        except InputError:  # which file that was is no longer known
            return "unknown"

    def get(self, case: str, *commits: str) -> LogEntry | None:
        return self._entries.get((case, *commits))

    def add(
        self,
        case: str,
        *commits: str,
        read: Iterable[Path],
        record: Record | None = None,
        changes: tuple[Change, ...] = (),
    ) -> None:
        """Log a measurement. `read` are the files that it read, other than the commits' own."""
        project_files = (
            f for f in read if not (is_installed(f) or any(map(f.is_relative_to, self._covered)))
        )
        names = sorted(
            privacy.relative(file, self._root, self._root) or privacy.pointer_to(file)
            for file in project_files
            if not is_the_systems(file)
        )
        self._entries[case, *commits] = entry = LogEntry(
            conditions=self._conditions,
            case=case,
            commits=commits,
            record=record,
            changes=changes,
            read=tuple(names),
            stamp=self._stamp(names),
        )
        files.append(self._file, entry)


@contextmanager
def opened(path: Path, sweep: Sweep, root: Path) -> Iterator[Log]:
    with folders.opened(path, "history") as folder:
        folder.claim("history", ["history.csv", "history.md", "history.html"])
        folder.claim(_PART, [FILE])
        yield Log(path / FILE, sweep, root)
