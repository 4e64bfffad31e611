"""Which case of one run, or of one version of a suite, is which case of another."""

import json
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from vitbench.published import timm_tables
from vitbench.results import entries
from vitbench.results.entries import grouped
from vitbench.schema.axes import AXES
from vitbench.schema.case import Case
from vitbench.schema.record import Record

#: What two models must share to be taken for one.
Identity = Callable[[Case], Hashable]


class Matched(NamedTuple):
    pairs: list[tuple[Record, Record]]
    removed: list[Record]
    added: list[Record]


def recipe(case: Case) -> dict[str, str]:
    """What a model is built from, in words."""
    parts = {"name": case.model, **{key: json.dumps(value) for key, value in case.args.items()}}
    if case.inputs:
        parts["inputs"] = json.dumps(case.inputs, sort_keys=True)
    if case.weights not in (None, "pretrained"):
        parts["weights"] = str(case.weights)
    return parts


def by_label(case: Case) -> Hashable:
    return case.label


def by_recipe(case: Case) -> Hashable:
    return tuple(sorted(recipe(case).items()))


def by_recipe_and_label(case: Case) -> Hashable:
    return by_recipe(case), case.label


def by_name(case: Case) -> Hashable:
    """A guess, which finds a model with no label of its own whose arguments changed."""
    return case.model


def by_timm_name(case: Case) -> Hashable:
    """Our own tables in timm's format keep our names."""
    name = timm_tables.timm_name(case.model.removeprefix("timm:"), case.width)
    return by_recipe(case.model_copy(update={"model": name}))


def _by(identity: Identity, records: Sequence[Record]) -> dict[Hashable, list[Record]]:
    return grouped(records, lambda record: identity(record.ran))


def _same_models(
    before: Sequence[Record], after: Sequence[Record], by: Sequence[Identity]
) -> list[tuple[list[Record], list[Record]]]:
    """Each identity is tried on what the earlier ones left. It must single out a model on each side."""
    left, right, found = list(before), list(after), []
    for identity in by:
        own, theirs = _by(identity, left), _by(identity, right)
        for shared in [each for each in own if each in theirs]:
            labels = ({record.case.label for record in side[shared]} for side in (own, theirs))
            if identity is by_timm_name or all(len(each) == 1 for each in labels):
                found.append((own.pop(shared), theirs.pop(shared)))
        left, right = ([r for each in side.values() for r in each] for side in (own, theirs))
    return found


def _setting(record: Record, axis: str) -> Hashable:
    if axis == "precision":
        return record.ran.precision, record.ran.cast
    return getattr(record.ran, axis) if axis in AXES else record.settings[axis]


def _same_cases(
    ours: Sequence[Record], theirs: Sequence[Record], axes: Collection[str] | None
) -> list[tuple[Record, Record]]:
    if axes is None:
        axes = {"mode", *entries.varying_axes(ours), *entries.varying_axes(theirs)}
    by_size = grouped(theirs, lambda record: record.ran.size)
    return [
        (own, rival)
        for own in ours
        for rival in by_size.get(own.ran.size, ())
        if all(
            _setting(own, axis) == _setting(rival, axis)
            for axis in axes
            if axis in own.settings and axis in rival.settings
        )
    ]


def match(
    before: Sequence[Record],
    after: Sequence[Record],
    by: Sequence[Identity],
    axes: Collection[str] | None = None,
) -> Matched:
    """The same model and size, agreeing in `axes`: by default, in whatever either side swept."""
    models = _same_models(before, after, by)
    pairs = [pair for ours, theirs in models for pair in _same_cases(ours, theirs, axes)]
    place = {id(record): index for index, record in enumerate(before)}
    paired = {id(record) for pair in pairs for record in pair}
    return Matched(
        sorted(pairs, key=lambda pair: place[id(pair[0])]),
        *([record for record in side if id(record) not in paired] for side in (before, after)),
    )


def earlier_cases(
    before: Sequence[Case],
    after: Sequence[Case],
    by: Sequence[Identity] = (by_label, by_recipe),
    ignoring: Collection[str] = (),
) -> dict[str, Case]:
    """For two plans, which must agree in every setting: each later case's earlier form, by its id.

    A label comes first, so that a labelled model may change its arguments.
    """

    def planned(case: Case) -> Record:
        # A case that gains an estimate stays itself. Those for further GPUs are cases apart.
        target = case.estimate_for
        apart = target.gpu if target and target.apart else ""
        return entries.with_settings(Record(case=case), estimate_for=apart)

    axes = {*AXES, "estimate_for"} - {*ignoring}
    matched = match(list(map(planned, before)), list(map(planned, after)), by, axes)
    return {new.case.id: old.case for old, new in matched.pairs}
