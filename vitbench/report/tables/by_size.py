"""A run of many sizes on one screen: models down, and sizes across."""

import math
import statistics
from collections.abc import Sequence

from vitbench.report.notes import mark_notes, plain_notes
from vitbench.report.tables import ESTIMATE, Cell, Table, efficiency
from vitbench.results import columns, ranking
from vitbench.results import entries as entries_of
from vitbench.results.columns import Column
from vitbench.schema import metrics
from vitbench.schema.record import Record

_MOST_CASES_IN_FULL = 12


def is_called_for(entries: Sequence[Record]) -> bool:
    """Whether a row for each case would be long, and a row for each model much shorter."""
    rows, sizes = {entry.title for entry in entries}, {entry.ran.size for entry in entries}
    fills_a_grid = len(entries) >= 2 * len(rows) and 2 * len(entries) >= len(rows) * len(sizes)
    are_distinct = len({(entry.title, entry.ran.size) for entry in entries}) == len(entries)
    return len(entries) > _MOST_CASES_IN_FULL and fills_a_grid and are_distinct


def _main_columns(entries: Sequence[Record]) -> list[Column]:
    """MACs, the first timing or else the first other cost, and any score."""
    usual = [column for column in columns.usual(entries) if column.name != "params"]
    costs = [column for column in usual if column.name != "macs" and not column.is_merit]
    timed = [column for column in costs if column.name in metrics.TIMED]
    if any(entry.case.batch_size == "max" for entry in entries):  # so latencies are unlike
        timed.reverse()
    first = (timed or costs)[:1]
    return [c for c in usual if c.name == "macs" or c in first or c.is_merit]


def _cell(entry: Record | None, column: Column) -> Cell:
    if entry is None or (value := column.shown(entry)) is None:
        return Cell()
    if column.name not in metrics.TIMED:
        return efficiency.cell(entry, column)
    prefix = ESTIMATE if column.is_estimate else ""
    return Cell(prefix + metrics.number(value) + entry.dagger(column.name), value)


def _precision(entries: Sequence[Record], metric: str) -> list[str]:
    timed = [entry for entry in entries if entry.decides(metric)]
    ranked = (ranking.best_first(rivals, metric) for rivals in entries_of.rivals(timed))
    ratios = [ranking.ratio(entry, own[0], metric) for own in ranked for entry in own[1:]]
    if not timed:
        return []
    margin = statistics.median(entry.figures[metric].log_margin for entry in timed)
    text = f"Typical 95% intervals: a factor of {math.exp(margin):.2f} for a time"
    if ratios:
        text += f", ±{statistics.median(ratio.half_width for ratio in ratios):.0%} for a ratio"
    return [f"{text}."]


def tables(entries: Sequence[Record]) -> list[Table]:
    """Return a table for each main figure. The last has the notes of all."""
    sizes = {entry.ran.size: entry.ran for entry in sorted(entries, key=lambda e: e.ran.side)}
    headings = [str(c.height) if c.height == c.width else c.size_text for c in sizes.values()]
    rows = entries_of.grouped(entries, lambda entry: entry.title)
    shown = _main_columns(entries)
    names = [column.name for column in shown]
    notes = [
        f"Settings: {entries_of.shared_settings(entries)}.",
        *(text for name in names if name in metrics.TIMED for text in _precision(entries, name)),
        *columns.provenance(shown, entries),
        *mark_notes(entries, *names),
        *plain_notes(entries),
    ]

    def row(title: str, column: Column) -> list[Cell]:
        at_size = {entry.ran.size: entry for entry in rows[title]}
        return [Cell(title), *(_cell(at_size.get(size), column) for size in sizes)]

    return [
        Table(
            [column.heading, *headings],
            [row(title, column) for title in rows],
            notes if column is shown[-1] else (),
        )
        for column in shown
    ]
