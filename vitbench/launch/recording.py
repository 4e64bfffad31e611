"""A sweep's cases become the records of a run folder, new or resumed."""

import shutil
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from vitbench import store
from vitbench.host import code, resources
from vitbench.launch import growing, in_turns, jobs, local, resuming, slurm
from vitbench.launch.sweeps import EXPORTS, Sweep
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.schema.identity import Identity
from vitbench.schema.record import Record
from vitbench.store import files, folders, journal
from vitbench.worker.requests import Rebuild

#: Called with the records done, the records planned, and the latest record (None at the start).
OnRecord = Callable[[int, int, Record | None], None]
LOG_FILE = "workers.log"
_WITH_PATHS = ("model", "args", "weights", "images", "dataset")


def describe(sweep: Sweep, planned_records: int) -> store.RunInfo:
    return store.RunInfo(
        suite=sweep.suite.stored(),
        plan=sweep.plan,
        machine=sweep.findings.machine,
        versions=sweep.findings.versions,
        git_commit=resources.git_commit(sweep.folder),
        sources={name: code.digest(file) or "" for name, file in sweep.findings.files.items()}
        | sweep.findings.digests,
        executor=sweep.executor,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        planned_records=planned_records,
    )


def _check(
    sweep: Sweep, stored: store.Run, now: store.RunInfo, records: Sequence[Record], may_grow: bool
) -> None:
    shown = sweep.privacy(stored)
    as_typed = {shown.text(case.label): case for case in sweep.plan.cases}
    by_id = {case.id: case for case in sweep.stored_as(shown).plan.cases}

    def rebuild(record: Record, identity: Identity) -> list[str]:
        case = by_id.get(record.case.id) or record.case
        if case is record.case and (typed := as_typed.get(case.label)):  # a candidate of `tune`
            case = case.model_copy(update={key: getattr(typed, key) for key in _WITH_PATHS})
        job = replace(sweep.job(case), identity=identity)
        with sweep.launcher.start() as worker:
            return worker.ask(Rebuild(job), job.timing.timeout_seconds)

    resuming.check(stored, records, now, sweep.digest_of, rebuild, may_grow)


def _set_up_records(stored: store.Run) -> list[Record]:
    return [e.record for e in journal.read(stored.folder) if isinstance(e, journal.SetUp)]


def check_unchanged(sweep: Sweep, stored: store.Run) -> None:
    """Raise InputError unless the stored run is this sweep's experiment."""
    now = sweep.privacy(stored).of(describe(sweep, 0))
    _check(sweep, stored, now, [*_set_up_records(stored), *stored.records], may_grow=False)


class _Inherited(NamedTuple):
    """What today's suite takes over from a stored run."""

    #: With the records in `unwritten`.
    run: store.Run
    #: Of cases that left the suite before they were timed, or that are to be tried again.
    unwritten: Sequence[Record]
    #: By the id of today's case.
    kept: dict[str, Record]


def _inherited(sweep: Sweep, stored: store.Run, now: store.RunInfo) -> _Inherited:
    """Raise InputError unless today's suite is the stored run's, or has grown from it."""
    cases, set_up = {case.id: case for case in now.plan.cases}, _set_up_records(stored)
    unwritten = growing.left_untimed(set_up, {*stored.every_result, *cases})
    unwritten += growing.spoiled_by_growing(stored, now.plan.cases)
    whole = replace(stored, records=[*stored.records, *unwritten])
    outdated = resuming.outdated_failures(whole, now, sweep.digest_of)
    kept = growing.kept_records(whole, now.plan.cases, outdated)
    begun = [growing.relabelled(record, cases[case]) for case, record in kept.items()]
    begun += [record for record in set_up if record.case.id in cases]
    _check(sweep, stored, now, begun, may_grow=True)
    if stored.tuned or not growing.shares_a_case(stored, now.plan.cases):
        raise InputError(
            f"Cannot resume {stored.folder}: its suite was another one. Start a new run."
        )
    resuming.check_scores_keep_their_models(stored, now)
    return _Inherited(whole, unwritten, kept)


def _events(sweep: Sweep, folder: Path, done: set[str]) -> Generator[in_turns.Event, None, None]:
    """End any rounds that were begun. Then run the cases that take no turns, and those that do."""
    planned = [sweep.job(case, folder.resolve() / LOG_FILE) for case in sweep.plan.cases]
    entries, pool, records = journal.read(folder), sweep.suite.gpus, store.read(folder).results
    finished = {case: records[case] for case in done}
    if sweep.executor == "slurm":
        todo = growing.left_to_do(planned, finished, gpus=None)
        yield from slurm.execute(todo, sweep.suite.slurm, folders.work(folder, folders.RUN))
        return
    if begun := growing.in_begun_rounds(planned, finished, entries):
        yield from in_turns.execute(begun, entries, sweep.launcher, pool)
        records = store.read(folder).results
        finished |= {job.case.id: records[job.case.id] for job in begun}
    todo = growing.left_to_do(planned, finished, len(pool or [0]))
    alone = [job for job in todo if not job.case.figures_from_turns]
    yield from local.execute(alone, lambda job: jobs.run(job, sweep.launcher), pool)
    together = [job for job in todo if job.case.figures_from_turns]
    set_up = growing.still_usable(entries, planned)
    yield from in_turns.execute(together, set_up, sweep.launcher, pool)


