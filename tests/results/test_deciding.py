"""Reports decide by ratios, say when models are tied, and never decide on a marked figure."""

import csv
from functools import partial

import pytest
from helpers import made_up, stored_run

from vitbench.report import compare, finding_words, pages, pick
from vitbench.report.plots import comparisons
from vitbench.report.tables import efficiency, latex, paper_table
from vitbench.results import choice, reading
from vitbench.results.published import accuracy
from vitbench.schema.caveats import Caveat
from vitbench.schema.turns import Paired

MILLISECONDS = {"timm:a": 10.0, "timm:b": 10.1, "timm:c": 11.0}


def in_turns(case, group="one"):
    """Absolute intervals of ±30%, and ratios known to 3%."""
    record = made_up(case, ms=MILLISECONDS[case.model], macs=10**9, spread=0.3)
    paired = Paired(
        group=group,
        margin=0.02,
        yardstick="a",
        yardstick_s=0.01,
        yardstick_margin=0.02,
        is_yardstick=case.model == "timm:a",
    )
    series = record.latency.model_copy(update={"paired": paired, "rounds": 3})
    return record.model_copy(update={"latency": series, "throughput": series})


def chosen(found, limits):
    return choice.choose(choice.of_a_run(found, (224, 224), None), limits)


def ranks(found):
    (table,) = pick.ranked(chosen(found, {}), []).values()
    return [[row[0].text, row[1].text] for row in table.body]


def test_ratios_decide_where_absolute_times_could_not(tmp_path):
    claim = {"kind": "comparison", "metric": "latency", "model": "timm:a", "relation": "less"}
    claims = [claim | {"id": name, "than": f"timm:{name}", "expect": "any"} for name in "bc"]
    run = stored_run(tmp_path, in_turns, models=list(MILLISECONDS), claims=claims)
    report = pages.write(run)
    assert [verdict.verdict for verdict in report.verdicts] == ["inconclusive", "holds"]
    assert "tied" in report.verdicts[0].evidence["summary"]
    (leader,) = finding_words.in_words(report.rows)["Cheapest and fastest"]
    assert "timm:a and timm:b are tied for fastest" in leader
    relative = efficiency.table(report.rows, ["latency"], "timm:a")
    expected = ["1.00×", "1.01× (0.98 to 1.04, tied)", "1.10× (1.07 to 1.13)"]
    assert [row[3].text for row in relative.body] == expected
    assert expected[2] in (tmp_path / "report.md").read_text()
    assert ranks(report.rows) == [
        ["1 (tied)", "timm:a"],
        ["1 (tied)", "timm:b"],
        ["3", "timm:c"],
    ]
    row = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))[2]
    assert float(row["latency_ratio_low"]) == pytest.approx(1.069, abs=0.001)
    assert float(row["latency_low_ms"]) < 9


def test_compare_uses_absolute_intervals_even_under_one_yardstick(tmp_path):
    runs = [
        stored_run(tmp_path / name, partial(in_turns, group=name), models="timm:c").folder
        for name in "xy"
    ]
    table = compare.compare(runs).ratios
    ratio = table.body[0][table.header.index("Latency (ms)") + 1].text
    assert float(ratio.split()[1].lstrip("(")) < 0.8


@pytest.mark.parametrize("metric", ["macs", "memory", "latency", "throughput"])
def test_a_marked_figure_shows_its_mark_everywhere_and_decides_nothing(tmp_path, metric):
    def make(case):
        doubtful = case.model == "timm:a"
        marks = (Caveat(text="it is in doubt", metrics=(metric,)),) * doubtful
        cost = (1 if case.height == 224 else 9) if doubtful else MILLISECONDS[case.model] - 7
        record = made_up(case, macs=int(cost * 1e9), ms=cost, spread=0.001, marks=marks)
        counts = record.counts.model_copy(update={"notes": ("It pads.",) * doubtful})
        return record.model_copy(update={"counts": counts})

    run = stored_run(tmp_path, make, models=list(MILLISECONDS), resolutions=[224, 448])
    found = reading.of_run(run)
    table = efficiency.table(found, [metric], "timm:a")
    assert [cell.text[-1] == "†" for cell in (*table.body[0][2:4], *table.body[2][2:4])] == [
        *(True, True, False, True)
    ]
    assert table.notes[-2:] == ["† timm:a: it is in doubt.", "timm:a: It pads."]
    assert "in doubt" in table.csv()
    for_a_paper = paper_table.table(found, [metric], "timm:a")
    assert r"Not compared: it is in doubt." in latex.floats(for_a_paper, "costs")
    assert [row[0].text for row in for_a_paper.body if row[2].look == "best"] == ["b", "b"]
    assert "it is in doubt" in comparisons.against_size(found, metric).caption
    limit = 1e-9 if metric == "throughput" else 1e15
    rejected = pick.rejected(chosen(found, {metric: limit})).body
    assert [(row[0].text, "in doubt" in row[1].text) for row in rejected] == [("timm:a", True)]
    noun = {"macs": "MACs", "latency": "latency"}.get(metric)
    said = " ".join(text for texts in finding_words.in_words(found).values() for text in texts)
    assert ("timm:a has the fewest" in said) == (metric != "macs")
    assert ("timm:a is fastest" in said) == (metric != "latency")
    assert noun is None or f"below timm:a in {noun}" not in said
    last = ranks(found)[-1]
    assert (last == ["unranked", "timm:a"]) == (metric == "latency")


def test_other_inputs_or_weights_make_another_model(tmp_path):
    (record,) = stored_run(tmp_path, models="deit_tiny").records
    changes = [{}, {"weights": "pretrained"}, {"weights": "mine.pt"}, {"inputs": [[1, 8, 8]]}]
    known = [accuracy.of(record.case.model_copy(update=each)) for each in changes]
    assert [each is not None for each in known] == [True, True, False, False]
