"""The check against a stored run."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from vitbench import store
from vitbench.check import reference, regressions, sides
from vitbench.check.outcomes import Outcome, Result, some_must_run
from vitbench.check.sides import ShowProgress
from vitbench.launch import jobs, local, recording
from vitbench.launch.sweeps import Sweep
from vitbench.report import pages
from vitbench.results import matching
from vitbench.results.changes import REGRESSIONS, Change
from vitbench.schema.case import Plan
from vitbench.schema.record import Record
from vitbench.store import folders

_HOW_TO_ACCEPT = (
    "If this is intended, run again with --update and commit the folder. "
    "check.accept counts only against a commit."
)


def _baseline_sweep(sweep: Sweep, exact_only: bool) -> Sweep:
    swept = sides.swept(sweep.plan)
    return replace(
        sweep,
        suite=sweep.suite.model_copy(update={"claims": ()}),
        plan=Plan(
            cases=tuple(
                sides.with_metrics(c, "predicted_memory", timed=not exact_only) for c in swept
            )
        ),
    )


def against_baseline(
    sweep: Sweep, baseline: store.Run, progress: ShowProgress, exact_only: bool = False
) -> Result:
    """Measure the suite's cases, and compare each with its record in a stored run."""
    shown, planned = sweep.privacy(baseline), _baseline_sweep(sweep, exact_only).plan.cases
    stored = {id: record for id, record in baseline.results.items() if record.case.kind != "probe"}
    swept = list(map(shown.of, planned))
    todo = [replace(sweep.job(case), fresh_models=True) for case in planned]
    measured = {}
    progress(0, len(todo), "")
    for record in local.execute(todo, lambda job: jobs.run(job, sweep.launcher), sweep.suite.gpus):
        record = shown.of(record)
        measured[record.case.id] = record
        progress(len(measured), len(todo), record.case.describe())
    # Counts do not depend on the device, so a baseline from a CPU also gates on a GPU.
    ignoring = ["device"] if len(sweep.suite.axes()["device"]) == 1 else []
    earlier = matching.earlier_cases([r.case for r in stored.values()], swept, ignoring=ignoring)
    outcomes = []
    for case in swept:
        old, new = stored[earlier[case.id].id] if case.id in earlier else None, measured[case.id]
        changes = regressions.compare(old, _as_detailed_as(old, new), sweep.suite.check)
        changes = [_downgrade_unverifiable(change, baseline, sweep, old, new) for change in changes]
        changes += regressions.stored_timing(old, new, sweep.suite.check.latency) if old else []
        outcomes.append(Outcome(case, changes, new, old))
    outcomes = reference.with_drops(outcomes, sweep.suite.reference, sweep.suite.check.top1)
    kept = {case.id for case in earlier.values()}
    outcomes += [
        Outcome(r.case, [regressions.VANISHED]) for id, r in stored.items() if id not in kept
    ]
    result = Result(
        f"the baseline in {baseline.folder}", some_must_run(outcomes), baseline.notices()
    )
    if result.verdict in REGRESSIONS:
        return replace(result, notices=[*result.notices, _HOW_TO_ACCEPT])
    return result


def _downgrade_unverifiable(
    change: Change, baseline: store.Run, sweep: Sweep, old: Record | None, new: Record
) -> Change:
    """Return the change with a weaker verdict, or with advice, where a stored run cannot vouch for it."""
    if change.metric == "case" and change.verdict != "regressed":
        if old is None and baseline.notices():
            detail = "The baseline lacks it, and is unfinished or damaged. Run again with --update."
            return Change("case", "not compared", detail=detail)
        if old is not None and old.status == "error":
            return replace(change, detail=f"{change.detail} Run again with --update.")
    if change.metric == "largest_batch" and old:
        limit = sweep.suite.memory_limit
        then, now = (record.conditions and record.conditions.hardware for record in (old, new))
        same_gpu = not new.case.on_host and then is not None and then == now
        if limit != baseline.info.suite.get("memory_limit") or not (limit or same_gpu):
            detail = "The two runs may not have had the same memory. Set `memory_limit`."
            return replace(change, verdict="inconclusive", detail=detail)
    return change


def _as_detailed_as(old: Record | None, new: Record) -> Record:
    """Return `new` with only the modules that `old` kept, so that inner ones do not look newly added."""
    if old is None or new.counts is None or "**" in old.case.modules:
        return new
    return new.model_copy(update={"counts": new.counts.keeping(old.case.modules)})


def update_baseline(
    sweep: Sweep, path: Path, progress: ShowProgress, exact_only: bool = False
) -> store.Run:
    """Measure afresh. The old baseline is replaced only once the new one is whole."""
    if not store.is_a_run(path):
        store.check_unused(path)

    def report(done: int, total: int, latest: Record | None) -> None:
        progress(done, total, latest.case.describe() if latest else "")

    with folders.opened(path, "run") as folder:
        folder.claim(folders.RUN, stored := [store.INFO_FILE, store.RECORDS_FILE])
        scratch = Path(tempfile.mkdtemp(dir=sweep.exports))  # which goes when the sweep is closed
        recording.run(_baseline_sweep(sweep, exact_only), scratch, progress=report)
        fresh = store.read(scratch)
        if all(record.status != "error" for record in fresh.records):
            with folder.replacing(folders.RUN) as draft:
                for name in stored:
                    shutil.copyfile(scratch / name, draft / name)
            if folder.has(folders.REPORT):
                pages.write(store.read(path))
        return replace(fresh, folder=path)
