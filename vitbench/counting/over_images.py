"""Counts of a model whose cost depends on the image: every batch is traced, and the mean is taken."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vitbench.counting import output_tokens
from vitbench.counting.tracing import Trace
from vitbench.schema import words
from vitbench.schema.costs import KINDS, Counts, lineage
from vitbench.subject.subject import Size

# A turn goes through every batch that is timed, and they all wait in the device's memory.
_FEWEST_TIMED, _MOST_TIMED, _MOST_IMAGES_TIMED = 8, 64, 2048
_NEAR_THE_MEAN = 0.02


class Batch(NamedTuple):
    positions: tuple[int, ...]
    macs_per_image: float
    #: What its largest operator reads and writes.
    most_bytes: int


def _mean(batches: Sequence[Batch]) -> float:
    return statistics.fmean(batch.macs_per_image for batch in batches)


class OverImages:
    """The batches that have been traced so far."""

    def __init__(self, size: Size | None) -> None:
        self.batches: list[Batch] = []
        self._size, self._images = size, 0
        self._on_input: set[float] = set()
        self._tokens: list[int | None] = []
        self._by_kind: Counter[str] = Counter()
        self._macs_by_module: Counter[str] = Counter()
        self._activations_by_module: Counter[str] = Counter()
        self._uncounted: set[str] = set()

    def add(self, positions: tuple[int, ...], trace: Trace) -> None:
        images, total, on_input = len(positions), 0, 0
        for work in trace.work:
            if work.kind == "uncounted":
                self._uncounted.add(work.operator)
            elif macs := work.macs - work.padding_macs:
                total += macs
                on_input += macs if work.on_input else 0
                self._by_kind[work.kind] += macs
                for name in lineage(work.module):
                    self._macs_by_module[name] += macs
                    self._activations_by_module[name] += work.elements
        most_bytes = max((work.bytes_moved for work in trace.work), default=0)
        self.batches.append(Batch(positions, total / images, most_bytes))
        self._images += images
        self._on_input.add(on_input / images)
        self._tokens += [output_tokens.of(trace.shapes, self._size, images)] * images

    def always_cost(self, macs_on_input: int) -> bool:
        return self._on_input == {macs_on_input}

    def macs_by_position(self) -> dict[int, int]:
        """Return each image's share of its batch's MACs."""
        return {p: round(batch.macs_per_image) for batch in self.batches for p in batch.positions}

    def as_counts(self, of_one_image: Counts) -> Counts:
        """Return counts whose MACs and activations are the means for an image."""

        def mean(total: int) -> int:
            return round(total / self._images)

        # A fast path multiplies less than its paper does, by the same amount for every image.
        saved = of_one_image.macs - of_one_image.executed_macs
        costs = [macs + saved for macs in self.macs_by_position().values()]
        macs = mean(self._by_kind.total()) + saved
        by_kind = {kind: mean(self._by_kind[kind]) for kind in KINDS}
        by_kind[max(by_kind, key=by_kind.__getitem__)] += macs - sum(by_kind.values())
        by_module = {
            name: module.model_copy(
                update={
                    "macs": mean(self._macs_by_module[name]) if name else macs,
                    "activations": mean(self._activations_by_module[name]),
                    "unseen": module.unseen and not self._macs_by_module[name],
                }
            )
            for name, module in of_one_image.by_module.items()
        }
        tokens = list(filter(None, self._tokens))
        note = f"its cost depends on the image, so MACs and times are means over {words.counted(self._images, 'image')}"
        means = {
            "macs": macs,
            "executed_macs": macs - saved,
            "activations": by_module[""].activations,
            "output_tokens": mean(sum(tokens)) if len(tokens) == self._images else None,
            "by_kind": by_kind,
            "by_module": by_module,
            "uncounted": tuple(sorted({*of_one_image.uncounted, *self._uncounted})),
            "macs_range": (min(costs), max(costs)),
            "macs_median": round(statistics.median(costs)),
            "macs_sd": float(np.std(costs)),
            "notes": (*of_one_image.notes, note),
        }
        return of_one_image.model_copy(update=means)

    def heaviest(self) -> list[Batch]:
        """Return the batches that are likeliest to need the most memory."""
        by_macs = max(self.batches, key=lambda batch: batch.macs_per_image * len(batch.positions))
        return list({by_macs, max(self.batches, key=lambda batch: batch.most_bytes)})

    def to_time(self) -> tuple[list[Batch], float]:
        """Return a few batches that stand for all, and how far their mean MACs are from the true mean.

        The batches are sorted by cost and cut into equal parts, and each part gives its most typical.
        """
        # Once for each of its images, since the last batch may be short.
        every = (batch for batch in self.batches for _ in batch.positions)
        ordered = sorted(every, key=lambda batch: batch.macs_per_image)
        true_mean = _mean(ordered)

        def one_of_each(parts: int) -> list[Batch]:
            places = np.array_split(np.arange(len(ordered)), parts)
            return [_most_typical(ordered[part[0] : part[-1] + 1]) for part in places]

        def error(chosen: list[Batch]) -> float:
            return abs(_mean(chosen) / true_mean - 1) if true_mean else 0

        room = max(_MOST_IMAGES_TIMED // len(self.batches[0].positions), _FEWEST_TIMED)
        most = min(len(ordered), _MOST_TIMED, room)
        fewest = (
            min(len(self.batches), most)
            if len(self.batches) <= 2 * _FEWEST_TIMED
            else _FEWEST_TIMED
        )
        choices = [one_of_each(parts) for parts in range(fewest, most + 1)]
        best = min(choices, key=lambda chosen: max(error(chosen), _NEAR_THE_MEAN))
        return sorted(best), error(best)


def _most_typical(batches: Sequence[Batch]) -> Batch:
    mean = _mean(batches)
    return min(batches, key=lambda batch: abs(batch.macs_per_image - mean))
