"""The one comparer: how a figure moved between two records, and whether that can be trusted."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from vitbench.results import conditions
from vitbench.results.columns import Column
from vitbench.results.row import Row
from vitbench.schema import metrics, words
from vitbench.schema.accuracy import Accuracy, Disagreement
from vitbench.schema.caveats import GUESSED_SCORE, Caveat
from vitbench.schema.costs import Counts
from vitbench.schema.metrics import METRICS, OPERATOR_METRICS, Quantity
from vitbench.timing import proportions, ratios

#: Worst first.
ChangeVerdict = Literal[
    "regressed",
    "probably regressed",
    "not compared",
    "inconclusive",
    "accepted",
    "new",
    "improved",
    "unchanged",
]
WORST_FIRST: tuple[ChangeVerdict, ...] = get_args(ChangeVerdict)
REGRESSIONS = WORST_FIRST[:2]
#: Known to the last digit, timed with an interval, scored on the same images, read once with no
#: interval, or never measured.
Basis = Literal["exact", "timed", "paired", "reading", "estimate"]

_OTHER_IMAGES = Caveat.of("other_images", "scored on other images")
_MEMORY = ("memory", "activation_memory")
_ALWAYS_EXACT = (*metrics.COUNTED, "predicted_memory", "int8_share", "file_size")
#: Figures that are no metric of their own, and the metric whose doubts they share.
_SHARES_DOUBTS = {"weight_memory": "memory", "largest_batch": "memory"}


def _higher_is_better(metric: str) -> bool:
    return METRICS[metric].higher_is_better if metric in METRICS else metric == "largest_batch"


@dataclass(frozen=True)
class Change:
    """One figure of one case, or with the metric "case", its fate. One that does not `gate` is advice."""

    metric: str
    verdict: ChangeVerdict
    before: float | None = None
    after: float | None = None
    ratio: Quantity | None = None
    detail: str = ""
    gates: bool = True
    #: False for a crash, which a suite cannot accept.
    acceptable: bool = True
    basis: Basis = "exact"
    #: Why the two figures cannot be trusted in full, or set side by side.
    caveats: tuple[Caveat, ...] = ()
    #: Of a score: the points gained, on the images that both had.
    gain: Quantity | None = None
    #: Whether the best estimate is worse than the tolerance allows, however sure that is.
    past_tolerance: bool = False

    @property
    def fails(self) -> bool:
        return self.gates and self.verdict in (*REGRESSIONS, "not compared")

    @property
    def moved(self) -> bool:
        return self.verdict in ("regressed", "improved")

    @property
    def doubt(self) -> str:
        return "; ".join(dict.fromkeys(caveat.text.rstrip(".") for caveat in self.caveats))

    @property
    def explanation(self) -> str:
        return f"In doubt: {self.doubt}. {self.detail}".strip() if self.doubt else self.detail

    @property
    def worsening(self) -> Quantity:
        """Return the worsening as a share of the earlier figure. Without one, it is unbounded."""
        if self.ratio is None:
            return Quantity.exactly(math.inf)
        value, low, high = self.ratio
        if _higher_is_better(self.metric):
            return Quantity(1 - value, 1 - high, 1 - low)
        return Quantity(value - 1, low - 1, high - 1)

    @property
    def slowdown(self) -> Quantity:
        """Return a timing's new time over its old."""
        ratio = self.ratio or Quantity.exactly(1)
        return ratio.inverse if _higher_is_better(self.metric) else ratio

    @property
    def size(self) -> float:
        """Return a size to rank by, in which halving and doubling are alike."""
        return abs(math.log(self.ratio.value)) if self.ratio and self.ratio.value > 0 else math.inf


def between(
    metric: str, before: float, after: float, tolerance: float, higher_is_better: bool | None = None
) -> Change:
    """Compare two numbers that have no interval. `tolerance` is a share of the first."""
    if higher_is_better is None:
        higher_is_better = _higher_is_better(metric)
    verdict: ChangeVerdict = "unchanged"
    if abs(after - before) > tolerance * abs(before):
        verdict = "improved" if (after > before) == higher_is_better else "regressed"
    ratio = Quantity.exactly(after / before) if before else None
    return Change(metric, verdict, before, after, ratio, past_tolerance=verdict == "regressed")


