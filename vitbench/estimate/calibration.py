"""Measured steps become a profile, with its error on families that were held out."""

import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import stats

from vitbench.estimate.fitting import Floats, MeasuredStep, Problem
from vitbench.estimate.profiles import DeviceProfile, Errors, HeldOut, ProfileSettings, Seen
from vitbench.schema.errors import InputError

FEWEST_ROWS, FEWEST_FAMILIES = 30, 6
_FOLDS = 6


def _folds(steps: Sequence[MeasuredStep]) -> np.ndarray:
    """Return each step's fold. Each family goes whole into the fold that is smallest so far."""
    sizes, fold_of = [0] * _FOLDS, {}
    for family, count in sorted(
        Counter(s.family for s in steps).items(), key=lambda e: (-e[1], e[0])
    ):
        fold_of[family] = sizes.index(min(sizes))
        sizes[fold_of[family]] += count
    return np.array([fold_of[step.family] for step in steps])


def _by_macs_alone(steps: Sequence[MeasuredStep], folds: np.ndarray) -> Floats:
    """Return the errors of the best power law in the MACs of a batch."""
    macs = np.log([max(step.macs, 1) for step in steps])
    seconds = np.log([step.seconds / step.batch for step in steps])
    errors = np.zeros(len(steps))
    for held in (folds == fold for fold in range(_FOLDS)):
        line = np.polynomial.Polynomial.fit(macs[~held], seconds[~held], 1)
        errors[held] = line(macs[held]) - seconds[held]
    return errors


def _summary(steps: Sequence[MeasuredStep], errors: Floats) -> Errors:
    measured = np.array([step.batch / step.seconds for step in steps])
    estimated = measured / np.exp(errors)
    median, tail = np.percentile(np.abs(estimated / measured - 1), [50, 90]).round(3)
    ranks = round(stats.spearmanr(estimated, measured).statistic, 3)
    return Errors(median=median, percentile_90=tail, rank_correlation=ranks)


def _interval(errors: Floats) -> tuple[float, float]:
    """Return the 90% interval of errors.

    Few rows give their range, which is wider than percentiles.
    """
    return float(np.quantile(errors, 0.05, method="lower")), float(
        np.quantile(errors, 0.95, method="higher")
    )


def held_out_errors(problem: Problem, folds: np.ndarray) -> Floats:
    errors = np.zeros(len(folds))
    for held in (folds == fold for fold in range(_FOLDS)):
        errors[held] = problem.errors(problem.solve(np.flatnonzero(~held)), np.flatnonzero(held))
    return errors


def _held_out(steps: Sequence[MeasuredStep], problem: Problem) -> HeldOut:
    errors = held_out_errors(problem, folds := _folds(steps))
    inside = 0
    for held in (folds == fold for fold in range(_FOLDS)):
        low, high = _interval(errors[~held])
        inside += int(np.sum((low <= errors[held]) & (errors[held] <= high)))
    low, high = np.exp(_interval(errors)).round(3)
    return HeldOut(
        rows=len(steps),
        models=len({step.model for step in steps}),
        families=len({step.family for step in steps}),
        operators=_summary(steps, errors),
        macs_alone=_summary(steps, _by_macs_alone(steps, folds)),
        interval=(min(low, 1), max(high, 1)),
        interval_holds=round(inside / len(steps), 3),
    )


def _seen(steps: Sequence[MeasuredStep]) -> Seen:
    batches, pixels = sorted(step.batch for step in steps), [step.pixels for step in steps]
    seconds = [float(f"{step.seconds:.3g}") for step in steps]
    return Seen(
        # A few giants at a tiny batch say nothing of other models there.
        batch_sizes=(batches[len(batches) // 50], batches[-1]),
        usual_batch_size=statistics.median_high(batches),
        pixels=(min(pixels), max(pixels)),
        step_seconds=(min(seconds), max(seconds)),
    )


def check_enough(steps: Sequence[MeasuredStep], left_out: str) -> None:
    families = len({step.family for step in steps})
    if len(steps) < FEWEST_ROWS or families < FEWEST_FAMILIES:
        raise InputError(
            f"Too few usable rows: {len(steps)}, from {families} families of models. A profile needs "
            f"{FEWEST_ROWS}, from {FEWEST_FAMILIES}, as `vitbench run calibration` gives.{left_out}"
        )


def calibrate(
    steps: Sequence[MeasuredStep], settings: ProfileSettings, source: str
) -> DeviceProfile:
    problem = Problem(steps, autocast=settings.cast == "autocast")
    return DeviceProfile(
        settings=settings,
        source=source,
        held_out=_held_out(steps, problem),
        seen=_seen(steps),
        costs=problem.costs(problem.solve(np.arange(len(steps)))),
    )
