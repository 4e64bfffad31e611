"""The two checks: against another commit, and against a stored run."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import vitbench_models
from vitbench.analysis import intervals
from vitbench.gate import checkout, exact, pairing
from vitbench.gate.outcomes import Change, Outcome, Result
from vitbench.launch import jobs, local, sweep
from vitbench.launch.jobs import Job
from vitbench.launch.sweep import Plan
from vitbench.launch.workers import WorkerLost, WorkerTimeout
from vitbench.report import pages
from vitbench.runs import store
from vitbench.schema import metrics, names
from vitbench.schema.errors import InputError
from vitbench.schema.record import TIMED_METRICS, Case, Metric, Record
from vitbench.suite import loading, planning
from vitbench.worker.redirect import Redirect

Progress = Callable[[int, int, str], None]
_NOT_FROM_HERE = (
    "{} is not imported from this repository, so both sides ran the same code. If it is yours, "
    "install it with `pip install -e .`."
)


def _by_name(swept: Iterable[Case]) -> dict[str, Case]:
    """Keyed by label, size and settings, so that a labelled model may change its arguments."""
    return {case.describe(): case for case in swept if case.kind != "probe"}


def _with_metrics(case: Case, *more: Metric, timed: bool) -> Case:
    """Every module's counts, and memory: measured if the case runs at all, else predicted."""
    kept = [metric for metric in case.metrics if timed or metric not in TIMED_METRICS]
    memory: Metric = "memory" if case.uses_device else "predicted_memory"
    return case.model_copy(update={"metrics": tuple({*kept, memory, *more}), "modules": ("**",)})


def _earlier_cases(
    plan: Plan, suite_file: Path, redirect: Redirect, notices: list[str]
) -> dict[str, Case]:
    """The cases of the suite as it was. Where there was none, today's cases run on the old code."""
    earlier = redirect.moved(suite_file)
    if earlier == suite_file or not earlier.is_file():
        return _by_name(plan.cases)
    try:
        suite = loading.load(earlier, {"device": list(plan.suite.device)}).suite
    except InputError:
        notices.append("The suite at that commit cannot be read, so vanished cases go unnoticed.")
        return _by_name(plan.cases)
    return _by_name(planning.plan(suite))


def _same_code_notices(plan: Plan, redirect: Redirect) -> dict[str, str]:
    """Models whose code is outside the repository are the same on both sides."""
    files = plan.findings.files | {
        case.model: Path(vitbench_models.__file__)
        for case in plan.cases
        if names.split(case.model)[0] in ("builtin", "attention")
    }
    return {
        case.model: _NOT_FROM_HERE.format(case.model)
        for case in plan.cases
        if case.model not in files or not redirect.covers(files[case.model])
    }


def _shadowed_packages(plan: Plan, redirect: Redirect) -> list[str]:
    """Packages that the repository has, but that the models imported from somewhere else."""
    folders = (
        file.parent
        for pattern in ("*", "*/*")
        for file in redirect.copy.glob(f"{pattern}/__init__.py")
    )
    tracked = {folder.name for folder in folders if not (folder.parent / "__init__.py").exists()}
    imported = plan.findings.imported
    return sorted(name for name in tracked & imported.keys() if not redirect.covers(imported[name]))


def _at_the_commit(case: Case, plan: Plan, redirect: Redirect) -> Case:
    """A file is loaded by its path, which may be absolute, so the path itself has to move."""
    place, _, function = case.model.rpartition(":")
    if not place.endswith(".py"):
        return case
    file = redirect.moved(names.file_of(place, plan.folder))
    return case.model_copy(update={"model": f"{file}:{function}"})


def _timed(
    plan: Plan, before: Job, after: Job, record: Record, count: int
) -> tuple[Change, Record]:
    try:
        timed = pairing.compare(
            plan.server, before, after, record.batch_size or 1, plan.suite.check, count
        )
    except (WorkerLost, WorkerTimeout) as loss:
        return Change("latency", "inconclusive", detail=str(loss)), record
    return timed.change, record.model_copy(update={"latency": timed.series})


