"""A suite becomes a run folder of records."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from vitbench.host import code, nvidia, resources
from vitbench.launch import in_turns, jobs, local, resuming, slurm
from vitbench.launch.workers import Launcher
from vitbench.runs import files, journal, store
from vitbench.schema import device_names
from vitbench.schema.case import Case, Plan
from vitbench.schema.device_names import GPU
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.identity import Identity
from vitbench.schema.record import Record
from vitbench.suite import planning
from vitbench.suite.keys import Suite
from vitbench.suite.loading import LoadedSuite
from vitbench.worker.requests import Answer, Complete, Findings, Job, Preflight, Rebuild, Request

Executor = Literal["local", "slurm"]
#: Called with the records done, the records planned, and the latest record (None at the start).
OnRecord = Callable[[int, int, Record | None], None]
LOG_FILE = "workers.log"
EXPORTS = "exports"
_PREFLIGHT_SECONDS = 600


@dataclass(frozen=True)
class Sweep:
    """A plan whose names are checked and whose devices are settled, and a server to run it."""

    suite: Suite
    folder: Path
    plan: Plan
    findings: Findings
    server: Launcher
    executor: Executor
    #: Exported files stay here for as long as the sweep is open.
    exports: Path
    predictions: Path | None = None
    #: Whether its exports outlive its run.
    keeps_files: bool = False

    def at_home_in(self, folder: Path) -> "Sweep":
        """In a run's folder, a resumed run finds its files, and so do other nodes."""
        home = folder.resolve()
        return replace(self, exports=home / EXPORTS, predictions=home / store.PREDICTIONS)

    def settled(self, loaded: LoadedSuite) -> Plan:
        """Another suite's plan on this machine."""
        return _completed(self.server, loaded).plan

    def job(self, case: Case, log: Path | None = None) -> Job:
        rate = self.findings.cpu_macs_per_second if self.executor == "local" else None
        limit, timing = self.suite.memory_limit, self.suite.timing
        return Job(
            case,
            timing,
            self.folder,
            memory_limit=limit,
            cpu_macs_per_second=rate,
            log=log,
            exports=self.exports,
            predictions=self.predictions,
        )


def _asked(server: Launcher, request: Request[Answer]) -> Answer:
    try:
        with server.start() as worker:
            return worker.ask(request, _PREFLIGHT_SECONDS)
    except Failure as failure:
        raise InputError(f"Importing the suite's models failed. {failure}") from None


def _completed(server: Launcher, loaded: LoadedSuite) -> LoadedSuite:
    return loaded if loaded.is_complete else _asked(server, Complete(loaded))


def _preflight(server: Launcher, loaded: LoadedSuite) -> Findings:
    # A formula's grid has many argument sets, and one that fails is a row, not bad input.
    distinct = {
        (
            case.label,
            case.call and case.call.function,
            case.runtime,
            case.precision,
            case.estimate_for,
            case.dataset if "accuracy" in case.metrics else None,
        ): case
        for case in reversed(loaded.plan.cases)
    }
    return _asked(server, Preflight(list(distinct.values()), loaded.folder))


def _check_devices(
    suite: Suite, present: dict[str, int], executor: Executor, broken_driver: str | None
) -> None:
    def absent(name: str) -> bool:
        return device_names.number(name) >= present[device_names.kind(name)]

    if executor == "slurm" and suite.gpus:
        raise InputError("`gpus` numbers this machine's GPUs. With Slurm, use `slurm: {gpus: 1}`.")
    lacking = list(filter(absent, device_names.gpus(suite.gpus or ())))
    if lacking or all(map(absent, suite.axes()["device"])):
        seen = "torch sees {} GPUs here" if executor == "local" else "slurm.gpus is {}"
        name = (lacking or suite.axes()["device"])[0]
        why = seen.format(present[GPU])
        if broken_driver and executor == "local":
            why = f"torch cannot use the driver ({broken_driver})"
        raise InputError(f"There is no {name}: {why}. Try --device cpu.")


