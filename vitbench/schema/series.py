"""A timed figure, as a record holds it."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveFloat

from vitbench.schema.axes import Frozen
from vitbench.schema.metrics import Quantity
from vitbench.schema.turns import Paired, TurnSummary


class Series(Frozen):
    """Seconds per call in the order taken, with their centre, and its 95% interval."""

    #: Whether the interval is meant to hold in another run too. Stored runs have others.
    allows_for_other_runs: ClassVar[bool] = True

    samples_s: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
    median_s: PositiveFloat
    #: Throughput has one, as has any time over inputs that change. It is then the centre.
    mean_s: PositiveFloat | None = None
    low_s: PositiveFloat
    high_s: PositiveFloat
    #: Only stored runs have the other two.
    stopped_by: Literal["budget", "interval", "sample limit"] = "budget"
    method: str
    rounds: int = 1
    #: For a case that shared its rounds with others.
    paired: Paired | None = None
    turns: tuple[TurnSummary, ...] | None = None
    #: The calls of turns in which another process held a core. No figure uses them.
    set_aside_s: tuple[PositiveFloat, ...] | None = None

    @property
    def centre_s(self) -> float:
        return self.mean_s or self.median_s

    @property
    def milliseconds(self) -> Quantity:
        return Quantity(1e3 * self.centre_s, 1e3 * self.low_s, 1e3 * self.high_s)


class Warmup(Frozen):
    calls: int
    steady: bool
