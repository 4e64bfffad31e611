"""One case's figures by commit, with the commits that stepped."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from vitbench.gate import summary
from vitbench.gate.history import Course, History
from vitbench.plots.chart import Chart, Curve, Dot, Panel, Scale, Shading
from vitbench.schema import metrics
from vitbench.schema.metrics import METRICS, Quantity

_TONES: dict[str, Literal["worse", "better"]] = {"regressed": "worse", "improved": "better"}
_MOST_TICKS = 30
_MOST_LABELS = 6


def exact_metrics(course: Course) -> list[str]:
    found = {name for record in course.records for name in record.figures}
    return [name for name in ("params", "macs", "memory", "predicted_memory") if name in found]


def _bands(course: Course, shown: Sequence[str]) -> Iterator[Shading]:
    moved = [(s, c) for s in course.steps for c in s.changes if c.metric in shown]
    labelled: set[int] = set()
    for step, change in sorted(moved, key=lambda each: -each[1].size):
        crowded, label = any(abs(step.last - at) < len(course.records) / 8 for at in labelled), ""
        if not crowded and len(labelled) < _MOST_LABELS:
            labelled.add(step.last)
            size = summary.difference(change, interval=False)
            label = "fails" if change.metric == "case" else f"{summary.title(change.metric)} {size}"
        yield Shading(
            step.first + 0.5, step.last + 0.5, _TONES.get(change.verdict, "unsure"), label
        )


def _exact(course: Course, metric: str) -> Panel:
    """A commit that does not run leaves a gap."""
    dots = (
        Dot(Quantity.exactly(place), record.figures[metric], bool(record.marked(metric)))
        if record.status == "ok" and metric in record.figures
        else None
        for place, record in enumerate(course.records)
    )
    stretches = [list(filter(None, own)) for ran, own in itertools.groupby(dots, bool) if ran]
    top = 1.3 * max([1, *(dot.y.value for own in stretches for dot in own)])
    up = Scale(METRICS[metric].title, limits=(0, top), words=lambda v: summary.amount(metric, v))
    traces = [Curve("", "", own, "only", line="steps") for own in stretches]
    return Panel(course.name, Scale(), up, traces, bands=list(_bands(course, (metric, "case"))))


def _time(course: Course) -> Panel:
    """The paired ratios, multiplied up. Each bar is the interval of its own ratio alone."""
    level, traces = 1.0, []
    for span in course.spans:
        if span.main.ratio:
            start = Dot(Quantity.exactly(span.first), Quantity.exactly(level))
            end = Dot(
                Quantity.exactly(span.last),
                span.main.slowdown.over(1 / level),
                bool(span.main.doubt),
            )
            line: Literal["straight", "dotted"] = (
                "straight" if span.last - span.first == 1 else "dotted"
            )
            traces.append(Curve("", "", [start, end], "only", line=line))
            level = end.y.value
    up = Scale("Time, from the first", margin=0.3, words=lambda value: f"{value - 1:+.1%}")
    return Panel(course.name, Scale(), up, traces, bands=list(_bands(course, metrics.TIMED)))


def _commits(history: History, course: Course) -> Scale:
    count, blamed = len(history.commits), {step.last for step in course.steps}
    gap = math.ceil(count / _MOST_TICKS)
    places: list[int] = []
    for place in [*sorted(blamed), *range(count)]:
        if all(abs(place - other) >= gap for other in places):
            places.append(place)
    ticks = {float(place): history.commits[place].id[:7] for place in places}
    return Scale("Commit, oldest first", "names", ticks, blamed, (-0.5, count - 0.5))


def chart(history: History, course: Course, name: str) -> Chart:
    panels = [_exact(course, metric) for metric in exact_metrics(course)]
    panels += [_time(course)] if course.spans else []
    *upper, lowest = panels or [Panel(course.name, Scale(), Scale())]
    panels = [*upper, replace(lowest, x=_commits(history, course))]
    return Chart(name, course.name, panels, "stack", (6.0, 1.25))
