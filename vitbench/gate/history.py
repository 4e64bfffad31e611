"""A suite over a series of commits: each one's exact figures, and the commits where time stepped."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from vitbench.gate import bisection, pairing, sides, snapshots
from vitbench.gate.bisection import Span
from vitbench.gate.checkout import Commit
from vitbench.gate.history_log import Log
from vitbench.gate.provenance import EDITABLE, Proof
from vitbench.gate.sides import ShowProgress, Side
from vitbench.gate.snapshots import Snapshot, WorkingTree
from vitbench.launch.sweeps import Sweep
from vitbench.results import matching, regressions
from vitbench.results.changes import Change
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.record import Record
from vitbench.suite.check_keys import Check
from vitbench.worker.imports import Reads
from vitbench.worker.requests import Job

# A history fails nothing, so it may also guess at a model whose arguments changed its name.
_SAME_MODEL = (matching.by_label, matching.by_recipe, matching.by_name)


class Shift(NamedTuple):
    """What changed after the commit in place `first`, up to that in `last`."""

    first: int
    last: int
    changes: Sequence[Change]


@dataclass(frozen=True)
class Course:
    """One case, with a record for each commit."""

    name: str
    records: Sequence[Record]
    steps: Sequence[Shift]
    #: End to end over the commits that run. Empty if nothing was timed.
    spans: Sequence[Span] = ()
    #: The last commit that runs against the first.
    overall: Span | None = None


@dataclass(frozen=True)
class History:
    commits: Sequence[Commit]
    courses: Sequence[Course]
    notices: Sequence[str] = ()


class _FailedLate(Exception):
    """A commit that could be counted, and failed while it was timed."""

    def __init__(self, place: int, failure: Failure) -> None:
        self.place, self.failure = place, failure


def _running(records: Sequence[Record]) -> list[int]:
    return [place for place, record in enumerate(records) if record.status == "ok"]


def exact_steps(records: Sequence[Record], tolerances: Check) -> Iterator[Shift]:
    """Figures are compared across commits that do not run, so a step there blames them all."""
    previous = None
    for place, record in enumerate(records):
        if record.status != "ok":
            if previous == place - 1:
                yield Shift(previous, place, [regressions.failed_now(record.status, record.reason)])
            continue
        if previous is not None:
            changes = regressions.compare(records[previous], record, tolerances)
            if moved := [c for c in changes if c.verdict != "unchanged" and c.before != c.after]:
                yield Shift(previous, place, moved)
        previous = place


class _Tracer:
    def __init__(
        self,
        sweep: Sweep,
        suite_file: Path,
        root: Path,
        commits: Sequence[Commit],
        log: Log,
        progress: ShowProgress,
    ) -> None:
        self._sweep, self._suite_file, self._tree = sweep, suite_file, WorkingTree(root)
        self._commits, self._log, self._progress = commits, log, progress
        self.cases = {case.describe(): case for case in sides.swept(sweep.plan)}
        self.notices: list[str] = []
        self._done = 0

    def _report(self, text: str) -> None:
        """How many timings a search will take is not known beforehand."""
        self._done += 1
        self._progress(self._done, max(self._done, len(self._commits)), text)

    def _jobs(self, snapshot: Snapshot) -> dict[str, Job]:
        """Today's cases, each as that commit's suite defined it, if it did."""
        sweep, then = self._sweep, {}
        with suppress(InputError):
            if suite := sides.suite_at(snapshot, self._suite_file, sweep):
                earlier, current = sides.swept(sweep.settled(suite)), list(self.cases.values())
                then = matching.earlier_cases(earlier, current, _SAME_MODEL)
        return {
            name: sides.at_the_commit(
                sides.in_the_working_tree(case, sweep, self._tree.root),
                then.get(case.id, case),
                snapshot,
            )
            for name, case in self.cases.items()
        }

    def _prove(self, snapshot: Snapshot, job: Job, reads: Reads) -> None:
        """Or every commit would be the same code, and the history would be flat."""
        proof, lent = Proof(snapshot), sides.data_files(job.case, job.folder).values()
        problems = list(proof.leaks(reads, lent))
        if copies := proof.copies(reads):
            source, file = next(iter(copies.items()))
            problems.append(f"{source} is imported from a copy at {file.parent}. {EDITABLE}")
        problems += proof.stale_builds(reads)
        if problems:
            raise InputError(f"{job.case.label}: {' '.join(problems)}")
        if not proof.own_files(reads):
            self.notices.append(
                f"{job.case.label} read no file of this repository, so no commit's code can change it."
            )

    def _measured(self, snapshot: Snapshot, job: Job) -> Record:
        _, record, reads = sides.measure(job, self._sweep.server)
        if record.status == "ok":
            self._prove(snapshot, job, reads)
            return record
        reason = " ".join([str(record.reason), *Proof(snapshot).lacking_submodules()])
        return record.model_copy(update={"reason": sides.without_scratch(reason, snapshot)})

    def records_at(self, commit: Commit) -> dict[str, Record]:
        """A failure is not kept, since fetching or installing something may mend it."""
        entries = {name: self._log.get(name, commit.id) for name in self.cases}
        records = {name: entry.record for name, entry in entries.items() if entry and entry.record}
        if missing := [name for name in self.cases if name not in records]:
            with snapshots.taken(self._tree, commit.id) as snapshot:
                jobs = self._jobs(snapshot)
                for name in missing:
                    records[name] = self._measured(snapshot, jobs[name])
                    if records[name].status == "ok":
                        self._log.add(name, commit.id, record=records[name])
        self._report(commit.id[:10] + ("" if missing else " (kept from before)"))
        return records

    def _paired(
        self, name: str, records: Sequence[Record], places: tuple[int, int]
    ) -> list[Change]:
        first, last = (self._commits[place].id for place in places)
        count = sum(case.is_timed for case in self.cases.values())
        with snapshots.taken(self._tree, first) as then, snapshots.taken(self._tree, last) as now:
            old, new = (
                Side(self._jobs(snapshot)[name], records[place], Reads({}, frozenset()))
                for snapshot, place in zip((then, now), places, strict=True)
            )
            named, settings = self.cases[name].metrics, self._sweep.suite.check
            try:
                changes, old, new = pairing.compare(
                    self._sweep.server, old, new, named, settings, count
                )
            except pairing.SideFailed as failure:
                raise _FailedLate(places[1] if failure.is_new else places[0], failure) from None
            self._prove(then, old.job, old.reads)
            self._prove(now, new.job, new.reads)
        return changes

    def _span(self, name: str, records: Sequence[Record], first: int, last: int) -> Span:
        """An inconclusive timing is not kept, so that a quieter machine gets another try."""
        ids = self._commits[first].id, self._commits[last].id
        if entry := self._log.get(name, *ids):
            return Span(first, last, entry.changes)
        span = Span(first, last, self._paired(name, records, (first, last)))
        if span.main.verdict != "inconclusive":
            self._log.add(name, *ids, changes=tuple(span.changes))
        self._report(f"time from {ids[0][:10]} to {ids[1][:10]}: {span.main.verdict}")
        return span

    def course(self, name: str, records: list[Record], timed: bool) -> Course:
        settings = self._sweep.suite.check
        time = functools.cache(functools.partial(self._span, name, records))
        while True:
            course = Course(name, records, list(exact_steps(records, settings)))
            if not timed or len(places := _running(records)) < 2:
                return course
            try:
                suspects = [step.last for step in course.steps]
                spans = bisection.spans(places, suspects, time, settings.latency)
                return _with_timings(course, spans, time(places[0], places[-1]))
            except _FailedLate as late:
                failure = {"status": late.failure.status, "reason": late.failure.reason}
                records[late.place] = records[late.place].model_copy(update=failure)


def _with_timings(course: Course, spans: Sequence[Span], overall: Span) -> Course:
    changes = {(step.first, step.last): list(step.changes) for step in course.steps}
    for span in spans:
        if span.moved:
            moved = (c for c in span.changes if c.moved)
            changes.setdefault((span.first, span.last), []).extend(moved)
    steps = [Shift(*places, changes[places]) for places in sorted(changes)]
    return replace(course, steps=steps, spans=spans, overall=overall)


def _needs_a_limit(case: Case, sweep: Sweep) -> bool:
    return case.batch_size == "max" and case.on_host and not sweep.suite.memory_limit


def trace(
    sweep: Sweep,
    suite_file: Path,
    root: Path,
    commits: Sequence[Commit],
    log: Log,
    progress: ShowProgress,
    exact_only: bool = False,
) -> History:
    tracer = _Tracer(sweep, suite_file, root, commits, log, progress)
    if any(_needs_a_limit(case, sweep) for case in tracer.cases.values()):
        raise InputError(
            "With `batch_sizes: max` on a CPU, the batch follows whatever memory is free at the "
            "time. Set `memory_limit`, so that every commit is given the same."
        )
    by_commit = [tracer.records_at(commit) for commit in commits]
    courses = [
        tracer.course(
            name, [records[name] for records in by_commit], case.is_timed and not exact_only
        )
        for name, case in tracer.cases.items()
    ]
    if not any(len(_running(course.records)) > 1 for course in courses):
        reason = next(r.reason for r in reversed(courses[0].records) if r.status != "ok")
        raise InputError(f"No case runs at two of these commits. {courses[0].name}: {reason}")
    return History(commits, courses, list(dict.fromkeys(tracer.notices)))
