"""The run folder: run.json, and records.jsonl with a line for each finished case."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitbench.schema import words
from vitbench.schema.axes import Frozen
from vitbench.schema.case import Plan
from vitbench.schema.errors import InputError, first_problem
from vitbench.schema.record import Record
from vitbench.schema.tuning import Tuned
from vitbench.store import files, folders, upgrades

if TYPE_CHECKING:
    from vitbench.suite.claim_keys import SuiteToJudge

FORMAT_VERSION = 3
INFO_FILE, RECORDS_FILE = "run.json", "records.jsonl"
PREDICTIONS, TUNED_FILE = "predictions", "tuned.json"
#: The user's own file in a run's folder.
SCORES_FILE = "scores.csv"


class Machine(Frozen):
    cpu: str
    cores: int
    memory_gib: int
    system: str
    gpus: tuple[str, ...] = ()


class RunInfo(Frozen):
    format_version: int = FORMAT_VERSION
    suite: dict[str, Any]
    plan: Plan
    machine: Machine
    versions: dict[str, str]
    git_commit: str | None = None
    #: A digest of each file of the user's code and weights that the suite names, and of its dataset.
    sources: dict[str, str] = {}
    executor: str = "local"
    started: str
    planned_records: int
    finished: bool = False
    #: The ids of cases that have a record, and that the suite has since dropped or renamed.
    removed: tuple[str, ...] = ()
    #: The `sources` of removed cases that have since changed, by a case's id without its label.
    earlier_sources: dict[str, dict[str, str]] = {}


@dataclass(frozen=True)
class Run:
    """A run as read from its folder. `damage` describes each line that could not be read."""

    folder: Path
    info: RunInfo
    #: Every line of records.jsonl.
    records: Sequence[Record]
    damage: Sequence[str] = ()

    @cached_property
    def every_result(self) -> dict[str, Record]:
        """Return each case's latest record, by its id."""
        return upgrades.one_for_each_case(self.records)

    @cached_property
    def results(self) -> dict[str, Record]:
        """Return `every_result` without the cases that have left the suite."""
        removed = set(self.info.removed)
        return {case: record for case, record in self.every_result.items() if case not in removed}

    @cached_property
    def suite(self) -> "SuiteToJudge":
        from vitbench.suite.claim_keys import SuiteToJudge  # slow to import, and no worker needs it

        try:
            return SuiteToJudge.model_validate(self.info.suite)
        except ValueError as error:
            file = self.folder / INFO_FILE
            raise InputError(f"{file} is damaged: {first_problem(error)}") from None

    @cached_property
    def tuned(self) -> Tuned | None:
        """Return the answer, if `tune` made this run."""
        file = self.folder / TUNED_FILE
        try:
            return Tuned.model_validate_json(file.read_bytes()) if file.exists() else None
        except ValueError as error:
            raise InputError(f"{file} is damaged: {first_problem(error)}") from None

    def notices(self) -> list[str]:
        unfinished = (
            f"This run is unfinished: it has {len(self.results)} of {len(self.info.plan.cases)} "
            "records. `vitbench run --resume` does the rest."
        )
        if not self.info.finished:
            return [unfinished, *self.damage]
        planned = () if self.tuned else self.info.plan.cases
        lost = [case for case in planned if case.id not in self.results]
        named = words.listed((f"{words.one_line(c.label)} at {c.size_text}" for c in lost), 5)
        incomplete = (
            f"This run is incomplete: {RECORDS_FILE} lacks {len(lost):,} of its {len(planned):,} "
            f"cases, so tables, plots and rankings leave out {named}. "
            "`vitbench run --resume` measures them again."
        )
        return [*([incomplete] if lost else []), *self.damage]


def read(folder: Path) -> Run:
    info_file, records_file = folder / INFO_FILE, folder / RECORDS_FILE
    for file in (info_file, records_file):
        if not file.is_file():
            raise InputError(f"{folder} is not a run folder: it has no {file.name}.")
    try:
        stored = json.loads(info_file.read_bytes())
        version = stored.get("format_version") if isinstance(stored, dict) else None
        newer = isinstance(version, int) and version > FORMAT_VERSION
        info = None if newer else RunInfo.model_validate(upgrades.info(stored))
    except ValueError as error:
        raise InputError(f"{info_file} is damaged: {first_problem(error)}") from None
    if info is None:
        raise InputError(
            f"{info_file} has format version {version}, and this vitbench reads up to "
            f"{FORMAT_VERSION}. Upgrade vitbench to open it."
        )
    records, problems = files.read_log(records_file, upgrades.Line)
    damage = [
        f"{RECORDS_FILE}, line {number}, is damaged and was left out ({problem})."
        for number, problem in problems.items()
    ]
    return Run(folder, info, records, damage)


class Writer:
    """Writes a run's two files, in a folder that this process has locked or in a draft of one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / RECORDS_FILE).open("ab").close()

    def describe(self, info: RunInfo) -> None:
        stored = info.model_dump(mode="json")
        stored["plan"] = info.plan.model_dump(mode="json", exclude_defaults=True)
        files.write(self.folder / INFO_FILE, json.dumps(stored, indent=1) + "\n")

    def append(self, record: Record) -> None:
        files.append(self.folder / RECORDS_FILE, record)


def is_a_run(folder: Path) -> bool:
    return any(INFO_FILE in files for files in folders.listed(folder).values()) and (
        (folder / INFO_FILE).exists()
    )


def check_unused(folder: Path) -> None:
    """Raise InputError unless the folder is empty, or is one of ours that has no run."""
    if is_a_run(folder):
        raise InputError(f"{folder} already holds a run. Choose another --out, or add --resume.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --out needs a new or empty folder.")
    if not (folders.is_empty(folder) or folders.RUN in folders.listed(folder)):
        raise InputError(f"{folder} is not empty, and holds no run. Name a new or empty folder.")


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    with folders.opened(path, "run") as folder:
        folder.claim(folders.RUN, [INFO_FILE, RECORDS_FILE])
        yield Writer(path)
