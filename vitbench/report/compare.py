"""Runs side by side: which conditions differ, then each figure as a ratio to the first run's."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vitbench.report import entries, pages, plots, tables, timm_csv
from vitbench.report.entries import Entry
from vitbench.report.tables import Cell, Table
from vitbench.runs import store
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import METRICS

_COMPARED = ("macs", "memory", "latency", "throughput")
_UNKNOWN = "not stated"


class Side(NamedTuple):
    name: str
    entries: list[Entry]
    conditions: dict[str, str]
    notices: list[str]


class Comparison(NamedTuple):
    sides: list[Side]
    conditions: Table
    ratios: Table
    notices: list[str]


def _side(path: Path, name: str) -> Side:
    if path.is_file():
        note = "timm's table has no intervals, device or precision, and its MACs may leave attention out."
        found, facts, notices = timm_csv.read(path), {"measured by": "timm"}, [note]
    else:
        run = store.read(path)
        found, notices = entries.of_run(run), run.notices()
        threads = {r.conditions.threads for r in run.records if r.conditions}
        facts = {
            "measured by": "vitbench",
            **run.info.machine.model_dump(include={"cpu", "cores", "system"}),
            "threads used": ", ".join(map(str, sorted(threads))),
            **run.info.versions,
            "commit": (run.info.git_commit or "")[:10]
            + "-dirty" * ("dirty" in (run.info.git_commit or "")),
        }
    for key in ("weights", "images"):
        if given := sorted({getattr(entry.case, key) or "" for entry in found} - {""}):
            facts[key] = ", ".join(given)
    for axis in dict.fromkeys(axis for entry in found for axis in entry.settings):
        values = dict.fromkeys(entry.settings[axis] for entry in found if entry.settings.get(axis))
        facts[axis.replace("_", " ")] = ", ".join(values) or "default"
    return Side(name, found, facts, [f"{name}: {notice}" for notice in notices])


def _identity(entry: Entry, against_timm: bool) -> tuple[object, ...]:
    case = entry.case
    name = case.model
    if against_timm:  # our own tables in timm's format keep our names
        name = timm_csv.timm_name(name.removeprefix("timm:"), case.width)
    own_weights = None if case.weights == "pretrained" else case.weights
    return name, json.dumps([case.args, case.inputs, own_weights], sort_keys=True), case.size


def _matches(base: Side, other: Side) -> list[tuple[Entry, Entry]]:
    """The same model and size, agreeing in each setting that either run swept."""
    against_timm = "timm" in (base.conditions["measured by"], other.conditions["measured by"])
    theirs = entries.grouped(other.entries, lambda entry: _identity(entry, against_timm))
    pairs = []
    for key, group in entries.grouped(base.entries, lambda e: _identity(e, against_timm)).items():
        rivals = theirs.get(key, [])
        swept = {"mode", *entries.varying_axes(group), *entries.varying_axes(rivals)}
        pairs += [
            (ours, rival)
            for ours in group
            for rival in rivals
            if all(
                ours.settings[a] == rival.settings[a]
                for a in swept & {*ours.settings} & {*rival.settings}
            )
        ]
    return pairs


def _row(base: Entry, other: Entry, name: str, metrics: Sequence[str]) -> list[Cell]:
    row = [Cell(base.title), Cell(base.case.size_text), Cell(name)]
    same_batch = base.batch_size == other.batch_size
    for metric in metrics:
        ratio = tables.ratio_cell(other, base, metric, one_run=False)
        row += [tables.figure_cell(other, metric), ratio]
    remarks = [
        f"{e.status} in {n}"
        for e, n in ((base, "the first run"), (other, name))
        if e.status != "ok"
    ]
    remarks += [f"batch {other.batch_size} against {base.batch_size}"] * (not same_batch)
    return [*row, Cell("; ".join(dict.fromkeys([*remarks, *base.warnings, *other.warnings])))]


def compare(paths: Sequence[Path]) -> Comparison:
    if len(paths) < 2:
        raise InputError("Give at least two run folders or timm tables to compare.")
    short = [path.resolve().name for path in paths]
    names = (
        short if len(set(short)) == len(short) else [f"{i}: {p}" for i, p in enumerate(paths, 1)]
    )
    sides = [_side(path, name) for path, name in zip(paths, names, strict=True)]
    base, notices = sides[0], [notice for side in sides for notice in side.notices]
    differing = [
        [Cell(key), *map(Cell, values)]
        for key in dict.fromkeys(key for side in sides for key in side.conditions)
        if len(set(values := [str(side.conditions.get(key) or _UNKNOWN) for side in sides])) > 1
    ]
    pairs = []
    for side in sides[1:]:
        matched = _matches(base, side)
        pairs += [(ours, theirs, side.name) for ours, theirs in matched]
        alone = [
            len(each.entries) - len({id(pair[i]) for pair in matched})
            for i, each in enumerate((base, side))
        ]
        if any(alone):
            notices.append(
                f"Cases with no counterpart: {alone[0]} in {base.name}, {alone[1]} in {side.name}."
            )
    if not pairs:
        raise InputError(
            f"{' and '.join(names)} have no model at the same size and mode in common."
        )
    metrics = [m for m in _COMPARED if any(m in a.figures and m in b.figures for a, b, _ in pairs)]
    header = [
        "Model",
        "Size",
        "Run",
        *(h for m in metrics for h in (METRICS[m].heading, "Ratio")),
        "Remarks",
    ]
    note = (
        f"Each ratio is to {base.name}, with a 95% interval from the runs' absolute intervals. They "
        "hold only the drift that each run saw: for a tight ratio, time both cases in one run."
    )
    marks = entries.mark_notes((entry for pair in pairs for entry in pair[:2]), *metrics)
    ratios = Table(header, [_row(*pair, metrics) for pair in pairs], [note, *marks])
    return Comparison(sides, Table(["Condition", *names], differing), ratios, notices)


def write(comparison: Comparison, folder: Path) -> None:
    """compare.html, compare.md, compare.csv and plots that overlay the runs."""
    if (folder / store.INFO_FILE).exists():
        raise InputError(
            f"{folder} holds a run, whose plots this would replace. Choose another --out."
        )
    base, overlaid = comparison.sides[0], []
    for side in comparison.sides:
        # timm's tables have a thousand models; those in common are drawn, under one name.
        pairs = (
            _matches(base, side)
            if side is not base
            else [
                (ours, ours) for other in comparison.sides[1:] for ours, _ in _matches(base, other)
            ]
        )
        for ours, entry in {id(theirs): (ours, theirs) for ours, theirs in pairs}.values():
            case = entry.case.model_copy(
                update={"model": ours.case.model, "label": ours.case.label}
            )
            overlaid.append(
                replace(entry, case=case, settings={"run": side.name, **entry.settings})
            )
    within = {axis for side in comparison.sides for axis in entries.varying_axes(side.entries)}
    between = [axis for axis in entries.varying_axes(overlaid) if axis not in {"run", *within}]
    folder.mkdir(parents=True, exist_ok=True)
    differences = [
        f"{row[0].text}: {' against '.join(cell.text for cell in row[1:])}."
        for row in comparison.conditions.body
    ]
    context = {
        "title": " against ".join(side.name for side in comparison.sides),
        "notices": comparison.notices,
        "findings": {"Conditions that differ": differences or ["None that were recorded."]},
        "plots": plots.of_entries(entries.with_variants(overlaid, between), folder / "plots"),
        "results": comparison.ratios,
        "closing": {},
    }
    pages.render(folder, "compare", context)
    (folder / "compare.csv").write_text(comparison.ratios.csv(), encoding="utf-8")
