"""Counting in the caller's own process: `vitbench.count` and the `count` command."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from torch import nn

from vitbench.counting import counts, law_search
from vitbench.counting.laws import Laws
from vitbench.host import resources, systems
from vitbench.schema import names
from vitbench.schema.costs import Counts
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record
from vitbench.schema.spellings import MOST_SIDE
from vitbench.subject.given import source_of
from vitbench.subject.inside.tensors import tensors_in
from vitbench.subject.source import Source
from vitbench.suite.loading import LoadedSuite
from vitbench.worker.requests import Job
from vitbench.worker.session import Session

_CASES_WORTH_A_PROCESS = 6


def count(model: nn.Module | str, resolution: Any, mode: str, args: dict[str, Any]) -> Counts:
    named = isinstance(model, str)
    attention = args.pop("attention", None) if named else None
    # Without a tensor in it, `inputs` is an argument of a named model's constructor.
    examples = not named or any(True for _ in tensors_in(args.get("inputs")))
    inputs = args.pop("inputs", None) if examples else None
    # A user's own constructor may have arguments of these names.
    ours = not isinstance(model, str) or names.split(model)[0] != "code"
    keys = {key: args.pop(key, None) for key in ("head", "checkpointing") if ours}
    source = source_of(model, resolution, args, inputs, mode=mode, attention=attention, **keys)
    return counts.count(source).counts


def _models(loaded: LoadedSuite) -> list[Source]:
    return [Source(case) for case in {case.label: case for case in loaded.plan.cases}.values()]


def records(loaded: LoadedSuite, every_module: bool, fork: bool) -> list[Record]:
    """A record for each case of a suite that uses no device."""
    suite, cases = loaded.suite, loaded.plan.cases
    for source in _models(loaded):
        source.check()
    kept = {"modules": ("**",) if every_module else ()}
    jobs = [
        Job(
            case.model_copy(update=kept),
            suite.timing,
            loaded.folder,
            memory_limit=suite.memory_limit,
        )
        for case in cases
    ]
    lanes = min(resources.cores(), len(jobs) // _CASES_WORTH_A_PROCESS)
    fork = fork and systems.this.forks
    # A fork is safe only while no real operator has run, which fusing and others' code would do.
    if lanes < 2 or not fork or any(case.fuse or case.weights or not case.family for case in cases):
        return list(map(_counted, jobs))
    first = _counted(jobs[0])  # so that torch's late imports happen once
    # multiprocessing's own pool ends its workers with a signal, and hangs if one of them misses it.
    with ProcessPoolExecutor(lanes, multiprocessing.get_context("fork")) as pool:
        return [first, *pool.map(_counted, jobs[1:])]


def _counted(job: Job) -> Record:
    return Session(job).run()


def laws(loaded: LoadedSuite, between: tuple[int, int]) -> Laws:
    if len(loaded.suite.axes()["mode"]) > 1:
        raise InputError("--law takes one --mode at a time.")
    if not 1 <= between[0] < between[1] <= MOST_SIDE:
        raise InputError(f"--between needs a smaller and a larger side, up to {MOST_SIDE}.")
    return law_search.search(_models(loaded), between)
