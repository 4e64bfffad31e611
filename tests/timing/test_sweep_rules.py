"""Who gets a sweep's time, and whether its ratios then hold, on recorded turns."""

import random
from collections import Counter

import pytest
from helpers import made_up, suite_of
from replay import MadeUpSeats, RecordedSeats, recorded, turn_of

from vitbench.analysis import ratios
from vitbench.analysis.turn_series import GroupFit
from vitbench.schema.errors import Failure
from vitbench.suite.timing_keys import Timing
from vitbench.timing import likeness, records, scheduler, sweep_rules
from vitbench.timing.scheduler import Dropped, Effort, Group

CLOSE = ("a", "twin", "slow")


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)  # the order within a lap


def untimed(names):
    """The close ones have one make, and each other has its own."""
    (case,) = suite_of(models="deit_tiny").plan.cases
    return {
        name: made_up(case, macs=10**9 * (1 if name in CLOSE else 2**n))
        for n, name in enumerate(names)
    }


def timed(cases, seats, rule):
    group = Group(list(cases))
    for _ in scheduler.run(group, seats, rule, seats.clock):
        pass
    return group


def ratio_to_a(cases, group):
    fit, pairing = GroupFit(group.turns()), sweep_rules.pairing("", likeness.makes(cases), None)
    figures = {}
    for case, record in cases.items():
        series = fit.series(case, group.methods, "budget", pairing)
        figures[case] = ratios.figure_of(
            records.with_timings(record, series, group.sittings(case)), "latency"
        )
    return {case: ratios.ratio(own, figures["a"], "latency") for case, own in figures.items()}


def test_recorded_neighbours_are_told_apart_and_twins_are_not():
    rounds = recorded()["sweep"]["rounds"]
    cases, seen, turns = untimed(rounds[0]), Counter(), Counter()
    starts = range(0, len(rounds), max(len(rounds) // 20, 1))
    for first in starts:
        seats = RecordedSeats("sweep", {case: case for case in cases}, first)
        group = timed(cases, seats, sweep_rules.OpenComparisons(Timing(), cases))
        found = ratio_to_a(cases, group)
        seen.update(
            apart=found["slow"].low > 1, twins=not found["twin"].low <= 1 <= found["twin"].high
        )
        turns.update({case: len(own) for case, own in group.turns().items()})
        assert seats.now <= 1.45 * Timing().seconds * len(cases)
    assert seen["apart"] >= 0.7 * len(starts) and seen["twins"] <= 0.05 * len(starts)
    assert min(turns[case] for case in CLOSE) > 2 * min(turns.values())


def noisy(seconds, spread=0.15):
    rng = random.Random(0)
    return MadeUpSeats(lambda case: [seconds[case] * rng.lognormvariate(0, spread)])


def test_a_case_whose_place_is_settled_leaves_unless_a_claim_needs_it():
    seconds = {"a": 0.03, "twin": 0.03, "far": 0.09, "claimed": 0.3}
    cases = untimed(seconds)
    group = timed(cases, noisy(seconds), sweep_rules.OpenComparisons(Timing(), cases, {"claimed"}))
    rounds = {case: len(group.sittings(case)) for case in cases}
    assert rounds["far"] < rounds["a"] == rounds["twin"] == rounds["claimed"]


def test_a_case_stays_until_it_has_had_calm_turns():
    seconds = {"a": 0.03, "twin": 0.03, "far": 0.09}
    cases, seats = untimed(seconds), noisy(seconds)
    calm = seats.turn
    seats.turn = lambda case: turn_of([0.2], 0.5) if case == "far" and seats.now < 8 else calm(case)
    group = timed(cases, seats, sweep_rules.OpenComparisons(Timing(), cases))
    assert ratio_to_a(cases, group)["far"].value == pytest.approx(3, rel=0.15)


def test_a_quiet_machine_is_not_given_the_whole_budget():
    seconds = {"a": 0.03, "twin": 0.03}
    cases = untimed(seconds)
    assert (
        len(
            timed(cases, noisy(seconds, 0.002), sweep_rules.OpenComparisons(Timing(), cases)).rounds
        )
        == 3
    )


def test_a_resumed_group_is_judged_as_it_would_have_been():
    seconds = {"a": 0.03, "twin": 0.03, "far": 0.09}
    cases = untimed(seconds)
    whole = timed(cases, noisy(seconds), sweep_rules.OpenComparisons(Timing(), cases))
    for done, following in enumerate(whole.rounds):
        resumed = Group(list(cases), whole.rounds[:done])
        assert set(sweep_rules.OpenComparisons(Timing(), cases).next_cases(resumed)) == set(
            following.sittings
        )


def test_the_engine_follows_any_rule_and_goes_on_past_a_failure():
    class Race:
        """Each round, the slowest leaves."""

        def next_cases(self, group):
            if not group.rounds:
                return group.cases
            latest = group.rounds[-1].sittings
            left = sorted(latest, key=lambda case: latest[case].turns[0].elapsed_s)[:-1]
            return left if len(left) > 1 else []

        def effort(self, group, cases, starting_seconds):
            return Effort(seconds=0, fewest_calls=2)

    def calls(case):
        if case == "broken":
            raise Failure("error", "Boom.")
        return [len(case) / 100]

    seats, group = MadeUpSeats(calls), Group(["a", "bb", "ccc", "broken"])
    dropped, *rounds = scheduler.run(group, seats, Race(), seats.clock)
    assert isinstance(dropped, Dropped) and dropped.case == "broken"
    assert [len(each.sittings) for each in rounds] == [3, 2]
    assert {case: len(turns) for case, turns in group.turns().items()} == {
        "a": 4,
        "bb": 4,
        "ccc": 2,
    }
