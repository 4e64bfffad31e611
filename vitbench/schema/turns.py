"""Timing in turns. A round is a set of fresh processes, and a lap is a turn for each of them."""

from pydantic import PositiveFloat

from vitbench.schema.axes import Frozen

#: The figures that a turn can give, and the words of `metrics` that ask for them.
FIGURES = {"latency": "latency", "device_time": "latency", "throughput": "throughput"}


class Turn(Frozen):
    """A few calls of one case, while every other case waits."""

    round: int = 0
    lap: int = 0
    #: Seconds per batch, by figure.
    samples_s: dict[str, tuple[PositiveFloat, ...]]
    #: How long it lasted, and how long its threads wanted a core and had none, if that is known.
    elapsed_s: float
    waited_s: float | None = None
    #: The CPU time that other processes used meanwhile, and the cores left over for them.
    others_s: float = 0.0
    spare_cores: int = 0


class TurnSummary(Frozen):
    """A turn as a series stores it. Its calls are the next of `samples_s`, or of `set_aside_s`."""

    round: int
    lap: int
    calls: int
    set_aside: bool = False


class Paired(Frozen):
    """What a ratio to another case of the run needs. Margins are 95%, as logarithms."""

    #: The cases of a group took turns with one another.
    group: str
    #: This case's share of a ratio's margin. The machine's drift has cancelled from it.
    margin: float
    #: Cases of a group with one `make` are slowed alike, and have this margin among themselves.
    make: int | None = None
    margin_if_alike: float | None = None
    #: The id of the case that links groups, and its seconds and margin within this group.
    yardstick: str | None = None
    yardstick_s: PositiveFloat | None = None
    yardstick_margin: float = 0.0
    is_yardstick: bool = False


class Footprint(Frozen):
    """What a case's live process holds, and what its device has, if that is not the host."""

    host_bytes: int
    device_bytes: int = 0
    device_capacity_bytes: int | None = None
