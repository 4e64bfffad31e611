"""The runs of a comparison, and which case of one is which case of another."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench import claims
from vitbench.render import timm_csv
from vitbench.results import entries, scores
from vitbench.results.entries import grouped
from vitbench.runs import store
from vitbench.schema.record import Record
from vitbench.suite import loading

_TIMM_LIMITS = (
    "timm's table has no intervals, device or precision, and its MACs may leave attention out."
)
_TIMED_ONCE = "some cases were timed in one process only, so their intervals leave out drift."


class Side(NamedTuple):
    name: str
    entries: list[Record]
    conditions: dict[str, str]
    notices: list[str]
    #: Each claim's verdict and the reason for it, by its id.
    verdicts: Mapping[str, tuple[str, str]]

    @property
    def is_timm(self) -> bool:
        return self.conditions["measured by"] == "timm"


class Matched(NamedTuple):
    pairs: list[tuple[Record, Record]]
    removed: list[Record]
    added: list[Record]


def names(paths: Sequence[Path]) -> list[str]:
    short = [path.resolve().name for path in paths]
    if len(set(short)) == len(short):
        return short
    return [f"{number}: {path}" for number, path in enumerate(paths, 1)]


def _of_run(run: store.Run, name: str) -> Side:
    found, notices = scores.of(run)
    threads = {record.conditions.threads for record in run.records if record.conditions}
    commit = run.info.git_commit or ""
    facts = {
        "measured by": "vitbench",
        **run.info.machine.model_dump(include={"cpu", "cores", "system"}),
        "threads used": ", ".join(map(str, sorted(threads))),
        **run.info.versions,
        "commit": commit[:10] + ("-dirty" if "dirty" in commit else ""),
        **{f"code of {file}": digest[:8] for file, digest in run.info.sources.items()},
    }
    if any(record.timed_once() for record in run.results.values()):
        notices.append(_TIMED_ONCE)
    judged = claims.judge(*loading.of_run(run), run.results)
    verdicts = {each.id: (each.verdict, each.evidence["summary"]) for each in judged}
    return Side(name, found, facts, [*run.notices(), *notices], verdicts)


def read(path: Path, name: str) -> Side:
    if path.is_file():
        side = Side(name, timm_csv.read(path), {"measured by": "timm"}, [_TIMM_LIMITS], {})
    else:
        side = _of_run(store.read(path), name)
    for key in ("weights", "images"):
        if given := sorted({getattr(entry.case, key) or "" for entry in side.entries} - {""}):
            side.conditions[key] = ", ".join(given)
    for axis in dict.fromkeys(axis for entry in side.entries for axis in entry.settings):
        values = dict.fromkeys(filter(None, (entry.settings.get(axis) for entry in side.entries)))
        side.conditions[axis.replace("_", " ")] = ", ".join(values) or "default"
    return side._replace(notices=[f"{name}: {notice}" for notice in side.notices])


def recipe(entry: Record) -> dict[str, str]:
    """What a model is built from, in words."""
    case = entry.case
    parts = {"name": case.model, **{key: json.dumps(value) for key, value in case.args.items()}}
    if case.inputs:
        parts["inputs"] = json.dumps(case.inputs, sort_keys=True)
    if case.weights not in (None, "pretrained"):
        parts["weights"] = str(case.weights)
    return parts


def _same_models(base: Side, other: Side) -> list[tuple[list[Record], list[Record]]]:
    """By recipe, then by label, and last by name, which finds a model whose arguments changed."""

    def built(entry: Record) -> Hashable:
        return tuple(sorted(recipe(entry).items()))

    def in_timm(entry: Record) -> Hashable:  # our own tables in timm's format keep our names
        name = timm_csv.timm_name(entry.case.model.removeprefix("timm:"), entry.ran.width)
        return name, tuple(sorted((recipe(entry) | {"name": ""}).items()))

    if base.is_timm or other.is_timm:
        own, theirs = (grouped(side.entries, in_timm) for side in (base, other))
        return [(own[key], theirs[key]) for key in own if key in theirs]
    keys: list[Callable[[Record], Hashable]] = [
        lambda entry: (built(entry), entry.name),
        built,
        lambda entry: entry.name,
        lambda entry: entry.case.model,
    ]
    left, right, found = list(base.entries), list(other.entries), []
    for key in keys:
        own, theirs = grouped(left, key), grouped(right, key)
        for shared in [each for each in own if each in theirs]:
            if all(len({e.name for e in side[shared]}) == 1 for side in (own, theirs)):
                found.append((own.pop(shared), theirs.pop(shared)))
        left, right = ([e for each in side.values() for e in each] for side in (own, theirs))
    return found


def _same_cases(ours: Sequence[Record], theirs: Sequence[Record]) -> list[tuple[Record, Record]]:
    """The same size, agreeing in each setting that either run swept."""
    swept = {"mode", *entries.varying_axes(ours), *entries.varying_axes(theirs)}
    return [
        (own, rival)
        for own in ours
        for rival in theirs
        if own.ran.size == rival.ran.size
        and all(
            own.settings[a] == rival.settings[a]
            for a in swept & {*own.settings} & {*rival.settings}
        )
    ]


def match(base: Side, other: Side) -> Matched:
    pairs = [pair for models in _same_models(base, other) for pair in _same_cases(*models)]
    place = {id(entry): index for index, entry in enumerate(base.entries)}
    paired = {id(entry) for pair in pairs for entry in pair}
    return Matched(
        sorted(pairs, key=lambda pair: place[id(pair[0])]),
        *([entry for entry in side.entries if id(entry) not in paired] for side in (base, other)),
    )
