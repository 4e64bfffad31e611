"""The comparison charts of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vitbench.plots import curves, paper
from vitbench.plots.chart import Chart, Curve, Dot, Guide, Panel, Scale
from vitbench.plots.curves import drawable
from vitbench.render.notes import mark_notes
from vitbench.results import columns
from vitbench.results.columns import Column
from vitbench.results.entries import grouped, kin, once_per_count, with_settings, with_variants
from vitbench.results.pareto import main_cost
from vitbench.schema import metrics, words
from vitbench.schema.costs import KINDS
from vitbench.schema.metrics import METRICS, Quantity
from vitbench.schema.record import Record

_MOST_ROWS, _AT_EACH_END = 64, 20


def _size_tick(entry: Record) -> str:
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


def against_size(entries: Sequence[Record], metric: str, prefix: str = "") -> Chart | None:
    if metric in metrics.COUNTED:
        entries = [entry for entry in once_per_count(entries) if drawable(entry, metric)]
    entries = [entry for entry in entries if drawable(entry, metric) or entry.status == "oom"]
    if not any(drawable(entry, metric) for entry in entries):
        return None
    name, timed = prefix + metric, " Bars are 95% intervals." if metric in metrics.TIMED else ""
    if metrics.is_estimate(metric):
        timed = f" {columns.estimate_note(entries)}"
    if len({entry.ran.side for entry in entries}) == 1:
        caption = f"{METRICS[metric].title} at {entries[0].ran.size_text}.{timed}"
        return _ranking(entries, metric, name, caption)
    tokens, caption = entries[0].case.kind == "attention", f"{METRICS[metric].title} against size."
    along = Scale("Length (tokens)" if tokens else "Image side (px)", "log")
    found = curves.chart(
        name, caption + timed, entries, metric, lambda e: e.ran.side, along, _size_tick
    )
    return replace(found, panels=[_with_guides(panel, metric, tokens) for panel in found.panels])


def _rows(
    name: str, caption: str, entries: Sequence[Record], metric: str, heading: str, along: Scale
) -> tuple[Chart, list[Record]]:
    """An empty chart with a row for each case in order, or for those at both ends; and those cases."""
    ranked = sorted((e for e in entries if metric in e.figures), key=lambda e: e.figures[metric])
    notes, break_at = mark_notes(entries, metric), None
    if len(ranked) > _MOST_ROWS:
        notes.append(
            f"Of {len(ranked)} cases, these are the {_AT_EACH_END} lowest and the {_AT_EACH_END} "
            "highest. The table has them all."
        )
        del ranked[_AT_EACH_END:-_AT_EACH_END]
        break_at = _AT_EACH_END - 0.5
    ticks = {float(row): entry.title + entry.dagger(metric) for row, entry in enumerate(ranked)}
    down = Scale(kind="names", ticks=ticks, limits=(len(ranked) - 0.4, -0.6))
    inches = Chart.inches[0], max(0.14 * len(ranked) + 0.15, 0.6)
    panel = Panel(heading, along, down, break_at=break_at)
    return Chart(name, " ".join([caption, *notes]), [panel], inches=inches, has_keys=False), ranked


def _ranking(entries: Sequence[Record], metric: str, name: str, caption: str) -> Chart:
    """With one size there is no curve to draw, so the models are listed in order."""
    settings = "" if metric in metrics.COUNTED else f", {curves.heading_of(entries, metric)}"
    heading, along = entries[0].ran.size_text + settings, Scale(METRICS[metric].heading, "log")
    empty, ranked = _rows(name, caption, entries, metric, heading, along)
    dots: dict[str, list[Dot]] = {kin(entry): [] for entry in entries}
    for row, entry in enumerate(ranked):
        dots[kin(entry)].append(
            Dot(curves.shown(entry, metric), Quantity.exactly(row), record=entry)
        )
    origin = curves.origin_of(metric)
    traces = [Curve(key, key, own, line="none", origin=origin) for key, own in dots.items()]
    too_large = words.listed((entry.title for entry in entries if metric not in entry.figures), 8)
    notices = [f"Out of memory: {too_large}."] if too_large else []
    return replace(empty, panels=[replace(empty.panels[0], traces=traces)], notices=notices)


def _against_batch(entries: Sequence[Record], prefix: str) -> Chart | None:
    timed = [
        e for e in entries if e.batch_size and ("throughput" in e.figures or e.status == "oom")
    ]
    if len({entry.case.batch_size for entry in timed if "throughput" in entry.figures}) < 2:
        return None
    return curves.chart(
        f"{prefix}throughput_by_batch",
        "Throughput against batch size.",
        with_variants([with_settings(e, size=e.ran.size_text) for e in timed], ["batch_size"]),
        "throughput",
        lambda entry: entry.batch_size or 1,
        Scale("Batch size (images)", "log"),
        lambda entry: str(entry.batch_size),
    )


def _latency_against_macs(entries: Sequence[Record]) -> Chart | None:
    both = [entry for entry in entries if drawable(entry, "macs") and "latency" in entry.figures]
    if len(both) < 2:
        return None
    return curves.chart(
        "latency_by_macs",
        "Latency against MACs. A line joins one model's sizes; lower does more for its time.",
        both,
        "latency",
        lambda entry: curves.shown(entry, "macs").value,
        Scale("MACs for one image (G)", "log"),
    )


def _by_kind(entries: Sequence[Record]) -> Chart | None:
    counted = [entry for entry in once_per_count(entries) if entry.counts and entry.counts.macs]
    if not counted:
        return None
    # The largest size that most models reach: that is where attention shows.
    by_size = grouped(counted, lambda entry: entry.ran.size).values()
    group = max(by_size, key=lambda own: (len(own), own[0].ran.side))
    empty, ranked = _rows(
        "macs_by_kind",
        "MACs by kind of operation, cheapest model first.",
        group,
        "macs",
        curves.counts_heading(group, "macs", f"at {group[0].ran.size_text}") or "",
        Scale("Share of MACs (%)", limits=(0, 100)),
    )
    counts = [entry.counts for entry in ranked if entry.counts]
    bars = {
        kind.replace("_", " ").replace("mlp", "MLP"): [
            100 * c.by_kind[kind] / c.macs for c in counts
        ]
        for kind in KINDS
    }
    return replace(empty, panels=[replace(empty.panels[0], bars=bars)])


def _against_cost(entries: Sequence[Record], score: Column, name: str) -> Chart | None:
    usable = [entry for entry in entries if entry.case.mode == "inference" and score.read(entry)]
    cost = columns.of_metric(main_cost(usable))
    # A measured score differs between one model's cases too.
    points = {id(e) if score.source == "metric" else e.name for e in usable if cost.read(e)}
    if len(points) < 2:
        return None
    return replace(paper.chart(usable, cost, score, paper.Options(log="x")), name=name)


def _top1_against_size(entries: Sequence[Record]) -> Chart | None:
    scored = [entry for entry in entries if entry.accuracy]
    if len({entry.ran.side for entry in scored}) < 2:
        return None
    found = paper.chart(
        scored, columns.named("size", scored), columns.MEASURED_TOP1, paper.Options(labels=False)
    )
    return replace(found, name="measured_top1")


def _every_chart(entries: Sequence[Record]) -> Iterator[Chart | None]:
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


def of_entries(entries: Sequence[Record]) -> list[Chart]:
    return list(filter(None, _every_chart(entries)))
