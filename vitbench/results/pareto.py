"""Which cases no other beats on two columns at once: the Pareto front."""

from collections.abc import Sequence

from vitbench.results.columns import Column
from vitbench.results.published import accuracy
from vitbench.results.rivals import Difference, rivals
from vitbench.results.row import Row


def main_cost(rows: Sequence[Row]) -> str:
    """Choose what a score is set against: a time if most models have one, and otherwise MACs."""
    models = {row.name for row in rows}
    for metric in ("latency", "throughput"):
        if 2 * len({row.name for row in rows if metric in row.figures}) > len(models):
            return metric
    return "macs"


def pretraining(row: Row, *columns: Column) -> str | None:
    """Return the data behind a published top-1, if one is shown and it is more than ImageNet-1k."""
    if not any(column.source == "published" for column in columns):
        return None
    published = accuracy.of(row.ran)
    if published is None or published.pretraining == "in1k":
        return None
    return accuracy.PRETRAINING[published.pretraining]


def _beats(first: Row, second: Row, x: Column, y: Column) -> bool:
    if (on_y := y.lead(first, second)) not in (0, 1):
        return False
    return {on_y, x.lead(first, second)} in ({1}, {0, 1})


def of(rows: Sequence[Row], x: Column, y: Column) -> list[list[Row]]:
    """Return a front for each device and method, in the order of x.

    A lead within noise removes no case from it.
    """
    if None in (x.higher_is_better, y.higher_is_better):
        return []
    usable = [
        row for row in rows if x.decides(row) and y.decides(row) and not pretraining(row, x, y)
    ]
    across: list[Difference] = ["sizes", "batches", "settings"]
    if not (x.needs_a_device or y.needs_a_device):
        across.append("devices")
    fronts = []
    for group in rivals(usable, x.name, y.name, across=across):
        front: list[Row] = []
        for row in group:
            if not any(_beats(member, row, x, y) for member in front):
                front = [member for member in front if not _beats(row, member, x, y)] + [row]
        fronts.append(sorted(front, key=lambda row: x.shown(row) or 0))
    return fronts


def steps(front: Sequence[Row], x: Column, y: Column) -> list[Row]:
    """Return the cases that a front's line passes through. The rest are behind it within noise."""

    def merit(row: Row, column: Column) -> float:
        return (column.shown(row) or 0) * (1 if column.higher_is_better else -1)

    on_the_line: list[Row] = []
    for row in sorted(front, key=lambda row: (-merit(row, x), -merit(row, y))):
        last = on_the_line[-1] if on_the_line else row
        if merit(row, y) > merit(last, y) or all(merit(row, c) == merit(last, c) for c in (x, y)):
            on_the_line.append(row)
    return on_the_line
