"""A suite that needs no device, counted in the caller's own process or in forks of it."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from vitbench.counting import law_search
from vitbench.counting.laws import Laws
from vitbench.host import resources, systems
from vitbench.schema.errors import InputError
from vitbench.schema.peak import Alternative, PeakParts
from vitbench.schema.record import Record
from vitbench.schema.spellings import MOST_SIDE
from vitbench.subject.source import Source
from vitbench.suite.loading import LoadedSuite
from vitbench.worker import limits, savings
from vitbench.worker.requests import Job
from vitbench.worker.session import Session

_CASES_WORTH_A_PROCESS = 6
#: A record, and what its predicted peak is made of, if it has one.
WithParts = tuple[Record, PeakParts | None]


def _models(loaded: LoadedSuite) -> list[Source]:
    return [Source(case) for case in {case.label: case for case in loaded.plan.cases}.values()]


def records(loaded: LoadedSuite, every_module: bool, fork: bool) -> list[WithParts]:
    """Return a record for each case of a suite that uses no device."""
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
            is_stored=False,
        )
        for case in cases
    ]
    lanes = min(resources.cores(), len(jobs) // _CASES_WORTH_A_PROCESS)
    fork = fork and systems.this.forks
    # A fork is safe only while no real operator has run, which fusing and others' code would do.
    if lanes < 2 or not fork or any(case.fuse or case.weights or not case.family for case in cases):
        return list(map(_counted, jobs))
    first = _counted(jobs[0])  # so that torch's late imports happen once
    gc.freeze()  # or each fork's first collection would copy every page
    # multiprocessing's own pool ends its workers with a signal, and hangs if one of them misses it.
    with ProcessPoolExecutor(lanes, multiprocessing.get_context("fork")) as pool:
        return [first, *pool.map(_counted, jobs[1:])]


def _counted(job: Job) -> WithParts:
    session = Session(job)
    return session.run(), session.peak_parts


def alternatives(loaded: LoadedSuite, record: Record) -> list[Alternative]:
    job = Job(record.case, loaded.suite.timing, loaded.folder, loaded.suite.memory_limit)
    source = Source(record.case, loaded.folder)
    return list(savings.alternatives(source, record, limits.for_a_prediction(job)))


def laws(loaded: LoadedSuite, between: tuple[int, int]) -> Laws:
    for axis in ("mode", "train_only"):
        if len(loaded.suite.axes()[axis]) > 1:
            raise InputError(f"--law takes one --{axis.replace('_', '-')} at a time.")
    if not 1 <= between[0] < between[1] <= MOST_SIDE:
        raise InputError(f"--between needs a smaller and a larger side, up to {MOST_SIDE}.")
    return law_search.search(_models(loaded), between)
