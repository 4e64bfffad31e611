"""Runs side by side: what changed from the first to each other, and then every figure."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench.plots import comparisons, drawing
from vitbench.render import differences as difference_pages
from vitbench.render import tables, templating
from vitbench.render.notes import mark_notes
from vitbench.render.tables import Cell, Table
from vitbench.report import compared_runs
from vitbench.report.compared_runs import ComparedRun
from vitbench.results import differences, entries
from vitbench.results.differences import Differences
from vitbench.runs import files, store
from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Record

_COMPARED = ("params", "macs", "memory", "latency", "throughput")
_UNKNOWN = "not stated"


class RunComparison(NamedTuple):
    sides: list[ComparedRun]
    #: The first side with each other.
    differences: list[Differences]
    summary: list[str]
    #: What changed, by title. None is empty.
    tables: dict[str, Table]
    ratios: Table
    notices: list[str]


def _unlike_conditions(every: Sequence[ComparedRun]) -> dict[str, list[str]]:
    keys = dict.fromkeys(key for side in every for key in side.conditions)
    values = {key: [str(side.conditions.get(key) or _UNKNOWN) for side in every] for key in keys}
    return {key: own for key, own in values.items() if len(set(own)) > 1}


def _row(base: Record, other: Record, name: str, metrics: Sequence[str]) -> list[Cell]:
    row = [Cell(other.title), Cell(base.ran.size_text), Cell(name)]
    for metric in metrics:
        ratio = tables.ratio_cell(other, base, metric, one_run=False)
        row += [tables.figure_cell(other, metric), ratio]
    both = ((base, "the first run"), (other, name))
    remarks = [f"{entry.outcome} in {run}" for entry, run in both if entry.status != "ok"]
    if base.batch_size and other.batch_size and base.batch_size != other.batch_size:
        remarks.append(f"batch {other.batch_size} against {base.batch_size}")
    return [*row, Cell("; ".join(dict.fromkeys([*remarks, *base.warnings(), *other.warnings()])))]


def _ratios(every: Sequence[ComparedRun], found: Sequence[Differences]) -> Table:
    others = zip(every[1:], (each.matched for each in found), strict=True)
    pairs = [(a, b, side.name) for side, matched in others for a, b in matched.pairs]
    metrics = [m for m in _COMPARED if any(m in a.figures and m in b.figures for a, b, _ in pairs)]
    headings = (h for m in metrics for h in (METRICS[m].heading, f"{METRICS[m].title} ratio"))
    note = (
        f"Each ratio is to {every[0].name}. Its 95% interval holds only the drift that each run "
        "saw: for a tight ratio, time both cases in one run."
    )
    marks = mark_notes((entry for pair in pairs for entry in pair[:2]), *metrics)
    body = [_row(*pair, metrics) for pair in pairs]
    keywords = [after.case.model for _, after, _ in pairs]
    return Table(
        ["Model", "Size", "Run", *headings, "Remarks"], body, [note, *marks], keywords=keywords
    )


def compare(paths: Sequence[Path]) -> RunComparison:
    if len(paths) < 2:
        raise InputError("Give at least two run folders or timm tables to compare.")
    base, *others = every = list(map(compared_runs.read, paths, compared_runs.names(paths)))
    found = [
        differences.of_runs(
            base.entries,
            other.entries,
            (base.verdicts, other.verdicts),
            base.is_timm or other.is_timm,
        )
        for other in others
    ]
    if not any(each.matched.pairs for each in found):
        held = " ".join(
            f"{side.name} has {entries.named(side.entries) or 'none'}." for side in every
        )
        raise InputError(f"These have no model at the same size and mode in common. {held}")
    summary: list[str] = []
    shown: dict[str, Table] = {}
    for other, own in zip(others, found, strict=True):
        prefix = f"{other.name}: " if len(others) > 1 else ""
        summary += [prefix + sentence for sentence in difference_pages.summary(own)]
        every_table = difference_pages.tables(own, other.evidence).items()
        shown |= {prefix + title: table for title, table in every_table if table.body}
    if conditions := _unlike_conditions(every):
        body = [[Cell(key), *map(Cell, values)] for key, values in conditions.items()]
        shown["Conditions that differ"] = Table(["Condition", *(side.name for side in every)], body)
        summary.append(f"Conditions that differ: {words.listed(conditions)}.")
    else:
        summary.append("No recorded condition differs.")
    notices = [notice for side in every for notice in side.notices]
    return RunComparison(every, found, summary, shown, _ratios(every, found), notices)


def _overlaid(comparison: RunComparison) -> list[Record]:
    """The cases in common, each under the name that it has in the first run."""
    base, *others = comparison.sides
    found = {}
    for side, own in zip(others, comparison.differences, strict=True):
        for ours, theirs in own.matched.pairs:
            same = ours.case.model_dump(include={"model", "label", "family"})
            for run, entry in ((base.name, ours), (side.name, theirs)):
                found[id(entry)] = entries.from_run(entries.relabelled(entry, **same), run)
    within = {axis for side in comparison.sides for axis in entries.varying_axes(side.entries)}
    overlaid = list(found.values())
    between = [axis for axis in entries.varying_axes(overlaid) if axis not in {"run", *within}]
    return entries.with_variants(overlaid, between)


def write(comparison: RunComparison, folder: Path) -> None:
    """compare.html, compare.md, compare.csv and plots that overlay the runs."""
    if (folder / store.INFO_FILE).exists():
        raise InputError(
            f"{folder} holds a run, whose plots this would replace. Choose another --out."
        )
    base, *others = comparison.sides
    charts = comparisons.of_entries(_overlaid(comparison))
    context = {
        "title": f"From {base.name} to {words.listed(side.name for side in others)}",
        "answer": [Cell(sentence) for sentence in comparison.summary],
        "notices": comparison.notices,
        "changes": comparison.tables,
        "plots": [drawing.save(each, folder / "plots") for each in charts],
        "results": comparison.ratios,
    }
    templating.render(folder, "compare", context)
    files.write(folder / "compare.csv", comparison.ratios.csv())
