"""The order of records by one figure. Only figures that may decide take part."""

from collections.abc import Iterable
from typing import TypeVar

from vitbench.schema import metrics
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.timing import ratios

Ranked = TypeVar("Ranked", bound=Record)


def best_first(rows: Iterable[Ranked], metric: str) -> list[Ranked]:
    """Return the rows whose figure may decide, in the order of their ratios to one another."""
    usable = [row for row in rows if row.decides(metric)]
    figures = ratios.levels([ratios.figure_of(row, metric) for row in usable], metric)
    ranked = sorted(zip(figures, usable, strict=True), key=lambda pair: pair[0])
    best = [row for _, row in ranked]
    return best[::-1] if metrics.METRICS[metric].higher_is_better else best


def order(first: Record, second: Record, metric: str) -> int | None:
    """Order two rows of one run.

    Return None if they are tied, or if either figure must decide nothing.
    """
    if not (first.decides(metric) and second.decides(metric)):
        return None
    return ratios.order(ratios.figure_of(first, metric), ratios.figure_of(second, metric), metric)


def ratio(top: Record, bottom: Record, metric: str) -> Quantity:
    return ratios.ratio(ratios.figure_of(top, metric), ratios.figure_of(bottom, metric), metric)


def speedup(record: Record, other: Record, metric: str) -> Quantity:
    """Return how many times as fast as `other` it is, by latency or by throughput."""
    if record is other:
        return Quantity.exactly(1)
    ratio_to_other = ratio(record, other, metric)
    return ratio_to_other if metrics.METRICS[metric].higher_is_better else ratio_to_other.inverse


def ties(rows: Iterable[Ranked], metric: str) -> list[list[Ranked]]:
    """Group the rows best first, each with those that cannot be told from it."""
    tied: list[list[Ranked]] = []
    for row in best_first(rows, metric):
        if tied and not order(row, tied[-1][0], metric):
            tied[-1].append(row)
        else:
            tied.append([row])
    return tied
