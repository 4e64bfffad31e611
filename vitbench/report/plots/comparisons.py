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


def _size_tick(entry: Row) -> str:
    plain = entry.case.kind == "attention" or entry.ran.height == entry.ran.width
    return str(entry.ran.height) if plain else entry.ran.size_text


def _with_guides(panel: Panel, metric: str, tokens: bool) -> Panel:
    """Linear and quadratic growth, from just under the lowest and just over the highest start."""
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


def _sizes(entries: Sequence[Row]) -> str:
    sizes = {entry.ran.size_text for entry in entries}
    return sizes.pop() if len(sizes) == 1 else "each model's own size"


def against_size(entries: Sequence[Row], metric: str, prefix: str = "") -> Chart | None:
    if metric in metrics.COUNTED:
        entries = [entry for entry in once_per_count(entries) if drawable(entry, metric)]
    entries = [entry for entry in entries if drawable(entry, metric) or entry.status == "oom"]
    if not any(drawable(entry, metric) for entry in entries):
        return None
    name, timed = prefix + metric, " Bars are 95% intervals." if metric in metrics.TIMED else ""
    if metrics.is_estimate(metric):
        timed = f" {columns.estimate_note(entries)}"
    if have_one_size_each(entries):
        caption = f"{METRICS[metric].title} at {_sizes(entries)}.{timed}"
        return _ranking(entries, metric, name, caption)
    tokens, caption = entries[0].case.kind == "attention", f"{METRICS[metric].title} against size."
    along = Scale("Length (tokens)" if tokens else "Image side (px)", "log")
    found = curves.chart(
        name, caption + timed, entries, metric, lambda e: e.ran.side, along, _size_tick
    )
    return replace(found, panels=[_with_guides(panel, metric, tokens) for panel in found.panels])


def _in_order(entries: Sequence[Row], metric: str) -> tuple[list[Row], list[float]]:
    """Lowest first, with each model's cases together. Also the rows of each model's best case."""
    ranked = sorted((e for e in entries if metric in e.figures), key=lambda e: e.figures[metric])
    models = grouped(ranked, lambda entry: entry.name).values()
    rows = [entry for own in models for entry in own]
    column = columns.of_metric(metric)
    # Only a race within one run has a winner.
    raced = (own for own in models if len(own) > 1 and metric in metrics.TIMED)
    alike = (own for own in raced if len({(e.batch_size, e.settings.get("run")) for e in own}) == 1)
    best = {entry.key for own in alike for entry in column.best(own)}
    return rows, [float(row) for row, entry in enumerate(rows) if entry.key in best]


def _rows(entries: Sequence[Row], metric: str, heading: str, along: Scale) -> Panel:
    """An empty panel with a row for each case."""
    rows, bold = _in_order(entries, metric)
    sized = len({entry.ran.size for entry in rows}) > 1
    ticks = {
        float(row): (f"{e.title}, {_size_tick(e)}" if sized else e.title) + e.dagger(metric)
        for row, e in enumerate(rows)
    }
    return Panel(
        heading, along, Scale("", "names", ticks, bold, (len(rows) - 0.4, -0.6)), rows=rows
    )


def _ranked_panel(entries: Sequence[Row], metric: str, method: str) -> Panel:
    settings = "" if metric in metrics.COUNTED else f", {curves.heading_of(entries, metric)}"
    along = Scale(curves.axis_title(metric, method), "log")
    panel = _rows(entries, metric, f"At {_sizes(entries)}{settings}", along)
    places = {entry.key: Quantity.exactly(row) for row, entry in enumerate(panel.rows)}

    def trace(key: str, own: Sequence[Row]) -> Curve:
        dots = [
            Dot(curves.shown(e, metric), places[e.key], bool(e.marked(metric)), row=e) for e in own
        ]
        one_model = len({entry.name for entry in own}) == 1
        title = own[0].group or (own[0].name if one_model else key)
        return Curve(title, key, dots, line="none", origin=curves.origin_of(metric))

    drawn = [entry for entry in entries if entry.key in places]
    if (
        len(kins := grouped(drawn, lambda entry: entry.kin)) > _MOST_KINS
    ):  # so many colours would tell nothing
        return replace(panel, traces=[replace(trace("", drawn), title="", role="only")])
    return replace(panel, traces=[trace(*each) for each in kins.items()])


