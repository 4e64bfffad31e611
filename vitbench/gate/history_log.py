"""What a history has measured so far, kept so that running it again goes on from there."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError

from vitbench.gate.outcomes import Change
from vitbench.launch.sweeps import Sweep
from vitbench.schema.axes import Frozen
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record

FILE = "history.jsonl"


class Entry(Frozen):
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
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "vitbench" / f"history-{conditions}"


class Log:
    def __init__(self, file: BinaryIO, conditions: str) -> None:
        self._file, self._conditions = file, conditions
        self._entries: dict[tuple[str, ...], Entry] = {}
        file.seek(0)
        content = file.read()
        for line in content.splitlines():
            with suppress(ValidationError):  # a torn line is measured again
                self._keep(Entry.model_validate_json(line))
        if content and not content.endswith(b"\n"):
            file.write(b"\n")

    def _keep(self, entry: Entry) -> None:
        if entry.conditions == self._conditions:
            self._entries[entry.case, *entry.commits] = entry

    def get(self, case: str, *commits: str) -> Entry | None:
        return self._entries.get((case, *commits))

    def add(
        self,
        case: str,
        *commits: str,
        record: Record | None = None,
        changes: tuple[Change, ...] = (),
    ) -> None:
        entry = Entry(
            conditions=self._conditions, case=case, commits=commits, record=record, changes=changes
        )
        self._keep(entry)
        self._file.write(entry.model_dump_json(exclude_none=True).encode() + b"\n")
        self._file.flush()


@contextmanager
def opened(folder: Path, conditions: str) -> Iterator[Log]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / FILE).exists() and any(folder.glob("history.*")):
            raise InputError(
                f"{folder} has files that a history would replace. Choose another --out."
            )
        file = (folder / FILE).open("a+b")
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --out."
        ) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another history is writing to {folder}.") from None
        yield Log(file, conditions)
