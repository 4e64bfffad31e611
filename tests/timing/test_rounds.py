"""Who gets a run's time, and in what order."""

import itertools
import random
from collections import Counter

import pytest
from replay import MadeUpSeats, played, timed_records, turn_of

from vitbench.results import flat, ranking
from vitbench.schema.errors import Failure
from vitbench.schema.rounds import sittings_of, turns_of
from vitbench.timing import rounds
from vitbench.timing.keys import Timing
from vitbench.timing.rounds import Dropped

SECONDS = {"a small": 0.02, "b small": 0.04, "a large": 0.2, "b large": 0.4}
SMALL, LARGE = ["a small", "b small"], ["a large", "b large"]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)  # the order within a lap


def steady(starting_seconds=0.2):
    return MadeUpSeats(lambda case: [SECONDS[case]], starting_seconds)


@pytest.mark.parametrize("groups", [[[SMALL, LARGE]], [[SMALL], [LARGE]]], ids=["seated", "apart"])
def test_a_machine_that_slows_down_does_not_bend_the_sizes(groups):
    seats = MadeUpSeats(lambda case: [SECONDS[case] * (1.5 if seats.now > 10 else 1)])
    found = timed_records(played(groups, seats))
    ratio = ranking.ratio(found["b large"], found["b small"], "latency")
    assert ratio.low < 10 < ratio.high and ratio.value == pytest.approx(10, rel=0.08)


def test_a_case_has_one_time_in_its_row_and_in_its_ratios():
    rng = random.Random(0)
    seats = MadeUpSeats(lambda case: [SECONDS[case] * rng.lognormvariate(0, 0.2)])
    found = timed_records(played([[SMALL], [LARGE]], seats))
    for first, second in itertools.combinations(found.values(), 2):
        top, bottom = flat.row(first), flat.row(second)
        of_times = pytest.approx(top["latency_ms"] / bottom["latency_ms"])
        assert ranking.ratio(first, second, "latency").value == of_times
        assert top["latency_ratio"] / bottom["latency_ratio"] == of_times


def test_rivals_are_adjacent_and_every_size_is_in_every_round():
    every = played([[SMALL, LARGE]], seats := steady())
    laps = {frozenset(seats.order[start : start + 2]) for start in range(0, len(seats.order), 2)}
    assert laps == {frozenset(SMALL), frozenset(LARGE)}
    assert all(each.sittings.keys() == SECONDS.keys() for each in every)
    calls = {case: len(turns_of(own)) for case, own in sittings_of(every).items()}
    assert 2 * calls["a large"] < calls["a small"] < 10 * calls["a large"]


@pytest.mark.parametrize(
    ("starting_seconds", "groups", "count", "processes"),
    [
        (0.01, [[SMALL, LARGE]], 10, 10),
        (0.4, [[SMALL, LARGE]], 10, 4),
        (30, [[SMALL, LARGE]], 10, 2),
        (30, [[SMALL], [LARGE]], 4, 4),
    ],
)
def test_workers_stay_seated_where_starting_is_dear(starting_seconds, groups, count, processes):
    seats = steady(starting_seconds * 0.99)
    every = played(groups, seats)
    assert {len(own) for own in sittings_of(every).values()} == {count}
    assert set(seats.started.values()) == {processes}
    in_turns = sum(each.seconds - each.starting_seconds for each in every)
    assert in_turns == pytest.approx(4 * Timing().seconds, rel=0.1)


def test_rounds_that_are_asked_for_each_have_a_process_and_the_whole_budget():
    seats = steady(30)
    every = played([[SMALL]], seats, Timing(rounds=3, seconds=1))
    assert [each.seconds - each.starting_seconds for each in every] == [pytest.approx(2, 0.1)] * 3
    assert seats.started == Counter(SMALL * 3)


def test_slow_calls_are_made_no_more_often_than_min_samples_asks():
    every = played([[["slow"]]], MadeUpSeats(lambda case: [9.0]))
    assert [each.sittings["slow"].calls for each in every] == [1, 2, 1, 1]


def test_a_resumed_run_plays_just_what_it_lacks():
    groups = [[SMALL], [LARGE]]
    whole = played(groups, steady())

    def parts(every):
        return sorted((each.number, sorted(each.sittings)) for each in every)

    for done in range(len(whole) + 1):
        assert parts(played(groups, steady(), earlier=whole[:done])) == parts(whole[done:])


def test_a_failure_costs_only_its_case():
    def calls(case):
        if case == "broken" and seats.now > 3:
            raise Failure("error", "Boom.")
        return [0.01]

    seats = MadeUpSeats(calls)
    events = list(
        rounds.run(["a", "broken"], seats, Timing(), lambda cases: [[cases]], clock=seats.clock)
    )
    assert [event.case for event in events if isinstance(event, Dropped)] == ["broken"]
    assert (events[-1].number, list(events[-1].sittings)) == (9, ["a"])


def test_turns_that_others_disturbed_are_stored_and_not_used():
    seats = steady()
    calm = seats.turn
    seats.turn = lambda case: (
        turn_of([0.2], 0.5) if case == "b small" and seats.now < 4 else calm(case)
    )
    found = timed_records(played([[SMALL]], seats))
    assert ranking.ratio(found["b small"], found["a small"], "latency").value == pytest.approx(2)
    assert set(found["b small"].latency.set_aside_s) == {0.2}


def test_stalls_count_in_throughput_and_mark_latency():
    calls = itertools.cycle([0.01] * 9 + [0.11])
    (record,) = timed_records(played([[["a"]]], MadeUpSeats(lambda case: [next(calls)]))).values()
    assert record.latency.median_s == pytest.approx(0.01) and not record.decides("latency")
    assert record.throughput.mean_s == pytest.approx(0.02, rel=0.1)


def test_rounds_that_one_case_lost_to_load_are_inside_the_interval():
    seats = MadeUpSeats(None)

    def turn(case):
        late = seats.now > 3
        return turn_of([SECONDS[case] * (1.3 if late else 1)], 0.5 * (late and case == "b small"))

    seats.turn = turn
    found = timed_records(played([[SMALL]], seats))
    assert found["b small"].latency.rounds < found["a small"].latency.rounds
    ratio = ranking.ratio(found["b small"], found["a small"], "latency")
    assert ratio.low < 2 < ratio.high


def test_the_luck_of_two_processes_is_inside_the_interval():
    def calls(case):
        return [0.03 * (1.3 if case == "b small" and seats.started[case] == 1 else 1)]

    seats = MadeUpSeats(calls, starting_seconds=30)
    found = timed_records(played([[SMALL]], seats))
    ratio = ranking.ratio(found["b small"], found["a small"], "latency")
    assert seats.started["b small"] == 2 and ratio.low < 1 and ratio.high > 1.3