def judged(slowdown: Quantity, threshold: float, lenient: bool = False) -> ChangeVerdict:
    """Judge a slowdown by its interval.

    With `lenient`, a change that is certain and probably past the threshold is called too.
    """
    centre, low, high = slowdown
    slower, faster = 1 + threshold, 1 / (1 + threshold)
    if low > slower or (lenient and low > 1 and centre > slower):
        return "regressed"
    if high < faster or (lenient and high < 1 and centre < faster):
        return "improved"
    return "unchanged" if faster <= low and high <= slower else "inconclusive"


def _basis(before: Row, after: Row, column: Column) -> Basis:
    name, both = column.name, (before, after)
    if column.is_estimate:
        return "estimate"
    if name in metrics.TOP and not column.is_score:
        return "paired"
    if name in metrics.TIMED:
        return "reading" if any(row.figures[name].is_point for row in both) else "timed"
    counted = name in _MEMORY and all(row.has_exact_memory for row in both)
    return "exact" if counted or column.is_score or name in _ALWAYS_EXACT else "reading"


def doubted(change: Change, before: Row, after: Row) -> Change:
    """Weaken a verdict by its figures' caveats.

    A figure that does not decide cannot show that all is well, but a regression is still reported.
    """
    metric = _SHARES_DOUBTS.get(change.metric, change.metric)
    caveats = [
        caveat for row in (before, after) for caveat in row.caveats if caveat.touches(metric)
    ]
    if before.preprocessing == after.preprocessing:  # a change under one guess is still a change
        caveats = [caveat for caveat in caveats if caveat.kind != GUESSED_SCORE]
    old, new, moved_into_view = before.counts, after.counts, False
    if old and new and old.uncounted and metric in OPERATOR_METRICS:
        then, now = old.uncounted_elements, new.uncounted_elements
        if then and then == now:  # what is left out is the same, so the rest can be compared
            caveats = [caveat for caveat in caveats if caveat.kind != "uncounted"]
        moved_into_view = any(
            name not in new.uncounted or now.get(name, 0) < then.get(name, 0)
            for name in old.uncounted
        )
    if not caveats:
        return change
    stands = change.verdict == "regressed" and not moved_into_view
    return replace(
        change, verdict="regressed" if stands else "inconclusive", caveats=tuple(caveats)
    )


def _incomparable(change: Change, *caveats: Caveat) -> Change:
    """Return the change of two figures that cannot be set side by side, and so give no estimate."""
    return replace(change, verdict="inconclusive", caveats=caveats, past_tolerance=False)


def _verdict_on(differing: Disagreement, points: float) -> ChangeVerdict:
    drop = proportions.drop(differing)
    if not differing.lost + differing.gained:
        return "unchanged"
    if drop.low > 0 and drop.value > points:
        return "regressed"
    if drop.high <= points:
        return "improved" if drop.high < 0 else "unchanged"
    return "inconclusive"


def of_drop(before: Row, after: Row, points: float) -> Change | None:
    """Compare two drops from a reference, image by image. It may grow by up to `points`."""
    old, new = ([*filter(None, (row.reference_accuracy, row.accuracy))] for row in (before, after))
    if not (before.drop and after.drop and (moved := proportions.growth_of_a_drop(old, new))):
        return None
    growth = proportions.drop(moved) if moved.lost + moved.gained else Quantity.exactly(0)
    change = Change(
        "top1_drop",
        _verdict_on(moved, points),
        before.drop.value,
        after.drop.value,
        # As a share of its score, like a fall in top-1, so that one limit can accept either.
        Quantity(*(1 + end / (new[-1].top1.value or 1) for end in growth)),
        detail=f"Its drop from {after.reference}.",
        gain=growth,
        past_tolerance=growth.value > points,
    )
    return doubted(change, before, after)


