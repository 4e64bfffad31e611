"""Cases are timed in turns, and then each is profiled alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vitbench.launch import in_turns
from vitbench.launch.workers import Launcher
from vitbench.schema.errors import Failure
from vitbench.schema.profile import Profile, merged
from vitbench.schema.record import Record
from vitbench.worker.requests import Job, MeasureProfile, Prepare, WarmUp

# Where page faults fall differs between processes, and one process's calls cannot show that.
_PROCESSES = 4


def trace_file(folder: Path, case_id: str) -> Path:
    return folder / f"trace-{case_id}.json"


def _in_a_fresh_process(job: Job, request: MeasureProfile, launcher: Launcher) -> Profile:
    as_timed = replace(
        job, identity=request.record.identity, input_cycle=request.record.input_cycle
    )
    with launcher.start() as worker:
        worker.ask(Prepare(as_timed), job.timing.timeout_seconds)
        worker.ask(WarmUp(), job.timing.timeout_seconds)
        return worker.ask(request, job.timing.timeout_seconds)


def profiles(todo: Sequence[Job], launcher: Launcher, traces: Path) -> Iterator[Profile | Record]:
    """Yield each job's profile, or else its record, which says what went wrong.

    A lone case gets the device's ceilings. Cases that are compared get intervals.
    """
    events, is_alone = in_turns.execute(todo, (), launcher), len(todo) == 1
    records = {event.case.id: event for event in events if isinstance(event, Record)}
    for job in todo:
        if (record := records[job.case.id]).status != "ok":
            yield record
            continue
        request = MeasureProfile(record, trace_file(traces, job.case.id), with_ceilings=is_alone)
        processes = range(1 if is_alone else _PROCESSES)
        try:
            yield merged([_in_a_fresh_process(job, request, launcher) for _ in processes])
        except Failure as failure:
            yield job.failed(failure, record)
