"""Runs jobs as Slurm job arrays, through submitit."""

import getpass
import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vitbench.launch import in_turns
from vitbench.launch.workers import Launcher
from vitbench.schema.errors import Failure, InputError, missing_extra
from vitbench.schema.record import Record, Status
from vitbench.store import files, privacy
from vitbench.subject import datasets
from vitbench.suite.keys import Slurm
from vitbench.worker.requests import Job

_POLL_SECONDS = 2.0
# A shared file system can show a task's file some time after the task has left the queue.
_GRACE_SECONDS = 20.0
# A user's own defaults for these commands could hide our tasks from them.
_FILTERS = ("SQUEUE_", "SCANCEL_")
# sbatch lets these win over a script's own options.
_DEFAULTS = {
    "partition": "SBATCH_PARTITION",
    "account": "SBATCH_ACCOUNT",
    "qos": "SBATCH_QOS",
    "constraint": "SBATCH_CONSTRAINT",
    "memory": "SBATCH_MEM_PER_NODE",
    "minutes": "SBATCH_TIMELIMIT",
    "gpus": "SBATCH_GRES",
}


def check_available() -> None:
    try:
        import submitit  # noqa: F401
    except ImportError:
        raise missing_extra("submitit", "slurm") from None
    if shutil.which("sbatch") is None:
        raise InputError("There is no sbatch on this machine. Run from a Slurm login node.")


def _record_file(mailbox: Path, job: Job) -> Path:
    return mailbox / f"{job.case.id}.json"


def _task(job: Job, mailbox: Path) -> None:
    """Measure one case on a node.

    It still gets a worker of its own, so a crash keeps its counts.
    """
    # Slurm ends a task by signalling all its processes, and submitit would have this one live on
    # to blame the case for it. It must die with its worker, and leave the reason to Slurm.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, Launcher() as launcher:
        launcher.environment |= datasets.listed_once(Path(scratch))
        record = in_turns.run_alone(job, launcher)
    if record.status == "error":
        time.sleep(_POLL_SECONDS)  # that signal may reach the worker first
    if record.reason:  # only here is this node's name known
        record = record.but(reason=privacy.without_host(record.reason))
    files.write(_record_file(mailbox, job), record.model_dump_json())


def _slurm(*command: str) -> str | None:
    plain = {name: value for name, value in os.environ.items() if not name.startswith(_FILTERS)}
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", check=False, env=plain
    )
    return None if done.returncode else done.stdout


def _queued() -> set[str] | None:
    """Return the ids of our queued tasks. submitit would ask sacct, which some clusters lack."""
    listing = _slurm(
        "squeue", "--all", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"
    )
    return None if listing is None else set(listing.split())


def _lost(job: Job, task_id: str) -> Record:
    words = (_slurm("scontrol", "--all", "show", "job", task_id) or "").split()
    facts = dict(word.partition("=")[::2] for word in words)
    state = facts.get("JobState", "no longer known to Slurm")
    details = [f"ExitCode {facts['ExitCode']}"] if "ExitCode" in facts else []
    reason = f"Slurm task {task_id} ended without a record: {', '.join([state, *details])}."
    statuses: dict[str, Status] = {"TIMEOUT": "timeout", "OUT_OF_MEMORY": "oom"}
    return job.failed(Failure(statuses.get(state, "error"), reason)).model_copy(
        update={"retry": True}
    )


def _executor(settings: Slurm, mailbox: Path) -> Any:
    import submitit

    executor = submitit.SlurmExecutor(mailbox / "logs", max_num_timeout=0)
    executor.update_parameters(
        job_name="vitbench",
        time=settings.minutes,
        cpus_per_task=settings.cpus,
        array_parallelism=settings.parallel,
        partition=settings.partition,
        account=settings.account,
        qos=settings.qos,
        mem=settings.memory and f"{math.ceil(settings.memory / 2**20)}M",
        # In Slurm 22.05, srun does not take this from sbatch.
        srun_args=[f"--cpus-per-task={settings.cpus}"],
        constraint=settings.constraint,
        gres=f"gpu:{settings.gpus}" if settings.gpus else None,
        # Without submitit's early warning signal, a task has its whole limit and is not requeued.
        additional_parameters={"no-requeue": True, "signal": "URG@0"},
    )
    return executor


@contextmanager
def _without_overridden_defaults(settings: Slurm) -> Iterator[None]:
    stated = (name for key, name in _DEFAULTS.items() if getattr(settings, key))
    hidden = {name: os.environ.pop(name) for name in stated if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _collected(tasks: dict[str, Job], mailbox: Path) -> Iterator[Record]:
    gone_since: dict[str, float] = {}
    while tasks:
        time.sleep(_POLL_SECONDS)
        queued = _queued()
        for task_id, job in list(tasks.items()):
            if (file := _record_file(mailbox, job)).exists():
                yield Record.model_validate_json(file.read_bytes())
                file.unlink()
            elif queued is None or task_id in queued:
                gone_since.pop(task_id, None)
                continue
            elif (
                time.monotonic() - gone_since.setdefault(task_id, time.monotonic()) < _GRACE_SECONDS
            ):
                continue
            else:
                yield _lost(job, task_id)
            del tasks[task_id]


def execute(todo: Sequence[Job], settings: Slurm, work: Path) -> Generator[Record, None, None]:
    """Yield records as their tasks end. Leaving early, for any cause, cancels the rest."""
    from submitit.core.utils import FailedJobError

    mailbox = work / "slurm"
    mailbox.mkdir(parents=True, exist_ok=True)
    waiting = []
    for job in todo:
        if (file := _record_file(mailbox, job)).exists():  # it ended after an earlier run had died
            yield Record.model_validate_json(file.read_bytes())
            file.unlink()
        else:
            waiting.append(job)
    executor = _executor(settings, mailbox)
    for start in range(0, len(waiting), settings.queued):
        array = waiting[start : start + settings.queued]
        try:
            with _without_overridden_defaults(settings):
                submitted = executor.map_array(_task, array, [mailbox] * len(array))
        except FailedJobError as error:
            said = " ".join(str(error).split())
            hint = " Lower `slurm: {queued: N}`, and add --resume." if "MaxSubmit" in said else ""
            raise InputError(f"Slurm refused the jobs: {said}{hint}") from None
        tasks = {task.job_id: job for task, job in zip(submitted, array, strict=True)}
        try:
            yield from _collected(tasks, mailbox)
        finally:
            if tasks:
                _slurm("scancel", *{task_id.partition("_")[0] for task_id in tasks})
