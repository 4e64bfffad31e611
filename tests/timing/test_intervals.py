"""Intervals of one series, and of one that is looked at as it grows."""

import numpy as np
from helpers import suite_of, timing
from scipy import stats

from vitbench.store import upgrades
from vitbench.timing import intervals
from vitbench.timing.looks import Looks

CASE = suite_of(models="deit_tiny").plan.cases[0]


def test_percentiles_need_enough_samples():
    assert (
        intervals.percentile(range(99), 90) is None and intervals.percentile(range(999), 99) is None
    )
    assert intervals.percentile(range(101), 90) == 90


def test_stored_rounds_that_disagree_widen_the_interval():
    rounds = [
        upgrades.OldRecord(case=CASE, round=n, latency=timing(10 + n).model_dump())
        for n in range(3)
    ]
    merged = upgrades.one_for_each_case(rounds)[CASE.id].latency
    assert merged.low_s < 0.010 and merged.high_s > 0.012
    assert (merged.rounds, len(merged.samples_s)) == (3, 27)


def test_looks_together_keep_the_error_that_plain_intervals_lose():
    rounds, looks = 40, Looks(error=0.05, early_share=0.5, first=3)
    counts = np.arange(1, rounds + 1)
    noise = np.random.default_rng(0).standard_normal((20_000, rounds))
    scores = np.abs(noise.cumsum(axis=1)) / np.sqrt(counts)

    def false_alarms(levels):
        bounds = [stats.norm.ppf((1 + level) / 2) if level else np.inf for level in levels]
        return np.mean((scores > bounds).any(axis=1))

    early = [looks.early_confidence(count) for count in counts[:-1]]
    assert 0.03 < false_alarms([*early, looks.last_confidence]) <= 0.05
    assert false_alarms([0.95] * rounds) > 0.25
