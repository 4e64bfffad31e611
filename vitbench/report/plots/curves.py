"""Panels with a line for each model: what most charts of a run are made of."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from vitbench.report.notes import mark_notes, method_notes
from vitbench.report.plots.chart import LINES_A_KIN, Chart, Curve, Derivation, Dot, Panel, Scale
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


def heading_of(entries: Sequence[Row], metric: str) -> str:
    """An estimate is for its own GPU, and not for the device that the run used."""
    if not metrics.is_estimate(metric):
        return shared_settings(entries)
    gpus = dict.fromkeys(entry.estimate.settings for entry in entries if entry.estimate)
    return f"estimated for {'; '.join(gpus)}"


def counts_heading(entries: Sequence[Row], metric: str, where: str) -> str | None:
    if metric not in metrics.COUNTED:
        return None
    return f"{'Counts' if any(e.marked(metric) for e in entries) else 'Exact counts'} {where}"


def methods_apart(entries: Sequence[Row], metric: str) -> Callable[[Row], str]:
    """What gives a figure an axis of its own. A case with no figure goes with its runtime."""
    if not mixed_methods(entries, metric):
        return lambda entry: ""
    by_runtime = {e.ran.runtime: method for e in entries if (method := e.method(metric))}
    usual = next(iter(by_runtime.values()))
    return lambda entry: entry.method(metric) or by_runtime.get(entry.ran.runtime, usual)


def axis_title(metric: str, method: str) -> str:
    return METRICS[metric].heading + (f": {method}" if method else "")


def drawable(entry: Row, metric: str) -> bool:
    return metric in entry.figures and entry.figures[metric].value > 0


def shown(entry: Row, metric: str) -> Quantity:
    return entry.figures[metric].over(METRICS[metric].unit.scale)


def _extremes(lines: Mapping[str, Sequence[Row]], metric: str) -> set[str]:
    """The lowest and the highest lines, at the size that most of them have."""
    placed = [(title, e) for title, line in lines.items() for e in line if drawable(e, metric)]
    size, _ = Counter(entry.ran.size for _, entry in placed).most_common(1)[0]
    values = {title: e.figures[metric].value for title, e in placed if e.ran.size == size}
    ranked = sorted(values, key=values.__getitem__)
    return {*ranked[:_EXTREMES], *ranked[-_EXTREMES:]}


def chart(
    name: str,
    caption: str,
    entries: Sequence[Row],
    metric: str,
    x: Callable[[Row], float],
    along: Scale,
    tick: Callable[[Row], str] | None = None,
) -> Chart:
    """Unlike settings never share a line. They share a panel while the lines stay tellable."""
    kins = {entry.title: entry.kin for entry in entries}
    overlay = len(kins) <= _MOST_NAMED and max(Counter(kins.values()).values()) <= LINES_A_KIN
    plain: Callable[[Row], str] = (lambda e: e.title) if overlay else (lambda e: e.name)
    # A doubt about the counts is a doubt about what the model is, so every plot shows it.
    marked = {plain(entry) for entry in entries if entry.marked(metric, "macs")}

    def title(entry: Row) -> str:
        return plain(entry) + ("†" if plain(entry) in marked else "")

    method_of = methods_apart(entries, metric)
    groups = grouped(entries, lambda e: ("" if overlay else e.variant, method_of(e)))
    lines = grouped(entries, title)
    named = set(lines) if len(lines) <= _MOST_NAMED else _extremes(lines, metric)

    def trace(title: str, line: Sequence[Row]) -> Curve:
        dots = [
            Dot(Quantity.exactly(x(e)), shown(e, metric), bool(e.marked(metric)), row=e)
            for e in sorted(line, key=x)
            if drawable(e, metric)
        ]
        too_large = [(x(e), e) for e in line if metric not in e.figures and e.status == "oom"]
        found = Curve(title, line[0].kin, dots, origin=origin_of(metric), out_of_memory=too_large)
        return found if title in named else replace(found, role="crowd")

    heading = counts_heading(entries, metric, "for one image")
    panels = [
        Panel(
            ", ".join(filter(None, [variant, heading])) if heading else heading_of(group, metric),
            replace(along, ticks={x(entry): tick(entry) for entry in group} if tick else {}),
            Scale(axis_title(metric, method), "log"),
            [trace(*each) for each in grouped(group, title).items()],
        )
        for (variant, method), group in list(groups.items())[:_MOST_PANELS]
    ]
    notes = [*method_notes(entries, metric), *mark_notes(entries, metric, "macs")]
    if len(named) < len(lines):
        notes.append(f"All {len(lines)} models are drawn, and the lowest and highest are named.")
    if undrawn := [variant for variant, _ in groups][_MOST_PANELS:]:
        notes.append(f"Only in the table, for lack of room: {'; '.join(undrawn)}.")
    return Chart(name, " ".join([caption, *notes]), panels, of_counts=metric in metrics.COUNTED)
