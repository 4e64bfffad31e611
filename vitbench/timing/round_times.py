"""The one method for timings' intervals.

Each round gives a case one time. A time, a ratio or an exponent is worked out in each round, and the
scatter of those few values gives Student's interval. All of it is done on logarithms.
"""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vitbench.timing.intervals import t_quantile

#: A case's seconds per call, by the number of the round.
RoundTimes = Mapping[int, float]

# A machine also changes more slowly than a run can see, and does not slow all models alike.
# `benchmarks/repeatability.py` shows how often intervals hold with these allowances for that.
# A time's margin is its rounds' range, so many times over, and within these bounds.
_UNSEEN_DRIFT, _LEAST_TIME_MARGIN, _MOST_WIDENED = 5, math.log(1.1), math.log(1.75)
# A ratio's margin is at least the first, or if that is less, this share of a time's margin.
_RATIO_FLOOR, SHARE_OF_DRIFT_IN_A_RATIO = math.log(1.06), 0.25


def time_margin(times: RoundTimes) -> float:
    """Return the margin of a time, which allows for the difference between runs.

    Rounds share the state that the machine is in, so more of them do not narrow it. And a machine
    whose rounds differ at all is one that others share, where the next hour may differ far more.
    """
    logs = np.log(list(times.values()))
    of_one_round = margin_of_mean(logs) * math.sqrt(len(logs) + 1)
    return max(of_one_round, min(_UNSEEN_DRIFT * of_one_round, _MOST_WIDENED), _LEAST_TIME_MARGIN)


def least_margin(cases: Sequence[RoundTimes]) -> float:
    """Return each case's share of the narrowest margin that a ratio of two of them may have."""
    drift = statistics.fmean(map(time_margin, cases))
    return min(_RATIO_FLOOR, SHARE_OF_DRIFT_IN_A_RATIO * drift) / math.sqrt(2)


def margin_of_mean(values: NDArray[np.float64], confidence: float = 0.95) -> float:
    """Return half the width of Student's interval, for a value from each round."""
    spread = float(np.std(values, ddof=1))
    return t_quantile(len(values) - 1, confidence) * spread / math.sqrt(len(values))


def margin_of_sum(
    cases: Sequence[RoundTimes],
    weights: Sequence[float],
    fresh_rounds: Sequence[int] = (),
    confidence: float = 0.95,
) -> float | None:
    """Return the margin of a weighted sum of the cases' log times, such as a ratio or a slope.

    `fresh_rounds` are those that began with new processes. None if too few rounds are shared.
    """
    shared = sorted(set.intersection(*map(set, cases)))
    if len(shared) < 2:
        return None
    values = np.array(weights) @ np.log([[times[number] for number in shared] for times in cases])
    # Rounds in one process share its luck, which only the other processes can show.
    process = np.searchsorted(fresh_rounds, shared, side="right")
    means = [values[process == number].mean() for number in set(process)]
    luck = np.std(means, ddof=1) / math.sqrt(len(means)) if len(means) > 1 else 0
    margin = max(margin_of_mean(values, confidence), t_quantile(len(shared) - 1, confidence) * luck)
    # A case's time is from all its rounds, and load may have cost another case some of those.
    whole = np.dot(weights, [np.log(list(times.values())).mean() for times in cases])
    return float(margin + abs(whole - values.mean()))
