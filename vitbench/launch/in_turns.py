"""A sweep's timed cases: each is set up alone, and then timed in turns with its group."""

import secrets
import statistics
from collections import deque
from collections.abc import Generator, Iterator, Sequence, Set
from dataclasses import replace

from vitbench.analysis.turn_series import GroupFit
from vitbench.host import resources
from vitbench.launch import grouping, jobs, local
from vitbench.launch.seats import WorkerSeats
from vitbench.launch.workers import Launcher
from vitbench.runs import journal
from vitbench.runs.journal import SetUp, Yardstick
from vitbench.schema.record import Record
from vitbench.schema.rounds import Round
from vitbench.timing import likeness, records, scheduler, sweep_rules
from vitbench.timing.scheduler import Group
from vitbench.worker.requests import Job

Event = Record | journal.Entry


class _Lane:
    """One device. It goes on from whatever `entries` hold of an earlier attempt."""

    def __init__(
        self,
        name: str,
        server: Launcher,
        planned: Sequence[Job],
        entries: Sequence[journal.Entry],
        claimed: Set[str],
    ) -> None:
        self._name, self._server, self._claimed = name, server, claimed
        self._jobs = {job.case.id: job for job in planned}
        own = [entry for entry in entries if entry.lane == name]
        self._set_up = {e.record.case.id: e for e in own if isinstance(e, SetUp)}
        self._earlier_rounds = [entry for entry in own if isinstance(entry, Round)]
        chosen = [entry.yardstick for entry in own if isinstance(entry, Yardstick)]
        self._yardstick = self._set_up.get(chosen[-1]) if chosen else None

    def _set_up_alone(self, case: str) -> Record | SetUp:
        """Alone on the device, so that no waiting worker touches its memory or its largest batch."""
        job = self._jobs[case].placed_on(self._name)
        record, footprint = jobs.measure(job, self._server, timed=False)
        return SetUp(lane=self._name, record=record, footprint=footprint) if footprint else record

    def work(self, batch: Sequence[Job]) -> Iterator[Event]:
        waiting = []
        for case in (job.case.id for job in batch):
            found = self._set_up.pop(case, None)
            if found is None:
                yield (outcome := self._set_up_alone(case))
                found = outcome if isinstance(outcome, SetUp) else None
            if found:
                waiting.append(found)
        while waiting:
            members, group, seats = self._next_group(waiting)
            waiting = [each for each in waiting if each.record.case.id not in members]
            yield from self._time(members, group, seats)

    def _next_group(self, waiting: Sequence[SetUp]) -> tuple[dict[str, SetUp], Group, WorkerSeats]:
        first = self._jobs[waiting[0].record.case.id]
        limit = first.memory_limit if first.case.on_host else None
        room = grouping.host_room(
            resources.available_bytes(), resources.cores(), limit, self._server.process_bytes
        )
        begun = [each for each in self._earlier_rounds if first.case.id in each.sittings]
        earlier = [each for each in self._earlier_rounds if begun and each.group == begun[0].group]
        if earlier:
            chosen = [each for each in waiting if each.record.case.id in earlier[0].sittings]
        else:
            chosen = grouping.next_group(waiting, self._yardstick, room)
        members = {each.record.case.id: each for each in chosen}
        guest = self._yardstick.record.case.id if self._yardstick else None
        seated = members | ({guest: self._yardstick} if guest and self._yardstick else {})
        name = earlier[0].group if earlier else secrets.token_hex(4)
        seats = WorkerSeats(
            self._server,
            {case: self._at_its_batch(each.record) for case, each in seated.items()},
            by_process=len(seated) > 1 and not grouping.fit_together(list(seated.values()), room),
        )
        guest = None if guest in members else guest
        return members, Group(list(seated), earlier, name, self._name, guest), seats

    def _at_its_batch(self, record: Record) -> Job:
        job = self._jobs[record.case.id].placed_on(self._name)
        case = job.case.model_copy(update={"batch_size": record.batch_size})
        return replace(job, case=case, identity=record.identity)

    def _time(self, members: dict[str, SetUp], group: Group, seats: WorkerSeats) -> Iterator[Event]:
        timing, guest = seats.jobs[group.cases[0]].timing, self._yardstick
        cases = {each.record.case.id: each.record for each in (*members.values(), guest) if each}
        rule = sweep_rules.of_suite(timing, cases, self._claimed)
        for event in scheduler.run(group, seats, rule, seats.clock):
            if isinstance(event, Round):
                yield event
                continue
            case, failure = event
            if case in members:
                yield self._jobs[case].failed(failure, members[case].record)
            if self._yardstick and case == self._yardstick.record.case.id:
                self._yardstick = None
        timed = {case: each for case, each in members.items() if case in group.cases}
        if not timed:
            return
        fit = GroupFit(group.turns())
        if self._yardstick is None:
            chosen = _best_yardstick(timed, group, fit)
            self._yardstick = timed[chosen]
            yield Yardstick(lane=self._name, yardstick=chosen)
        pairing = sweep_rules.pairing(
            group.name, likeness.makes(cases), self._yardstick.record.case.id
        )
        for case, each in timed.items():
            tight = sweep_rules.is_tight(fit.main[case], timing)
            series = fit.series(case, group.methods, "interval" if tight else "budget", pairing)
            yield records.with_timings(each.record, series, group.sittings(case))


def _best_yardstick(cases: dict[str, SetUp], group: Group, fit: GroupFit) -> str:
    """Among the smaller half, the case that gives the tightest link for its time."""
    turns = group.turns()

    def size(case: str) -> int:
        return cases[case].footprint.host_bytes + cases[case].footprint.device_bytes

    def cost(case: str) -> float:
        return fit.main[case].margin() ** 2 * statistics.median(
            turn.elapsed_s for turn in turns[case]
        )

    return min(sorted(cases, key=size)[: (len(cases) + 1) // 2], key=cost)


def execute(
    planned: Sequence[Job],
    done: set[str],
    entries: Sequence[journal.Entry],
    server: Launcher,
    pool: Sequence[int] | None = None,
    claimed: Set[str] = frozenset(),
) -> Generator[Event, None, None]:
    """Records, and entries for the journal. `claimed` are the cases whose timings a claim needs."""
    backlogs: dict[str, deque[list[Job]]] = {}
    for device in dict.fromkeys(job.case.device for job in planned):
        own = [job for job in planned if job.case.device == device]
        # From the whole plan, so that a resumed run forms the same batches.
        batches = grouping.batches(own, len(pool or [0]) if own[0].case.takes_any_gpu else 1)
        backlogs[device] = deque([j for j in batch if j.case.id not in done] for batch in batches)
    lanes: dict[str, _Lane] = {}

    def work(lane: str, batch: list[Job]) -> Iterator[Event]:
        if lane not in lanes:
            lanes[lane] = _Lane(lane, server, planned, entries, claimed)
        return lanes[lane].work(batch)

    yield from local.on_each_device(backlogs, work, pool)
