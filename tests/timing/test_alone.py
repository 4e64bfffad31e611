"""One case in one process, on made-up calls and a clock that they move."""

import itertools

import pytest
from helpers import suite_of
from replay import METHODS, WARM, turn_of

from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.schema.rounds import TurnResult
from vitbench.timing import alone
from vitbench.timing.keys import Timing


def latency_of(calls):
    record = Record(case=suite_of(models="deit_tiny", metrics="latency").plan.cases[0])
    calls, now = iter(calls), [0.0]

    def take(seconds, fewest_calls):
        taken = [next(calls)]
        while len(taken) < fewest_calls or sum(taken) < seconds:
            taken.append(next(calls))
        now[0] += sum(taken)
        return TurnResult(turn_of(taken), METHODS, WARM)

    return alone.timed(record, take, Timing(), lambda: now[0]).latency


def test_it_spends_its_budget_in_rounds_and_allows_for_another_run():
    series = latency_of(itertools.repeat(0.01))
    assert (series.rounds, series.paired) == (10, None)
    assert sum(series.samples_s) == pytest.approx(Timing().seconds, rel=0.1)
    assert series.low_s < 0.0095 < series.median_s < 0.0105 < series.high_s


def test_a_machine_that_moves_widens_the_interval():
    series = latency_of(itertools.chain([0.01] * 200, itertools.repeat(0.015)))
    assert series.low_s < 0.01 and series.high_s > 0.015


def test_a_failure_is_passed_on():
    def calls():
        yield 0.01
        raise Failure("error", "Boom.")

    with pytest.raises(Failure, match="Boom"):
        latency_of(calls())
