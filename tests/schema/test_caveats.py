"""One table of reasons for doubt, and one rule that every reader follows."""

import pytest
from helpers import made_up, stored_run

from vitbench.check import regressions
from vitbench.report import pages
from vitbench.report.plots import comparisons
from vitbench.report.tables import efficiency, paper_table
from vitbench.results import changes, choice, columns
from vitbench.schema.caveats import CAVEATS, CaveatKind
from vitbench.schema.telemetry import Telemetry
from vitbench.suite.check_keys import Check

MODELS = {"timm:a": 1, "timm:b": 2}
CLAIM = {"id": "c", "kind": "comparison", "model": "timm:a", "relation": "less", "than": "timm:b"}


def who_trusts_a(folder, metric, **fields):
    """Model a is the cheaper in every way, and has these fields."""

    def make(case):
        cost, own = MODELS[case.model], fields if case.model == "timm:a" else {}
        return made_up(case, macs=cost * 10**9, ms=cost).but(**own)

    run = stored_run(folder, make, models=list(MODELS), claims=CLAIM | {"metric": metric})
    report = pages.write(run)
    found, (a, b) = report.rows, report.rows
    (panel,) = comparisons.against_size(found, metric).panels
    gate = {
        change.metric: change
        for change in regressions.compare(make(b.case).but(case=a.case), a, Check())
    }
    return {
        "table": "†" not in efficiency.table(found, [metric]).body[0][2].text,
        "bold": paper_table.table(found, [metric]).body[0][1].look == "best",
        "plot": not any("†" in name for name in panel.y.ticks.values()),
        "pick": a not in [record for record, _ in choice.choose(found, {metric: 1e15}).rejected],
        "claim": report.verdicts[0].verdict == "holds",
        "gate": metric in gate and gate[metric].verdict == "improved",
        "compare": changes.of_figure(b, a, columns.of_metric(metric)).verdict == "improved",
    }


@pytest.fixture(autouse=True)
def one_format(monkeypatch):
    monkeypatch.setattr("vitbench.report.plots.drawing.FORMATS", ("svg",))


@pytest.mark.parametrize("metric", ["macs", "memory"])
def test_a_new_kind_is_one_line_and_every_reader_respects_it(tmp_path, monkeypatch, metric):
    hot = {"telemetry": Telemetry(temperature_c=99)}
    before = who_trusts_a(tmp_path / "before", metric, **hot)
    assert all(before.values()), before

    monkeypatch.setitem(
        CAVEATS, "hot", CaveatKind((metric,), "telemetry.temperature_c", "it ran at {} °C")
    )

    after = who_trusts_a(tmp_path / "after", metric, **hot)
    assert not any(after.values()), after
    for file in ("report.md", "results.csv", "claims.json", "table.tex"):
        assert "it ran at 99 " in (tmp_path / "after" / file).read_text(), file


@pytest.mark.parametrize(
    ("metric", "fields"),
    [
        ("macs", {"status": "error", "reason": "Boom."}),
        ("latency", {"status": "error", "reason": "Boom."}),
        ("latency", {"status": "timeout", "reason": "Too slow."}),
        ("latency", {"telemetry": Telemetry(throttled=True)}),
        ("latency", {"cpu_contended": True}),
    ],
    ids=["counted and crashed", "timed and crashed", "timed out", "throttled", "contended"],
)
def test_a_case_that_crashed_or_was_disturbed_is_never_the_best(tmp_path, metric, fields):
    trusted = who_trusts_a(tmp_path, metric, **fields)
    assert not any(trusted.values()), trusted
