"""The plot that goes with a claim's evidence."""

import re
from collections.abc import Mapping
from pathlib import Path

from vitbench.claims.evidence import Verdict
from vitbench.plots import style
from vitbench.plots.panels import unmeasured
from vitbench.plots.style import Plot
from vitbench.schema.metrics import METRICS


def of_claim(verdict: Verdict, number: int, kins: Mapping[str, str], folder: Path) -> Plot | None:
    """Cost per pixel, on which linear is flat. `kins` gives each label's group or family."""
    points, metric = verdict.evidence.get("points", []), verdict.evidence.get("metric")
    if (
        metric is None
        or len({p["pixels"] for p in points}) < 3
        or not all(p["value"] for p in points)
    ):
        return None
    per_pixel = metric not in ("params", "throughput")
    with style.drawing():
        figure, (axes,) = style.panels(
            [f"{style.short(verdict.id)}: {verdict.verdict}"], height=1.6
        )
        looks = style.looks((point["model"], kins[point["model"]]) for point in points)
        for label, look in looks.items():
            own = [point for point in points if point["model"] == label]
            xs = [point["pixels"] ** 0.5 for point in own]
            values, lows, highs = (
                [
                    p.get(end, p["value"])
                    / METRICS[metric].unit.scale
                    / (p["pixels"] / 1e6) ** per_pixel
                    for p in own
                ]
                for end in ("value", "low", "high")
            )
            axes.plot(xs, values, **look | unmeasured(metric))
            axes.vlines(xs, lows, highs, color=look["color"], linewidth=0.9)
        ticks = {p["pixels"] ** 0.5: re.sub(r"^(\d+)x\1$", r"\1", p["size"]) for p in points}
        style.ticks_at(axes, ticks, "Image side (px)")
        axes.set_ylabel(METRICS[metric].heading + "\nper megapixel" * per_pixel)
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
        style.legend(figure, looks)
        name = f"claim_{number:02}_{re.sub(r'[^A-Za-z0-9]+', '-', verdict.id)[:50].strip('-')}"
        return style.save(figure, folder, name, "A linear cost is flat on these axes." * per_pixel)
