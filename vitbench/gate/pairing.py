"""Paired timing: two live processes take turns, and fresh pairs follow until it can decide."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vitbench.analysis import intervals, turn_series
from vitbench.gate.outcomes import Change, Verdict
from vitbench.launch.turns import Turns, WorkerFailure
from vitbench.launch.workers import ForkServer
from vitbench.schema.metrics import Quantity
from vitbench.schema.series import Series
from vitbench.suite.check_keys import Check
from vitbench.worker.imports import Reads
from vitbench.worker.requests import Calls, Job, ListReads, TimeCalls, TimeModules

#: The seconds of the earlier code and of the new code, one straight after the other.
Turn = tuple[float, float]
#: The calls in each turn of one pair of processes, by seat.
Pair = list[dict[int, Calls]]
OLD, NEW = SEATS = (0, 1)

_WARMUP_CALLS = 3
_FEWEST_PAIRS = 4
_FEWEST_TURNS, _MOST_TURNS = 4, 20
_PAIR_SECONDS = 2.0
_TURN_SECONDS = 0.02
# Below the usual 5%, because the evidence is looked at again after every pair.
_ERROR_RATE = 0.02
# Enough to go on looking for stalls, though not to blame anyone.
_SUSPICION = 0.9
_MOST_NAMED = 3


class Timed(NamedTuple):
    changes: list[Change]
    #: The working tree's calls, for the exports.
    series: Series
    batch: int
    #: What each seat had read after many calls, since an import can be lazy.
    reads: dict[int, Reads]


def pair_ratio(turns: Sequence[Turn]) -> float:
    """New over old. A burst of load spoils a few turns, which the median passes over."""
    return math.exp(statistics.median(math.log(new / old) for old, new in turns))


def overall_ratio(ratios: Sequence[float], cases: int) -> Quantity:
    """From one ratio for each pair, since two processes differ even when their code does not."""
    centre = statistics.geometric_mean(ratios)
    margin = math.exp(intervals.log_margin(ratios, 1 - _ERROR_RATE / cases))
    return Quantity(centre, centre / margin, centre * margin)


def judged(ratio: Quantity, threshold: float, final: bool) -> Verdict:
    """When time is up, a change that is certain and probably past the threshold is called too."""
    centre, low, high = ratio
    slower, faster = 1 + threshold, 1 / (1 + threshold)
    if low > slower or (final and low > 1 and centre > slower):
        return "regressed"
    if high < faster or (final and high < 1 and centre < faster):
        return "improved"
    return "unchanged" if faster <= low and high <= slower else "inconclusive"


def _calm(pair: Pair) -> Pair:
    """The turns in which neither side was disturbed, or all of them if those are too few."""
    calm = [turn for turn in pair if not any(calls.disturbed for calls in turn.values())]
    return calm if len(calm) >= turn_series.FEWEST_CALM_TURNS else pair


def _typical_calls(pair: Pair) -> list[Turn]:
    typical = statistics.median_low
    return [(typical(turn[OLD].seconds), typical(turn[NEW].seconds)) for turn in pair]


def _mean_call(pair: Pair, seat: int) -> float:
    return statistics.fmean(seconds for turn in _calm(pair) for seconds in turn[seat].seconds)


def _latency(pairs: Sequence[Pair], threshold: float, cases: int, final: bool) -> Change:
    ratio = overall_ratio([pair_ratio(_typical_calls(pair)) for pair in pairs], cases)
    old_ms = 1e3 * statistics.median(old for pair in pairs for old, _ in _typical_calls(pair))
    return Change("latency", judged(ratio, threshold, final), old_ms, old_ms * ratio.value, ratio)


def _throughput(
    pairs: Sequence[Pair], threshold: float, cases: int, final: bool, batch: int, alone: bool
) -> Change:
    """From the total time, so a stall counts in full, and so does load that went unseen.

    Beside latency, which passes over such load, it gates only on some sign of a slowdown.
    """
    ratios = [_mean_call(pair, NEW) / _mean_call(pair, OLD) for pair in pairs]
    slowdown = overall_ratio(ratios, cases)
    verdict = judged(slowdown, threshold, final)
    margin = math.exp(intervals.log_margin(ratios, _SUSPICION))
    suspect = slowdown.value > max(1 + threshold, margin)
    old_rate = batch / statistics.fmean(_mean_call(pair, OLD) for pair in pairs)
    ratio = Quantity(1 / slowdown.value, 1 / slowdown.high, 1 / slowdown.low)
    gates = alone or suspect or verdict != "inconclusive"
    return Change("throughput", verdict, old_rate, old_rate * ratio.value, ratio, gates=gates)


def judge_pairs(
    pairs: Sequence[Pair],
    named: Sequence[str],
    batch: int,
    threshold: float,
    cases: int,
    final: bool,
) -> list[Change]:
    """For the metrics that the suite has `named`. Latency stands in for any other timed one."""
    alone = "throughput" in named and "latency" not in named
    changes = [] if alone else [_latency(pairs, threshold, cases, final)]
    if "throughput" in named:
        changes.append(_throughput(pairs, threshold, cases, final, batch, alone))
    return changes


def is_decided(changes: Sequence[Change]) -> bool:
    verdicts = {change.verdict for change in changes if change.gates}
    return "regressed" in verdicts or "inconclusive" not in verdicts


def _take_turns(turns: Turns, reads: dict[int, Reads]) -> Pair:
    """With fresh processes. If `reads` is empty, it is filled."""
    turns.end_processes()
    if not (turns.by_process and turns.warmed):
        for seat in turns.shuffled():
            turns.time(seat, 1)
    seconds_per_call = min(min(turns.warmed[seat].seconds) for seat in SEATS)
    # A turn's first call meets caches and threads that the other side has just used.
    calls = max(2, round(_TURN_SECONDS / seconds_per_call))
    count = int(_PAIR_SECONDS / (2 * calls * seconds_per_call))
    count = min(max(count, _FEWEST_TURNS), _MOST_TURNS)
    if turns.by_process:  # each turn costs a process, so take one long one
        calls, count = calls * count, 1
    pair = [turns.round(dict.fromkeys(SEATS, calls)) for _ in range(count - 1)]
    pair.append({})
    for seat in turns.shuffled():
        pair[-1][seat] = turns.time(seat, calls)
        if seat not in reads:  # now, while this seat still has its process
            reads[seat] = turns.ask(seat, ListReads())
    return pair


def _slower_modules(turns: Turns) -> str:
    if turns.jobs[NEW].case.compile:  # hooks would force a recompile
        return ""
    try:
        repeats = range(1 if turns.by_process else 3)
        rounds = [[turns.ask(seat, TimeModules()) for seat in SEATS] for _ in repeats]
    except WorkerFailure:  # not every model takes hooks, and the verdict stands without names
        return ""
    old, new = (
        {name: min(each[side].get(name, 0.0) for each in rounds) for name in rounds[0][side]}
        for side in range(2)
    )
    growth = sorted(
        ((seconds - old.get(name, 0.0), name) for name, seconds in new.items()), reverse=True
    )
    named = [
        f"{name or 'the model itself'} {1e3 * seconds:+.2f} ms"
        for seconds, name in growth[:_MOST_NAMED]
        if seconds > growth[0][0] / 4 > 0
    ]
    return f"Forward time grew most in: {'; '.join(named)}. " if named else ""


def _explained(change: Change, pairs: Sequence[Pair], modules: str, budget: float) -> Change:
    detail = f"{len(pairs)} pairs of processes."
    if change.metric == "throughput":
        old, new = (
            max(max(turn[seat].seconds) for pair in pairs for turn in pair) for seat in SEATS
        )
        detail += f" The slowest call took {1e3 * new:,.1f} ms, and before {1e3 * old:,.1f} ms."
    if change.verdict == "regressed":
        detail = modules + detail
    elif change.verdict == "inconclusive" and budget:
        detail += f" The {budget:g} s budget (check.seconds) ended first."
    return replace(change, detail=detail)


def compare(
    server: ForkServer, before: Job, after: Job, named: Sequence[str], settings: Check, cases: int
) -> Timed:
    """Raises WorkerFailure, whose seat says which side failed."""
    start, batch = time.monotonic(), int(after.case.batch_size)
    pairs: list[Pair] = []
    reads: dict[int, Reads] = {}
    with Turns(server, (before, after), TimeCalls(_WARMUP_CALLS, then_pin=True)) as turns:
        while True:
            pairs.append(_take_turns(turns, reads))
            if len(pairs) < _FEWEST_PAIRS:
                continue
            final = time.monotonic() - start >= settings.seconds
            changes = judge_pairs(pairs, named, batch, settings.latency, cases, final)
            if final or is_decided(changes):
                break
        slower = any(change.verdict == "regressed" for change in changes)
        modules = _slower_modules(turns) if slower else ""
    if slower and not final:  # the other metric was not given the time to decide
        changes = [replace(c, gates=c.verdict != "inconclusive") for c in changes]
    series = intervals.series(
        [seconds for pair in pairs for turn in pair for seconds in turn[NEW].seconds[1:]],
        "budget" if final else "interval",
        "wall time of one batch, in turns with the earlier code",
    )
    budget = settings.seconds if final else 0
    return Timed(
        [_explained(change, pairs, modules, budget) for change in changes], series, batch, reads
    )
