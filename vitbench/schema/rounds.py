"""What timing has given so far."""

from collections.abc import Iterable
from typing import NamedTuple

from vitbench.schema.axes import Frozen
from vitbench.schema.series import Warmup
from vitbench.schema.telemetry import Telemetry
from vitbench.schema.turns import Turn


class TurnResult(NamedTuple):
    """A turn, with what its process has seen up to now."""

    turn: Turn
    #: How each figure was taken.
    methods: dict[str, str]
    warmup: Warmup
    telemetry: Telemetry | None = None
    missing: dict[str, str] = {}


class Sitting(Frozen):
    """What one case did in one round."""

    turns: tuple[Turn, ...]
    methods: dict[str, str]
    warmup: Warmup
    telemetry: Telemetry | None = None
    missing: dict[str, str] = {}

    @property
    def calls(self) -> int:
        return sum(min(map(len, turn.samples_s.values())) for turn in self.turns)


class Round(Frozen):
    """One group's part of a round: what each of its cases did, by the case's id."""

    number: int
    sittings: dict[str, Sitting]
    #: For building and warming up, and for the whole of it.
    starting_seconds: float
    seconds: float
    #: Whether each turn took a process of its own.
    by_process: bool = False
    #: Whether its processes were there from the round before.
    stayed: bool = False

    @property
    def laps(self) -> int:
        """Return how many laps the round had had when this part ended.

        Its parts number their laps on.
        """
        return max((sitting.turns[-1].lap + 1 for sitting in self.sittings.values()), default=0)


def sittings_of(rounds: Iterable[Round]) -> dict[str, list[Sitting]]:
    """Return each case's sittings, by its id."""
    by_case: dict[str, list[Sitting]] = {}
    for played in rounds:
        for case, sitting in played.sittings.items():
            by_case.setdefault(case, []).append(sitting)
    return by_case


def turns_of(sittings: Iterable[Sitting]) -> list[Turn]:
    return [turn for sitting in sittings for turn in sitting.turns]
