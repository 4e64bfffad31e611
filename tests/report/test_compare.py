"""`compare` says what changed."""

from functools import partial

import pytest
from browsing import filtered, marks, smallest_text
from helpers import made_up, stored_run
from papers import output_of

from vitbench.report import compare
from vitbench.report.plots import comparisons, drawing
from vitbench.results.controls import NO_CONTROL
from vitbench.schema.caveats import Caveat
from vitbench.schema.identity import Identity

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
    folder, kept = (
        tmp_path_factory.mktemp("runs"),
        ["timm:head", "timm:crash", "timm:noisy", "timm:same"],
    )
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
        ("timm:noisy", "it was disturbed"),
        ("timm:same", NO_CONTROL.text),
    }
    assert rows(found, "Verdicts that changed")[0][:3] == ["small", "holds", "refuted"]
    assert rows(found, "Cases that now fail, or now work")[0][3:] == ["failed", "KeyError: 'stem'"]
    assert [row[:2] for row in rows(found, "Models changed, added or removed")] == [
        *(["timm:head", "changed"], ["timm:deep (depth=4)", "changed"]),
        *(["timm:old", "removed"], ["timm:new", "added"]),
    ]


def test_the_terminal_and_the_page_open_with_the_changes(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(comparisons, "of_rows", lambda *_: [])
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
    stored_run(tmp_path / "fast", lambda c: made_up(c, ms=10), compile=True, **keys)
    found = compare.compare([tmp_path / "eager", tmp_path / "fast"])
    assert ["compile", "default", "compiled"] in rows(found, "Conditions that differ")
    assert "Timings that changed beyond noise" not in found.tables
    assert any("cannot tell" in line and "vitbench check" in line for line in found.summary)
    assert len(found.ratios.body) == 4


def compared(folder, first, second, makes=(made_up, made_up)):
    for name, models, make in zip("ab", (first, second), makes, strict=True):
        stored_run(folder / name, make, models=models)
    return compare.compare([folder / "a", folder / "b"])


@pytest.mark.parametrize(
    ("models", "edited", "changed", "untold"),
    [
        ("abc", "", ["timm:a"], []),
        ("ab", "a", ["timm:a"], ["timm:b"]),
        ("ab", "", [], ["timm:a", "timm:b"]),
        ("ab", "ab", [], ["timm:a", "timm:b"]),
        ("a", "a", [], ["timm:a"]),
    ],
)
def test_a_time_changes_only_against_unchanged_models(tmp_path, models, edited, changed, untold):
    """The machine is 1.5 times as slow in the second run, and model a is another 1.2 times."""

    def make(case, later):
        ms = 10 * (1.5 * (1.2 if case.model == "timm:a" else 1)) ** later
        digest = str(later and case.model[-1] in edited)
        return made_up(case, ms=ms, throughput=None, imported={"net.py": digest})

    names = [f"timm:{letter}" for letter in models]
    found = compared(tmp_path, names, names, [partial(make, later=x) for x in (False, True)])
    (differences,) = found.differences
    assert [each.after.name for each in differences.of_kind("timing")] == changed
    assert [each.after.name for each in differences.of_kind("undecided")] == untold
    assert any("1.20× slower" in line for line in found.summary) == bool(changed)


def built(graph, imported=None, weights=None):
    identity = graph and Identity(graph=graph, weights=weights)
    return lambda case: made_up(case, macs=10**9, identity=identity, imported=imported).but(
        counts=made_up(case.model_copy(update={"label": "same"}), macs=10**9).counts
    )


def models_of(found):
    title = "Models changed, added or removed"
    return rows(found, title) if title in found.tables else []


@pytest.mark.parametrize("differs", [{"hardware": "Other CPU"}, {"node": "other"}])
def test_two_machines_are_not_a_change(tmp_path, differs):
    def elsewhere(case):
        record = made_up(case, ms=10, macs=2 * 10**9)
        return record.but(conditions=record.conditions.model_copy(update=differs))

    makes = (lambda case: made_up(case, ms=30, macs=10**9), elsewhere)
    found = compared(tmp_path, "deit_tiny", "deit_tiny", makes)
    assert found.summary[0].startswith("These are two machines: a ran on Test CPU")
    assert {row[2] for row in rows(found, "Exact figures that changed")} == {"MACs", "Activations"}
    assert ["Latency", "30.0 ms", "10.0 ms"] in [
        r[2:] for r in rows(found, "Measured on two machines")
    ]
    every_row = [text for title in found.tables for row in rows(found, title) for text in row]
    assert not any("faster" in text for text in [*found.summary, *every_row])


def test_two_labels_of_one_builder_are_two_models_and_each_has_its_figures(tmp_path):
    small, large = (
        [{"name": "net.py:build", "label": label, "args": {"width": width}}]
        for label, width in (("Small", 8), ("Larger", 16))
    )
    found = compared(tmp_path, small, large)
    assert [row[:2] for row in models_of(found)] == [["Small", "removed"], ["Larger", "added"]]
    assert [row[2:4] for row in rows(found, "Cases that only one run has")] == [
        ["a", "5.00"],
        ["b", "6.00"],
    ]
    assert (
        "Models added: Larger (6.00 M parameters, 0.301 G MACs, 3.01 ms latency at 224x224)."
        in found.summary
    )


EDITED = "edited: layers.py"


@pytest.mark.parametrize(
    ("labels", "makes", "expected"),
    [
        ("AA", (built("g"), built("g")), []),
        ("AB", (built("g"), built("g")), [["B", "renamed", "was called A"]]),
        ("AB", (built("g"), built("h")), [["A", "removed", "224x224"], ["B", "added", "224x224"]]),
        ("AA", (built("g"), built("h")), [["A", "changed", "its operators changed"]]),
        ("AA", (built("g", weights="1"), built("g", weights="2")), [["A", "changed", "its weights changed"]]),
        ("AA", (built("g", {"layers.py": "1"}), built("h", {"layers.py": "2"})), [["A", "changed", f"its operators changed; {EDITED}"]]),
        ("AA", (built("g", {"layers.py": "1"}), built("g", {"layers.py": "2"})), [["A", "edited", f"{EDITED}; what was built is the same"]]),
        ("AA", (built(None, {"layers.py": "1"}), built(None, {"layers.py": "2"})), [["A", "changed", EDITED]]),
    ],
)  # fmt: skip
def test_a_model_is_what_was_built_whatever_its_label(tmp_path, labels, makes, expected):
    first, second = ([{"name": "net.py:build", "label": label}] for label in labels)
    assert models_of(compared(tmp_path, first, second, makes)) == expected


def test_a_builder_that_moved_is_the_same_model(tmp_path):
    found = compared(tmp_path, "old.py:build", "new.py:build", (built("g"), built("g")))
    assert models_of(found) == [
        ["new.py:build", "renamed", "name from old.py:build to new.py:build"]
    ]


def test_three_runs_on_a_phone(tmp_path, monkeypatch, visit):
    monkeypatch.setattr(drawing, "FORMATS", ("svg",))
    names = ["first", "second", "third"]
    for number, name in enumerate(names, 1):
        stored_run(
            tmp_path / name,
            lambda c, n=number: made_up(c, macs=n * c.pixels * (1000 + ord(c.model[-1]))),
            models=[f"timm:{letter}" for letter in "abcde"],
            resolutions=[224, 448],
        )
    compare.write(compare.compare([tmp_path / name for name in names]), tmp_path / "out")
    page = visit(tmp_path / "out/compare.html", width=360)
    assert (
        smallest_text(page) >= 11 and page.evaluate("document.documentElement.scrollWidth") <= 360
    )
    for chart in ("macs", "latency"):
        titles = page.locator(f"[data-chart={chart}] .panel > p").all_inner_texts()
        assert [name in title for name, title in zip(names, titles, strict=True)] == [True] * 3
    assert "MACs / first" in page.locator("#results th").all_text_contents()
    page.evaluate("document.getElementById('results').parentNode.scrollLeft = 5000")
    cells = filtered(page, "timm:c 448").locator("#results tr:visible td:first-child")
    for cell, name in zip(cells.all(), names, strict=True):
        assert cell.get_attribute("data-case") == f"448x448, {name}"
        assert cell.evaluate("cell => getComputedStyle(cell, '::after').content") != "none"
        assert cell.bounding_box()["x"] >= 0
    assert len(marks(filtered(page, "third"), "latency")) == 10


def test_a_model_with_no_case_in_common_is_neither_added_nor_removed(tmp_path):
    stored_run(tmp_path / "a", models=["deit_tiny"], mode="train")
    stored_run(tmp_path / "b", models=["deit_tiny"])
    found = compare.compare([tmp_path / "a", tmp_path / "b"])
    assert [row[1] for row in models_of(found)] == ["cases removed", "cases added"]
    assert found.summary[0] == "No case is in both runs."
