"""A suite becomes a run folder of records."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from vitbench.host import resources
from vitbench.launch import jobs, local, preflight, slurm
from vitbench.launch.jobs import Job
from vitbench.launch.workers import ForkServer
from vitbench.runs import store
from vitbench.schema.errors import InputError
from vitbench.schema.record import Case, Record
from vitbench.suite import planning
from vitbench.suite.keys import Suite
from vitbench.suite.loading import LoadedSuite

Executor = Literal["local", "slurm"]
#: Called with the records done, the records planned, and the latest record (None at the start).
Progress = Callable[[int, int, Record | None], None]
LOG_FILE = "workers.log"


@dataclass(frozen=True)
class Plan:
    """A suite whose names are checked and whose devices are resolved, and a server to run it."""

    suite: Suite
    folder: Path
    cases: list[Case]
    findings: preflight.Findings
    server: ForkServer
    executor: Executor

    def job(self, case: Case, log: Path | None = None) -> Job:
        return Job(
            case,
            self.suite.timing,
            self.folder,
            memory_limit=self.suite.memory_limit,
            cpu_macs_per_second=self.findings.cpu_macs_per_second
            if self.executor == "local"
            else None,
            log=log,
        )


def _with_devices(suite: Suite, gpus: int, executor: Executor) -> Suite:
    automatic = "cuda" if gpus or suite.gpus else "cpu"
    devices = tuple(dict.fromkeys(automatic if name == "auto" else name for name in suite.device))
    absent = [n for n in devices if n != "cpu" and int(n.partition(":")[2] or 0) >= gpus]
    absent_in_pool = [f"cuda:{index}" for index in suite.gpus or () if index >= gpus]
    if executor == "slurm" and suite.gpus:
        raise InputError("`gpus` numbers this machine's GPUs. With Slurm, use `slurm: {gpus: 1}`.")
    if absent_in_pool or len(absent) == len(devices):
        seen = f"torch sees {gpus} GPUs here" if executor == "local" else f"slurm.gpus is {gpus}"
        raise InputError(f"There is no {(absent_in_pool or absent)[0]}: {seen}. Try --device cpu.")
    return suite.model_copy(update={"device": devices})


@contextmanager
def planned(loaded: LoadedSuite, executor: Executor = "local") -> Iterator[Plan]:
    if executor == "slurm":
        slurm.check_available()
    draft = planning.plan(loaded.suite)
    with ForkServer(jobs.modules_to_preload(draft)) as server:
        findings = preflight.run(server, draft, loaded.folder)
        gpus = loaded.suite.slurm.gpus if executor == "slurm" else len(findings.machine.gpus)
        suite = _with_devices(loaded.suite, gpus, executor)
        yield Plan(suite, loaded.folder, planning.plan(suite), findings, server, executor)


def new_folder(name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", name)[:60].strip("-") + f"-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (Path("results", stem + f"-{n}" * (n > 1)) for n in itertools.count(1))
    return next(folder for folder in candidates if not folder.exists())


def describe(plan: Plan, planned_records: int) -> store.RunInfo:
    return store.RunInfo(
        suite=plan.suite.stored(),
        machine=plan.findings.machine,
        versions=plan.findings.versions,
        git_commit=resources.git_commit(plan.folder),
        sources=plan.findings.digests(),
        executor=plan.executor,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        planned_records=planned_records,
    )


def _check_resumable(stored: store.RunInfo, now: store.RunInfo, folder: Path) -> None:
    def facts(info: store.RunInfo) -> dict[str, object]:
        # Where and for how long tasks are queued may change; what they measure may not.
        suite = Suite.model_validate(info.suite).model_dump(exclude={"slurm", "gpus", "check"})
        machine = info.machine.model_dump() if info.executor == "local" else {}
        return {
            "the executor": info.executor,
            **{f"the machine's {key}": value for key, value in machine.items()},
            **{f"the suite's `{key}`": value for key, value in suite.items()},
            **{f"the version of {key}": info.versions.get(key) for key in stored.versions},
            **{f"the code of {key}": value for key, value in info.sources.items()},
        }

    before, after = facts(stored), facts(now)
    if changed := [key for key in before if before[key] != after.get(key)]:
        raise InputError(
            f"Cannot resume {folder}: {', '.join(changed)} changed since it began. Start a new run."
        )


def run(plan: Plan, folder: Path, resume: bool = False, progress: Progress | None = None) -> None:
    everything = [plan.job(case, folder.resolve() / LOG_FILE) for case in plan.cases]
    todo = jobs.in_rounds(everything, plan.suite.timing.rounds)
    info, total = describe(plan, len(todo)), len(todo)
    with store.writing(folder) as writer:
        if resume and (folder / store.INFO_FILE).exists():
            stored = store.read(folder)
            _check_resumable(stored.info, info, folder)
            writer.close_last_line()
            done = {(record.case.id, record.round) for record in stored.records if not record.retry}
            todo = [job for job in todo if (job.case.id, job.round) not in done]
            info = stored.info.model_copy(update={"finished": False})
        else:
            store.check_unused(folder)
        writer.describe(info)
        if plan.executor == "slurm":
            records = slurm.execute(todo, plan.suite.slurm, folder)
        else:
            records = local.execute(todo, lambda job: jobs.run(job, plan.server), plan.suite.gpus)
        progress = progress or (lambda *_: None)
        progress(total - len(todo), total, None)
        with closing(records):
            for count, record in enumerate(records, total - len(todo) + 1):
                writer.append(record)
                progress(count, total, record)
        writer.describe(info.model_copy(update={"finished": True}))
