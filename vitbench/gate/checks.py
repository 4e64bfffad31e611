"""The two checks: against another commit, and against a stored run."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from vitbench.analysis import intervals
from vitbench.gate import checkout, exact, pairing
from vitbench.gate.outcomes import Change, Outcome, Result
from vitbench.launch import jobs, local, sweeps
from vitbench.launch.sweeps import Sweep
from vitbench.report import pages
from vitbench.runs import store
from vitbench.schema import metrics, names
from vitbench.schema.case import Case, Plan
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.metrics import TRACKERS
from vitbench.schema.record import Record
from vitbench.suite import loading
from vitbench.worker.redirect import Redirect
from vitbench.worker.requests import Job
from vitbench_models import registry

Progress = Callable[[int, int, str], None]
_NOT_FROM_HERE = (
    "{} is not imported from this repository, so both sides ran the same code. If it is yours, "
    "install it with `pip install -e .`."
)


def _by_name(swept: Iterable[Case]) -> dict[str, Case]:
    """Keyed by label, size and settings, so that a labelled model may change its arguments."""
    return {case.describe(): case for case in swept if case.kind != "probe"}


def _with_metrics(case: Case, *more: str, timed: bool) -> Case:
    """Every module's counts, and memory: measured if the case runs at all, else predicted."""
    kept = [metric for metric in case.metrics if timed or TRACKERS[metric].needs != "quiet"]
    memory = "memory" if case.uses_device else "predicted_memory"
    return case.model_copy(update={"metrics": tuple({*kept, memory, *more}), "modules": ("**",)})


def _earlier_cases(
    sweep: Sweep, suite_file: Path, redirect: Redirect, notices: list[str]
) -> dict[str, Case]:
    """The cases of the suite as it was. Where there was none, today's cases run on the old code."""
    earlier = redirect.moved(suite_file)
    if earlier == suite_file or not earlier.is_file():
        return _by_name(sweep.plan.cases)
    try:
        return _by_name(
            loading.load(earlier, {"device": list(sweep.suite.axes()["device"])}).plan.cases
        )
    except InputError:
        notices.append("The suite at that commit cannot be read, so vanished cases go unnoticed.")
        return _by_name(sweep.plan.cases)


def _same_code_notices(sweep: Sweep, redirect: Redirect) -> dict[str, str]:
    """Models whose code is outside the repository are the same on both sides."""
    files = sweep.findings.files | {
        case.model: Path(registry.__file__)
        for case in sweep.plan.cases
        if names.split(case.model)[0] in ("builtin", "attention")
    }
    return {
        case.model: _NOT_FROM_HERE.format(case.model)
        for case in sweep.plan.cases
        if case.model not in files or not redirect.covers(files[case.model])
    }


def _shadowed_packages(sweep: Sweep, redirect: Redirect) -> list[str]:
    """Packages that the repository has, but that the models imported from somewhere else."""
    folders = (
        file.parent
        for pattern in ("*", "*/*")
        for file in redirect.copy.glob(f"{pattern}/__init__.py")
    )
    tracked = {folder.name for folder in folders if not (folder.parent / "__init__.py").exists()}
    imported = sweep.findings.imported
    return sorted(name for name in tracked & imported.keys() if not redirect.covers(imported[name]))


def _at_the_commit(case: Case, sweep: Sweep, redirect: Redirect) -> Case:
    """A file is loaded by its path, which may be absolute, so the path itself has to move."""
    place, _, function = case.model.rpartition(":")
    if not place.endswith(".py"):
        return case
    file = redirect.moved(names.file_of(place, sweep.folder))
    return case.model_copy(update={"model": f"{file}:{function}"})


def _timed(
    sweep: Sweep, before: Job, after: Job, record: Record, count: int
) -> tuple[Change, Record]:
    batch = {"batch_size": record.batch_size}  # the same on both sides, even if it was `max`
    before, after = (replace(j, case=j.case.model_copy(update=batch)) for j in (before, after))
    try:
        timed = pairing.compare(sweep.server, before, after, sweep.suite.check, count)
    except Failure as loss:
        return Change("latency", "inconclusive", detail=str(loss)), record
    return timed.change, record.model_copy(update={"latency": timed.series})


