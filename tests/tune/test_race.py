"""The race's choices, against a made-up machine."""

import numpy as np
import pytest
from helpers import answers, made_up, suite_of

from vitbench.launch.workers import OutOfTime
from vitbench.schema.accuracy import Disagreement
from vitbench.schema.caveats import Caveat
from vitbench.schema.record import Fidelity
from vitbench.schema.spellings import QUANTISER_OPTIONS
from vitbench.schema.tuning import Offer, Wish
from vitbench.timing import proportions
from vitbench.tune import budget
from vitbench.tune.race import Race

OFFERS = [
    Offer({"runtime": "torch"}),
    Offer({"runtime": "torch", "compile": True}, is_slow_to_build=True, inherits=("precision",)),
    Offer({"runtime": "onnxruntime"}),
    Offer({"runtime": "onnxruntime", "precision": "int8"}, rescues=QUANTISER_OPTIONS),
    Offer({"runtime": "openvino"}),
]
INT8, ORT, OV = "onnxruntime, int8", "onnxruntime, fp32", "openvino, fp32"
SPEEDS = {"torch, fp32": 20, ORT: 12, OV: 14, INT8: 6}


class Machine:
    """`ms`, `lost` (of each 1,000 images), `errors` and `fields` go by the longest title that fits."""

    def __init__(self, ms=(), lost=(), errors=(), fields=(), stop=None):
        self.ms, self.lost, self.errors = SPEEDS | dict(ms), dict(lost), {INT8: 0.2} | dict(errors)
        self.fields, self.stop, self.stages = dict(fields), stop, []

    def measure(self, what, cases, seconds, until):
        if self.stop and what.startswith(self.stop[0]):
            raise self.stop[1]
        self.stages.append(what)
        return list(map(self.record, cases))

    def record(self, case):
        def of(table, default):
            fitting = [title for title in table if case.way_of_running.startswith(title)]
            return table[max(fitting, key=len)] if fitting else default

        fields = {"fidelity": Fidelity(error=of(self.errors, 1e-6), method="")} | of(
            self.fields, {}
        )
        if "accuracy" in case.metrics:
            images = case.dataset.limit
            lost = of(self.lost, 0) * images // 1000
            fields["accuracy"] = answers("0" * lost + "1" * (images - lost))
        # A batch of 32 is the most efficient.
        ms = of(self.ms, 20) * case.batch_size * (0.5 if case.batch_size == 32 else 1)
        return made_up(case, ms=ms, **fields)


def raced(machine, images=2000, offers=OFFERS, **wish):
    keys = {"dataset": "val"} if "max_drop" in wish else {}
    eager = suite_of(
        models="nets.py:tiny", batch_sizes=wish.get("batch_sizes", [1])[0], **keys
    ).plan.cases[0]
    race = Race(eager, offers, Wish(**wish), machine, images, seconds=1e6)
    try:
        race.run()
    except KeyboardInterrupt:
        assert machine.stop
    return race


def fates(race):
    return {each.title: race.fate(each) for each in race.field.members if each is not race.leader}


def test_only_the_one_that_would_win_is_scored_and_it_is_timed_afresh():
    race = raced(machine := Machine(lost={INT8: 2}), max_drop=1)
    assert (race.leader.title, race.timed_afresh) == (INT8, True)
    scored = {what.split(" on ")[0] for what in machine.stages if what.startswith("Scoring")}
    assert scored == {"Scoring torch, fp32", f"Scoring {INT8}"}
    assert machine.stages[-1] == f"Timing {INT8} afresh" and "slower" in fates(race)[ORT]


def test_a_fast_candidate_that_loses_too_much_leaves_early_and_never_wins():
    race = raced(machine := Machine(lost={INT8: 60}), max_drop=1)
    assert race.leader.title == ORT and "on 500 images: over the budget" in fates(race)[INT8]
    assert f"Scoring {INT8} on 2,000 images" not in machine.stages


