"""What a reader does in a page, and what must follow from it."""

import shutil
from dataclasses import replace

import pytest
from browsing import chromium_only, column, drawn, filtered
from helpers import answers, made_up, stored_run
from papers import needs, text_of

from vitbench import store
from vitbench.report import compare, opening, pages
from vitbench.report.plots import comparisons, drawing
from vitbench.results import scores
from vitbench.schema.record import Record

#: GMACs at 224 px, top-1 and group.
MODELS = {
    "timm:resnet50": (4, 80, "ResNet"),
    "timm:resnet50d": (4.5, 79, "ResNet"),
    "timm:seresnet50": (5, 78, "ResNet"),
    "swin_tiny": (6, 82, "Ours"),
    "deit_tiny": (1, 72, "Ours"),
}
REASON = "It would take far longer than the suite allows, so it keeps its counts and was not run."


def costed(case):
    if case.model == "swin_tiny" and case.height == 448:
        return made_up(case, status="skipped", reason=REASON)
    return made_up(case, macs=int(MODELS[case.model][0] * 1e9 * case.pixels / 224**2))


@pytest.fixture(scope="module", autouse=True)
def only_the_pictures_that_a_page_holds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "FORMATS", ("svg",))
        yield


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    models = [{"name": n, "scores": {"top1": s}, "group": g} for n, (_, s, g) in MODELS.items()]
    value = {"kind": "value", "resolution": 96, "equals": 1e9, "expect": "any"}
    claims = [value | {"id": f"of {name}", "model": name} for name in ("swin_tiny", "deit_tiny")]
    keys = {"models": models, "resolutions": [224, 448], "claims": claims}
    run = stored_run(tmp_path_factory.mktemp("run"), costed, **keys)
    return pages.write(run).run.folder / "report.html"


def test_what_is_in_view_stays_there_while_the_filter_is_typed(visit, file):
    page = visit(file)
    page.evaluate("scrollBy(0, results.getBoundingClientRect().top - 120)")
    page.locator("#filter").evaluate("input => input.focus({preventScroll: true})")
    for key in [*"deit zz", *["Backspace"] * 7]:
        page.keyboard.press(key)
        assert drawn(page).locator("#results").bounding_box()["y"] == pytest.approx(120, abs=2), key


def test_the_filter_finds_one_model_alone_or_several_and_says_why_none(visit, file):
    page = visit(file)
    assert len(set(column(filtered(page, "resnet50"), 1))) == 3
    page.click("#exactly")
    assert set(column(page, 1)) == {"timm:resnet50"} and page.locator("#exactly").is_hidden()
    assert set(column(filtered(page, "swin, deit"), 1)) == {"swin_tiny", "deit_tiny"}
    assert column(filtered(page, "deit, 448"), 2) == ["448x448"]
    assert "between alternatives" in filtered(page, "swin deit").inner_text("#shown")


def test_every_table_follows_the_filter_and_says_what_it_leaves_out(visit, file):
    page = filtered(visit(file), "deit")
    shown = page.locator("td:visible, summary:visible").all_inner_texts()
    assert "of deit_tiny" in shown and not [text for text in shown if "swin" in text]
    for section, left_out in {"verdicts": "1 of 2", "missing": "1 of 1"}.items():
        assert left_out in page.inner_text(f"#{section} + .scroll + .left-out")


def test_hiding_a_group_takes_all_its_rows_and_any_front_that_it_is_on(visit, file):
    page, chart = visit(file), "[data-chart=score_1_by_cost]"
    assert page.locator(f"{chart} .fronts path").count() == 1
    page.click(f"{chart} button:has-text('Ours')")
    assert set(column(drawn(page), 1)) == {name for name in MODELS if "resnet" in name}
    assert page.locator(f"{chart} .fronts path").count() == 0
    assert "Pareto" not in page.inner_text(f"{chart} .legend")


def test_a_reason_fits_a_phone_beside_the_first_column(visit, file):
    page = visit(file, width=360)
    row = page.locator("#results tr", has_text="far longer")
    room = page.locator(".scroll:has(#results)").bounding_box()["width"]
    room -= row.locator("td").first.bounding_box()["width"]
    reasons = row.locator("td", has_text="far longer").all()
    assert reasons and all(cell.bounding_box()["width"] <= room for cell in reasons)


