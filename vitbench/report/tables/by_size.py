"""A run of many sizes on one screen: models down, and sizes across."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from vitbench.report.notes import mark_notes, plain_notes
from vitbench.report.tables import ESTIMATE, Cell, Table, cases, cells
from vitbench.report.tables.cases import BySize, Field
from vitbench.results import columns, ranking, units
from vitbench.results.columns import Column
from vitbench.results.rivals import rivals
from vitbench.results.row import Row
from vitbench.results.variants import shared_settings
from vitbench.schema import metrics

_MOST_CASES_IN_FULL = 12


def is_called_for(entries: Sequence[Row]) -> bool:
    """Whether a row for each case would be long, and a row for each model much shorter."""
    rows, sizes = {entry.title for entry in entries}, {entry.ran.size for entry in entries}
    fills_a_grid = len(entries) >= 2 * len(rows) and 2 * len(entries) >= len(rows) * len(sizes)
    are_distinct = len({(entry.title, entry.ran.size) for entry in entries}) == len(entries)
    return len(entries) > _MOST_CASES_IN_FULL and fills_a_grid and are_distinct


def _main_columns(entries: Sequence[Row]) -> list[Column]:
    """MACs, the first timing or else the first other cost, and any score."""
    usual = [column for column in columns.usual(entries) if column.name != "params"]
    costs = [column for column in usual if column.name != "macs" and not column.is_merit]
    timed = [column for column in costs if column.name in metrics.TIMED]
    if any(entry.case.batch_size == "max" for entry in entries):  # so latencies are unlike
        timed.reverse()
    first = (timed or costs)[:1]
    return [c for c in usual if c.name == "macs" or c in first or c.is_merit]


def _cell(entry: Row, column: Column) -> Cell:
    if (value := column.shown(entry)) is None:
        return Cell()
    if column.name not in metrics.TIMED:
        return cells.column_cell(entry, column)
    prefix = ESTIMATE if column.is_estimate else ""
    return Cell(prefix + units.number(value) + entry.dagger(column.name), value)


def _precision(entries: Sequence[Row], metric: str) -> list[str]:
    timed = [entry for entry in entries if entry.decides(metric)]
    ranked = (ranking.best_first(rivals, metric) for rivals in rivals(timed))
    ratios = [ranking.ratio(entry, own[0], metric) for own in ranked for entry in own[1:]]
    if not timed:
        return []
    margin = statistics.median(entry.figures[metric].log_margin for entry in timed)
    text = f"Typical 95% intervals: a factor of {math.exp(margin):.2f} for a time"
    if ratios:
        text += f", ±{statistics.median(ratio.half_width for ratio in ratios):.0%} for a ratio"
    return [f"{text}."]


def tables(entries: Sequence[Row]) -> list[Table]:
    """Return a table for each main figure. The last has the notes of all."""
    shown = _main_columns(entries)
    names = [column.name for column in shown]
    notes = [
        f"Settings: {shared_settings(entries)}.",
        *(text for name in names if name in metrics.TIMED for text in _precision(entries, name)),
        *columns.provenance(shown, entries),
        *mark_notes(entries, *names),
        *plain_notes(entries),
    ]
    by_size = BySize(lambda c: str(c.height) if c.height == c.width else c.size_text, Cell())
    made = [
        cases.table(
            entries,
            [Field(column.heading, lambda entry: Cell(entry.title))],
            [Field("", partial(_cell, column=column), "every")],
            by_size,
        )
        for column in shown
    ]
    return [*made[:-1], *(replace(last, notes=notes) for last in made[-1:])]
