"""The page and the plot of a history whose steps are close together."""

import itertools

import pytest
from browsing import marks, smallest_text
from helpers import AWKWARD, made_up, suite_of

from vitbench.check import history_pages, history_plot
from vitbench.check.checkout import Commit
from vitbench.check.history import CaseHistory, History, exact_steps
from vitbench.report.plots import drawing, style
from vitbench.results.row import Row
from vitbench.store import folders
from vitbench.suite.check_keys import Check

STEPS = range(20, 26)


@pytest.fixture(scope="module")
def history():
    (case,) = suite_of(models="deit_tiny").plan.cases
    macs = [10**6 * (10 + sum(place >= step for step in STEPS)) for place in range(60)]
    records = [Row.of(made_up(case, macs=each, memory=None)) for each in macs]
    commits = [Commit(f"c{place:02}".ljust(40, "f"), AWKWARD) for place in range(60)]
    return History(commits, [CaseHistory("net", records, list(exact_steps(records, Check())))])


def test_each_commit_that_stepped_can_be_read_in_the_plot(history):
    chart = history_plot.chart(history, history.courses[0], "history")
    figure, _, notices = drawing.draw(chart)
    texts = [*figure.texts, *(text for axes in figure.axes for text in axes.texts)]
    with style.drawing():
        boxes = [text.get_window_extent() for text in texts]
    assert not notices and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(any(f"c{step}ffff +" in text.get_text() for text in texts) for step in STEPS)
    table = history_pages.table(history, history.courses[0])
    assert (
        [panel.y.title for panel in chart.panels]
        == table.header[2:4]
        == ["Parameters (M)", "MACs (M)"]
    )


def test_the_page_opens_with_the_steps_and_a_mark_names_its_commit(history, tmp_path, visit):
    with folders.replacing(tmp_path, "history") as earlier:
        (earlier / "history-2.png").touch()
    page = visit(history_pages.write(history, tmp_path), width=390)
    assert not (tmp_path / "history-2.png").exists()
    assert page.inner_text("h1").startswith("6 steps in 59 commits")
    assert page.locator("#answer li").first.inner_text().startswith(f"c20fffffff ({AWKWARD})")
    assert f"c21ffff {AWKWARD}. MACs (M): 12.0" in marks(page, "history")[81]
    assert smallest_text(page) >= 11 and page.locator("b").count() == 0
