"""The comparison plots of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vitbench.report import published, style
from vitbench.report.entries import Entry, grouped, mark_notes, shared_settings, with_variants
from vitbench.report.sheets import (
    DASH,
    GUIDE,
    MOST_LINES,
    counts_heading,
    curves,
    draw,
    draw_guides,
    drawable,
    mark_out_of_memory,
    new_sheet,
)
from vitbench.report.style import Plot
from vitbench.schema import metrics
from vitbench.schema.costs import KINDS
from vitbench.schema.metrics import METRICS


def _size_tick(entry: Entry) -> str:
    plain = entry.case.kind == "attention" or entry.case.height == entry.case.width
    return str(entry.case.height) if plain else entry.case.size_text


def against_size(
    entries: Sequence[Entry], metric: str, folder: Path, prefix: str = ""
) -> Plot | None:
    if metric in metrics.COUNTED:
        entries = _once_per_count(entries)
    entries = [
        e
        for e in entries
        if drawable(e, metric) or (e.status == "oom" and metric not in metrics.COUNTED)
    ]
    if not any(drawable(entry, metric) for entry in entries):
        return None
    name, timed = prefix + metric, " Bars are absolute 95% intervals." * (metric in metrics.TIMED)
    if len({entry.side for entry in entries}) == 1:
        caption = f"{METRICS[metric].title} at {entries[0].case.size_text}.{timed}"
        return _ranking(entries, metric, folder, name, caption)
    tokens = entries[0].case.kind == "attention"
    sheet = curves(
        entries,
        metric,
        lambda e: e.side,
        _size_tick,
        "Length (tokens)" if tokens else "Image side (px)",
    )
    for axes, lines in sheet.lines:
        if drawn := [entry for line in lines.values() for entry in line if drawable(entry, metric)]:
            draw_guides(axes, drawn, metric)
    mark_out_of_memory(sheet, metric, lambda e: e.side)
    growth = "the length" if tokens else "pixels"
    for degree, word in ((1, "linear"), (2, "quadratic")):
        sheet.looks[f"{word} in {growth}"] = {**GUIDE, "dashes": DASH[degree]}
    return sheet.save(folder, name, f"{METRICS[metric].title} against size.{timed}")


def _once_per_count(entries: Sequence[Entry]) -> list[Entry]:
    """Counts do not depend on the device, the precision or the batch."""
    axes = {axis for entry in entries for axis in entry.settings} - {"mode", "fuse", "run"}
    counted = with_variants([entry for entry in entries if "macs" in entry.figures], list(axes))
    return list({(entry.title, entry.case.size): entry for entry in counted}.values())


def _rows(entries: Sequence[Entry], metric: str, heading: str) -> tuple[Figure, Axes]:
    figure, (axes,) = style.panels([heading], height=max(0.17 * len(entries) + 0.15, 0.6))
    labels = [style.short(entry.title, 40) + entry.dagger(metric) for entry in entries]
    axes.set_yticks(range(len(entries)), labels, fontsize=6.5)
    axes.set_ylim(len(entries) - 0.4, -0.6)
    return figure, axes


def _left_out(entries: Sequence[Entry], metric: str) -> str:
    notes = [
        *mark_notes(entries, metric),
        f"Only the first {MOST_LINES} are drawn." * (len(entries) > MOST_LINES),
    ]
    return "".join(f" {note}" for note in notes if note)


def _ranking(entries: Sequence[Entry], metric: str, folder: Path, name: str, caption: str) -> Plot:
    """With one size there is no curve to draw, so the models are listed in order."""
    ranked = sorted(
        entries[:MOST_LINES], key=lambda e: (metric not in e.figures, e.figures.get(metric))
    )
    settings = "" if metric in metrics.COUNTED else f", {shared_settings(entries)}"
    figure, axes = _rows(ranked, metric, entries[0].case.size_text + settings)
    looks = style.looks((entry.title, entry.case.model) for entry in ranked)
    for row, entry in enumerate(ranked):
        if metric not in entry.figures:
            axes.text(
                0.98,
                row,
                "out of memory",
                transform=axes.get_yaxis_transform(),
                ha="right",
                va="center",
            )
            continue
        value, low, high = (end / METRICS[metric].unit.scale for end in entry.figures[metric])
        look: dict[str, Any] = looks[entry.title] | {"fillstyle": "full", "markersize": 4.6}
        axes.hlines(row, low, high, color=look["color"])
        axes.plot(value, row, **look | (style.PREDICTED if metric == "predicted_memory" else {}))
    style.log_axis(axes, "x", METRICS[metric].heading)
    return style.save(figure, folder, name, caption + _left_out(entries, metric))


def _against_batch(entries: Sequence[Entry], folder: Path, prefix: str) -> Plot | None:
    timed = [
        e for e in entries if e.batch_size and ("throughput" in e.figures or e.status == "oom")
    ]
    if len({entry.case.batch_size for entry in timed if "throughput" in entry.figures}) < 2:
        return None
    sized = [replace(e, settings={**e.settings, "size": e.case.size_text}) for e in timed]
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


def _latency_against_macs(entries: Sequence[Entry], folder: Path) -> Plot | None:
    both = [entry for entry in entries if drawable(entry, "macs") and "latency" in entry.figures]
    if len(both) < 2:
        return None
    sheet = new_sheet(both, ["latency"])
    for axes, lines in sheet.lines:
        for title, line in lines.items():
            draw(axes, line, lambda e: e.figures["macs"].value / 1e9, "latency", sheet.looks[title])
    for axes, _ in sheet.lines:
        style.log_axis(axes, "x", "MACs for one image (G)")
        style.log_axis(axes, "y", METRICS["latency"].heading)
    caption = "Latency against MACs. A line joins one model's sizes; lower does more for its time."
    return sheet.save(folder, "latency_by_macs", caption)


def _by_kind(entries: Sequence[Entry], folder: Path) -> Plot | None:
    counted = [entry for entry in _once_per_count(entries) if drawable(entry, "macs")]
    if not counted:
        return None
    # The largest size that most models reach: that is where attention shows.
    group = max(grouped(counted, lambda e: e.case.size).values(), key=lambda g: (len(g), g[0].side))
    shown = group[:MOST_LINES]
    figure, axes = _rows(
        shown, "macs", counts_heading(shown, "macs", f"at {group[0].case.size_text}") or ""
    )
    left, keys = [0.0] * len(shown), {}
    for kind, colour in zip(KINDS, style.CATEGORY_COLOURS, strict=False):
        shares = [100 * entry.by_kind[kind] / entry.figures["macs"].value for entry in shown]
        if any(shares):
            axes.barh(
                range(len(shown)), shares, left=left, color=colour, edgecolor="white", linewidth=0.4
            )
            left = [a + b for a, b in zip(left, shares, strict=True)]
            keys[kind.replace("_", " ").replace("mlp", "MLP")] = {"color": colour, "linewidth": 5}
    axes.set(xlim=(0, 100), xlabel="Share of MACs (%)")
    axes.grid(False)
    style.legend(figure, keys)
    return style.save(
        figure, folder, "macs_by_kind", "Cost by kind of operation." + _left_out(group, "macs")
    )


def _accuracy(entries: Sequence[Entry], folder: Path) -> Plot | None:
    metric = next((m for m in ("latency", "macs") if any(m in e.figures for e in entries)), "macs")
    usable = [e for e in entries if e.decides(metric) and e.case.mode == "inference"]
    usable = [entry for entry in usable if entry.variant == usable[0].variant]
    known = [
        (entry, found)
        for entry in usable
        if (found := published.accuracy(entry.case, same_size=True))
    ]
    if len(known) < 2:
        return None
    # Larger pretraining sets get panels of their own, never a place on ImageNet-1k's front.
    kinds = [kind for kind in published.PRETRAINING if any(a.pretraining == kind for _, a in known)]
    figure, panels = style.panels([f"Trained on {published.PRETRAINING[kind]}" for kind in kinds])
    looks = style.looks((entry.name, entry.case.model) for entry, _ in known)
    looks = {name: look | {"linestyle": ""} for name, look in looks.items()}
    for axes, kind in zip(panels, kinds, strict=True):
        points = [
            (e.figures[metric].value / METRICS[metric].unit.scale, a.top1, e.name)
            for e, a in known
            if a.pretraining == kind
        ]
        front: list[tuple[float, float]] = []
        for cost, top1, name in sorted(points, key=lambda point: (point[0], -point[1])):
            axes.plot(cost, top1, **looks[name])
            front += [(cost, top1)] * (not front or top1 > front[-1][1])
        axes.step(*zip(*front, strict=True), where="post", **GUIDE)
        axes.set_ylabel("Published top-1 (%)")
        if axes is not panels[0]:
            axes.sharex(panels[0])
    for axes in panels:
        style.log_axis(axes, "x", METRICS[metric].heading)
    style.legend(figure, looks | {"Pareto front": GUIDE})
    caption = (
        "ImageNet top-1 as published, not measured here, against cost at the resolution that it was "
        f"published for ({shared_settings(usable)})."
    )
    if any(entry.doubts(metric) for entry in entries):
        caption += " Cases whose cost is marked are left out."
    return style.save(figure, folder, "top1_by_cost", caption)


def of_entries(entries: Sequence[Entry], folder: Path) -> list[Plot]:
    plotted = metrics.shown_in("plot")

    def every_plot() -> Iterator[Plot | None]:
        for kind, group in grouped(entries, lambda entry: entry.case.kind).items():
            prefix = "attention_" * (kind == "attention")
            yield from (against_size(group, metric, folder, prefix) for metric in plotted)
            yield _against_batch(group, folder, prefix)
            if kind == "model":
                yield _latency_against_macs(group, folder)
                yield _by_kind([entry for entry in group if entry.by_kind], folder)
                yield _accuracy(group, folder)

    with style.drawing():
        return list(filter(None, every_plot()))
