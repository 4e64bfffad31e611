"""The report as a reader meets it: its opening, in a browser, and on paper."""

import os
import re
import shutil

import pytest
from helpers import AWKWARD, made_up, stored_run
from papers import needs, paper_run, text_of

from vitbench.plots import drawing
from vitbench.render import findings, missing
from vitbench.report import opening, pages
from vitbench.results import entries, scores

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


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), env=dict(os.environ)
        )


@pytest.fixture
def page(browser, report):
    page, problems = browser.new_page(), []
    address = (report.run.folder / "report.html").as_uri()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda r: r.url.startswith(("data:", address)) or problems.append(r.url))
    page.goto(address)
    yield page
    page.close()
    assert problems == []


def column(page, number):
    return page.locator(f"#results tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_it_opens_with_the_surprise_and_sums_up_what_is_missing(report):
    first, tally, *_, lacking = opening.sentences(report.entries, report.claims)
    assert (first.look, first.link) == ("alarm", "claim-2") and "MACs of net_224" in first.text
    assert "2 are refuted" in tally.text and "10 skipped" in lacking.text
    assert "25.0% more at 256x256 than at 224x224" in report.claims[0].reason
    assert report.claims[0].points.header == ["Model", "Size", "Pixels", "MACs"]
    ((what, where, _),) = missing.table(report.causes).body
    assert what.text == "Skipped (10 cases)" and where.text.endswith("Row9 at 896x896")


def test_scores_lead_the_answer(tmp_path):
    found = scores.of(paper_run(tmp_path)).entries
    assert "beats Net-T, Base-S, Net-S and Net-B" in opening.sentences(found, [])[0].text
    drawn = [drawing.Plot(name, "") for name in ("macs", "latency", "score_1_by_cost")]
    assert opening.plot(drawn, found).name == "score_1_by_cost"


def test_every_tie_is_named_and_counts_alone_say_nothing_of_speed(tmp_path):
    def counted(case):
        return made_up(case).model_copy(update={"latency": None, "throughput": None})

    run = stored_run(tmp_path, counted, models=[f"timm:{name}" for name in "abcdefg"])
    ((heading, (sentence,)),) = findings.in_words(entries.of_run(run)).items()
    assert heading == "Cheapest" and sentence.count("timm:f and timm:g are tied") == 2
    assert "least memory" in sentence and "counted exactly" in sentence


def test_a_figure_that_only_a_claim_needed_explains_the_blanks_beside_it(tmp_path):
    claim = {"id": "c", "kind": "value", "model": "timm:a", "metric": "latency", "equals": 1}
    run = stored_run(tmp_path, models=["timm:a", "timm:b"], metrics="macs", claims=claim)
    assert entries.of_run(run)[1].why_empty("latency") == "not asked"
    ((what, where, _),) = missing.table(missing.causes(run.records)).body
    assert (what.text, where.text) == ("Not asked for latency (1 case)", "timm:b at 224x224")


@needs("chromium")
def test_text_stays_text_and_a_verdict_leads_to_its_evidence(page):
    assert page.inner_text("h1") == column(page, 1)[0] == AWKWARD
    assert page.locator("b, i, u").count() == 0 and "`" not in page.inner_text("body")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.get_by_role("link", name="<u>a/b").click()
    page.wait_for_selector("#claim-1[open] table")


@needs("chromium")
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
    assert (column(page, 1), page.input_value("#filter")) == (["net_224"], "swin_tiny 448")


@needs("chromium")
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


@needs("chromium", "pdftotext")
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
