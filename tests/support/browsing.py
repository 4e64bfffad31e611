"""Pages in a real browser."""

import os
import shutil

import pytest

DRAWN = "body[aria-busy=false]"
chromium_only = pytest.mark.skipif(
    "TEST_FIREFOX" in os.environ,
    reason="Playwright cannot make a stock Firefox go back, print, turn dark or stop scripts",
)


@pytest.fixture(scope="module")
def browser():
    """Chromium, or the Firefox whose path is in TEST_FIREFOX. Firefox ESR needs Playwright 1.58."""
    from playwright.sync_api import sync_playwright

    firefox, chromium = os.environ.get("TEST_FIREFOX"), shutil.which("chromium")
    if not (firefox or chromium):
        pytest.skip("not installed: chromium")
    with sync_playwright() as playwright:
        if firefox:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        else:
            yield playwright.chromium.launch(executable_path=chromium, env=dict(os.environ))


@pytest.fixture
def visit(browser):
    """Opens a file. It may log nothing, raise nothing and fetch nothing."""
    pages, problems = [], []

    def opened(file, view="", width=1280, scripts=True):
        address = file.as_uri()
        page = browser.new_page(
            viewport={"width": width, "height": 800}, java_script_enabled=scripts
        )
        pages.append(page)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.on("request", lambda r: r.url.startswith(("data:", address)) or problems.append(r.url))
        page.goto(address + view)
        return drawn(page) if scripts else page

    yield opened
    for page in pages:
        page.close()
    assert problems == []


def drawn(page):
    page.wait_for_function("sought => document.querySelector(sought)", arg=DRAWN)
    return page


def filtered(page, typed):
    page.fill("#filter", typed)
    return drawn(page)


def column(page, number):
    """Of the rows that are shown, without their small print."""
    cells = page.locator(f"#results tbody tr:visible td:nth-child({number})")
    return cells.evaluate_all("cells => cells.map(cell => cell.firstChild?.textContent ?? '')")


def marks(page, chart):
    """What a screen reader is told of each mark of a chart."""
    found = page.locator(f"[data-chart={chart}] .dots path")
    return found.evaluate_all("paths => paths.map(path => path.getAttribute('aria-label'))")


def smallest_text(page):
    """The height in pixels of the smallest words in any chart."""
    return page.evaluate(
        """() => Math.min(...[...document.querySelectorAll(".marks text")]
            .map(text => text.getBoundingClientRect()).filter(box => box.width)
            .map(box => box.height))"""
    )
