"""The check against a stored run."""

import tempfile
from dataclasses import replace
from pathlib import Path

from vitbench.analysis import intervals
from vitbench.gate import exact, pairing, sides
from vitbench.gate.outcomes import Change, Outcome, Result, some_must_run
from vitbench.gate.sides import Progress
from vitbench.launch import jobs, local, sweeps
from vitbench.launch.sweeps import Sweep
from vitbench.report import pages
from vitbench.runs import store
from vitbench.schema.case import Case, Plan
from vitbench.schema.record import Record


def _advice(before: Record, after: Record, threshold: float) -> list[Change]:
    """Timings taken at different times drift apart, so they never gate."""
    old, new = (record.figures.get("latency") for record in (before, after))
    if old is None or new is None:
        return []
    if not exact.same_conditions(before, after):
        detail = "Not compared: the hardware, threads, batch size or torch version differ."
        return [Change("latency", "inconclusive", detail=detail, gates=False)]
    ratio = intervals.ratio(new, old)
    verdict = pairing.judged(ratio, threshold, final=False)
    detail = "Advice only: the stored timing was not paired with this one."
    advice = Change("latency", verdict, old.value, new.value, ratio, detail, gates=False)
    return [exact.doubted(advice, before, after)]


def _baseline_sweep(sweep: Sweep, exact_only: bool) -> Sweep:
    swept = sides.by_name(sweep.plan.cases).values()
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
    sweep: Sweep, baseline: store.Run, progress: Progress, exact_only: bool = False
) -> Result:
    def key(case: Case) -> str:
        # Counts do not depend on the device, so a baseline from a CPU also gates on a GPU.
        return case.model_copy(
            update={"device": ""} if len(sweep.suite.axes()["device"]) == 1 else {}
        ).describe()

    stored = {key(r.case): r for r in baseline.results.values() if r.case.kind != "probe"}
    swept = _baseline_sweep(sweep, exact_only).plan.cases
    todo = [replace(sweep.job(case), fresh_models=True) for case in swept]
    found = {}
    progress(0, len(todo), "")
    for record in local.execute(todo, lambda job: jobs.run(job, sweep.server), sweep.suite.gpus):
        found[key(record.case)] = record
        progress(len(found), len(todo), record.case.describe())
    outcomes = []
    for name in dict.fromkeys([*(key(job.case) for job in todo), *stored]):
        old, new = stored.get(name), found.get(name)
        changes = exact.compare(old, _as_detailed_as(old, new), sweep.suite.check)
        changes = [_on_its_terms(change, baseline, sweep, old, new) for change in changes]
        changes += _advice(old, new, sweep.suite.check.latency) if old and new else []
        outcomes.append(Outcome((new or stored[name]).case.describe(), changes, new))
    return Result(f"the baseline in {baseline.folder}", some_must_run(outcomes), baseline.notices())


def _on_its_terms(
    change: Change, baseline: store.Run, sweep: Sweep, old: Record | None, new: Record | None
) -> Change:
    """What a stored run cannot vouch for."""
    if change.metric == "case" and change.verdict != "regressed":
        if old is None and baseline.notices():
            detail = "The baseline lacks it, and is unfinished or damaged. Run again with --update."
            return Change("case", "not compared", detail=detail)
        if old is not None and old.status == "error":
            return replace(change, detail=f"{change.detail} Run again with --update.")
    if change.metric == "largest_batch" and old and new:
        limit = sweep.suite.memory_limit
        then, now = (record.conditions and record.conditions.hardware for record in (old, new))
        same_gpu = new.case.device != "cpu" and then is not None and then == now
        if limit != baseline.info.suite.get("memory_limit") or not (limit or same_gpu):
            detail = "The two runs may not have had the same memory. Set `memory_limit`."
            return replace(change, verdict="inconclusive", detail=detail)
    return change


def _as_detailed_as(old: Record | None, new: Record | None) -> Record | None:
    """An ordinary run keeps only its outer modules; the inner ones must not look newly added."""
    if old is None or new is None or new.counts is None or "**" in old.case.modules:
        return new
    return new.model_copy(update={"counts": new.counts.keeping(old.case.modules)})


def update_baseline(
    sweep: Sweep, folder: Path, progress: Progress, exact_only: bool = False
) -> store.Run:
    """Measure afresh. The old baseline is replaced only once the new one is whole."""
    if not (folder / store.INFO_FILE).exists():
        store.check_unused(folder)
    with store.writing(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch)

        def report(done: int, total: int, latest: Record | None) -> None:
            progress(done, total, latest.case.describe() if latest else "")

        sweeps.run(_baseline_sweep(sweep, exact_only), draft, progress=report)
        fresh = store.read(draft)
        if all(record.status != "error" for record in fresh.records):
            for name in (store.RECORDS_FILE, store.INFO_FILE):
                (draft / name).replace(folder / name)
            if (folder / "results.csv").exists():  # it was an ordinary run, with a report
                pages.write(store.read(folder))
        return replace(fresh, folder=folder)
