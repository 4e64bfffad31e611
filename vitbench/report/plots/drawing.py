"""A `Chart` as a matplotlib figure, and as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vitbench.report.notes import named_cases
from vitbench.report.plots import abridging, labels, layouts, marks, scales, style
from vitbench.report.plots.chart import Chart, Dot, Panel
from vitbench.report.plots.marks import Keys, Styling
from vitbench.schema import words
from vitbench.store import files

FORMATS = ("png", "svg", "pdf")


class Drawn(NamedTuple):
    figure: Figure
    caption: str
    #: What was left out, and why.
    notices: list[str]


class Plot(NamedTuple):
    """A saved chart: `<name>.png`, and the same in the other formats."""

    name: str
    caption: str
    #: What the picture had no room for.
    limits: str
    inches: float


def _label_dots(
    figure: Figure, panels: Sequence[tuple[Axes, Panel]], named: Mapping[str, Styling]
) -> list[Dot]:
    """Label the dots, and return those whose labels had no room."""

    def spot(dot: Dot, look: Styling) -> labels.Spot:
        name = f"{dot.label}†" if dot.marked and dot.label else dot.label
        size = marks.diameter(dot.area, look)
        return labels.Spot(dot.x.value, dot.y.value, size, style.ink(look["color"]), name)

    ranked = {
        axes: sorted(
            ((dot, marks.look_of(trace, named)) for trace in panel.traces for dot in trace.dots),
            key=lambda labelled: labelled[0].rank,
        )
        for axes, panel in panels
    }
    if not any(dot.label for dots in ranked.values() for dot, _ in dots):
        return []
    placed = labels.place(figure, {axes: [spot(*d) for d in dots] for axes, dots in ranked.items()})
    unnamed = []
    for (axes, dots), done in zip(ranked.items(), placed, strict=True):
        for index, (dot, look) in enumerate(dots):
            if dot.label and index not in done:
                unnamed.append(dot)
                if dot.marked:
                    marks.dagger(axes, dot, look)
    return unnamed


def _trace_keys(chart: Chart, named: Mapping[str, Styling]) -> Keys:
    traces = [trace for panel in chart.panels for trace in panel.traces] if chart.has_keys else []
    keys = {t.title: marks.look_of(t, named) for t in traces if t.role in ("named", "limit")}
    if crowd := {trace.title for trace in traces if trace.role == "crowd"}:
        keys[words.counted(len(crowd), "other model")] = marks.CROWD
    return keys


def _area_keys(chart: Chart) -> Keys:
    look = {"color": "#999999", "marker": "o", "linestyle": ""}
    return {
        text: look | {"markersize": marks.diameter(area, {})} for text, area in chart.areas.items()
    }


def draw(chart: Chart) -> Drawn:
    named = style.looks(chart)
    chart, limits = abridging.abridged(chart)
    with style.drawing():
        figure, every_axes = layouts.figure_for(chart)
        panels, keys = list(zip(every_axes, chart.panels, strict=True)), _trace_keys(chart, named)
        for axes, panel in panels:
            for trace in panel.traces:
                marks.trace(axes, trace, marks.look_of(trace, named))
            keys |= (
                marks.bars(axes, panel) | marks.layers(axes, panel) | marks.backdrop(axes, panel)
            )
        for axes, panel in panels:  # only now, since they may share a range
            scales.apply(axes, "x", panel.x)
            scales.apply(axes, "y", panel.y)
        for axes, panel in panels:
            keys |= marks.guides(axes, panel)
            if chart.layout == "stack":
                axes.label_outer()
        if keys := keys | marks.out_of_memory(panels, named) | _area_keys(chart):
            layouts.legend(figure, chart, keys)
        unnamed = _label_dots(figure, panels, named)
    notices = [*chart.notices, *limits]
    if unnamed:
        names = named_cases(dot.row for dot in unnamed if dot.row)
        names = names or words.listed((dot.label for dot in unnamed), 5)
        notices.append(
            f"{words.counted(len(unnamed), 'point')} had no room for a name: "
            f"{names}. A wider plot or fewer "
            "models would make room."
        )
    return Drawn(figure, chart.caption, notices)


def write(figure: Figure, path: Path, **options: Any) -> None:
    """Write a figure in the format of the file's suffix.

    It has no date, so drawing again gives the same file.
    """
    kind = path.suffix[1:].lower()
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with files.replacing(path) as draft, style.drawing():
        figure.savefig(draft, format=kind, metadata=undated.get(kind), **options)


def save(chart: Chart, folder: Path) -> Plot:
    figure, caption, notices = draw(chart)
    with style.drawing():
        box = figure.get_tightbbox().padded(0.06)
    for kind in FORMATS:
        write(figure, folder / f"{chart.name}.{kind}", dpi=220, bbox_inches=box)
    return Plot(
        chart.name,
        " ".join([caption, *chart.notices]),
        " ".join(notices[len(chart.notices) :]),
        box.width,
    )
