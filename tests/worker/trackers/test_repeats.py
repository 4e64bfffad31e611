"""One call stands for all only once calls are seen to be alike."""

from dataclasses import replace

import pytest
from adaptive_nets import DEEP, SHALLOW
from families import SMALL
from helpers import jobs_of, only, suite_of

from vitbench.worker.session import Session
from vitbench.worker.trackers.turn import TurnTaker


def measured(name, metrics="memory"):
    return only(models=f"adaptive_nets.py:{name}", resolutions=8, metrics=metrics)


def test_an_ordinary_model_is_left_as_it_was():
    record = measured("Plain")
    assert (record.warnings(), record.every_note, record.input_cycle) == ([], (), None)


def test_work_that_is_done_once_is_noted_and_not_counted():
    record = measured("MergesOnce")
    assert record.counts.macs == 8 * 8 * 16 * 3 and record.warnings() == []
    assert record.every_note == (f"its first call does {16 * 8 * 3} more MACs, once",)


@pytest.mark.parametrize(
    ("name", "cause", "figure"),
    [
        ("DropsOut", "draws random numbers", "measured_top1"),
        ("Remembers", "keeps state", "measured_top1"),
        ("EveryOtherCall", "keeps state", "macs"),
        ("KeepsABank", "keeps state", "macs"),
        ("KeepsLookalikes", "like one it has seen", "memory"),
        ("DrawsItsDepth", "draws random numbers", "macs"),
    ],
)
def test_calls_that_differ_mark_their_figures_with_the_cause(name, cause, figure):
    record = measured(name)
    assert cause in " ".join(record.doubts(figure)) and record.decides("params")


@pytest.mark.parametrize("name", ["KeepsByIdentity", "KeepsEveryAnswer"])
def test_a_cached_answer_is_never_what_is_timed(name):
    suite = suite_of(models=f"adaptive_nets.py:{name}", resolutions=8, timing={"seconds": 0.01})
    with Session(*jobs_of(suite)) as session:
        record = session.attempt()
        assert record.counts.macs == SHALLOW + DEEP
        assert record.memory.activation_bytes >= measured("Plain").memory.activation_bytes
        taker, calls = TurnTaker(session), []
        session.workload.model.deep.register_forward_hook(lambda *_: calls.append(1))
        assert len(taker.take(0.001, 6).turn.samples_s["latency"]) <= len(calls)


@pytest.mark.parametrize("name", SMALL)
def test_our_own_models_pass_the_check_that_they_are_spared(name):
    (job,) = jobs_of(
        suite_of(models={"name": name, "args": SMALL[name]}, resolutions=64, metrics="memory")
    )
    as_ours = Session(job).counted.counts
    record = Session(replace(job, case=job.case.model_copy(update={"family": None}))).run()
    assert (record.warnings(), record.every_note, record.input_cycle) == ([], as_ours.notes, None)
    assert (record.counts.macs, record.counts.executed_macs) == (
        as_ours.macs,
        as_ours.executed_macs,
    )
