"""What timing a group has given so far."""

from typing import NamedTuple

from vitbench.schema.axes import Frozen
from vitbench.schema.series import Warmup
from vitbench.schema.telemetry import Telemetry
from vitbench.schema.turns import Turn


class Taken(NamedTuple):
    """A turn, with what its process has seen up to now."""

    turn: Turn
    #: How each figure was taken.
    methods: dict[str, str]
    warmup: Warmup
    telemetry: Telemetry | None = None
    missing: dict[str, str] = {}


class Sitting(Frozen):
    """What one process of one case did."""

    turns: tuple[Turn, ...]
    warmup: Warmup
    telemetry: Telemetry | None = None
    missing: dict[str, str] = {}


class Round(Frozen):
    """A fresh process for each case that takes part, by the case's id."""

    lane: str
    group: str
    #: The case that is here only to link this group to earlier ones.
    guest: str | None = None
    sittings: dict[str, Sitting]
    methods: dict[str, str]
    seconds: float
