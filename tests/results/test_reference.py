"""Drops are taken from the `reference`, and never from each model itself where several compete."""

import json

import pytest
from helpers import answers, made_up, stored_run, suite_of
from typer.testing import CliRunner

import vitbench
from vitbench import InputError
from vitbench.check import reference
from vitbench.check.outcomes import Outcome
from vitbench.cli import app
from vitbench.report import pages

MODELS = [{"name": "deit_small", "label": "Whole"}, {"name": "deit_tiny", "label": "Cut"}]
KEYS = {"models": MODELS, "dataset": "photos", "metrics": ["macs", "accuracy"]}


def scored(case, right=None):
    right = right or {"Whole": 900, "Cut": 700}[case.label] - 10 * (case.precision != "fp32")
    return made_up(case, accuracy=answers("1" * right + "0" * (1000 - right)))


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def fitting(*words):
    return [row["label"] for row in json.loads(invoke("pick", *words, "--json")) if row["fits"]]


def test_tables_and_claims_take_drops_and_ratios_from_the_reference(tmp_path):
    claim = {
        "id": "a",
        "kind": "value",
        "model": "Cut",
        "metric": "top1_drop",
        "equals": 21,
        "tolerance": 0.3,
    }
    run = stored_run(tmp_path, scored, **KEYS, reference="Whole", precision="bf16", claims=claim)
    rows = vitbench.load(tmp_path).query("kind == 'model'")
    assert list(rows.top1_drop) == pytest.approx([1, 21])
    report = pages.write(run)
    assert report.verdicts[0].verdict == "holds"
    assert [row.own_drop.value for row in report.rows] == pytest.approx([1, 1])
    assert "A drop is from Whole" in (tmp_path / "report.md").read_text("utf-8")
    assert "MACs / Whole" in invoke("report", tmp_path, "--table", "csv", "--columns", "macs")


def test_pick_never_takes_a_models_drop_from_itself_for_its_loss(tmp_path):
    stored_run(tmp_path, scored, **KEYS)
    assert fitting(tmp_path, "--max-drop", 1) == ["Whole"]
    assert "A drop is from Whole" in " ".join(invoke("pick", tmp_path, "--max-drop", 1).split())
    assert fitting(tmp_path, "--max-drop", 1, "--where", "model=Cut") == []
    assert fitting(tmp_path, "--max-drop", 1, "--relative-to", "Cut") == ["Whole", "Cut"]


def test_a_plot_finds_its_reference_in_another_run(tmp_path):
    runs = [
        stored_run(tmp_path / m["label"], scored, **KEYS | {"models": m}).folder for m in MODELS
    ]
    (axes,) = vitbench.plot(runs, "macs", "drop", relative_to="Whole").axes
    assert {20, 0} <= {round(y) for line in axes.lines for y in line.get_ydata()}


def test_a_reference_that_is_no_label_is_refused():
    with pytest.raises(InputError, match=r"no model has the label 'Whol'\. Did you mean Whole"):
        suite_of(**KEYS, reference="Whol")


@pytest.mark.parametrize(
    ("now", "verdict"),
    [((900, 700), "unchanged"), ((950, 700), "regressed"), ((950, 750), "inconclusive")],
)
def test_the_gate_holds_the_drop_though_only_the_reference_moved(now, verdict):
    cases = suite_of(**KEYS).plan.cases
    outcomes = [Outcome(c, [], scored(c, n), scored(c)) for c, n in zip(cases, now, strict=True)]
    whole, cut = reference.with_drops(outcomes, "Whole", points=0.5)
    assert whole.changes == [] and [change.verdict for change in cut.changes] == [verdict]
