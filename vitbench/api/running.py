"""The main job: run a suite, judge its claims and write its report."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from vitbench.api.progress import Progress
from vitbench.launch import sweeps
from vitbench.render import terminal
from vitbench.results import scores
from vitbench.runs import store
from vitbench.schema.errors import InputError
from vitbench.suite.loading import LoadedSuite

if TYPE_CHECKING:
    from vitbench.report.pages import Report


def _with_stored_scores(sweep: sweeps.Sweep, folder: Path) -> sweeps.Sweep:
    """Scores and groups change no measurement, so a new one must not stop a run from resuming."""
    then = scores.models_of(store.read(folder))
    models = tuple(
        model.model_copy(
            update={key: getattr(old, key) for key in ("scores", "scored_at", "group")}
        )
        if (old := then.get(model.title))
        else model
        for model in sweep.suite.models
    )
    return replace(sweep, suite=sweep.suite.model_copy(update={"models": models}))


def _store_scores(sweep: sweeps.Sweep, folder: Path) -> None:
    with store.writing(folder) as writer:
        info = store.read(folder).info
        suite = info.suite | {"models": sweep.suite.stored()["models"]}
        writer.describe(info.model_copy(update={"suite": suite}))


def run(
    loaded: LoadedSuite,
    out: Path | None,
    *,
    resume: bool = False,
    executor: sweeps.Executor = "local",
    keep_files: bool = False,
) -> Report:
    if resume and out is None:
        raise InputError("--resume needs --out: the folder of the run to finish.")
    folder = out or sweeps.new_folder(loaded.suite.name)
    resuming = resume and (folder / store.INFO_FILE).exists()
    if not resuming:
        store.check_unused(folder)
    with sweeps.opened(loaded, executor) as sweep, terminal.progress_bar() as show:
        if fault := sweep.findings.broken_driver:
            terminal.warn(f"No GPU here is used, since torch cannot use the driver. {fault}")
        progress = Progress(sweep, folder, show)
        sweep.server.on_scoring = progress.scoring
        try:
            as_begun = _with_stored_scores(sweep, folder) if resuming else sweep
            sweeps.run(
                replace(as_begun, keeps_files=keep_files),
                folder,
                resume,
                progress.recorded,
                progress.working,
            )
        except (KeyboardInterrupt, SystemExit, OSError):
            terminal.warn(
                f"Stopped. Finished cases and rounds are kept: to do the rest, add --out {folder} --resume"
            )
            raise
        if as_begun.suite != sweep.suite:
            _store_scores(sweep, folder)

    from vitbench.report import pages

    return pages.write(store.read(folder))
