"""The comparison plots of a run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vitbench.plots import figures, style
from vitbench.plots.panels import (
    DASH,
    GUIDE,
    counts_heading,
    curves,
    draw,
    draw_guides,
    drawable,
    heading_of,
    mark_out_of_memory,
    new_sheet,
    unmeasured,
)
from vitbench.plots.style import Plot
from vitbench.render.notes import mark_notes
from vitbench.results import columns
from vitbench.results.columns import Column
from vitbench.results.entries import grouped, kin, once_per_count, with_settings, with_variants
from vitbench.results.pareto import first_size, main_cost
from vitbench.schema import metrics, words
from vitbench.schema.costs import KINDS
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Record

_MOST_ROWS, _AT_EACH_END = 64, 20


def _size_tick(entry: Record) -> str:
    plain = entry.case.kind == "attention" or entry.ran.height == entry.ran.width
    return str(entry.ran.height) if plain else entry.ran.size_text


def against_size(
    entries: Sequence[Record], metric: str, folder: Path, prefix: str = ""
) -> Plot | None:
    if metric in metrics.COUNTED:
        entries = once_per_count(entries)
    entries = [
        e
        for e in entries
        if drawable(e, metric) or (e.status == "oom" and metric not in metrics.COUNTED)
    ]
    if not any(drawable(entry, metric) for entry in entries):
        return None
    name, timed = prefix + metric, " Bars are 95% intervals." if metric in metrics.TIMED else ""
    if metrics.is_estimate(metric):
        timed = f" {columns.estimate_note(entries)}"
    if len({entry.ran.side for entry in entries}) == 1:
        caption = f"{METRICS[metric].title} at {entries[0].ran.size_text}.{timed}"
        return _ranking(entries, metric, folder, name, caption)
    tokens = entries[0].case.kind == "attention"
    sheet = curves(
        entries,
        metric,
        lambda e: e.ran.side,
        _size_tick,
        "Length (tokens)" if tokens else "Image side (px)",
    )
    for axes, lines in sheet.lines:
        if drawn := [entry for line in lines.values() for entry in line if drawable(entry, metric)]:
            draw_guides(axes, drawn, metric)
    mark_out_of_memory(sheet, metric, lambda e: e.ran.side)
    growth = "the length" if tokens else "pixels"
    for degree, word in ((1, "linear"), (2, "quadratic")):
        sheet.looks[f"{word} in {growth}"] = {**GUIDE, "dashes": DASH[degree]}
    return sheet.save(folder, name, f"{METRICS[metric].title} against size.{timed}")


def _rows(entries: Sequence[Record], metric: str, heading: str) -> tuple[Figure, Axes]:
    figure, (axes,) = style.panels([heading], height=max(0.14 * len(entries) + 0.15, 0.6))
    labels = [style.short(entry.title) + entry.dagger(metric) for entry in entries]
    axes.set_yticks(range(len(entries)), labels, fontsize=6.5)
    axes.set_ylim(len(entries) - 0.4, -0.6)
    return figure, axes


def _both_ends(entries: Sequence[Record], metric: str) -> tuple[list[Record], str]:
    """In order, and a caption's words on what is marked or left out."""
    ranked = sorted((e for e in entries if metric in e.figures), key=lambda e: e.figures[metric])
    notes = mark_notes(entries, metric)
    if len(ranked) > _MOST_ROWS:
        notes.append(
            f"Of {len(ranked)} cases, these are the {_AT_EACH_END} lowest and the {_AT_EACH_END} "
            "highest. The table has them all."
        )
        del ranked[_AT_EACH_END:-_AT_EACH_END]
    return ranked, "".join(f" {note}" for note in notes)


def _mark_the_break(axes: Axes, entries: Sequence[Record], metric: str) -> None:
    if sum(metric in entry.figures for entry in entries) > _MOST_ROWS:
        axes.axhline(_AT_EACH_END - 0.5, color="#444444", linewidth=0.6, dashes=(3, 2))


def _ranking(entries: Sequence[Record], metric: str, folder: Path, name: str, caption: str) -> Plot:
    """With one size there is no curve to draw, so the models are listed in order."""
    ranked, remarks = _both_ends(entries, metric)
    settings = "" if metric in metrics.COUNTED else f", {heading_of(entries, metric)}"
    figure, axes = _rows(ranked, metric, entries[0].ran.size_text + settings)
    looks = style.looks((kin(entry), kin(entry)) for entry in entries)
    for row, entry in enumerate(ranked):
        value, low, high = (end / METRICS[metric].unit.scale for end in entry.figures[metric])
        axes.hlines(row, low, high, color=looks[kin(entry)]["color"])
        axes.plot(value, row, **looks[kin(entry)] | unmeasured(metric))
    _mark_the_break(axes, entries, metric)
    style.log_axis(axes, "x", METRICS[metric].heading)
    if too_large := [entry.title for entry in entries if metric not in entry.figures]:
        remarks += f" Out of memory: {words.listed(too_large, 8)}."
    return style.save(figure, folder, name, caption + remarks)


