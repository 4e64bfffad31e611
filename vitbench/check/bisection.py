"""Finds where time stepped in a series of commits, with few paired timings."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vitbench.results.changes import WORST_FIRST, Change

# A slowdown and a later speed-up cancel between two ends, so the search starts from several.
_FIRST_PIECES = 4


class Span(NamedTuple):
    """The timing of one commit against an earlier one, each by its place in the series."""

    first: int
    last: int
    changes: Sequence[Change]

    @property
    def main(self) -> Change:
        """Return the change in the metric that moved, or else the worst change that gates."""
        gating = [change for change in self.changes if change.gates]
        moved = [change for change in gating if change.moved]
        return min(moved or gating, key=lambda change: WORST_FIRST.index(change.verdict))

    @property
    def moved(self) -> bool:
        return self.main.moved


def _search(
    places: Sequence[int], time: Callable[[int, int], Span], threshold: float
) -> list[Span]:
    whole = time(places[0], places[-1])
    unsure = whole.main.verdict == "inconclusive" and abs(whole.main.worsening.value) > threshold
    if len(places) == 2 or not (whole.moved or unsure):
        return [whole]
    middle = len(places) // 2
    parts = [
        *_search(places[: middle + 1], time, threshold),
        *_search(places[middle:], time, threshold),
    ]
    # Several small steps can add up to one that counts, and then no one commit is to blame.
    return parts if any(part.moved for part in parts) or not whole.moved else [whole]


def spans(
    places: Sequence[int],
    suspects: Iterable[int],
    time: Callable[[int, int], Span],
    threshold: float,
) -> list[Span]:
    """Return spans that cover `places` end to end. Each of the `suspects` is timed on its own."""
    last = len(places) - 1
    alone = [places.index(place) for place in suspects if place in places[1:]]
    cuts = {round(piece * last / _FIRST_PIECES) for piece in range(_FIRST_PIECES + 1)}
    cuts |= {*alone, *(index - 1 for index in alone)}
    pieces = (places[start : end + 1] for start, end in itertools.pairwise(sorted(cuts)))
    return [span for piece in pieces for span in _search(piece, time, threshold)] if places else []
