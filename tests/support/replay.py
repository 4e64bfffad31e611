"""Seats that replay recorded turns, with a clock that those turns move.

data/recorded_turns.json is from two shared two-core Xeons. A turn is the per cent of it spent waiting
for a core, and then each call in units of 10 µs. "twin" is the same model as "a". "slow" waits for
a share of each call's time:

- sweep: idle, DeiT-Ti with 5%, beside three other models
- idle, burst, busy: a small CNN with 3% on an idle machine; and with 10%, beside a process that takes
  one core in bursts, and beside two that take both cores
- sliced: as busy, on the faster machine, where a call lasts one time slice or else dozens
"""

import functools
import json
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from vitbench.schema.rounds import Taken
from vitbench.schema.series import Warmup
from vitbench.schema.turns import Turn

METHODS = {"latency": "replayed", "throughput": "replayed"}
WARM = Warmup(calls=3, steady=True)


@functools.cache
def recorded():
    return json.loads((Path(__file__).parents[1] / "data/recorded_turns.json").read_text())


def turn_of(seconds, waited_share=0.0):
    elapsed = sum(seconds)
    return Turn(
        samples_s=dict.fromkeys(METHODS, tuple(seconds)),
        elapsed_s=elapsed,
        waited_s=waited_share * elapsed,
        others_s=waited_share * elapsed,
    )


class MadeUpSeats:
    """`calls(case)` gives a turn's seconds. Each turn also costs one call that is not timed."""

    by_process = False

    def __init__(self, calls, starting_seconds=0.2):
        self._calls, self._starting_seconds = calls, starting_seconds
        self.now = 0.0

    def clock(self):
        return self.now

    def begin(self, cases):
        self.now += self._starting_seconds * len(cases)
        return {}

    def turn(self, case):
        return turn_of(self._calls(case))

    def take(self, case, seconds, fewest_calls):
        turn = self.turn(case)
        self.now += turn.elapsed_s + min(turn.samples_s["latency"])
        return Taken(turn, METHODS, WARM)

    def end(self):
        pass


class RecordedSeats(MadeUpSeats):
    """`playing` maps each case to a recorded one. Each round starts at a later recorded round."""

    def __init__(self, scene, playing, first_round):
        super().__init__(None, recorded()[scene]["starting_seconds"])
        self._rounds, self._playing = recorded()[scene]["rounds"], playing
        self._next, self._waiting = first_round, {}

    def begin(self, cases):
        self._waiting = {case: [] for case in cases}
        return super().begin(cases)

    def turn(self, case):
        if not self._waiting[case]:
            for each, turns in self._waiting.items():
                turns += self._rounds[self._next % len(self._rounds)][self._playing[each]]
            self._next += 1
        waited, *calls = self._waiting[case].pop(0)
        return turn_of([call / 1e5 for call in calls], waited / 100)


def correlated(rng, count, correlation=0.8, spread=0.05):
    """Positive samples whose true median is 1."""
    noise = rng.standard_normal(count + 50) * spread * (1 - correlation**2) ** 0.5
    return np.exp(lfilter([1], [1, -correlation], noise)[50:])