def _predictions(case_id: str) -> str:
    return f"{store.PREDICTIONS}/{case_id}.jsonl"


def _carry_over(record: Record, case: Case, folder: folders.Folder, writer: store.Writer) -> None:
    """Store a record and its predictions again, for a case that has been renamed."""
    if (earlier := folder.path / _predictions(record.case.id)).exists():
        folder.claim(folders.RUN, [_predictions(case.id)])
        with files.replacing(folder.path / _predictions(case.id)) as draft:
            shutil.copyfile(earlier, draft)
    writer.append(growing.relabelled(record, case))


def _resumed(
    inherited: _Inherited, now: store.RunInfo, folder: folders.Folder, writer: store.Writer
) -> tuple[store.RunInfo, set[str]]:
    """Make the stored run that of today's suite. Return its description, and the cases that are done."""
    stored, unwritten, kept = inherited
    stored = resuming.reopened(stored, now, kept)
    if not stored.info.finished and resuming.is_of_another_release(stored.info, now):
        (folder.path / journal.FILE).unlink(missing_ok=True)
    for log in (store.RECORDS_FILE, journal.FILE):
        files.mend_log(folder.path / log)
    info = resuming.continued(stored, now)
    # Half a scoring has no record to say of which weights it was, should its case come back.
    dropped = {case.id for case in stored.info.plan.cases} - {case.id for case in now.plan.cases}
    folder.remove(folders.RUN, map(_predictions, dropped - stored.every_result.keys()))
    for record in unwritten:
        writer.append(record)
    writer.describe(info)
    for case in now.plan.cases:
        if case.id in kept and kept[case.id].case.id != case.id:
            _carry_over(kept[case.id], case, folder, writer)
    return info, resuming.finished_cases(stored.info, now, kept)


def _written_by(sweep: Sweep) -> list[str]:
    scored = (case for case in sweep.plan.cases if "accuracy" in case.metrics)
    predictions = [_predictions(case.id) for case in scored]
    return [journal.FILE, LOG_FILE, *([] if sweep.predictions else predictions)]


def keep_exports(exports: Path, folder: folders.Folder) -> None:
    if exports.exists():
        with folder.replacing(EXPORTS, whole=False) as draft:
            exports.rename(draft / EXPORTS)


def _tidy(sweep: Sweep, folder: folders.Folder) -> None:
    folder.remove(folders.RUN, [journal.FILE])
    if sweep.keeps_files:
        keep_exports(sweep.exports, folder)
    # Slurm's logs say what became of a task that was lost.
    if sweep.executor == "local" or not any(
        r.retry for r in store.read(folder.path).results.values()
    ):
        folder.clear_work(folders.RUN)


def run(
    sweep: Sweep,
    path: Path,
    resume: bool = False,
    progress: OnRecord | None = None,
    working: Callable[[journal.Entry], None] | None = None,
) -> None:
    """Measure each case that is not done, and append its record to the run in `path`.

    `working` hears of each step towards a record that is timed in turns.
    """
    with folders.opened(path, "run") as folder:
        stored = store.read(path) if resume and store.is_a_run(path) else None
        if not stored:
            store.check_unused(path)
            folder.clear_work(folders.RUN)
        shown, total = sweep.privacy(stored), len(sweep.plan.cases)
        info, done = shown.of(describe(sweep, total)), set[str]()
        inherited = stored and _inherited(sweep, stored, info)
        sweep = sweep.stored_as(shown)
        with store.writing(path) as writer:
            folder.claim(folders.RUN, _written_by(sweep))
            if inherited:
                info, done = _resumed(inherited, info, folder, writer)
            else:
                writer.describe(info)
            sweep = sweep if sweep.predictions else sweep.with_files_in(path)
            progress, recorded = progress or (lambda *_: None), set(done)
            progress(len(recorded), total, None)
            try:
                with closing(_events(sweep, path, done)) as events:
                    for event in events:
                        if isinstance(event, Record):
                            writer.append(record := shown.of(event))
                            recorded.add(record.case.id)
                            progress(len(recorded), total, event)
                            continue
                        journal.append(
                            path, shown.of(event) if isinstance(event, journal.SetUp) else event
                        )
                        if working:
                            working(event)
            finally:
                with suppress(OSError):  # there is none, or the disk is full
                    shown.clean_log(path / LOG_FILE)
            writer.describe(info.model_copy(update={"finished": True}))
        _tidy(sweep, folder)