@contextmanager
def opened(
    loaded: LoadedSuite, executor: Executor = "local", preload: Iterable[str] = ()
) -> Iterator[Sweep]:
    if executor == "slurm":
        slurm.check_available()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as exports,
        Launcher({*jobs.modules_to_preload(loaded.plan.cases), *preload}) as server,
    ):
        loaded = _completed(server, loaded)
        suite, findings = loaded.suite, _preflight(server, loaded)
        if findings.broken_driver:
            server.environment |= nvidia.NO_GPUS
        present = findings.devices | ({GPU: suite.slurm.gpus} if executor == "slurm" else {})
        automatic = device_names.automatic(bool(present[GPU] or suite.gpus))
        devices = dict.fromkeys(
            automatic if name == "auto" else name for name in suite.axes()["device"]
        )
        suite = suite.model_copy(update={"device": tuple(devices)})
        _check_devices(suite, present, executor, findings.broken_driver)
        plan = planning.placed(loaded.plan, automatic)
        yield Sweep(suite, loaded.folder, plan, findings, server, executor, Path(exports))


def new_folder(name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", name)[:60].strip("-") + f"-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (Path("results", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
    return next(folder for folder in candidates if not folder.exists())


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


def check_unchanged(sweep: Sweep, folder: Path) -> None:
    """Raise InputError unless the run in `folder` is this sweep's experiment."""

    def rebuild(record: Record, identity: Identity) -> list[str]:
        job = replace(sweep.job(record.case), identity=identity)
        with sweep.server.start(folder.resolve() / LOG_FILE) as worker:
            return worker.ask(Rebuild(job), job.timing.timeout_seconds)

    stored = store.read(folder)
    set_up = [entry.record for entry in journal.read(folder) if isinstance(entry, journal.SetUp)]
    resuming.check(stored, [*stored.records, *set_up], describe(sweep, 0), sweep.folder, rebuild)


def _events(
    sweep: Sweep, folder: Path, done: set[str], entries: Sequence[journal.Entry]
) -> Generator[in_turns.Event, None, None]:
    planned = [sweep.job(case, folder.resolve() / LOG_FILE) for case in sweep.plan.cases]
    todo, pool = [job for job in planned if job.case.id not in done], sweep.suite.gpus
    if sweep.executor == "slurm":
        yield from slurm.execute(todo, sweep.suite.slurm, folder)
        return
    alone = [job for job in todo if not job.case.figures_from_turns]
    yield from local.execute(alone, lambda job: jobs.run(job, sweep.server), pool)
    together = [job for job in todo if job.case.figures_from_turns]
    yield from in_turns.execute(together, entries, sweep.server, pool)


def run(
    sweep: Sweep,
    folder: Path,
    resume: bool = False,
    progress: OnRecord | None = None,
    working: Callable[[journal.Entry], None] | None = None,
) -> None:
    """`working` hears of each step towards a record that is timed in turns."""
    sweep = sweep if sweep.predictions else sweep.at_home_in(folder)
    total = len(sweep.plan.cases)
    info, done, entries = describe(sweep, total), set(), []
    with store.writing(folder) as writer:
        if resume and (folder / store.INFO_FILE).exists():
            check_unchanged(sweep, folder)
            stored = resuming.reopened(store.read(folder))
            done = resuming.finished_cases(stored, info)
            if not stored.info.finished and resuming.is_of_another_release(stored.info, info):
                (folder / journal.FILE).unlink(missing_ok=True)
            entries = journal.read(folder)
            for log in (store.RECORDS_FILE, journal.FILE):
                files.mend_log(folder / log)
            info = resuming.continued(stored.info, info)
        else:
            store.check_unused(folder)
        writer.describe(info)
        progress, count = progress or (lambda *_: None), len(done)
        progress(count, total, None)
        with closing(_events(sweep, folder, done, entries)) as events:
            for event in events:
                if isinstance(event, Record):
                    writer.append(event)
                    count += 1
                    progress(count, total, event)
                else:
                    journal.append(folder, event)
                    if working:
                        working(event)
        writer.describe(info.model_copy(update={"finished": True}))
        (folder / journal.FILE).unlink(missing_ok=True)
        if not sweep.keeps_files:
            shutil.rmtree(sweep.exports, ignore_errors=True)
