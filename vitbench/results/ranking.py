"""The order of records by one figure. Only figures that may decide take part."""

from collections.abc import Iterable
from typing import TypeVar

from vitbench.schema import metrics
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.timing import ratios

Ranked = TypeVar("Ranked", bound=Record)


def best_first(rows: Iterable[Ranked], metric: str) -> list[Ranked]:
    """Those whose figure may decide, in the order of their ratios to one another."""
    usable = [row for row in rows if row.decides(metric)]
    figures = ratios.levels([ratios.figure_of(row, metric) for row in usable], metric)
    ranked = sorted(zip(figures, usable, strict=True), key=lambda pair: pair[0])
    best = [row for _, row in ranked]
    return best[::-1] if metrics.METRICS[metric].higher_is_better else best


def order(first: Record, second: Record, metric: str) -> int | None:
    """Of two entries of one run. None if they are tied, or if either figure must decide nothing."""
    if not (first.decides(metric) and second.decides(metric)):
        return None
    return ratios.order(ratios.figure_of(first, metric), ratios.figure_of(second, metric), metric)


def ratio(top: Record, bottom: Record, metric: str) -> Quantity:
    return ratios.ratio(ratios.figure_of(top, metric), ratios.figure_of(bottom, metric), metric)


def speedup(record: Record, other: Record, metric: str) -> Quantity:
    """How many times as fast as `other` it is, by latency or by throughput."""
    if record is other:
        return Quantity.exactly(1)
    found = ratio(record, other, metric)
    return found if metrics.METRICS[metric].higher_is_better else found.inverse


def ties(rows: Iterable[Ranked], metric: str) -> list[list[Ranked]]:
    """Best first, each with those that cannot be told from it."""
    found: list[list[Ranked]] = []
    for row in best_first(rows, metric):
        if found and not order(row, found[-1][0], metric):
            found[-1].append(row)
        else:
            found.append([row])
    return found
