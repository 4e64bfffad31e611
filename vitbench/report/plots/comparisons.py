"""The comparison charts of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vitbench.report.notes import mark_notes, method_notes
from vitbench.report.plots import curves, paper
from vitbench.report.plots.chart import Chart, Curve, Dot, Guide, Panel, Scale
from vitbench.report.plots.curves import drawable
from vitbench.results import columns
from vitbench.results.columns import Column
from vitbench.results.pareto import main_cost
from vitbench.results.row import Row, grouped
from vitbench.results.variants import have_one_size_each, once_per_count, with_variants
from vitbench.schema import metrics, words
from vitbench.schema.costs import KINDS
from vitbench.schema.metrics import METRICS, Quantity

_MOST_KINS = 16
_ON_A_PAGE = paper.Options(width=4.6, fit_units=False)


def _size_tick(row: Row) -> str:
    plain = row.case.kind == "attention" or row.ran.height == row.ran.width
    return str(row.ran.height) if plain else row.ran.size_text


def _with_guides(panel: Panel, metric: str, tokens: bool) -> Panel:
    """Add guides for linear and quadratic growth, from just under and just over the lines' starts."""
    if not (dots := [dot for trace in panel.traces for dot in trace.dots]):
        return panel
    first, last = (pick(dot.x.value for dot in dots) for pick in (min, max))
    starts = [dot.y.value for dot in dots if dot.x.value == first]
    sign = -1 if METRICS[metric].higher_is_better else 1
    power, growth = (sign, "the length") if tokens else (2 * sign, "pixels")
    linear, quadratic = (min(starts) * 0.8, max(starts) * 1.25)[::sign]
    guides = [
        Guide(f"linear in {growth}", (first, linear), last, power, dashed=False),
        Guide(f"quadratic in {growth}", (first, quadratic), last, 2 * power, dashed=True),
    ]
    return replace(panel, guides=guides)


def _sizes(rows: Sequence[Row]) -> str:
    sizes = {row.ran.size_text for row in rows}
    return sizes.pop() if len(sizes) == 1 else "each model's own size"


def against_size(rows: Sequence[Row], metric: str, prefix: str = "") -> Chart | None:
    if metric in metrics.COUNTED:
        rows = [row for row in once_per_count(rows) if drawable(row, metric)]
    rows = [row for row in rows if drawable(row, metric) or row.status == "oom"]
    if not any(drawable(row, metric) for row in rows):
        return None
    name, timed = prefix + metric, " Bars are 95% intervals." if metric in metrics.TIMED else ""
    if metrics.is_estimate(metric):
        timed = f" {columns.estimate_note(rows)}"
    if have_one_size_each(rows):
        caption = f"{METRICS[metric].title} at {_sizes(rows)}.{timed}"
        return _ranking(rows, metric, name, caption)
    tokens, caption = rows[0].case.kind == "attention", f"{METRICS[metric].title} against size."
    along = Scale("Length (tokens)" if tokens else "Image side (px)", "log")
    chart = curves.chart(
        name, caption + timed, rows, metric, lambda row: row.ran.side, along, _size_tick
    )
    return replace(chart, panels=[_with_guides(panel, metric, tokens) for panel in chart.panels])


def _in_order(rows: Sequence[Row], metric: str) -> tuple[list[Row], list[float]]:
    """Sort rows lowest first, with each model's cases together.

    Also return the places of each model's best case.
    """
    ranked = sorted(
        (row for row in rows if metric in row.figures), key=lambda row: row.figures[metric]
    )
    models = grouped(ranked, lambda row: row.name).values()
    ordered = [row for model_rows in models for row in model_rows]
    column = columns.of_metric(metric)
    # Only a race within one run has a winner.
    raced = (model_rows for model_rows in models if len(model_rows) > 1 and metric in metrics.TIMED)
    alike = (
        model_rows
        for model_rows in raced
        if len({(row.batch_size, row.settings.get("run")) for row in model_rows}) == 1
    )
    best = {row.key for model_rows in alike for row in column.best(model_rows)}
    return ordered, [float(place) for place, row in enumerate(ordered) if row.key in best]


def _rows(unordered: Sequence[Row], metric: str, heading: str, along: Scale) -> Panel:
    """Return an empty panel with a row for each case."""
    rows, bold = _in_order(unordered, metric)
    sized = len({row.ran.size for row in rows}) > 1
    ticks = {
        float(place): (f"{row.title}, {_size_tick(row)}" if sized else row.title)
        + row.dagger(metric)
        for place, row in enumerate(rows)
    }
    return Panel(
        heading, along, Scale("", "names", ticks, bold, (len(rows) - 0.4, -0.6)), rows=rows
    )


def _ranked_panel(rows: Sequence[Row], metric: str, method: str) -> Panel:
    settings = "" if metric in metrics.COUNTED else f", {curves.heading_of(rows, metric)}"
    along = Scale(curves.axis_title(metric, method), "log")
    panel = _rows(rows, metric, f"At {_sizes(rows)}{settings}", along)
    places = {row.key: Quantity.exactly(place) for place, row in enumerate(panel.rows)}

    def trace(key: str, bar_rows: Sequence[Row]) -> Curve:
        dots = [
            Dot(curves.shown(row, metric), places[row.key], bool(row.marked(metric)), row=row)
            for row in bar_rows
        ]
        one_model = len({row.name for row in bar_rows}) == 1
        title = bar_rows[0].group or (bar_rows[0].name if one_model else key)
        return Curve(title, key, dots, line="none", origin=curves.origin_of(metric))

    drawn = [place for place in rows if place.key in places]
    if (
        len(kins := grouped(drawn, lambda place: place.kin)) > _MOST_KINS
    ):  # so many colours would tell nothing
        return replace(panel, traces=[replace(trace("", drawn), title="", role="only")])
    return replace(panel, traces=[trace(*kin_and_rows) for kin_and_rows in kins.items()])


