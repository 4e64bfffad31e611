"""Fits log time as a case's effect plus a lap's, so that the machine's drift cancels."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vitbench.analysis.intervals import t_quantile

Floats = NDArray[np.float64]
Numbers = NDArray[np.intp]

_SWEEPS = 30
# A turn counts in full within this many standard deviations of its case's others (Huber's rule).
_FULL_WEIGHT = 1.0
_LEAST_SPREAD = 0.002
# A case has few processes, so what the group's processes show counts as this many more.
_BORROWED_DEGREES = 3
# What slows a machine does not slow all models alike, so this share of its drift stays in a ratio.
# Between models of nearly one make, little of it does.
_UNSHARED, _UNSHARED_IF_ALIKE = 0.2, 0.05
# Turns without a rival tell nothing of a ratio, and a lone process nothing of the next.
_UNKNOWN_MARGIN = math.log(2)


class TimedTurn(NamedTuple):
    """One turn."""

    case: str
    round: int
    lap: int
    samples_s: Sequence[float]


class Fitted(NamedTuple):
    """One case. Margins are logarithms, and those of two cases add in quadrature to their ratio's."""

    seconds: float
    #: The standard error from the scatter of its turns and processes. With no degrees, it is unknown.
    error: float
    degrees: float
    #: The 95% margin of the machine's own speed.
    drift: float
    has_rivals: bool = True

    def scatter(self, confidence: float = 0.95) -> float:
        """Its part of the margin of a ratio, for the machine as it was during these turns."""
        return (
            t_quantile(self.degrees, confidence) * self.error if self.degrees else _UNKNOWN_MARGIN
        )

    def margin(self, confidence: float = 0.95, alike: bool = False) -> float:
        """The same, for the machine at any time. `alike` is for a rival of nearly the same make."""
        unshared = _UNSHARED_IF_ALIKE if alike else _UNSHARED
        return math.hypot(
            self.scatter(confidence), (unshared if self.has_rivals else 1) * self.drift
        )

    @property
    def absolute_margin(self) -> float:
        return math.hypot(self.scatter(), self.drift)


class Fit(NamedTuple):
    median: dict[str, Fitted]
    mean: dict[str, Fitted]


class _Design(NamedTuple):
    """Each turn's case, round and lap, numbered from 0."""

    case: Numbers
    round: Numbers
    lap: Numbers


def _numbered(keys: Sequence[object]) -> Numbers:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys], dtype=np.intp)


def _means(groups: Numbers, values: Floats, weights: Floats) -> Floats:
    return np.bincount(groups, values * weights) / np.bincount(groups, weights)


