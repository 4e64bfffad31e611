"""The table that goes into a paper as it is."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vitbench.report import tables
from vitbench.report.tables import Cell, Table, efficiency
from vitbench.results import columns as columns_of
from vitbench.results import entries as entries_of
from vitbench.results import methods
from vitbench.results.columns import Column
from vitbench.results.entries import grouped
from vitbench.results.published import accuracy
from vitbench.schema import metrics, words
from vitbench.schema.record import Gap, Record

_DASH = "–"
_MOST_DECIMALS = 6
# A dagger means everywhere that a figure is in doubt.
_FOR_DOUBTS, _FOR_THE_REST = "†‡", "§¶"


@dataclass
class _Footnotes:
    signs: dict[str, str] = field(default_factory=dict)

    def sign(self, text: str, series: str = _FOR_THE_REST) -> str:
        used = sum(sign[0] in series for sign in self.signs.values())
        times, which = divmod(used, len(series))
        return self.signs.setdefault(words.sentence(text), series[which] * (times + 1))

    def lines(self) -> list[str]:
        return [f"{sign} {text}" for text, sign in self.signs.items()]


class _Printed(NamedTuple):
    """One printed column, with a cell for each row."""

    span: str
    heading: str
    cells: list[Cell]


def _decimals(column: Column, values: Sequence[float], best: Sequence[float]) -> int:
    """Three digits for the typical figure, two for the least, and enough to show why one is bold."""
    if column.source == "metric" and column.is_merit:
        return 1
    if column.source != "metric":
        return max((len(f"{v:.6f}".rstrip("0").partition(".")[2]) for v in values), default=0)
    sizes = [abs(value) for value in values if value] or [1]
    typical, least = (math.floor(math.log10(v)) for v in (statistics.median(sizes), min(sizes)))
    usual = max(2 - typical, 1 - least, 0)
    others = set(values) - set(best)
    for decimals in range(usual, usual + 3):
        if not {round(v, decimals) for v in best} & {round(v, decimals) for v in others}:
            return decimals
    return usual


def _best(column: Column, entries: Sequence[Record]) -> set[int]:
    """By `id`. Models compete at one size, unless each has a size of its own."""
    if (
        column.is_estimate
        or column.source in ("published", "setting")
        or column.name == "top1_drop"
    ):
        return set()
    own_sizes = len({(e.name, e.ran.size) for e in entries}) == len({e.name for e in entries})

    def contest(entry: Record) -> tuple[object, ...]:
        batch = entry.batch_size if column.name in metrics.PER_BATCH else None
        size, method = None if own_sizes else entry.ran.size, methods.of(entry, column.name)
        return entry.case.kind, size, entry.variant, batch, method

    contests = grouped(filter(column.decides, entries), contest).values()
    return {id(entry) for rivals in contests if len(rivals) > 1 for entry in column.best(rivals)}


def _signs(entry: Record, column: Column, notes: _Footnotes) -> str:
    return ",".join(
        notes.sign(f"Not compared: {doubt}", _FOR_DOUBTS) for doubt in column.doubts(entry)
    )


def _empty(entry: Record, column: Column, notes: _Footnotes) -> Cell:
    gap = entry.gap(column.name) if column.source == "metric" else Gap.INAPPLICABLE
    if gap is Gap.INAPPLICABLE:
        return Cell(_DASH, look="gap")
    why = "the suite did not ask for it" if gap is Gap.NOT_ASKED else entry.why_empty(column.name)
    return Cell(_DASH, look="gap", signs=notes.sign(f"No figure: {why}"))


def _published(entry: Record, notes: _Footnotes) -> Cell:
    if (found := accuracy.nearest(entry.ran)) is None:
        return Cell(_DASH, look="gap")
    if not accuracy.of(entry.ran):
        note = f"{entry.name} has {found.top1:.1f} in fp32 at {tables.published_for(found)}"
        return Cell(_DASH, look="gap", signs=notes.sign(note))
    data = accuracy.PRETRAINING[found.pretraining]
    signs = "" if found.pretraining == "in1k" else notes.sign(f"Trained on {data}")
    return Cell(f"{found.top1:.1f}", found.top1, signs=signs)


def _cells(column: Column, entries: Sequence[Record], notes: _Footnotes) -> dict[int, Cell]:
    if column.source == "published":
        return {id(entry): _published(entry, notes) for entry in entries}
    values = {id(e): value for e in entries if (value := column.shown(e)) is not None}
    best = _best(column, entries)
    decimals = _decimals(column, list(values.values()), [values[key] for key in best])
    spec = ".1e" if decimals > _MOST_DECIMALS or column.name == "output_error" else f",.{decimals}f"

    is_mixed = methods.are_mixed(entries, column.name)

    def cell(entry: Record) -> Cell:
        if (value := values.get(id(entry))) is None:
            return _empty(entry, column, notes)
        text, signs = format(value, spec), _signs(entry, column, notes)
        if is_mixed and methods.of(entry, column.name) == methods.RESIDENT:
            apart = (
                "Resident memory, which cannot be compared with the allocator's peak in other rows"
            )
            signs = ",".join(filter(None, [signs, notes.sign(apart)]))
        if column.is_estimate:
            return Cell(tables.ESTIMATE + text, value, "estimate", signs=signs)
        return Cell(text, value, "best" if id(entry) in best else "", signs=signs)

    return {id(entry): cell(entry) for entry in entries}


def _spread(
    heading: str,
    cells: dict[int, Cell],
    rows: Sequence[Sequence[Record]],
    by_size: bool,
    is_score: bool = False,
) -> Iterator[_Printed]:
    """A column for each size, unless no row's figure depends on it. A score skips those it lacks."""
    same_sizes = len({tuple(entry.ran.size for entry in row) for row in rows}) == 1
    if not by_size or (same_sizes and all(len({cells[id(e)] for e in row}) == 1 for row in rows)):
        yield _Printed("", heading, [cells[id(row[0])] for row in rows])
        return
    every = sorted((entry for row in rows for entry in row), key=lambda entry: entry.ran.side)
    for size in dict.fromkeys(entry.ran.size_text for entry in every):
        own = ([cells[id(e)] for e in row if e.ran.size_text == size] for row in rows)
        column = [found[0] if found else Cell(_DASH, look="gap") for found in own]
        if not is_score or any(cell.look != "gap" for cell in column):
            yield _Printed(heading, _size(size), column)