def _against_batch(entries: Sequence[Record], folder: Path, prefix: str) -> Plot | None:
    timed = [
        e for e in entries if e.batch_size and ("throughput" in e.figures or e.status == "oom")
    ]
    if len({entry.case.batch_size for entry in timed if "throughput" in entry.figures}) < 2:
        return None
    sized = [with_settings(e, size=e.ran.size_text) for e in timed]
    lines = with_variants(sized, ["batch_size"])
    sheet = curves(
        lines,
        "throughput",
        lambda e: e.batch_size or 1,
        lambda e: str(e.batch_size),
        "Batch size (images)",
    )
    mark_out_of_memory(sheet, "throughput", lambda e: e.batch_size or 1)
    return sheet.save(folder, f"{prefix}throughput_by_batch", "Throughput against batch size.")


def _latency_against_macs(entries: Sequence[Record], folder: Path) -> Plot | None:
    both = [entry for entry in entries if drawable(entry, "macs") and "latency" in entry.figures]
    if len(both) < 2:
        return None
    sheet = new_sheet(both, "latency")
    for axes, lines in sheet.lines:
        for title, line in lines.items():
            draw(axes, line, lambda e: e.figures["macs"].value / 1e9, "latency", sheet.looks[title])
    for axes, _ in sheet.lines:
        style.log_axis(axes, "x", "MACs for one image (G)")
        style.log_axis(axes, "y", METRICS["latency"].heading)
    caption = "Latency against MACs. A line joins one model's sizes; lower does more for its time."
    return sheet.save(folder, "latency_by_macs", caption)


def _by_kind(entries: Sequence[Record], folder: Path) -> Plot | None:
    counted = [entry for entry in once_per_count(entries) if drawable(entry, "macs")]
    if not counted:
        return None
    # The largest size that most models reach: that is where attention shows.
    group = max(
        grouped(counted, lambda e: e.ran.size).values(), key=lambda g: (len(g), g[0].ran.side)
    )
    shown, remarks = _both_ends(group, "macs")
    figure, axes = _rows(
        shown, "macs", counts_heading(shown, "macs", f"at {group[0].ran.size_text}") or ""
    )
    left, keys = [0.0] * len(shown), {}
    for kind, colour in zip(KINDS, style.CATEGORY_COLOURS, strict=False):
        shares = [100 * e.counts.by_kind[kind] / e.counts.macs for e in shown if e.counts]
        if any(shares):
            axes.barh(
                range(len(shown)), shares, left=left, color=colour, edgecolor="white", linewidth=0.4
            )
            left = [a + b for a, b in zip(left, shares, strict=True)]
            keys[kind.replace("_", " ").replace("mlp", "MLP")] = {"color": colour, "linewidth": 5}
    axes.set(xlim=(0, 100), xlabel="Share of MACs (%)")
    axes.grid(False)
    _mark_the_break(axes, group, "macs")
    style.legend(figure, keys)
    return style.save(
        figure, folder, "macs_by_kind", "MACs by kind of operation, cheapest model first." + remarks
    )


def _against_cost(entries: Sequence[Record], score: Column, folder: Path, name: str) -> Plot | None:
    usable = [entry for entry in entries if entry.case.mode == "inference" and score.read(entry)]
    cost = columns.of_metric(main_cost(usable))
    if len({entry.name for entry in usable if cost.read(entry)}) < 2:
        return None
    drawn = figures.draw(usable, cost, score, figures.Options(log="x"))
    return style.save(drawn.figure, folder, name, " ".join([drawn.caption, *drawn.notices]))


def _scores(entries: Sequence[Record], folder: Path) -> Iterator[Plot | None]:
    for number, score in enumerate(columns.scores(entries), 1):
        yield _against_cost(first_size(entries, score), score, folder, f"score_{number}_by_cost")
    yield _against_cost(entries, columns.PUBLISHED, folder, "top1_by_cost")


def of_entries(entries: Sequence[Record], folder: Path) -> list[Plot]:
    plotted = metrics.shown_in("plot")

    def every_plot() -> Iterator[Plot | None]:
        for kind, group in grouped(entries, lambda entry: entry.case.kind).items():
            prefix = "attention_" if kind == "attention" else ""
            yield from (against_size(group, metric, folder, prefix) for metric in plotted)
            yield _against_batch(group, folder, prefix)
            if kind == "model":
                yield _latency_against_macs(group, folder)
                yield _by_kind([entry for entry in group if entry.counts], folder)
                yield from _scores(group, folder)

    with style.drawing():
        return list(filter(None, every_plot()))
