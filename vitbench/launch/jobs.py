"""A job is one round of one case. Whatever happens to its worker, it gives a record."""

from __future__ import annotations

import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vitbench.launch.workers import ForkServer, WorkerLost, WorkerTimeout
from vitbench.schema import names
from vitbench.schema.record import Case, Record, Status
from vitbench.suite.keys import Timing
from vitbench.worker.redirect import Redirect, forget_our_models

_LIBRARIES = {"timm": "timm", "torchvision": "torchvision", "hf": "transformers.modeling_utils"}


@dataclass(frozen=True)
class Job:
    case: Case
    timing: Timing
    folder: Path
    round: int = 0
    memory_limit: int | None = None
    #: Which GPU of a pool runs a `cuda` case.
    device: str | None = None
    #: The CPU's best rate, if it is known, to skip hopeless cases before they are built.
    cpu_macs_per_second: float | None = None
    log: Path | None = None
    #: For a check: import our models again, and from where.
    fresh_models: bool = False
    redirect: Redirect | None = None

    def enter(self) -> None:
        """The worker calls this before it imports any model."""
        if self.fresh_models:
            forget_our_models()
        if self.redirect:
            self.redirect.activate()

    def failed(self, status: Status, reason: str, so_far: Record | None = None) -> Record:
        record = so_far or Record(case=self.case, round=self.round)
        return record.model_copy(update={"status": status, "reason": reason})


def in_rounds(jobs: Sequence[Job], rounds: int) -> list[Job]:
    """Untimed jobs once, then each round of the timed ones. Several rounds are shuffled."""
    ordered = [job for job in jobs if not job.case.is_timed]
    for number in range(rounds):
        timed = [replace(job, round=number) for job in jobs if job.case.is_timed]
        if rounds > 1:
            random.Random(number).shuffle(timed)
        ordered += timed
    return ordered


def modules_to_preload(cases: Iterable[Case]) -> set[str]:
    """Imports that would otherwise cost every worker a second or more."""
    modules = {
        "torch._dynamo",
        "scipy.special",
        "einops",
        "vitbench_models.layers",
        "vitbench_models.attention",
    }
    for case in cases:
        if library := _LIBRARIES.get(names.split(case.model)[0]):
            modules.add(library)
        if "fvcore" in case.metrics:
            modules.add("fvcore.nn")
    return modules


def run(job: Job, server: ForkServer) -> Record:
    """The worker sends its record after each step, so a crash keeps the steps before it."""
    latest: Record | None = None
    try:
        with server.start("vitbench.worker.session:serve", job, log=job.log) as worker:
            deadline = time.monotonic() + job.timing.timeout_seconds
            while True:
                finished, record = worker.receive(deadline)
                if finished:
                    return record
                latest = record
    except WorkerLost as loss:
        return job.failed("error", str(loss), latest)
    except WorkerTimeout:
        reason = f"Stopped after {job.timing.timeout_seconds:g} s (timing.timeout_seconds)."
        return job.failed("timeout", reason, latest)
