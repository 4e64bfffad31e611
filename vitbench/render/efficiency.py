"""The table with a row for each case, as the report, the terminal and CSV give it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vitbench.render import tables
from vitbench.render.notes import mark_notes, plain_notes
from vitbench.render.tables import Cell, Field, Table
from vitbench.results import columns as columns_of
from vitbench.results import entries as entries_of
from vitbench.results.columns import Column
from vitbench.results.ranking import best_first
from vitbench.schema import metrics
from vitbench.schema.errors import InputError, did_you_mean
from vitbench.schema.record import Record

#: From an entry to the one that its ratios are to.
Bases = Callable[[Record], Record | None]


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


def _fastest_rivals(entries: Sequence[Record], metric: str) -> dict[int, Record]:
    """For each entry, by `id`, the fastest of those that it may be compared with."""
    found: dict[int, Record] = {}
    for group in entries_of.rivals(entry for entry in entries if entry.paired(metric)):
        if len(group) > 1 and (ranked := best_first(group, metric)):
            found |= {id(entry): ranked[0] for entry in group}
    return found


def cell(entry: Record, column: Column) -> Cell:
    value = column.shown(entry)
    if column.source != "metric":
        if value is None:
            return Cell("not given", look="gap")
        return Cell(f"{value:g}{entry.dagger(column.name)}", value)
    if value is None:
        return Cell(entry.why_empty(column.name), look="gap")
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


def _figures(column: Column, ratio: tuple[str, Bases] | None) -> Iterator[Field]:
    if column.source == "published":
        yield from tables.TOP1_FIELDS
        return
    yield column.heading, lambda entry: cell(entry, column)
    if ratio and column.source == "metric":
        heading, base = ratio
        yield heading, lambda entry: tables.ratio_cell(entry, base(entry), column.name)


def _status(entry: Record) -> Cell:
    failure = [] if entry.status == "ok" else [entry.outcome]
    return Cell("; ".join([*failure, *entry.warnings()]))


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
        if has_ratios and any(entry.paired(name) for entry in entries for name in timed):
            notes[-1] += (
                " That includes the machine's drift. The ratios were timed in turns, which "
                "cancels drift, so compare models by the ratios."
            )
    notes += columns_of.provenance(columns, entries)
    return [*notes, *mark_notes(entries, *names), *plain_notes(entries)]


def table(
    entries: Sequence[Record],
    names: Sequence[str] = (),
    relative_to: str | None = None,
    brief: bool = False,
) -> Table:
    """`relative_to` adds ratios to that model. The usual columns come with one to the fastest.

    `brief` is for a terminal: short headings, and no column for what a sentence can say.
    """
    columns = [columns_of.named(name, entries) for name in names] or columns_of.usual(entries)
    if brief:
        columns = [replace(c, heading="Params (M)") if c.name == "params" else c for c in columns]
    ratios: dict[str, tuple[str, Bases]] = {}
    speed = next((column.name for column in columns if column.name in metrics.TIMED), None)
    if relative_to is not None:
        base = bases(entries, relative_to)
        ratios = {
            c.name: (tables.ratio_heading(c.title, c.name, relative_to), base)
            for c in columns
            if c.name != "top1_drop"
        }
    elif speed and not names and (fastest := _fastest_rivals(entries, speed)):
        ratios = {speed: ("Ratio to fastest", lambda entry: fastest.get(id(entry)))}
    fields = list(_naming(entries, brief))
    for column in columns:
        fields += _figures(column, ratios.get(column.name))
    if not brief and any(entry.status != "ok" or entry.warnings() for entry in entries):
        fields.append(("Status", _status))
    body = [[fill(entry) for _, fill in fields] for entry in entries]
    return Table(
        [heading for heading, _ in fields],
        [[Cell() if brief and each.look == "gap" else each for each in row] for row in body],
        _notes(entries, columns, bool(ratios), brief) if entries else [],
        keywords=[entry.case.model for entry in entries],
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
    return Table(
        header, body, [*columns_of.measured_note(entries), *mark_notes(entries, *metrics.SCORED)]
    )


def deployment(entries: Sequence[Record]) -> Table:
    """What it takes to get each case going, for those that load a file."""
    names = ("export_time", "load_time", "first_call", "file_size", "memory")
    columns = [columns_of.of_metric(name) for name in names]
    body = [
        [Cell(entry.title), Cell(entry.ran.size_text), *(cell(entry, c) for c in columns)]
        for entry in entries
        if "load_time" in entry.figures
    ]
    note = "Each time was taken once. Cases that share a file show the time of its one export."
    return Table(["Case", "Size", *(column.heading for column in columns)], body, [note])
