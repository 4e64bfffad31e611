"""One case's figures by commit, with the commits that stepped."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from vitbench.check import summary
from vitbench.check.history import CaseHistory, History
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale, Shading
from vitbench.results import units
from vitbench.results.row import Row
from vitbench.schema import metrics
from vitbench.schema.metrics import METRICS, Quantity

_TONES: dict[str, Literal["worse", "better"]] = {"regressed": "worse", "improved": "better"}
_MOST_TICKS, _ID_LENGTH = 40, 7


def exact_metrics(course: CaseHistory) -> list[str]:
    measured = {name for row in course.rows for name in row.figures}
    return [name for name in ("params", "macs", "memory", "predicted_memory") if name in measured]


def unit_of(course: CaseHistory, metric: str) -> tuple[float, str]:
    """Return the divisor and the heading that a figure has both in the plot and in the table."""
    most = max(row.figures[metric].value for row in course.rows if metric in row.figures)
    unit = units.fitting(metric, most)
    return unit.divisor, unit.heading(METRICS[metric].title)


def _bands(course: CaseHistory, shown: Sequence[str]) -> Iterator[Shading]:
    for step in course.steps:
        for change in (change for change in step.changes if change.metric in shown):
            yield Shading(step.first + 0.5, step.last + 0.5, _TONES.get(change.verdict, "unsure"))


def _dot(
    history: History, course: CaseHistory, place: int, y: Quantity, shown: Sequence[str]
) -> Dot:
    """Return a commit's dot, with a label if a figure stepped there.

    The largest steps get room first.
    """
    id, subject = history.commits[place]
    dot = Dot(Quantity.exactly(place), y, name=f"{id[:_ID_LENGTH]} {subject}")
    steps = (step for step in course.steps if step.last == place)
    if change := next((c for step in steps for c in step.changes if c.metric in shown), None):
        label = f"{id[:_ID_LENGTH]} {summary.difference(change, interval=False)}"
        return replace(dot, label=label, rank=-round(1000 * min(change.size, 100)))
    return dot


def _exact(history: History, course: CaseHistory, metric: str) -> Panel:
    """Return the panel of an exact metric. A commit that does not run leaves a gap."""
    divisor, heading = unit_of(course, metric)

    def dot(place: int, row: Row) -> Dot | None:
        if row.status != "ok" or metric not in row.figures:
            return None
        placed = _dot(history, course, place, row.figures[metric].over(divisor), [metric])
        return replace(placed, marked=bool(row.marked(metric)))

    dots = itertools.starmap(dot, enumerate(course.rows))
    stretches = [
        list(filter(None, run_of_dots)) for ran, run_of_dots in itertools.groupby(dots, bool) if ran
    ]
    top = 1.35 * max([1, *(dot.y.value for stretch in stretches for dot in stretch)])
    traces = [Curve("", "", stretch, "only", line="steps") for stretch in stretches]
    bands = list(_bands(course, (metric, "case")))
    return Panel("", Scale(), Scale(heading, limits=(0, top)), traces, bands=bands)


def _time(history: History, course: CaseHistory) -> Panel:
    """Return the panel of paired ratios, multiplied up.

    Each bar is the interval of its own ratio alone.
    """
    level, traces = 1.0, []
    for span in (span for span in course.spans if span.main.ratio):
        start = _dot(history, course, span.first, Quantity.exactly(level), ())
        end = _dot(history, course, span.last, span.main.slowdown.over(1 / level), metrics.TIMED)
        dots = [start, replace(end, marked=bool(span.main.doubt))]
        is_one_commit = span.last - span.first == 1
        traces.append(Curve("", "", dots, "only", line="straight" if is_one_commit else "dotted"))
        level = end.y.value
    up = Scale("Time / first commit's", margin=0.3)
    return Panel("", Scale(), up, traces, bands=list(_bands(course, metrics.TIMED)))


def _commits(history: History, course: CaseHistory) -> Scale:
    count, blamed = len(history.commits), {step.last for step in course.steps}
    gap = math.ceil(count / _MOST_TICKS)
    places: list[int] = []
    for place in [*sorted(blamed), *range(count)]:
        if all(abs(place - other) >= gap for other in places):
            places.append(place)
    ticks = {float(place): history.commits[place].id[:_ID_LENGTH] for place in places}
    return Scale("Commit, oldest first", "names", ticks, blamed, (-0.5, count - 0.5))


def chart(history: History, course: CaseHistory, name: str) -> Chart:
    panels = [_exact(history, course, metric) for metric in exact_metrics(course)]
    panels += [_time(history, course)] if course.spans else []
    along = _commits(history, course)
    first, *rest = [replace(panel, x=along) for panel in panels or [Panel("", along, Scale())]]
    caption = (
        "Figures by commit. A red band is a step for the worse, and a green one for the better."
    )
    return Chart(name, caption, [replace(first, title=course.name), *rest], "stack", (6.0, 1.4))
