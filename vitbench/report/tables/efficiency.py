"""The table with a row for each case, as the report, the terminal and CSV give it."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from vitbench.report import tables
from vitbench.report.notes import mark_notes, plain_notes
from vitbench.report.tables import Cell, Field, Table
from vitbench.results import columns as columns_of
from vitbench.results import entries as entries_of
from vitbench.results import methods
from vitbench.results.columns import Column
from vitbench.results.published import accuracy as published
from vitbench.results.ranking import best_first
from vitbench.schema import metrics, words
from vitbench.schema.errors import InputError, did_you_mean
from vitbench.schema.record import Record

#: From an entry to the one that its ratios are to.
Bases = Callable[[Record], Record | None]
#: "brief" is for a terminal: short headings, and no column for what a sentence can say. A "page"
#: adds reasons and published top-1. The headings of "data" never depend on the results.
Form = Literal["data", "brief", "page"]
_SHARES = {
    "backbone_macs": "Backbone MACs (G)",
    "head_macs": "Head MACs (G)",
    "head_params": "Head parameters (M)",
}
_RESIDENT, _MOST_REASON_CHARACTERS = "‡", 320


def bases(entries: Sequence[Record], model: str) -> Bases:
    """That model, by its label or else its name, at the same size and settings."""
    own = [entry for entry in entries if entry.case.label == model]
    own = own or [e for e in entries if model in (e.case.model, e.case.model.partition(":")[2])]
    labels = list(dict.fromkeys(entry.name for entry in own))
    if not labels:
        hint = did_you_mean(model, {entry.case.label for entry in entries})
        raise InputError(f"This run has no model {model!r}.{hint}")
    if len(labels) > 1:
        raise InputError(f"{model} could be {' or '.join(labels)}. Use the label.")
    found = {(entry.ran.size, entry.variant): entry for entry in own}
    return lambda entry: found.get((entry.ran.size, entry.variant))


def _fastest(entries: Sequence[Record], metric: str) -> dict[int, Record]:
    """For each entry, by `id`, the fastest case of its size, batch and mode, in any settings."""
    found: dict[int, Record] = {}
    in_turns = (entry for entry in entries if entry.paired(metric))
    contests = entries_of.grouped(
        in_turns, lambda e: (e.case.kind, e.ran.size, e.batch_size, e.case.mode, e.case.device)
    )
    for group in contests.values():
        if len(group) > 1 and (ranked := best_first(group, metric)):
            found |= {id(entry): ranked[0] for entry in group}
    return found


def _ratios_to_fastest(fastest: Mapping[int, Record], metric: str, form: Form) -> Iterator[Field]:
    """A page names the fastest in the heading, or in a column if it changes. A terminal has a note."""
    titles = {base.title for base in fastest.values()}
    named = f" ({min(titles)})" if form == "page" and len(titles) == 1 else ""
    yield f"Ratio to fastest{named}", lambda e: tables.ratio_cell(e, fastest.get(id(e)), metric)
    if form != "brief" and not named:
        yield "Fastest", lambda e: Cell(fastest[id(e)].title if id(e) in fastest else "")


def _short(reason: str | None) -> str:
    return textwrap.shorten(words.one_line(reason or ""), _MOST_REASON_CHARACTERS, placeholder=" …")


def cell(entry: Record, column: Column) -> Cell:
    value = column.shown(entry)
    if column.source != "metric":
        if value is None:
            return Cell("not given", look="gap")
        return Cell(f"{value:g}{entry.dagger(column.name)}", value)
    if value is None:
        reason = _short(entries_of.reason_for_lacking(entry, column.name))
        return Cell(entry.why_empty(column.name), look="gap", detail=reason)
    return tables.figure_cell(entry, column.name)


def _naming(entries: Sequence[Record], brief: bool) -> Iterator[Field]:
    yield "Model", lambda entry: Cell(entry.name)
    if not (brief and _one_size(entries)):
        yield "Size", lambda entry: Cell(entry.ran.size_text)
    if any(entry.variant for entry in entries):
        yield "Settings", lambda entry: Cell(entry.variant)
    if any(entry.group for entry in entries) and not brief:
        yield "Group", lambda entry: Cell(entry.group or "")
    if any(entry.case.batch_size == "max" for entry in entries):
        yield "Batch", lambda entry: Cell(str(entry.batch_size or ""), entry.batch_size)


def _one_size(entries: Sequence[Record]) -> str | None:
    sizes = {entry.ran.size_text for entry in entries}
    return sizes.pop() if len(sizes) == 1 else None


def _figures(
    column: Column, entries: Sequence[Record], relative_to: str | None, form: Form
) -> Iterator[Field]:
    if column.source == "published":
        yield from tables.TOP1_FIELDS
        return
    is_mixed = form != "data" and methods.are_mixed(entries, column.name)

    def figure(entry: Record) -> Cell:
        found = cell(entry, column)
        is_apart = is_mixed and methods.of(entry, column.name) == methods.RESIDENT
        return replace(found, text=found.text + _RESIDENT) if is_apart else found

    yield column.heading, figure
    if relative_to is not None and column.source == "metric" and column.name != "top1_drop":
        base = bases(entries, relative_to)
        heading = tables.ratio_heading(column.title, column.name, relative_to)
        yield heading, lambda entry: tables.ratio_cell(entry, base(entry), column.name)


def _share(entry: Record, name: str) -> Cell:
    if not (entry.case.head and entry.counts):
        return Cell()
    metric = name.partition("_")[2]
    value = entry.counts.shares()[name] / metrics.METRICS[metric].unit.scale
    return Cell(metrics.number(value) + entry.dagger(metric), value)


def _status(entry: Record) -> Cell:
    failure = [] if entry.status == "ok" else [entry.outcome]
    return Cell("; ".join([*failure, *entry.warnings()]))


def _with_reasons(row: Sequence[Cell], entry: Record) -> list[Cell]:
    """Each reason once, in the first empty cell that it explains, or else beside the status."""
    found, told = [], {""}
    for each in row:
        found.append(replace(each, detail="") if each.detail in told else each)
        told.add(each.detail)
    if entry.status != "ok" and (reason := _short(entry.reason)) not in told:
        found[-1] = replace(found[-1], text=f"{found[-1].text}: {reason}")
    return found


def _notes(
    entries: Sequence[Record], columns: Sequence[Column], has_ratios: bool, brief: bool
) -> list[str]:
    names = [column.name for column in columns]
    shared = filter(
        None, [_one_size(entries) if brief else None, entries_of.shared_settings(entries)]
    )
    notes = [f"Settings: {', '.join(shared)}. Counts are for one image."]
    if timed := [name for name in names if name in metrics.TIMED]:
        notes.append("± is half the width of a timing's 95% interval.")
        if not any(entry.is_timed_in_another_way for entry in entries):
            notes[-1] = "A time's 95% interval allows for the difference between runs."
        if has_ratios and any(entry.paired(name) for entry in entries for name in timed):
            notes[-1] += " The machine's drift cancels from ratios, so compare models by those."
    for note in (note for name in names for note in methods.notes(entries, name)):
        notes.append(f"{_RESIDENT} Resident memory. {note}")
    notes += columns_of.provenance(columns, entries)
    return [*notes, *mark_notes(entries, *names), *plain_notes(entries)]


def _columns(entries: Sequence[Record], names: Sequence[str], form: Form) -> list[Column]:
    columns = [columns_of.named(name, entries) for name in names] or columns_of.usual(entries)
    if form == "brief":
        return [replace(c, heading="Params (M)") if c.name == "params" else c for c in columns]
    unscored = not any(column.is_merit for column in columns)
    if form == "page" and unscored and any(published.nearest(entry.ran) for entry in entries):
        columns.append(columns_of.PUBLISHED)
    return columns


def table(
    entries: Sequence[Record],
    names: Sequence[str] = (),
    relative_to: str | None = None,
    form: Form = "data",
) -> Table:
    """`relative_to` adds ratios to that model. The usual columns come with one to the fastest."""
    columns, brief = _columns(entries, names, form), form == "brief"
    speed = next((column.name for column in columns if column.name in metrics.TIMED), None)
    fastest = _fastest(entries, speed) if speed and not names and relative_to is None else {}
    naming = list(_naming(entries, brief))
    fields = list(naming)
    for column in columns:
        fields += _figures(column, entries, relative_to, form)
        if form == "page" and column.name == "macs" and any(e.case.head for e in entries):
            fields += [(heading, partial(_share, name=name)) for name, heading in _SHARES.items()]
        if fastest and column.name == speed:
            fields += _ratios_to_fastest(fastest, column.name, form)
    if not brief and any(entry.status != "ok" or entry.warnings() for entry in entries):
        fields.append(("Status", _status))
    body = [[fill(entry) for _, fill in fields] for entry in entries]
    if form == "page":
        body = list(map(_with_reasons, body, entries))
    notes = _notes(entries, columns, bool(fastest or relative_to), brief) if entries else []
    if fastest and brief:
        references = {id(base): base for base in fastest.values()}.values()
        notes.insert(1, f"The fastest is {entries_of.named(references)}.")
    return Table(
        [heading for heading, _ in fields],
        [[Cell() if brief and each.look == "gap" else each for each in row] for row in body],
        notes,
        about=[[entry] for entry in entries],
        naming=sum(heading in ("Size", "Settings") for heading, _ in naming),
    )


def accuracy(entries: Sequence[Record]) -> Table:
    """How each score was taken."""
    columns = [columns_of.of_metric(name) for name in metrics.SCORED]
    body = [
        [
            Cell(entry.title),
            Cell(entry.ran.size_text),
            *(cell(entry, column) for column in columns),
            Cell(f"{entry.accuracy.images_scored:,}", entry.accuracy.images_scored),
            Cell((entry.counts and entry.counts.built.get("weights")) or ""),
            Cell(entry.preprocessing or ""),
        ]
        for entry in entries
        if entry.accuracy
    ]
    header = ["Case", "Size", *(c.heading for c in columns), "Images", "Weights", "Preprocessing"]
    notes = [*columns_of.measured_note(entries), *mark_notes(entries, *metrics.SCORED)]
    return Table(header, body, notes, about=[[e] for e in entries if e.accuracy], naming=1)


def deployment(entries: Sequence[Record]) -> Table:
    """What it takes to get each case going, for those that load a file."""
    names = ("export_time", "load_time", "first_call", "file_size", "memory")
    loaded = [entry for entry in entries if "load_time" in entry.figures]
    fields = [f for n in names for f in _figures(columns_of.of_metric(n), loaded, None, "page")]
    body = [
        [Cell(entry.title), Cell(entry.ran.size_text), *(fill(entry) for _, fill in fields)]
        for entry in loaded
    ]
    notes = ["Each time was taken once. Cases that share a file show the time of its one export."]
    notes += [f"{_RESIDENT} Resident memory. {note}" for note in methods.notes(loaded, "memory")]
    header = ["Case", "Size", *(heading for heading, _ in fields)]
    return Table(header, body, notes, about=[[entry] for entry in loaded], naming=1)
