"""What is stored and what is shown, who is a rival, and what was measured alike."""

import pydantic
import pytest
from helpers import made_up, stored_run, suite_of

from vitbench.report import compare
from vitbench.results import conditions, reading, units
from vitbench.results.rivals import rivals
from vitbench.results.row import Environment, Row
from vitbench.schema.caveats import Caveat
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Measured, Record

MODELS = ["deit_tiny", "deit_small"]


@pytest.fixture
def row():
    return Row.of(made_up(suite_of(models="deit_tiny").plan.cases[0]), "first")


def test_a_record_stores_all_that_it_has_and_nothing_of_a_readers(row):
    record = made_up(row.case)
    assert Record.model_validate_json(record.model_dump_json()) == record
    with pytest.raises(TypeError, match="no field scores"):
        record.but(scores={})


def test_a_trackers_result_is_validated_and_adds_to_the_record(row):
    for wrong in ({"compile_seconds": 1.0}, {"compile_s": "slow"}):
        with pytest.raises(pydantic.ValidationError):
            Measured(**wrong)
    record = made_up(row.case, notes=("a",), missing={"energy": "None here."})
    record |= Measured(notes=("b",), missing={"fvcore": "Not for this."}, compile_s=2)
    assert (record.notes, list(record.missing)) == (("a", "b"), ["energy", "fvcore"])
    assert record.compile_s == 2 and record.latency


def test_a_rows_key_outlasts_every_change_and_tells_runs_apart(row):
    changed = row.relabelled(label="Mine").with_settings(method="x").among_other_runs()
    assert changed.key == row.key and changed.case.id != row.case.id
    assert Row.of(made_up(row.case), "second").key != row.key


@pytest.mark.parametrize(
    ("across", "sizes"),
    [
        ((), [2] * 8),
        (["sizes"], [4] * 4),
        (["settings"], [4] * 4),
        (["sizes", "settings"], [8] * 2),
    ],
)
def test_training_is_never_a_rival_of_inference(tmp_path, across, sizes):
    keys = {"resolutions": [64, 32], "precision": ["fp32", "bf16"], "mode": ["inference", "train"]}
    groups = rivals(reading.of_run(stored_run(tmp_path, models=MODELS, **keys)), across=across)
    assert list(map(len, groups)) == sizes
    assert all(len({row.case.mode for row in group}) == 1 for group in groups)
    assert "sizes" in across or groups[0][0].case.height == 32


def test_unlike_batches_are_rivals_only_on_a_figure_for_one_image(row):
    rows = [row, row.but(batch_size=64)]
    assert [len(rivals(rows, figure)) for figure in ("throughput", "latency")] == [1, 2]


def test_each_condition_that_differs_is_named(row):
    elsewhere = row.conditions.model_copy(update={"node": "other", "threads": 8})
    newer = Environment(versions={"timm": "2"})
    assert conditions.unlike(row, row) == set()
    other = row.but(conditions=elsewhere, environment=newer)
    assert conditions.unlike(row, other) == {"node", "threads", "timm"}
    assert conditions.on_two_machines(row, other)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"outputs_finite": False, "not_finite": ("output 0 has NaN",)}, "Now output 0 has NaN"),
        (
            {"marks": (Caveat.of("wrong_outputs", "its output is wrong"),)},
            "Now its output is wrong",
        ),
        ({"uncounted": ("aten.fft",)}, "More work that MACs leave out: aten.fft"),
    ],
)
def test_compare_names_what_check_would_fail_for(tmp_path, fields, words):
    before = stored_run(tmp_path / "before", models="deit_tiny")
    after = stored_run(tmp_path / "after", lambda c: made_up(c, **fields), models="deit_tiny")
    summary = compare.compare([before.folder, after.folder]).summary
    assert f"{words}, in deit_tiny at 224x224." in summary


def test_a_tiny_model_has_a_unit_that_can_be_read():
    written = [units.with_a_fitting_unit(m, 36_900) for m in ("macs", "memory", "latency")]
    assert written == ["36.9 k", "36.0 KiB", "36,900 ms"]
    assert units.telling_decimals([1.001], [1.004, 1.001], range(1, 6)) == 3


def test_a_stated_reach_holds_both_ends_of_every_interval():
    narrow, wide = Quantity(100, 90, 111), Quantity(30.2, 15.0, 60.6)
    assert units.widest_reach([narrow]) == "±11%"
    assert units.widest_reach([narrow, wide]) == "a factor of 2.1"
    assert units.with_interval("latency", Quantity(16, 10, 25.6)) == "16.0 (10.0 to 25.6)"
