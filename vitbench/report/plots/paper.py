"""One column against another, at the size at which a paper prints it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vitbench.report.notes import mark_notes, method_notes, named_cases
from vitbench.report.plots import curves
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.results import columns, pareto, units
from vitbench.results.columns import Column
from vitbench.results.conditions import mixed_methods
from vitbench.results.row import Row, RowKey, grouped
from vitbench.results.variants import (
    caption_settings,
    have_one_size_each,
    once_per_count,
    with_variants,
)
from vitbench.schema import metrics
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import Quantity

# The column and the page of CVPR, ICCV and ICML, with a height for each.
_INCHES: dict[float, tuple[float, float]] = {1: (3.25, 2.5), 2: (6.75, 3.3)}
_MOST_IN_LEGEND, _MOST_FIXED_TICKS = 16, 6


@dataclass(frozen=True)
class Options:
    log: str = ""
    front: bool | None = None
    labels: bool = True
    width: float = 1
    #: As in a paper's table, which gives a small model's MACs in millions. A report does not.
    fit_units: bool = True

    def __post_init__(self) -> None:
        if set(self.log) - set("xy, "):
            raise InputError(f"log is x, y or xy, not {self.log!r}.")
        if self.width not in _INCHES and not 2 < self.width <= 40:
            raise InputError(
                f"width is 1 or 2 columns, or inches from 2 to 40, not {self.width:g}."
            )


class _Line(NamedTuple):
    """Its title is empty for a model that stands alone, with no group and one point."""

    title: str
    kin: str
    rows: list[Row]


def _drawable(
    rows: Sequence[Row], needed: Sequence[tuple[Column, bool]]
) -> tuple[list[Row], list[str]]:
    """Return the rows that can be drawn, and notices of the rest.

    `needed` has each column, and whether its values must be above zero.
    """

    def lack(row: Row) -> str | None:
        for column, positive in needed:
            if (value := column.shown(row)) is None:
                why = f" ({row.why_empty(column.name)})" if column.source == "metric" else ""
                return f"no {column.name}{why}"
            if positive and value <= 0:
                return f"no {column.name} above zero"
        return None

    by_lack = grouped(rows, lack)
    kept = by_lack.pop(None, [])
    notices = [f"Left out, with {why}: {named_cases(lacking)}." for why, lacking in by_lack.items()]
    if not kept:
        raise InputError(" ".join(["There is nothing to plot.", *notices]))
    return kept, notices


def _lines(rows: Sequence[Row], x: Column) -> list[_Line]:
    """Join a group's models, or else one model's sizes, into lines.

    Unlike settings are never joined.
    """
    several_sizes = not have_one_size_each(rows)
    kins = grouped(rows, lambda row: row.kin)

    def title(row: Row) -> str:
        alone = len({relative.name for relative in kins[row.kin]}) == 1
        by_model = x.source == "setting" or (alone and not row.group)
        by_size = several_sizes and (x.name == "batch_size" or not (by_model or alone))
        name = row.name if by_model else row.group or row.kin
        return ", ".join(filter(None, [name, row.ran.size_text if by_size else "", row.variant]))

    lines = []
    for name, title_rows in grouped(rows, title).items():
        stands_alone = len(kins[title_rows[0].kin]) == 1 and not title_rows[0].group
        in_order = sorted(title_rows, key=lambda row: x.shown(row) or 0)
        lines.append(_Line("" if stands_alone else name, title_rows[0].kin, in_order))
    return lines


def _labels(lines: Sequence[_Line], x: Column, y: Column, in_legend: bool) -> dict[RowKey, str]:
    """Return each point's label. A line that is one model is named once, and its points by their sizes."""
    texts = {}
    for line in lines:
        one_model = len(line.rows) > 1 and len({row.name for row in line.rows}) == 1
        for row in line.rows:
            text = row.name if line.title and in_legend else row.title
            if one_model:
                size = "" if x.source == "setting" else row.ran.size_text.replace("x", "×")
                is_named = row is line.rows[-1] and not (in_legend and row.name in line.title)
                text = f"{text if is_named else ''} {size}".strip()
            if data := pareto.pretraining(row, x, y):
                text += f" ({data})"
            texts[row.key] = text
    return {key: text for key, text in texts.items() if text}


def _conditions(rows: Sequence[Row], used: Sequence[Column]) -> str:
    sizes = {row.ran.size_text.replace("x", "×") for row in rows}
    parts = [*sizes] if len(sizes) == 1 else []
    if any(column.needs_a_device for column in used):
        parts.append(caption_settings(rows))
    elif {row.case.mode for row in rows} == {"train"}:
        parts.append("train")
    parts += [curves.heading_of(rows, column.name) for column in used if column.is_estimate]
    return ", ".join(parts)


def _caption(rows: Sequence[Row], used: Sequence[Column], front: Sequence[Row]) -> str:
    x, y, *size_by = used
    where = _conditions(rows, used)
    parts = [f"{y.heading} against {x.heading}.", *([f"Conditions: {where}."] if where else [])]
    parts += [f"A marker's area shows {column.heading}." for column in size_by]
    if any(column.name in (*metrics.TIMED, *metrics.SCORED) for column in (x, y)):
        parts.append("Bars are 95% intervals.")
    if front:
        parts.append("A grey band is a Pareto front.")
    if any(pareto.pretraining(row, x, y) for row in rows):
        parts.append("Models trained on more data are not part of any line or front.")
    parts += columns.provenance(used, rows) + columns.spread_note(rows)
    parts += [note for column in used for note in method_notes(rows, column.name)]
    names = [column.name for column in used]
    return " ".join([*parts, *mark_notes(rows, *names)])


