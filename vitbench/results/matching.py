"""Which case of one run, or of one version of a suite, is which case of another."""

import json
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from vitbench.results import builds, entries
from vitbench.results.builds import Footing
from vitbench.results.entries import grouped
from vitbench.schema import names
from vitbench.schema.accuracy import OUTPUT_KEYS
from vitbench.schema.axes import AXES
from vitbench.schema.case import Case
from vitbench.schema.record import Record

#: What two models must share to be taken for one.
Likeness = Callable[[Record], Hashable]
_ONE_PLACE = Footing()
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
    if case.head:
        parts["head"] = case.head.describe()
    return parts


def by_label(record: Record) -> Hashable:
    return record.case.label


def by_recipe(record: Record) -> Hashable:
    return tuple(sorted(recipe(record.case).items()))


def by_recipe_and_label(record: Record) -> Hashable:
    return by_recipe(record), record.case.label


def by_what_was_built(record: Record) -> Hashable:
    """Finds a model whose builder was moved or renamed."""
    return record.identity if record.identity and record.identity.graph else id(record)


def by_name(record: Record) -> Hashable:
    """A guess, which finds a model with no label of its own whose arguments changed."""
    return id(record) if record.case.is_labelled else record.case.model


def by_timm_name(record: Record) -> Hashable:
    """Our own tables in timm's format keep our names."""
    case = record.ran
    name = names.timm_name(case.model.removeprefix("timm:"), case.width)
    return tuple(sorted((recipe(case) | {"name": name}).items()))


def _are_two(ours: Sequence[Record], theirs: Sequence[Record], footing: Footing) -> bool:
    """Two labels that users chose are one model only if nothing shows that they differ."""
    first, second = ours[0].case, theirs[0].case
    if first.label == second.label or not (first.is_labelled and second.is_labelled):
        return False
    return any(builds.is_changed(*pair, footing) for pair in _same_cases(ours, theirs, None))


def _same_models(
    before: Sequence[Record], after: Sequence[Record], by: Sequence[Likeness], footing: Footing
) -> list[tuple[list[Record], list[Record]]]:
    """Each likeness is tried on what the earlier ones left. It must single out a model on each side."""
    left, right, found = list(before), list(after), []
    for likeness in by:
        own, theirs = grouped(left, likeness), grouped(right, likeness)
        for shared in [each for each in own if each in theirs]:
            labels = ({record.case.label for record in side[shared]} for side in (own, theirs))
            is_one = all(len(each) == 1 for each in labels)
            if likeness is by_timm_name or (
                is_one and not _are_two(own[shared], theirs[shared], footing)
            ):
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
    by: Sequence[Likeness],
    axes: Collection[str] | None = None,
    footing: Footing = _ONE_PLACE,
) -> Matched:
    """The same model and size, agreeing in `axes`: by default, in whatever either side swept."""
    models = _same_models(before, after, by, footing)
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
    by: Sequence[Likeness] = (by_label, by_recipe),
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


def _definition(case: Case) -> dict[str, Any]:
    return {name: getattr(case, name) for name in _DEFINITION}


def as_defined_before(before: Sequence[Case], after: Sequence[Case]) -> dict[str, Case]:
    """Each later case, by its id, with its model as the earlier plan defined it, if that had it.

    Unlike `earlier_cases` it guesses: unlabelled models of one builder pair up in their order.
    """

    def models(cases: Sequence[Case]) -> list[Record]:
        definitions = {case.label: _definition(case) for case in cases}
        return [Record(case=Case(height=1, width=1, **each)) for each in definitions.values()]

    matched = match(models(before), models(after), (by_label, by_recipe), axes=())
    pairs, gone = matched.pairs, grouped(matched.removed, by_name)
    for name, own in grouped(matched.added, by_name).items():
        if len(gone.get(name, ())) == len(own):
            pairs += zip(gone[name], own, strict=True)
    then = {new.case.label: _definition(old.case) for old, new in pairs}
    return {c.id: c.model_copy(update=then[c.label]) for c in after if c.label in then}
