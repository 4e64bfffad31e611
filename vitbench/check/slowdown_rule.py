"""When two versions of a case have been timed for long enough, and what their timing shows."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from vitbench.results import changes, columns
from vitbench.results.changes import Change, ChangeVerdict
from vitbench.results.row import Row
from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.schema.rounds import Round, sittings_of, turns_of
from vitbench.schema.turns import Paired
from vitbench.suite.check_keys import Check
from vitbench.timing import records, scheduler, turn_series
from vitbench.timing.looks import Looks
from vitbench.timing.scheduler import Clock, Effort, Seats

OLD, NEW = SIDES = ("old", "new")
_GROUP = "check"

_FEWEST_ROUNDS = 4
# Under load, calls last whole time slices, and a few processes' fastest can agree by chance.
_FEWEST_ROUNDS_IF_CROWDED = 8
# Over all looks, and both ways: that equal code is called changed, among all of a suite's cases;
# and that a change of just the threshold is called unchanged.
_FALSE_ALARM, _FALSE_PASS = 0.02, 0.1
_EARLY_SHARE = 0.5
# A slowdown is still likely while this interval reaches past the threshold.
_LIKELY = 0.8
# Load throws an estimate off by a few per cent, so there the low end of this interval stands for it.
_UNDER_LOAD = 0.5
# Enough to go on looking for stalls, though not to blame anyone.
_SUSPICION = 0.9
# Short turns leave the machine less time to change between the two sides.
_EFFORT = Effort(seconds=1.0, fewest_calls=8, turn_seconds=0.01)


class SideFailed(Failure):
    def __init__(self, is_new: bool, failure: Failure) -> None:
        super().__init__(failure.status, failure.reason)
        self.is_new = is_new


class Judgement(NamedTuple):
    changes: list[Change]
    #: By side, with their timings.
    records: dict[str, Record]
    #: Whether load left too few calm turns, so that latency was judged by each process's fastest call.
    crowded: bool


class _Evidence:
    """The turns so far.

    The two sides ran side by side and the question is about now, so an interval needs no allowance
    for another run.
    """

    def __init__(
        self, rounds: Sequence[Round], untimed: Mapping[str, Record], threshold: float, late: bool
    ) -> None:
        self._threshold, self._late = threshold, late
        self._metrics = [m for m in ("latency", "throughput") if m in untimed[NEW].case.metrics]
        self.records = records.timed(untimed, rounds, _GROUP, turn_series.calm_laps)
        self._judged = {side: Row.of(record) for side, record in self.records.items()}
        self._turns = turns = {
            side: turns_of(sittings) for side, sittings in sittings_of(rounds).items()
        }
        self._contended = any(record.cpu_contended for record in self.records.values())
        self.crowded = "latency" in self._metrics and self._contended
        if self.crowded:
            fastest = turn_series.fastest_calls(turns, "latency")
            for side, latency in turn_series.series(
                fastest, fastest, "latency", Paired(group=_GROUP)
            ).items():
                self._judged[side] = self._judged[side].but(latency=latency)
        # Throughput pays for load that went unseen. Beside latency, it gates on a sign of a slowdown.
        size, least, _ = self._change(self._metrics[-1], _SUSPICION).slowdown
        suspect = least > 1 and size > 1 + threshold
        self._watched = self._metrics if suspect else self._metrics[:1]

    def _change(self, metric: str, confidence: float) -> Change:
        old, new, column = self._judged[OLD], self._judged[NEW], columns.of_metric(metric)
        change = changes.of_figure(old, new, column, self._threshold, self._late, confidence)
        if self._contended and change.past_tolerance:
            least = changes.of_figure(old, new, column, confidence=_UNDER_LOAD).slowdown.low
            least = min(least, self._by_fastest_calls()) if metric == "throughput" else least
            return replace(change, past_tolerance=least > 1 + self._threshold)
        return change

    def _by_fastest_calls(self) -> float:
        """Return the slowdown by fastest calls.

        On busy cores, a total is mostly the luck of time slices.
        """
        fastest = turn_series.fastest_calls(self._turns, "throughput")
        old, new = (
            statistics.median(turn.samples_s["throughput"][0] for turn in fastest[side])
            for side in SIDES
        )
        return new / old

    @property
    def is_past_tolerance(self) -> bool:
        return any(self._change(metric, _LIKELY).past_tolerance for metric in self._watched)

    def _by_its_interval(self, change: Change) -> ChangeVerdict:
        """Judge a change whatever its caveats, which more turns would not lift."""
        return changes.judged(change.slowdown, self._threshold, self._late)

    @property
    def slowdown_is_likely(self) -> bool:
        highest = max(self._change(metric, _LIKELY).slowdown.high for metric in self._watched)
        return highest > 1 + self._threshold

    def look(self, to_alarm: float, to_pass: float, is_last: bool) -> Judgement | None:
        """Judge the turns so far. Return None if these levels of confidence leave it open."""
        findings = []
        for metric in self._metrics:
            alarm, passing = (self._change(metric, level) for level in (to_alarm, to_pass))
            passes = not alarm.moved and self._by_its_interval(passing) == "unchanged"
            findings.append(passing if passes else alarm)
        regressed = any(change.verdict == "regressed" for change in findings)
        unsure = (
            self._by_its_interval(c) == "inconclusive"
            for c in findings
            if c.metric in self._watched
        )
        if not (is_last or regressed) and any(unsure):
            return None
        # Beside a regression, the other metric was not given the time to decide.
        watched = () if regressed else self._watched
        findings = [
            replace(c, gates=c.metric in watched or c.verdict != "inconclusive") for c in findings
        ]
        return Judgement(findings, self.records, self.crowded)


class UntilDecided:
    """Fresh pairs of processes, until the timing decides.

    Past the usual budget, it goes on only while a slowdown is likely. `untimed` has each side's
    record, and `cases` is how many are timed.
    """

    def __init__(self, untimed: Mapping[str, Record], settings: Check, cases: int) -> None:
        self._untimed, self._threshold = untimed, settings.latency
        self._usual_seconds, self._most_seconds = settings.budget
        self._seconds_before_failing = settings.seconds_before_failing
        self._alarms = Looks(_FALSE_ALARM / cases, _EARLY_SHARE, _FEWEST_ROUNDS)
        self._passes = Looks(_FALSE_PASS, _EARLY_SHARE, _FEWEST_ROUNDS)

    def run(self, seats: Seats, clock: Clock) -> tuple[Judgement, list[Round]]:
        """Return the judgement, and the rounds that it took. Raises SideFailed."""
        played: list[Round] = []
        start = clock()
        while not (judgement := self._judgement(played, clock() - start)):
            effort = self._effort(played[-1].starting_seconds if played else 0)
            latest, failed = scheduler.play_round(len(played), [SIDES], seats, effort, clock)
            seats.end()
            if failed:
                raise SideFailed(NEW in failed, failed.get(NEW) or failed[OLD])
            played.append(latest)
        return judgement, played

    def _effort(self, starting_seconds: float) -> Effort:
        seconds = min(_EFFORT.seconds, self._usual_seconds / _FEWEST_ROUNDS)
        return _EFFORT._replace(seconds=max(seconds, starting_seconds))

    def _judgement(self, played: Sequence[Round], seconds: float) -> Judgement | None:
        """Return the judgement after these rounds, or None if timing should go on."""
        rounds, late = len(played), seconds >= self._usual_seconds
        to_alarm, to_pass = (
            looks.early_confidence(rounds) for looks in (self._alarms, self._passes)
        )
        if rounds < _FEWEST_ROUNDS or not (late or to_alarm):
            return None
        evidence = _Evidence(played, self._untimed, self._threshold, late)
        is_failing = evidence.is_past_tolerance
        if seconds < (self._seconds_before_failing if is_failing else self._most_seconds):
            if evidence.crowded and rounds < _FEWEST_ROUNDS_IF_CROWDED:
                return None
            if not late or evidence.slowdown_is_likely:
                return evidence.look(to_alarm, to_pass, False) if to_alarm and to_pass else None
        return evidence.look(self._alarms.last_confidence, self._passes.last_confidence, True)
