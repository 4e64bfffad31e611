"""Arithmetic on figures that have intervals."""

import math
from collections.abc import Sequence

import numpy as np

from vitbench.schema.metrics import Quantity

_SAMPLES_BEYOND_A_PERCENTILE = 10


def t_quantile(degrees: float, confidence: float = 0.95) -> float:
    from scipy import special  # slow to import, and most commands take no interval

    return float(special.stdtrit(degrees, (1 + confidence) / 2))


def percentile(samples: Sequence[float], level: int) -> float | None:
    """Return a percentile, or None unless ten samples lie beyond it: 100 in all for p90, 1000 for p99."""
    if len(samples) * (100 - level) < 100 * _SAMPLES_BEYOND_A_PERCENTILE:
        return None
    return float(np.percentile(samples, level))


def ratio(top: Quantity, bottom: Quantity) -> Quantity:
    """Return the ratio of two independent estimates. Their relative errors add in quadrature."""
    value = top.value / bottom.value
    down = math.hypot(math.log(top.value / top.low), math.log(bottom.high / bottom.value))
    up = math.hypot(math.log(top.high / top.value), math.log(bottom.value / bottom.low))
    return Quantity(value, value / math.exp(down), value * math.exp(up))


def order(first: Quantity, second: Quantity) -> int | None:
    """Return -1, 0 or 1 as `first` is below, equal to or above `second`, or None if it cannot be told."""
    if first.low == first.high and second.low == second.high:
        return (first.value > second.value) - (first.value < second.value)
    if min(first.low, second.low) <= 0:  # which has no logarithm
        return 1 if first.low > second.high else -1 if first.high < second.low else None
    _, low, high = ratio(first, second)
    return 1 if low > 1 else -1 if high < 1 else None
