"""One case in one process, on made-up calls and a clock that they move."""

import itertools

import numpy as np
import pytest
from helpers import suite_of
from replay import METHODS, WARM, correlated, turn_of

from vitbench.schema.record import Record
from vitbench.schema.rounds import Taken
from vitbench.suite.timing_keys import Timing
from vitbench.timing import alone


@pytest.fixture(scope="module")
def record():
    return Record(case=suite_of(models="deit_tiny", metrics="latency").plan.cases[0])


def latency_of(record, calls):
    calls, now = iter(calls), [0.0]

    def take(seconds, fewest_calls):
        taken = [next(calls)]
        while len(taken) < fewest_calls or sum(taken) < seconds:
            taken.append(next(calls))
        now[0] += sum(taken)
        return Taken(turn_of(taken), METHODS, WARM)

    return alone.timed(record, take, Timing(), lambda: now[0]).latency


def test_stopping_early_keeps_the_coverage(record):
    rng = np.random.default_rng(1)
    found = [latency_of(record, (0.01 * correlated(rng, 600)).tolist()) for _ in range(400)]
    assert np.mean([series.low_s <= 0.01 <= series.high_s for series in found]) >= 0.9


@pytest.mark.parametrize(
    ("seconds", "stopped_by", "samples"),
    [([0.0625], "interval", 32), ([0.0625, 0.1875], "budget", 32), ([9.0], "budget", 5)],
)
def test_it_says_why_it_stopped(record, seconds, stopped_by, samples):
    series = latency_of(record, itertools.cycle(seconds))
    assert (series.stopped_by, len(series.samples_s)) == (stopped_by, samples)
