"""When a sweep's group stops, and which of its cases get the time until then."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Set

from vitbench.analysis.drift import Fitted
from vitbench.analysis.looks import Looks
from vitbench.analysis.turn_series import GroupFit, Pairing, calm_turns, is_calm
from vitbench.schema.record import Record
from vitbench.schema.rounds import Round
from vitbench.schema.turns import Paired
from vitbench.suite.timing_keys import Timing
from vitbench.timing import likeness
from vitbench.timing.scheduler import Effort, Group, Rule

_OPENING_ROUNDS = 3
# The early looks only decide who may leave, so the last, which reports use, keeps most of the error.
_LOOKS = Looks(error=0.05, early_share=0.4, first=_OPENING_ROUNDS)
# Starting and warming the processes comes out of the budget, so it has this much more.
_ALLOWANCE = 1.4
# Shares of the budget: for an opening round, for a later one, and for any round's laps at the least.
_OPENING_SHARE, _LATER_SHARE, _LEAST_SAMPLING_SHARE = 1 / 7, 1 / 9, 0.05
_MOST_STARTING_SHARE = _LEAST_OF_A_ROUND = 0.3


def pairing(group: str, makes: Mapping[str, int], yardstick: str | None) -> Pairing:
    """For ratios' 95% intervals, which allow for the looks before the last."""
    confidence = _LOOKS.last_confidence

    def paired(case: str, fitted: Mapping[str, Fitted]) -> Paired:
        link = fitted.get(yardstick or "")
        return Paired(
            group=group,
            margin=fitted[case].margin(confidence),
            make=makes[case],
            margin_if_alike=fitted[case].margin(confidence, alike=True),
            yardstick=yardstick if link else None,
            yardstick_s=link.seconds if link else None,
            yardstick_margin=link.margin(confidence) if link else 0,
            is_yardstick=case == yardstick,
        )

    return paired


def is_tight(fitted: Fitted, timing: Timing) -> bool:
    """Whether its ratio to a case known as well would be within `timing.interval`."""
    return math.sqrt(2) * fitted.margin(_LOOKS.last_confidence) <= math.log1p(timing.interval)


def _budget(group: Group, cases: Mapping[str, Record], timing: Timing) -> float:
    budgets = sum(cases[case].case.timing_budgets for case in group.cases if case != group.guest)
    return _ALLOWANCE * timing.seconds * timing.rounds * budgets


class EveryRound:
    """Exactly `timing.rounds` rounds of every case."""

    def __init__(self, timing: Timing, cases: Mapping[str, Record]) -> None:
        self._timing, self._cases = timing, cases

    def next_cases(self, group: Group) -> Sequence[str]:
        over = len(group.rounds) >= self._timing.rounds or group.cases == [group.guest]
        return [] if over else group.cases

    def effort(self, group: Group, cases: Sequence[str], starting_seconds: float) -> Effort:
        budget, rounds = _budget(group, self._cases, self._timing), self._timing.rounds
        share = (budget - group.seconds) / (rounds - len(group.rounds))
        return Effort(
            max(share - starting_seconds, _LEAST_OF_A_ROUND * budget / rounds),
            self._timing.min_samples,
        )


class OpenComparisons:
    """After a few short rounds of all, the time goes to cases that are not yet told from a rival.

    Rivals have one size and one batch size. A case stays in with them if a claim is judged on it,
    or if load has left it too few calm turns.
    Once no comparison is open, the rest goes to every case whose interval is still wide.
    """

    def __init__(
        self, timing: Timing, cases: Mapping[str, Record], claimed: Set[str] = frozenset()
    ) -> None:
        self._timing, self._cases, self._claimed = timing, cases, claimed
        self._makes = likeness.makes(cases)
        #: The pairs that were told apart at the look after so many rounds.
        self._apart: dict[int, set[frozenset[str]]] = {}

    def _rivals(self, group: Group) -> Iterator[tuple[str, str]]:
        for first, second in itertools.combinations(group.cases, 2):
            if self._cases[first].case.contest == self._cases[second].case.contest:
                yield first, second

    def _told_apart(self, group: Group, rounds: int) -> set[frozenset[str]]:
        if rounds not in self._apart:
            self._apart[rounds] = set()
            if confidence := _LOOKS.early_confidence(rounds):
                fitted = GroupFit(Group(group.cases, group.rounds[:rounds]).turns()).main
                for pair in self._rivals(group):
                    first, second = (fitted[case] for case in pair)
                    alike = self._makes[pair[0]] == self._makes[pair[1]]
                    margin = math.hypot(
                        *(each.margin(confidence, alike) for each in (first, second))
                    )
                    if abs(math.log(first.seconds / second.seconds)) > margin:
                        self._apart[rounds].add(frozenset(pair))
        return self._apart[rounds]

    def _wanting(self, group: Group) -> list[str]:
        fitted, looks = GroupFit(group.turns()).main, range(_OPENING_ROUNDS, len(group.rounds) + 1)
        wide = {case for case in group.cases if not is_tight(fitted[case], self._timing)}
        settled = set().union(*(self._told_apart(group, rounds) for rounds in looks))
        open_pairs = (pair for pair in self._rivals(group) if frozenset(pair) not in settled)
        if contested := {case for pair in open_pairs if not wide.isdisjoint(pair) for case in pair}:
            used = calm_turns(group.turns())
            disturbed = {case for case in group.cases if not all(map(is_calm, used[case]))}
            staying = contested | disturbed | (wide & self._claimed)
            return [case for case in group.cases if case in staying]
        # A case that is left alone would have nothing to cancel the drift against.
        return group.cases if len(wide) == 1 else [case for case in group.cases if case in wide]

    def next_cases(self, group: Group) -> Sequence[str]:
        if group.cases == [group.guest]:
            return []
        if len(group.rounds) < _OPENING_ROUNDS:
            return group.cases
        left = _budget(group, self._cases, self._timing) - group.seconds
        wanting = self._wanting(group) if left > 0 else []
        return wanting if wanting and left >= _least_seconds(group.rounds, wanting) else []

    def effort(self, group: Group, cases: Sequence[str], starting_seconds: float) -> Effort:
        budget = _budget(group, self._cases, self._timing)
        if len(group.rounds) < _OPENING_ROUNDS:
            seconds = max(
                _OPENING_SHARE * budget - starting_seconds, _LEAST_SAMPLING_SHARE * budget
            )
            return Effort(seconds, math.ceil(self._timing.min_samples / _OPENING_ROUNDS))
        # Where processes are slow to start, there are fewer rounds.
        left, usual = (
            budget - group.seconds,
            max(_LATER_SHARE * budget, starting_seconds / _MOST_STARTING_SHARE),
        )
        return Effort(left / max(round(left / usual), 1) - starting_seconds, 1)


def _least_seconds(rounds: Sequence[Round], cases: Sequence[str]) -> float:
    """About what a round of these cases needs to be worth starting: their start, and two laps."""
    latest = next(each for each in reversed(rounds) if each.sittings.keys() >= {*cases})
    own = [latest.sittings[case].turns for case in cases]
    in_turns = sum(turn.elapsed_s for sitting in latest.sittings.values() for turn in sitting.turns)
    starting = max(latest.seconds - in_turns, 0) * len(cases) / len(latest.sittings)
    return starting + 2 * sum(turns[-1].elapsed_s for turns in own)


def of_suite(timing: Timing, cases: Mapping[str, Record], claimed: Set[str]) -> Rule:
    return (
        EveryRound(timing, cases) if timing.rounds > 1 else OpenComparisons(timing, cases, claimed)
    )
