"""turns.jsonl: the work done on cases that have no record yet, so that a kill does not lose it."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from vitbench.schema.axes import Frozen
from vitbench.schema.record import Record
from vitbench.schema.series import Warmup
from vitbench.schema.telemetry import Telemetry
from vitbench.schema.turns import Footprint, Turn

FILE = "turns.jsonl"


class SetUp(Frozen):
    """A case measured in all but its timings, on the device called `lane`."""

    lane: str
    record: Record
    footprint: Footprint


class Sitting(Frozen):
    """What one process of one case did."""

    turns: tuple[Turn, ...]
    warmup: Warmup
    telemetry: Telemetry | None = None
    missing: dict[str, str] = {}


class Round(Frozen):
    """A fresh process for each case of a group, by the case's id."""

    lane: str
    group: str
    #: The case that is here only to link this group to earlier ones.
    guest: str | None = None
    sittings: dict[str, Sitting]
    methods: dict[str, str]
    seconds: float


class Yardstick(Frozen):
    """The case that joins each later group on this device."""

    lane: str
    yardstick: str


Entry = SetUp | Round | Yardstick


def read(folder: Path) -> list[Entry]:
    """A line that a kill tore is work that will be done again."""
    entries: list[Entry] = []
    reader: TypeAdapter[Entry] = TypeAdapter(Entry)
    with suppress(FileNotFoundError):
        for line in (folder / FILE).read_bytes().splitlines():
            with suppress(ValidationError):
                entries.append(reader.validate_json(line))
    return entries


def append(folder: Path, entry: Entry) -> None:
    with (folder / FILE).open("ab") as file:
        # The break comes first, so that a torn line spoils no other.
        file.write(b"\n" + entry.model_dump_json(exclude_none=True).encode())
        file.flush()
        os.fsync(file.fileno())
