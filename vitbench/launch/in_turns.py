"""A run's timed cases: each is set up alone, and then all those of a device are timed in rounds."""

import secrets
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace

from vitbench.host import resources
from vitbench.launch import grouping, jobs, local
from vitbench.launch.seats import WorkerSeats
from vitbench.launch.workers import Launcher
from vitbench.runs import journal
from vitbench.runs.journal import Played, SetUp
from vitbench.schema import device_names
from vitbench.schema.record import Record
from vitbench.schema.rounds import sittings_of
from vitbench.timing import records, rounds
from vitbench.timing.scheduler import Group
from vitbench.worker.requests import Job

Event = Record | journal.Entry
# In a shorter call, fixed costs would pass for a low rate of work.
_SHORTEST_TELLING_CALL_SECONDS = 0.1


class _Lane:
    """The jobs of one device. It goes on from whatever `entries` hold of an earlier attempt."""

    def __init__(
        self, name: str, launcher: Launcher, todo: Sequence[Job], entries: Sequence[journal.Entry]
    ) -> None:
        self._name, self._launcher, self._timing = name, launcher, todo[0].timing
        in_order = sorted(todo, key=lambda job: job.case.pixels)
        self._jobs = {job.case.id: job.placed_on(name) for job in in_order}
        own = [entry for entry in entries if entry.lane == name]
        self._set_up = {e.record.case.id: e for e in own if isinstance(e, SetUp)}
        played = [entry for entry in own if isinstance(entry, Played)]
        self._rounds = [entry.round for entry in played]
        self._group = played[0].group if played else secrets.token_hex(4)
        #: By a case's series, the most MACs a second that it has shown at any size.
        self._rates: dict[str, float] = {}

    def work(self) -> Iterator[Event]:
        for case, job in self._jobs.items():
            if case not in self._set_up:
                yield self._set_up_alone(job)
            if case in self._set_up:
                self._note_rate(self._set_up[case])
        if waiting := [case for case in self._jobs if case in self._set_up]:
            yield from self._time(waiting)

    def _set_up_alone(self, job: Job) -> Record | SetUp:
        """Alone on the device, so that no waiting worker touches its memory or its largest batch."""
        job = replace(job, own_macs_per_second=self._rates.get(job.case.series))
        record, footprint = jobs.measure(job, self._launcher)
        if footprint is None:
            return record
        self._set_up[job.case.id] = SetUp(lane=self._name, record=record, footprint=footprint)
        return self._set_up[job.case.id]

    def _note_rate(self, set_up: SetUp) -> None:
        record, seconds = set_up.record, set_up.footprint.call_seconds
        if record.counts and record.batch_size and seconds > _SHORTEST_TELLING_CALL_SECONDS:
            rate = record.batch_size * record.counts.executed_macs / seconds
            self._rates[record.case.series] = max(rate, self._rates.get(record.case.series, 0))

    def _at_its_batch(self, case: str) -> Job:
        job, record = self._jobs[case], self._set_up[case].record
        settled = job.case.model_copy(update={"batch_size": record.batch_size, "planned_id": case})
        return replace(job, case=settled, identity=record.identity)

    def _grouping(self) -> Callable[[Sequence[str]], Sequence[Group]]:
        """The room is taken once, before our own workers fill it."""
        first = next(iter(self._jobs.values()))
        limit = first.memory_limit if first.case.on_host else None
        room = grouping.host_room(resources.available_bytes(), limit, self._launcher.process_bytes)
        most = grouping.MOST_SEATED if self._timing.turns else 1
        return lambda cases: grouping.groups(
            [(self._jobs[case], self._set_up[case]) for case in cases], room, most
        )

    def _time(self, waiting: list[str]) -> Iterator[Event]:
        with WorkerSeats(self._launcher, {c: self._at_its_batch(c) for c in waiting}) as seats:
            for event in rounds.run(waiting, seats, self._timing, self._grouping(), self._rounds):
                if isinstance(event, rounds.Dropped):
                    case, failure = event
                    waiting.remove(case)
                    yield self._jobs[case].failed(failure, self._set_up[case].record)
                else:
                    self._rounds.append(event)
                    yield Played(lane=self._name, group=self._group, round=event)
        # A kill may have come between two of these records. They must all have one yardstick.
        count = rounds.Schedule.after(self._timing, self._rounds).rounds
        sat = sittings_of(self._rounds)
        finished = [case for case in self._set_up if len(sat.get(case, ())) == count]
        untimed = {case: self._set_up[case].record for case in finished}
        timed = records.timed(untimed, self._rounds, self._group)
        yield from (records.linked(timed[case], timed[finished[0]]) for case in waiting)


def execute(
    planned: Sequence[Job],
    done: set[str],
    entries: Sequence[journal.Entry],
    launcher: Launcher,
    pool: Sequence[int] | None = None,
) -> Generator[Event, None, None]:
    """Yield records, and entries for the journal."""
    # The whole plan is dealt, so that a resumed run gives each GPU the same cases.
    for_any_gpu = [job for job in planned if job.case.takes_any_gpu]
    lanes = grouping.dealt(for_any_gpu, device_names.gpus(pool or [0])) if for_any_gpu else {}
    for job in planned:
        if not job.case.takes_any_gpu:
            lanes.setdefault(job.case.device, []).append(job)
    todo = {lane: [job for job in own if job.case.id not in done] for lane, own in lanes.items()}
    yield from local.on_each_device(
        {lane: deque([own]) for lane, own in todo.items() if own},
        lambda lane, own: _Lane(lane, launcher, own, entries).work(),
        pool,
    )


def run_alone(job: Job, launcher: Launcher) -> Record:
    """Measure one case with no rival beside it, as a Slurm task does."""
    if not job.case.figures_from_turns:
        return jobs.run(job, launcher)
    events = _Lane(job.device or job.case.device, launcher, [job], ()).work()
    (record,) = (event for event in events if isinstance(event, Record))
    return record