def _of_answers(change: Change, before: Accuracy, after: Accuracy, points: float) -> Change:
    """Compare two scores on the same images. A fall of up to `points` does not count."""
    differing = proportions.disagreement(before, after, metrics.TOP[change.metric])
    if differing is None:
        return _incomparable(replace(change, ratio=None), _OTHER_IMAGES)
    drop = proportions.drop(differing)
    base, now = proportions.on_shared_images(before, after, metrics.TOP[change.metric])
    gain, change = drop.negated, replace(change, before=base, after=now)
    detail = f"Of {differing.images:,} images, {differing.lost:,} turned wrong and {differing.gained:,} right."
    verdict = _verdict_on(differing, points)
    if not differing.lost + differing.gained:
        detail, gain = "", Quantity.exactly(0)
    elif verdict == "inconclusive":
        detail += f" {proportions.advice(differing, points)}"
    if differing.images < (most := max(before.images_scored, after.images_scored)):
        detail = (
            f"On the {differing.images:,} of {most:,} images that both scored. {detail}".strip()
        )
    ratio = Quantity(*(max(1 + end / base, 0) for end in gain)) if base else None
    return replace(
        change,
        verdict=verdict,
        ratio=ratio,
        gain=gain,
        detail=detail,
        past_tolerance=drop.value > points,
    )


def of_figure(
    before: Row,
    after: Row,
    column: Column,
    tolerance: float = 0,
    lenient: bool = False,
    confidence: float | None = None,
) -> Change:
    """Compare one figure of two rows.

    Timings that took turns together lose their drift, and others keep their absolute intervals.
    `tolerance` is a share, or for a measured score, points. `confidence` is as in
    `ratios.comparable`.
    """
    name, old, new = column.name, column.read(before), column.read(after)
    if old is None or new is None:
        lacking = before if old is None else after
        then, now = (side.value if side else None for side in (old, new))
        doubt = f"one run has none: {lacking.why_empty(name)}"
        return Change(
            name, "inconclusive", then, now, caveats=(Caveat.of("one_side_lacks", doubt),)
        )
    basis = _basis(before, after, column)
    change = between(name, old.value, new.value, tolerance, column.higher_is_better)
    if basis == "paired" and before.accuracy and after.accuracy:
        change = _of_answers(change, before.accuracy, after.accuracy, tolerance)
    if basis == "timed":
        ratio = ratios.between_runs(
            ratios.figure_of(after, name), ratios.figure_of(before, name), name, confidence
        )
        change = replace(change, ratio=ratio)
        verdict = judged(change.slowdown, tolerance, lenient)
        change = replace(
            change, verdict=verdict, past_tolerance=change.slowdown.value > 1 + tolerance
        )
    if caveats := conditions.caveats_between(before, after, name):
        return _incomparable(replace(change, basis=basis), *caveats)
    if column.higher_is_better is None and change.moved:
        change = replace(change, verdict="inconclusive")
    return doubted(replace(change, basis=basis), before, after)


def of_uncounted_work(old: Counts, new: Counts, tolerance: float) -> list[Change]:
    """Return any growth in work whose MACs are unknown, by the elements that it touched."""
    then, now = old.uncounted_elements, new.uncounted_elements
    grown = [
        name
        for name in new.uncounted
        if name not in old.uncounted or (name in then and now[name] > then[name] * (1 + tolerance))
    ]
    if not grown:
        return []
    before, after = (sum(side.get(name, 0) for name in grown) for side in (then, now))
    detail = f"More work that MACs leave out: {words.first_few(grown, ', ')}."
    change = between("uncounted_work", before, after, 0)
    return [replace(change, verdict="regressed", detail=detail)]


def _wrong_outputs(row: Row) -> str | None:
    return next((mark.text for mark in row.marks if mark.kind == "wrong_outputs"), None)


def new_fault_in_outputs(before: Row, after: Row) -> str | None:
    """Return in words how the outputs have turned wrong or stopped being finite, if they have."""
    # A mask may rightly hold infinities. A stored run may not say which output had them.
    unsaid = before.has_infinite_outputs and not before.not_finite
    newly = [fault for fault in after.not_finite if fault not in before.not_finite]
    if newly and not unsaid:
        return words.first_few(newly, ", ")
    return None if _wrong_outputs(before) else _wrong_outputs(after)
