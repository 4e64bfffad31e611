"""A run's timed cases: each is set up alone, and then all those of a device are timed in rounds."""

import secrets
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vitbench.host import resources
from vitbench.launch import grouping, jobs, local
from vitbench.launch.seats import WorkerSeats
from vitbench.launch.workers import Launcher
from vitbench.schema import device_names
from vitbench.schema.case import Case
from vitbench.schema.record import Record
from vitbench.schema.rounds import sittings_of
from vitbench.store import journal
from vitbench.store.journal import Played, SetUp
from vitbench.timing import ratios, records, rounds
from vitbench.timing.scheduler import Group
from vitbench.worker.requests import Job

Event = Record | journal.Entry
# In a shorter call, fixed costs would pass for a low rate of work.
_SHORTEST_TELLING_CALL_SECONDS = 0.1


class _Cohort(NamedTuple):
    """Jobs that are timed in the same rounds, on the device called `lane`."""

    lane: str
    group: str
    todo: list[Job]


class _Lane:
    """The timing of one cohort. It goes on from whatever `entries` hold of an earlier attempt."""

    def __init__(
        self,
        cohort: _Cohort,
        launcher: Launcher,
        entries: Sequence[journal.Entry] = (),
        side_by_side: int = 1,
    ) -> None:
        self._name, self._group, todo = cohort
        self._launcher, self._timing, self._side_by_side = launcher, todo[0].timing, side_by_side
        in_order = sorted(todo, key=lambda job: job.case.pixels)
        self._jobs = {job.case.id: job.placed_on(self._name) for job in in_order}
        members = [entry for entry in entries if entry.group == self._group]
        self._set_up = {e.record.case.id: e for e in members if isinstance(e, SetUp)}
        self._rounds = [entry.round for entry in members if isinstance(entry, Played)]
        #: By a case's series, the MACs and the seconds of a call at each size so far.
        self._calls: dict[str, list[tuple[int, float]]] = {}

    def work(self) -> Iterator[Event]:
        """Set up each case alone, and then time them all in rounds."""
        for case, job in self._jobs.items():
            if case not in self._set_up:
                yield self._set_up_alone(job)
            if case in self._set_up:
                self._note_call(self._set_up[case])
        if waiting := [case for case in self._jobs if case in self._set_up]:
            yield from self._time(waiting)

    def _set_up_alone(self, job: Job) -> Record | SetUp:
        """Measure all but a case's time, with no other worker on the device to take its memory."""
        job = replace(job, own_macs_per_second=self._best_rate(job.case))
        record, footprint = jobs.measure(job, self._launcher)
        if footprint is None:
            return record
        self._set_up[job.case.id] = SetUp(
            lane=self._name, group=self._group, record=record, footprint=footprint
        )
        return self._set_up[job.case.id]

    def _note_call(self, set_up: SetUp) -> None:
        record, seconds = set_up.record, set_up.footprint.call_seconds
        if record.counts and record.images_a_call and seconds:
            macs = record.images_a_call * record.counts.executed_macs
            self._calls.setdefault(record.case.series, []).append((macs, seconds))

    def _best_rate(self, case: Case) -> float | None:
        """Return the most MACs a second that its smaller sizes give reason to expect."""
        calls = self._calls.get(case.series, [])
        if not (telling := sum(seconds > _SHORTEST_TELLING_CALL_SECONDS for _, seconds in calls)):
            return None
        best = max(macs / seconds for macs, seconds in calls)
        return best if telling > 1 else 2 * best  # one call alone may have been disturbed

    def _at_its_batch(self, case: str) -> Job:
        job, record = self._jobs[case], self._set_up[case].record
        settled = job.case.model_copy(update={"batch_size": record.batch_size, "planned_id": case})
        return replace(
            job, case=settled, identity=record.identity, input_cycle=record.input_cycle, kept=None
        )

    def _grouping(self) -> Callable[[Sequence[str]], Sequence[Group]]:
        """Return what packs cases into groups.

        Free memory is read once, before our workers fill it.
        """
        first = next(iter(self._jobs.values()))
        limit = first.memory_limit if first.case.on_host else None
        room = grouping.host_room(
            resources.available_bytes() // self._side_by_side, limit, self._launcher.process_bytes
        )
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
                    yield Played(group=self._group, round=event)
        # A kill may have come between two of these records. They must all have one yardstick.
        count = rounds.Schedule.after(self._timing, self._rounds).rounds
        sat = sittings_of(self._rounds)
        finished = [
            case for case in self._set_up if case in waiting or len(sat.get(case, ())) == count
        ]
        untimed = {case: self._set_up[case].record for case in finished}
        timed = records.timed(untimed, self._rounds, self._group)
        yield from (ratios.linked(timed[case], timed[finished[0]]) for case in waiting)


def _cohorts(
    todo: Sequence[Job], entries: Sequence[journal.Entry], pool: Sequence[int] | None
) -> list[_Cohort]:
    """Divide jobs into cohorts.

    A case that is set up stays where it is, if that device is still ours. No other may join a group
    whose rounds have begun, since it would not have shared them.
    """
    for_any_gpu = [job for job in todo if job.case.takes_any_gpu]
    lanes = (
        grouping.share_among_gpus(for_any_gpu, device_names.gpus(pool or [0]))
        if for_any_gpu
        else {}
    )
    for job in todo:
        if not job.case.takes_any_gpu:
            lanes.setdefault(job.case.device, []).append(job)
    set_up = {e.record.case.id: e for e in entries if isinstance(e, SetUp) and e.lane in lanes}
    begun = journal.begun_groups(entries)
    still_open = {entry.lane: entry.group for entry in set_up.values() if entry.group not in begun}
    members: dict[tuple[str, str], list[Job]] = {}
    for lane, lane_members in lanes.items():
        newcomers = lane, still_open.get(lane) or secrets.token_hex(4)
        for job in lane_members:
            entry = set_up.get(job.case.id)
            members.setdefault((entry.lane, entry.group) if entry else newcomers, []).append(job)
    return [_Cohort(lane, group, cases) for (lane, group), cases in members.items()]


def execute(
    todo: Sequence[Job],
    entries: Sequence[journal.Entry],
    launcher: Launcher,
    pool: Sequence[int] | None = None,
) -> Generator[Event, None, None]:
    """Time the jobs in turns. Yield their records, and entries for the journal on the way."""
    backlogs: dict[str, deque[_Cohort]] = {}
    for cohort in _cohorts(todo, entries, pool):
        backlogs.setdefault(cohort.lane, deque()).append(cohort)
    gpus = len(backlogs.keys() - {device_names.HOST})

    def work(lane: str, cohort: _Cohort) -> Iterator[Event]:
        return _Lane(cohort, launcher, entries, 1 if lane == device_names.HOST else gpus).work()

    yield from local.on_each_device(backlogs, work, pool)


def run_alone(job: Job, launcher: Launcher) -> Record:
    """Measure one case with no rival beside it, as a Slurm task does."""
    if not job.case.figures_from_turns:
        return jobs.run(job, launcher)
    events = _Lane(_Cohort(job.device or job.case.device, "", [job]), launcher).work()
    (record,) = (event for event in events if isinstance(event, Record))
    return record
