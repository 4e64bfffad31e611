"""What a history has measured so far, kept so that running it again goes on from there."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vitbench.host import paths
from vitbench.launch.sweeps import Sweep
from vitbench.results.changes import Change
from vitbench.runs import files
from vitbench.schema.axes import Frozen
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record

FILE = "history.jsonl"


class Measured(Frozen):
    """One commit's record, or the changes in time between two."""

    conditions: str
    case: str
    commits: tuple[str, ...]
    record: Record | None = None
    changes: tuple[Change, ...] = ()


def conditions_of(sweep: Sweep) -> str:
    """A figure is used again only for the same suite, in the same place, on the same machine."""
    found = sweep.findings
    suite = sweep.suite.model_dump(
        mode="json", exclude={"models": {"__all__": {"scores", "group"}}}
    )
    facts = [suite, str(sweep.folder), found.machine.model_dump(), found.versions]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:12]


def default_folder(conditions: str) -> Path:
    """Outside the repository, which is left as it was."""
    return paths.cache() / f"history-{conditions}"


class Log:
    def __init__(self, file: Path, conditions: str) -> None:
        self._file, self._conditions = file, conditions
        self._entries: dict[tuple[str, ...], Measured] = {}
        files.mend_log(file)
        for entry in files.read_log(file, Measured)[0]:  # a damaged line is measured again
            self._keep(entry)

    def _keep(self, entry: Measured) -> None:
        if entry.conditions == self._conditions:
            self._entries[entry.case, *entry.commits] = entry

    def get(self, case: str, *commits: str) -> Measured | None:
        return self._entries.get((case, *commits))

    def add(
        self,
        case: str,
        *commits: str,
        record: Record | None = None,
        changes: tuple[Change, ...] = (),
    ) -> None:
        entry = Measured(
            conditions=self._conditions, case=case, commits=commits, record=record, changes=changes
        )
        self._keep(entry)
        files.append(self._file, entry)


@contextmanager
def opened(folder: Path, conditions: str) -> Iterator[Log]:
    with files.locked(folder, "history"):
        if not (folder / FILE).exists() and any(folder.glob("history.*")):
            raise InputError(
                f"{folder} has files that a history would replace. Choose another --out."
            )
        (folder / FILE).touch()
        yield Log(folder / FILE, conditions)
