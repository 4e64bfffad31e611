"""Which case of one run, or of one version of a suite, is which case of another."""

import json
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from vitbench.results import builds
from vitbench.results.row import Row, grouped
from vitbench.results.variants import varying_axes
from vitbench.schema import names
from vitbench.schema.accuracy import OUTPUT_KEYS
from vitbench.schema.axes import AXES
from vitbench.schema.case import Case
from vitbench.schema.record import Record

#: What two models must share to be taken for one. None is shared with nothing.
Likeness = Callable[[Row], Hashable]
#: The fields of a case that say which model it is, and what that is given.
_DEFINITION = {
    "model",
    "label",
    "is_labelled",
    "family",
    "args",
    "inputs",
    "weights",
    "head",
    "preprocess",
    *OUTPUT_KEYS,
    "images",
}


class Matched(NamedTuple):
    pairs: list[tuple[Row, Row]]
    removed: list[Row]
    added: list[Row]


def recipe(case: Case) -> dict[str, str]:
    """Return what a model is built from, in words."""
    parts = {"name": case.model, **{key: json.dumps(value) for key, value in case.args.items()}}
    if case.inputs:
        parts["inputs"] = json.dumps(case.inputs, sort_keys=True)
    if case.weights not in (None, "pretrained"):
        parts["weights"] = str(case.weights)
    if case.head:
        parts["head"] = case.head.describe()
    return parts


def by_label(row: Row) -> Hashable:
    return row.case.label


def by_recipe(row: Row) -> Hashable:
    return tuple(sorted(recipe(row.case).items()))


def by_recipe_and_label(row: Row) -> Hashable:
    return by_recipe(row), row.case.label


def by_what_was_built(row: Row) -> Hashable:
    """Return a likeness that finds a model whose builder was moved or renamed."""
    return row.identity if row.identity and row.identity.graph else None


def by_name(row: Row) -> Hashable:
    """Return a guess at a likeness, which finds an unlabelled model whose arguments changed."""
    return None if row.case.is_labelled else row.case.model


def by_timm_name(row: Row) -> Hashable:
    """Return a likeness by timm's name. Our own tables in timm's format keep our names."""
    case = row.ran
    name = names.timm_name(case.model.removeprefix("timm:"), case.width)
    return tuple(sorted((recipe(case) | {"name": name}).items()))


def _are_two_models(ours: Sequence[Row], theirs: Sequence[Row]) -> bool:
    """Tell whether these are two models.

    Two labels that users chose are one model only if nothing shows that they differ.
    """
    first, second = ours[0].case, theirs[0].case
    if first.label == second.label or not (first.is_labelled and second.is_labelled):
        return False
    return any(builds.is_changed(*pair) for pair in _same_cases(ours, theirs, None))


def _same_models(
    before: Sequence[Row], after: Sequence[Row], by: Sequence[Likeness]
) -> list[tuple[list[Row], list[Row]]]:
    """Pair the models of two sides.

    Each likeness is tried on what the earlier ones left, and must single out a model on each side.
    """
    left, right, pairs = list(before), list(after), []
    for likeness in by:
        ours, theirs = grouped(left, likeness), grouped(right, likeness)
        for shared in [key for key in ours if key is not None and key in theirs]:
            labels = ({row.case.label for row in side[shared]} for side in (ours, theirs))
            is_one = all(len(label) == 1 for label in labels)
            if likeness is by_timm_name or (
                is_one and not _are_two_models(ours[shared], theirs[shared])
            ):
                pairs.append((ours.pop(shared), theirs.pop(shared)))
        left, right = ([r for rows in side.values() for r in rows] for side in (ours, theirs))
    return pairs


def _setting(row: Row, axis: str) -> Hashable:
    if axis == "precision":
        return row.ran.precision, row.ran.cast
    return getattr(row.ran, axis) if axis in AXES else row.settings[axis]


def _same_cases(
    ours: Sequence[Row], theirs: Sequence[Row], axes: Collection[str] | None
) -> list[tuple[Row, Row]]:
    if axes is None:
        axes = {"mode", *varying_axes(ours), *varying_axes(theirs)}
    by_size = grouped(theirs, lambda row: row.ran.size)
    return [
        (row, other)
        for row in ours
        for other in by_size.get(row.ran.size, ())
        if all(
            _setting(row, axis) == _setting(other, axis)
            for axis in axes
            if axis in row.settings and axis in other.settings
        )
    ]


def match(
    before: Sequence[Row],
    after: Sequence[Row],
    by: Sequence[Likeness],
    axes: Collection[str] | None = None,
) -> Matched:
    """Pair rows of one model and size that agree in `axes`: by default, in all that either swept."""
    models = _same_models(before, after, by)
    pairs = [pair for ours, theirs in models for pair in _same_cases(ours, theirs, axes)]
    places = {row.key: place for place, row in enumerate(before)}
    old_keys, new_keys = ({pair[side].key for pair in pairs} for side in (0, 1))
    return Matched(
        sorted(pairs, key=lambda pair: places[pair[0].key]),
        removed=[row for row in before if row.key not in old_keys],
        added=[row for row in after if row.key not in new_keys],
    )


def earlier_cases(
    before: Sequence[Case],
    after: Sequence[Case],
    by: Sequence[Likeness] = (by_label, by_recipe),
    ignoring: Collection[str] = (),
) -> dict[str, Case]:
    """Return each later case's earlier form, by its id. The two plans must agree in every setting.

    A label comes first, so that a labelled model may change its arguments.
    """

    def planned(case: Case) -> Row:
        # A case that gains an estimate stays itself. Those for further GPUs are cases apart.
        target = case.estimate_for
        apart = target.gpu if target and target.apart else ""
        return Row.of(Record(case=case)).with_settings(estimate_for=apart)

    axes = {*AXES, "estimate_for"} - {*ignoring}
    matched = match(list(map(planned, before)), list(map(planned, after)), by, axes)
    return {new.case.id: old.case for old, new in matched.pairs}


def _definition(case: Case) -> dict[str, Any]:
    return {name: getattr(case, name) for name in _DEFINITION}


def as_defined_before(before: Sequence[Case], after: Sequence[Case]) -> dict[str, Case]:
    """Return each later case, by its id, with its model as the earlier plan defined it.

    Unlike `earlier_cases` it guesses: unlabelled models of one builder pair up in their order.
    """

    def models(cases: Sequence[Case]) -> list[Row]:
        definitions = {case.label: _definition(case) for case in cases}
        return [
            Row.of(Record(case=Case(height=1, width=1, **definition)))
            for definition in definitions.values()
        ]

    matched = match(models(before), models(after), (by_label, by_recipe), axes=())
    pairs, gone = matched.pairs, grouped(matched.removed, by_name)
    for name, added in grouped(matched.added, by_name).items():
        if name is not None and len(gone.get(name, ())) == len(added):
            pairs += zip(gone[name], added, strict=True)
    then = {new.case.label: _definition(old.case) for old, new in pairs}
    return {c.id: c.model_copy(update=then[c.label]) for c in after if c.label in then}
