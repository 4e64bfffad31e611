"""The check against another commit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vitbench.check import (
    large_files,
    pairing,
    reference,
    regressions,
    sides,
    snapshots,
    tolerances,
)
from vitbench.check.outcomes import Outcome, Result, some_must_run
from vitbench.check.provenance import EDITABLE, Proof, named
from vitbench.check.sides import ShowProgress, Side
from vitbench.check.slowdown_rule import SideFailed
from vitbench.check.snapshots import Snapshot, WorkingTree
from vitbench.launch import jobs
from vitbench.launch.sweeps import Sweep
from vitbench.launch.workers import Launcher
from vitbench.results import matching
from vitbench.results.changes import Change
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.suite.loading import LoadedSuite
from vitbench.worker.imports import is_installed
from vitbench.worker.redirect import Redirect
from vitbench.worker.requests import Job

_ITS_OWN_WEIGHTS = "git ignores its weights, so it was given today's. Commit them, or use Git LFS."


class _Comparison:
    """The working tree and one commit, case by case."""

    def __init__(self, sweep: Sweep, snapshot: Snapshot, exact_only: bool) -> None:
        self._sweep, self._snapshot, self._proof = sweep, snapshot, Proof(snapshot)
        self._exact_only = exact_only
        self.current = sides.swept(sweep.plan)
        #: The cases of the suite as it was. Where there was none, today's run on the old code.
        self.earlier: list[Case] | None = None
        #: Each of today's cases as that suite had it, by its id.
        self._as_it_was: dict[str, Case] = {}
        self.settings = sweep.suite.check.model_copy(update={"accept": ()})
        self.notices: list[str] = []

    def read_earlier_suite(self, suite_file: Path, flags: Mapping[str, Any]) -> list[Outcome]:
        """Read the suite as the commit has it.

        Return an outcome only if it is there and cannot be read.
        """
        now = self._sweep.suite
        try:
            then = sides.suite_at(self._snapshot, suite_file, self._sweep, flags)
            if then and not then.is_complete:  # its models are built, to learn their own sizes
                for case in then.plan.cases:
                    large_files.fetch_named(self._snapshot, case, then.folder)
            self.earlier = sides.swept(self._sweep.settled(then)) if then else None
        except InputError as error:
            detail = f"At that commit it cannot be read, so vanished cases go unnoticed. {error}"
            detail = sides.without_scratch(detail, self._snapshot)
            return [Outcome("the suite", [Change("case", "inconclusive", detail=detail)])]
        self._as_it_was = matching.earlier_cases(self.earlier or (), self.current)
        if then:
            self.settings, self.notices = tolerances.stricter(then.suite.check, now.check)
        elif now.check.accept:
            self.notices.append("check.accept counts only against a commit that has this suite.")
        return []

    def _gated(self, case: Case, old_case: Case) -> Case:
        """Return the case with the metrics of both suites, since dropping one loosens the check."""
        dropped = [m for m in old_case.metrics if m not in case.metrics]
        if dropped and not self._exact_only:
            self.notices.append(
                f"This change drops {', '.join(dropped)}, which gates until it is merged."
            )
        target = case.estimate_for or old_case.estimate_for
        case = case.model_copy(
            update={
                "metrics": (*case.metrics, *dropped),
                "estimate_for": target,
                "dataset": case.dataset or old_case.dataset,
            }
        )
        return sides.untimed(case) if self._exact_only else case

    def _base_failed(self, case: Case, old: Side) -> Change:
        """Judge a case that fails at the commit: it is new if the commit lacks it, and else not compared."""
        looked_up = sides.look_up(old.job, self._sweep.launcher)
        lacking = list(self._proof.lacking_submodules())
        # Only a suite that the commit has can show that the case is new, and not just failing.
        is_added = self.earlier is not None and case.id not in self._as_it_was
        if looked_up.state == "absent":
            is_new = self.earlier is None or is_added
        else:
            is_new = is_added and looked_up.state != "broken" and not lacking
        if is_new:
            reason = looked_up.reason if looked_up.state == "absent" else old.record.reason
            return Change("case", "new", detail=f"At that commit: {reason}")
        return self._not_compared(old.record.reason, lacking)

    def _may_lack_its_weights(self, case: Case, old: Side, new: Side) -> bool:
        """Tell whether the commit's graph may have been refused only for having today's weights."""
        refused = (old.record.status, new.record.status) == ("unsupported", "ok")
        return refused and names.is_onnx(case.model) and bool(self._proof.ignored_files(new.reads))

    def _not_compared(self, reason: str | None, lacking: list[str]) -> Change:
        remedy = " ".join(lacking) or (
            "If it needs an untracked file, commit that file or have git ignore it. If the commit "
            "is broken, choose another, or accept this with `up_to: {case: any}`."
        )
        detail = (
            f"It fails at commit {self._snapshot.commit[:10]}: {str(reason).rstrip('.')}. {remedy}"
        )
        return Change("case", "not compared", detail=detail)

    def _unproven(self, case: Case, old_case: Case, old: Side, new: Side) -> Iterator[str]:
        """Yield reasons to think that one version was compared with itself."""
        proof, lent = self._proof, sides.lent_files(old.job)
        yield from proof.leaks(old.reads, lent)
        yield from proof.lacking_submodules(new.reads)
        yield from proof.unseen_changes(new.reads)
        if copies := proof.copies(new.reads):
            self.notices += [
                f"{source.as_posix()} is not imported from this repository. {EDITABLE}"
                for source in copies
            ]
        if ignored := proof.ignored_files(new.reads):
            self.notices.append(f"Both sides used {named(ignored)}, which git ignores.")
        redefined = (case.model, case.args) != (old_case.model, old_case.args)
        if copies or redefined or proof.own_files(new.reads) or proof.own_files(old.reads):
            return
        file = self._sweep.findings.files.get(case.model)
        if file is None or is_installed(file.resolve()):
            self.notices.append(
                f"{case.model} is not imported from this repository, so both sides ran the same code."
            )
        elif file.resolve() in old.reads.everything or proof.ignored_files(new.reads):
            yield (
                f"Both sides ran {file}, which this repository does not track, and nothing that it "
                "does. Commit the model, or check it in its own repository."
            )

    def _timed(self, case: Case, old: Side, new: Side) -> tuple[list[Change], Side, Side]:
        count = max(sum(other.is_timed for other in self.current), 1)
        try:
            timed = pairing.compare(self._sweep, old, new, case.metrics, self.settings, count)
        except SideFailed as failure:
            if failure.is_new:
                return [regressions.failed_now(failure.status, failure.reason)], old, new
            return [self._not_compared(failure.reason, [])], old, new
        if "energy" in case.metrics:
            self.notices.append("Energy is not compared between commits. Time stands in for it.")
        return timed

    def outcome(self, planned: Case) -> Outcome:
        """Measure one case on both sides, and judge what changed."""
        # A case that is new to the suite may still have old code to compare with.
        sweep, old_case = self._sweep, self._as_it_was.get(planned.id, planned)
        case = self._gated(planned, old_case)
        after = sides.in_the_working_tree(case, sweep, self._snapshot.tree.root)
        before = sides.at_the_commit(after, old_case, self._snapshot)
        old, wanting = large_files.measure(before, sweep.launcher, self._snapshot)
        new = sides.measure(after, sweep.launcher)
        if wanting and new.record.status != "error":
            changes = [Change("case", "not compared", detail=wanting)]
        elif old.record.status == "error" and new.record.status != "error":
            changes = [self._base_failed(planned, old)]
        elif self._may_lack_its_weights(case, old, new):
            changes = [self._not_compared(old.record.reason, [_ITS_OWN_WEIGHTS])]
        else:
            changes = regressions.compare(old.record, new.record, self.settings)
        problems = list(self._unproven(case, old_case, old, new))
        both_ran = old.record.status == new.record.status == "ok"
        if case.is_timed and both_ran and not (problems or wanting):
            timings, old, new = self._timed(case, old, new)
            changes += timings
            problems = list(self._unproven(case, old_case, old, new))
            problems += large_files.read_late(self._snapshot, old.reads)
        if problems:  # what passed, passed against itself
            refusal = Change("case", "not compared", detail=" ".join(problems))
            changes = [refusal, *(change for change in changes if change.verdict == "regressed")]
        changes = [
            replace(c, detail=sides.without_scratch(c.detail, self._snapshot)) for c in changes
        ]
        return self.accepted(Outcome(planned, changes, new.record, old.record))

    def accepted(self, outcome: Outcome) -> Outcome:
        return tolerances.with_acceptances(outcome, self.settings.accept)

    def vanished(self) -> Iterator[Outcome]:
        kept = {case.id for case in self._as_it_was.values()}
        for case in self.earlier or ():
            if case.id not in kept:
                yield self.accepted(Outcome(case, [regressions.VANISHED]))


def against_commit(
    sweep: Sweep,
    suite_file: Path,
    root: Path,
    commit: str,
    progress: ShowProgress,
    flags: Mapping[str, Any] | None = None,
    exact_only: bool = False,
) -> Result:
    """Compare the working tree with a commit, case by case.

    `flags` are the suite keys that the command line overrides, at that commit too.
    """
    with snapshots.taken(WorkingTree(root), commit) as snapshot:
        comparison = _Comparison(sweep, snapshot, exact_only)
        unreadable = comparison.read_earlier_suite(suite_file, flags or {})
        outcomes, total = [], len(comparison.current)
        progress(0, total, "")
        for number, case in enumerate(comparison.current, 1):
            outcomes.append(comparison.outcome(case))
            progress(number, total, f"{case.describe()}: {outcomes[-1].verdict}")
    outcomes = reference.with_drops(outcomes, sweep.suite.reference, comparison.settings.top1)
    outcomes = [
        *some_must_run(list(map(comparison.accepted, outcomes))),
        *comparison.vanished(),
        *unreadable,
    ]
    notices = list(dict.fromkeys(comparison.notices))
    notices += tolerances.unused_acceptances(outcomes, comparison.settings.accept)
    return Result(f"commit {commit[:10]}", outcomes, notices, comparison.earlier is not None)


def broken_imports(loaded: LoadedSuite, root: Path, commit: str) -> Result | None:
    """Return a regression for each model that the commit can import and the working tree cannot.

    This is for a suite that would not start. None if there are none, which leaves a mistake in the
    suite or in the flags.
    """
    own_code = (case for case in loaded.plan.cases if names.split(case.model)[0] == "code")
    models, outcomes = {case.label: case for case in own_code}, []
    if not models:
        return None
    preload = jobs.modules_to_preload(models.values())
    with Launcher(preload) as launcher, snapshots.taken(WorkingTree(root), commit) as snapshot:
        for label, case in models.items():
            after = Job(case, loaded.suite.timing, loaded.folder, fresh_models=True)
            now = sides.look_up(replace(after, redirect=Redirect(root, root)), launcher)
            if now.state == "found":
                continue
            if sides.look_up(sides.at_the_commit(after, case, snapshot), launcher).state == "found":
                outcomes.append(Outcome(label, [regressions.failed_now("error", now.reason)]))
    notice = "Nothing else was checked, since the suite could not start."
    return Result(f"commit {commit[:10]}", outcomes, [notice]) if outcomes else None
