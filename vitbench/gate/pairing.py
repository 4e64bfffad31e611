"""Paired timing: two live processes take turns, and fresh pairs follow until it can decide."""

import math
import random
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from vitbench.analysis import intervals
from vitbench.gate.outcomes import Change, Verdict
from vitbench.launch.workers import ForkServer
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Series
from vitbench.suite.check_keys import Check
from vitbench.worker.requests import Answer, Job, Prepare, Request, TimeCalls, TimeModules

#: The seconds of the earlier code and of the new code, one straight after the other.
Turn = tuple[float, float]

_WARMUP_CALLS = 3
_FEWEST_PAIRS = 4
_FEWEST_TURNS, _MOST_TURNS = 4, 20
_PAIR_SECONDS = 2.0
_TURN_SECONDS = 0.02
# Below the usual 5%, because the evidence is looked at again after every pair.
_ERROR_RATE = 0.02
_MOST_NAMED = 3


class Timed(NamedTuple):
    change: Change
    #: The working tree's calls, for the exports.
    series: Series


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


class _Pair(ExitStack):
    """Two workers, of which only one runs at a time."""

    def __init__(self, server: ForkServer, sides: Sequence[Job]) -> None:
        super().__init__()
        self._sides, self._seconds = sides, sides[0].timing.timeout_seconds
        self._workers = {i: self.enter_context(server.start()) for i in random.sample(range(2), 2)}

    def warm_up(self) -> float:
        """Gives the seconds that one call takes."""
        for side in self._workers:
            self.ask(side, Prepare(self._sides[side]))
        warming = TimeCalls(_WARMUP_CALLS, then_pin=True)
        return min(min(self.ask(side, warming)) for side in self._workers)

    def ask(self, side: int, request: Request[Answer]) -> Answer:
        self._workers[side].freeze(False)
        answer = self._workers[side].ask(request, self._seconds)
        # OpenMP's threads spin for milliseconds after a call, which would slow the other side.
        self._workers[side].freeze(True)
        return answer


def _take_turns(pair: _Pair, seconds_per_call: float, new_calls: list[float]) -> list[Turn]:
    # A turn's first call meets caches and threads that the other side has just used.
    calls = max(2, round(_TURN_SECONDS / seconds_per_call))
    count = min(
        max(int(_PAIR_SECONDS / (2 * calls * seconds_per_call)), _FEWEST_TURNS), _MOST_TURNS
    )
    turns = []
    for _ in range(count):
        seconds = {side: pair.ask(side, TimeCalls(calls)) for side in random.sample(range(2), 2)}
        new_calls += seconds[1][1:]
        turns.append((statistics.median_low(seconds[0]), statistics.median_low(seconds[1])))
    return turns


def _slower_modules(pair: _Pair) -> str:
    rounds = [[pair.ask(side, TimeModules()) for side in range(2)] for _ in range(3)]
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
    return f" Forward time grew most in: {'; '.join(named)}." if named else ""


def compare(server: ForkServer, before: Job, after: Job, settings: Check, cases: int) -> Timed:
    start, ratios = time.monotonic(), []
    every_turn: list[Turn] = []
    new_calls: list[float] = []
    while True:
        with _Pair(server, (before, after)) as pair:
            turns = _take_turns(pair, pair.warm_up(), new_calls)
            every_turn += turns
            ratios.append(pair_ratio(turns))
            if len(ratios) < _FEWEST_PAIRS:
                continue
            final = time.monotonic() - start >= settings.seconds
            ratio = overall_ratio(ratios, cases)
            verdict = judged(ratio, settings.latency, final)
            if verdict == "inconclusive" and not final:
                continue
            detail = f"{len(ratios)} pairs of processes."
            if verdict == "regressed" and not after.case.compile:  # hooks would force a recompile
                detail += _slower_modules(pair)
            elif verdict == "inconclusive":
                detail += f" The {settings.seconds:g} s budget (check.seconds) ended first."
            break
    old_ms = 1e3 * statistics.median(old for old, _ in every_turn)
    series = intervals.series(
        new_calls,
        "budget" if final else "interval",
        "wall time of one batch, in turns with the earlier code",
    )
    return Timed(Change("latency", verdict, old_ms, old_ms * ratio.value, ratio, detail), series)