def _ranking(entries: Sequence[Row], metric: str, name: str, caption: str) -> Chart:
    """With one size for each model there is no curve to draw, so the models are listed in order."""
    by_method = grouped(entries, curves.methods_apart(entries, metric))
    panels = [_ranked_panel(own, metric, method) for method, own in by_method.items()]
    notes = [*method_notes(entries, metric), *mark_notes(entries, metric)]
    if any(panel.y.bold_ticks for panel in panels):
        notes.insert(0, "Each model's fastest case is in bold, with any that tie.")
    too_large = words.listed((entry.title for entry in entries if metric not in entry.figures), 8)
    return Chart(
        name,
        " ".join([caption, *notes]),
        panels,
        has_keys=False,
        of_counts=metric in metrics.COUNTED,
        notices=[f"Out of memory: {too_large}."] if too_large else [],
    )


def _against_batch(entries: Sequence[Row], prefix: str) -> Chart | None:
    timed = [
        e for e in entries if e.batch_size and ("throughput" in e.figures or e.status == "oom")
    ]
    if len({entry.case.batch_size for entry in timed if "throughput" in entry.figures}) < 2:
        return None
    return curves.chart(
        f"{prefix}throughput_by_batch",
        "Throughput against batch size.",
        with_variants([e.with_settings(size=e.ran.size_text) for e in timed], ["batch_size"]),
        "throughput",
        lambda entry: entry.batch_size or 1,
        Scale("Batch size (images)", "log"),
        lambda entry: str(entry.batch_size),
    )


def _latency_against_macs(entries: Sequence[Row]) -> Chart | None:
    both = [entry for entry in entries if drawable(entry, "macs") and "latency" in entry.figures]
    if len(both) < 2:
        return None
    if have_one_size_each(both) and len({entry.variant for entry in both}) == 1:
        macs, latency = map(columns.of_metric, ("macs", "latency"))
        found = paper.chart(both, macs, latency, replace(_ON_A_PAGE, log="xy"))
        return replace(found, name="latency_by_macs")
    return curves.chart(
        "latency_by_macs",
        "Latency against MACs. Lower does more for its time. A line joins one model's sizes.",
        both,
        "latency",
        lambda entry: curves.shown(entry, "macs").value,
        Scale("MACs for one image (G)", "log"),
    )


def _by_kind(entries: Sequence[Row]) -> Chart | None:
    counted = [entry for entry in once_per_count(entries) if entry.counts and entry.counts.macs]
    if not counted:
        return None
    # The largest size that most models reach: that is where attention shows.
    by_size = grouped(counted, lambda entry: entry.ran.size).values()
    group = max(by_size, key=lambda own: (len(own), own[0].ran.side))
    if have_one_size_each(counted):
        group = counted
    heading = curves.counts_heading(group, "macs", f"at {_sizes(group)}") or ""
    panel = _rows(group, "macs", heading, Scale("Share of MACs (%)", limits=(0, 100)))
    counts = [entry.counts for entry in panel.rows if entry.counts]
    bars = {
        kind.replace("_", " ").replace("mlp", "MLP"): [
            100 * c.by_kind[kind] / c.macs for c in counts
        ]
        for kind in KINDS
    }
    notes = ["MACs by kind of operation, cheapest model first.", *mark_notes(group, "macs")]
    panels = [replace(panel, bars=bars)]
    return Chart("macs_by_kind", " ".join(notes), panels, has_keys=False, of_counts=True)


def _against_cost(entries: Sequence[Row], score: Column, name: str) -> Chart | None:
    usable = [entry for entry in entries if entry.case.mode == "inference" and score.read(entry)]
    cost = columns.of_metric(main_cost(usable))
    # A measured score differs between one model's cases too.
    points = {e.key if score.source == "metric" else e.name for e in usable if cost.read(e)}
    if len(points) < 2:
        return None
    return replace(paper.chart(usable, cost, score, replace(_ON_A_PAGE, log="x")), name=name)


def _top1_against_size(entries: Sequence[Row]) -> Chart | None:
    scored = [entry for entry in entries if entry.accuracy]
    if len({entry.ran.side for entry in scored}) < 2:
        return None
    found = paper.chart(
        scored,
        columns.named("size", scored),
        columns.MEASURED_TOP1,
        replace(_ON_A_PAGE, labels=False),
    )
    return replace(found, name="measured_top1")


def _every_chart(entries: Sequence[Row]) -> Iterator[Chart | None]:
    for kind, group in grouped(entries, lambda entry: entry.case.kind).items():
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


def of_entries(entries: Sequence[Row]) -> list[Chart]:
    return list(filter(None, _every_chart(entries)))
