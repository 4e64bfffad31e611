"""Claims that something equals something: a formula, a published value, or a property."""

import re
from collections.abc import Sequence
from typing import Any

from vitbench.claims.evidence import (
    Finding,
    Inconclusive,
    Observation,
    Ruling,
    shown,
    without_the_batch,
)
from vitbench.schema import metrics
from vitbench.schema.metrics import Quantity
from vitbench.suite import expressions
from vitbench.suite.claim_keys import Formula, Property, Value


def _observed(claim: Formula, observation: Observation) -> dict[str | None, list[float]]:
    """Return what the model shows, by module.

    Each module that matches must meet the formula itself.
    """
    if claim.metric in ("shape", "tokens"):
        if observation.record.shapes is None:
            raise observation.lacks("shapes")
        shapes = {
            n: without_the_batch(observation.record.shapes[n])
            for n in observation.matching(claim.module or "", observation.record.shapes)
        }
        if claim.metric == "tokens":
            for name, shape in shapes.items():
                if len(shape) != 2:
                    raise Inconclusive(
                        f"{name} outputs {shape}, in which channels cannot be told from positions. "
                        "Use `metric: shape`."
                    )
            return {name: [shape[0]] for name, shape in shapes.items()}
        for name, shape in shapes.items():
            if len(shape) == len(observation.record.shapes[name]) != len(claim.equals):
                raise Inconclusive(
                    f"{name} outputs {shape} for one image, with no axis that is the batch's alone. "
                    "Give a length for every axis."
                )
        return {name: list(shape) for name, shape in shapes.items()}
    if claim.module is None or observation.record.counts is None:
        return {None: [observation.figure(claim.metric).value]}
    modules = observation.matching(claim.module, observation.record.counts.by_module)
    observation.figure(claim.metric)  # which raises if the figure can decide nothing
    return {name: [observation.of_modules(claim.metric, [name])] for name in modules}


def judge_formula(claim: Formula, observations: Sequence[Observation]) -> Finding:
    def text(numbers: Sequence[Any]) -> str:
        return " x ".join(f"{n:,}" if isinstance(n, int) else f"{n:,.2f}" for n in numbers)

    points, misses = [], []
    varied = [name for name in observations[0].variables if name not in claim.let]
    for observation in observations:
        exact = [
            expressions.evaluate(expression, observation.variables) for expression in claim.equals
        ]
        expected = [expressions.plain(number) for number in exact]
        observed = _observed(claim, observation)
        # One row a point: the first module that disagrees, or else the first of all.
        module = next((name for name in observed if observed[name] != exact), next(iter(observed)))
        place = {name: expressions.plain(observation.variables[name]) for name in varied}
        point = {
            **place,
            "module": module,
            "observed": text(observed[module]),
            "formula": text(expected),
        }
        points.append(point)
        if observed[module] != exact:
            misses.append(point)
    if not misses:
        summary = f"The model shows what the formula gives at all {len(points)} points."
        if len(points) == 1:
            summary = f"The model shows {points[0]['observed']}, as the formula gives."
        return Finding("holds", summary, {"points": points})
    first = misses[0]
    where = ", ".join(f"{name}={first[name]}" for name in varied)
    summary = (
        f"Wrong at {len(misses)} of {len(points)} points. At {where}, {first['module'] or 'the model'} "
        f"shows {first['observed']} and the formula gives {first['formula']}."
    )
    return Finding("refuted", summary, {"counterexample": first, "points": points})


def _names_the_device(stated: str, actual: str) -> bool:
    """Tell whether every word of the stated hardware is a word of the device's name."""
    stated_words, actual_words = (
        set(re.findall(r"[a-z0-9]+", t.lower())) for t in (stated, actual)
    )
    return stated_words <= actual_words


def judge_value(claim: Value, observations: Sequence[Observation]) -> Finding:
    (observation,) = observations
    value = observation.figure(claim.metric, claim.module)
    if claim.without is not None:
        value = Quantity.exactly(
            value.value - observation.figure(claim.metric, claim.without).value
        )
    difference = value.value / claim.equals - 1
    summary = (
        f"{shown(claim.metric, value.value)} here, against {shown(claim.metric, claim.equals)} "
        f"({difference:+.1%})."
    )
    details = {"points": [observation.point(value, claimed=claim.equals)], "difference": difference}
    here = observation.record.conditions.hardware if observation.record.conditions else ""
    if (
        claim.metric in metrics.TIMED
        and claim.hardware
        and not _names_the_device(claim.hardware, here)
    ):
        why = f"It was published for {claim.hardware}, and this ran on {here}."
        return Finding("inconclusive", f"{why} {summary}", details)
    allowed = max(claim.tolerance * claim.equals, claim.rounded_to / 2)
    outcome: Ruling = "inconclusive"
    if claim.equals - allowed <= value.low and value.high <= claim.equals + allowed:
        outcome = "holds"
    elif value.high < claim.equals - allowed or value.low > claim.equals + allowed:
        outcome, details["counterexample"] = (
            "refuted",
            observation.point(value, claimed=claim.equals),
        )
    else:
        summary += " Its interval reaches both inside and outside the tolerance."
    return Finding(outcome, summary, details)


def judge_property(claim: Property, observations: Sequence[Observation]) -> Finding:
    points: list[dict[str, Any]] = []
    for observation in observations:
        if observation.record.property_error is None:
            raise Inconclusive(
                f"{claim.function} failed at {observation.case.size_text}. {observation.record.reason}"
            )
        size, error = observation.case.size_text, observation.record.property_error
        points.append({"model": observation.case.label, "size": size, "error": error})
    miss = next((point for point in points if point["error"] > claim.tolerance), None)
    worst = miss or max(points, key=lambda point: point["error"])
    summary = (
        f"The {'' if miss else 'largest '}error is {worst['error']:.3g}, at {worst['size']}; "
        f"the tolerance is {claim.tolerance:g}."
    )
    if miss:
        return Finding("refuted", summary, {"counterexample": miss, "points": points})
    return Finding("holds", summary, {"points": points})
