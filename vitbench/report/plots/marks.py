"""What a `Panel` holds, on matplotlib's axes. Each function gives its keys for the legend."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from vitbench.report.plots import style
from vitbench.report.plots.chart import Curve, Derivation, Dot, Panel

#: matplotlib's properties of a line.
Styling = dict[str, Any]
Keys = dict[str, Styling]

CROWD: Styling = {"color": "#bbbbbb", "linewidth": 0.5, "marker": ".", "zorder": 1.8}
_ROLES: dict[str, Styling] = {
    "crowd": CROWD,
    "loner": {"color": "#666666", "marker": "p", "markersize": 4.4, "linestyle": ""},
    "only": {"color": "#0072B2", "marker": "o", "markersize": 3},
    "limit": {"color": "#444444", "marker": ""},
}
_ORIGINS: dict[Derivation, Styling] = {
    "measured": {},
    "predicted": {"fillstyle": "none", "alpha": 0.75},
    "estimated": {"fillstyle": "none", "linestyle": (0, (2, 2))},
}
_LINES: dict[str, Styling] = {
    "straight": {},
    "steps": {"drawstyle": "steps-post"},
    "dotted": {"linestyle": ":"},
    "none": {"linestyle": ""},
}
_GUIDE: Styling = {"color": "#999999", "linewidth": 0.6, "zorder": 1}
_FRONT: Styling = {"color": "#bbbbbb", "linewidth": 2.6, "alpha": 0.55, "zorder": 1.2}
_OUT_OF_MEMORY: Styling = {"marker": "x", "linestyle": "", "markeredgewidth": 1.3, "clip_on": False}
TONES = {"worse": "#D55E00", "better": "#009E73", "unsure": "#777777"}
_LARGEST_MARKER, _SMALLEST_MARKER, _USUAL_MARKER = 13.0, 2.0, 4.2
_BAND_ROW, _MOST_BAND_ROWS = 0.035, 6


def look_of(trace: Curve, named: Mapping[str, Styling]) -> Styling:
    if trace.role == "crowd":
        return CROWD
    look = named[trace.title] if trace.role == "named" else _ROLES[trace.role]
    return look | _ORIGINS[trace.origin] | _LINES[trace.line]


def diameter(area: float | None, look: Styling) -> float:
    if area is None:
        return look.get("markersize", _USUAL_MARKER)
    return max(_LARGEST_MARKER * math.sqrt(area), _SMALLEST_MARKER)


def _places(dots: Sequence[Dot]) -> tuple[list[float], list[float]]:
    return [dot.x.value for dot in dots], [dot.y.value for dot in dots]


def dagger(axes: Axes, dot: Dot, look: Styling) -> None:
    at = dot.x.value, dot.y.value
    axes.annotate("†", at, (2.5, 2.5), textcoords="offset points", color=look["color"])


def trace(axes: Axes, shown: Curve, look: Styling) -> None:
    joined, colour = [dot for dot in shown.dots if dot.on_line], look["color"]
    if len(joined) > 1 and shown.line != "none":
        stroke: Styling = look | {"marker": ""}
        axes.plot(*_places(joined), **stroke)
    for size in dict.fromkeys(diameter(dot.area, look) for dot in shown.dots):
        same_size = [dot for dot in shown.dots if diameter(dot.area, look) == size]
        # Small markers lie on top of large ones.
        markers: Styling = {"zorder": 3 + 1 / size} | look | {"markersize": size, "linestyle": ""}
        axes.plot(*_places(same_size), **markers)
    thin: Styling = {"color": colour, "linewidth": 0.8, "zorder": look.get("zorder", 2)}
    if wide := [(d.y.value, d.x.low, d.x.high) for d in shown.dots if not d.x.is_point]:
        axes.hlines(*zip(*wide, strict=True), **thin)
    if tall := [(d.x.value, d.y.low, d.y.high) for d in shown.dots if not d.y.is_point]:
        axes.vlines(*zip(*tall, strict=True), **thin)
    for dot in (dot for dot in shown.dots if dot.marked and not dot.label):
        dagger(axes, dot, look)


def bars(axes: Axes, panel: Panel) -> Keys:
    """Draw stacked bars. A category keeps its colour, though others are empty."""
    rows, keys = range(len(panel.y.ticks)), {}
    left = [0.0 for _ in rows]
    for (title, lengths), colour in zip(panel.bars.items(), style.CATEGORY_COLOURS, strict=False):
        if any(lengths):
            axes.barh(rows, lengths, left=left, color=colour, edgecolor="white", linewidth=0.4)
            axes.grid(False)
            left = [start + length for start, length in zip(left, lengths, strict=True)]
            keys[title] = {"color": colour, "linewidth": 5}
    return keys


def layers(axes: Axes, panel: Panel) -> Keys:
    """Draw stacked areas. A category keeps its colour, though others are empty."""
    colours = dict(zip(panel.layers, style.CATEGORY_COLOURS, strict=False))
    if heights := list(panel.layers.values()):
        axes.stackplot(range(len(heights[0])), heights, colors=list(colours.values()), linewidth=0)
        axes.set_axisbelow(True)
    shown = (title for title, layer in panel.layers.items() if any(layer))
    return {title: {"color": colours[title], "linewidth": 5} for title in shown}


def backdrop(axes: Axes, panel: Panel) -> Keys:
    for corners in panel.fronts:
        axes.step(*zip(*corners, strict=True), where="post", **_FRONT)
    for start, end, tone in panel.bands:
        axes.axvspan(start, end, color=TONES[tone], alpha=0.13, linewidth=0)
    if panel.break_at is not None:
        axes.axhline(panel.break_at, color="#444444", linewidth=0.6, dashes=(3, 2))
    return {panel.front_name: _FRONT} if panel.fronts else {}


def guides(axes: Axes, panel: Panel) -> Keys:
    """Call it once the scales are set."""
    if not panel.guides:
        return {}
    keys: Keys = {}
    starts, (bottom, top) = [guide.start[1] for guide in panel.guides], axes.get_ylim()
    bottom, top = min(bottom, 0.9 * min(starts)), max(top, 1.1 * max(starts))
    for title, (x, y), last, exponent, dashed in panel.guides:
        end = min(last, x * ((top if exponent > 0 else bottom) / y) ** (1 / exponent))
        keys[title] = _GUIDE | {"dashes": (3, 2) if dashed else (1, 0)}
        axes.plot([x, end], [y, y * (end / x) ** exponent], **keys[title])
    axes.set_ylim(bottom, top)
    return keys


def out_of_memory(panels: Sequence[tuple[Axes, Panel]], named: Mapping[str, Styling]) -> Keys:
    """Mark cases that ran out of memory in a band above the data.

    Call it once the rest is drawn.
    """
    rows = 0
    for axes, panel in panels:
        stacked: Counter[float] = Counter()
        for trace in panel.traces:
            look = _OUT_OF_MEMORY | {"color": look_of(trace, named)["color"]}
            for x, _ in trace.out_of_memory:
                height = 1 - _BAND_ROW * (stacked[x] % _MOST_BAND_ROWS + 0.5)
                axes.plot(x, height, transform=axes.get_xaxis_transform(), **look)
                stacked[x] += 1
        rows = max([rows, *stacked.values()])
    if not rows:
        return {}
    for axes, (bottom, top) in [(axes, axes.get_ylim()) for axes, _ in panels]:
        ceiling = bottom * (top / bottom) ** (1 / (1 - _BAND_ROW * min(rows, _MOST_BAND_ROWS)))
        axes.axhspan(top, ceiling, color="#f0f0f0", zorder=1.5)
        axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= top])
        axes.set_ylim(bottom, ceiling)
    return {"out of memory": {"color": "#444444", **_OUT_OF_MEMORY}}
