"""When the gate stops and what it then says, on recorded and seeded turns and a clock that they move."""

import itertools
import random
from collections import Counter

import pytest
from cuda_fakes import FakeCuda, FakeNvml
from helpers import jobs_of, made_up, suite_of
from replay import MadeUpSeats, RecordedSeats, recorded, turn_of

from vitbench.check import summary
from vitbench.check.outcomes import Outcome, Result
from vitbench.check.slowdown_rule import NEW, OLD, SIDES, UntilDecided
from vitbench.suite.check_keys import Check
from vitbench.worker import devices
from vitbench.worker.devices.cuda import Cuda
from vitbench.worker.session import Session
from vitbench.worker.trackers.turn import TurnTaker

BOTH = ("latency", "throughput")


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)  # the order within a lap


def outcome_of(seats, metrics=("latency",), device="cpu", cases=1, **check):
    (case,) = suite_of(models="deit_tiny", metrics=list(metrics), device=device).plan.cases
    record = made_up(case, latency=None, throughput=None)
    rule = UntilDecided(dict.fromkeys(SIDES, record), Check(**check), cases)
    (changes, records, _), _ = rule.run(seats, seats.clock)
    return Outcome(case, changes, records[NEW])


def replayed(scene, new, runs=10, **check):
    """The verdicts of runs that start at different places in the recording, and the longest's seconds."""
    rounds, verdicts, seconds = len(recorded()[scene]["rounds"]), Counter(), []
    for run in range(runs):
        seats = RecordedSeats(scene, {OLD: "a", NEW: new}, run * rounds // runs)
        verdicts[outcome_of(seats, **check).verdict] += 1
        seconds.append(seats.now)
    return verdicts, max(seconds)


@pytest.mark.parametrize(
    ("scene", "check"),
    [("idle", {"latency": 0.015, "seconds": 60}), ("burst", {}), ("busy", {}), ("sliced", {})],
)
def test_a_recorded_slowdown_is_caught_and_equal_code_is_not_blamed(scene, check):
    slower, seconds = replayed(scene, "slow", **check)
    assert slower["regressed"] >= 9 and seconds < 180
    same, _ = replayed(scene, "twin", **check)
    assert same["regressed"] == same["probably regressed"] == same["improved"] == 0


def noisy(slowdown, spread, seed=0):
    rng = random.Random(seed)
    return MadeUpSeats(
        lambda side: [0.05 * (slowdown if side == NEW else 1) * rng.lognormvariate(0, spread)]
    )


def test_it_goes_on_past_the_usual_budget_only_while_a_slowdown_is_likely():
    slower, faster, hurried = noisy(1.1, 0.35), noisy(0.95, 0.35), noisy(1.1, 0.35)
    assert outcome_of(slower).verdict == "regressed" and slower.now > 25
    assert outcome_of(faster).verdict != "regressed" and faster.now < 25
    assert outcome_of(hurried, most_seconds=5).verdict == "probably regressed" and hurried.now < 10


def test_a_short_budget_is_outrun_only_by_a_timing_that_would_fail_undecided():
    assert (
        outcome_of(slower := noisy(1.1, 0.35), seconds=5).verdict == "regressed" and slower.now > 10
    )
    equal = [noisy(1, 0.35, seed) for seed in range(20)]
    assert sum("regressed" in outcome_of(seats, seconds=5).verdict for seats in equal) <= 1
    assert sum(seats.now < 10 for seats in equal) >= 10


def test_looking_often_raises_few_false_alarms():
    verdicts = Counter(
        outcome_of(noisy(1, 0.3, seed), seconds=8, most_seconds=20).verdict for seed in range(60)
    )
    assert verdicts["regressed"] <= 1


def model_of_4_ms(seed, stall=0.0, bursts=0.0):
    """Its new side stalls on every fifth call."""
    rng, numbers = random.Random(seed), {side: itertools.count() for side in SIDES}

    def call(side):
        burst = rng.expovariate(200) if rng.random() < bursts else 0
        stalled = stall if side == NEW and next(numbers[side]) % 5 == 4 else 0
        return 0.004 * rng.lognormvariate(0, 0.02) + burst + stalled

    return MadeUpSeats(lambda side: [call(side) for _ in range(3)])


def test_throughput_sees_stalls_and_is_not_fooled_by_load():
    unseen = outcome_of(model_of_4_ms(0, stall=0.1))
    assert unseen.verdict == "inconclusive" and "some calls stall" in unseen.changes[0].doubt
    for named in (BOTH, ("throughput",)):
        assert {
            outcome_of(model_of_4_ms(seed, stall=0.002), named).verdict for seed in range(5)
        } == {"regressed"}
    loaded = Counter(
        outcome_of(model_of_4_ms(seed, bursts=0.15), BOTH).verdict for seed in range(20)
    )
    assert loaded["unchanged"] >= 19 and not loaded["regressed"]


@pytest.mark.parametrize(("waited_share", "verdict"), [(0.8, "unchanged"), (0, "regressed")])
def test_turns_that_others_disturbed_are_no_stalls_though_they_fall_on_one_side(
    waited_share, verdict
):
    seats, numbers = MadeUpSeats(None), itertools.count()

    def turn(side):
        slow = side == NEW and next(numbers) % 10 == 9
        return turn_of([0.01, 0.09], waited_share) if slow else turn_of([0.01, 0.01])

    seats.turn = turn
    assert outcome_of(seats, ["throughput"]).verdict == verdict


@pytest.mark.filterwarnings("ignore:The cpu is not a valid device")
@pytest.mark.parametrize(
    ("clock_events", "verdict"),
    [(0x1, "unchanged"), (0x40, "inconclusive")],
    ids=["idle", "too hot"],
)
def test_a_throttled_gpu_marks_the_result(monkeypatch, clock_events, verdict):
    """The turns are taken on a fake GPU, and only their seconds are replaced."""
    gpu = Cuda("cuda:1", FakeCuda(), FakeNvml(nvmlDeviceGetCurrentClocksEventReasons=clock_events))
    gpu.name = "cpu"
    monkeypatch.setattr(devices, "open_device", lambda name: gpu)
    keys = {"device": "cuda:1", "metrics": "latency", "timing": {"seconds": 0.01}}
    (job,) = jobs_of(suite_of(models="nets.py:tiny", resolutions=8, **keys))
    seats = noisy(1, 0.002)
    steady = seats.take
    with Session(job) as session:
        taker = TurnTaker(session)
        seats.take = lambda *asked: taker.take(0, 1)._replace(turn=steady(*asked).turn)
        result = Result("HEAD", [outcome_of(seats, device="cuda:1")])
    assert result.verdict == verdict
    assert ("the GPU was throttled" in summary.markdown(result)) == (verdict == "inconclusive")
