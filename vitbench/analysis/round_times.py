"""The one method for timings' intervals.

Each round gives a case one time. A time, a ratio or an exponent is worked out in each round, and the
scatter of those few values gives Student's interval. All of it is done on logarithms.
"""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vitbench.analysis.intervals import t_quantile

#: A case's seconds per call, by the number of the round.
RoundTimes = Mapping[int, float]

# A machine also changes more slowly than a run can see, and does not slow all models alike.
# `benchmarks/repeatability.py` shows how often intervals hold with these allowances for that.
_TIME_ALLOWANCE, _TELLING_SECONDS = 0.1, 240
_RATIO_FLOOR, _UNSHARED_DRIFT = math.log(1.06), 0.25


def time_margin(times: RoundTimes, span_seconds: float = _TELLING_SECONDS) -> float:
    """Return the margin within which another run's time falls.

    Rounds share the state that the machine is in, so more of them do not narrow this: another run
    may be as far from this one as another round would be. Rounds that span little time show
    only a part of that, so their scatter counts for more.
    """
    logs = np.log(list(times.values()))
    unseen = max(_TELLING_SECONDS / max(span_seconds, 1), 1) ** 0.25
    return math.hypot(unseen * margin_of_mean(logs) * math.sqrt(len(logs) + 1), _TIME_ALLOWANCE)


def least_margin(cases: Sequence[RoundTimes]) -> float:
    """Return each case's share of the narrowest margin that a ratio of two of them may have."""
    drift = statistics.fmean(map(time_margin, cases))
    return min(_RATIO_FLOOR, _UNSHARED_DRIFT * drift) / math.sqrt(2)


def margin_of_mean(values: NDArray[np.float64], confidence: float = 0.95) -> float:
    """Return half the width of Student's interval, for a value from each round."""
    spread = float(np.std(values, ddof=1))
    return t_quantile(len(values) - 1, confidence) * spread / math.sqrt(len(values))


def shared_logs(cases: Sequence[RoundTimes]) -> NDArray[np.float64] | None:
    """Return log times, with a row for each case and a column for each round that all of them had.

    None if they share too few rounds for an interval.
    """
    shared = sorted(set.intersection(*map(set, cases)))
    return np.log([[times[number] for number in shared] for times in cases]) if shared[1:] else None
