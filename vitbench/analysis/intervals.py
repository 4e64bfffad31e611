"""Intervals for timings, which drift and whose consecutive samples are correlated."""

import math
from collections.abc import Sequence

import numpy as np

from vitbench.schema.metrics import Quantity
from vitbench.schema.series import Series, StopReason

_SAMPLES_PER_BLOCK = 30
_SAMPLES_BEYOND_A_PERCENTILE = 10


def t_quantile(degrees: float, confidence: float = 0.95) -> float:
    from scipy import special  # slow to import, and most commands take no interval

    return float(special.stdtrit(degrees, (1 + confidence) / 2))


def log_margin(values: Sequence[float], confidence: float = 0.95) -> float:
    """Half the width of Student's interval for the mean logarithm of independent values."""
    spread = float(np.std(np.log(values), ddof=1))
    return t_quantile(len(values) - 1, confidence) * spread / math.sqrt(len(values))


def median_interval(samples: Sequence[float]) -> Quantity:
    """The median of three or more positive samples, in the order taken, with a 95% interval.

    Medians of a few long blocks are nearly independent even when neighbouring samples are not, so
    their scatter gives the interval. It is never narrower than independence would allow.
    """
    values = np.asarray(samples)
    count, median = len(values), float(np.median(values))
    blocks = np.array_split(values, min(max(count // _SAMPLES_PER_BLOCK, 3), 8))
    margin = math.exp(log_margin([float(np.median(block)) for block in blocks]))
    rank = max(int(count / 2 - 0.98 * math.sqrt(count)), 0)
    ordered = np.sort(values)
    low, high = float(ordered[rank]), float(ordered[-1 - rank])
    return Quantity(median, min(median / margin, low), max(median * margin, high))


def series(samples: Sequence[float], stopped_by: StopReason, method: str) -> Series:
    median, low, high = median_interval(samples)
    return Series(
        samples_s=tuple(samples),
        median_s=median,
        low_s=low,
        high_s=high,
        stopped_by=stopped_by,
        method=method,
    )


def mean_series(samples: Sequence[float], stopped_by: StopReason, method: str) -> Series:
    """Centred on the mean, so that every stall counts. Blocks give the interval, as for a median."""
    values = np.asarray(samples)
    blocks = np.array_split(values, min(max(len(values) // _SAMPLES_PER_BLOCK, 3), 8))
    mean = float(np.mean(values))
    independent = t_quantile(len(values) - 1) * np.std(values, ddof=1) / math.sqrt(len(values))
    margin = math.exp(max(log_margin([float(np.mean(b)) for b in blocks]), independent / mean))
    return series(samples, stopped_by, method).model_copy(
        update={"mean_s": mean, "low_s": mean / margin, "high_s": mean * margin}
    )


def percentile(samples: Sequence[float], level: int) -> float | None:
    """None unless enough samples lie beyond it: 100 in all for p90, 1000 for p99."""
    if len(samples) * (100 - level) < 100 * _SAMPLES_BEYOND_A_PERCENTILE:
        return None
    return float(np.percentile(samples, level))


def across_rounds(rounds: Sequence[Series]) -> Series:
    """Rounds as one series. Each is a fresh process, so their scatter gives the interval."""
    if len(rounds) == 1:
        return rounds[0]
    centres = [series.centre_s for series in rounds]
    median = float(np.median([series.median_s for series in rounds]))
    mean = float(np.mean(centres)) if rounds[0].mean_s else None
    within = np.mean([math.log(series.high_s / series.low_s) / 2 for series in rounds])
    margin = math.exp(max(log_margin(centres), float(within) / math.sqrt(len(rounds))))
    stops = {series.stopped_by for series in rounds}
    return Series(
        samples_s=tuple(sample for series in rounds for sample in series.samples_s),
        median_s=median,
        mean_s=mean,
        low_s=(mean or median) / margin,
        high_s=(mean or median) * margin,
        stopped_by="budget" if "budget" in stops else rounds[0].stopped_by,
        method=rounds[0].method,
        rounds=len(rounds),
    )


def ratio(top: Quantity, bottom: Quantity) -> Quantity:
    """The ratio of two independent estimates; their relative errors add in quadrature."""
    value = top.value / bottom.value
    down = math.hypot(math.log(top.value / top.low), math.log(bottom.high / bottom.value))
    up = math.hypot(math.log(top.high / top.value), math.log(bottom.value / bottom.low))
    return Quantity(value, value / math.exp(down), value * math.exp(up))


def order(first: Quantity, second: Quantity) -> int | None:
    """-1, 0 or 1 as `first` is below, equal to or above `second`; None if it cannot be told."""
    if first.low == first.high and second.low == second.high:
        return (first.value > second.value) - (first.value < second.value)
    if min(first.low, second.low) <= 0:  # which has no logarithm
        return 1 if first.low > second.high else -1 if first.high < second.low else None
    _, low, high = ratio(first, second)
    return 1 if low > 1 else -1 if high < 1 else None
