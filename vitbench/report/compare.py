"""Runs side by side: what changed from the first to each other, and then every figure."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench.plots import comparisons
from vitbench.render import tables, templating
from vitbench.render.notes import mark_notes
from vitbench.render.tables import Cell, Table
from vitbench.report import changes, sides
from vitbench.report.changes import Change
from vitbench.report.sides import Matched, Side
from vitbench.results import entries
from vitbench.runs import files, store
from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Record

_COMPARED = ("params", "macs", "memory", "latency", "throughput")
_UNKNOWN = "not stated"
_MOST_NAMED = 5


class Comparison(NamedTuple):
    sides: list[Side]
    #: The first side with each other.
    matches: list[Matched]
    summary: list[str]
    #: What changed, by title. None is empty.
    tables: dict[str, Table]
    ratios: Table
    notices: list[str]


def _conditions(every: Sequence[Side]) -> Table:
    body = []
    for key in dict.fromkeys(key for side in every for key in side.conditions):
        values = [str(side.conditions.get(key) or _UNKNOWN) for side in every]
        if len(set(values)) > 1:
            body.append([Cell(key), *map(Cell, values)])
    return Table(["Condition", *(side.name for side in every)], body)


def _largest(found: Sequence[Change], what: str) -> str:
    first = found[0]
    old, new = (cell.text for cell in first.amounts())
    return (
        f"The largest {what} is in {first.after.title} at {first.after.ran.size_text}: "
        f"{first.column.title} from {old} to {new}, {first.in_words()}."
    )


def _summary(
    matched: Matched, found: Sequence[Change], verdicts: Table, models: Table
) -> Iterator[str]:
    if failing := [after for _, after in changes.newly_failing(matched)]:
        for outcome, own in entries.grouped(failing, lambda entry: entry.outcome).items():
            yield f"Now {outcome}: {entries.named(own)}."
    flipped = [
        f"{c.text} (now {now.text})" for c, _, now, _ in verdicts.body if now.look == "alarm"
    ]
    if flipped:
        yield f"Verdicts that flipped: {words.listed(flipped, _MOST_NAMED)}."
    exact, timing, noise, undecided = (
        [change for change in found if change.kind == kind]
        for kind in ("exact", "timing", "noise", "undecided")
    )
    yield _largest(exact, "exact change") if exact else "No exact figure changed."
    if timing:
        yield _largest(timing, "change in time")
    if noise:
        yield f"{words.counted(len(noise), 'timing')} changed by no more than noise."
    if undecided:
        yield f"For {words.counted(len(undecided), 'figure')}, it cannot be told whether it changed."
    for word in ("changed", "added", "removed"):
        if names := [name.text for name, change, _ in models.body if change.text == word]:
            yield f"Models {word}: {words.listed(names, _MOST_NAMED)}."


def _changes(base: Side, other: Side, matched: Matched) -> tuple[list[str], dict[str, Table]]:
    found = changes.figures(base, other, matched)
    verdicts, models = changes.verdict_table(base, other), changes.model_table(base, other, matched)
    return list(_summary(matched, found, verdicts, models)), {
        "Cases that now fail, or now work": changes.status_table(matched),
        "Verdicts that changed": verdicts,
        "Exact figures that changed": changes.figure_table(found, "exact"),
        "Timings that changed beyond noise": changes.figure_table(found, "timing"),
        "Models changed, added or removed": models,
        "Differences that prove nothing": changes.figure_table(found, "undecided"),
    }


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


def _ratios(every: Sequence[Side], matches: Sequence[Matched]) -> Table:
    others = zip(every[1:], matches, strict=True)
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


def compare(paths: Sequence[Path]) -> Comparison:
    if len(paths) < 2:
        raise InputError("Give at least two run folders or timm tables to compare.")
    base, *others = every = list(map(sides.read, paths, sides.names(paths)))
    matches = [sides.match(base, other) for other in others]
    if not any(matched.pairs for matched in matches):
        held = " ".join(
            f"{side.name} has {entries.named(side.entries) or 'none'}." for side in every
        )
        raise InputError(f"These have no model at the same size and mode in common. {held}")
    summary: list[str] = []
    found: dict[str, Table] = {}
    for other, matched in zip(others, matches, strict=True):
        sentences, own = _changes(base, other, matched)
        prefix = f"{other.name}: " if len(others) > 1 else ""
        summary += [prefix + sentence for sentence in sentences]
        found |= {prefix + title: table for title, table in own.items() if table.body}
    if (conditions := _conditions(every)).body:
        found["Conditions that differ"] = conditions
        summary.append(
            f"Conditions that differ: {words.listed(r[0].text for r in conditions.body)}."
        )
    else:
        summary.append("No recorded condition differs.")
    notices = [notice for side in every for notice in side.notices]
    return Comparison(every, matches, summary, found, _ratios(every, matches), notices)


def _overlaid(comparison: Comparison) -> list[Record]:
    """The cases in common, each under the name that it has in the first run."""
    base, *others = comparison.sides
    found = {}
    for side, matched in zip(others, comparison.matches, strict=True):
        for ours, theirs in matched.pairs:
            same = ours.case.model_dump(include={"model", "label", "family"})
            for run, entry in ((base.name, ours), (side.name, theirs)):
                found[id(entry)] = entries.from_run(entries.relabelled(entry, **same), run)
    within = {axis for side in comparison.sides for axis in entries.varying_axes(side.entries)}
    overlaid = list(found.values())
    between = [axis for axis in entries.varying_axes(overlaid) if axis not in {"run", *within}]
    return entries.with_variants(overlaid, between)


def write(comparison: Comparison, folder: Path) -> None:
    """compare.html, compare.md, compare.csv and plots that overlay the runs."""
    if (folder / store.INFO_FILE).exists():
        raise InputError(
            f"{folder} holds a run, whose plots this would replace. Choose another --out."
        )
    base, *others = comparison.sides
    context = {
        "title": f"From {base.name} to {words.listed(side.name for side in others)}",
        "answer": [Cell(sentence) for sentence in comparison.summary],
        "notices": comparison.notices,
        "changes": comparison.tables,
        "plots": comparisons.of_entries(_overlaid(comparison), folder / "plots"),
        "results": comparison.ratios,
    }
    templating.render(folder, "compare", context)
    files.write(folder / "compare.csv", comparison.ratios.csv())