def test_the_opening_counts_the_cases_that_the_charts_front_passes_through(tmp_path):
    right = {"a": 80, "b": 79, "c": 78, "d": 82, "e": 81}

    def make(case):
        order, score = "abcde".index(case.label), right[case.label]
        scored = answers("1" * score + "0" * (100 - score))
        return made_up(case, ms=10 + order / 10, spread=0.2, accuracy=scored)

    models = [{"name": "deit_tiny", "label": label} for label in right]
    rows = scores.of(stored_run(tmp_path, make, models=models, dataset="x")).rows
    (chart,) = (c for c in comparisons.of_rows(rows) if c.name == "measured_top1_by_cost")
    assert len({height for _, height in chart.panels[0].fronts[0]}) == 2
    said = " ".join(cell.text for cell in opening.sentences(rows, []))
    assert "beats a and d on both at once. Within noise of the front: 3 more cases." in said


def compared(tmp_path, *runs):
    compare.write(compare.compare([run.folder for run in runs]), tmp_path / "out")
    return tmp_path / "out/compare.html"


def test_a_comparison_opens_with_renames_new_cases_and_new_failures(visit, tmp_path):
    def make(case):
        return made_up(case, **{"status": "error", "reason": "No."} if case.height == 448 else {})

    keys = {"metrics": "macs", "models": {"name": "deit_tiny", "label": "Old"}}
    before = stored_run(tmp_path / "a", make, **keys)
    keys["models"]["label"] = "New"
    after = stored_run(tmp_path / "b", make, resolutions=[224, 448], **keys)
    page = visit(compared(tmp_path, before, after))
    said = page.inner_text("#answer")
    assert all(part in said for part in ("New (was called Old)", "Cases added", "New, and failed"))
    assert (
        column(filtered(page, "new 224"), 1)
        == column(filtered(page, "old 224"), 1)
        == ["Old", "New"]
    )


@pytest.mark.parametrize("order", [1, -1])
def test_what_an_unfinished_run_has_not_reached_is_neither_removed_nor_added(tmp_path, order):
    whole = stored_run(tmp_path / "a", models=["deit_tiny", "swin_tiny"])
    lines = (shutil.copytree(whole.folder, tmp_path / "b") / store.RECORDS_FILE).read_text()
    (tmp_path / "b" / store.RECORDS_FILE).write_text(lines.splitlines()[0])
    said = " ".join(compare.compare([whole.folder, tmp_path / "b"][::order]).summary)
    assert "has not reached: swin_tiny" in said and "removed" not in said and "added" not in said


@chromium_only
@needs("pdftotext")
def test_a_printed_panel_keeps_its_title(visit, tmp_path):
    keys = {"models": ["deit_*", "swin_tiny"], "resolutions": [224, 448]}
    first = stored_run(tmp_path / "first", **keys)
    runs = [
        replace(first, folder=shutil.copytree(first.folder, tmp_path / f"run-{n}")) for n in "abc"
    ]
    page = visit(compared(tmp_path, *runs))
    assert page.locator(".panel > p", has_text="run-c").count()
    page.emulate_media(media="print")
    above, title = page.locator(".panel").first.bounding_box(), page.locator(".panel > p").nth(1)
    assert title.bounding_box()["y"] - above["y"] - above["height"] > 12
    for height in (150, 210, 279, 297):
        page.pdf(path=tmp_path / "page.pdf", width="210mm", height=f"{height}mm")
        sheets = text_of("pdftotext", "-layout", tmp_path / "page.pdf", "-").split("\f")
        ends = [sheet.strip().splitlines()[-1].strip() for sheet in sheets if sheet.strip()]
        assert not {"run-a", "run-b", "run-c"} & {*ends}


def test_a_report_points_out_a_newcomers_likely_slips(tmp_path):
    def make(case):
        failed = Record(case=case, status="error", reason="Shapes differ.")
        return made_up(case) if case.height == 224 else failed

    keys = {"models": "net.py:build", "resolutions": [128, 224], "metrics": "macs", "dataset": "x"}
    said = " ".join(pages.write(stored_run(tmp_path, make, **keys)).notices)
    assert "add `accuracy` to `metrics`" in said and "a parameter `resolution`" in said
