"""What `count` says of memory under its table: what fills the peak, and what would let more fit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vitbench.report import peak_pages, terminal
from vitbench.schema.peak import PeakParts
from vitbench.schema.record import Record
from vitbench.suite.loading import LoadedSuite
from vitbench.worker import in_process

#: More cases than this are a sweep, and their table is the answer.
_MOST_EXPLAINED = 4
Peaks = Sequence[PeakParts | None]


def as_json(parts: PeakParts, depth: int) -> dict[str, Any]:
    where = {"phase": parts.phase, "module": parts.module}
    return where | {"by_role": parts.by_role, "by_module": parts.down_to(depth)}


def show(loaded: LoadedSuite, records: Sequence[Record], peaks: Peaks, depth: int) -> None:
    limit = loaded.suite.memory_limit
    if limit and not all(record.case.on_host for record in records):
        terminal.say(peak_pages.headroom(limit))
    if len(records) > _MOST_EXPLAINED:
        return
    for record, parts in zip(records, peaks, strict=True):
        name = record.case.describe() if len(records) > 1 else record.case.label
        if limit and (parts or record.status == "skipped"):
            table = peak_pages.alternatives(record, in_process.alternatives(loaded, record))
            terminal.show(table, f"What each change would buy {name}")
        if parts:
            terminal.show(peak_pages.by_module(parts, depth), peak_pages.opening(record, parts))


def write(records: Sequence[Record], peaks: Peaks, depth: int, folder: Path) -> None:
    if explained := [
        (record, parts) for record, parts in zip(records, peaks, strict=True) if parts
    ]:
        peak_pages.write(explained, folder, depth)
        terminal.warn(f"Memory over the step: {folder / 'memory.png'}")
    else:
        terminal.warn(f"No case has a prediction, so nothing was written to {folder}.")
