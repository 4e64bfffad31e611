"""Does a metric have a given degree? Counts are decided exactly, measurements from a fit."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from vitbench.claims.evidence import (
    Finding,
    Inconclusive,
    Observation,
    Ruling,
    shown,
    without_the_batch,
)
from vitbench.counting import laws
from vitbench.schema import metrics
from vitbench.schema.metrics import Quantity
from vitbench.suite.claim_keys import Scaling
from vitbench.timing import intervals, ratios

# A fixed overhead takes one more.
_FEWEST_FOR_A_SLOPE = 3
_LEVEL = 1.03


class _Variable(NamedTuple):
    """What the degree is in, in words."""

    symbol: str
    meaning: str
    steps: str = "sizes"

    @classmethod
    def of(cls, claim: Scaling) -> "_Variable":
        if claim.over:
            return cls(claim.over, f"the argument {claim.over}", f"values of {claim.over}")
        return cls("N", "N tokens") if claim.tokens else cls("P", "P pixels")


def judge(claim: Scaling, observations: Sequence[Observation]) -> Finding:
    if not (claim.overhead or claim.resolutions or claim.over):
        # The slope names its sizes, so it can do without those that were too slow for this device.
        observations = [
            observation for observation in observations if observation.record.status != "skipped"
        ] or observations
    values = [observation.figure(claim.metric, claim.module) for observation in observations]
    xs, own_key = [observation.case.pixels for observation in observations], None
    if claim.tokens:
        xs, own_key = _token_counts(claim.tokens, observations), "tokens"
    elif claim.over:
        xs, own_key = (
            [observation.case.args[claim.over] for observation in observations],
            "argument",
        )
    points = [
        observation.point(value, **({own_key: x} if own_key else {}))
        for x, value, observation in sorted(
            zip(xs, values, observations, strict=True), key=lambda p: p[0]
        )
    ]
    paired = (observation.record.paired(claim.metric) for observation in observations)
    figures = list(map(ratios.Figure, values, paired))
    exact = claim.metric in metrics.COUNTED
    needed = claim.degree + 2 if exact else _FEWEST_FOR_A_SLOPE + claim.overhead
    if len(set(xs)) < needed:
        raise Inconclusive(
            f"It takes {needed} different {_Variable.of(claim).steps} to decide this, not {len(set(xs))}."
        )
    if exact:
        outcome, summary, details = _exactly(claim, sorted(xs), points)
        if outcome == "holds" and (faster := _outgrowing(claim, xs, observations)):
            outcome = "inconclusive"
            summary += f" But {laws.outgrown_by(faster)}."
    elif claim.degree == 0:
        outcome, summary, details = _stays_level(ratios.comparable(figures, claim.metric))
    elif claim.overhead:
        values = ratios.comparable(figures, claim.metric)
        outcome, summary, details = _from_a_fit(claim.degree, claim.tolerance, xs, values)
    else:
        slope = ratios.exponent(xs, figures, claim.metric)
        outcome, summary, details = _from_the_slope(claim, slope, points)
    details |= {"over": claim.over} if claim.over else {}
    return Finding(outcome, summary, {**details, "metric": claim.metric, "points": points})


def _outgrowing(
    claim: Scaling, xs: Sequence[int], observations: Sequence[Observation]
) -> list[str]:
    """Name what else in the model's work has a higher degree than is claimed."""
    if claim.metric == "params":
        return []
    series: dict[str, list[tuple[int, int]]] = {}
    for x, observation in zip(xs, observations, strict=True):
        assert observation.record.counts
        by_module = observation.record.counts.by_module
        modules = [by_module[name] for name in observation.matching(claim.module or "", by_module)]
        for name in modules[0].beside_macs:
            series.setdefault(name, []).append((x, sum(m.beside_macs[name] for m in modules)))
    return [name for name, points in series.items() if laws.outgrows(points, claim.degree)]


