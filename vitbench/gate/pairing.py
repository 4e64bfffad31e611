"""Paired timing: two live processes take turns, and fresh pairs follow until it can decide."""

from __future__ import annotations

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from vitbench.analysis import intervals
from vitbench.analysis.intervals import Quantity
from vitbench.gate.outcomes import Change, Verdict
from vitbench.launch.jobs import Job
from vitbench.launch.workers import ForkServer
from vitbench.schema.record import Series
from vitbench.suite.keys import Check

#: The seconds of the earlier code and of the new code, one straight after the other.
Turn = tuple[float, float]
Ask = Callable[[int, Any], Any]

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


@contextmanager
def _pair(server: ForkServer, sides: Sequence[Job], batch: int) -> Iterator[tuple[Ask, float]]:
    """Two warm workers: a way to ask either, and the seconds that one call takes."""
    with ExitStack() as stack:
        order = random.sample(range(2), 2)
        function = "vitbench.worker.tasks:serve"
        workers = {i: stack.enter_context(server.start(function, sides[i], batch)) for i in order}
        timeout = sides[0].timing.timeout_seconds

        def ask(side: int, request: Any) -> Any:
            workers[side].send(request)
            workers[side].freeze(False)
            answer = workers[side].receive(time.monotonic() + timeout)
            # OpenMP's threads spin for milliseconds after a call, which would slow the other side.
            workers[side].freeze(True)
            return answer

        for worker in workers.values():
            worker.receive(time.monotonic() + timeout)
        yield ask, min(ask(side, "warm up") for side in order)


def _take_turns(ask: Ask, seconds_per_call: float, new_calls: list[float]) -> list[Turn]:
    # A turn's first call meets caches and threads that the other side has just used.
    calls = max(2, round(_TURN_SECONDS / seconds_per_call))
    count = min(
        max(int(_PAIR_SECONDS / (2 * calls * seconds_per_call)), _FEWEST_TURNS), _MOST_TURNS
    )
    turns = []
    for _ in range(count):
        seconds = {side: ask(side, calls) for side in random.sample(range(2), 2)}
        new_calls += seconds[1][1:]
        turns.append((statistics.median_low(seconds[0]), statistics.median_low(seconds[1])))
    return turns


def _slower_modules(ask: Ask) -> str:
    rounds = [[ask(side, "modules") for side in range(2)] for _ in range(3)]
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


def compare(
    server: ForkServer, before: Job, after: Job, batch: int, settings: Check, cases: int
) -> Timed:
    start, ratios = time.monotonic(), []
    every_turn: list[Turn] = []
    new_calls: list[float] = []
    while True:
        with _pair(server, (before, after), batch) as (ask, seconds_per_call):
            turns = _take_turns(ask, seconds_per_call, new_calls)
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
                detail += _slower_modules(ask)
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
