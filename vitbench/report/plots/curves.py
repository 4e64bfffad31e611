"""Panels with a line for each model: what most charts of a run are made of."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from vitbench.report.notes import mark_notes, method_notes
from vitbench.report.plots.chart import LINES_A_KIN, Chart, Curve, Derivation, Dot, Panel, Scale
from vitbench.results import columns
from vitbench.results.columns import Column
from vitbench.results.conditions import mixed_methods
from vitbench.results.row import Row, grouped
from vitbench.results.variants import shared_settings
from vitbench.schema import metrics
from vitbench.schema.metrics import METRICS, Quantity

_MOST_NAMED, _EXTREMES, _MOST_PANELS = 14, 4, 8


def origin_of(*figures: str) -> Derivation:
    if any(name in METRICS and metrics.is_estimate(name) for name in figures):
        return "estimated"
    return "predicted" if "predicted_memory" in figures else "measured"


def heading_of(rows: Sequence[Row], metric: str) -> str:
    """Say what a panel's cases share. An estimate is for its own GPU, not the run's device."""
    if not metrics.is_estimate(metric):
        return shared_settings(rows)
    gpus = dict.fromkeys(row.estimate.settings for row in rows if row.estimate)
    return f"estimated for {'; '.join(gpus)}"


def counts_heading(rows: Sequence[Row], metric: str, where: str) -> str | None:
    if metric not in metrics.COUNTED:
        return None
    return f"{'Counts' if any(row.marked(metric) for row in rows) else 'Exact counts'} {where}"


def methods_apart(rows: Sequence[Row], metric: str) -> Callable[[Row], str]:
    """Return what gives a figure an axis of its own.

    A case with no figure goes with its runtime.
    """
    if not mixed_methods(rows, metric):
        return lambda row: ""
    by_runtime = {row.ran.runtime: method for row in rows if (method := row.method(metric))}
    usual = next(iter(by_runtime.values()))
    return lambda row: row.method(metric) or by_runtime.get(row.ran.runtime, usual)


def axis_title(metric: str, method: str) -> str:
    return METRICS[metric].heading + (f": {method}" if method else "")


def drawable(row: Row, metric: str) -> bool:
    return metric in row.figures and row.figures[metric].value > 0


def shown(row: Row, metric: str) -> Quantity:
    figure = columns.of_metric(metric).drawn(row) or row.figures[metric]
    return figure.over(METRICS[metric].unit.scale)


def _extremes(lines: Mapping[str, Sequence[Row]], metric: str) -> set[str]:
    """Name the lowest and the highest lines, at the size that most of them have."""
    placed = [
        (title, row) for title, line in lines.items() for row in line if drawable(row, metric)
    ]
    size, _ = Counter(row.ran.size for _, row in placed).most_common(1)[0]
    values = {title: row.figures[metric].value for title, row in placed if row.ran.size == size}
    ranked = sorted(values, key=values.__getitem__)
    return {*ranked[:_EXTREMES], *ranked[-_EXTREMES:]}


def spread_bars(rows: Sequence[Row], used: Sequence[Column]) -> list[str]:
    """Explain the bars on MACs, if there are any."""
    if any(column.drawn(row) != column.read(row) for column in used for row in rows):
        return ["Along MACs, a bar is the range from the cheapest batch to the dearest."]
    return []


def chart(
    name: str,
    caption: str,
    rows: Sequence[Row],
    metric: str,
    x: Callable[[Row], float],
    along: Scale,
    tick: Callable[[Row], str] | None = None,
) -> Chart:
    """Chart a metric along `x`.

    Unlike settings never share a line, and they share a panel while the lines can be told apart.
    """
    kins = {row.title: row.kin for row in rows}
    overlay = len(kins) <= _MOST_NAMED and max(Counter(kins.values()).values()) <= LINES_A_KIN
    plain: Callable[[Row], str] = (lambda row: row.title) if overlay else (lambda row: row.name)
    # A doubt about the counts is a doubt about what the model is, so every plot shows it.
    marked = {plain(row) for row in rows if row.marked(metric, "macs")}

    def title(row: Row) -> str:
        return plain(row) + ("†" if plain(row) in marked else "")

    method_of = methods_apart(rows, metric)
    groups = grouped(rows, lambda row: ("" if overlay else row.variant, method_of(row)))
    lines = grouped(rows, title)
    named = set(lines) if len(lines) <= _MOST_NAMED else _extremes(lines, metric)

    def trace(title: str, line: Sequence[Row]) -> Curve:
        dots = [
            Dot(Quantity.exactly(x(row)), shown(row, metric), bool(row.marked(metric)), row=row)
            for row in sorted(line, key=x)
            if drawable(row, metric)
        ]
        too_large = [
            (x(row), row) for row in line if metric not in row.figures and row.status == "oom"
        ]
        curve = Curve(title, line[0].kin, dots, origin=origin_of(metric), out_of_memory=too_large)
        return curve if title in named else replace(curve, role="crowd")

    heading = counts_heading(rows, metric, "for one image")
    panels = [
        Panel(
            ", ".join(filter(None, [variant, heading])) if heading else heading_of(group, metric),
            replace(along, ticks={x(row): tick(row) for row in group} if tick else {}),
            Scale(axis_title(metric, method), "log"),
            [trace(*line) for line in grouped(group, title).items()],
        )
        for (variant, method), group in list(groups.items())[:_MOST_PANELS]
    ]
    notes = [*spread_bars(rows, [columns.of_metric(metric)]), *method_notes(rows, metric)]
    notes += [*mark_notes(rows, metric, "macs")]
    if len(named) < len(lines):
        notes.append(f"All {len(lines)} models are drawn, and the lowest and highest are named.")
    if undrawn := [variant for variant, _ in groups][_MOST_PANELS:]:
        notes.append(f"Only in the table, for lack of room: {'; '.join(undrawn)}.")
    return Chart(name, " ".join([caption, *notes]), panels, of_counts=metric in metrics.COUNTED)