def _size(text: str) -> str:
    return text.replace("x", "×")


def _naming(
    rows: Sequence[Sequence[Record]], by_size: bool, notes: _Footnotes
) -> Iterator[_Printed]:
    def name(row: Sequence[Record]) -> Cell:
        remarks = dict.fromkeys(note for entry in row for note in entry.untimed_notes)
        return Cell(row[0].name, signs=",".join(map(notes.sign, remarks)))

    first = [row[0] for row in rows]
    yield _Printed("", "Model", [name(row) for row in rows])
    if not by_size and len({entry.ran.size for entry in first}) > 1:
        yield _Printed("", "Size", [Cell(_size(entry.ran.size_text)) for entry in first])
    if any(entry.variant for entry in first):
        yield _Printed("", "Settings", [Cell(entry.variant) for entry in first])


def _caption(entries: Sequence[Record], columns: Sequence[Column], has_bold: bool) -> str:
    sizes = {entry.ran.size_text for entry in entries}
    at = f" at {_size(sizes.pop())}" if len(sizes) == 1 else ""
    scored = any(column.is_merit for column in columns)
    parts = [f"{'Scores and costs' if scored else 'Costs'}{at}."]
    if any(column.needs_a_device for column in columns):
        parts.append(f"Measured on {entries_of.conditions(entries)}.")
    elif {entry.case.mode for entry in entries} == {"train"}:
        parts.append("Counts cover the forward and backward passes.")
    if any(column.name in ("macs", "flops") for column in columns):
        parts.append("Counts are for one image, and one MAC is two FLOPs.")
    for column in columns:
        widths = [figure.half_width for e in entries if (figure := column.read(e)) and figure.value]
        if column.is_merit:
            if reach := max(
                (max(f.high - f.value, f.value - f.low) for e in entries if (f := column.read(e))),
                default=0,
            ):
                parts.append(
                    f"{column.title} is known to within ±{math.ceil(10 * reach) / 10} points."
                )
        elif any(widths):
            level = "90%" if column.is_estimate else "95%"
            widest = math.ceil(100 * max(widths))
            parts.append(f"{column.title} has {level} intervals of up to ±{widest}%.")
    parts += columns_of.provenance(columns, entries, who="us")
    if has_bold:
        contests = {(entry.ran.size, entry.variant) for entry in entries}
        several = len(contests) > 1 and len(entries) > len({entry.name for entry in entries})
        among = " at each size and setting" if several else ""
        parts.append(f"The best{among} is in bold, with any that tie.")
    return " ".join(parts)


def table(
    entries: Sequence[Record],
    names: Sequence[str] = (),
    relative_to: str | None = None,
    by_size: bool = False,
) -> Table:
    """Rows keep the suite's order, except that a group's stand together."""
    entries = entries_of.without_prefixes(entries)
    chosen = [columns_of.named(name, entries) for name in names] or columns_of.usual(entries)
    if any(entry.case.batch_size == "max" for entry in entries):
        chosen.insert(0, columns_of.named("batch_size", entries))
    columns = [columns_of.in_a_fit_unit(column, entries) for column in chosen]
    rows: list[list[Record]] = []
    sections, notes = {}, _Footnotes()
    for group, members in grouped(entries, lambda entry: entry.group).items():
        sections[len(rows)] = group or ""
        rows += grouped(members, lambda entry: entry.title if by_size else id(entry)).values()
    printed = list(_naming(rows, by_size, notes))
    base = efficiency.bases(entries, relative_to) if relative_to is not None else None
    for column in columns:
        shown = entries
        if by_size and column.source == "published":  # no footnote for a cell that is left out
            sizes = {entry.ran.size for entry in entries if column.read(entry)}
            shown = [entry for entry in entries if entry.ran.size in sizes]
        cells = dict.fromkeys(map(id, entries), Cell(_DASH, look="gap")) | _cells(
            column, shown, notes
        )
        printed += _spread(column.heading, cells, rows, by_size, column.is_score)
        if base and column.source == "metric" and column.name != "top1_drop":
            ratios = {id(e): _ratio(e, base(e), column, notes) for e in entries}
            printed += _spread(
                tables.ratio_heading(column.title, column.name, str(relative_to)),
                ratios,
                rows,
                by_size,
            )
    has_bold = any(cell.look == "best" for each in printed for cell in each.cells)
    return Table(
        [each.heading for each in printed],
        list(zip(*(each.cells for each in printed), strict=True)),
        notes.lines(),
        _caption(entries, columns, has_bold),
        sections,
        [each.span for each in printed] if any(each.span for each in printed) else (),
    )


def _ratio(entry: Record, base: Record | None, column: Column, notes: _Footnotes) -> Cell:
    cell = tables.ratio_cell(entry, base, column.name, marks=False)
    if base is None or cell.value is None:
        return Cell(_DASH, look="gap")
    signs = _signs(entry, column, notes) or _signs(base, column, notes)
    return replace(cell, signs=signs)
