"""A resumed run whose suite has grown: which records it keeps, and what is left to measure."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

from vitbench import store
from vitbench.schema.case import Case
from vitbench.schema.record import Record
from vitbench.schema.turns import FIGURES
from vitbench.store import journal
from vitbench.store.upgrades import OldRecord
from vitbench.worker.requests import Job


def unlabelled_id(case: Case) -> str:
    return case.model_copy(update={"label": "", "planned_id": None}).id


def left_untimed(set_up: Sequence[Record], known: Collection[str]) -> list[Record]:
    """Return a record for each case that left the suite between its set-up and its timing."""
    untimed = {}
    for record in set_up:
        if (case := record.case).id not in known:
            metrics = tuple(word for word in case.metrics if word not in FIGURES.values())
            untimed[case.id] = record.but(case=case.model_copy(update={"metrics": metrics}))
    return list(untimed.values())


def spoiled_by_growing(stored: store.Run, cases: Sequence[Case]) -> list[Record]:
    """Return the good record of each case that then failed as it was timed again, or added to."""
    last_two: dict[str, list[Record]] = {}
    for record in stored.records:
        if not isinstance(record, OldRecord):
            last_two[record.case.id] = [*last_two.get(record.case.id, [])[-1:], record]
    spoiled = [
        records[0]
        for records in last_two.values()
        if records[0].status == "ok" and records[-1].status in ("error", "timeout", "oom")
    ]
    planned = set(map(unlabelled_id, cases if spoiled else ()))
    return [record for record in spoiled if unlabelled_id(record.case) in planned]


def kept_records(
    stored: store.Run, cases: Sequence[Case], outdated: Collection[str]
) -> dict[str, Record]:
    """Return the stored record for each of these cases that has one, under any label."""
    planned = {case.id for case in cases}
    records = {case: r for case, r in stored.every_result.items() if case not in outdated}
    kept = {case: records[case] for case in stored.results if case in planned and case in records}
    spare: dict[str, list[Record]] = {}
    for case_id, record in records.items():
        if case_id not in kept:
            spare.setdefault(unlabelled_id(record.case), []).append(record)
    for case in cases if spare else ():
        if case.id not in kept and (alike := spare.get(unlabelled_id(case))):
            current = [record for record in alike if record.case.id in stored.results]
            kept[case.id] = (current or alike)[-1]
            alike.remove(kept[case.id])
    return kept


def shares_a_case(stored: store.Run, cases: Sequence[Case]) -> bool:
    return not set(map(unlabelled_id, stored.info.plan.cases)).isdisjoint(map(unlabelled_id, cases))


def relabelled(record: Record, case: Case) -> Record:
    naming = {"label": case.label, "is_labelled": case.is_labelled}
    return record.but(case=record.case.model_copy(update=naming))


def _lacking(record: Record, case: Case) -> set[str]:
    """Return the words of `metrics` that the case needs, and its record was not asked for."""
    had = record.case
    lacking = {*case.metrics} - {*had.metrics}
    if not {*case.modules} <= {*had.modules} or case.kind != had.kind:
        lacking |= {"macs"} | ({"shapes"} & {*case.metrics})
    if case.estimate_for and case.estimate_for != had.estimate_for:
        lacking.add("estimate")
    return lacking


def _adding_to(record: Record, job: Job, words: Collection[str]) -> Job:
    """Return a job for these metrics alone, unless the record has nothing that is worth keeping."""
    case, had = job.case, record.case
    is_whole = record.status == "ok" and had.uses_device and not isinstance(record, OldRecord)
    if not is_whole or had.estimate_for not in (None, case.estimate_for):
        return job
    metrics = tuple(word for word in case.metrics if word in words) or ("macs",)
    part = {"metrics": metrics, "batch_size": record.batch_size, "planned_id": case.id}
    kept, timing = record.but(case=case), job.timing
    if (narrowed := case.model_copy(update=part)).figures_from_turns:
        kept = kept.without_timings()
    if record.timing_group is not None:  # a busy moment must not cost it its time
        timing = timing.model_copy(update={"never_skip_up_to": case.size})
    return replace(job, case=narrowed, timing=timing, kept=kept)


def in_begun_rounds(
    jobs: Sequence[Job], records: Mapping[str, Record], entries: Sequence[journal.Entry]
) -> list[Job]:
    """Return the jobs whose rounds a stop cut short. They end as they began, so that none is lost."""
    begun = journal.begun_groups(entries)
    set_up = {e.record.case.id: e for e in entries if isinstance(e, journal.SetUp)}
    cut_short = []
    for job in jobs:
        entry, record = set_up.get(job.case.id), records.get(job.case.id)
        if entry is None or entry.group not in begun:
            continue
        if record is None or (record.status == "ok" and record.timing_group != entry.group):
            case = job.case.model_copy(update={"metrics": entry.record.case.metrics})
            cut_short.append(replace(job, case=case))
    return cut_short


def still_usable(entries: Sequence[journal.Entry], jobs: Sequence[Job]) -> list[journal.SetUp]:
    """Return the set-ups that are waiting for their first round, and lack nothing."""
    cases, begun = {job.case.id: job.case for job in jobs}, journal.begun_groups(entries)
    return [
        entry
        for entry in entries
        if isinstance(entry, journal.SetUp)
        and entry.group not in begun
        and (case := cases.get(entry.record.case.id))
        and not _lacking(entry.record, case)
    ]


def _to_time_again(
    jobs: Sequence[Job], finished: Mapping[str, Record], gpus: int
) -> dict[str, list[str]]:
    """Return the cases that must share new rounds, each with the metrics that those give."""

    def company(case: Case) -> Hashable:
        # A device's cases share rounds. Of a pool, only rivals are sure to share a device.
        return case.device, case.contest if case.takes_any_gpu and gpus > 1 else None

    timed = [job.case for job in jobs if job.case.figures_from_turns]
    unsettled, groups = set(), dict[Hashable, str]()
    for case in timed:
        record = finished.get(case.id)
        if record is None or _lacking(record, case) & {*FIGURES.values()}:
            unsettled.add(company(case))
        elif (group := record.timing_group) and not record.is_timed_in_another_way:
            place = company(case), record.conditions and record.conditions.gpu_uuid
            if groups.setdefault(place, group) != group:  # one was away while the rest were timed
                unsettled.add(company(case))
    return {
        case.id: [FIGURES[figure] for figure in case.figures_from_turns]
        for case in timed
        if company(case) in unsettled and case.id in finished and finished[case.id].status == "ok"
    }


def left_to_do(jobs: Sequence[Job], finished: Mapping[str, Record], gpus: int | None) -> list[Job]:
    """Return a job for each case that lacks something. With no `gpus`, cases share no rounds."""
    again = {} if gpus is None else _to_time_again(jobs, finished, gpus)
    todo = []
    for job in jobs:
        if (record := finished.get(job.case.id)) is None:
            todo.append(job)
        elif words := _lacking(record, job.case) | {*again.get(job.case.id, ())}:
            if words & {*FIGURES.values()}:  # a case's timings come from the same turns
                words |= {*FIGURES.values()}
            todo.append(_adding_to(record, job, words))
    return todo