def _token_counts(pattern: str, observations: Sequence[Observation]) -> list[int]:
    shapes = []
    for observation in observations:
        modules = observation.record.counts.by_module if observation.record.counts else {}
        ran = (name for name, module in modules.items() if module.output_shape)
        shapes.append(
            without_the_batch(modules[observation.matching(pattern, ran)[0]].output_shape or ())
        )
    # Channels are last unless the last axis grows with the image.
    channel_axis = -1 if len({shape[-1] for shape in shapes}) == 1 else 0
    return [math.prod(shape) // shape[channel_axis] for shape in shapes]


def _exactly(claim: Scaling, xs: list[int], points: list[dict[str, Any]]) -> Finding:
    variable, meaning, steps = _Variable.of(claim)
    exact: list[Any] = [Fraction(str(x)) for x in xs]
    pairs = [(x, point["value"]) for x, point in zip(exact, points, strict=True)]
    distinct = list(dict(reversed(pairs)).items())[::-1]
    fitted = laws.Polynomial.through(distinct[: claim.degree + 1])
    misses = [
        (x, point) for x, point in zip(exact, points, strict=True) if fitted(x) != point["value"]
    ]
    if not misses:
        law = fitted.text(variable)
        summary = f"Exactly {law}, in {meaning}, at all {len(points)} {steps}."
        if fitted.degree == claim.degree:
            return Finding("holds", summary, {"law": law})
        return Finding("refuted", f"The degree is {fitted.degree}. {summary}", {"law": law})
    x, point = misses[0]
    expected = float(fitted(x))
    place = f"{claim.over}={point['argument']}" if claim.over else point["size"]
    summary = (
        f"Degree {claim.degree} through the smallest {steps} gives {shown(claim.metric, expected)} at "
        f"{place}, where the count is {shown(claim.metric, point['value'])}."
    )
    details: dict[str, Any] = {"counterexample": {**point, "expected": expected}}
    if true_law := laws.checked_polynomial(pairs):
        details["law"] = true_law.text(variable)
        summary += f" The law is {details['law']}, in {meaning}."
    return Finding("refuted", summary, details)


def _stays_level(values: Sequence[Quantity]) -> Finding:
    """Judge a claim of constant cost by the change itself, since any exponent fits a constant."""
    spread, low, high = intervals.ratio(max(values), min(values))
    summary = f"The largest is {spread:.3f}× the smallest ({low:.3f} to {high:.3f})."
    outcome: Ruling = "holds" if high <= _LEVEL else "refuted" if low > _LEVEL else "inconclusive"
    return Finding(outcome, f"{summary} Up to {_LEVEL}× counts as constant.", {})


def _from_the_slope(claim: Scaling, slope: Quantity, points: list[dict[str, Any]]) -> Finding:
    exponent, low, high = slope
    first, last = (point["argument" if claim.over else "size"] for point in (points[0], points[-1]))
    summary = f"From {first} to {last}, the exponent is {exponent:.2f} ({low:.2f} to {high:.2f})."
    least, most = claim.degree - claim.tolerance, claim.degree + claim.tolerance
    outcome: Ruling = "inconclusive"
    if least <= low and high <= most:
        outcome = "holds"
    elif low > most or high < least:
        outcome = "refuted"
    else:
        summary += f" It may or may not be within {claim.tolerance:g} of {claim.degree}."
    return Finding(outcome, summary, {"fit": {"exponent": exponent, "low": low, "high": high}})


def _from_a_fit(
    degree: int, tolerance: float, xs: Sequence[int], values: Sequence[Quantity]
) -> Finding:
    exponent, low, high = ratios.exponent_beyond_an_overhead(xs, values)
    summary = f"Beyond a fixed overhead, the exponent is {exponent:.2f} ({low:.2f} to {high:.2f})."
    outcome: Ruling = "inconclusive"
    if degree - tolerance <= low and high <= degree + tolerance:
        outcome = "holds"
    elif low > degree + tolerance or high < degree - 1 + tolerance:
        outcome = "refuted"
    elif high < degree - tolerance:
        summary += f" Lower terms may hide one of degree {degree}: try larger sizes."
    else:
        summary += f" That is too wide to tell whether it is within {tolerance:g} of {degree}."
    return Finding(outcome, summary, {"fit": {"exponent": exponent, "low": low, "high": high}})
