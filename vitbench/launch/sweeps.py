"""A suite becomes a run folder of records."""

import itertools
import re
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from vitbench import store
from vitbench.host import code, nvidia, resources
from vitbench.launch import in_turns, jobs, local, resuming, slurm
from vitbench.launch.workers import Launcher
from vitbench.schema import device_names
from vitbench.schema.case import Case, Plan
from vitbench.schema.device_names import GPU
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.identity import Identity
from vitbench.schema.record import Record
from vitbench.store import files, folders, journal, upgrades
from vitbench.store.privacy import Privacy
from vitbench.subject import datasets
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
_WITH_PATHS = ("model", "args", "weights", "images", "dataset")


@dataclass(frozen=True)
class Sweep:
    """A plan whose names are checked and whose devices are settled, and a launcher to run it."""

    suite: Suite
    folder: Path
    plan: Plan
    findings: Findings
    launcher: Launcher
    executor: Executor
    #: Exported files stay here for as long as the sweep is open.
    exports: Path
    predictions: Path | None = None
    #: Whether its exports outlive its run.
    keeps_files: bool = False
    #: The suite's devices as it gives them, before `auto` is settled.
    asked_devices: tuple[str, ...] = ("auto",)

    def with_files_in(self, folder: Path) -> "Sweep":
        """Keep the sweep's files in a run's folder, where a resumed run and other nodes find them."""
        exports = folders.work(folder, folders.RUN) / EXPORTS
        return replace(self, exports=exports, predictions=folder.resolve() / store.PREDICTIONS)

    def privacy(self, resumed: store.Run | None = None) -> Privacy:
        """Return what rewrites this suite's paths, for a new run or for one that is resumed."""
        todays = Privacy(self.folder, self.suite.stored())
        if resumed is None:
            return todays
        return upgrades.privacy_on_resuming(todays, resumed.info.suite, self.folder)

    def stored_as(self, shown: Privacy) -> "Sweep":
        """Return the sweep with each case under the id that it has in a run's folder."""
        cases = tuple(
            case if (stored := shown.of(case)) is case else _with_id(case, stored.id)
            for case in self.plan.cases
        )
        return replace(self, plan=self.plan.model_copy(update={"cases": cases}))

    def settled(self, loaded: LoadedSuite) -> Plan:
        """Return another suite's plan, with its devices settled for this machine."""
        plan = _completed(self.launcher, loaded).plan
        return planning.placed(plan, _automatic(self.suite, self.findings, self.executor))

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


def _with_id(case: Case, id: str) -> Case:
    return case.model_copy(update={"planned_id": id})


def _asked(launcher: Launcher, request: Request[Answer]) -> Answer:
    try:
        with launcher.start() as worker:
            return worker.ask(request, _PREFLIGHT_SECONDS)
    except Failure as failure:
        raise InputError(f"Importing the suite's models failed. {failure}") from None


def _completed(launcher: Launcher, loaded: LoadedSuite) -> LoadedSuite:
    return loaded if loaded.is_complete else _asked(launcher, Complete(loaded))


def _preflight(launcher: Launcher, loaded: LoadedSuite) -> Findings:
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
    return _asked(launcher, Preflight(list(distinct.values()), loaded.folder))


def _present(suite: Suite, findings: Findings, executor: Executor) -> dict[str, int]:
    return findings.devices | ({GPU: suite.slurm.gpus} if executor == "slurm" else {})


def _automatic(suite: Suite, findings: Findings, executor: Executor) -> Callable[[Case], str]:
    """Return what `auto` means for each case: a GPU if there is one, and the case can run on it."""
    has_gpu = bool(_present(suite, findings, executor)[GPU] or suite.gpus)
    return lambda case: device_names.automatic(
        has_gpu and case.precision != "int8" and case.runtime not in findings.runtimes_without_gpu
    )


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
    """Start a launcher, check the suite's names and devices in a worker, and yield the sweep."""
    if executor == "slurm":
        slurm.check_available()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as exports,
        Launcher({*jobs.modules_to_preload(loaded.plan.cases), *preload}) as launcher,
    ):
        launcher.environment |= datasets.listed_once(Path(exports))
        loaded = _completed(launcher, loaded)
        suite, findings = loaded.suite, _preflight(launcher, loaded)
        if findings.broken_driver:
            launcher.environment |= nvidia.NO_GPUS
        present, asked = _present(suite, findings, executor), suite.axes()["device"]
        usual = device_names.automatic(bool(present[GPU] or suite.gpus))
        devices = dict.fromkeys(usual if name == "auto" else name for name in asked)
        suite = suite.model_copy(update={"device": tuple(devices)})
        _check_devices(suite, present, executor, findings.broken_driver)
        plan = planning.placed(loaded.plan, _automatic(suite, findings, executor))
        planning.check_memory_limit(suite, plan)
        yield Sweep(
            suite,
            loaded.folder,
            plan,
            findings,
            launcher,
            executor,
            Path(exports),
            asked_devices=asked,
        )


