"""A job is one round of one case. Whatever happens to its worker, it gives a record."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from vitbench.launch.workers import ForkServer, Worker
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.profile import Profile
from vitbench.schema.record import Record
from vitbench.schema.rounds import Taken
from vitbench.schema.turns import Footprint
from vitbench.timing import alone
from vitbench.worker.requests import Finish, Job, Measure, MeasureProfile, TakeTurn, WarmUp

_LIBRARIES = {"timm": "timm", "torchvision": "torchvision", "hf": "transformers.modeling_utils"}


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
        "torch._dynamo",  # optimisers and fake tensors import it
        "vitbench.devices.cpu",
        "vitbench.trackers.static",
        "scipy.special",
        "einops",
        "vitbench_models.layers",
        "vitbench_models.attention",
    }
    for case in cases:
        modules.add(f"vitbench.runtimes.{case.runtime}")
        if library := _LIBRARIES.get(names.split(case.model)[0]):
            modules.add(library)
        if case.family and case.weights == "pretrained":
            modules.add("timm")
        if "fvcore" in case.metrics:
            modules.add("fvcore.nn")
    return modules


def _timed_alone(record: Record, job: Job, worker: Worker) -> Record:
    """In the worker that has just measured it."""

    def take(seconds: float, fewest_calls: int) -> Taken:
        return worker.ask(TakeTurn(seconds, fewest_calls), job.timing.timeout_seconds)

    worker.ask(WarmUp(thorough=True), job.timing.timeout_seconds)
    return alone.timed(record, take, job.timing)


def measure(job: Job, server: ForkServer, timed: bool) -> tuple[Record, Footprint | None]:
    """A crash keeps whatever came before it. Only a case that is fit to time has a footprint."""
    worker, record, seconds = None, None, job.timing.timeout_seconds
    try:
        with server.start(job.log) as worker:
            record = worker.ask(Measure(job), seconds)
            if record.status != "ok" or not job.case.is_timed:
                return record, None
            if timed and job.case.figures_from_turns:
                record = _timed_alone(record, job, worker)
            return worker.ask(Finish(record), seconds)
    except Failure as failure:
        return job.failed(failure, record or (worker.so_far if worker else None)), None


def run(job: Job, server: ForkServer) -> Record:
    return measure(job, server, timed=True)[0]


def profile(job: Job, server: ForkServer, trace_file: Path) -> Profile:
    """Raises Failure if the case cannot be measured."""
    with server.start() as worker:
        record = worker.ask(Measure(job), job.timing.timeout_seconds)
        if record.status != "ok":
            raise Failure(record.status, record.reason or "")
        request = MeasureProfile(_timed_alone(record, job, worker), trace_file)
        return worker.ask(request, job.timing.timeout_seconds)
