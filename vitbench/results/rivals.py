"""Which rows may be set against one another. Every ranking, front and bold figure starts here."""

from collections.abc import Collection, Iterable
from typing import Literal

from vitbench.results.row import Row, grouped
from vitbench.schema import metrics

Difference = Literal["sizes", "batches", "settings", "devices"]


def rivals(
    rows: Iterable[Row], *figures: str, across: Collection[Difference] = ()
) -> list[list[Row]]:
    """Return the groups of rivals, smallest size first.

    Rivals have the same size, batch and settings, except for the differences that they meet
    `across`. Even across settings they have one mode, and one hardware unless across devices.
    They also took each of `figures` in one way. If none of those is for a batch, any batch will do.
    """
    is_for_one_image = figures and not set(figures) & set(metrics.PER_BATCH)

    def contest(row: Row) -> tuple[object, ...]:
        is_attention, size, _ = row.ran.contest
        return (
            not is_attention,
            None if "sizes" in across else (row.ran.side, size),
            row.case.mode if "settings" in across else row.variant,
            row.settings.get("hardware", "")
            if "settings" in across and "devices" not in across
            else None,
            None
            if "batches" in across or is_for_one_image
            else (row.batch_size or 0, row.case.accumulate),
            row.settings.get("dataset", "") if set(figures) & set(metrics.SCORED) else None,
            *(row.method(figure) for figure in figures),
        )

    groups = grouped(rows, contest)
    return [groups[key] for key in sorted(groups)]


def timed_apart(rows: Iterable[Row], metric: str) -> bool:
    """Tell whether this figure is a timing, and these rows have it from several runs."""
    return metric in metrics.TIMED and len({row.key.run for row in rows if row.has(metric)}) > 1
