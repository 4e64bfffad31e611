"""A job is one round of one case. Whatever happens to its worker, it gives a record."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

from vitbench.launch.workers import ForkServer
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.worker.requests import Job, Measure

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
        if "fvcore" in case.metrics:
            modules.add("fvcore.nn")
    return modules


def run(job: Job, server: ForkServer) -> Record:
    """A crash keeps whatever the worker had reported before it."""
    worker = None
    try:
        with server.start(job.log) as worker:
            return worker.ask(Measure(job), job.timing.timeout_seconds)
    except Failure as failure:
        return job.failed(failure, worker.so_far if worker else None)
