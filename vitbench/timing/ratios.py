"""Ratios of figures, and their intervals.

Figures timed in turns lose the drift that they share, and scores on the same images lose the luck
of which images those were.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vitbench.schema.accuracy import Accuracy
from vitbench.schema.metrics import METRICS, TOP, Quantity
from vitbench.schema.record import Record
from vitbench.schema.series import Series
from vitbench.schema.turns import FIGURES, Paired
from vitbench.timing import intervals, proportions, round_times

_EXPONENTS = np.arange(0.05, 7.0, 0.01)
# No measurement, and no power law, is trusted to better than this.
_LEAST_RELATIVE_ERROR = 0.01


class Figure(NamedTuple):
    """A figure with its absolute interval, and how it was paired with others, if it was."""

    absolute: Quantity
    paired: Paired | None = None
    answers: Accuracy | None = None


def around(value: float, margin: float) -> Quantity:
    return Quantity(value, value / math.exp(margin), value * math.exp(margin))


def lead(first: Figure, second: Figure, metric: str) -> Quantity | None:
    """Return by how many points the first score is ahead, on the images that both had."""
    if metric in TOP and first.answers and second.answers:
        differing = proportions.disagreement(first.answers, second.answers, TOP[metric])
        return differing and proportions.drop(differing)
    return None


def _margin(
    pairings: Sequence[Paired], weights: Sequence[float], confidence: float | None = None
) -> float | None:
    """Return the margin of a weighted sum of log times, for cases of one group."""
    times = [paired.round_s or {} for paired in pairings]
    margin = round_times.margin_of_sum(times, weights, pairings[0].fresh_rounds, confidence or 0.95)
    if margin is None or confidence:
        return margin
    return max(margin, math.hypot(*weights) * round_times.least_margin(times))


def _margins_in_a_group(pairings: Sequence[Paired], confidence: float | None) -> list[float] | None:
    """Return each case's share of a ratio's margin. Two cases' shares add in quadrature."""
    if pairings[0].round_s is None:
        return [paired.stored_margin(pairings) for paired in pairings]
    if (count := len(pairings)) < 2:
        return None
    # Each round's mean stands for the machine's speed, and takes a part of each case's own scatter.
    against_the_mean = (np.eye(count) - 1 / count) * math.sqrt(count / (count - 1))
    margins = [_margin(pairings, weights, confidence) for weights in against_the_mean.tolist()]
    known = [margin for margin in margins if margin is not None]
    return known if len(known) == count else None


def linked(record: Record, yardstick: Record) -> Record:
    """Return the record with its ratios to a yardstick, which is a case that shared its rounds."""
    update: dict[str, Series] = {}
    for metric in FIGURES:
        series, theirs = getattr(record, metric), getattr(yardstick, metric)
        if series and theirs and series.paired and theirs.paired:
            margin = ratio(
                figure_of(record, metric), figure_of(yardstick, metric), metric
            ).log_margin
            link = {
                "yardstick": yardstick.case.id,
                "yardstick_s": theirs.centre_s,
                "yardstick_margin": margin,
                "is_yardstick": record.case.id == yardstick.case.id,
            }
            paired = series.paired.model_copy(update=link)
            update[metric] = series.model_copy(update={"paired": paired})
    return record.but(**update)


def _margin_to_yardstick(paired: Paired) -> float:
    return 0 if paired.is_yardstick else math.hypot(paired.margin, paired.yardstick_margin)


def to_yardstick(series: Series) -> Quantity | None:
    """Return its time over its yardstick's, if it has one."""
    if not (series.paired and series.paired.yardstick_s):
        return None
    return around(series.centre_s / series.paired.yardstick_s, _margin_to_yardstick(series.paired))


def _through_a_yardstick(figures: Sequence[Figure], metric: str) -> list[Quantity] | None:
    pairings = [figure.paired for figure in figures if figure.paired]
    speeds = [paired.yardstick_s for paired in pairings if paired.yardstick_s]
    if len(speeds) < len(figures) or len({paired.yardstick for paired in pairings}) > 1:
        return None
    power = -1 if METRICS[metric].higher_is_better else 1
    return [
        around(figure.absolute.value * (speeds[0] / speed) ** power, _margin_to_yardstick(paired))
        for figure, speed, paired in zip(figures, speeds, pairings, strict=True)
    ]


def levels(figures: Sequence[Figure], metric: str) -> list[float]:
    """Return the values of `comparable`, without the cost of their intervals."""
    if len(figures) > 2 and len({figure.paired and figure.paired.group for figure in figures}) == 1:
        return [figure.absolute.value for figure in figures]
    return [figure.value for figure in comparable(figures, metric)]


