"""A page, whatever it is about: what it holds, and writing it with its plots."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vitbench.report import templating
from vitbench.report.plots import drawing, live
from vitbench.report.plots.chart import Chart
from vitbench.report.tables import Cell, Table
from vitbench.report.verdicts import JudgedClaim
from vitbench.results.row import Row, RowKey

#: The anchor of the table that has every case, and that sorts.
RESULTS = "all-results"
_LEAST_FOR_CONTENTS = 4


@dataclass(frozen=True)
class Section:
    """One that holds nothing is left out."""

    title: str
    #: What links to it say. By default it comes from the title.
    anchor: str = ""
    sentences: Sequence[str] = ()
    code: str | None = None
    charts: Sequence[Chart] = ()
    table: Table | None = None
    #: Whether the table is one of figures, which sorts and scrolls, and not one of words.
    figures: bool = False
    evidence: Sequence[tuple[JudgedClaim, Chart | None]] = ()

    def __bool__(self) -> bool:
        rows = self.table.body if self.table else ()
        return any((self.sentences, self.code, self.charts, rows, self.evidence))


@dataclass(frozen=True)
class Page:
    title: str
    answer: Sequence[Cell]
    sections: Sequence[Section]
    description: str | None = None
    #: That data are missing. A reader meets these before the answer.
    warnings: Sequence[str] = ()
    notices: Sequence[str] = ()
    lead: Chart | None = None
    #: What the filter and the legends choose among.
    cases: Sequence[Row] = ()
    #: The name that a case has in another run, by which the filter finds it too.
    also_called: Mapping[RowKey, str] = field(default_factory=dict)

    def charts(self) -> Iterator[Chart]:
        yield from filter(None, [self.lead])
        for section in self.sections:
            yield from section.charts
            yield from (chart for _, chart in section.evidence if chart)


class _Cases:
    """Numbers for a page's cases, by which a row and a mark are known to be about the same one."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._numbers = {row.key: [number] for number, row in enumerate(rows)}
        self._counted: dict[object, list[int]] = {}
        for number, row in enumerate(rows):
            if row.case.kind != "probe":
                self._counted.setdefault(self._count(row), []).append(number)

    @staticmethod
    def _count(row: Row) -> object:
        return row.name, row.ran.size, row.key.run, row.figures.get("macs")

    def of(self, row: Row) -> list[int]:
        return self._numbers.get(row.key, [])

    def sharing_counts_with(self, row: Row) -> list[int]:
        return self._counted.get(self._count(row), [])

    def of_row(self, rows: Sequence[Row]) -> str:
        return " ".join(str(number) for row in rows for number in self.of(row))


def _searchable(row: Row, other_name: str | None) -> dict[str, Any]:
    """Return a row's words for the filter, which finds a part of any name and the whole of any tag."""
    names = [row.name, other_name, row.case.model, row.group, row.settings.get("run")]
    settings = [word for axis, word in row.settings.items() if axis != "hardware"]
    tags = [row.ran.size_text, *map(str, row.ran.size), row.ran.runtime, *settings]
    rest = [row.variant, row.outcome if row.status != "ok" else None]
    # A legend's key stands for all that it names, though its chart may show only some.
    keys = [name for name in (row.name, row.group) if name]
    return {
        "isListed": row.case.kind != "probe",
        "keys": keys + [f"{name}, {row.variant}" for name in keys if row.variant],
        "names": list(dict.fromkeys(filter(None, [*names, *rest]))),
        "tags": list(dict.fromkeys(filter(None, tags))),
    }


def _anchored(sections: Sequence[Section]) -> dict[str, Section]:
    by_anchor: dict[str, Section] = {}
    for section in filter(None, sections):
        anchor = section.anchor or "-".join(re.findall("[a-z0-9]+", section.title.lower())[:6])
        by_anchor[f"{anchor}-{len(by_anchor)}" if anchor in by_anchor or not anchor else anchor] = (
            section
        )
    return by_anchor


def write(page: Page, file: Path, plots: Path) -> None:
    """Write a page to `file`, as .html and .md."""
    charts, cases = list(page.charts()), _Cases(page.cases)
    saved = {chart.name: drawing.save(chart, plots) for chart in charts}
    library = live.library() if charts else None
    searchable = [_searchable(row, page.also_called.get(row.key)) for row in page.cases]
    data: dict[str, Any] = {"cases": searchable, "charts": {}}
    for chart in charts if library else ():
        numbers = cases.sharing_counts_with if chart.of_counts else cases.of
        data["charts"][chart.name] = live.describe(chart, numbers)
    sections = _anchored(page.sections)
    context = {
        "page": page,
        "sections": sections,
        "has_contents": len(sections) >= _LEAST_FOR_CONTENTS,
        "saved": saved,
        "cases_of": cases.of_row,
        "data": data,
        "library": library,
        "no_library": live.NO_LIBRARY if charts and not library else None,
    }
    templating.render(file, plots, context)