def against_commit(
    sweep: Sweep, suite_file: Path, root: Path, commit: str, progress: Progress
) -> Result:
    current, outcomes = _by_name(sweep.plan.cases), []
    timed_count = sum(case.is_timed for case in current.values())
    with checkout.exported(root, commit) as redirect:
        outside = _same_code_notices(sweep, redirect)
        notices = list(dict.fromkeys(outside.values()))
        shadowed = _shadowed_packages(sweep, redirect)
        notices += [_NOT_FROM_HERE.format(name) for name in shadowed]
        earlier = _earlier_cases(sweep, suite_file, redirect, notices)
        progress(0, len(current), "")
        for number, (name, case) in enumerate(current.items(), 1):
            # A case that is new to the suite may still have old code to compare with.
            old_case = earlier.get(name, case).model_copy(update={"metrics": case.metrics})
            # Both sides import our models afresh, so that neither has a head start.
            after = replace(sweep.job(_with_metrics(case, timed=False)), fresh_models=True)
            before = replace(
                after,
                case=_with_metrics(_at_the_commit(old_case, sweep, redirect), timed=False),
                folder=redirect.moved(sweep.folder),
                redirect=redirect,
            )
            old, new = (jobs.run(job, sweep.server) for job in (before, after))
            changes = exact.compare(old, new, sweep.suite.check)
            if (case.model in outside or shadowed) and names.split(case.model)[0] == "code":
                changes.append(
                    Change("case", "inconclusive", detail="Both sides ran the same code.")
                )
            if case.is_timed and old.status == new.status == "ok":
                change, new = _timed(sweep, before, after, new, timed_count)
                changes.append(change)
            outcomes.append(Outcome(name, changes, new))
            progress(number, len(current), f"{name}: {outcomes[-1].verdict}")
    vanished = [
        Outcome(n, exact.compare(None, None, sweep.suite.check))
        for n in earlier
        if n not in current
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


def _baseline_sweep(sweep: Sweep) -> Sweep:
    swept = _by_name(sweep.plan.cases).values()
    return replace(
        sweep,
        suite=sweep.suite.model_copy(update={"claims": ()}),
        plan=Plan(cases=tuple(_with_metrics(c, "predicted_memory", timed=True) for c in swept)),
    )


def against_baseline(sweep: Sweep, baseline: store.Run, progress: Progress) -> Result:
    def key(case: Case) -> str:
        # Counts do not depend on the device, so a baseline from a CPU also gates on a GPU.
        return case.model_copy(
            update={"device": ""} if len(sweep.suite.axes()["device"]) == 1 else {}
        ).describe()

    stored = {key(r.case): r for r in baseline.results.values() if r.case.kind != "probe"}
    todo = [sweep.job(case) for case in _baseline_sweep(sweep).plan.cases]
    found = {}
    progress(0, len(todo), "")
    for record in local.execute(todo, lambda job: jobs.run(job, sweep.server), sweep.suite.gpus):
        found[key(record.case)] = record
        progress(len(found), len(todo), record.case.describe())
    outcomes = []
    for name in dict.fromkeys([*(key(job.case) for job in todo), *stored]):
        old, new = stored.get(name), found.get(name)
        changes = exact.compare(old, _as_detailed_as(old, new), sweep.suite.check)
        changes += _advice(old, new, sweep.suite.check.latency) if old and new else []
        outcomes.append(Outcome((new or stored[name]).case.describe(), changes, new))
    return Result(f"the baseline in {baseline.folder}", outcomes, baseline.notices())


def _as_detailed_as(old: Record | None, new: Record | None) -> Record | None:
    """An ordinary run keeps only its outer modules; the inner ones must not look newly added."""
    if old is None or new is None or new.counts is None or "**" in old.case.modules:
        return new
    return new.model_copy(update={"counts": new.counts.keeping(old.case.modules)})


def update_baseline(sweep: Sweep, folder: Path, progress: Progress) -> store.Run:
    """Measure afresh. The old baseline is replaced only once the new one is whole."""
    if not (folder / store.INFO_FILE).exists():
        store.check_unused(folder)
    with store.writing(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch)

        def report(done: int, total: int, latest: Record | None) -> None:
            progress(done, total, latest.case.describe() if latest else "")

        sweeps.run(_baseline_sweep(sweep), draft, progress=report)
        fresh = store.read(draft)
        if all(record.status != "error" for record in fresh.records):
            for name in (store.RECORDS_FILE, store.INFO_FILE):
                (draft / name).replace(folder / name)
            if (folder / "results.csv").exists():  # it was an ordinary run, with a report
                pages.write(store.read(folder))
        return replace(fresh, folder=folder)