def comparable(
    figures: Sequence[Figure], metric: str, confidence: float | None = None
) -> list[Quantity]:
    """Return figures that `intervals.ratio` and `order` can take, rid of the drift that they share.

    Figures that no rounds link keep their absolute intervals. By default the intervals are 95%, and
    hold for another run too. Those at a given `confidence` are for the machine as it was during
    these rounds.
    """
    if len(figures) == 2 and (ahead := lead(figures[0], figures[1], metric)):
        base = figures[1].absolute.value
        return [Quantity(*(base + end for end in ahead)), Quantity.exactly(base)]
    absolute = [figure.absolute for figure in figures]
    pairings = [figure.paired for figure in figures if figure.paired]
    values = [figure.value for figure in absolute]
    if len(pairings) < len(figures):
        return absolute
    if len({paired.group for paired in pairings}) == 1:
        margins = _margins_in_a_group(pairings, confidence)
        return list(map(around, values, margins)) if margins else absolute
    return _through_a_yardstick(figures, metric) or absolute


def ratio(top: Figure, bottom: Figure, metric: str, confidence: float | None = None) -> Quantity:
    return intervals.ratio(*comparable([top, bottom], metric, confidence))


def order(first: Figure, second: Figure, metric: str) -> int | None:
    """Return -1, 0 or 1 as `first` is below, equal to or above `second`, or None for a tie."""
    return intervals.order(*comparable([first, second], metric))


def figure_of(record: Record, metric: str) -> Figure:
    return Figure(record.figures[metric], record.paired(metric), record.accuracy)


def between_runs(
    top: Figure, bottom: Figure, metric: str, confidence: float | None = None
) -> Quantity:
    """Return a ratio that ignores yardsticks.

    Two runs may have the same one, which says nothing of how either run went.
    """
    if top.paired and bottom.paired and top.paired.group == bottom.paired.group:
        return ratio(top, bottom, metric, confidence)
    return intervals.ratio(top.absolute, bottom.absolute)


def change_against_a_control(
    before: Quantity, after: Quantity, drift: float, timings: int
) -> Quantity:
    """Return how a case's ratio to an unchanged one moved between runs, as that moved by `drift`."""
    moved = intervals.ratio(after, before)
    # Among many timings some would pass a 95% interval by chance, so the 5% is for all together.
    quantile = statistics.NormalDist().inv_cdf
    widening = quantile(1 - 0.025 / max(timings, 1)) / quantile(0.975)
    # What slows a machine does not slow all models alike.
    unshared = round_times.SHARE_OF_DRIFT_IN_A_RATIO * abs(math.log(drift))
    return around(moved.value, math.hypot(widening * moved.log_margin, unshared))


def exponent(xs: Sequence[float], figures: Sequence[Figure], metric: str) -> Quantity:
    """Return the slope of a straight line through the figures, where both axes are logarithmic."""
    centred = np.log(xs) - np.mean(np.log(xs))
    weights, fit = centred / np.sum(centred**2), comparable(figures, metric)
    slope = float(weights @ np.log([figure.value for figure in fit]))
    margin = math.hypot(*(weights * [figure.log_margin for figure in fit]))
    pairings = [figure.paired for figure in figures if figure.paired and figure.paired.round_s]
    if len(pairings) == len(figures) and len({paired.group for paired in pairings}) == 1:
        margin = _margin(pairings, weights.tolist()) or margin
    return Quantity(slope, slope - margin, slope + margin)


def exponent_beyond_an_overhead(xs: Sequence[float], values: Sequence[Quantity]) -> Quantity:
    """Fit overhead + c x^e, and return e. The interval holds each e that fits nearly as well."""
    from scipy.optimize import nnls

    x, y = np.array(xs) / max(xs), np.array([estimate.value for estimate in values], dtype=float)
    errors = y * [max(estimate.half_width / 2, _LEAST_RELATIVE_ERROR) for estimate in values]
    columns = (np.stack([np.ones_like(x), x**e], axis=1) / errors[:, None] for e in _EXPONENTS)
    misfit = np.array([nnls(design, y / errors)[1] ** 2 for design in columns])
    freedom = len(x) - 3
    # Scatter beyond the stated errors shows that no such law fits well.
    allowance = max(1.96**2, intervals.t_quantile(freedom) ** 2 * misfit.min() / freedom)
    plausible = _EXPONENTS[misfit <= misfit.min() + allowance]
    return Quantity(*map(float, (_EXPONENTS[misfit.argmin()], plausible[0], plausible[-1])))
