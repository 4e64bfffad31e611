"""One column against another, at the size at which a paper prints it."""

import itertools
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vitbench.plots import labels, panels, style
from vitbench.render.notes import mark_notes
from vitbench.results import columns, pareto
from vitbench.results import entries as entries_of
from vitbench.results.columns import Column
from vitbench.results.entries import grouped, kin
from vitbench.schema import metrics, words
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record

# The column and the page of CVPR, ICCV and ICML, with a height for each.
_INCHES: dict[float, tuple[float, float]] = {1: (3.25, 2.5), 2: (6.75, 3.3)}
_FRONT: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 2.6, "alpha": 0.55, "zorder": 1.2}
_LOOSE: dict[str, Any] = {"color": "#666666", "marker": "p", "markersize": 4.4, "linestyle": ""}
_LARGEST_MARKER, _SMALLEST_MARKER = 13.0, 2.0
_MOST_IN_LEGEND, _LEGEND_ROW_INCHES = 16, 0.135
_LABELS_PER_INCH = 8


@dataclass(frozen=True)
class Options:
    log: str = ""
    front: bool | None = None
    labels: bool = True
    width: float = 1

    def __post_init__(self) -> None:
        if set(self.log) - set("xy, "):
            raise InputError(f"log is x, y or xy, not {self.log!r}.")
        if self.width not in _INCHES and not 2 < self.width <= 40:
            raise InputError(
                f"width is 1 or 2 columns, or inches from 2 to 40, not {self.width:g}."
            )


class Drawn(NamedTuple):
    figure: Figure
    caption: str
    #: What was left out, and why.
    notices: list[str]


class PaperFigure(Figure):
    """It keeps its fonts when its owner saves it, long after it was drawn."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with style.drawing():
            super().savefig(*args, **options)


class _Line(NamedTuple):
    """Its title is empty for a model that stands alone, with no group and one point."""

    title: str
    kin: str
    entries: list[Record]


def _drawable(
    entries: Sequence[Record], needed: Sequence[tuple[Column, bool]]
) -> tuple[list[Record], list[str]]:
    """`needed` has each column, and whether its values must be above zero."""

    def lack(entry: Record) -> str | None:
        for column, positive in needed:
            if (value := column.shown(entry)) is None:
                why = f" ({entry.why_empty(column.name)})" if column.source == "metric" else ""
                return f"no {column.name}{why}"
            if positive and value <= 0:
                return f"no {column.name} above zero"
        return None

    by_lack = grouped(entries, lack)
    kept = by_lack.pop(None, [])
    notices = [f"Left out, with {why}: {entries_of.named(own)}." for why, own in by_lack.items()]
    if not kept:
        raise InputError(" ".join(["There is nothing to plot.", *notices]))
    return kept, notices


def _lines(entries: Sequence[Record], x: Column) -> list[_Line]:
    """A line joins a group's models, or else one model's sizes. It never joins unlike settings."""
    several_sizes = len({(e.name, e.ran.size) for e in entries}) > len({e.name for e in entries})
    kins = grouped(entries, lambda entry: kin(entry))

    def title(entry: Record) -> str:
        alone = len({each.name for each in kins[kin(entry)]}) == 1
        by_model = x.source == "setting" or (alone and not entry.group)
        by_size = several_sizes and (x.name == "batch_size" or not (by_model or alone))
        name = entry.name if by_model else entry.group or kin(entry)
        return ", ".join(
            filter(None, [name, entry.ran.size_text if by_size else "", entry.variant])
        )

    lines = []
    for name, own in grouped(entries, title).items():
        stands_alone = len(kins[kin(own[0])]) == 1 and not own[0].group
        in_order = sorted(own, key=lambda entry: x.shown(entry) or 0)
        lines.append(_Line("" if stands_alone else name, kin(own[0]), in_order))
    return lines


def _point(entry: Record, x: Column, y: Column) -> tuple[float, float]:
    return x.shown(entry) or 0, y.shown(entry) or 0


def _draw_line(
    axes: Axes, line: _Line, x: Column, y: Column, look: dict[str, Any], sizes: dict[int, float]
) -> None:
    joined = [e for e in line.entries if not pareto.pretraining(e, x, y)]
    if len(joined) > 1:
        stroke: dict[str, Any] = look | {"marker": ""}
        axes.plot(*zip(*(_point(entry, x, y) for entry in joined), strict=True), **stroke)
    for entry in line.entries:
        at, colour = _point(entry, x, y), look["color"]
        size = sizes.get(id(entry), look["markersize"])
        # Small markers lie on top of large ones.
        marker: dict[str, Any] = {"markersize": size, "linestyle": "", "zorder": 3 + 1 / size}
        axes.plot(*at, **look | marker)
        for column, bar, place in ((x, axes.hlines, at[1]), (y, axes.vlines, at[0])):
            if (figure := column.read(entry)) and figure.low < figure.high:
                ends = figure.low / column.scale, figure.high / column.scale
                bar(place, *ends, color=colour, linewidth=0.6, alpha=0.7)


def _draw_front(axes: Axes, front: Sequence[Record], x: Column, y: Column) -> None:
    """The best y that each x allows."""
    sign = 1 if y.higher_is_better else -1
    points = sorted((_point(entry, x, y) for entry in front), reverse=x.higher_is_better)
    best = itertools.accumulate((height for _, height in points), max if sign > 0 else min)
    axes.step([place for place, _ in points], list(best), where="post", **_FRONT)


def _marker_sizes(
    entries: Sequence[Record], size_by: Column | None
) -> tuple[dict[int, float], dict[str, dict[str, Any]]]:
    """Diameters by `id`, with areas in proportion, and the legend's keys to them."""
    if size_by is None:
        return {}, {}
    values = {id(entry): size_by.shown(entry) or 0 for entry in entries}
    least, most = min(values.values()), max(values.values())

    def diameter(value: float) -> float:
        return max(_LARGEST_MARKER * math.sqrt(value / most), _SMALLEST_MARKER)

    look = {"color": "#999999", "marker": "o", "linestyle": ""}
    keys = {
        f"{size_by.heading}: {metrics.number(value)}": look | {"markersize": diameter(value)}
        for value in (least, most)
    }
    return {key: diameter(value) for key, value in values.items()}, keys


