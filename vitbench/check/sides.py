"""One side of a comparison: a case, run on the working tree's code or on a commit's."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vitbench.check.snapshots import Snapshot
from vitbench.estimate import profiles
from vitbench.host import resources
from vitbench.launch import jobs
from vitbench.launch.sweeps import Sweep
from vitbench.launch.workers import Launcher
from vitbench.schema import names
from vitbench.schema.accuracy import Dataset
from vitbench.schema.case import Case, Plan
from vitbench.schema.errors import Failure
from vitbench.schema.metrics import TRACKERS
from vitbench.schema.record import Record
from vitbench.store import upgrades
from vitbench.subject import datasets
from vitbench.suite import loading
from vitbench.suite.loading import LoadedSuite
from vitbench.worker.imports import Reads
from vitbench.worker.redirect import Redirect
from vitbench.worker.requests import Job, ListReads, LookUp, Lookup, Measure

#: Called with the steps done, the steps planned, and what just ended.
ShowProgress = Callable[[int, int, str], None]


class Side(NamedTuple):
    job: Job
    record: Record
    reads: Reads


def swept(plan: Plan) -> list[Case]:
    return [case for case in plan.cases if case.kind != "probe"]


def suite_at(
    snapshot: Snapshot, suite_file: Path, sweep: Sweep, flags: Mapping[str, Any] | None = None
) -> LoadedSuite | None:
    """Load the commit's suite for today's devices.

    Return None if it has none, and raise InputError if it cannot be read.
    """
    file = snapshot.redirect.moved(suite_file)
    if not (file.is_file() and file.resolve().is_relative_to(snapshot.copy)):
        return None
    return loading.load(
        file, {**(flags or {}), "device": list(sweep.asked_devices)}, upgrade=upgrades.suite
    )


def with_metrics(case: Case, *more: str, timed: bool) -> Case:
    """Return the case with every module's counts, and with memory: measured if it runs, else predicted."""
    kept = [metric for metric in case.metrics if timed or TRACKERS[metric].needs != "quiet"]
    memory = "memory" if case.uses_device else "predicted_memory"
    wanted = tuple(dict.fromkeys([*kept, memory, *more]))
    return case.model_copy(update={"metrics": wanted, "modules": ("**",)})


def untimed(case: Case) -> Case:
    """Return the case as `--exact` runs it. One that would have run still does, for its memory."""
    return with_metrics(case, timed=False)


def in_the_working_tree(case: Case, sweep: Sweep, root: Path) -> Job:
    job = sweep.job(with_metrics(case, timed=False))
    if case.batch_size == "max" and case.on_host and not job.memory_limit:
        # Free memory moves from moment to moment, and both sides must be given the same.
        job = replace(job, memory_limit=int(0.8 * resources.available_bytes()))
    # Both sides import the repository's code afresh, so that neither has a head start.
    return replace(job, fresh_models=True, redirect=Redirect(root, root))


def _moved_arguments(value: Any, redirect: Redirect) -> Any:
    if isinstance(value, dict):
        return {key: _moved_arguments(item, redirect) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved_arguments(item, redirect) for item in value]
    if isinstance(value, str) and Path(value).is_absolute():
        with suppress(OSError, ValueError):  # not every such text is a path
            if (moved := redirect.moved(Path(value))).is_relative_to(redirect.copy):
                return str(moved) if moved.exists() else value
    return value


def _moved_model(model: str, folder: Path, redirect: Redirect) -> str:
    """Return the model's name with its file in the copy, since a file may be named by an absolute path."""
    place, _, function = model.rpartition(":")
    if place.endswith(".py"):
        return f"{redirect.moved(names.file_of(place, folder))}:{function}"
    if not place and Path(model).suffix and names.split(model)[0] != "builtin":  # an exported model
        return str(redirect.moved(names.file_of(model, folder)))
    return model


def data_files(case: Case, folder: Path) -> dict[str, Path]:
    """Return the files that the suite names beside the model, by the case's field."""
    named = {"weights": case.weights, "images": case.images}
    if case.estimate_for and profiles.spelled(case.estimate_for.gpu) not in profiles.shipped():
        named["estimate_for"] = case.estimate_for.gpu
    paths = {key: names.file_of(text, folder) for key, text in named.items() if text}
    return {key: path for key, path in paths.items() if path.exists() or named[key] != "pretrained"}


def _todays_dataset(job: Job) -> Dataset | None:
    """Return the working tree's dataset.

    Both sides are scored on it, so that their answers can be paired.
    """
    if (dataset := job.case.dataset) is None:
        return None
    named = dataset.model_dump(include={"path", "labels", "classes"})
    paths = {k: names.file_of(v, job.folder) for k, v in named.items() if isinstance(v, str)}
    whole = {k: str(path.absolute()) for k, path in paths.items() if k == "path" or path.exists()}
    return dataset.model_copy(update=whole)


def lent_files(job: Job) -> list[Path]:
    """Return the data that a commit's side may read from outside its copy."""
    lent = list(data_files(job.case, job.folder).values())
    return lent + (datasets.files_of(job.case.dataset, job.folder) if job.case.dataset else [])


def at_the_commit(job: Job, case: Case, snapshot: Snapshot) -> Job:
    """Turn the working tree's `job` into one for the commit's code and its own definition of the case."""
    redirect = snapshot.redirect
    update = {
        "model": _moved_model(case.model, job.folder, redirect),
        "args": _moved_arguments(case.args, redirect),
        "metrics": job.case.metrics,
        "modules": job.case.modules,
        "dataset": _todays_dataset(job),
    }
    for key, path in data_files(case, job.folder).items():
        moved = redirect.moved(path)
        update[key] = str(moved if moved.exists() else path)  # data need not be committed
    # Both sides are estimated with today's profile.
    target, profile_file = (
        job.case.estimate_for,
        data_files(job.case, job.folder).get("estimate_for"),
    )
    update["estimate_for"] = (
        target.model_copy(update={"gpu": str(profile_file.resolve())})
        if target and profile_file
        else target
    )
    moved_case = case.model_copy(update=update)
    return replace(job, case=moved_case, folder=redirect.moved(job.folder), redirect=redirect)


def measure(job: Job, launcher: Launcher) -> Side:
    worker, seconds = None, job.timing.timeout_seconds
    try:
        with jobs.worker_for(job, launcher) as worker:
            return Side(job, worker.ask(Measure(job), seconds), worker.ask(ListReads(), seconds))
    except Failure as failure:
        record = job.failed(failure, worker.so_far if worker else None)
        return Side(job, record, Reads({}, frozenset()))


def look_up(job: Job, launcher: Launcher) -> Lookup:
    try:
        with launcher.start() as worker:
            return worker.ask(LookUp(job), job.timing.timeout_seconds)
    except Failure as failure:
        return Lookup("broken", failure.reason)


def without_scratch(text: str, snapshot: Snapshot) -> str:
    """Take the copy's folder out of a message, since it is gone by the time that anyone reads that."""
    return text.replace(f"{snapshot.copy}{os.sep}", "").replace(str(snapshot.copy), ".")
