"""`compare` says what changed."""

import pytest
from helpers import made_up, stored_run
from papers import output_of

from vitbench.plots import comparisons
from vitbench.report import compare
from vitbench.schema.caveats import Caveat

CLAIM = {"id": "small", "kind": "value", "model": "timm:head", "metric": "params", "equals": 9e6}


def before(case):
    return made_up(case, macs=10**9, ms=10)


def after(case):
    if case.model == "timm:crash":
        return made_up(case, macs=10**9, status="error", reason="KeyError: 'stem'")
    marks = [Caveat(text="it was disturbed", metrics=("latency", "throughput"))]
    record = made_up(
        case,
        macs=10**9 + 2_500_000 * (case.model == "timm:deep"),
        ms={"timm:deep": 13, "timm:noisy": 30}.get(case.model, 10.01),
        marks=marks if case.model == "timm:noisy" else [],
    )
    params = record.counts.params * (32 if case.model == "timm:head" else 1)
    return record.model_copy(update={"counts": record.counts.model_copy(update={"params": params})})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, kept = tmp_path_factory.mktemp("runs"), ["timm:head", "timm:crash", "timm:noisy"]
    for name, make, own, depth in (
        ("before", before, "timm:old", 2),
        ("after", after, "timm:new", 4),
    ):
        models = [*kept, own, {"name": "timm:deep", "args": {"depth": depth}}]
        stored_run(folder / name, make, models=models, claims=CLAIM, resolutions=[224, 448])
    return [folder / "before", folder / "after"]


def rows(comparison, title):
    return [[cell.text for cell in row] for row in comparison.tables[title].body]


def test_each_kind_of_change_is_named_with_the_largest_first(runs):
    found = compare.compare(runs)
    exact = rows(found, "Exact figures that changed")
    assert exact[0] == ["timm:head", "2 sizes", "Parameters", "9.00 M", "288 M", "32.0× more"]
    assert ["MACs", "1,000,000,000", "1,002,500,000", "+0.250%"] in [row[2:] for row in exact]
    timings = rows(found, "Timings that changed beyond noise")
    assert {(row[0], row[5][:12]) for row in timings} == {("timm:deep (depth=4)", "1.30× slower")}
    assert {(r[0], r[5]) for r in rows(found, "Differences that prove nothing")} == {
        ("timm:noisy", "it was disturbed")
    }
    assert rows(found, "Verdicts that changed")[0][:3] == ["small", "holds", "refuted"]
    assert rows(found, "Cases that now fail, or now work")[0][3:] == ["failed", "KeyError: 'stem'"]
    assert [row[:2] for row in rows(found, "Models changed, added or removed")] == [
        *(["timm:deep (depth=4)", "changed"], ["timm:old", "removed"], ["timm:new", "added"])
    ]


def test_the_terminal_and_the_page_open_with_the_changes(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(comparisons, "of_entries", lambda *_: [])
    said = output_of("compare", *runs, "--out", tmp_path)
    assert said.startswith("Now failed: timm:crash") and "depth from 2 to 4" in said
    assert max(len(line) for line in said.splitlines() if str(tmp_path) not in line) <= 80
    page = (tmp_path / "compare.html").read_text()
    assert page.index("32.0× more") < page.index("KeyError") < page.index('id="results"')
    header = (tmp_path / "compare.csv").read_text().splitlines()[0].split(",")
    assert len(set(header)) == len(header) and "Parameters ratio" in header


def test_conditions_that_differ_and_a_run_against_itself(runs, tmp_path):
    assert compare.compare([runs[0]] * 2).tables == {}
    keys = {"models": ["swin_tiny", "deit_small"], "batch_sizes": [1, 8]}
    stored_run(tmp_path / "eager", lambda case: made_up(case, ms=20), **keys)
    stored_run(
        tmp_path / "fast", lambda c: made_up(c, ms=10, hardware="Other"), compile=True, **keys
    )
    found = compare.compare([tmp_path / "eager", tmp_path / "fast"])
    assert ["compile", "default", "compiled"] in rows(found, "Conditions that differ")
    assert {row[5][:12] for row in rows(found, "Timings that changed beyond noise")} == {
        "2.00× faster"
    }
    assert len(found.ratios.body) == 4
