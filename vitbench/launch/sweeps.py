"""A suite becomes a sweep: its names checked, its devices settled, and a launcher started."""

import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from vitbench import store
from vitbench.host import code, nvidia
from vitbench.launch import jobs, slurm
from vitbench.launch.workers import Launcher
from vitbench.schema import device_names
from vitbench.schema.case import Case, Plan
from vitbench.schema.device_names import GPU
from vitbench.schema.errors import Failure, InputError
from vitbench.store import folders, upgrades
from vitbench.store.privacy import Privacy
from vitbench.subject import datasets
from vitbench.suite import planning
from vitbench.suite.keys import Suite
from vitbench.suite.loading import LoadedSuite
from vitbench.worker.requests import Answer, Complete, Findings, Job, Preflight, Request

Executor = Literal["local", "slurm"]
EXPORTS = "exports"
_PREFLIGHT_SECONDS = 600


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

    def digest_of(self, file: str) -> str | None:
        return self.findings.imported.get(file) or code.digest(self.folder / file)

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
