"""A label belongs to one point, and series differ without colour."""

import itertools
import math

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib import colors

import vitbench
from vitbench.report.plots import drawing, style
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.schema.metrics import Quantity


def scatter(count, seed, spread, longest, log=False):
    """Points in up to three groups: all over the plot, in one clump, or on top of each other."""
    random = np.random.default_rng(seed)
    places = 5 + random.normal(0, 1, (count, 2)).clip(-4, 4)
    if spread == "clumped":
        places[2:] = 5 + (places[2:] - 5) / 8
    if spread == "repeated":
        places = places.round()
    dots = [
        Dot(*map(Quantity.exactly, at), label=f"N{i}" + "-wide"[:5] * random.integers(longest))
        for i, at in enumerate(places)
    ]
    traces = [
        Curve(name, name, sorted(dots[i::3], key=lambda dot: dot.x))
        for i, name in enumerate("abc"[:count])
    ]
    scale = Scale("x", "log" if log else "linear", margin=0.1)
    return Chart("figure", "", [Panel("", scale, scale, traces)], "print", (3.25, 2.5)), dots


def distance(box, at):
    return math.hypot(
        max(box.x0 - at[0], 0, at[0] - box.x1), max(box.y0 - at[1], 0, at[1] - box.y1)
    )


def assert_each_label_has_one_point(chart, dots):
    """Judged from the drawn figure alone."""
    figure, _, notices = drawing.draw(chart)
    figure.set_dpi(300)
    with style.drawing():
        figure.draw_without_rendering()
        (axes,) = figure.axes
        key = dict(text.get_text().split(": ") for text in figure.texts)
        boxes = {key.get(t.get_text(), t.get_text()): t.get_window_extent() for t in axes.texts}
        below = [each.get_window_extent() for each in (*figure.texts, *figure.legends)]
    assert notices == [] and sorted(boxes) == sorted(dot.label for dot in dots)
    for first, second in itertools.combinations([*boxes.values(), *below], 2):
        assert not first.overlaps(second)
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in below)
    points = {dot.label: axes.transData.transform((dot.x.value, dot.y.value)) for dot in dots}
    leaders = [
        axes.transData.transform(line.get_xydata())
        for line in axes.lines
        if line.get_linewidth() == 0.4
    ]
    for name, box in boxes.items():
        others = [distance(box, at) for other, at in points.items() if other != name]
        joined = any(
            math.dist(start, points[name]) < 1 and distance(box, end) < 12 for start, end in leaders
        )
        assert joined or distance(box, points[name]) < min(others), name
        assert min(others) > 0 and axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)


@pytest.mark.filterwarnings("ignore:.*too many for a legend")
def test_a_leader_touches_one_point_in_a_crowded_run():
    figure = vitbench.plot(ROOT / "results/reference/deploy", "latency", "memory")
    (axes,) = figure.axes
    lines = [(line, axes.transData.transform(line.get_xydata())) for line in axes.lines]
    points = np.vstack([at for line, at in lines if line.get_linestyle() == "None"])
    leaders = [at for line, at in lines if line.get_linewidth() == 0.4]
    for start, end in leaders:
        ahead = points[(points - start) @ (end - start) > 1e-6]
        gaps = np.linalg.norm(np.linspace(start, end, 200)[:, None] - ahead, axis=2)
        assert gaps.min(initial=np.inf) > 2 * figure.dpi / 72
    assert leaders


FIGURES = (
    st.integers(2, 30),
    st.integers(0, 10**6),
    st.sampled_from(["even", "clumped", "repeated"]),
    st.integers(1, 5),
    st.booleans(),
)


@pytest.mark.parametrize("examples", [10, pytest.param(150, marks=pytest.mark.slow)])
def test_each_label_is_nearest_its_point_or_joined_to_it_and_none_overlap(examples):
    @settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @example(23, 25, "clumped", 1, False)
    @given(*FIGURES)
    def holds(count, seed, spread, longest, log):
        assert_each_label_has_one_point(*scatter(count, seed, spread, longest, log))

    holds()


@pytest.mark.slow
def test_names_with_no_room_become_numbers_with_a_key():
    chart, dots = scatter(30, 1, "clumped", 6)
    assert drawing.draw(chart).figure.texts
    assert_each_label_has_one_point(chart, dots)


def test_three_groups_differ_in_grey_in_marker_and_in_dash():
    looks = style.looks(scatter(12, 0, "even", 1)[0]).values()
    greys = sorted(np.dot(colors.to_rgb(look["color"]), (0.299, 0.587, 0.114)) for look in looks)
    assert min(np.diff(greys)) > 0.2
    assert all(len({look[part] for look in looks}) == 3 for part in ("marker", "linestyle"))