def _medians(groups: Numbers, values: Floats) -> Floats:
    ordered, counts = values[np.lexsort((values, groups))], np.bincount(groups)
    starts = np.cumsum(counts) - counts
    return (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2


def _effects(design: _Design, logs: Floats) -> tuple[Floats, Floats, Floats]:
    """The cases' effects, the laps', and each turn's residual as far as it pulls on the fit."""
    case, _, lap = design
    cases = _medians(case, logs)
    laps = _medians(lap, logs - cases[case])
    for _ in range(_SWEEPS):
        residuals = logs - cases[case] - laps[lap]
        typical = _medians(case, np.abs(residuals))
        # Halfway to the group's, or a case that the laps happen to follow would take them over.
        spread = np.maximum(1.4826 * (typical + np.median(typical)) / 2, _LEAST_SPREAD)[case]
        weights = _FULL_WEIGHT * spread / np.maximum(np.abs(residuals), _FULL_WEIGHT * spread)
        cases = _means(case, logs - laps[lap], weights)
        laps = _means(lap, logs - cases[case], weights)
    in_full = _means(case, (weights == 1).astype(float), np.ones_like(logs))
    pulls = weights * (logs - cases[case] - laps[lap]) / np.maximum(in_full, 0.5)[case]
    centre = float(np.median(laps))
    return cases + centre, laps - centre, pulls


def _errors(design: _Design, pulls: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From the scatter between a case's processes, and never less than its turns' own implies.

    Also gives each error's degrees of freedom.
    """
    rivals = np.bincount(design.lap)[design.lap] - 1
    # A lap's effect has absorbed a part of each residual.
    pulls = pulls * np.sqrt((rivals + 1) / np.maximum(rivals, 1))
    within, between, processes, turns = (np.zeros(design.case.max() + 1) for _ in range(4))
    for case in range(len(within)):
        own = (design.case == case) & (rivals > 0)
        turns[case] = own.sum()
        if turns[case] < 2:
            continue
        shares = weights[own] / weights[own].sum()
        parts = shares * (pulls[own] - np.sum(shares * pulls[own]))
        rounds = _numbered(list(design.round[own]))
        within[case] = np.sum(parts**2 / (1 - shares))
        processes[case] = rounds.max() + 1
        if processes[case] > 1:
            between[case] = np.sum(
                np.bincount(rounds, parts) ** 2 / (1 - np.bincount(rounds, shares))
            )
    several = processes > 1
    luck = max(float(np.mean((between - within)[several])), 0) if several.any() else 0
    errors, degrees = np.zeros(len(within)), np.zeros(len(within))
    for case in np.flatnonzero(several).tolist():
        own_degrees = processes[case] - 1
        borrowed = min(_BORROWED_DEGREES, max(np.sum(processes[several] - 1) - 2 * own_degrees, 0))
        blended = (own_degrees * between[case] + borrowed * (within[case] + luck)) / (
            own_degrees + borrowed
        )
        # A ratio adds two such variances, so it has more degrees of freedom than either.
        degrees[case] = min(own_degrees + 2 * borrowed, turns[case] - 1)
        # One that left early is tied to those that went on only by their own early turns.
        link = (1 - turns[case] / turns.max()) / max(np.sum(processes > processes[case]), 1)
        errors[case] = math.sqrt(max(blended, within[case]) * (1 + link))
    return errors, degrees


def _drift_margin(rounds: Numbers, logs: Floats) -> float:
    """How far the machine's speed at another time may be from its speed over these rounds."""
    levels = _medians(_numbered(list(rounds)), logs)
    if len(levels) < 2:
        return _UNKNOWN_MARGIN
    # Drift has slow parts, which more rounds in the same minute do not average away.
    spread = max(float(np.std(levels, ddof=1)), float(np.std(logs)) / 2)
    return t_quantile(len(levels) - 1) * spread / math.sqrt(min(len(levels), 2))


def fit(turns: Sequence[TimedTurn]) -> Fit:
    """Each case's typical and mean seconds per call, at the machine's speed over all these turns."""
    names = list(dict.fromkeys(turn.case for turn in turns))
    design = _Design(
        _numbered([turn.case for turn in turns]),
        _numbered([turn.round for turn in turns]),
        _numbered([(turn.round, turn.lap) for turn in turns]),
    )
    case, lap = design.case, design.lap
    logs = np.log([statistics.median(turn.samples_s) for turn in turns])
    calls = np.array([len(turn.samples_s) for turn in turns], dtype=float)
    averages = np.array([statistics.fmean(turn.samples_s) for turn in turns])
    if len(names) == 1:
        return _alone(names[0], design.round, turns, logs, averages)
    cases, laps, pulls = _effects(design, logs)
    drift = _drift_margin(design.round, laps[lap])

    def fitted(seconds: Floats, errors: Floats, degrees: Floats) -> dict[str, Fitted]:
        rows = np.stack([seconds, errors, degrees], axis=1)
        return {
            name: Fitted(value, error, freedom, drift)
            for name, (value, error, freedom) in zip(names, rows.tolist(), strict=True)
        }

    # All of a case's time, over the time that its calls would take at one second a typical call.
    # A stall is the case's own, so it must not pass for a slow lap and cancel.
    pace = _others_pace(design, logs - cases[case], laps)
    means = _means(case, averages / pace, calls * pace)
    mean_errors = _errors(design, averages / pace / means[case] - 1, calls * pace)
    return Fit(
        fitted(np.exp(cases), *_errors(design, pulls, np.ones_like(logs))),
        fitted(means * np.mean(pace), *mean_errors),
    )


def _others_pace(design: _Design, offsets: Floats, laps: Floats) -> Floats:
    """How slow each turn's lap was. With under three turns, nothing says whose a delay is."""
    shared = np.bincount(design.lap) >= 3
    least = np.full(len(laps), np.inf)
    np.minimum.at(least, design.lap, offsets)
    return np.exp(np.where(shared, laps, least))[design.lap]


def _alone(
    name: str, rounds: Numbers, turns: Sequence[TimedTurn], logs: Floats, averages: Floats
) -> Fit:
    """With no rival, none of the drift cancels."""
    samples, drift = np.concatenate([turn.samples_s for turn in turns]), _drift_margin(rounds, logs)
    degrees = max(len(turns) - 1, 1)
    error = float(np.std(averages) / np.mean(averages)) / math.sqrt(degrees)
    return Fit(
        {name: Fitted(float(np.median(samples)), 0, degrees, drift, has_rivals=False)},
        {name: Fitted(float(np.mean(samples)), error, degrees, drift, has_rivals=False)},
    )
