"""The chart that goes with a claim's evidence."""

import re
from collections.abc import Mapping
from typing import Any

from vitbench.claims.evidence import Verdict
from vitbench.report.plots import curves
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.schema.metrics import METRICS, Quantity


def of_claim(verdict: Verdict, number: int, kins: Mapping[str, str]) -> Chart | None:
    """Chart a claim's evidence.

    Against size it is cost per pixel, on which linear is flat. `kins` is by label.
    """
    points, metric = verdict.evidence.get("points", []), verdict.evidence.get("metric")
    argument = verdict.evidence.get("over")

    def place(point: Mapping[str, Any]) -> float:
        return point["argument"] if argument else point["pixels"] ** 0.5

    if metric is None or len(set(map(place, points))) < 3 or not all(p["value"] for p in points):
        return None
    per_pixel = not argument and metric not in ("params", "throughput")

    def dot(point: Mapping[str, Any]) -> Dot:
        figure = Quantity(*(point.get(end, point["value"]) for end in ("value", "low", "high")))
        divisor = METRICS[metric].unit.scale * (point["pixels"] / 1e6 if per_pixel else 1)
        name = f"{point['model']}, at {point['size']}"
        return Dot(Quantity.exactly(place(point)), figure.over(divisor), name=name)

    origin, heading = curves.origin_of(metric), METRICS[metric].heading
    if argument:
        along = Scale(argument)
        traces = [Curve("", "", list(map(dot, sorted(points, key=place))), "only", origin=origin)]
    else:
        ticks = {place(p): re.sub(r"^(\d+)x\1$", r"\1", p["size"]) for p in points}
        along = Scale("Image side (px)", "log", ticks)
        traces = [
            Curve(
                label, kins[label], [dot(p) for p in points if p["model"] == label], origin=origin
            )
            for label in dict.fromkeys(point["model"] for point in points)
        ]
    up = Scale(f"{heading}\nper megapixel" if per_pixel else heading, from_zero=True)
    panel = Panel(f"{verdict.id[:60]}: {verdict.verdict}", along, up, traces)
    name = f"claim_{number:02}_{re.sub(r'[^A-Za-z0-9]+', '-', verdict.id)[:50].strip('-')}"
    caption = "A linear cost is flat on these axes." if per_pixel else ""
    return Chart(name, caption, [panel], inches=(Chart.inches[0], 1.6))
