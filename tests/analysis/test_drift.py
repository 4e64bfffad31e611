"""The statistics of turns, on seeded samples from a machine that drifts."""

import math

import numpy as np
import pytest

from vitbench.analysis import intervals, ratios, turn_series
from vitbench.schema.metrics import Quantity
from vitbench.schema.turns import Turn
from vitbench.timing import sweep_rules

METHODS = {"latency": "made up", "throughput": "made up"}
TRUTH = {"small": 0.002, "medium": 0.02, "twin": 0.02, "large": 0.2}


def turn(round_, lap, samples, waited=0.0):
    samples = tuple(map(float, samples))
    elapsed = sum(samples)
    return Turn(
        round=round_,
        lap=lap,
        samples_s={"latency": samples, "throughput": samples},
        elapsed_s=elapsed,
        waited_s=waited * elapsed,
        others_s=waited * elapsed,
    )


def simulated(rng, truth=TRUTH, rounds=5, laps=8, luck=0.02, speed=1.0):
    """The machine wanders by a fifth, each process has its luck, and a turn in 20 is far out."""
    group, drift = {case: [] for case in truth}, 0.0
    for round_ in range(rounds):
        process = dict(zip(truth, rng.normal(0, luck, len(truth)), strict=True))
        for lap in range(laps):
            drift = 0.8 * drift + rng.normal(0, 0.12)
            for case, seconds in truth.items():
                noise = rng.normal(0, 0.3 if rng.random() < 0.05 else 0.04)
                level = speed * seconds * math.exp(drift + process[case] + noise)
                group[case].append(turn(round_, lap, level * np.exp(rng.normal(0, 0.02, 3))))
    return group


def series_of(group, name="group", yardstick=None):
    fit, makes = turn_series.GroupFit(group), {case: n for n, case in enumerate(group)}
    pairing = sweep_rules.pairing(name, makes, yardstick)
    return {case: fit.series(case, METHODS, "budget", pairing) for case in group}


def figures(group, name="group", yardstick="small", figure="latency"):
    series = series_of(group, name, yardstick)
    return {
        case: ratios.Figure(Quantity(s.centre_s, s.low_s, s.high_s), s.paired)
        for case, found in series.items()
        for s in [found[figure]]
    }


@pytest.mark.parametrize(
    ("cases", "rounds", "luck"), [(4, 5, 0.02), (4, 3, 0.08), (2, 3, 0.05)], ids=str
)
def test_drift_cancels_from_ratios_and_both_intervals_hold(cases, rounds, luck):
    rng, ratio_held, absolute_held, widths = np.random.default_rng(0), [], [], []
    truth = dict(list(TRUTH.items())[:cases])
    for _ in range(60):
        found = figures(simulated(rng, truth, rounds, luck=luck))
        ratio = ratios.ratio(found["medium"], found["small"], "latency")
        ratio_held.append(ratio.low <= 10 <= ratio.high)
        absolute_held.append(found["medium"].absolute.low <= 0.02 <= found["medium"].absolute.high)
        widths.append(ratio.half_width / found["medium"].absolute.half_width)
    assert np.mean(ratio_held) >= 0.9 and np.mean(absolute_held) >= 0.9
    assert np.median(widths) < (0.45 if luck == 0.02 else 0.8)


def test_a_yardstick_links_groups_that_ran_at_unlike_speeds():
    rng = np.random.default_rng(1)
    first = figures(simulated(rng), "first")
    later = simulated(rng, {"small": 0.002, "a": 0.04, "b": 0.1}, speed=1.6)
    second = figures(later, "second")
    ratio = ratios.ratio(second["a"], first["medium"], "latency")
    # Four margins of about 8% add in quadrature: each case's, and the yardstick's in each group.
    # They are mostly the share of this machine's wide drift that is taken not to cancel.
    assert ratio.low < 2 < ratio.high and 0.15 < ratio.half_width < 0.165
    assert ratio.half_width > ratios.ratio(second["a"], second["b"], "latency").half_width
    inverse = [
        ratios.Figure(Quantity(*(1 / end for end in (value, high, low))), each.paired)
        for each in (second["a"], first["medium"])
        for value, low, high in [each.absolute]
    ]
    assert ratios.ratio(*inverse, "throughput").value == pytest.approx(1 / ratio.value)
    unlinked = figures(later, "second", yardstick="b")["a"]
    assert ratios.ratio(unlinked, first["medium"], "latency") == intervals.ratio(
        unlinked.absolute, first["medium"].absolute
    )


@pytest.mark.parametrize("rivals", [0, 1, 4])
@pytest.mark.parametrize("calls", [1, 5])
def test_throughput_pays_for_stalls_and_the_latency_is_marked(rivals, calls):
    times = iter([0.004, 0.004, 0.004, 0.004, 0.104] * 100)
    places = [(round_, lap) for round_ in range(4) for lap in range(10)]
    group = {"stalls": [turn(*at, [next(times) for _ in range(calls)]) for at in places]}
    group |= {f"steady {n}": [turn(*at, [0.01] * 3) for at in places] for n in range(rivals)}
    series = series_of(group)
    assert series["stalls"]["throughput"].centre_s == pytest.approx(0.024, rel=0.03)
    assert series["stalls"]["latency"].centre_s == pytest.approx(0.004, rel=0.03)
    if rivals:
        assert series["steady 0"]["throughput"].centre_s == pytest.approx(0.01, rel=0.03)
    (mark,) = turn_series.unevenness(series["stalls"]["latency"].samples_s)
    assert (mark.metrics, "6.0×" in mark.text) == (("latency",), True)
    assert turn_series.unevenness([0.004] * 20 + [0.5]) == ()


def test_timed_alone_throughput_is_the_mean_too():
    series = intervals.mean_series([0.004, 0.004, 0.004, 0.004, 0.104] * 20, "budget", "")
    assert series.low_s < series.centre_s == pytest.approx(0.024)
    assert intervals.across_rounds([series, series]).centre_s == pytest.approx(0.024)


def test_turns_that_lost_a_core_are_set_aside_or_mark_the_case():
    places = [(round_, lap) for round_ in range(3) for lap in range(6)]
    mostly = [turn(*at, [0.3], waited=0.5) if at[1] > 1 else turn(*at, [0.1]) for at in places]
    always = [turn(*at, [0.3], waited=0.5) for at in places]
    series = series_of({"a": mostly})["a"]["latency"]
    assert (series.median_s, len(series.samples_s), len(series.set_aside_s)) == (0.1, 6, 12)
    used = turn_series.calm_turns({"mostly": mostly, "always": always})
    assert [turn_series.contended(turns) for turns in used.values()] == [False, True]


@pytest.mark.parametrize(
    ("others", "spare_cores", "crowded"), [(1, 0, False), (9, 0, True), (9, 1, False)]
)
def test_where_waiting_cannot_be_read_others_time_shows_competition(others, spare_cores, crowded):
    taken = Turn(samples_s={}, elapsed_s=10, others_s=others, spare_cores=spare_cores)
    assert turn_series.contended([taken]) is crowded
