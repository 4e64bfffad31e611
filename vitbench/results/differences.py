"""Everything that differs between two runs whose cases are matched."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vitbench.results import builds, changes, columns, conditions, matching
from vitbench.results.changes import Change
from vitbench.results.columns import Column
from vitbench.results.controls import Controls
from vitbench.results.matching import Matched
from vitbench.results.row import Gap, Row, grouped
from vitbench.schema import metrics
from vitbench.schema.case import Case
from vitbench.schema.metrics import METRICS
from vitbench.timing import proportions

#: A figure of the kind "machines" was measured on two, so its difference is no change.
ChangeKind = Literal["exact", "timing", "accuracy", "noise", "undecided", "machines"]
ModelChangeKind = Literal[
    "changed",
    "edited",
    "renamed",
    "added",
    "removed",
    "cases added",
    "cases removed",
    "not reached",
]
#: The cases that each run planned, and has no record of.
Awaited = tuple[Sequence[Case], Sequence[Case]]
# The first two would only repeat others, and the times of loading a file are taken once.
_SKIPPED = ("flops", "top1_drop", "export_time", "load_time", "first_call")
_OF_THE_MACHINE = (*metrics.TIMED, "memory", "activation_memory", "busy_time", "energy")
# timm's tables give counts to two decimals.
_ROUNDING = 0.00501
_LIKENESSES: Sequence[matching.Likeness] = (
    matching.by_recipe_and_label,
    matching.by_recipe,
    matching.by_what_was_built,
    matching.by_label,
    matching.by_name,
)


class FigureChange(NamedTuple):
    before: Row
    after: Row
    column: Column
    change: Change
    on_two_machines: bool = False

    @property
    def kind(self) -> ChangeKind:
        if self.on_two_machines and self.column.name in _OF_THE_MACHINE:
            return "machines"
        if self.change.doubt or self.change.basis in ("estimate", "reading"):
            return "undecided"
        if self.change.basis == "exact":
            return "exact"
        if self.change.basis == "paired":
            return "accuracy"
        return "timing" if self.change.moved else "noise"


class VerdictChange(NamedTuple):
    """None stands for a run that lacks the claim."""

    claim: str
    before: str | None
    after: str | None

    @property
    def flipped(self) -> bool:
        return None not in (self.before, self.after)


class ModelChange(NamedTuple):
    name: str
    what: ModelChangeKind
    #: For a model in both runs, one of its cases before and after. Otherwise the cases concerned.
    records: Sequence[Row]
    #: What is known to differ, for a model in both runs.
    evidence: Sequence[str] = ()


@dataclass(frozen=True)
class Differences:
    matched: Matched
    #: Largest first.
    figures: list[FigureChange]
    #: Those that flipped come first.
    verdicts: list[VerdictChange]
    models: list[ModelChange]

    def of_kind(self, kind: ChangeKind) -> list[FigureChange]:
        return [figure for figure in self.figures if figure.kind == kind]

    @property
    def newly_failing(self) -> list[tuple[Row, Row]]:
        return [(a, b) for a, b in self.matched.pairs if a.status != b.status and b.status != "ok"]

    @property
    def new_faults(self) -> dict[str, list[Row]]:
        """Return each fault that `check` would fail for and no figure shows, with its later rows."""
        faults: dict[str, list[Row]] = {}
        for before, after in self.matched.pairs:
            had_outputs = before.conditions is not None  # a run that only counts has none
            if had_outputs and (fault := changes.new_fault_in_outputs(before, after)):
                faults.setdefault(f"Now {fault}", []).append(after)
            if before.counts and after.counts:
                for change in changes.of_uncounted_work(before.counts, after.counts, 0):
                    faults.setdefault(change.detail.rstrip("."), []).append(after)
        return faults

    @property
    def mended(self) -> list[tuple[Row, Row]]:
        return [(a, b) for a, b in self.matched.pairs if a.status != "ok" and b.status == "ok"]


def _is_worth_comparing(before: Row, after: Row, column: Column, rounded: bool) -> bool:
    name, old, new = column.name, column.read(before), column.read(after)
    if old is None:
        return False
    if new is None:
        explained = rounded or column.is_score or before.status != "ok" or after.status != "ok"
        return not explained and after.gap(name) is not Gap.NOT_ASKED
    if name in metrics.TOP and before.accuracy and after.accuracy:
        differing = proportions.disagreement(before.accuracy, after.accuracy, metrics.TOP[name])
        return not differing or bool(differing.lost + differing.gained)
    slack = _ROUNDING * column.scale if rounded and name in metrics.COUNTED else 0
    return name in metrics.TIMED or abs(new.value - old.value) > slack


def _figures(matched: Matched, rounded: bool) -> Iterator[FigureChange]:
    costs = [columns.of_metric(name) for name in METRICS if name not in _SKIPPED]
    controls = {name: Controls(matched.pairs, name) for name in metrics.TIMED}
    for before, after in matched.pairs:
        for column in (*columns.scores([before, after]), *costs):
            if _is_worth_comparing(before, after, column, rounded):
                change = changes.of_figure(before, after, column)
                apart = conditions.on_two_machines(before, after)
                if change.basis == "timed" and not (change.doubt or apart):
                    change = controls[column.name].judged((before, after), change)
                yield FigureChange(before, after, column, change, apart)


def _verdicts(before: Mapping[str, str], after: Mapping[str, str]) -> list[VerdictChange]:
    every = (VerdictChange(id, before.get(id), after.get(id)) for id in {**before, **after})
    return sorted(
        (verdict for verdict in every if verdict.before != verdict.after),
        key=lambda v: not v.flipped,
    )


def _kept_model(pairs: Sequence[tuple[Row, Row]]) -> ModelChange | None:
    """Say how a model that both runs have was edited.

    The case that changed speaks for its model.
    """
    before, after = pair = max(pairs, key=lambda both: builds.is_changed(both[0], both[1]))
    old, new = (matching.recipe(row.case) for row in pair)
    evidence = [
        f"{key} from {old.get(key, 'the default')} to {new.get(key, 'the default')}"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]
    same_build = before.identity and matching.by_what_was_built(before) == after.identity
    moved_only = same_build and {**old, "name": ""} == {**new, "name": ""}
    if builds.is_changed(*pair) or (evidence and not moved_only):
        evidence += builds.in_words(*pair)
        return ModelChange(after.name, "changed", pair, evidence)
    if before.name != after.name or evidence:
        return ModelChange(after.name, "renamed", pair, evidence or [f"was called {before.name}"])
    edits = builds.in_words(*pair)
    return ModelChange(after.name, "edited", pair, edits) if edits else None


def _ways_to_know(case: Case) -> set[Hashable]:
    """Return keys of which a case shares one with any case of its model and size."""
    return {(case.size, case.label), (case.size, frozenset(matching.recipe(case).items()))}


def _in_one_run(
    rows: Sequence[Row],
    in_both: set[str],
    awaited_by_the_other: Sequence[Case],
    of_a_model: ModelChangeKind,
    of_some_cases: ModelChangeKind,
) -> Iterator[ModelChange]:
    awaited = {key for case in awaited_by_the_other for key in _ways_to_know(case)}
    in_both = in_both | {case.label for case in awaited_by_the_other}

    def change(row: Row) -> ModelChangeKind:
        if _ways_to_know(row.case) & awaited:
            return "not reached"
        return of_some_cases if row.name in in_both else of_a_model

    for (name, what), changed in grouped(rows, lambda row: (row.name, change(row))).items():
        yield ModelChange(name, what, changed)


def _models(matched: Matched, renamed: bool, awaited: Awaited) -> Iterator[ModelChange]:
    """Yield each change of a model.

    `renamed` says that the two sides name their models differently anyway.
    """
    kept: dict[str, list[tuple[Row, Row]]] = {}
    for pair in () if renamed else matched.pairs:
        kept.setdefault(pair[1].name, []).append(pair)
    yield from filter(None, (_kept_model(pairs) for pairs in kept.values()))
    # A model may be in both runs, and have no case that is.
    in_both = {row.name for row in matched.removed} & {row.name for row in matched.added}
    then, now = (in_both | {pair[side].name for pair in matched.pairs} for side in (0, 1))

    yield from _in_one_run(matched.removed, then, awaited[1], "removed", "cases removed")
    yield from _in_one_run(matched.added, now, awaited[0], "added", "cases added")


def of_runs(
    before: Sequence[Row],
    after: Sequence[Row],
    verdicts: tuple[Mapping[str, str], Mapping[str, str]] = ({}, {}),
    from_timm: bool = False,
    awaited: Awaited = ((), ()),
) -> Differences:
    """Find what differs between two runs.

    With `from_timm`, one side is a table of timm's, which has timm's names and few, rounded
    figures.
    """
    by = [matching.by_timm_name] if from_timm else _LIKENESSES
    matched = matching.match(before, after, by)
    return Differences(
        matched,
        sorted(_figures(matched, from_timm), key=lambda figure: -figure.change.size),
        [] if from_timm else _verdicts(*verdicts),
        list(_models(matched, from_timm, awaited)),
    )
