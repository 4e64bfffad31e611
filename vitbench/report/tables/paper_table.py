"""The table that goes into a paper as it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from vitbench.report.tables import ESTIMATE, Cell, Table, cases, cells
from vitbench.report.tables.cases import BySize, Field
from vitbench.results import columns, units
from vitbench.results.columns import Column
from vitbench.results.conditions import mixed_methods
from vitbench.results.published import accuracy
from vitbench.results.rivals import Difference, rivals, timed_apart
from vitbench.results.row import Gap, Row, RowKey, grouped
from vitbench.results.variants import caption_settings, have_one_size_each, without_prefixes
from vitbench.schema import words

_DASH = "–"
_NO_FIGURE = Cell(_DASH, look="gap")
_BY_SIZE = BySize(lambda case: _size(case.size_text), _NO_FIGURE)
_RESIDENT = "Resident memory, which cannot be compared with the allocator's peak in other rows"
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


def _decimals(column: Column, values: Sequence[float], best: Sequence[float]) -> int:
    """Return a column's decimals, which are enough to show why a figure is bold."""
    if column.source != "metric":  # as the user gave them
        return max((len(f"{v:.6f}".rstrip("0").partition(".")[2]) for v in values), default=0)
    if column.is_merit:
        return 1
    usual = units.usual_decimals(values)
    return units.telling_decimals(best, set(values) - set(best), range(usual, usual + 3))


def _best(column: Column, rows: Sequence[Row]) -> set[RowKey]:
    """Return the rows to set in bold. Models compete at one size, unless each has one of its own."""
    is_no_contest = column.source in ("published", "setting") or column.name == "top1_drop"
    if column.is_estimate or is_no_contest:
        return set()
    across: list[Difference] = ["sizes"] if have_one_size_each(rows) else []
    groups = rivals(filter(column.decides, rows), column.name, across=across)
    contests = (g for g in groups if len(g) > 1 and not timed_apart(g, column.name))
    return {row.key for group in contests for row in column.best(group)}


def _signs(doubts: Sequence[str], notes: _Footnotes) -> str:
    return ",".join(notes.sign(f"Not compared: {doubt}", _FOR_DOUBTS) for doubt in doubts)


def _empty(row: Row, column: Column, notes: _Footnotes) -> Cell:
    gap = row.gap(column.name) if column.source == "metric" else Gap.INAPPLICABLE
    if gap is Gap.INAPPLICABLE:
        return _NO_FIGURE
    why = "the suite did not ask for it" if gap is Gap.NOT_ASKED else row.why_empty(column.name)
    return Cell(_DASH, look="gap", signs=notes.sign(f"No figure: {why}"))


def _published(row: Row, notes: _Footnotes) -> Cell:
    if (published := accuracy.nearest(row.ran)) is None:
        return _NO_FIGURE
    if not accuracy.of(row.ran):
        note = f"{row.name} has {published.top1:.1f} in fp32 at {cells.published_for(published)}"
        return Cell(_DASH, look="gap", signs=notes.sign(note))
    data = accuracy.PRETRAINING[published.pretraining]
    signs = "" if published.pretraining == "in1k" else notes.sign(f"Trained on {data}")
    return Cell(f"{published.top1:.1f}", published.top1, signs=signs)


def _published_field(rows: Sequence[Row], by_size: bool, notes: _Footnotes) -> Field:
    sizes = {row.ran.size for row in rows if not by_size or columns.PUBLISHED.read(row)}

    def cell(row: Row) -> Cell:
        """Give no footnote for a size whose column is left out."""
        return _published(row, notes) if row.ran.size in sizes else _NO_FIGURE

    return Field(columns.PUBLISHED.heading, cell, "those with a figure, or once")


def _field(column: Column, rows: Sequence[Row], notes: _Footnotes) -> Field:
    values = {row.key: value for row in rows if (value := column.shown(row)) is not None}
    best = _best(column, rows)
    decimals = _decimals(column, list(values.values()), [values[key] for key in best])
    spec = ".1e" if decimals > _MOST_DECIMALS or column.name == "output_error" else f",.{decimals}f"
    is_mixed = mixed_methods(rows, column.name)

    def cell(row: Row) -> Cell:
        if (value := values.get(row.key)) is None:
            return _empty(row, column, notes)
        text, signs = format(value, spec), _signs(column.doubts(row), notes)
        if is_mixed and row.is_resident(column.name):
            signs = ",".join(filter(None, [signs, notes.sign(_RESIDENT)]))
        if column.is_estimate:
            return Cell(ESTIMATE + text, value, "estimate", signs=signs)
        return Cell(text, value, "best" if row.key in best else "", signs=signs)

    if column.is_score:
        return Field(column.heading, cell, "those with a figure, or once")
    return Field(column.heading, cell)


