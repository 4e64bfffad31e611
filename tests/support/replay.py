"""Seats that replay recorded turns, with a clock that those turns move.

data/recorded_turns.json is from three shared two-core machines. A turn is the per cent of it spent waiting
for a core, and then each call in units of 10 µs. "twin" is the same model as "a". "slow" waits for
a share of each call's time:

- sweep: idle, DeiT-Ti with 5%, beside three other models
- sizes: idle, four models at two sizes for eleven minutes, with the system's allocator
- idle, burst, busy: a small CNN with 3% on an idle machine; and with 10%, beside a process that takes
  one core in bursts, and beside two that take both cores
- sliced: as busy, on the faster machine, where a call lasts one time slice or else dozens
"""

import functools
import json
from collections import Counter
from pathlib import Path

from helpers import made_up, suite_of

from vitbench.schema.rounds import Round, Sitting, TurnResult, sittings_of
from vitbench.schema.series import Warmup
from vitbench.schema.turns import Turn
from vitbench.timing import ratios, records, rounds
from vitbench.timing.keys import Timing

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
        self.order = []
        self.now, self.started, self._seated = 0.0, Counter(), set()

    def clock(self):
        return self.now

    def begin(self, cases):
        fresh = set(cases) - self._seated
        self.started.update(fresh)
        self._seated |= fresh
        self.now += self._starting_seconds * len(fresh)
        return {}

    def turn(self, case):
        return turn_of(self._calls(case))

    def take(self, case, seconds, fewest_calls):
        turn = self.turn(case)
        self.order.append(case)
        self.now += turn.elapsed_s + min(turn.samples_s["latency"])
        return TurnResult(turn, METHODS, WARM)

    def end(self):
        self._seated = set()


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


def played(groups, seats, timing=None, earlier=()):
    """The rounds of a run whose cases are divided into these groups."""

    def grouped(cases):
        kept = (
            [[case for case in rivals if case in cases] for rivals in group] for group in groups
        )
        return [group for group in kept if any(group)]

    cases = [case for group in groups for rivals in group for case in rivals]
    return list(rounds.run(cases, seats, timing or Timing(), grouped, earlier, seats.clock))


def recorded_rounds(scene, first, count, slowed=None):
    """Just as they were recorded, but for the model that is `slowed` by 15%."""

    def sitting(case, number, turns):
        scale = 1.15e-5 if case.partition("@")[0] == slowed else 1e-5
        own = [
            turn_of([scale * call for call in calls], waited / 100).model_copy(
                update={"round": number, "lap": lap}
            )
            for lap, (waited, *calls) in enumerate(turns)
        ]
        return Sitting(turns=own, methods=METHODS, warmup=WARM)

    return [
        Round(
            number=number,
            sittings={case: sitting(case, number, turns) for case, turns in each.items()},
            starting_seconds=0,
            seconds=5,
        )
        for number, each in enumerate(recorded()[scene]["rounds"][first : first + count])
    ]


@functools.cache
def _untimed(name):
    """A name is a label, and perhaps @ and a size."""
    label, _, side = name.partition("@")
    model = {"name": "deit_tiny", "label": label}
    return made_up(suite_of(models=model, resolutions=int(side or 224)).plan.cases[0])


def timed_records(every_round, group="run"):
    timed = records.timed({n: _untimed(n) for n in sittings_of(every_round)}, every_round, group)
    yardstick = next(iter(timed.values()))
    return {name: ratios.linked(record, yardstick) for name, record in timed.items()}
