"""Scores a candidate, as far as it takes to say whether it keeps the budget of accuracy."""

from vitbench.schema.accuracy import Accuracy
from vitbench.schema.record import Record
from vitbench.timing import proportions
from vitbench.tune import budget
from vitbench.tune.candidates import Candidate
from vitbench.tune.field import Field
from vitbench.tune.stages import with_limit

_FEWEST_AT_A_LOOK, _FIRST_LOOK = 100, 0.25
# A sample is taken only if it saves this much, since every image narrows the interval.
_WORTH_A_SAMPLE = 1.5


class Referee:
    """Scoring eager fp32 may take about `seconds`, which limits the images for everyone."""

    def __init__(self, field: Field, images: int, seconds: float) -> None:
        self._field, self._images, self._seconds = field, images, seconds
        self._lossy_ones_scored = 0

    def settle(self) -> Candidate:
        """Judge the first in speed, until one passes."""
        field = self._field
        while not (first := field.first_of(field.running())).passed:
            if field.at_its_best_batch(first) is first and not first.why_not:
                points = field.wish.max_drop
                first.why_not = None if points is None else self._objection(first, points)
                first.passed = not first.why_not
        return first

    def _score(self, candidate: Candidate, images: int) -> Record:
        what = f"Scoring {candidate.title} on {images:,} images"
        (record,) = self._field.measure(what, [with_limit(candidate.case, images)], "accuracy")
        candidate.scored = record
        return record

    def _score_eager(self) -> None:
        eager = self._field.eager
        assert eager.record
        series = eager.record.latency or eager.record.throughput
        assert series
        a_second = (eager.record.batch_size or 1) / series.centre_s
        affordable = max(self._seconds * a_second, _FEWEST_AT_A_LOOK)
        if _WORTH_A_SAMPLE * affordable < self._images:
            self._images = int(float(f"{affordable:.1g}"))  # a round number
        self._score(eager, self._images)

    def _objection(self, candidate: Candidate, points: float) -> str | None:
        level = budget.confidence(self._lossy_ones_scored if candidate.is_lossy else 0)
        if not self._field.eager.scored and not budget.too_few(self._images, points, level):
            self._score_eager()
        if too_few := budget.too_few(self._images, points, level):
            otherwise = " Without --dataset, its output error would admit it."
            return too_few if candidate.is_lossy else too_few + otherwise
        reference = self._field.eager.scored
        assert reference
        if not (reference.accuracy and not reference.doubts("top1_drop")):
            doubts = "; ".join(reference.doubts("top1_drop")) or reference.reason
            return f"No drop can be judged, since in eager fp32 {doubts}."
        self._lossy_ones_scored += candidate.is_lossy
        return self._by_its_drop(candidate, reference.accuracy, points, level)

    def _by_its_drop(
        self, candidate: Candidate, reference: Accuracy, points: float, level: float
    ) -> str | None:
        """Return an objection to its drop.

        An early look can only reject it, so that costs none of the allowance.
        """
        part = int(_FIRST_LOOK * self._images)
        early = [part] if candidate.is_lossy and part >= _FEWEST_AT_A_LOOK else []
        for images in (*early, self._images):
            scored = self._score(candidate, images)
            differing = scored.accuracy and proportions.disagreement(reference, scored.accuracy)
            if not differing:
                return budget.fault(scored) or "No image was left to score."
            objection = budget.drop_objection(differing, points, level)
            if (
                images in early
                and objection
                and budget.is_hopeless(differing, self._images, points, level)
            ):
                break
        candidate.loses_too_much = objection is not None
        return objection
