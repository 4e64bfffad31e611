"""One model against another, or several in an order, with the sizes at which they cross."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from vitbench.claims.evidence import Finding, Inconclusive, Observation, shown
from vitbench.counting import laws
from vitbench.results import units
from vitbench.schema import metrics
from vitbench.schema.metrics import Quantity
from vitbench.suite.claim_keys import Comparison
from vitbench.timing import intervals, proportions, ratios


class _Pair(NamedTuple):
    first: Observation
    second: Observation
    top: Quantity
    bottom: Quantity
    #: The same two without the drift that they share, and so fit to divide.
    comparable: Sequence[Quantity]

    @classmethod
    def of(cls, claim: Comparison, first: Observation, second: Observation) -> "_Pair":
        top, bottom = (
            ratios.Figure(
                observation.figure(claim.metric, claim.module),
                observation.record.paired(claim.metric),
                observation.record.accuracy,
            )
            for observation in (first, second)
        )
        comparable = ratios.comparable([top, bottom], claim.metric)
        return cls(first, second, top.absolute, bottom.absolute, comparable)

    def sign(self, factor: float = 1) -> int | None:
        top, bottom = self.comparable
        scaled = bottom if factor == 1 else Quantity(*(factor * end for end in bottom))
        return intervals.order(top, scaled)

    def text(self, metric: str) -> str:
        top, bottom = self.comparable
        ratio = f" ({top.value / bottom.value:.4g}×)" if bottom.value else ""
        if metric in metrics.TIMED:
            ratio = " ({:.3g}×, from {:.3g} to {:.3g})".format(*intervals.ratio(top, bottom))
        if metric in metrics.TOP:
            ahead = Quantity(*(end - bottom.value for end in top))
            ratio = f", a difference in points of {units.points(ahead, '+')} on the same images"
        return (
            f"At {self.first.case.size_text}, {self.first.case.label} has "
            f"{shown(metric, self.top.value)} and {self.second.case.label} has "
            f"{shown(metric, self.bottom.value)}{ratio}."
        )


def _pairs(claim: Comparison, observations: Sequence[Observation]) -> list[_Pair]:
    by_size: dict[tuple[int, int], list[Observation]] = {}
    for observation in sorted(
        observations, key=lambda observation: (observation.case.pixels, observation.side)
    ):
        by_size.setdefault(observation.case.size, []).append(observation)
    pairs = []
    for models in by_size.values():
        rank = {
            model.side: model.figure(claim.by).value if claim.by else model.side for model in models
        }
        for a, b in itertools.combinations(
            sorted(models, key=lambda observation: rank[observation.side]), 2
        ):
            if rank[a.side] < rank[b.side]:
                pairs.append(_Pair.of(claim, a, b))
    if not pairs:
        raise Inconclusive(f"These models have equal {claim.by}, so there is no order to check.")
    return pairs


def _agrees(claim: Comparison, pair: _Pair) -> bool | None:
    if claim.relation != "ratio":
        sign = pair.sign(claim.factor)
        return None if sign is None else sign == (1 if claim.relation == "more" else -1)
    from_below = pair.sign(claim.factor * max(1 - claim.tolerance, 1e-12))
    from_above = pair.sign(claim.factor * (1 + claim.tolerance))
    if from_below == -1 or from_above == 1:
        return False
    return None if None in (from_below, from_above) else True


def _crossings(claim: Comparison, pairs: Sequence[_Pair]) -> list[str]:
    duels: dict[tuple[str, str], list[_Pair]] = {}
    for pair in pairs:
        if pair.first.side > pair.second.side:
            pair = _Pair.of(claim, pair.second, pair.first)
        duels.setdefault((pair.first.case.label, pair.second.case.label), []).append(pair)
    sentences = []
    for duel in duels.values():
        first, second = duel[0].first.case.label, duel[0].second.case.label
        for before, after, sign in laws.crossings((pair.first.case, pair.sign()) for pair in duel):
            sentences.append(
                f"{first} goes {'above' if sign > 0 else 'below'} {second} between "
                f"{before.size_text} and {after.size_text}."
            )
        if claim.metric in metrics.COUNTED:
            top, bottom = (
                laws.checked_polynomial(
                    (p.first.case.pixels, int(getattr(p, end).value)) for p in duel
                )
                for end in ("top", "bottom")
            )
            meetings = top.meets(bottom) if top and bottom else []
            for pixels in (p for p in meetings if p >= duel[0].first.case.pixels):
                sentences.append(
                    f"The laws of {first} and {second} through these sizes meet at a side of "
                    f"{math.sqrt(pixels):.0f} px."
                )
    return sentences


def _point(claim: Comparison, observation: Observation) -> dict[str, Any]:
    value = observation.figure(claim.metric, claim.module)
    whole = observation.figure(claim.metric).value
    return observation.point(
        value, **({"share": value.value / whole} if claim.module and whole else {})
    )


def judge(claim: Comparison, observations: Sequence[Observation]) -> Finding:
    pairs = _pairs(claim, observations)
    crossings = _crossings(claim, pairs)
    points = [
        _point(claim, observation)
        for observation in sorted(observations, key=lambda e: (e.side, e.case.pixels))
    ]
    details: dict[str, Any] = {"crossings": crossings, "metric": claim.metric, "points": points}
    if claim.relation == "overtakes":
        if len(pairs) < 2:
            raise Inconclusive("Overtaking takes at least two sizes.")
        worse = -1 if metrics.METRICS[claim.metric].higher_is_better else 1
        pairs = [pairs[0], pairs[-1]]
        signs = zip((pair.sign(claim.factor) for pair in pairs), (worse, -worse), strict=True)
        answers = [None if sign is None else sign == wanted for sign, wanted in signs]
    else:
        answers = [_agrees(claim, pair) for pair in pairs]
    crossed = (
        " ".join(["", *crossings])
        if len(crossings) <= 6
        else f" They cross {len(crossings)} times."
    )
    if False in answers:
        miss = pairs[answers.index(False)]
        details["counterexample"] = miss.first.point(
            miss.top, other=miss.second.case.label, other_value=miss.bottom.value
        )
        return Finding("refuted", miss.text(claim.metric) + crossed, details)
    if None in answers:
        close = pairs[answers.index(None)]
        why = "They are tied: the" if close.sign() is None else "The"
        summary = f"{close.text(claim.metric)} {why} intervals are too wide to decide."
        theirs, ours = close.second.record.accuracy, close.first.record.accuracy
        if claim.metric in metrics.TOP and claim.relation != "ratio" and theirs and ours:
            differing = proportions.disagreement(theirs, ours, metrics.TOP[claim.metric])
            allowed = (1 - claim.factor) * close.bottom.value
            summary += f" {proportions.advice(differing, allowed)}" if differing else ""
        return Finding("inconclusive", summary, details)
    every = (
        f"True of all {len(pairs)} pairs. "
        if len(pairs) > 1 and claim.relation != "overtakes"
        else ""
    )
    return Finding("holds", every + pairs[-1].text(claim.metric) + crossed, details)
