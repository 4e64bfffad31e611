"""Panels of lines, one for each model, on which the plots of a run are drawn."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vitbench.plots import style
from vitbench.plots.style import Plot
from vitbench.render.notes import mark_notes
from vitbench.results.entries import grouped, kin, shared_settings
from vitbench.schema import metrics, words
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Record

_MOST_NAMED, _EXTREMES, _MOST_PANELS = 14, 4, 8
_BAND_ROW, _MOST_BAND_ROWS = 0.035, 6
_OUT_OF_MEMORY: dict[str, Any] = {
    "marker": "x",
    "linestyle": "",
    "markeredgewidth": 1.3,
    "clip_on": False,
}
_CROWD: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 0.5, "marker": ".", "zorder": 1.8}
GUIDE: dict[str, Any] = {"color": "#999999", "linewidth": 0.6, "zorder": 1}


@dataclass
class Sheet:
    """A figure whose panels hold lines: panel, then title, then entries."""

    figure: Figure
    lines: list[tuple[Axes, dict[str, list[Record]]]]
    looks: dict[str, dict[str, Any]]
    footnote: str

    def save(self, folder: Path, name: str, caption: str) -> Plot:
        named = {title: look for title, look in self.looks.items() if look is not _CROWD}
        if crowd := len(self.looks) - len(named):
            named[words.counted(crowd, "other model")] = _CROWD
        style.legend(self.figure, named)
        return style.save(self.figure, folder, name, caption + self.footnote)


def unmeasured(metric: str) -> dict[str, Any]:
    """What sets a prediction or an estimate apart from a measurement."""
    if metrics.is_estimate(metric):
        return style.ESTIMATED
    return style.PREDICTED if metric == "predicted_memory" else {}


def heading_of(entries: Sequence[Record], metric: str) -> str:
    """An estimate is for its own GPU, and not for the device that the run used."""
    if not metrics.is_estimate(metric):
        return shared_settings(entries)
    gpus = dict.fromkeys(e.estimate.settings for e in entries if e.estimate)
    return f"estimated for {'; '.join(gpus)}"


def _extremes(lines: Mapping[str, Sequence[Record]], metric: str) -> set[str]:
    """The lowest and the highest lines, at the size that most of them have."""
    placed = [(title, e) for title, line in lines.items() for e in line if drawable(e, metric)]
    size, _ = Counter(entry.ran.size for _, entry in placed).most_common(1)[0]
    values = {title: e.figures[metric].value for title, e in placed if e.ran.size == size}
    ranked = sorted(values, key=values.__getitem__)
    return {*ranked[:_EXTREMES], *ranked[-_EXTREMES:]}


def new_sheet(entries: Sequence[Record], metric: str, heading: str | None = None) -> Sheet:
    """Unlike settings never share a line. They share a panel while the lines stay tellable."""
    kins = {entry.title: kin(entry) for entry in entries}
    overlay = len(kins) <= _MOST_NAMED and max(Counter(kins.values()).values()) <= style.VARIANTS
    plain: Callable[[Record], str] = (lambda e: e.title) if overlay else (lambda e: e.name)
    # A doubt about the counts is a doubt about what the model is, so every plot shows it.
    marked = {plain(entry) for entry in entries if entry.marked(metric, "macs")}

    def title(entry: Record) -> str:
        return plain(entry) + ("†" if plain(entry) in marked else "")

    groups = grouped(entries, lambda entry: "" if overlay else entry.variant)
    shown, lines = list(groups.values())[:_MOST_PANELS], grouped(entries, title)
    figure, axes = style.panels([heading or heading_of(group, metric) for group in shown])
    named = set(lines) if len(lines) <= _MOST_NAMED else _extremes(lines, metric)
    own = style.looks((name, kin(line[0])) for name, line in lines.items() if name in named)
    looks = {name: own[name] | unmeasured(metric) if name in own else _CROWD for name in lines}
    notes = mark_notes(entries, metric, "macs")
    if len(named) < len(lines):
        notes.append(f"All {len(lines)} models are drawn, and the lowest and highest are named.")
    if undrawn := list(groups)[_MOST_PANELS:]:
        notes.append(f"Only in the table, for lack of room: {'; '.join(undrawn)}.")
    panels = [(panel, grouped(group, title)) for panel, group in zip(axes, shown, strict=True)]
    return Sheet(figure, panels, looks, "".join(f" {note}" for note in notes))


def drawable(entry: Record, metric: str) -> bool:
    return metric in entry.figures and entry.figures[metric].value > 0


def draw(
    axes: Axes,
    line: Sequence[Record],
    x: Callable[[Record], float],
    metric: str,
    look: Mapping[str, Any],
) -> None:
    scale = METRICS[metric].unit.scale
    points = sorted((x(entry), *entry.figures[metric]) for entry in line if drawable(entry, metric))
    xs, values, lows, highs = (
        [point[i] / (scale if i else 1) for point in points] for i in range(4)
    )
    axes.plot(xs, values, **look)
    if lows != highs:
        axes.vlines(xs, lows, highs, color=look["color"], linewidth=0.9)
    for entry in (e for e in line if drawable(e, metric) and e.marked(metric)):
        point = x(entry), entry.figures[metric].value / scale
        axes.annotate("†", point, (2.5, 2.5), textcoords="offset points", color=look["color"])


def draw_guides(axes: Axes, entries: Sequence[Record], metric: str) -> None:
    """Linear and quadratic growth, from just under the lowest and just over the highest start."""
    first, last = min(e.ran.side for e in entries), max(e.ran.side for e in entries)
    starts = [
        e.figures[metric].value / METRICS[metric].unit.scale for e in entries if e.ran.side == first
    ]
    power = 1 if entries[0].case.kind == "attention" else 2
    sign = -1 if METRICS[metric].higher_is_better else 1
    low, high = min(starts) * 0.8, max(starts) * 1.25
    bottom, top = axes.get_ylim()
    bottom, top = min(bottom, low * 0.9), max(top, high * 1.1)
    for degree, start in zip((1, 2), (low, high)[::sign], strict=True):
        exponent = sign * degree * power
        edge = top if sign > 0 else bottom
        end = min(last, first * (edge / start) ** (1 / exponent))
        axes.plot(
            [first, end], [start, start * (end / first) ** exponent], **GUIDE, dashes=DASH[degree]
        )
    axes.set_ylim(bottom, top)


DASH: dict[int, Any] = {1: (1, 0), 2: (3, 2)}


def counts_heading(entries: Sequence[Record], metric: str, where: str) -> str | None:
    if metric not in metrics.COUNTED:
        return None
    return f"{'Counts' if any(e.marked(metric) for e in entries) else 'Exact counts'} {where}"


def curves(
    entries: Sequence[Record],
    metric: str,
    x: Callable[[Record], float],
    tick: Callable[[Record], str],
    x_label: str,
) -> Sheet:
    sheet = new_sheet(entries, metric, counts_heading(entries, metric, "for one image"))
    for axes, lines in sheet.lines:
        for title, line in lines.items():
            draw(axes, line, x, metric, sheet.looks[title])
        style.ticks_at(axes, {x(e): tick(e) for line in lines.values() for e in line}, x_label)
    for axes, _ in sheet.lines:
        style.log_axis(axes, "y", METRICS[metric].heading)
    return sheet


def mark_out_of_memory(sheet: Sheet, metric: str, x: Callable[[Record], float]) -> None:
    """In a band above the data, since they have no value. Call it once the rest is drawn."""
    rows = 0
    for axes, lines in sheet.lines:
        stacked: Counter[float] = Counter()
        for title, line in lines.items():
            for entry in (e for e in line if metric not in e.figures and e.status == "oom"):
                height = 1 - _BAND_ROW * (stacked[x(entry)] % _MOST_BAND_ROWS + 0.5)
                look = _OUT_OF_MEMORY | {"color": sheet.looks[title]["color"]}
                axes.plot(x(entry), height, transform=axes.get_xaxis_transform(), **look)
                stacked[x(entry)] += 1
        rows = max([rows, *stacked.values()])
    if rows:
        band = _BAND_ROW * min(rows, _MOST_BAND_ROWS)
        bottom, top = sheet.lines[0][0].get_ylim()
        for axes, _ in sheet.lines:
            ceiling = bottom * (top / bottom) ** (1 / (1 - band))
            axes.axhspan(top, ceiling, color="#f0f0f0", zorder=1.5)
            axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= top])
            axes.set_ylim(bottom, ceiling)
        sheet.looks["out of memory"] = {"color": "#444444", **_OUT_OF_MEMORY}
