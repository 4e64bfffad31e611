"""The table of cases as the report, the terminal and CSV give it: each figure with its interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from vitbench.report.notes import mark_notes, method_notes, named_cases, plain_notes
from vitbench.report.tables import Cell, Table, cases, cells
from vitbench.report.tables.cases import Field
from vitbench.results import columns, units
from vitbench.results.columns import Column
from vitbench.results.conditions import mixed_methods
from vitbench.results.published import accuracy as published
from vitbench.results.ranking import best_first
from vitbench.results.rivals import rivals, timed_apart
from vitbench.results.row import Row, RowKey
from vitbench.results.variants import shared_settings
from vitbench.schema import metrics

#: "brief" is for a terminal: short headings, and no column for what a sentence can say. A "page"
#: adds reasons and published top-1. The headings of "data" never depend on the results.
Form = Literal["data", "brief", "page"]
_SHARES = {
    "backbone_macs": "Backbone MACs (G)",
    "head_macs": "Head MACs (G)",
    "head_params": "Head parameters (M)",
}
_RESIDENT = "‡"
_SIZE = Field("Size", lambda row: Cell(row.ran.size_text))
_CASE_AND_SIZE = [Field("Case", lambda row: Cell(row.title)), _SIZE]


def _fastest(rows: Sequence[Row], metric: str) -> dict[RowKey, Row]:
    """Return for each row that was timed in turns the fastest of its rivals, in any settings."""
    fastest: dict[RowKey, Row] = {}
    for group in rivals((row for row in rows if row.paired(metric)), across=["settings"]):
        if (
            len(group) > 1
            and not timed_apart(group, metric)
            and (ranked := best_first(group, metric))
        ):
            fastest |= {row.key: ranked[0] for row in group}
    return fastest


def _ratios_to_fastest(fastest: Mapping[RowKey, Row], metric: str, form: Form) -> Iterator[Field]:
    """Yield the ratio, and a field that names the fastest unless the heading or a note does."""
    titles = {base.title for base in fastest.values()}
    named = f" ({min(titles)})" if form == "page" and len(titles) == 1 else ""
    yield Field(
        f"Ratio to fastest{named}", lambda row: cells.ratio_cell(row, fastest.get(row.key), metric)
    )
    if form != "brief" and not named:
        yield Field(
            "Fastest", lambda row: Cell(fastest[row.key].title if row.key in fastest else "")
        )


def _one_size(rows: Sequence[Row]) -> str | None:
    sizes = {row.ran.size_text for row in rows}
    return sizes.pop() if len(sizes) == 1 else None


def _naming(rows: Sequence[Row], brief: bool) -> Iterator[Field]:
    yield Field("Model", lambda row: Cell(row.name))
    if not (brief and _one_size(rows)):
        yield _SIZE
    if any(row.variant for row in rows):
        yield Field("Settings", lambda row: Cell(row.variant))


def _group_and_batch(rows: Sequence[Row], brief: bool) -> Iterator[Field]:
    if any(row.group for row in rows) and not brief:
        yield Field("Group", lambda row: Cell(row.group or ""))
    if any(row.case.batch_size == "max" for row in rows):
        yield Field("Batch", lambda row: Cell(str(row.batch_size or ""), row.batch_size))


def _fields_of(column: Column, rows: Sequence[Row], form: Form) -> list[Field]:
    if column.source == "published":
        return cells.TOP1_FIELDS
    is_mixed = form != "data" and mixed_methods(rows, column.name)

    def figure(row: Row) -> Cell:
        cell = cells.column_cell(row, column)
        if is_mixed and row.is_resident(column.name):
            return replace(cell, text=cell.text + _RESIDENT)
        return Cell() if form == "brief" and cell.look == "gap" else cell

    return [Field(column.heading, figure)]


def _share(row: Row, name: str) -> Cell:
    if not (row.case.head and row.counts):
        return Cell()
    metric = name.partition("_")[2]
    value = row.counts.shares()[name] / metrics.METRICS[metric].unit.scale
    return Cell(units.number(value) + row.dagger(metric), value)


def _status(row: Row) -> Cell:
    failure = [] if row.status == "ok" else [row.outcome]
    return Cell("; ".join([*failure, *row.warnings()]))


def _with_reasons(line: Sequence[Cell], row: Row) -> list[Cell]:
    """Give each reason once, in the first empty cell that it explains, or else beside the status."""
    shown, told = [], {""}
    for cell in line:
        shown.append(replace(cell, detail="") if cell.detail in told else cell)
        told.add(cell.detail)
    if row.status != "ok" and (reason := cells.short_reason(row.reason)) not in told:
        shown[-1] = replace(shown[-1], text=f"{shown[-1].text}: {reason}")
    return shown


def _resident_notes(rows: Sequence[Row], *figures: str) -> list[str]:
    return [f"{_RESIDENT} Resident memory. {note}" for note in method_notes(rows, *figures)]


def _notes(
    rows: Sequence[Row], chosen: Sequence[Column], has_ratios: bool, brief: bool
) -> list[str]:
    names = [column.name for column in chosen]
    shared = filter(None, [_one_size(rows) if brief else None, shared_settings(rows)])
    notes = [f"Settings: {', '.join(shared)}. Counts are for one image."]
    if timed := [name for name in names if name in metrics.TIMED]:
        note = "A time's 95% interval allows for the difference between runs."
        if any(row.is_timed_in_another_way for row in rows):
            note = "± is half the width of a timing's 95% interval."
        if has_ratios and any(row.paired(name) for row in rows for name in timed):
            note += " The machine's drift cancels from ratios, so compare models by those."
        notes.append(note)
    notes += [*_resident_notes(rows, *names), *columns.provenance(chosen, rows)]
    return [*notes, *mark_notes(rows, *names), *plain_notes(rows)]


def _columns(rows: Sequence[Row], names: Sequence[str], form: Form) -> list[Column]:
    chosen = [columns.named(name, rows) for name in names] or columns.usual(rows)
    if form == "brief":
        return [replace(c, heading="Params (M)") if c.name == "params" else c for c in chosen]
    unscored = not any(column.is_merit for column in chosen)
    if form == "page" and unscored and any(published.nearest(row.ran) for row in rows):
        chosen.append(columns.PUBLISHED)
    return chosen


def table(
    rows: Sequence[Row],
    names: Sequence[str] = (),
    relative_to: str | None = None,
    form: Form = "data",
) -> Table:
    """Return the table of these columns, with ratios to `relative_to`, the reference or the fastest."""
    chosen, brief = _columns(rows, names, form), form == "brief"
    speed = next((column.name for column in chosen if column.name in metrics.TIMED), None)
    reference = cases.reference_among(rows) if relative_to is None and not names else None
    to_the_fastest = speed and not (names or relative_to or reference)
    fastest = _fastest(rows, speed) if speed and to_the_fastest else {}
    naming, fields = list(_naming(rows, brief)), list(_group_and_batch(rows, brief))
    for column in chosen:
        fields += _fields_of(column, rows, form)
        base = reference if reference and column.name == (speed or "macs") else relative_to
        fields += cases.ratio_fields(column, rows, base, cells.ratio_cell)
        if form == "page" and column.name == "macs" and any(row.case.head for row in rows):
            fields += [Field(title, partial(_share, name=name)) for name, title in _SHARES.items()]
        if fastest and column.name == speed:
            fields += _ratios_to_fastest(fastest, column.name, form)
    if not brief and any(row.status != "ok" or row.warnings() for row in rows):
        fields.append(Field("Status", _status))
    laid_out = cases.table(rows, naming, fields)
    body = list(map(_with_reasons, laid_out.body, rows)) if form == "page" else laid_out.body
    notes = (
        _notes(rows, chosen, bool(fastest or relative_to or (reference and speed)), brief)
        if rows
        else []
    )
    if fastest and brief:
        bases = {base.key: base for base in fastest.values()}.values()
        which = (
            "Of the times with no †, the"
            if any(row.marked(*metrics.TIMED) for row in rows)
            else "The"
        )
        notes.insert(1, f"{which} fastest is {named_cases(bases)}.")
    return replace(laid_out, body=body, notes=notes, naming=len(naming) - 1)


def _fields_for(names: Sequence[str], rows: Sequence[Row]) -> list[Field]:
    return [field for name in names for field in _fields_of(columns.of_metric(name), rows, "page")]


def accuracy(rows: Sequence[Row]) -> Table:
    """Return the table of how each score was taken."""

    def images(row: Row) -> Cell:
        count = row.accuracy.images_scored if row.accuracy else 0
        return Cell(f"{count:,}", count)

    fields = [
        *_fields_for(metrics.SCORED, rows),
        Field("Images", images),
        Field("Weights", lambda row: Cell((row.counts and row.counts.built.get("weights")) or "")),
        Field("Preprocessing", lambda row: Cell(row.preprocessing or "")),
    ]
    notes = [*columns.measured_note(rows), *mark_notes(rows, *metrics.SCORED)]
    scored = [row for row in rows if row.accuracy]
    return replace(cases.table(scored, _CASE_AND_SIZE, fields), notes=notes, naming=1)


def deployment(rows: Sequence[Row]) -> Table:
    """Return the table of what it takes to get each case going, for those that load a file."""
    loaded = [row for row in rows if "load_time" in row.figures]
    fields = _fields_for(("export_time", "load_time", "first_call", "file_size", "memory"), loaded)
    notes = ["Each time was taken once. Cases that share a file show the time of its one export."]
    notes += _resident_notes(loaded, "memory")
    return replace(cases.table(loaded, _CASE_AND_SIZE, fields), notes=notes, naming=1)
