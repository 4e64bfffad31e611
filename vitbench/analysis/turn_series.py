"""A group's turns become each case's timed figures."""

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from vitbench.analysis import drift, ratios
from vitbench.analysis.drift import Fitted
from vitbench.schema.caveats import Caveat
from vitbench.schema.series import Series, StopReason
from vitbench.schema.turns import FIGURES, Paired, Turn, TurnSummary

#: Each case's turns, by its id.
GroupTurns = Mapping[str, Sequence[Turn]]
#: From a case and its group's fit to its margins, at the level that the stopping rule needs.
Pairing = Callable[[str, Mapping[str, Fitted]], Paired]

# A turn whose threads waited for a core for this share of it was disturbed.
_MOST_WAITING = 0.05
_FEWEST_CALM_TURNS, _LEAST_CALM_SHARE = 3, 0.2
# The system counts other processes' CPU time in hundredths of a second.
_TICK_SECONDS, _SHORTEST_CONTENTION_SECONDS = 0.01, 0.5
_UNEVEN = 1.25


def is_calm(turn: Turn) -> bool:
    """A long wait counts only if other processes can explain it: it may be the model's own stall."""
    if turn.waited_s is None or turn.waited_s <= _MOST_WAITING * turn.elapsed_s:
        return True
    return turn.others_s + _TICK_SECONDS < turn.waited_s / 2


def _are_enough(calm: Sequence[Turn]) -> bool:
    return len(calm) >= _FEWEST_CALM_TURNS and len({turn.round for turn in calm}) > 1


def calm_turns(group: GroupTurns) -> GroupTurns:
    """Each case's calm turns, or all of its turns if too few were calm."""
    calm = {case: list(filter(is_calm, turns)) for case, turns in group.items()}
    return {case: calm[case] if _are_enough(calm[case]) else turns for case, turns in group.items()}


def calm_laps(group: GroupTurns) -> GroupTurns:
    """The laps in which every case was calm, or else all, so that no case has better conditions."""
    calm = Counter((t.round, t.lap) for turns in group.values() for t in turns if is_calm(t))
    kept = {
        case: [t for t in own if calm[t.round, t.lap] == len(group)] for case, own in group.items()
    }
    enough = (
        _are_enough(kept[c]) and len(kept[c]) >= _LEAST_CALM_SHARE * len(group[c]) for c in group
    )
    return kept if all(enough) else group


def fastest_calls(group: GroupTurns, figure: str) -> GroupTurns:
    """Each process as one turn of one call. Load only adds time, so that call suffered the least."""

    def fastest(own: Sequence[Turn]) -> Turn:
        seconds = min(min(turn.samples_s[figure]) for turn in own)
        return own[0].model_copy(update={"lap": 0, "samples_s": {figure: (seconds,)}})

    return {
        case: [fastest(list(own)) for _, own in itertools.groupby(turns, lambda turn: turn.round)]
        for case, turns in group.items()
    }


def contended(used: Sequence[Turn]) -> bool | None:
    """Whether other processes took cores during these turns. None if it cannot be told."""
    if all(turn.waited_s is not None and is_calm(turn) for turn in used):
        return False
    elapsed = sum(turn.elapsed_s for turn in used)
    if elapsed < _SHORTEST_CONTENTION_SECONDS:
        return None
    return sum(turn.others_s for turn in used) / elapsed > used[0].spare_cores + 0.25


def unevenness(samples: Sequence[float]) -> tuple[Caveat, ...]:
    """A mark if the mean is far above the median, and one slow call alone does not explain it."""
    median = statistics.median(samples)
    if len(samples) < 3 or statistics.fmean(sorted(samples)[:-1]) <= _UNEVEN * median:
        return ()
    text = f"some calls stall: the mean is {statistics.fmean(samples) / median:.1f}× the median"
    return (Caveat.of("stalls", text),)


class GroupFit:
    """`select` gives the turns that the figures use. The others are stored, and set aside."""

    def __init__(
        self, turns: GroupTurns, select: Callable[[GroupTurns], GroupTurns] = calm_turns
    ) -> None:
        self._turns, self._used = turns, select(turns)
        self._fits: dict[str, dict[str, Fitted]] = {}

    def of(self, figure: str) -> dict[str, Fitted]:
        """By case, for those that have this figure."""
        if figure not in self._fits:
            timed = [
                drift.TimedTurn(case, turn.round, turn.lap, turn.samples_s[figure])
                for case, turns in self._used.items()
                for turn in turns
                if figure in turn.samples_s
            ]
            fit = drift.fit(timed) if timed else drift.Fit({}, {})
            self._fits[figure] = fit.mean if figure == "throughput" else fit.median
        return self._fits[figure]

    @cached_property
    def main(self) -> dict[str, Fitted]:
        """Each case's first figure."""
        found: dict[str, Fitted] = {}
        for figure in FIGURES:
            if len(found) < len(self._turns):
                found = self.of(figure) | found
        return found

    def _series(
        self, case: str, figure: str, paired: Paired | None, stopped_by: StopReason, method: str
    ) -> Series:
        used = {(turn.round, turn.lap) for turn in self._used[case]}
        kept: list[float] = []
        set_aside: list[float] = []
        summaries = []
        for turn in self._turns[case]:
            samples, unused = turn.samples_s[figure], (turn.round, turn.lap) not in used
            (set_aside if unused else kept).extend(samples)
            summaries.append(
                TurnSummary(round=turn.round, lap=turn.lap, calls=len(samples), set_aside=unused)
            )
        fitted, is_mean = self.of(figure)[case], figure == "throughput"
        value, low, high = ratios.around(fitted.seconds, fitted.absolute_margin)
        return Series(
            samples_s=tuple(kept),
            median_s=statistics.median(kept) if is_mean else value,
            mean_s=value if is_mean else None,
            low_s=low,
            high_s=high,
            stopped_by=stopped_by,
            method=method,
            rounds=len({number for number, _ in used}),
            paired=paired,
            turns=tuple(summaries),
            set_aside_s=tuple(set_aside) or None,
        )

    def series(
        self, case: str, methods: Mapping[str, str], stopped_by: StopReason, pairing: Pairing
    ) -> dict[str, Series]:
        """By figure."""
        found = {}
        for figure in (figure for figure in FIGURES if case in self.of(figure)):
            paired = pairing(case, self.of(figure)) if len(self.of(figure)) > 1 else None
            found[figure] = self._series(case, figure, paired, stopped_by, methods[figure])
        return found
