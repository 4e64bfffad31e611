"""A case's turns become its timed figures. Turns that other processes disturbed are set aside."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

from vitbench.schema.caveats import Caveat
from vitbench.schema.series import Series
from vitbench.schema.turns import PageFaults, Paired, Turn, TurnSummary
from vitbench.timing import ratios, round_times
from vitbench.timing.round_times import RoundTimes

#: Each case's turns, by its id.
GroupTurns = Mapping[str, Sequence[Turn]]

# A turn whose threads waited for a core for this share of it was disturbed. A sweep's long calls
# seldom escape the system's own chores, and it gains nothing by being as strict as the gate.
_MOST_WAITING, _MOST_WAITING_IN_A_SWEEP = 0.05, 0.15
_FEWEST_CALM_ROUNDS, _LEAST_CALM_SHARE = 3, 0.2
# The system counts other processes' CPU time in hundredths of a second.
_TICK_SECONDS, _SHORTEST_CONTENTION_SECONDS = 0.01, 0.5
_UNEVEN = 1.25
# System time beyond this for each fault has another cause, such as threads that yield as they wait.
_MOST_SECONDS_A_FAULT = 5e-6


def is_calm(turn: Turn, most_waiting: float = _MOST_WAITING) -> bool:
    """Tell whether a turn was undisturbed.

    A long wait counts only if other processes can explain it, since it may be the model's own
    stall.
    """
    if turn.waited_s is None or turn.waited_s <= most_waiting * turn.elapsed_s:
        return True
    return turn.others_s + _TICK_SECONDS < turn.waited_s / 2


def _are_enough(calm: Sequence[Turn], every: Sequence[Turn]) -> bool:
    kept, rounds = (len({turn.round for turn in turns}) for turns in (calm, every))
    return kept >= min(_FEWEST_CALM_ROUNDS, rounds)


def calm_turns(group: GroupTurns) -> GroupTurns:
    """Return each case's calm turns, or all of its turns if too few rounds had any."""
    calm = {
        case: [turn for turn in turns if is_calm(turn, _MOST_WAITING_IN_A_SWEEP)]
        for case, turns in group.items()
    }
    return {c: calm[c] if _are_enough(calm[c], turns) else turns for c, turns in group.items()}


def calm_laps(group: GroupTurns) -> GroupTurns:
    """Return the laps in which every case was calm, or else all, so that no case has better conditions."""
    calm = Counter((t.round, t.lap) for turns in group.values() for t in turns if is_calm(t))
    kept = {
        case: [t for t in turns if calm[t.round, t.lap] == len(group)]
        for case, turns in group.items()
    }
    enough = (
        _are_enough(kept[case], turns) and len(kept[case]) >= _LEAST_CALM_SHARE * len(turns)
        for case, turns in group.items()
    )
    return kept if all(enough) else group


def _by_round(turns: Sequence[Turn]) -> dict[int, list[Turn]]:
    return {
        number: list(round_turns)
        for number, round_turns in itertools.groupby(turns, lambda turn: turn.round)
    }


def fastest_calls(group: GroupTurns, figure: str) -> GroupTurns:
    """Reduce each round to its fastest call.

    Load only adds time, so that call suffered the least.
    """

    def fastest(turns: Sequence[Turn]) -> Turn:
        # Among inputs that change, the fastest call would only be the cheapest input's.
        of_a_turn = statistics.fmean if turns[0].cycles else min
        seconds = min(of_a_turn(turn.samples_s[figure]) for turn in turns)
        return turns[0].model_copy(update={"lap": 0, "samples_s": {figure: (seconds,)}})

    return {case: list(map(fastest, _by_round(turns).values())) for case, turns in group.items()}


def contended(used: Sequence[Turn]) -> bool | None:
    """Tell whether other processes took cores during these turns.

    Return None if it cannot be told.
    """
    if all(turn.waited_s is not None and is_calm(turn) for turn in used):
        return False
    elapsed = sum(turn.elapsed_s for turn in used)
    if elapsed < _SHORTEST_CONTENTION_SECONDS:
        return None
    return sum(turn.others_s for turn in used) / elapsed > used[0].spare_cores + 0.25


