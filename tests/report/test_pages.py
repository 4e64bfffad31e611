"""The report as a reader meets it: its opening, in a browser, and on paper."""

import re
import sys

import pytest
from browsing import chromium_only, column, drawn, filtered, marks, smallest_text
from helpers import AWKWARD, made_up, stored_run
from papers import needs, paper_run, text_of

from vitbench import store
from vitbench.report import finding_words, missing, opening, pages
from vitbench.report.plots import comparisons, drawing, live
from vitbench.results import reading, scores
from vitbench.store import folders

LABELS = [AWKWARD, "net_224", *(f"Row{i}" for i in range(10))]
SIZES = [224, 256, 448, 896]


def eventful(case):
    if case.height == 896 and case.label.startswith("Row"):
        return made_up(case, status="skipped", reason=f"It takes {case.label[3:]} s. See `timing`.")
    return made_up(case, macs=case.pixels * 1000 * (5 if case.height == 256 else 4), ms=132)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    linear = {"kind": "scaling", "model": "net_224", "degree": 1}
    claims = [linear | {"id": "<u>a/b", "expect": "refuted"}, linear | {"id": "hoped for"}]
    models = [
        {"name": "swin_tiny" if i == 1 else "deit_tiny", "label": label}
        for i, label in enumerate(LABELS)
    ]
    for model in models:
        model["scores"] = {f"score{i}": 10 + i for i in range(8)} if model is models[0] else None
    folder = tmp_path_factory.mktemp("run")
    run = stored_run(
        folder, eventful, name=AWKWARD, models=models, resolutions=SIZES, claims=claims
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "FORMATS", ("svg",))
        return pages.write(run)


@pytest.fixture
def page(visit, report):
    return visit(report.run.folder / "report.html")


def test_it_opens_with_the_surprise_and_sums_up_what_is_missing(report):
    first, tally, *_, lacking = opening.sentences(report.rows, report.claims)
    assert (first.look, first.link) == ("alarm", "claim-2") and "MACs of net_224" in first.text
    assert "2 are refuted" in tally.text and "10 skipped" in lacking.text
    assert "25.0% more at 256x256 than at 224x224" in report.claims[0].reason
    assert report.claims[0].points.header == ["Model", "Size", "Pixels", "MACs"]
    ((what, where, _),) = missing.table(report.causes).body
    assert what.text == "Skipped (10 cases)" and where.text.endswith("Row9 at 896x896")


def test_scores_lead_the_answer(tmp_path):
    found = scores.of(paper_run(tmp_path)).rows
    assert "beats Net-T, Net-S and Net-B" in opening.sentences(found, [])[0].text
    assert opening.chart(comparisons.of_rows(found), found).name == "score_1_by_cost"


def test_every_tie_is_named_and_counts_alone_say_nothing_of_speed(tmp_path):
    def counted(case):
        return made_up(case).model_copy(update={"latency": None, "throughput": None})

    run = stored_run(tmp_path, counted, models=[f"timm:{name}" for name in "abcdefg"])
    ((heading, (sentence,)),) = finding_words.in_words(reading.of_run(run)).items()
    assert heading == "Cheapest" and sentence.count("timm:f and timm:g are tied") == 2
    assert "least memory" in sentence and "counted exactly" in sentence


def test_a_figure_that_only_a_claim_needed_explains_the_blanks_beside_it(tmp_path):
    claim = {"id": "c", "kind": "value", "model": "timm:a", "metric": "latency", "equals": 1}
    run = stored_run(tmp_path, models=["timm:a", "timm:b"], metrics="macs", claims=claim)
    assert reading.of_run(run)[1].why_empty("latency") == "not asked"
    ((what, where, _),) = missing.table(missing.causes(run.records)).body
    assert (what.text, where.text) == ("Not asked for latency (1 case)", "timm:b at 224x224")


def test_text_stays_text_and_a_verdict_leads_to_its_evidence(page):
    assert page.inner_text("h1") == column(page, 1)[0] == AWKWARD
    assert page.locator("b, i, u").count() == 0 and "`" not in page.inner_text("body")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.get_by_role("link", name="<u>a/b").click()
    page.wait_for_selector("#claim-1[open] table")


@chromium_only
def test_sorting_and_a_filter_that_survives_going_back(page):
    for _ in ("ascending", "descending"):
        page.get_by_role("button", name="Peak memory").click()
        assert column(page, 5)[-11] != "skipped" and column(page, 5)[-10:] == ["skipped"] * 10
    for typed in ("448 px", "224"):
        page.fill("#filter", typed)
        assert column(page, 2) == [f"{typed[:3]}x{typed[:3]}"] * len(LABELS)
    page.fill("#filter", "swin_tiny 448")
    page.goto("about:blank")
    page.go_back()
    drawn(page)
    assert (column(page, 1), page.input_value("#filter")) == (["net_224"], "swin_tiny 448")


@chromium_only
def test_names_stay_in_view_at_every_width_and_dark_is_dark(page):
    for width in (320, 390, 768, 1440):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("document.getElementById('results').parentNode.scrollLeft = 5000")
        name, last = (
            page.locator(f"#results td:{end}-child").first.bounding_box()
            for end in ("first", "last")
        )
        assert name["x"] >= 0 and name["x"] + name["width"] <= last["x"] < width
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.emulate_media(color_scheme="dark")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 60


