"""Timing in turns. A round is a stretch that every case has a part of, and a lap is a turn for each rival."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import PositiveFloat

from vitbench.schema.axes import Frozen

#: The figures that a turn can give, and the words of `metrics` that ask for them.
FIGURES = {"latency": "latency", "device_time": "latency", "throughput": "throughput"}


class Usage(NamedTuple):
    """What a process has had from the system. The seconds are those of all its threads."""

    page_faults: int
    system_s: float
    cpu_s: float

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(
            self.page_faults - earlier.page_faults,
            self.system_s - earlier.system_s,
            self.cpu_s - earlier.cpu_s,
        )


class PageFaults(Frozen):
    """What a CPU's calls paid to be given fresh memory."""

    per_call: int
    #: Of the CPU time of those calls.
    share: float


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
    usage: Usage | None = None
    #: Whether its calls were whole passes through changing inputs, so that only their mean is typical.
    cycles: bool = False


class TurnSummary(Frozen):
    """A turn as a series stores it. Its calls are the next of `samples_s`, or of `set_aside_s`."""

    round: int
    lap: int
    calls: int
    set_aside: bool = False


class Paired(Frozen):
    """What a ratio to another case of the run needs. Margins are 95%, as logarithms."""

    #: The cases of a group were timed in the same rounds.
    group: str
    #: Its seconds per call in each round, by the round's number.
    round_s: dict[int, PositiveFloat] | None = None
    #: The rounds that began with new processes.
    fresh_rounds: tuple[int, ...] = ()
    #: The id and the seconds of a case of its group. Groups with one yardstick can be compared.
    yardstick: str | None = None
    yardstick_s: PositiveFloat | None = None
    yardstick_margin: float = 0.0
    is_yardstick: bool = False
    #: Its share of a ratio's margin, where there is no `round_s` to work that out from.
    margin: float = 0.0

    def stored_margin(self, among: Sequence["Paired"]) -> float:
        """Return its share of the margin of a ratio to these cases, where there is no `round_s`."""
        return self.margin


class Footprint(Frozen):
    """What a case's live process holds, and what its device has, if that is not the host."""

    host_bytes: int
    device_bytes: int = 0
    #: What each process needs on the device besides, however many cases it holds.
    context_bytes: int = 0
    device_capacity_bytes: int | None = None
    #: About how long one call takes.
    call_seconds: float = 0.0