def unevenness(samples: Sequence[float]) -> tuple[Caveat, ...]:
    """Return a mark if the mean is far above the median, and one slow call alone does not explain it."""
    median = statistics.median(samples)
    if len(samples) < 3 or statistics.fmean(sorted(samples)[:-1]) <= _UNEVEN * median:
        return ()
    text = f"some calls stall: the mean is {statistics.fmean(samples) / median:.1f}× the median"
    return (Caveat.of("stalls", text),)


def page_faults(used: Sequence[Turn]) -> PageFaults | None:
    """Sum up what a CPU's calls paid for fresh memory. None if the system does not count faults."""
    usages = [turn.usage for turn in used if turn.usage]
    if not usages:
        return None
    faults, system_s, cpu_s = map(sum, zip(*usages, strict=True))
    calls = sum(len(turn.samples_s["latency"]) for turn in used)
    share = min(system_s, faults * _MOST_SECONDS_A_FAULT) / cpu_s if cpu_s else 0
    return PageFaults(per_call=round(faults / calls), share=share)


def _typical_times(used: GroupTurns, figure: str) -> dict[str, RoundTimes]:
    """Return each case's median turn in each round, once every turn is rid of its lap's slowness."""
    logs = {
        (case, number): {
            t.lap: math.log(statistics.median(t.samples_s[figure])) for t in round_turns
        }
        for case, turns in used.items()
        for number, round_turns in _by_round(turns).items()
    }
    slowness: dict[tuple[int, int], list[float]] = {}
    for (_, number), by_lap in logs.items():
        usual = statistics.median(by_lap.values())
        for lap, log in by_lap.items():
            slowness.setdefault((number, lap), []).append(log - usual)
    times: dict[str, dict[int, float]] = {case: {} for case in used}
    for (case, number), by_lap in logs.items():
        level = (log - statistics.fmean(slowness[number, lap]) for lap, log in by_lap.items())
        times[case][number] = math.exp(statistics.median(level))
    return dict(times)


def _mean_times(turns: Sequence[Turn], figure: str) -> RoundTimes:
    """Return a case's mean call in each round, in which every stall counts."""
    return {
        number: statistics.fmean(call for turn in round_turns for call in turn.samples_s[figure])
        for number, round_turns in _by_round(turns).items()
    }


def _is_a_mean(turns: Sequence[Turn], figure: str) -> bool:
    return figure == "throughput" or turns[0].cycles


def _of_a_case(
    turns: Sequence[Turn], used: Sequence[Turn], figure: str, times: RoundTimes
) -> Series:
    used_laps = {(turn.round, turn.lap) for turn in used}
    kept: list[float] = []
    set_aside: list[float] = []
    summaries = []
    for turn in turns:
        samples, unused = turn.samples_s[figure], (turn.round, turn.lap) not in used_laps
        (set_aside if unused else kept).extend(samples)
        summaries.append(
            TurnSummary(round=turn.round, lap=turn.lap, calls=len(samples), set_aside=unused)
        )
    is_mean = _is_a_mean(used, figure)
    centre = (statistics.fmean if is_mean else statistics.geometric_mean)(times.values())
    _, low, high = ratios.around(centre, round_times.time_margin(times))
    return Series(
        samples_s=tuple(kept),
        median_s=statistics.median(kept) if is_mean else centre,
        mean_s=centre if is_mean else None,
        low_s=low,
        high_s=high,
        method="",
        rounds=len(times),
        turns=tuple(summaries),
        set_aside_s=tuple(set_aside) or None,
    )


def series(turns: GroupTurns, used: GroupTurns, figure: str, paired: Paired) -> dict[str, Series]:
    """Make one figure from the `used` turns, for each case that has it. `paired` has what they share."""
    used = {case: kept for case, kept in used.items() if figure in kept[0].samples_s}
    times = {c: _mean_times(kept, figure) for c, kept in used.items() if _is_a_mean(kept, figure)}
    times |= _typical_times({c: kept for c, kept in used.items() if c not in times}, figure)
    by_case = {
        case: _of_a_case(turns[case], kept, figure, times[case]) for case, kept in used.items()
    }
    if len(by_case) == 1:
        return by_case
    return {
        case: case_series.model_copy(
            update={"paired": paired.model_copy(update={"round_s": times[case]})}
        )
        for case, case_series in by_case.items()
    }
