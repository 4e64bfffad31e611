"""Figures as text: their units, their decimals and their intervals."""

import math
import statistics
from collections.abc import Collection
from typing import NamedTuple

from vitbench.schema.metrics import METRICS, SCORED, TOP, Quantity

_THOUSANDS = (1000, ("", "k", "M", "G", "T"))
#: By a metric's raw unit: the step from each symbol to the next, and the symbols.
_LADDERS = {
    "parameters": (1000, ("", "k", "M", "B")),
    "bytes": (1024, ("B", "KiB", "MiB", "GiB")),
    **dict.fromkeys(("MACs", "FLOPs", "elements"), _THOUSANDS),
}
#: A wider interval reaches so much further up than down that ± would misstate it.
_MOST_SYMMETRIC = 0.25


class Unit(NamedTuple):
    divisor: float
    symbol: str

    def heading(self, title: str) -> str:
        return f"{title} ({self.symbol})" if self.symbol else title


def fitting(metric: str, largest: float) -> Unit:
    """Return the largest unit in which this raw value is at least 1. A time has only its usual one."""
    usual = METRICS[metric].unit
    if usual.raw not in _LADDERS:
        return Unit(usual.scale, usual.symbol)
    step, symbols = _LADDERS[usual.raw]
    power = max(power for power in range(len(symbols)) if not power or largest >= step**power)
    return Unit(step**power, symbols[power])


def usual_decimals(values: Collection[float]) -> int:
    """Return the decimals that give the typical value three digits, and the least two."""
    sizes = [abs(value) for value in values if value] or [1]
    typical, least = (math.floor(math.log10(v)) for v in (statistics.median(sizes), min(sizes)))
    return max(2 - typical, 1 - least, 0)


def telling_decimals(values: Collection[float], others: Collection[float], tried: range) -> int:
    """Return the first of `tried` that tells each value from every unequal other, or else the least."""

    def tells(decimals: int) -> bool:
        printed_as: dict[float, set[float]] = {}
        for other in others:
            printed_as.setdefault(round(other, decimals), set()).add(other)
        return not any(printed_as.get(round(value, decimals), set()) - {value} for value in values)

    return next(filter(tells, tried), tried[0])


def number(value: float) -> str:
    """Write three significant digits, or more to reach the units, without an exponent."""
    if value == 0 or abs(value) >= 99.95:
        return f"{value:,.0f}"
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{2 - exponent}f}"


def points(figure: Quantity, sign: str = "") -> str:
    """Write per cent, or a difference of two, with its interval. `sign` is "+" to show that too."""
    value, low, high = (f"{end:{sign}z.{1 + (figure.high - figure.low < 1)}f}" for end in figure)
    return f"{figure.value:g}" if figure.is_point else f"{value} ({low} to {high})"


def with_unit(metric: str, value: float) -> str:
    if metric in TOP:
        return f"{value:.1f}%"
    return f"{number(value / METRICS[metric].unit.scale)} {METRICS[metric].unit.symbol}"


def with_interval(metric: str, estimate: Quantity) -> str:
    """Write the number alone in its usual unit, and then half the interval's width if it has one."""
    if metric in SCORED:
        return points(estimate)
    text = number(estimate.value / METRICS[metric].unit.scale)
    if metric == "output_error" and estimate.value:  # it ranges over seven powers of ten
        return f"{estimate.value:.1e}"
    if estimate.low == estimate.high:
        return text
    if estimate.half_width > _MOST_SYMMETRIC:
        low, high = (number(end / METRICS[metric].unit.scale) for end in estimate[1:])
        return f"{text} ({low} to {high})"
    return f"{text} ±{estimate.half_width:.{int(estimate.half_width < 0.0995)}%}"


def widest_reach(figures: Collection[Quantity]) -> str:
    """Write a bound that holds each end of every interval: "±12%", or "a factor of 1.8"."""
    if max(figure.half_width for figure in figures) > _MOST_SYMMETRIC and all(
        figure.low > 0 for figure in figures
    ):
        factor = max(max(high / value, value / low) for value, low, high in figures)
        return f"a factor of {math.ceil(round(10 * factor, 6)) / 10}"
    share = max(max(high - value, value - low) / value for value, low, high in figures)
    return f"±{math.ceil(round(100 * share, 6))}%"


def with_a_fitting_unit(metric: str, value: float) -> str:
    """Write a figure as `with_unit` does, but so that a tiny model's can be read too."""
    if METRICS[metric].unit.raw not in _LADDERS:
        return with_unit(metric, value)
    divisor, symbol = fitting(metric, value)
    digits = number(value / divisor) if divisor > 1 else f"{value:,.0f}"
    return f"{digits} {symbol}".rstrip()
