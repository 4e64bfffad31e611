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


def is_called_for(rows: Sequence[Row]) -> bool:
    """Tell whether a row for each case would be long, and a row for each model much shorter."""
    titles, sizes = {row.title for row in rows}, {row.ran.size for row in rows}
    fills_a_grid = len(rows) >= 2 * len(titles) and 2 * len(rows) >= len(titles) * len(sizes)
    are_distinct = len({(row.title, row.ran.size) for row in rows}) == len(rows)
    return len(rows) > _MOST_CASES_IN_FULL and fills_a_grid and are_distinct


def _main_columns(rows: Sequence[Row]) -> list[Column]:
    """Choose MACs, the first timing or else the first other cost, and any score."""
    usual = [column for column in columns.usual(rows) if column.name != "params"]
    costs = [column for column in usual if column.name != "macs" and not column.is_merit]
    timed = [column for column in costs if column.name in metrics.TIMED]
    if any(row.case.batch_size == "max" for row in rows):  # so latencies are unlike
        timed.reverse()
    first = (timed or costs)[:1]
    return [c for c in usual if c.name == "macs" or c in first or c.is_merit]


def _cell(row: Row, column: Column) -> Cell:
    if (value := column.shown(row)) is None:
        return Cell()
    if column.name not in metrics.TIMED:
        return cells.column_cell(row, column)
    prefix = ESTIMATE if column.is_estimate else ""
    return Cell(prefix + units.number(value) + row.dagger(column.name), value)


def _precision(rows: Sequence[Row], metric: str) -> list[str]:
    timed = [row for row in rows if row.decides(metric)]
    ranked = (ranking.best_first(rivals, metric) for rivals in rivals(timed))
    ratios = [
        ranking.ratio(row, same_precision[0], metric)
        for same_precision in ranked
        for row in same_precision[1:]
    ]
    if not timed:
        return []
    margin = statistics.median(row.figures[metric].log_margin for row in timed)
    text = f"Typical 95% intervals: a factor of {math.exp(margin):.2f} for a time"
    if ratios:
        text += f", ±{statistics.median(ratio.half_width for ratio in ratios):.0%} for a ratio"
    return [f"{text}."]


def tables(rows: Sequence[Row]) -> list[Table]:
    """Return a table for each main figure. The last has the notes of all."""
    shown = _main_columns(rows)
    names = [column.name for column in shown]
    notes = [
        f"Settings: {shared_settings(rows)}.",
        *(text for name in names if name in metrics.TIMED for text in _precision(rows, name)),
        *columns.provenance(shown, rows),
        *mark_notes(rows, *names),
        *plain_notes(rows),
    ]
    by_size = BySize(lambda c: str(c.height) if c.height == c.width else c.size_text, Cell())
    made = [
        cases.table(
            rows,
            [Field(column.heading, lambda row: Cell(row.title))],
            [Field("", partial(_cell, column=column), "every")],
            by_size,
        )
        for column in shown
    ]
    return [*made[:-1], *(replace(last, notes=notes) for last in made[-1:])]
