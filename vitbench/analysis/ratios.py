"""Figures made fit to divide: those timed in turns lose the drift that they share, and scores on
the same images lose the luck of which images those were."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from vitbench.analysis import intervals, proportions
from vitbench.schema.accuracy import Accuracy
from vitbench.schema.metrics import METRICS, TOP, Quantity
from vitbench.schema.record import Record
from vitbench.schema.turns import Paired


class Figure(NamedTuple):
    """A figure with its absolute interval, and how it was paired with others, if it was."""

    absolute: Quantity
    paired: Paired | None = None
    answers: Accuracy | None = None


def around(value: float, margin: float) -> Quantity:
    return Quantity(value, value / math.exp(margin), value * math.exp(margin))


def lead(first: Figure, second: Figure, metric: str) -> Quantity | None:
    """Of two scores: by how many points the first is ahead, on the images that both had."""
    if metric in TOP and first.answers and second.answers:
        differing = proportions.disagreement(first.answers, second.answers, TOP[metric])
        return differing and proportions.drop(differing)
    return None


def comparable(figures: Sequence[Figure], metric: str) -> list[Quantity]:
    """For `intervals.ratio` and `order`. Figures that no turns link keep their absolute intervals."""
    if len(figures) == 2 and (ahead := lead(figures[0], figures[1], metric)):
        base = figures[1].absolute.value
        return [Quantity(*(base + end for end in ahead)), Quantity.exactly(base)]
    pairings = [figure.paired for figure in figures if figure.paired]
    values = [figure.absolute.value for figure in figures]
    if len(pairings) < len(figures):
        return [figure.absolute for figure in figures]
    if len({paired.group for paired in pairings}) == 1:
        alike = len({paired.make for paired in pairings}) == 1
        margins = ((alike and each.margin_if_alike) or each.margin for each in pairings)
        return list(map(around, values, margins))
    speeds = [paired.yardstick_s for paired in pairings if paired.yardstick_s]
    if len(speeds) < len(figures) or len({paired.yardstick for paired in pairings}) > 1:
        return [figure.absolute for figure in figures]
    power = -1 if METRICS[metric].higher_is_better else 1
    return [
        around(
            value * (speeds[0] / speed) ** power,
            0 if paired.is_yardstick else math.hypot(paired.margin, paired.yardstick_margin),
        )
        for value, speed, paired in zip(values, speeds, pairings, strict=True)
    ]


def ratio(top: Figure, bottom: Figure, metric: str) -> Quantity:
    return intervals.ratio(*comparable([top, bottom], metric))


def order(first: Figure, second: Figure, metric: str) -> int | None:
    """-1, 0 or 1 as `first` is below, equal to or above `second`; None for a tie."""
    return intervals.order(*comparable([first, second], metric))


def figure_of(record: Record, metric: str) -> Figure:
    return Figure(record.figures[metric], record.paired(metric), record.accuracy)


def between_runs(top: Figure, bottom: Figure, metric: str) -> Quantity:
    """Two runs of a suite may have one yardstick, which says nothing of how either run went."""
    if top.paired and bottom.paired and top.paired.group == bottom.paired.group:
        return ratio(top, bottom, metric)
    return intervals.ratio(top.absolute, bottom.absolute)
