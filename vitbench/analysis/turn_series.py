"""A group's turns become each case's timed figures."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from vitbench.analysis import drift, ratios
from vitbench.schema.caveats import Caveat
from vitbench.schema.series import Series
from vitbench.schema.turns import FIGURES, Paired, Turn, TurnSummary

#: Each case's turns, by its id.
GroupTurns = Mapping[str, Sequence[Turn]]

# A turn whose threads waited for a core for this share of it was disturbed.
_MOST_WAITING = 0.05
FEWEST_CALM_TURNS = 3
# The system counts other processes' CPU time in hundredths of a second.
_TICK_SECONDS, _SHORTEST_CONTENTION_SECONDS = 0.01, 0.5
_UNEVEN = 1.25


def is_calm(turn: Turn) -> bool:
    return turn.waited_s is None or turn.waited_s <= _MOST_WAITING * turn.elapsed_s


def was_disturbed(elapsed_s: float, waited_s: float | None, others_s: float) -> bool:
    """A long wait counts only if other processes can explain it: it may be the model's own stall."""
    if waited_s is None or waited_s <= _MOST_WAITING * elapsed_s:
        return False
    return others_s + _TICK_SECONDS >= waited_s / 2


def usable(turns: Sequence[Turn]) -> list[Turn]:
    """The calm turns, or all of them if too few were calm."""
    calm = [turn for turn in turns if is_calm(turn)]
    enough = len(calm) >= FEWEST_CALM_TURNS and len({turn.round for turn in calm}) > 1
    return calm if enough else list(turns)


def contended(turns: Sequence[Turn]) -> bool | None:
    """Whether other processes took cores during the usable turns. None if it cannot be told."""
    used = usable(turns)
    if all(turn.waited_s is not None and is_calm(turn) for turn in used):
        return False
    elapsed = sum(turn.elapsed_s for turn in used)
    if elapsed < _SHORTEST_CONTENTION_SECONDS:
        return None
    return sum(turn.others_s for turn in used) / elapsed > used[0].spare_cores + 0.25


def estimates(group: GroupTurns, figure: str) -> dict[str, drift.Estimate]:
    observed = [
        drift.Observed(case, turn.round, turn.lap, turn.samples_s[figure])
        for case, turns in group.items()
        for turn in usable(turns)
        if figure in turn.samples_s
    ]
    if not observed:
        return {}
    found = drift.fit(observed)
    return found.mean if figure == "throughput" else found.median


def unevenness(samples: Sequence[float]) -> tuple[Caveat, ...]:
    """A mark if the mean is far above the median, and one slow call alone does not explain it."""
    median = statistics.median(samples)
    if len(samples) < 3 or statistics.fmean(sorted(samples)[:-1]) <= _UNEVEN * median:
        return ()
    text = f"some calls stall: the mean is {statistics.fmean(samples) / median:.1f}× the median"
    return (Caveat.of("stalls", text),)


def _series(turns: Sequence[Turn], figure: str, estimate: drift.Estimate, **fields: Any) -> Series:
    used = {(turn.round, turn.lap) for turn in usable(turns)}
    kept: list[float] = []
    set_aside: list[float] = []
    summaries = []
    for turn in turns:
        samples, unused = turn.samples_s[figure], (turn.round, turn.lap) not in used
        (set_aside if unused else kept).extend(samples)
        summaries.append(
            TurnSummary(round=turn.round, lap=turn.lap, calls=len(samples), set_aside=unused)
        )
    value, low, high = ratios.around(estimate.seconds, estimate.absolute_margin)
    is_mean = figure == "throughput"
    return Series(
        samples_s=tuple(kept),
        median_s=statistics.median(kept) if is_mean else value,
        mean_s=value if is_mean else None,
        low_s=low,
        high_s=high,
        rounds=len({number for number, _ in used}),
        turns=tuple(summaries),
        set_aside_s=tuple(set_aside) or None,
        **fields,
    )


def of_group(
    name: str,
    group: GroupTurns,
    methods: Mapping[str, str],
    yardstick: str | None,
    target: float,
) -> dict[str, dict[str, Series]]:
    """Each case's series, by figure. `target` is the half-width at which a ratio is tight."""
    found: dict[str, dict[str, Series]] = {case: {} for case in group}
    for figure in FIGURES:
        fitted = estimates(group, figure)
        link = fitted.get(yardstick or "") if len(fitted) > 1 else None
        for case, estimate in fitted.items():
            paired = Paired(
                group=name,
                margin=estimate.ratio_margin,
                yardstick=yardstick if link else None,
                yardstick_s=link.seconds if link else None,
                yardstick_margin=link.ratio_margin if link else 0,
                is_yardstick=case == yardstick,
            )
            found[case][figure] = _series(
                group[case],
                figure,
                estimate,
                paired=paired if len(fitted) > 1 else None,
                stopped_by="interval" if is_tight(estimate, target) else "budget",
                method=methods[figure],
            )
    return found


def is_tight(estimate: drift.Estimate, target: float) -> bool:
    """Whether its ratio to a case known as well would be within `target`."""
    return math.sqrt(2) * estimate.ratio_margin <= math.log1p(target)