def against_commit(
    plan: Plan, suite_file: Path, root: Path, commit: str, progress: Progress
) -> Result:
    current, outcomes = _by_name(plan.cases), []
    timed_count = sum(case.is_timed for case in current.values())
    with checkout.exported(root, commit) as redirect:
        outside = _same_code_notices(plan, redirect)
        notices = list(dict.fromkeys(outside.values()))
        shadowed = _shadowed_packages(plan, redirect)
        notices += [_NOT_FROM_HERE.format(name) for name in shadowed]
        earlier = _earlier_cases(plan, suite_file, redirect, notices)
        progress(0, len(current), "")
        for number, (name, case) in enumerate(current.items(), 1):
            # A case that is new to the suite may still have old code to compare with.
            old_case = earlier.get(name, case).model_copy(update={"metrics": case.metrics})
            # Both sides import our models afresh, so that neither has a head start.
            after = replace(plan.job(_with_metrics(case, timed=False)), fresh_models=True)
            before = replace(
                after,
                case=_with_metrics(_at_the_commit(old_case, plan, redirect), timed=False),
                folder=redirect.moved(plan.folder),
                redirect=redirect,
            )
            old, new = (jobs.run(job, plan.server) for job in (before, after))
            changes = exact.compare(old, new, plan.suite.check)
            if (case.model in outside or shadowed) and names.split(case.model)[0] == "code":
                changes.append(
                    Change("case", "inconclusive", detail="Both sides ran the same code.")
                )
            if case.is_timed and old.status == new.status == "ok":
                change, new = _timed(plan, before, after, new, timed_count)
                changes.append(change)
            outcomes.append(Outcome(name, changes, new))
            progress(number, len(current), f"{name}: {outcomes[-1].verdict}")
    vanished = [
        Outcome(n, exact.compare(None, None, plan.suite.check)) for n in earlier if n not in current
    ]
    return Result(f"commit {commit[:10]}", outcomes + vanished, notices)


def _advice(before: Record, after: Record, threshold: float) -> list[Change]:
    """Timings taken at different times drift apart, so they never gate."""
    old, new = (metrics.of(record).get("latency") for record in (before, after))
    if old is None or new is None:
        return []
    if not exact.same_conditions(before, after):
        detail = "Not compared: the hardware, threads, batch size or torch version differ."
        return [Change("latency", "inconclusive", detail=detail, gates=False)]
    ratio = intervals.ratio(new, old)
    verdict = pairing.judged(ratio, threshold, final=False)
    detail = "Advice only: the stored timing was not paired with this one."
    return [Change("latency", verdict, old.value, new.value, ratio, detail, gates=False)]


def _baseline_plan(plan: Plan) -> Plan:
    swept = _by_name(plan.cases).values()
    return replace(
        plan,
        suite=plan.suite.model_copy(update={"claims": ()}),
        cases=[_with_metrics(case, "predicted_memory", timed=True) for case in swept],
    )


def against_baseline(plan: Plan, baseline: store.Run, progress: Progress) -> Result:
    def key(case: Case) -> str:
        # Counts do not depend on the device, so a baseline from a CPU also gates on a GPU.
        return case.model_copy(
            update={"device": ""} if len(plan.suite.device) == 1 else {}
        ).describe()

    stored = {key(r.case): r for r in baseline.results.values() if r.case.kind != "probe"}
    todo = [plan.job(case) for case in _baseline_plan(plan).cases]
    found = {}
    progress(0, len(todo), "")
    for record in local.execute(todo, lambda job: jobs.run(job, plan.server), plan.suite.gpus):
        found[key(record.case)] = record
        progress(len(found), len(todo), record.case.describe())
    outcomes = []
    for name in dict.fromkeys([*(key(job.case) for job in todo), *stored]):
        old, new = stored.get(name), found.get(name)
        changes = exact.compare(old, _as_detailed_as(old, new), plan.suite.check)
        changes += _advice(old, new, plan.suite.check.latency) if old and new else []
        outcomes.append(Outcome((new or stored[name]).case.describe(), changes, new))
    return Result(f"the baseline in {baseline.folder}", outcomes, baseline.notices())


def _as_detailed_as(old: Record | None, new: Record | None) -> Record | None:
    """An ordinary run keeps only its outer modules; the inner ones must not look newly added."""
    if old is None or new is None or new.counts is None or "**" in old.case.modules:
        return new
    return new.model_copy(update={"counts": new.counts.keeping(old.case.modules)})


def update_baseline(plan: Plan, folder: Path, progress: Progress) -> store.Run:
    """Measure afresh. The old baseline is replaced only once the new one is whole."""
    if not (folder / store.INFO_FILE).exists():
        store.check_unused(folder)
    with store.writing(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch)

        def report(done: int, total: int, latest: Record | None) -> None:
            progress(done, total, latest.case.describe() if latest else "")

        sweep.run(_baseline_plan(plan), draft, progress=report)
        fresh = store.read(draft)
        if all(record.status != "error" for record in fresh.records):
            for name in (store.RECORDS_FILE, store.INFO_FILE):
                (draft / name).replace(folder / name)
            if (folder / "results.csv").exists():  # it was an ordinary run, with a report
                pages.write(store.read(folder))
        return replace(fresh, folder=folder)
