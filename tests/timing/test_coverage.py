"""Whether intervals hold, on recorded turns that are cut into runs. The truth is the other runs."""

import functools
import itertools
import statistics

import pytest
from replay import recorded, recorded_rounds, timed_records

from vitbench.results import changes, columns, ranking
from vitbench.results.controls import Controls
from vitbench.results.row import Row
from vitbench.timing import ratios

SCENES = pytest.mark.parametrize("scene", ["sweep", "sizes"])


@functools.cache
def runs_of(scene, length=10, slowed=None):
    starts = range(0, len(recorded()[scene]["rounds"]) - length + 1, length)
    return [
        timed_records(recorded_rounds(scene, start, length, slowed), f"run {start}")
        for start in starts
    ]


def how_often_held(figures):
    return statistics.fmean(
        each.low <= statistics.median(o.value for o in runs if o is not each) <= each.high
        for runs in figures
        for each in runs
    )


@SCENES
@pytest.mark.parametrize(("length", "widest"), [(4, 0.12), (10, 0.06)])
def test_ratios_hold_at_one_size_and_across_sizes(scene, length, widest):
    runs = runs_of(scene, length)
    figures = [
        [ranking.ratio(run[top], run[bottom], "latency") for run in runs]
        for top, bottom in itertools.combinations(runs[0], 2)
    ]
    assert how_often_held(figures) >= 0.9
    assert statistics.median(each.log_margin for own in figures for each in own) <= widest


@SCENES
@pytest.mark.parametrize("length", [4, 10])
def test_a_times_interval_holds_another_runs_time(scene, length):
    runs = runs_of(scene, length)
    times = ([run[case].figures["latency"] for run in runs] for case in runs[0])
    held = [a.low <= b.value <= a.high for own in times for a, b in itertools.permutations(own, 2)]
    assert statistics.fmean(held) >= 0.95


def test_an_exponent_holds():
    def exponent(run, model):
        figures = [ratios.figure_of(run[f"{model}@{side}"], "latency") for side in (128, 256)]
        return ratios.exponent([128**2, 256**2], figures, "latency")

    models = {case.partition("@")[0] for case in runs_of("sizes")[0]}
    figures = [[exponent(run, model) for run in runs_of("sizes")] for model in models]
    assert how_often_held(figures) >= 0.9


def called_changed(before, after):
    pairs = [(Row.of(before[case]), Row.of(after[case])) for case in before]
    controls, column = Controls(pairs, "latency"), columns.of_metric("latency")
    judged = {pair[0].name: [] for pair in pairs}
    for pair in pairs:
        judged[pair[0].name].append(controls.judged(pair, changes.of_figure(*pair, column)))
    return {(name, c.verdict) for name, own in judged.items() for c in own if c.moved}


def test_two_runs_of_one_commit_seldom_differ_and_a_planted_slowdown_is_found():
    same, slowed = runs_of("sizes"), runs_of("sizes", slowed="deit_tiny")
    pairs = list(itertools.combinations(range(len(same)), 2))
    alarms = [bool(called_changed(same[a], same[b])) for a, b in pairs]
    found = [("deit_tiny", "regressed") in called_changed(same[a], slowed[b]) for a, b in pairs]
    assert statistics.fmean(alarms) <= 0.05 and statistics.fmean(found) >= 0.8
