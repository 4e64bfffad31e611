"""The main job: run a suite, judge its claims and write its report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from vitbench.launch import sweeps
from vitbench.report import terminal
from vitbench.runs import journal, store
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record
from vitbench.suite.loading import LoadedSuite

if TYPE_CHECKING:
    from vitbench.report.pages import Report


def run(
    loaded: LoadedSuite,
    out: Path | None,
    *,
    resume: bool = False,
    executor: sweeps.Executor = "local",
) -> Report:
    if resume and out is None:
        raise InputError("--resume needs --out: the folder of the run to finish.")
    folder = out or sweeps.new_folder(loaded.suite.name)
    if not (resume and (folder / store.INFO_FILE).exists()):
        store.check_unused(folder)
    with sweeps.opened(loaded, executor) as sweep, terminal.progress_bar() as show:
        counted = (0, 0)

        def progress(done: int, total: int, latest: Record | None) -> None:
            nonlocal counted
            counted = done, total
            what = (
                f"{latest.case.describe()}: {latest.status}" if latest else f"Writing to {folder}"
            )
            show(done, total, what)

        def working(entry: journal.Entry) -> None:
            if isinstance(entry, journal.SetUp):
                show(*counted, f"{entry.record.case.describe()}: ready to time")
            elif isinstance(entry, journal.Round) and entry.sittings:
                number = next(iter(entry.sittings.values())).turns[0].round + 1
                show(*counted, f"Taking turns, {len(entry.sittings)} at once: round {number} done")

        try:
            sweeps.run(sweep, folder, resume, progress, working)
        except (KeyboardInterrupt, SystemExit, OSError):
            terminal.warn(
                f"Stopped. Finished cases and rounds are kept: to do the rest, add --out {folder} --resume"
            )
            raise

    from vitbench.report import pages

    return pages.write(store.read(folder))
