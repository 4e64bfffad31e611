"""A sweep's timed cases: each is set up alone, and then timed in turns with its group."""

import secrets
import statistics
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from vitbench.analysis import turn_series
from vitbench.host import resources
from vitbench.launch import grouping, local, rounds
from vitbench.launch.workers import ForkServer
from vitbench.runs import journal
from vitbench.runs.journal import Round, SetUp, Yardstick
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.schema.series import Series, Warmup
from vitbench.schema.telemetry import worst_telemetry
from vitbench.schema.turns import FIGURES
from vitbench.worker.requests import Job, MeasureUntimed

Event = Record | journal.Entry


def takes_turns(case: Case) -> bool:
    return any(word in case.metrics for word in FIGURES.values())


class _Lane:
    """One device. It goes on from whatever `entries` hold of an earlier attempt."""

    def __init__(
        self, name: str, server: ForkServer, jobs: Sequence[Job], entries: Sequence[journal.Entry]
    ) -> None:
        self._name, self._server = name, server
        self._jobs = {job.case.id: job for job in jobs}
        own = [entry for entry in entries if entry.lane == name]
        self._set_up = {e.record.case.id: e for e in own if isinstance(e, SetUp)}
        self._earlier_rounds = [entry for entry in own if isinstance(entry, Round)]
        chosen = [entry.yardstick for entry in own if isinstance(entry, Yardstick)]
        self._yardstick = self._set_up.get(chosen[-1]) if chosen else None

    def _placed(self, case: str) -> Job:
        job = self._jobs[case]
        return replace(job, device=self._name) if job.case.device == "cuda" else job

    def _measure_untimed(self, job: Job) -> Record | SetUp:
        """Alone on the device, so that no waiting worker touches its memory or its largest batch."""
        worker = None
        try:
            with self._server.start(job.log) as worker:
                record, footprint = worker.ask(MeasureUntimed(job), job.timing.timeout_seconds)
        except Failure as failure:
            return job.failed(failure, worker.so_far if worker else None)
        if footprint is None:
            return record
        return SetUp(lane=self._name, record=record, footprint=footprint)

    def work(self, batch: Sequence[Job]) -> Iterator[Event]:
        waiting = []
        for case in (job.case.id for job in batch):
            found = self._set_up.pop(case, None)
            if found is None:
                yield (outcome := self._measure_untimed(self._placed(case)))
                found = outcome if isinstance(outcome, SetUp) else None
            if found:
                waiting.append(found)
        while waiting:
            members, group = self._next_group(waiting)
            waiting = [each for each in waiting if each.record.case.id not in members]
            yield from self._time(members, group)

    def _next_group(self, waiting: Sequence[SetUp]) -> tuple[dict[str, SetUp], rounds.Group]:
        first = self._jobs[waiting[0].record.case.id]
        limit = first.memory_limit if first.case.device == "cpu" else None
        room = grouping.host_room(resources.available_bytes(), resources.cores(), limit)
        begun = [each for each in self._earlier_rounds if first.case.id in each.sittings]
        earlier = [each for each in self._earlier_rounds if begun and each.group == begun[0].group]
        if earlier:
            chosen = [each for each in waiting if each.record.case.id in earlier[0].sittings]
        else:
            chosen = grouping.next_group(waiting, self._yardstick, room)
        members = {each.record.case.id: each for each in chosen}
        guest = self._yardstick.record.case.id if self._yardstick else None
        seated = members | ({guest: self._yardstick} if guest and self._yardstick else {})
        group = rounds.Group(
            self._name,
            earlier[0].group if earlier else secrets.token_hex(4),
            {case: self._at_its_batch(each.record) for case, each in seated.items()},
            None if guest in members else guest,
            by_process=len(seated) > 1 and not grouping.fit_together(list(seated.values()), room),
            rounds=earlier,
            imported={case: each.record.imported or {} for case, each in seated.items()},
        )
        return members, group

    def _at_its_batch(self, record: Record) -> Job:
        job = self._placed(record.case.id)
        return replace(job, case=job.case.model_copy(update={"batch_size": record.batch_size}))

    def _time(self, members: dict[str, SetUp], group: rounds.Group) -> Iterator[Event]:
        for event in rounds.time_group(group, self._server):
            if isinstance(event, Round):
                yield event
                continue
            case, failure = event
            if case in members:
                yield self._jobs[case].failed(failure, members[case].record)
            if self._yardstick and case == self._yardstick.record.case.id:
                self._yardstick = None
        timed = {case: each for case, each in members.items() if case in group.jobs}
        if not timed:
            return
        if self._yardstick is None:
            chosen = _best_yardstick(timed, group)
            self._yardstick = timed[chosen]
            yield Yardstick(lane=self._name, yardstick=chosen)
        series = turn_series.of_group(
            group.name,
            group.turns(),
            {figure: text for each in group.rounds for figure, text in each.methods.items()},
            self._yardstick.record.case.id,
            self._jobs[next(iter(timed))].timing.interval,
        )
        for case, each in timed.items():
            yield _finished(each.record, series[case], group)


