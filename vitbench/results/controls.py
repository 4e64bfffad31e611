"""Times from two runs. The machine may have changed too, and only unchanged models show by how much."""

import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import replace

from vitbench.results import builds, changes, matching, ranking
from vitbench.results.builds import Footing
from vitbench.results.changes import Change
from vitbench.schema import names
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.timing import intervals, ratios, round_times

#: One case, before and after.
Pair = tuple[Record, Record]

NO_CONTROL = "no unchanged model shows how the machine moved"
_MOST_CONTROLS, _MOST_CONSIDERED = 7, 40
_LEAST_CHANGE = 0.01
_LIBRARIES = {
    "builtin": "vitbench",
    "timm": "timm",
    "torchvision": "torchvision",
    "hf": "transformers",
}


def _is_unchanged(pair: Pair, footing: Footing) -> bool:
    """An edited file counts as a change, since a model's graph does not show Python's own work."""
    before, after = pair
    library = _LIBRARIES.get(names.split(after.case.model)[0])
    return (
        footing.same_torch
        and footing.other_versions.isdisjoint([after.ran.runtime, library])
        and before.batch_size == after.batch_size
        and before.is_timed_in_another_way == after.is_timed_in_another_way
        and (before.settings, before.conditions) == (after.settings, after.conditions)
        and matching.recipe(before.case) == matching.recipe(after.case)
        and not builds.edited_files(before, after)
        and not builds.is_changed(before, after, footing)
    )


def _keys(record: Record) -> tuple[Hashable, Hashable]:
    return builds.place(record), (builds.place(record), record.case.contest)


class Controls:
    """The cases that did not change between two runs, against which the others' times are read."""

    def __init__(self, pairs: Sequence[Pair], metric: str, footing: Footing) -> None:
        self._metric, self._footing = metric, footing
        timed = [pair for pair in pairs if all(record.decides(metric) for record in pair)]
        #: By where they ran, and also by that and their size.
        self._unchanged: dict[Hashable, list[Pair]] = {}
        for pair in (pair for pair in timed if _is_unchanged(pair, footing)):
            for key in _keys(pair[1]):
                self._unchanged.setdefault(key, []).append(pair)
        # Among many timings some would pass a 95% interval by chance, so the 5% is for all together.
        quantile = statistics.NormalDist().inv_cdf
        self._widening = quantile(1 - 0.025 / max(len(timed), 1)) / quantile(0.975)

    def _beside(self, pair: Pair) -> list[Pair]:
        """Return a case of each of a few other models, choosing those most like this case."""
        own = pair[1]

        def distance(control: Pair) -> tuple[bool, bool, float]:
            other, value = control[1], own.figures[self._metric].value
            apart = abs(math.log(other.figures[self._metric].value / value))
            return other.case.contest != own.case.contest, other.variant != own.variant, apart

        pools = (self._unchanged.get(key, []) for key in _keys(own))
        considered = [each for pool in pools for each in pool[:: len(pool) // _MOST_CONSIDERED + 1]]
        nearest: dict[str, Pair] = {}
        for control in sorted(considered, key=distance):
            if control[1].name != own.name:
                nearest.setdefault(control[1].name, control)
        return list(nearest.values())[:_MOST_CONTROLS]

    def _against(self, pair: Pair, control: Pair) -> Quantity:
        before, after = (ranking.ratio(pair[side], control[side], self._metric) for side in (0, 1))
        moved = intervals.ratio(after, before)
        # What slows a machine does not slow all models alike.
        then, now = (record.figures[self._metric].value for record in control)
        unshared = round_times.SHARE_OF_DRIFT_IN_A_RATIO * abs(math.log(now / then))
        return ratios.around(moved.value, math.hypot(self._widening * moved.log_margin, unshared))

    def judged(self, pair: Pair, change: Change) -> Change:
        """Judge a timing again. It has changed only if it has moved against most of its controls."""
        if not (controls := self._beside(pair)):
            return replace(change, verdict="inconclusive", doubt=NO_CONTROL)
        values, lows, highs = zip(*(self._against(pair, each) for each in controls), strict=True)
        ratio = Quantity(
            statistics.median(values), statistics.median_low(lows), statistics.median_high(highs)
        )
        change = replace(change, ratio=ratio)
        change = replace(change, verdict=changes.judged(change.slowdown, _LEAST_CHANGE))
        if change.moved and len(controls) == 1 and _is_unchanged(pair, self._footing):
            doubt = (
                f"it moved against {controls[0][1].name}, and either may be the one that changed"
            )
            return replace(change, verdict="inconclusive", doubt=doubt)
        return change
