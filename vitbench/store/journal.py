"""turns.jsonl: the work done on cases that have no record yet, so that a kill does not lose it."""

from collections.abc import Iterable
from pathlib import Path

from vitbench.schema.axes import Frozen
from vitbench.schema.record import Record
from vitbench.schema.rounds import Round
from vitbench.schema.turns import Footprint
from vitbench.store import files

FILE = "turns.jsonl"


class SetUp(Frozen):
    """A case measured in all but its timings, on the device called `lane`."""

    lane: str
    #: The cases of a group are timed in the same rounds.
    group: str = ""
    record: Record
    footprint: Footprint


class Played(Frozen):
    """A part of one of a group's rounds."""

    group: str
    round: Round


Entry = SetUp | Played


def begun_groups(entries: Iterable[Entry]) -> set[str]:
    return {entry.group for entry in entries if isinstance(entry, Played)}


def read(folder: Path) -> list[Entry]:
    """Read the journal. A line that a kill tore is left out, and its work will be done again."""
    return files.read_log(folder / FILE, Entry)[0]


def append(folder: Path, entry: Entry) -> None:
    files.append(folder / FILE, entry)