@needs("pdftotext")
@chromium_only
def test_a_print_has_every_row_and_column_and_the_evidence(page, tmp_path):
    script = (
        "rows => rows.map(row => [...row.cells].slice(1).map(cell => cell.textContent).join(''))"
    )
    rows = page.locator("#results tbody tr").evaluate_all(script)
    assert (len(rows), page.locator("#results th").count()) == (48, 16)
    margin = dict.fromkeys(("left", "right", "top", "bottom"), "1cm")
    page.pdf(path=tmp_path / "report.pdf", format="A4", margin=margin)
    printed = "".join(text_of("pdftotext", "-raw", tmp_path / "report.pdf", "-").split())
    for row in set(rows):
        assert printed.count("".join(row.split())) == rows.count(row), row
    assert printed.count("ModelSizeParameters") >= 2  # the header is on each page
    assert printed.count("net_224896x896802,816") == 2


def test_a_mark_tells_its_case_value_and_interval_to_the_pointer_and_the_keyboard(page):
    chart = page.locator("[data-chart=latency]")
    mark = chart.locator(".dots path").first
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    told = chart.locator(".tip").inner_text().splitlines()
    assert told[0] == f"{AWKWARD}, at 224x224"
    assert re.fullmatch(r"Latency \(ms\): 132 \(95% interval 13\d to 13\d\)", told[1])
    page.mouse.move(0, 0)
    assert not chart.locator(".tip").is_visible()
    page.focus("#filter")
    while not page.evaluate("document.activeElement.matches('[data-chart=latency] .marks')"):
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    assert chart.locator(".tip").inner_text().startswith(f"{AWKWARD}, at 256x256")
    page.keyboard.press("End")
    assert chart.locator(".tip").inner_text().startswith("Row9, at 448x448")
    assert page.locator("b, i, u").count() == 0


def test_the_filter_acts_on_charts_and_tables_and_can_be_linked_to(page, visit, report):
    def shown(page):
        plotted = [
            {m.partition(", at ")[0] for m in marks(page, name)} for name in ("macs", "memory")
        ]
        assert plotted[0] == plotted[1] == set(column(page, 1))
        return plotted[0]

    assert shown(filtered(page, "ROW-1 or net 224")) == {"Row1", "net_224"}
    assert shown(filtered(page, "")) == set(LABELS)
    filtered(page, "swin or r&d")
    assert shown(page) == {AWKWARD, "net_224"}
    linked = visit(report.run.folder / "report.html", "?" + page.url.partition("?")[2])
    assert shown(linked) == {AWKWARD, "net_224"} and linked.input_value("#filter") == "swin or r&d"
    linked.get_by_role("button", name="Show all").click()
    assert shown(drawn(linked)) == set(LABELS) and "?" not in linked.url
    assert "No case of this chart" in filtered(page, "nothing").inner_text("[data-chart=macs]")


def test_a_skipped_case_has_its_own_reason_beside_its_first_empty_figure(page, report):
    cells = filtered(page, "row7 896").locator("#results tr:visible td.gap").all_inner_texts()
    assert cells[0] == "skipped\nIt takes 7 s. See timing." and cells[1] == "skipped"
    assert "skipped: It takes 7 s." in (report.run.folder / "report.md").read_text()


def test_contents_lead_to_every_section(page):
    links = page.locator("nav a").evaluate_all("links => links.map(a => [a.hash, a.textContent])")
    assert [title for _, title in links] == page.locator("body > h2").all_inner_texts()
    assert all(page.inner_text(anchor) == title for anchor, title in links)


@chromium_only
def test_on_a_phone_charts_are_readable_with_scripts_and_without(visit, report):
    file = report.run.folder / "report.html"
    assert smallest_text(visit(file, width=360)) >= 11
    still = visit(file, width=360, scripts=False)
    assert still.locator("#filter").is_hidden() and len(column(still, 1)) == 48
    for picture in still.locator("img:visible").all():
        inches = float(picture.get_attribute("style").partition(":")[2])
        assert picture.bounding_box()["width"] >= 76 * inches
    assert still.locator("img:visible").count() > 3
    assert still.locator("html").bounding_box()["width"] <= 360


def test_without_the_charting_package_the_report_has_pictures_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "FORMATS", ("svg",))
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    monkeypatch.setattr(live, "library", live.library.__wrapped__)
    pages.write(stored_run(tmp_path, models="deit_tiny"))
    written = (tmp_path / "report.html").read_text()
    assert "pip install vl-convert-python" in written and "<img" in written
    assert "vegaEmbed" not in written


def test_a_folder_keeps_no_plot_of_an_earlier_report_and_keeps_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "FORMATS", ("svg", "pdf"))
    run = stored_run(tmp_path, lambda case: made_up(case, latency=None), models="deit_tiny")
    with folders.replacing(tmp_path, folders.REPORT) as earlier:
        (earlier / "plots").mkdir()
        for name in ("latency.svg", "latency.pdf", "claim_07_old.svg"):
            (earlier / "plots" / name).touch()
    (tmp_path / "plots/mine.pdf").touch()
    pages.write(run)
    left = {file.stem for file in (tmp_path / "plots").iterdir()}
    assert left == {"macs", "macs_by_kind", "memory", "throughput", "mine"}


@pytest.mark.parametrize("torn", [0, 40])
def test_a_run_that_was_cut_short_says_so_before_its_answer(tmp_path, monkeypatch, visit, torn):
    monkeypatch.setattr(drawing, "FORMATS", ("svg",))
    stored_run(tmp_path, models=["timm:a", "timm:b", "timm:c"])
    first, second, _ = (tmp_path / "records.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "records.jsonl").write_bytes(first + second[:torn])
    pages.write(store.read(tmp_path))
    said = visit(tmp_path / "report.html").inner_text("body")
    assert said.index("lacks 2 of its 3 cases") < said.index("timm:a at 224x224: parameters")