def _ratio(row: Row, base: Row | None, metric: str, notes: _Footnotes) -> Cell:
    cell = cells.ratio_cell(row, base, metric, marks=False)
    if base is None or cell.value is None:
        return _NO_FIGURE
    return replace(cell, signs=_signs(row.marked(metric) or base.marked(metric), notes))


def _size(text: str) -> str:
    return text.replace("x", "×")


def _naming(rows: Sequence[Row], by_size: bool, notes: _Footnotes) -> Iterator[Field]:
    at_every_size = grouped(rows, lambda row: row.title)

    def name(row: Row) -> Cell:
        line = at_every_size[row.title] if by_size else [row]
        remarks = dict.fromkeys(note for case in line for note in case.untimed_notes)
        return Cell(row.name, signs=",".join(map(notes.sign, remarks)))

    yield Field("Model", name)
    if not by_size and len({row.ran.size for row in rows}) > 1:
        yield Field("Size", lambda row: Cell(_size(row.ran.size_text)))
    if any(row.variant for row in rows):
        yield Field("Settings", lambda row: Cell(row.variant))


def _caption(rows: Sequence[Row], chosen: Sequence[Column], has_bold: bool) -> str:
    sizes = {row.ran.size_text for row in rows}
    at = f" at {_size(sizes.pop())}" if len(sizes) == 1 else ""
    scored = any(column.is_merit for column in chosen)
    parts = [f"{'Scores and costs' if scored else 'Costs'}{at}."]
    if any(column.needs_a_device for column in chosen):
        parts.append(f"Measured on {caption_settings(rows)}.")
    elif {row.case.mode for row in rows} == {"train"}:
        parts.append("Counts cover the forward and backward passes.")
    if any(column.name in ("macs", "flops") for column in chosen):
        parts.append("Counts are for one image, and one MAC is two FLOPs.")
    for column in chosen:
        uncertain = [f for row in rows if (f := column.read(row)) and f.value and not f.is_point]
        if column.is_merit:
            if reach := max(
                (max(f.high - f.value, f.value - f.low) for row in rows if (f := column.read(row))),
                default=0,
            ):
                parts.append(
                    f"{column.title} is known to within ±{math.ceil(10 * reach) / 10} points."
                )
        elif uncertain:
            level = "90%" if column.is_estimate else "95%"
            widest = units.widest_reach(uncertain)
            parts.append(f"{column.title} has {level} intervals of up to {widest}.")
    if any(timed_apart(rows, column.name) for column in chosen):
        parts.append("Times are from separate runs, and are not ranked across them.")
    parts += columns.provenance(chosen, rows, who="us") + columns.spread_note(rows)
    if has_bold:
        contests = {(row.ran.size, row.variant) for row in rows}
        several = len(contests) > 1 and len(rows) > len({row.name for row in rows})
        among = " at each size and setting" if several else ""
        parts.append(f"The best{among} is in bold, with any that tie.")
    return " ".join(parts)


def table(
    rows: Sequence[Row],
    names: Sequence[str] = (),
    relative_to: str | None = None,
    by_size: bool = False,
) -> Table:
    """Return the paper's table. Rows keep the suite's order, except that a group's stand together."""
    groups = grouped(without_prefixes(rows), lambda row: row.group)
    rows = [row for members in groups.values() for row in members]
    chosen = [columns.named(name, rows) for name in names] or columns.usual(rows)
    if any(row.case.batch_size == "max" for row in rows):
        chosen.insert(0, columns.named("batch_size", rows))
    chosen = [columns.in_a_fit_unit(column, rows) for column in chosen]
    notes, fields = _Footnotes(), []
    for column in chosen:
        is_published = column.source == "published"
        fields.append(
            _published_field(rows, by_size, notes) if is_published else _field(column, rows, notes)
        )
        fields += cases.ratio_fields(column, rows, relative_to, partial(_ratio, notes=notes))
    laid_out = cases.table(
        rows, list(_naming(rows, by_size, notes)), fields, _BY_SIZE if by_size else None
    )
    firsts: dict[str, int] = {}
    for number, (row, *_) in enumerate(laid_out.about):
        firsts.setdefault(row.group or "", number)
    has_bold = any(cell.look == "best" for line in laid_out.body for cell in line)
    return replace(
        laid_out,
        notes=notes.lines(),
        caption=_caption(rows, chosen, has_bold),
        sections={number: group for group, number in firsts.items()},
    )