def _best_yardstick(cases: dict[str, SetUp], group: rounds.Group) -> str:
    """Among the smaller half, the case that gives the tightest link for its time."""
    margins, turns = group.margins(), group.turns()

    def size(case: str) -> int:
        return cases[case].footprint.host_bytes + cases[case].footprint.device_bytes

    def cost(case: str) -> float:
        return margins[case] ** 2 * statistics.median(turn.elapsed_s for turn in turns[case])

    return min(sorted(cases, key=size)[: (len(cases) + 1) // 2], key=cost)


def _finished(record: Record, series: dict[str, Series], group: rounds.Group) -> Record:
    case = record.case
    sittings = [each.sittings[case.id] for each in group.rounds if case.id in each.sittings]
    turns = [turn for sitting in sittings for turn in sitting.turns]
    asked = {figure: each for figure, each in series.items() if FIGURES[figure] in case.metrics}
    calls = series.get("latency")
    fields: dict[str, Any] = {
        "warmup": Warmup(
            calls=min(sitting.warmup.calls for sitting in sittings),
            steady=all(sitting.warmup.steady for sitting in sittings),
        ),
        "cpu_contended": turn_series.contended(turns) if case.device == "cpu" else None,
        "telemetry": worst_telemetry([record.telemetry, *(each.telemetry for each in sittings)]),
        "missing": record.missing | {k: v for each in sittings for k, v in each.missing.items()},
        "marks": (*record.marks, *(turn_series.unevenness(calls.samples_s) if calls else ())),
    }
    return record.model_copy(update=asked | fields)


def execute(
    planned: Sequence[Job],
    done: set[str],
    entries: Sequence[journal.Entry],
    server: ForkServer,
    pool: Sequence[int] | None = None,
) -> Generator[Event, None, None]:
    """Records, and entries for the journal. The CPU's cases come first, and then the GPUs'."""
    backlogs: dict[str, deque[list[Job]]] = {}
    for device in dict.fromkeys(job.case.device for job in planned):
        jobs = [job for job in planned if job.case.device == device]
        # From the whole plan, so that a resumed run forms the same batches.
        batches = grouping.batches(jobs, len(pool or [0]) if device == "cuda" else 1)
        backlogs[device] = deque([j for j in batch if j.case.id not in done] for batch in batches)
    lanes: dict[str, _Lane] = {}

    def work(lane: str, batch: list[Job]) -> Iterator[Event]:
        if lane not in lanes:
            lanes[lane] = _Lane(lane, server, planned, entries)
        return lanes[lane].work(batch)

    yield from local.side_by_side({"cpu": [backlogs.pop("cpu", deque())]}, work)
    yield from local.side_by_side(local.gpu_lanes(backlogs, pool), work)
