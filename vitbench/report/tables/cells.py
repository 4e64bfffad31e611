"""What a table of cases says of one row: a figure, a ratio, or why it has neither."""

import textwrap

from vitbench.report.tables import ESTIMATE, Cell
from vitbench.report.tables.cases import Field
from vitbench.results import conditions, units
from vitbench.results.columns import Column
from vitbench.results.published import accuracy
from vitbench.results.rivals import timed_apart
from vitbench.results.row import Row
from vitbench.schema import metrics, words
from vitbench.schema.metrics import METRICS
from vitbench.timing import ratios

_MOST_REASON_CHARACTERS = 320


def short_reason(reason: str | None) -> str:
    return textwrap.shorten(words.one_line(reason or ""), _MOST_REASON_CHARACTERS, placeholder=" …")


def column_cell(row: Row, column: Column) -> Cell:
    """Return the row's figure or score, or else why it has none."""
    value = column.shown(row)
    if column.source != "metric":
        if value is None:
            return Cell("not given", look="gap")
        return Cell(f"{value:g}{row.dagger(column.name)}", value)
    if value is None:
        reason = short_reason(row.reason_for_lacking(column.name))
        return Cell(row.why_empty(column.name), look="gap", detail=reason)
    return figure_cell(row, column.name)


def figure_cell(row: Row, metric: str) -> Cell:
    if (estimate := row.figures.get(metric)) is None:
        return Cell()
    text = units.with_interval(metric, estimate) + row.dagger(metric)
    value = estimate.value / METRICS[metric].unit.scale
    if metrics.is_estimate(metric):
        return Cell(ESTIMATE + text, value, "estimate")
    return Cell(text, value)


def ratio_cell(
    row: Row, base: Row | None, metric: str, one_run: bool = True, marks: bool = True
) -> Cell:
    """Return a ratio's cell, or a score's paired difference.

    Without `marks`, the caller gives a doubt its own sign.
    """
    if metric in metrics.SCORED:
        pair = [
            ratios.figure_of(row, metric) for row in (row, base) if row and metric in row.figures
        ]
        ahead = ratios.lead(pair[0], pair[1], metric) if len(pair) == 2 else None
        sign = (row.dagger(metric) or base.dagger(metric)) if base and marks else ""
        if row is base and pair:
            return Cell("0", 0)
        return Cell(units.points(ahead, "+") + sign, ahead.value) if ahead else Cell()
    if base is None or not all(
        metric in row.figures and row.figures[metric].value for row in (row, base)
    ):
        return Cell()
    if caveats := conditions.caveats_between(row, base, metric):
        return Cell("unlike methods", look="gap") if caveats[0].kind == "unlike_methods" else Cell()
    # An earlier format's intervals make no allowance for the difference between runs.
    is_too_narrow = row.is_timed_in_another_way or base.is_timed_in_another_way
    if one_run and is_too_narrow and timed_apart((row, base), metric):
        return Cell("timed apart", look="gap")
    top, bottom = (ratios.figure_of(side, metric) for side in (row, base))
    value, low, high = (ratios.ratio if one_run else ratios.between_runs)(top, bottom, metric)
    text, dagger = f"{value:.2f}×", row.dagger(metric) or base.dagger(metric)
    sign = dagger if marks else ""
    if metrics.is_estimate(metric):
        return Cell(ESTIMATE + text + sign, value, "estimate")
    if row is not base and not (top.absolute.is_point or bottom.absolute.is_point):
        tied = ", tied" if low <= 1 <= high and not dagger else ""
        text += f" ({low:.2f} to {high:.2f}{tied})"
    return Cell(text + sign, value)


def _top1(row: Row) -> Cell:
    published = accuracy.of(row.ran)
    return Cell(f"{published.top1:.1f}", published.top1) if published else Cell()


def published_for(published: accuracy.Accuracy) -> str:
    weights = f" ({published.weights})" if published.weights else ""
    return f"{published.resolution} px, {accuracy.PRETRAINING[published.pretraining]}{weights}"


def _top1_setting(row: Row) -> Cell:
    """Say how the published top-1 was obtained.

    A case that was not the one scored only points to that one.
    """
    if (published := accuracy.nearest(row.ran)) is None:
        return Cell()
    other = "" if accuracy.of(row.ran) else f"not this case: {published.top1:.1f}% in fp32 at "
    return Cell(other + published_for(published))


TOP1_FIELDS = [Field("Published top-1 (%)", _top1), Field("Published for", _top1_setting)]
