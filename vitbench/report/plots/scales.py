"""A `Scale` on one of matplotlib's axes."""

import math
from collections.abc import Mapping
from typing import Literal

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from vitbench.report.plots import style
from vitbench.report.plots.chart import Scale

_CHARACTERS_ACROSS = 40


def _with_room(ticks: Mapping[float, str]) -> list[float]:
    ordered = sorted(ticks)
    span, kept = math.log(ordered[-1] / ordered[0]) or 1.0, [ordered[0]]
    for place in ordered[1:]:
        characters = (len(ticks[place]) + len(ticks[kept[-1]])) / 2 + 1
        if math.log(place / kept[-1]) / span >= characters / _CHARACTERS_ACROSS:
            kept.append(place)
    return kept


def _log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    steps = (1.0,) if decades > 2.6 else (1.0, 2.0, 5.0)
    axis.set_major_locator(
        ticker.LogLocator(subs=steps) if decades > 0.8 else ticker.MaxNLocator(4)
    )


def apply(axes: Axes, which: Literal["x", "y"], scale: Scale) -> None:
    """Call it after plotting, since limits and ticks depend on the range."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if scale.margin is not None:
        axes.set(**{f"{which}margin": scale.margin})
    if scale.kind == "log":
        axes.set(**{f"{which}scale": "log"})
        axis.set_minor_locator(ticker.NullLocator())
        _log_ticks(axis)
    axis.set_label_text("\n".join(map(style.legible, scale.title.split("\n"))))
    axis.set_major_formatter("{x:,.10g}")
    if scale.ticks:
        places = _with_room(scale.ticks) if scale.kind == "log" else list(scale.ticks)
        axis.set_ticks(places, [style.short(scale.ticks[place]) for place in places])
    if scale.kind == "names":
        # An axis that is shared with the panel below shows no labels.
        for place, label in zip(scale.ticks, axis.get_ticklabels(), strict=False):
            label.set(weight="bold" if place in scale.bold_ticks else "normal")
            label.set(
                **{"rotation": 90, "family": "monospace"} if which == "x" else {"fontsize": 6.5}
            )
    if limits := scale.limits or (scale.from_zero and (0, 1.05 * axis.get_view_interval()[1])):
        axes.set(**{f"{which}lim": limits})