def _ranking(rows: Sequence[Row], metric: str, name: str, caption: str) -> Chart:
    """Chart the models in order, since with one size for each there is no curve to draw."""
    by_method = grouped(rows, curves.methods_apart(rows, metric))
    panels = [
        _ranked_panel(method_rows, metric, method) for method, method_rows in by_method.items()
    ]
    notes = [*method_notes(rows, metric), *mark_notes(rows, metric)]
    if any(panel.y.bold_ticks for panel in panels):
        notes.insert(0, "Each model's fastest case is in bold, with any that tie.")
    too_large = words.listed((row.title for row in rows if metric not in row.figures), 8)
    return Chart(
        name,
        " ".join([caption, *notes]),
        panels,
        has_keys=False,
        of_counts=metric in metrics.COUNTED,
        notices=[f"Out of memory: {too_large}."] if too_large else [],
    )


def _against_batch(rows: Sequence[Row], prefix: str) -> Chart | None:
    timed = [
        row
        for row in rows
        if row.batch_size and ("throughput" in row.figures or row.status == "oom")
    ]
    if len({row.case.batch_size for row in timed if "throughput" in row.figures}) < 2:
        return None
    return curves.chart(
        f"{prefix}throughput_by_batch",
        "Throughput against batch size.",
        with_variants([row.with_settings(size=row.ran.size_text) for row in timed], ["batch_size"]),
        "throughput",
        lambda row: row.batch_size or 1,
        Scale("Batch size (images)", "log"),
        lambda row: str(row.batch_size),
    )


def _latency_against_macs(rows: Sequence[Row]) -> Chart | None:
    both = [row for row in rows if drawable(row, "macs") and "latency" in row.figures]
    if len(both) < 2:
        return None
    if have_one_size_each(both) and len({row.variant for row in both}) == 1:
        macs, latency = map(columns.of_metric, ("macs", "latency"))
        chart = paper.chart(both, macs, latency, replace(_ON_A_PAGE, log="xy"))
        return replace(chart, name="latency_by_macs")
    return curves.chart(
        "latency_by_macs",
        "Latency against MACs. Lower does more for its time. A line joins one model's sizes.",
        both,
        "latency",
        lambda row: curves.shown(row, "macs").value,
        Scale("MACs for one image (G)", "log"),
    )


def _by_kind(rows: Sequence[Row]) -> Chart | None:
    counted = [row for row in once_per_count(rows) if row.counts and row.counts.macs]
    if not counted:
        return None
    # The largest size that most models reach: that is where attention shows.
    by_size = grouped(counted, lambda row: row.ran.size).values()
    group = max(by_size, key=lambda same_size: (len(same_size), same_size[0].ran.side))
    if have_one_size_each(counted):
        group = counted
    heading = curves.counts_heading(group, "macs", f"at {_sizes(group)}") or ""
    panel = _rows(group, "macs", heading, Scale("Share of MACs (%)", limits=(0, 100)))
    counts = [row.counts for row in panel.rows if row.counts]
    bars = {
        kind.replace("_", " ").replace("mlp", "MLP"): [
            100 * c.by_kind[kind] / c.macs for c in counts
        ]
        for kind in KINDS
    }
    notes = ["MACs by kind of operation, cheapest model first.", *mark_notes(group, "macs")]
    panels = [replace(panel, bars=bars)]
    return Chart("macs_by_kind", " ".join(notes), panels, has_keys=False, of_counts=True)


def _against_cost(rows: Sequence[Row], score: Column, name: str) -> Chart | None:
    usable = [row for row in rows if row.case.mode == "inference" and score.read(row)]
    cost = columns.of_metric(main_cost(usable))
    # A measured score differs between one model's cases too.
    points = {row.key if score.source == "metric" else row.name for row in usable if cost.read(row)}
    if len(points) < 2:
        return None
    return replace(paper.chart(usable, cost, score, replace(_ON_A_PAGE, log="x")), name=name)


def _top1_against_size(rows: Sequence[Row]) -> Chart | None:
    scored = [row for row in rows if row.accuracy]
    if len({row.ran.side for row in scored}) < 2:
        return None
    chart = paper.chart(
        scored,
        columns.named("size", scored),
        columns.MEASURED_TOP1,
        replace(_ON_A_PAGE, labels=False),
    )
    return replace(chart, name="measured_top1")


def _every_chart(rows: Sequence[Row]) -> Iterator[Chart | None]:
    for kind, group in grouped(rows, lambda row: row.case.kind).items():
        prefix = "attention_" if kind == "attention" else ""
        yield from (against_size(group, metric, prefix) for metric in metrics.shown_in("plot"))
        yield _against_batch(group, prefix)
        if kind == "model":
            yield from (_latency_against_macs(group), _by_kind(group))
            yield _against_cost(group, columns.MEASURED_TOP1, "measured_top1_by_cost")
            yield _top1_against_size(group)
            for number, score in enumerate(columns.scores(group), 1):
                yield _against_cost(group, score, f"score_{number}_by_cost")
            yield _against_cost(group, columns.PUBLISHED, "top1_by_cost")


def of_rows(rows: Sequence[Row]) -> list[Chart]:
    return list(filter(None, _every_chart(rows)))
