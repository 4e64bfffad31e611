"""Intervals for a share of right answers, and for the difference of two on the same images."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

from vitbench.schema.accuracy import NOT_SCORED, RIGHT, Accuracy, Disagreement
from vitbench.schema.metrics import Quantity

_HALVINGS, _MOST_IMAGES = 40, 10**8
# In images. Summed exactly over many rates, the least coverage is then 94.7%, and without it 93.2%.
_PAIRED_CORRECTION = 0.25


def _edge(inside: float, outside: float, is_inside: Callable[[float], bool]) -> float:
    """Find by bisection where `is_inside` stops being true."""
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_inside(middle) else (inside, middle)
    return outside


def share(right: int, images: int) -> Quantity:
    """Return per cent with Wilson's 95% interval. Uncorrected for continuity, it could hold 92%."""
    from scipy import stats  # slow to import, and most commands take no interval

    low, high = stats.binomtest(right, images).proportion_ci(method="wilsoncc")
    return Quantity(100 * (right / images), 100 * float(low), 100 * float(high))


def drop(differing: Disagreement, confidence: float = 0.95) -> Quantity:
    """Return the drop in points, with Tango's score interval (1998).

    That has width even if no image differs.
    """
    lost, gained, images = differing
    z = NormalDist().inv_cdf((1 + confidence) / 2)

    def is_inside(true: float) -> bool:
        # The likeliest chance of a gain, if the drop were `true`, is the root of a quadratic.
        b = (2 * images - lost + gained) * true - lost - gained
        root = math.sqrt(max(b * b + 8 * images * gained * true * (1 - true), 0))
        variance = images * ((root - b) / (2 * images) + true * (1 - true))
        gap = abs(lost - gained - images * true) - _PAIRED_CORRECTION
        return gap <= z * math.sqrt(max(variance, 0))

    value = (lost - gained) / images
    return Quantity(100 * value, *(100 * _edge(value, end, is_inside) for end in (-1, 1)))


def images_to_decide(
    differing: Disagreement, points: float, confidence: float = 0.95
) -> int | None:
    """Return how many images, at these rates, would put the drop's interval on one side of `points`."""

    def is_open(log_images: float) -> bool:
        scale = math.exp(log_images) / differing.images
        _, low, high = drop(Disagreement(*(scale * count for count in differing)), confidence)
        return low <= points < high

    if is_open(most := math.log(_MOST_IMAGES)):
        return None
    needed = math.exp(_edge(math.log(differing.images), most, is_open))
    step = 10 ** max(int(math.log10(needed)) - 1, 0)
    return math.ceil(needed / step) * step


def advice(differing: Disagreement, points: float, confidence: float = 0.95) -> str:
    if (needed := images_to_decide(differing, points, confidence)) is None:
        return "At these rates, no number of images would decide."
    return f"Deciding would take about {needed:,} images, and {differing.images:,.0f} were scored."


def _shared(first: Accuracy, second: Accuracy, top: int) -> list[tuple[bool, bool]]:
    """Return, for each image that both scored, whether each was right."""
    if not first.is_of_the_same_images(second):
        return []
    right = RIGHT[:top]
    return [
        (ours in right, theirs in right)
        for ours, theirs in zip(first.ranks, second.ranks, strict=False)
        if NOT_SCORED not in (ours, theirs)
    ]


def disagreement(first: Accuracy, second: Accuracy, top: int = 1) -> Disagreement | None:
    """Count the images that only one of the two got right. Return None if they share no image."""
    both = _shared(first, second, top)
    return (
        Disagreement(both.count((True, False)), both.count((False, True)), len(both))
        if both
        else None
    )


def on_shared_images(first: Accuracy, second: Accuracy, top: int = 1) -> list[float]:
    """Return each one's score on the images that both scored, in per cent."""
    return [100 * sum(hits) / len(hits) for hits in zip(*_shared(first, second, top), strict=True)]


def growth_of_a_drop(before: Sequence[Accuracy], after: Sequence[Accuracy]) -> Disagreement | None:
    """Count by how much each image moved a drop. Each side is a reference's score and a model's."""
    scores = [*before, *after]
    if not all(scores[0].is_of_the_same_images(other) for other in scores):
        return None
    shared = (
        signs for signs in zip(*(s.ranks for s in scores), strict=False) if NOT_SCORED not in signs
    )
    hits = ([sign == RIGHT[0] for sign in signs] for signs in shared)
    moves = [(base - model) - (old_base - old_model) for old_base, old_model, base, model in hits]
    lost, gained = (sum(abs(move) for move in moves if move * sign > 0) for sign in (1, -1))
    return Disagreement(lost, gained, max(len(moves), lost + gained)) if moves else None