@pytest.mark.parametrize("wish", [{}, {"max_error": 0.5}, {"max_drop": 5}])
def test_a_fast_candidate_with_wrong_outputs_never_wins(wish):
    wrong = {"marks": (Caveat.of("wrong_outputs", "its fp32 output is wrong"),)}
    race = raced(Machine(ms={OV: 1}, fields={OV: wrong}), **wish)
    assert race.leader.title == (INT8 if wish else ORT) and "is wrong" in fates(race)[OV]


def test_int8_is_rescued_by_the_options_that_lower_its_error():
    rescued = f"{INT8}, sensitive"
    race = raced(
        Machine(ms={rescued: 8}, lost={INT8: 40, rescued: 1}, errors={rescued: 0.05}), max_drop=1
    )
    assert race.leader.title == rescued and "did not lower" in fates(race)[f"{INT8}, wide"]
    assert (
        raced(Machine(ms={rescued: 8}, errors={rescued: 0.05}), max_error=0.1).leader.title
        == rescued
    )


def test_with_too_few_images_nothing_passes_and_it_says_how_many_are_needed():
    race = raced(machine := Machine(), images=100, max_drop=1)
    assert race.leader is race.field.eager and "takes at least 430" in fates(race)[INT8]
    assert not any(what.startswith("Scoring") for what in machine.stages)


def test_of_two_that_tie_the_simpler_wins_and_noise_keeps_eager():
    assert raced(Machine(ms={INT8: 11.98}), max_error=1).leader.title == ORT
    race = raced(Machine(ms={ORT: 19.95, OV: 30}))
    assert race.leader is race.field.eager and "beyond noise" in fates(race)[ORT]


def test_a_marked_timing_chooses_no_winner():
    race = raced(Machine(fields={ORT: {"cpu_contended": True}}))
    assert race.leader is race.field.eager and "decides nothing" in race.notices[0]


def test_a_compiler_is_tried_last_and_only_if_it_could_win():
    assert raced(Machine(ms={"torch, fp32, compiled": 5})).leader.case.compile
    assert "far faster" in " ".join(raced(Machine(), max_error=1).field.untried)


@pytest.mark.parametrize("status", ["unsupported", "error", "timeout"])
def test_a_candidate_that_fails_costs_only_itself(status):
    race = raced(Machine(fields={ORT: {"status": status, "reason": "Broken."}}))
    assert race.leader.title == OV and "Broken." in fates(race)[ORT]


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OutOfTime])
@pytest.mark.parametrize(
    ("at", "leader"),
    [("Counting", "torch, fp32"), ("Scoring", "torch, fp32"), (f"Timing {INT8} afresh", INT8)],
)
def test_a_stop_leaves_the_best_that_has_passed(stop, at, leader):
    race = raced(Machine(stop=(at, stop)), max_drop=1)
    assert race.leader.title == leader and (leader != INT8 or not race.timed_afresh)
    assert all(fates(race).values())


def test_for_throughput_each_side_gets_its_best_batch():
    race = raced(Machine(), goal="throughput", batch_sizes=(8, 1, 32), max_drop=1)
    assert (race.leader.title, race.field.eager.case.batch_size) == (f"{INT8}, batch 32", 32)
    assert race.field.speedup(race.leader).value == pytest.approx(20 / 6)


def test_however_many_are_tried_one_just_over_the_budget_seldom_passes():
    drawn = np.random.default_rng(0).multinomial(2000, [0.02, 0.01, 0.97], (400, 12))

    def any_passes(field, level):
        drops = (
            proportions.drop(Disagreement(a, b, 2000), level(k))
            for k, (a, b, _) in enumerate(field)
        )
        return any(drop.high <= 1 for drop in drops)

    assert np.mean([any_passes(field, budget.confidence) for field in drawn.tolist()]) <= 0.06
    assert np.mean([any_passes(field, lambda k: 0.95) for field in drawn.tolist()]) > 0.15