def _naming_methods(rows: Sequence[Row], used: Sequence[Column]) -> Sequence[Row]:
    """Make the method one of each point's settings, where an axis has figures taken in unlike ways."""
    for name in (column.name for column in used if mixed_methods(rows, column.name)):
        rows = [row.with_settings(method=row.method(name)) for row in rows]
    return rows


def _distinct(rows: Sequence[Row], used: Sequence[Column]) -> list[Row]:
    """Return rows that are not told apart by a setting that moves no point, or that is an axis."""
    shown = [column.name for column in used if column.source == "metric"]
    if set(shown) <= set(metrics.COUNTED) and not any(c.name == "batch_size" for c in used):
        counted = once_per_count(rows)
        points = [
            {(row.name, *(c.shown(row) for c in used)) for row in candidates}
            for candidates in (counted, rows)
        ]
        if points[0] == points[1]:
            return counted
    return with_variants(rows, [column.name for column in used[:2]])


def _shown(row: Row, column: Column) -> Quantity:
    return (column.drawn(row) or Quantity.exactly(0)).over(column.scale)


def _corners(front: Sequence[Row], x: Column, y: Column) -> list[tuple[float, float]]:
    return [(_shown(row, x).value, _shown(row, y).value) for row in pareto.steps(front, x, y)]


def _scale(rows: Sequence[Row], column: Column, is_log: bool) -> Scale:
    places = {_shown(row, column).value for row in rows}
    if column.name == "size":  # the side of an image that is not square
        places = set(map(round, places))
    few = column.source == "setting" and len(places) <= _MOST_FIXED_TICKS
    ticks = {float(place): f"{place:,.10g}" for place in sorted(places)} if few else {}
    return Scale(column.heading, "log" if is_log else "linear", ticks, margin=0.1)


def _fronts(rows: Sequence[Row], x: Column, y: Column, asked: bool | None) -> list[list[Row]]:
    if "setting" not in (x.source, y.source):
        for column in (x, y) if asked else ():
            column.require_a_direction()
        wanted = (x.is_merit or y.is_merit) if asked is None else asked
        return pareto.of(rows, x, y) if wanted else []
    if asked:
        raise InputError(
            "A Pareto front needs two figures, and a size is neither better nor worse."
        )
    return []


def chart(
    rows: Sequence[Row], x: Column, y: Column, options: Options, size_by: Column | None = None
) -> Chart:
    if options.fit_units:
        x, y = (columns.in_a_fit_unit(column, rows) for column in (x, y))
        size_by = size_by and columns.in_a_fit_unit(size_by, rows)
    needed = [
        (x, "x" in options.log),
        (y, "y" in options.log),
        *([(size_by, True)] if size_by else []),
    ]
    used = [column for column, _ in needed]
    rows, notices = _drawable(rows, needed)
    distinct = _distinct(_naming_methods(rows, used), used)
    rows, of_counts = distinct, len(distinct) < len(rows)
    fronts, lines = _fronts(rows, x, y, options.front), _lines(rows, x)
    on_front, titled = (
        [row for front in fronts for row in front],
        sum(bool(line.title) for line in lines),
    )
    if not (in_legend := titled <= _MOST_IN_LEGEND):
        notices.append(f"{titled} lines are too many for a legend, so it leaves them out.")
    texts = _labels(lines, x, y, in_legend) if options.labels else {}
    # In a crowd, the extremes and the front are named first.
    extremes = [
        pick(rows, key=lambda row: c.shown(row) or 0) for c in (x, y) for pick in (min, max)
    ]
    order = dict.fromkeys(row.key for row in (*extremes, *on_front, *rows))
    ranks = {key: rank for rank, key in enumerate(order)}
    sizes = {row.key: _shown(row, size_by).value for row in rows} if size_by else {}
    least, most = min(sizes.values(), default=1), max(sizes.values(), default=1)

    def dot(row: Row) -> Dot:
        data = pareto.pretraining(row, x, y)
        return Dot(
            _shown(row, x),
            _shown(row, y),
            marked=any(column.doubts(row) for column in used),
            label=texts.get(row.key, ""),
            rank=ranks[row.key],
            area=sizes[row.key] / most if sizes else None,
            on_line=not data,
            row=row,
            remark=f"Trained on {data}" if data else "",
        )

    origin = curves.origin_of(x.name, y.name)
    traces = [
        Curve(title, own_kin, list(map(dot, line_rows)), origin=origin)
        for title, own_kin, line_rows in lines
        if title
    ]
    if loners := [dot(row) for line in lines if not line.title for row in line.rows]:
        traces.append(Curve("", "", loners, "loner", "none", origin))
    panel = Panel(
        _conditions(rows, used),
        _scale(rows, x, "x" in options.log),
        _scale(rows, y, "y" in options.log),
        traces,
        fronts=[_corners(front, x, y) for front in fronts],
        on_fronts=on_front,
    )
    areas = {f"{size_by.heading}: {units.number(v)}": v / most for v in (least, most) if size_by}
    inches = _INCHES.get(options.width, (options.width, 1.75 + 0.23 * options.width))
    caption = " ".join([_caption(rows, used, on_front), *curves.spread_bars(rows, used)])
    return Chart("figure", caption, [panel], "print", inches, in_legend, areas, of_counts, notices)
