"""The report of a folder that `tune` made, which opens with the answer."""

from pathlib import Path

from vitbench.report import pages
from vitbench.report.page import Page, Section
from vitbench.report.pages import Report
from vitbench.report.tables import Cell
from vitbench.results import reading
from vitbench.store import Run
from vitbench.tune import answer_words, race_plot


def _top(report: Report, title: str) -> Page:
    tuned, records = report.run.tuned, reading.every_row(report.run)
    assert tuned
    sections = [
        Section("Why each other candidate lost", table=answer_words.losers(tuned, records)),
        Section(
            "To run it without vitbench: ship/run.py",
            "to-run-it-without-vitbench",
            code=tuned.shipment.code,
        ),
    ]
    answer = list(map(Cell, answer_words.answer(tuned, records)))
    lead = race_plot.chart(tuned, records)
    return Page(title, answer, sections, notices=answer_words.notices(tuned), lead=lead)


def write(run: Run, scores_file: Path | None = None) -> Report:
    """Write the report of a tuning beside its records."""
    return pages.write(run, scores_file, _top)
