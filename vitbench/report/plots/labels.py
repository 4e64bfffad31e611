"""Names for points: beside them, at the end of a line, or as numbers with a key below the plot."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from vitbench.report.plots import placement, style
from vitbench.report.plots.placement import Array, Pair, Place, Scene

_FONT_POINTS, _KEY_ROW_POINTS, _KEY_GAP_POINTS = 6.5, 8.5, 9
#: With more names than this a key would outgrow the plot, so only the first few are tried.
_MOST_NUMBERED, _TRIED_PER_INCH = 40, 4
_STROKE_STEP, _TRIES, _LAST_TRIES = 3, 3, 6


class Spot(NamedTuple):
    x: float
    y: float
    #: Of its marker, in points.
    diameter: float
    colour: str
    name: str


def _size(figure: Figure, text: str) -> Pair:
    """Return the larger of a text's size on a screen and in a PDF, whose fonts are not hinted."""
    probe = Text(text=text, fontsize=_FONT_POINTS)
    probe.set_figure(figure)
    box = probe.get_window_extent()
    width, height = (pixels * 72 / figure.dpi for pixels in (box.width, box.height))
    unhinted, *_ = text_to_path.get_text_width_height_descent(
        text, probe.get_fontproperties(), False
    )
    return max(width, unhinted) + 1, height


def _strokes(axes: Axes, scale: float) -> Iterator[Array]:
    paths = [line.get_path() for line in axes.lines if line.get_linestyle() != "None"]
    for path in [*paths, *(path for bars in axes.collections for path in bars.get_paths())]:
        for start, end in itertools.pairwise(axes.transData.transform(path.vertices) * scale):
            if math.isfinite(length := math.dist(start, end)):
                yield np.linspace(start, end, 2 + int(length / _STROKE_STEP))


def _scene(axes: Axes, spots: Sequence[Spot]) -> Scene:
    scale = 72 / axes.figure.dpi
    places = axes.transData.transform([(spot.x, spot.y) for spot in spots]) * scale
    return Scene(
        np.column_stack([places, [spot.diameter / 2 for spot in spots]]),
        np.asarray(axes.bbox.extents) * scale,
        np.vstack([np.empty((0, 2)), *_strokes(axes, scale)]),
    )


def _arranged(
    figure: Figure, scene: Scene, names: Mapping[int, str]
) -> tuple[dict[int, Place], set[int]]:
    """Return each name's place, and which of them have room only for a number."""
    if len(names) > _MOST_NUMBERED:
        first = list(names)[: int(_TRIED_PER_INCH * figure.get_figwidth())]
        return placement.arrange(scene, {i: _size(figure, names[i]) for i in first}), set()
    sizes, number = {i: _size(figure, name) for i, name in names.items()}, _size(figure, "88")
    numbered: set[int] = set()
    while True:
        in_full = names.keys() - numbered
        tries = _TRIES if in_full else _LAST_TRIES
        arranged = placement.arrange(
            scene, sizes | dict.fromkeys(numbered, number), tries, not in_full
        )
        lacking = names.keys() - arranged.keys()
        if not lacking or not in_full:
            return arranged, numbered & arranged.keys()
        # If even a number has no room, the longest names must give way.
        longest = sorted(in_full, key=sizes.__getitem__)[len(in_full) // 2 :]
        numbered |= (lacking & in_full) or set(longest)


def _write(axes: Axes, spot: Spot, text: str, place: Place) -> None:
    def in_data(at: Pair) -> Array:
        return axes.transData.inverted().transform(np.array(at) * axes.figure.dpi / 72)

    backing = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.3}
    x, y = in_data(place.centre)
    axes.text(
        x,
        y,
        text,
        fontsize=_FONT_POINTS,
        color=spot.colour,
        ha="center",
        va="center",
        zorder=2.6,
        bbox=backing if place.covers_a_line else None,
    )
    if place.leader_end:
        x, y = in_data(place.leader_end)
        axes.plot([spot.x, x], [spot.y, y], color="#555555", linewidth=0.4, zorder=2.7)


def _add_key(figure: Figure, lines: Sequence[tuple[str, str]]) -> None:
    """Add the key to numbered points. The figure grows downwards, so that nothing in it moves."""
    width, height = figure.get_size_inches() * 72
    pitch = max(_size(figure, text)[0] for text, _ in lines) + _KEY_GAP_POINTS
    rows = math.ceil(len(lines) / max(1, int(width / pitch)))
    extra, bottom = (rows + 0.5) * _KEY_ROW_POINTS, min(0, 72 * figure.get_tightbbox().y0)
    total = height + extra
    for axes in figure.axes:
        left, low, across, up = axes.get_position().bounds
        axes.set_position((left, (low * height + extra) / total, across, up * height / total))
    for legend in figure.legends:
        legend.set_bbox_to_anchor((0, extra / total, 1, height / total))
    figure.set_size_inches(width / 72, total / 72)
    start = max(0, (width - pitch * math.ceil(len(lines) / rows) + _KEY_GAP_POINTS) / 2)
    for index, (text, colour) in enumerate(lines):
        column, row = divmod(index, rows)
        at = (start + column * pitch) / width, (bottom + extra - row * _KEY_ROW_POINTS) / total
        figure.text(*at, text, fontsize=_FONT_POINTS, color=colour, va="top")


def place(figure: Figure, panels: Mapping[Axes, Sequence[Spot]]) -> list[set[int]]:
    """Name the spots, and return for each panel the indices of those that were named.

    The first spots choose first. Call it last, since it fixes the layout.
    """
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    key: list[tuple[str, str]] = []
    named: list[set[int]] = []
    for axes, spots in panels.items():
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        names = {index: style.short(spot.name) for index, spot in enumerate(spots) if spot.name}
        arranged, numbered = _arranged(figure, _scene(axes, spots), names) if names else ({}, set())
        for index in sorted(arranged, key=lambda index: spots[index].x):
            text = names[index]
            if index in numbered:
                text = str(len(key) + 1)
                key.append((f"{text}: {names[index]}", spots[index].colour))
            _write(axes, spots[index], text, arranged[index])
        named.append(set(arranged))
    if key:
        _add_key(figure, key)
    return named
