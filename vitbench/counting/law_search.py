"""Finds each model's cost law, and the sizes at which two models change places."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress

from vitbench.counting import counts
from vitbench.counting.laws import Laws, crossings, find_law, outgrown_by, outgrows
from vitbench.subject.source import Source
from vitbench_models import registry

_FINEST_SCAN = 8


class _Costs:
    """One model's MACs at any size, each counted once."""

    def __init__(self, source: Source) -> None:
        case = source.case
        self.label, self._source = case.label, source
        self.uncounted: set[str] = set()
        self._known: dict[tuple[int, int], int | None] = {}
        rule = registry.size_rule(case.model, **case.args) if case.family else None
        self.multiple = math.lcm(*rule.multiple) if rule else 1
        self._beside_macs: dict[tuple[int, int], dict[str, int]] = {}
        self.law = find_law(self.counted)
        if faster := self._outgrowing():
            self.uncounted.add(outgrown_by(faster))

    def _outgrowing(self) -> list[str]:
        if (law := self.law) is None:
            return []
        squares = [size for size in (*law.fitted_on, *law.checked_on) if size[0] == size[1]]
        return [
            name
            for name in self._beside_macs[squares[0]]
            if outgrows(
                ((math.prod(s), self._beside_macs[s][name]) for s in squares), law.polynomial.degree
            )
        ]

    def counted(self, size: tuple[int, int]) -> int | None:
        if size not in self._known:
            self._known[size] = None
            with suppress(Exception):  # models refuse a size in many ways
                counted_here = counts.count(self._source.at(size), executed=False).counts
                self._known[size] = None if "height" in counted_here.observed else counted_here.macs
                self._beside_macs[size] = counted_here.by_module[""].beside_macs
                self.uncounted.update(m.text for m in counted_here.every_mark if m.touches("macs"))
        return self._known[size]

    def at_side(self, side: int) -> int | None:
        if self.law and self.law.covers(side):
            return int(self.law.polynomial(side * side))
        return self.counted((side, side))


def _crossing_sentences(first: _Costs, second: _Costs, between: tuple[int, int]) -> list[str]:
    shared = math.lcm(first.multiple, second.multiple)
    step = shared * math.ceil(_FINEST_SCAN / shared)
    sides = range(step * math.ceil(between[0] / step), between[1] + 1, step)
    costs = {side: (first.at_side(side), second.at_side(side)) for side in sides}
    signs = [(side, (a > b) - (a < b)) for side, (a, b) in costs.items() if a and b]
    sentences = [
        f"  {(second if sign > 0 else first).label} becomes the cheaper between {before} and {after} px"
        for before, after, sign in crossings(signs)
    ]
    heading = (
        f"{first.label} and {second.label}: {len(sentences)} crossings among the {len(signs)} square "
        f"sizes that both take from {between[0]} to {between[1]} px, in steps of {step}"
    )
    if first.law and second.law:
        start = max(first.law.smallest, second.law.smallest)
        roots = map(math.sqrt, first.law.polynomial.meets(second.law.polynomial))
        meetings = [f"  their laws meet at {side:.0f} px" for side in roots if side >= start]
        sentences += meetings or [f"  their laws do not meet from {start} px up"]
    return [heading, *sentences]


def search(sources: Sequence[Source], between: tuple[int, int]) -> Laws:
    models = list(map(_Costs, sources))
    pairs = itertools.combinations(models, 2)
    crossed = [sentence for pair in pairs for sentence in _crossing_sentences(*pair, between)]
    uncounted = {model.label: tuple(sorted(model.uncounted)) for model in models}
    return Laws({model.label: model.law for model in models}, uncounted, crossed)