def _scale_axes(axes: Axes, entries: Sequence[Record], x: Column, y: Column, log: str) -> None:
    axes.margins(0.1)
    for which, column, axis in (("x", x, axes.xaxis), ("y", y, axes.yaxis)):
        heading = style.legible(column.heading)
        axis.set_label_text(heading)
        axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        if which in log:
            style.log_axis(axes, which, heading)
        places = {column.shown(entry) or 0 for entry in entries}
        if column.source == "setting" and len(places) <= 6:
            axis.set_major_locator(ticker.FixedLocator(sorted(map(round, places))))


def _legend(figure: Figure, keys: dict[str, dict[str, Any]]) -> None:
    """Under the plot, which keeps its height."""
    if not keys:
        return
    width, height = figure.get_size_inches()
    titles = [style.short(title) for title in keys]
    across = max(1, min(int(width / (0.45 + 0.052 * max(map(len, titles)))), len(titles)))
    in_one_row = sum(0.4 + 0.05 * len(title) for title in titles) <= width
    rows = 1 if in_one_row else math.ceil(len(titles) / across)
    figure.set_size_inches(width, height + rows * _LEGEND_ROW_INCHES)
    roomy = any(look.get("markersize", 0) > 8 for look in keys.values())
    figure.legend(
        [Line2D([], [], **look) for look in keys.values()],
        titles,
        loc="outside lower center",
        ncols=math.ceil(len(titles) / rows),
        handlelength=2.4,
        columnspacing=1.0,
        labelspacing=0.9 if roomy else 0.4,
        borderaxespad=0.2,
    )


def _labels(
    lines: Sequence[_Line], x: Column, y: Column, marked: Sequence[Column], in_legend: bool
) -> dict[int, str]:
    """By `id`. A line that is one model is named once, and its points by their sizes."""
    texts = {}
    for line in lines:
        one_model = len(line.entries) > 1 and len({entry.name for entry in line.entries}) == 1
        for entry in line.entries:
            text = entry.name if line.title and in_legend else entry.title
            if one_model:
                size = "" if x.source == "setting" else entry.ran.size_text.replace("x", "×")
                is_named = entry is line.entries[-1] and not (
                    in_legend and entry.name in line.title
                )
                text = f"{text if is_named else ''} {size}".strip()
            if data := pareto.pretraining(entry, x, y):
                text += f" ({data})"
            texts[id(entry)] = text + ("†" if any(c.doubts(entry) for c in marked) else "")
    return {key: text for key, text in texts.items() if text}


def _ink(look: dict[str, Any]) -> str:
    """A name has its marker's colour, darkened so that it can be read."""
    red, green, blue = (0.65 * part for part in colors.to_rgb(look["color"]))
    return colors.to_hex((red, green, blue))


def _conditions(entries: Sequence[Record], used: Sequence[Column]) -> str:
    sizes = {entry.ran.size_text.replace("x", "×") for entry in entries}
    parts = [*sizes] if len(sizes) == 1 else []
    if any(column.needs_a_device for column in used):
        parts.append(entries_of.conditions(entries))
    elif {entry.case.mode for entry in entries} == {"train"}:
        parts.append("train")
    parts += [panels.heading_of(entries, column.name) for column in used if column.is_estimate]
    return ", ".join(parts)


def _wrapped(conditions: str, width: int) -> str:
    """At its commas."""
    whole = re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", conditions)
    return textwrap.fill(whole, width).replace("\N{NO-BREAK SPACE}", " ")