def new_folder(name: str) -> Path:
    """Make a folder under results/ that no other command has."""
    stem = re.sub(r"[^\w-]+", "-", name)[:60].strip("-") + f"-{datetime.now():%Y%m%d-%H%M%S}"
    for number in itertools.count(1):
        folder = Path("results", f"{stem}-{number}" if number > 1 else stem)
        folder.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):  # another command began in the same second
            folder.mkdir()
            break
    return folder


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


def check_unchanged(sweep: Sweep, stored: store.Run) -> None:
    """Raise InputError unless the stored run is this sweep's experiment."""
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

    def digest_of(file: str) -> str | None:
        return sweep.findings.imported.get(file) or code.digest(sweep.folder / file)

    set_up = [
        line.record for line in journal.read(stored.folder) if isinstance(line, journal.SetUp)
    ]
    now = shown.of(describe(sweep, 0))
    resuming.check(stored, [*stored.records, *set_up], now, digest_of, rebuild)


def _events(
    sweep: Sweep, folder: Path, done: set[str], entries: Sequence[journal.Entry]
) -> Generator[in_turns.Event, None, None]:
    """Run the cases that are not timed in turns, and then those that are."""
    planned = [sweep.job(case, folder.resolve() / LOG_FILE) for case in sweep.plan.cases]
    todo, pool = [job for job in planned if job.case.id not in done], sweep.suite.gpus
    if sweep.executor == "slurm":
        yield from slurm.execute(todo, sweep.suite.slurm, folders.work(folder, folders.RUN))
        return
    alone = [job for job in todo if not job.case.figures_from_turns]
    yield from local.execute(alone, lambda job: jobs.run(job, sweep.launcher), pool)
    together = [job for job in todo if job.case.figures_from_turns]
    yield from in_turns.execute(together, entries, sweep.launcher, pool)


def _resumed(
    stored: store.Run, now: store.RunInfo, folder: folders.Folder
) -> tuple[store.RunInfo, set[str]]:
    """Return what the run now says of itself, and the ids of the cases that are done."""
    stored = resuming.reopened(stored)
    if not stored.info.finished and resuming.is_of_another_release(stored.info, now):
        (folder.path / journal.FILE).unlink(missing_ok=True)
    for log in (store.RECORDS_FILE, journal.FILE):
        files.mend_log(folder.path / log)
    return resuming.continued(stored.info, now), resuming.finished_cases(stored, now)


def _written_by(sweep: Sweep) -> list[str]:
    scored = (case for case in sweep.plan.cases if "accuracy" in case.metrics)
    predictions = [f"{store.PREDICTIONS}/{case.id}.jsonl" for case in scored]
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
        if stored := store.read(path) if resume and store.is_a_run(path) else None:
            check_unchanged(sweep, stored)
        else:
            store.check_unused(path)
            folder.clear_work(folders.RUN)
        shown, total = sweep.privacy(stored), len(sweep.plan.cases)
        info, done = shown.of(describe(sweep, total)), set[str]()
        sweep = sweep.stored_as(shown)
        with store.writing(path) as writer:
            folder.claim(folders.RUN, _written_by(sweep))
            if stored:
                info, done = _resumed(stored, info, folder)
            writer.describe(info)
            sweep = sweep if sweep.predictions else sweep.with_files_in(path)
            progress, count = progress or (lambda *_: None), len(done)
            progress(count, total, None)
            try:
                with closing(_events(sweep, path, done, journal.read(path))) as events:
                    for event in events:
                        if isinstance(event, Record):
                            writer.append(shown.of(event))
                            count += 1
                            progress(count, total, event)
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
