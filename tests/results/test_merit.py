"""A score belongs to what was scored, and a measured one decides by its paired difference."""

import json

import pytest
from helpers import answers, cli, made_up, stored_run, suite_of

from vitbench import InputError, claims
from vitbench.check import regressions, summary
from vitbench.report import difference_words as rendering
from vitbench.report import finding_words
from vitbench.report.plots import comparisons
from vitbench.report.tables import efficiency, paper_table
from vitbench.results import choice, columns, differences, scores
from vitbench.results.published import accuracy
from vitbench.results.row import Row
from vitbench.suite.check_keys import Check

RANKS = "1" * 800 + "0" * 200


def ranks(lost, gained):
    return "0" * lost + RANKS[lost:800] + "1" * gained + RANKS[800 + gained :]


@pytest.mark.parametrize(
    ("keys", "top1"),
    [
        ({}, 72.2),
        ({"runtime": "onnxruntime"}, 72.2),
        ({"precision": "int8"}, None),
        ({"precision": "bf16"}, None),
        ({"resolutions": 448}, None),
        (
            {"models": {"name": "vit_tiny_patch16", "weights": "pretrained"}},
            pytest.approx(75.5, abs=0.1),
        ),
    ],
)
def test_a_published_score_is_for_its_weights_size_and_precision(keys, top1):
    found = accuracy.of(suite_of(**{"models": "deit_tiny"} | keys).plan.cases[0])
    assert (found and found.top1) == top1


def test_a_librarys_score_names_its_weights_and_other_rows_only_point_to_it(tmp_path):
    found = scores.of(
        stored_run(tmp_path, models="timm:convnext_tiny", precision=["fp32", "int8"])
    ).rows
    table = paper_table.table(found, ["top1"])
    assert "in12k_ft_in1k" in table.caption and "authors" not in table.caption
    assert [row[-1].value for row in table.body] == [pytest.approx(84.2, abs=0.05), None]
    assert (
        "not this case: 84.2% in fp32 at 224 px"
        in efficiency.table(found, ["top1"]).body[1][-1].text
    )
    (ranked, rest) = choice.choose(found, {}).rankings
    assert [each.row.ran.precision for each in (*ranked.placed, *rest.placed)] == [
        "fp32",
        "int8",
    ]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (None, [(224, "fp32")]),
        ({"size": 384, "precision": "bf16"}, [(384, "bf16")]),
        ({"size": 512}, []),
    ],
)
def test_a_supplied_score_is_for_one_size_and_precision(tmp_path, stated, expected):
    model = {"name": "deit_tiny", "scores": {"top1": 70}, "scored_at": stated}
    run = stored_run(
        tmp_path, models=model, resolutions=[384, 224], precision=["int8", "bf16", "fp32"]
    )
    found, notices = scores.of(run)
    assert [(e.case.height, e.case.precision) for e in found if e.scores] == expected
    assert ("scored_at" in "".join(notices)) == (not expected)


def test_a_users_score_keeps_a_name_that_is_now_a_column_of_ours(tmp_path):
    run = stored_run(tmp_path, models={"name": "deit_tiny", "scores": {"Top-1 drop": 2}})
    assert columns.named("top1_drop", scores.of(run).rows).source == "supplied"


@pytest.fixture
def run(tmp_path):
    changes = {"deit_tiny": (3, 3), "deit_small": (30, 6), "deit_base": (9, 5)}

    def make(case):
        narrow = case.precision == "int8"
        own = answers(ranks(*changes[case.model]) if narrow else RANKS)
        return made_up(case, ms=len(case.model) * (1 if narrow else 2), accuracy=own)

    return stored_run(
        tmp_path, make, models=list(changes), precision=["fp32", "int8"], dataset="val"
    )


