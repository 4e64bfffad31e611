"""One case's figures by commit, with the commits that stepped."""

import math
import textwrap
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from vitbench.gate import summary
from vitbench.gate.history import Course, History
from vitbench.plots import style
from vitbench.render.terminal import printable
from vitbench.schema import metrics
from vitbench.schema.metrics import METRICS

_LINE, _WORSE, _BETTER, _UNSURE = "#0072B2", "#D55E00", "#009E73", "#777777"
_MOST_TICKS = 30
_MOST_LABELS = 6


def exact_metrics(course: Course) -> list[str]:
    found = {name for record in course.records for name in record.figures}
    return [name for name in ("params", "macs", "memory", "predicted_memory") if name in found]


def _draw_exact(axes: Axes, course: Course, metric: str) -> None:
    """A commit that does not run leaves a gap, and a figure in doubt is hollow."""
    figures = (r.figures.get(metric) if r.status == "ok" else None for r in course.records)
    values = [figure.value if figure else math.nan for figure in figures]
    axes.plot(values, color=_LINE, drawstyle="steps-post")
    faces = ["white" if record.doubts(metric) else _LINE for record in course.records]
    axes.scatter(range(len(values)), values, s=9, facecolors=faces, edgecolors=_LINE, zorder=3)
    axes.set_ylim(0, 1.3 * max([1, *(value for value in values if not math.isnan(value))]))
    axes.yaxis.set_major_formatter(lambda value, _: summary.amount(metric, value))
    axes.set_ylabel(METRICS[metric].title)


def _draw_time(axes: Axes, course: Course) -> None:
    """The paired ratios, multiplied up. Each bar is the interval of its own ratio alone."""
    level = 1.0
    axes.plot(course.spans[0].first, level, "o", color=_LINE, markersize=3)
    for span in course.spans:
        if (ratio := span.main.ratio) is None:
            continue
        faster_is_more = span.main.metric == "throughput"
        low, value, high = sorted(level * (1 / end if faster_is_more else end) for end in ratio)
        dashes = "-" if span.last - span.first == 1 else ":"
        axes.plot([span.first, span.last], [level, value], dashes, color=_LINE)
        axes.errorbar(
            span.last, value, [[value - low], [high - value]], fmt="o", color=_LINE, markersize=3
        )
        level = value
    axes.margins(y=0.3)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value - 1:+.1%}")
    axes.set_ylabel("Time, from the first")


def _mark_steps(axes: Axes, course: Course, shown: tuple[str, ...]) -> None:
    moved = [(s, c) for s in course.steps for c in s.changes if c.metric in shown]
    largest_first = sorted(moved, key=lambda each: -each[1].size)
    labelled: set[int] = set()
    for step, change in largest_first:
        colour = {"regressed": _WORSE, "improved": _BETTER}.get(change.verdict, _UNSURE)
        axes.axvspan(step.first + 0.5, step.last + 0.5, color=colour, alpha=0.13, linewidth=0)
        crowded = any(abs(step.last - other) < len(course.records) / 8 for other in labelled)
        if not crowded and len(labelled) < _MOST_LABELS:
            labelled.add(step.last)
            size = summary.difference(change).partition(" ")[0]
            words = "fails" if change.metric == "case" else f"{summary.title(change.metric)} {size}"
            place = axes.get_xaxis_transform()
            axes.text(step.last, 0.97, words, color=colour, ha="center", va="top", transform=place)


def _name_commits(axes: Axes, history: History, course: Course) -> None:
    count, blamed = len(history.commits), {step.last for step in course.steps}
    gap = math.ceil(count / _MOST_TICKS)
    places: list[int] = []
    for place in [*sorted(blamed), *range(count)]:
        if all(abs(place - other) >= gap for other in places):
            places.append(place)
    axes.set_xticks(places, [history.commits[place].id[:7] for place in places], rotation=90)
    for place, label in zip(places, axes.get_xticklabels(), strict=True):
        label.set(family="monospace", weight="bold" if place in blamed else "normal")
    axes.set(xlim=(-0.5, count - 0.5), xlabel="Commit, oldest first")


def draw(history: History, course: Course, folder: Path, name: str) -> None:
    exact = exact_metrics(course)
    count = max(len(exact) + bool(course.spans), 1)
    with style.drawing():
        figure = Figure((6.0, 1.25 * count))
        FigureCanvasAgg(figure)
        panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
        for axes, metric in zip(panels, exact, strict=False):
            _draw_exact(axes, course, metric)
            _mark_steps(axes, course, (metric, "case"))
        if course.spans:
            _draw_time(panels[-1], course)
            _mark_steps(panels[-1], course, metrics.TIMED)
        _name_commits(panels[-1], history, course)
        panels[0].set_title(textwrap.fill(printable(course.name), 100))
        figure.align_ylabels()
        style.save(figure, folder, name, course.name)
