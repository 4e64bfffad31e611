"""The main job: run a suite, judge its claims and write its report."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitbench import store
from vitbench.host import nvidia
from vitbench.launch import recording, sweeps
from vitbench.launch.progress import Progress
from vitbench.report import terminal
from vitbench.schema.errors import InputError
from vitbench.store import folders
from vitbench.suite import python_keys
from vitbench.suite.loading import LoadedSuite

if TYPE_CHECKING:
    from vitbench.report.pages import Report


def _callers_gpus() -> dict[str, str]:
    """Return a variable that tells workers where this process holds an idle context, as a notebook may."""
    if "torch" not in sys.modules:
        return {}
    from vitbench.subject.inside import private

    return {nvidia.CALLERS_GPUS: " ".join(private.gpus_with_a_context())}


def _measure(sweep: sweeps.Sweep, folder: Path, stored: store.Run | None) -> None:
    if fault := sweep.findings.broken_driver:
        terminal.warn(f"No GPU here is used, since torch cannot use the driver. {fault}")
    sweep.launcher.environment |= _callers_gpus()
    with terminal.progress_bar() as show:
        progress = Progress(sweep.stored_as(sweep.privacy(stored)), folder, show)
        sweep.launcher.on_scoring = progress.scoring
        try:
            recording.run(sweep, folder, bool(stored), progress.recorded, progress.working)
        except (KeyboardInterrupt, SystemExit, OSError):
            terminal.warn(
                f"Stopped. Finished cases and rounds are kept: to do the rest, add --out {folder} --resume"
            )
            raise


def run(
    loaded: LoadedSuite,
    out: Path | None,
    *,
    resume: bool = False,
    executor: sweeps.Executor = "local",
    keep_files: bool = False,
) -> Report:
    """Measure a suite into a run folder, and write its report."""
    if resume and out is None:
        raise InputError("--resume needs --out: the folder of the run to finish.")
    stored = store.read(out) if out and resume and store.is_a_run(out) else None
    if out and not stored:
        store.check_unused(out)
    with ExitStack() as until_reported:
        with sweeps.opened(loaded, executor) as sweep:
            folder = out or sweeps.new_folder(loaded.suite.name)
            until_reported.enter_context(folders.opened(folder, "run"))
            _measure(replace(sweep, keeps_files=keep_files), folder, stored)

        from vitbench.report import pages

        return pages.write(store.read(folder))


def _set_aside(folder: Path) -> None:
    """Move away the run in `folder`. A notebook's cell that is run again finds its last run there."""
    if store.is_a_run(folder) and folders.RUN in folders.listed(folder):
        folder = folder.resolve()
        places = (folder.with_name(f"{folder.name}-{n}") for n in itertools.count(1))
        place = next(place for place in places if not place.exists())
        with folders.opened(folder, "run") as ours:
            ours.move_to(place, also=[store.SCORES_FILE])  # which are of that run's models
        terminal.warn(f"The run that was in {folder.name} is now in {place.name}.")


def run_keys(keys: Mapping[str, Any], out: Path | None, resume: bool = False) -> Path:
    """Run a suite that is given in Python, say how it went, and return its folder."""
    loaded, models_in_memory = python_keys.load(keys)
    with ExitStack() as until_measured:
        if models_in_memory:
            from vitbench.subject.sources import in_memory

            until_measured.enter_context(in_memory.sent(models_in_memory))
        if out and not resume:
            _set_aside(out)
        report = run(loaded, out, resume=resume)
    for verdict in report.verdicts:
        terminal.say(f"{verdict.verdict}: {verdict.id}. {verdict.evidence['summary']}")
    for record in report.run.results.values():
        if record.status != "ok":
            terminal.warn(f"{record.case.describe()}: {record.outcome}. {record.reason}")
    return report.run.folder
