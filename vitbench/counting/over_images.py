"""Counts of a model whose cost depends on the image: every batch is traced, and the mean is taken."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vitbench.counting import output_tokens
from vitbench.counting.tracing import Trace
from vitbench.schema import words
from vitbench.schema.costs import KINDS, Counts, lineage
from vitbench.subject.subject import Size

# A turn goes through every batch that is timed, and they all wait in the device's memory.
_FEWEST_TIMED, _MOST_TIMED, _MOST_IMAGES_TIMED = 8, 64, 2048
_NEAR_THE_MEAN = 0.02
# A traced time may be so many times as far from its mean as the MACs may.
_NOISE_OF_SECONDS = 2


class Batch(NamedTuple):
    positions: tuple[int, ...]
    macs_per_image: float
    #: What its largest operator reads and writes.
    most_bytes: int
    #: While it was traced. Work with no MACs, such as a detector's suppression, shows only here.
    seconds_per_image: float


def _means(batches: Sequence[Batch]) -> NDArray[np.float64]:
    return np.mean([(batch.macs_per_image, batch.seconds_per_image) for batch in batches], axis=0)


def _errors(batches: Sequence[Batch], true_means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return how far these batches' mean MACs and seconds are from the true ones, as shares."""
    return np.abs(_means(batches) - true_means) / np.where(true_means, true_means, 1)


def _most_typical(batches: Sequence[Batch]) -> Batch:
    means = _means(batches)
    # A traced time is noisy, so it only settles what the MACs leave open.
    return min(
        batches,
        key=lambda b: (abs(b.macs_per_image - means[0]), abs(b.seconds_per_image - means[1])),
    )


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

    def add(self, positions: tuple[int, ...], trace: Trace, seconds: float) -> None:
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
        self.batches.append(Batch(positions, total / images, most_bytes, seconds / images))
        self._images += images
        self._on_input.add(on_input / images)
        self._tokens += [output_tokens.of(trace, self._size, images)] * images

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
        """Return a few batches that stand for all, and how far their mean cost is from the true mean.

        The batches are sorted by cost and cut into equal parts, and each part gives its most typical.
        """
        # Once for each of its images, since the last batch may be short.
        every = (batch for batch in self.batches for _ in batch.positions)
        ordered = sorted(every, key=lambda batch: (batch.macs_per_image, batch.seconds_per_image))
        room = max(_MOST_IMAGES_TIMED // len(self.batches[0].positions), _FEWEST_TIMED)
        most = min(len(ordered), _MOST_TIMED, room)
        are_few = len(self.batches) <= 2 * _FEWEST_TIMED
        true_means, tried = _means(ordered), []
        for parts in range(min(len(self.batches), most) if are_few else _FEWEST_TIMED, most + 1):
            places = np.array_split(np.arange(len(ordered)), parts)
            chosen = [_most_typical(ordered[part[0] : part[-1] + 1]) for part in places]
            in_macs, in_seconds = _errors(chosen, true_means)
            tried.append((max(in_macs, in_seconds / _NOISE_OF_SECONDS), sorted(chosen)))
            if tried[-1][0] <= _NEAR_THE_MEAN:
                break
        error, best = min(tried)
        return best, float(error)
