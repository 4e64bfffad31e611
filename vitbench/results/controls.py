"""Times from two runs. The machine may have changed too, and only unchanged models show by how much."""

import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import replace

from vitbench.results import builds, changes, conditions, matching, ranking
from vitbench.results.changes import Change
from vitbench.results.row import Row
from vitbench.schema import names
from vitbench.schema.caveats import Caveat
from vitbench.schema.metrics import Quantity
from vitbench.timing import ratios

#: One case, before and after.
Pair = tuple[Row, Row]

NO_CONTROL = Caveat.of("no_control", "no unchanged model shows how the machine moved")
_MOST_CONTROLS, _MOST_CONSIDERED = 7, 40
_LEAST_CHANGE = 0.01
_LIBRARIES = {
    "builtin": "vitbench",
    "timm": "timm",
    "torchvision": "torchvision",
    "hf": "transformers",
}


def _is_unchanged(pair: Pair) -> bool:
    """Return whether it can be a control. Any edit counts, since a graph hides Python's own work."""
    before, after = pair
    library = _LIBRARIES.get(names.split(after.case.model)[0])
    must_agree = {*conditions.SET_UP, conditions.WAY_OF_TIMING, "node", "gpu_uuid"}
    return (
        conditions.unlike(before, after).isdisjoint([*must_agree, after.ran.runtime, library])
        and before.settings == after.settings
        and matching.recipe(before.case) == matching.recipe(after.case)
        and not builds.edited_files(before, after)
        and not builds.is_changed(before, after)
    )


def _keys(row: Row) -> tuple[Hashable, Hashable]:
    place = row.conditions and (row.conditions.node, row.conditions.hardware)
    return place, (place, row.case.contest)


class Controls:
    """The cases that did not change between two runs, against which the others' times are read."""

    def __init__(self, pairs: Sequence[Pair], metric: str) -> None:
        self._metric = metric
        timed = [pair for pair in pairs if all(row.decides(metric) for row in pair)]
        #: By where they ran, and also by that and their size.
        self._unchanged: dict[Hashable, list[Pair]] = {}
        for pair in (pair for pair in timed if _is_unchanged(pair)):
            for key in _keys(pair[1]):
                self._unchanged.setdefault(key, []).append(pair)
        self._timings = len(timed)

    def _beside(self, pair: Pair) -> list[Pair]:
        """Return a case of each of a few other models, choosing those most like this case."""
        current = pair[1]

        def distance(control: Pair) -> tuple[bool, bool, float]:
            other, value = control[1], current.figures[self._metric].value
            apart = abs(math.log(other.figures[self._metric].value / value))
            return (
                other.case.contest != current.case.contest,
                other.variant != current.variant,
                apart,
            )

        pools = (self._unchanged.get(key, []) for key in _keys(current))
        considered = [
            candidate for pool in pools for candidate in pool[:: len(pool) // _MOST_CONSIDERED + 1]
        ]
        nearest: dict[str, Pair] = {}
        for control in sorted(considered, key=distance):
            if control[1].name != current.name:
                nearest.setdefault(control[1].name, control)
        return list(nearest.values())[:_MOST_CONTROLS]

    def _against(self, pair: Pair, control: Pair) -> Quantity:
        before, after = (ranking.ratio(pair[side], control[side], self._metric) for side in (0, 1))
        then, now = (row.figures[self._metric].value for row in control)
        return ratios.change_against_a_control(before, after, now / then, self._timings)

    def judged(self, pair: Pair, change: Change) -> Change:
        """Judge a timing again. It has changed only if it has moved against most of its controls."""
        if not (controls := self._beside(pair)):
            return replace(change, verdict="inconclusive", caveats=(NO_CONTROL,))
        values, lows, highs = zip(
            *(self._against(pair, control) for control in controls), strict=True
        )
        ratio = Quantity(
            statistics.median(values), statistics.median_low(lows), statistics.median_high(highs)
        )
        change = replace(change, ratio=ratio)
        change = replace(change, verdict=changes.judged(change.slowdown, _LEAST_CHANGE))
        if change.moved and len(controls) == 1 and _is_unchanged(pair):
            doubt = (
                f"it moved against {controls[0][1].name}, and either may be the one that changed"
            )
            return replace(
                change, verdict="inconclusive", caveats=(Caveat.of("one_control", doubt),)
            )
        return change