def _caption(entries: Sequence[Record], used: Sequence[Column], front: Sequence[Record]) -> str:
    x, y, *size_by = used
    where = _conditions(entries, used)
    parts = [f"{y.heading} against {x.heading}.", *([f"Conditions: {where}."] if where else [])]
    parts += [f"A marker's area shows {column.heading}." for column in size_by]
    if any(column.name in metrics.TIMED for column in (x, y)):
        parts.append("Bars are 95% intervals.")
    if front:
        parts.append("The grey band is the Pareto front.")
    if any(column.source == "published" for column in used):
        parts.append("Top-1 is on ImageNet-1k as published, and was not measured here.")
    if any(pareto.pretraining(entry, x, y) for entry in entries):
        parts.append("Models trained on more data are not part of any line or front.")
    parts += columns.provenance(used, entries)
    names = [column.name for column in used if column.source == "metric"]
    return " ".join([*parts, *mark_notes(entries, *names)])


def _distinct(entries: Sequence[Record], used: Sequence[Column]) -> list[Record]:
    """Settings that move no point are not told apart, and nor is one that is an axis."""
    shown = [column.name for column in used if column.source == "metric"]
    if set(shown) <= set(metrics.COUNTED) and not any(c.name == "batch_size" for c in used):
        counted = entries_of.once_per_count(entries)
        points = [
            {(e.name, *(c.shown(e) for c in used)) for e in own} for own in (counted, entries)
        ]
        if points[0] == points[1]:
            return counted
    return entries_of.with_variants(entries, [column.name for column in used[:2]])


def draw(
    entries: Sequence[Record], x: Column, y: Column, options: Options, size_by: Column | None = None
) -> Drawn:
    needed = [
        (x, "x" in options.log),
        (y, "y" in options.log),
        *([(size_by, True)] if size_by else []),
    ]
    used = [column for column, _ in needed]
    entries, notices = _drawable(entries, needed)
    entries = _distinct(entries, used)
    has_front = (x.is_score or y.is_score) if options.front is None else options.front
    if "setting" in (x.source, y.source):
        if options.front:
            raise InputError(
                "A Pareto front needs two figures, and a size is neither better nor worse."
            )
        has_front = False
    found = pareto.of(entries, x, y) if has_front else []
    on_front, lines = [entry for front in found for entry in front], _lines(entries, x)
    looks = style.looks((line.title, line.kin) for line in lines if line.title)
    unmeasured = style.ESTIMATED if x.is_estimate or y.is_estimate else {}
    if "predicted_memory" in (x.name, y.name):
        unmeasured = style.PREDICTED | unmeasured
    looks = {title: look | unmeasured for title, look in looks.items()}
    in_legend = len(looks) <= _MOST_IN_LEGEND
    sizes, size_keys = _marker_sizes(entries, size_by)
    with style.drawing():
        inches = _INCHES.get(options.width, (options.width, 1.75 + 0.23 * options.width))
        figure = PaperFigure(inches, layout="constrained")
        FigureCanvasAgg(figure)
        axes = figure.add_subplot()
        for line in lines:
            loose = _LOOSE | unmeasured
            _draw_line(axes, line, x, y, looks.get(line.title, loose), sizes)
        for front in found:
            _draw_front(axes, front, x, y)
        _scale_axes(axes, entries, x, y, options.log)
        title = _wrapped(style.legible(_conditions(entries, used)), int(17 * inches[0]))
        axes.set_title(title, fontsize=6.5, color="#444444")
        keys = (looks if in_legend else {}) | ({"Pareto front": _FRONT} if found else {})
        _legend(figure, keys | size_keys)
        if not in_legend:
            notices.append(f"{len(looks)} lines are too many for a legend, so it leaves them out.")
        texts = _labels(lines, x, y, used, in_legend)
        if not options.labels:
            texts = {key: "†" for key, text in texts.items() if text.endswith("†")}
        points = {
            id(entry): labels.Point(
                *_point(entry, x, y), sizes.get(id(entry), 4.4), _ink(looks.get(line.title, _LOOSE))
            )
            for line in lines
            for entry in line.entries
        }
        notices += _name_points(axes, entries, texts, (x, y), on_front, points)
    return Drawn(figure, _caption(entries, used, on_front), notices)


def _name_points(
    axes: Axes,
    entries: Sequence[Record],
    texts: dict[int, str],
    plane: tuple[Column, Column],
    front: Sequence[Record],
    points: dict[int, labels.Point],
) -> list[str]:
    """In a crowd, the extremes and the front are named first."""
    extremes = [pick(entries, key=lambda e: c.shown(e) or 0) for c in plane for pick in (min, max)]
    ranked = {id(e): e for e in (*extremes, *front, *entries) if id(e) in texts}
    most = int(_LABELS_PER_INCH * axes.figure.bbox.width / axes.figure.dpi)
    tried = list(ranked) if len(ranked) <= most else list(ranked)[: most // 2]
    placed = labels.place(axes, {key: texts[key] for key in tried}, points)
    unnamed = [entry for key, entry in ranked.items() if key not in placed]
    if not unnamed:
        return []
    return [
        f"{words.counted(len(unnamed), 'point')} had no room for a name: "
        f"{entries_of.named(unnamed)}. A wider plot or fewer models would make room."
    ]
