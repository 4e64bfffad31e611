"""A suite over a series of commits: each one's exact figures, and the commits where time stepped."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from vitbench.check import bisection, large_files, pairing, regressions, sides, snapshots
from vitbench.check.bisection import Span
from vitbench.check.checkout import Commit
from vitbench.check.history_log import Log
from vitbench.check.provenance import EDITABLE, Proof
from vitbench.check.sides import ShowProgress, Side
from vitbench.check.slowdown_rule import SideFailed
from vitbench.check.snapshots import Snapshot, WorkingTree
from vitbench.launch.sweeps import Sweep
from vitbench.results import builds, matching
from vitbench.results.changes import Change
from vitbench.results.row import Row
from vitbench.schema import words
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.record import Record
from vitbench.suite.check_keys import Check
from vitbench.worker.imports import Reads
from vitbench.worker.requests import Job


class HistoryStep(NamedTuple):
    """What changed after the commit in place `first`, up to that in `last`."""

    first: int
    last: int
    changes: Sequence[Change]


@dataclass(frozen=True)
class CaseHistory:
    """One case, with a row for each commit."""

    name: str
    rows: Sequence[Row]
    steps: Sequence[HistoryStep]
    #: End to end over the commits that run. Empty if nothing was timed.
    spans: Sequence[Span] = ()
    #: The last commit that runs against the first.
    overall: Span | None = None


@dataclass(frozen=True)
class History:
    commits: Sequence[Commit]
    courses: Sequence[CaseHistory]
    notices: Sequence[str] = ()


class _FailedLate(Exception):
    """A commit that could be counted, and failed while it was timed."""

    def __init__(self, place: int, failure: Failure) -> None:
        self.place, self.failure = place, failure


def _running(records: Sequence[Record]) -> list[int]:
    return [place for place, record in enumerate(records) if record.status == "ok"]


def _outside(snapshot: Snapshot, reads: Reads) -> set[Path]:
    return {file for file in reads.everything if not file.is_relative_to(snapshot.copy)}


def _with_todays_definition(record: Record, why: str) -> Record:
    text = f"{why}, so today's arguments were used, and a change in them cannot show"
    return record.but(marks=(*record.marks, Caveat.of("todays_definition", text)))


def edits(records: Sequence[Record]) -> dict[int, str]:
    """Say how the model itself changed, by the place of the first commit that runs with the change."""
    edited = {}
    for first, last in itertools.pairwise(_running(records)):
        before, after = records[first], records[last]
        said = (
            [f"it was {before.name}, and is now {after.name}"] if before.name != after.name else []
        )
        if after.identity and (parts := builds.changed_parts(Row.of(before), Row.of(after))):
            said.append(f"{words.listed(parts)} changed")
        if said:
            edited[last] = "; ".join(said)
    return edited


def exact_steps(records: Sequence[Record], tolerances: Check) -> Iterator[HistoryStep]:
    """Yield each step in an exact figure. A step across commits that do not run blames them all."""
    previous = None
    for place, record in enumerate(records):
        if record.status != "ok":
            if previous == place - 1:
                yield HistoryStep(
                    previous, place, [regressions.failed_now(record.status, record.reason)]
                )
            continue
        if previous is not None:
            changes = regressions.compare(records[previous], record, tolerances)
            if moved := [c for c in changes if c.verdict != "unchanged" and c.before != c.after]:
                yield HistoryStep(previous, place, moved)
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
        self._shown = sweep.privacy()
        self.cases = {self._shown.text(case.describe()): case for case in sides.swept(sweep.plan)}
        self.notices: list[str] = []
        self._done = 0

    def _report(self, text: str) -> None:
        """Show one more step. How many timings a search will take is not known beforehand."""
        self._done += 1
        self._progress(self._done, max(self._done, len(self._commits)), text)

    def _definitions(self, snapshot: Snapshot) -> dict[str, tuple[Case, str]]:
        """Return each case as that commit's suite defined it, or else today's and why that stands."""
        earlier, why = [], "the suite is not there"
        try:
            if suite := sides.suite_at(snapshot, self._suite_file, self._sweep):
                earlier = sides.swept(self._sweep.settled(suite))
                why = "no model of the suite is known to be this one (a `label` would tell)"
        except InputError:
            why = "the suite cannot be read"
        then = matching.as_defined_before(earlier, list(self.cases.values()))
        builders = {case.model for case in earlier}
        return {
            name: (then[case.id], "")
            if case.id in then
            else (case, why if case.args or case.model in builders else "")
            for name, case in self.cases.items()
        }

    def _job(self, name: str, then: Case, snapshot: Snapshot) -> Job:
        today = sides.in_the_working_tree(self.cases[name], self._sweep, self._tree.root)
        return sides.at_the_commit(today, then, snapshot)

    def _prove(self, snapshot: Snapshot, job: Job, reads: Reads) -> None:
        """Raise InputError unless the commit's own code ran.

        Otherwise the history would only look flat.
        """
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
                f"{self._shown.text(job.case.label)} read no file of this repository, so no commit's code can change it."
            )

    def _measured(self, snapshot: Snapshot, job: Job) -> tuple[Record, set[Path]]:
        """Return a job's record, and the files that it read from outside the commit."""
        (_, record, reads), wanting = large_files.measure(job, self._sweep.launcher, snapshot)
        if wanting:
            return record.but(
                status="error", reason=sides.without_scratch(wanting, snapshot)
            ), set()
        if record.status == "ok":
            self._prove(snapshot, job, reads)
            return record, _outside(snapshot, reads)
        reason = " ".join([str(record.reason), *Proof(snapshot).lacking_submodules()])
        return record.model_copy(update={"reason": sides.without_scratch(reason, snapshot)}), set()

    def records_at(self, commit: Commit) -> dict[str, Record]:
        """Return each case's record at a commit.

        A failure is not logged, since fetching or installing something may mend it.
        """
        entries = {name: self._log.get(name, commit.id) for name in self.cases}
        records = {name: entry.record for name, entry in entries.items() if entry and entry.record}
        if missing := [name for name in self.cases if name not in records]:
            with snapshots.taken(self._tree, commit.id) as snapshot:
                definitions = self._definitions(snapshot)
                for name in missing:
                    then, doubt = definitions[name]
                    record, read = self._measured(snapshot, self._job(name, then, snapshot))
                    record = self._shown.of(record)
                    records[name] = _with_todays_definition(record, doubt) if doubt else record
                    if records[name].status == "ok":
                        self._log.add(name, commit.id, read=read, record=records[name])
        self._report(commit.id[:10] + ("" if missing else " (kept from before)"))
        return records

    def _paired(
        self, name: str, records: Sequence[Record], places: tuple[int, int]
    ) -> tuple[list[Change], set[Path]]:
        first, last = (self._commits[place].id for place in places)
        count = sum(case.is_timed for case in self.cases.values())
        with snapshots.taken(self._tree, first) as then, snapshots.taken(self._tree, last) as now:
            jobs = (self._job(name, self._definitions(at)[name][0], at) for at in (then, now))
            old, new = (
                Side(job, records[place], Reads({}, frozenset()))
                for job, place in zip(jobs, places, strict=True)
            )
            for snapshot, side in ((then, old), (now, new)):
                if snapshot.unfetched:  # these copies are new, and lack what the model reads
                    large_files.measure(side.job, self._sweep.launcher, snapshot)
            named, settings = self.cases[name].metrics, self._sweep.suite.check
            try:
                changes, old, new = pairing.compare(self._sweep, old, new, named, settings, count)
            except SideFailed as failure:
                raise _FailedLate(places[1] if failure.is_new else places[0], failure) from None
            self._prove(then, old.job, old.reads)
            self._prove(now, new.job, new.reads)
        return changes, _outside(then, old.reads) | _outside(now, new.reads)

    def _span(self, name: str, records: Sequence[Record], first: int, last: int) -> Span:
        """Time one commit against another.

        An inconclusive timing is not logged, so that a quieter machine gets another try.
        """
        ids = self._commits[first].id, self._commits[last].id
        if entry := self._log.get(name, *ids):
            return Span(first, last, entry.changes)
        changes, read = self._paired(name, records, (first, last))
        span = Span(first, last, changes)
        if span.main.verdict != "inconclusive":
            self._log.add(name, *ids, read=read, changes=tuple(span.changes))
        self._report(f"time from {ids[0][:10]} to {ids[1][:10]}: {span.main.verdict}")
        return span

    def course(self, name: str, records: list[Record], timed: bool) -> CaseHistory:
        settings = self._sweep.suite.check
        time = functools.cache(functools.partial(self._span, name, records))
        while True:
            course = CaseHistory(
                name, list(map(Row.of, records)), list(exact_steps(records, settings))
            )
            if not timed or len(places := _running(records)) < 2:
                return course
            try:
                suspects = sorted({*(step.last for step in course.steps), *edits(records)})
                spans = bisection.spans(places, suspects, time, settings.latency)
                return _with_timings(course, spans, time(places[0], places[-1]))
            except _FailedLate as late:
                failure = {
                    "status": late.failure.status,
                    "reason": self._shown.message(late.failure.reason),
                }
                records[late.place] = records[late.place].model_copy(update=failure)


def _with_timings(course: CaseHistory, spans: Sequence[Span], overall: Span) -> CaseHistory:
    changes = {(step.first, step.last): list(step.changes) for step in course.steps}
    for span in spans:
        if span.moved:
            moved = (c for c in span.changes if c.moved)
            changes.setdefault((span.first, span.last), []).extend(moved)
    steps = [HistoryStep(*places, changes[places]) for places in sorted(changes)]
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
    """Measure each case at each commit, and find where its figures stepped."""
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
    if not any(len(_running(course.rows)) > 1 for course in courses):
        reason = next(r.reason for r in reversed(courses[0].rows) if r.status != "ok")
        raise InputError(f"No case runs at two of these commits. {courses[0].name}: {reason}")
    return History(commits, courses, list(dict.fromkeys(tracer.notices)))
