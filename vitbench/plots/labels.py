"""Names beside points, where they cover no point, line or other name."""

import contextlib
import io
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import textalloc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from vitbench.plots import style

_FONT_POINTS = 6.5
# A name this many points from its marker's edge needs no line to it, unless another is as near.
_NEAR = 4.5


class Spot(NamedTuple):
    x: float
    y: float
    #: Of its marker, in points.
    diameter: float
    colour: str


def _gap(label: Text, point: Spot) -> float:
    """From the name's box to the marker's edge, in points."""
    assert label.axes is not None
    box, (x, y) = label.get_window_extent(), label.axes.transData.transform((point.x, point.y))
    pixels = math.hypot(max(box.x0 - x, 0, x - box.x1), max(box.y0 - y, 0, y - box.y1))
    return pixels * 72 / label.axes.figure.dpi - point.diameter / 2


def _is_plainly_about(label: Text, point: Spot, every: Iterable[Spot]) -> bool:
    own = _gap(label, point)
    return own < _NEAR and all(
        _gap(label, other) > own + 1 for other in every if other is not point
    )


def place(axes: Axes, texts: Mapping[int, str], points: Mapping[int, Spot]) -> set[int]:
    """Gives the keys of the names that had room. Call it last, since it fixes the layout."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if not texts:
        return set()
    pixels, named = figure.dpi / 72, [points[key] for key in texts]
    paths = [
        np.asarray(line.get_path().vertices)
        for line in axes.lines
        if line.get_linestyle() != "None"
    ]
    paths += [np.asarray(path.vertices) for bars in axes.collections for path in bars.get_paths()]
    paths = [path for path in paths if len(path) > 1]
    with contextlib.redirect_stdout(io.StringIO()):  # it prints when nothing fits
        places, _, drawn, leaders = textalloc.allocate(
            axes,
            [point.x for point in named],
            [point.y for point in named],
            [style.short(text) for text in texts.values()],
            x_scatter=[point.x for point in points.values()],
            y_scatter=[point.y for point in points.values()],
            scatter_sizes=[point.diameter / 2 * pixels for point in points.values()],
            text_scatter_sizes=[point.diameter / 2 * pixels for point in named],
            x_lines=[path[:, 0] for path in paths] or None,
            y_lines=[path[:, 1] for path in paths] or None,
            textsize=_FONT_POINTS,
            textcolor=[point.colour for point in named],
            margin=0.003,
            min_distance=0.005,
            max_distance=0.16,
            draw_all=False,
            avoid_label_lines_overlap=True,
            linecolor="#888888",
            linewidth=0.4,
            va="bottom",
        )
    for point, label, leader in zip(named, drawn, leaders, strict=True):
        if leader is not None and _is_plainly_about(label, point, points.values()):
            leader.remove()
    return {key for key, found in zip(texts, places, strict=True) if found is not None}