def test_pick_keeps_a_budget_of_accuracy_and_says_how_many_images_it_lacks(run):
    rows = json.loads(
        cli("pick", run.folder, "--max-drop", 1, "--where", "precision=int8", "--json").stdout
    )
    best, *others = rows
    assert (best["model"], best["fits"], best["top1_drop"]) == ("deit_tiny", True, 0)
    assert (
        "is over 1 point." in others[0]["why_not"] and "about 2,000 images" in others[1]["why_not"]
    )
    shown = cli("pick", run.folder, "--max-params", "9.5M").stdout
    assert "By measured top-1" in shown and "10.0 M is over 9.50 M" in shown
    assert shown.index("deit_tiny, int8") < shown.index("deit_tiny, fp32")


def test_the_report_says_which_drops_are_real(run):
    found = scores.of(run).rows
    real, unsure, _ = finding_words.drops(found)
    assert "deit_small (224x224, int8) loses 2.4 (1.3 to 3.7)" in real and "may be chance" in unsure
    assert "measured_top1_by_cost" in [chart.name for chart in comparisons.of_rows(found)]
    table = paper_table.table(found, ["top1", "drop"], relative_to="deit_tiny")
    assert [cell.text for cell in table.body[3][2:]] == ["77.6", "-2.4 (-3.7 to -1.4)", "2.4"]


@pytest.mark.parametrize(("lost", "verdict"), [(20, "holds"), (2, "inconclusive")])
def test_a_claim_on_top1_is_paired(tmp_path, lost, verdict):
    claim = {
        "id": "c",
        "kind": "comparison",
        "metric": "top1",
        "model": "deit_base",
        "relation": "more",
        "than": "deit_tiny",
    }

    def make(case):
        return made_up(case, accuracy=answers(ranks(lost * (case.model == "deit_tiny"), 0)))

    run = stored_run(tmp_path, make, models=["deit_tiny", "deit_base"], dataset="val", claims=claim)
    (found,) = claims.judge(run.suite, run.info.plan, run.results)
    assert found.verdict == verdict
    assert ("Deciding would take" in found.evidence["summary"]) == (verdict == "inconclusive")


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (answers(RANKS), "unchanged"),
        (answers(ranks(25, 2)), "regressed"),
        (answers(ranks(9, 5)), "inconclusive"),
        (answers(ranks(1, 30)), "improved"),
        (answers(RANKS, "other images"), "not compared"),
        (None, "not compared"),
    ],
)
def test_the_gate_on_top1(after, verdict):
    case = suite_of(models="deit_tiny", dataset="val").plan.cases[0]
    pair = made_up(case, accuracy=answers(RANKS)), made_up(case, accuracy=after)
    (change,) = (c for c in regressions.compare(*pair, Check()) if c.metric == "measured_top1")
    assert change.verdict == verdict
    if verdict == "regressed":
        assert summary.cells(change)[:4] == [
            "top-1",
            "80.0%",
            "77.7%",
            "-2.3 (-3.5 to -1.4) points",
        ]
        assert "change in accuracy" in " ".join(
            rendering.summary(
                differences.of_runs(*([Row.of(record)] for record in pair)), ("a", "b")
            )
        )


def test_two_limits_are_compared_on_the_images_that_both_had():
    case = suite_of(models="deit_tiny", dataset="val").plan.cases[0]
    pair = (made_up(case, accuracy=answers(each)) for each in (RANKS, RANKS[:20] + "-" * 980))
    (change,) = (c for c in regressions.compare(*pair, Check()) if c.metric == "measured_top1")
    assert (change.before, change.after) == (100, 100) and "20 of 1,000" in change.detail


def test_without_latency_equal_scores_go_by_throughput(run):
    found = [entry.but(latency=None) for entry in scores.of(run).rows if entry.name == "deit_tiny"]
    (ranking,) = choice.choose(found, {}, columns.MEASURED_TOP1).rankings
    assert [(each.row.ran.precision, each.tied) for each in ranking.placed] == [
        ("int8", False),
        ("fp32", False),
    ]


def test_accuracy_needs_a_dataset():
    with pytest.raises(InputError, match="needs labelled images"):
        suite_of(models="deit_tiny", metrics="accuracy")
