"""What `vitbench profile` finds, as stored in profile.json."""

from vitbench.schema.axes import Frozen
from vitbench.schema.case import Case
from vitbench.schema.series import Series

#: The kind that holds the rest of the latency, so that the kinds add up to all of it.
OUTSIDE = "outside operators"


class Share(Frozen):
    """A part of one batch. Time is that of its operators; bytes are their operands and results."""

    seconds: float = 0.0
    macs: int = 0
    bytes_moved: int = 0
    allocated_bytes: int = 0
    operators: int = 0


class Profile(Frozen):
    case: Case
    hardware: str
    latency: Series
    peak_memory_bytes: int
    uncounted: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    by_kind: dict[str, Share]
    #: A module includes its children, and "" is the whole model.
    by_module: dict[str, Share]
    ceiling_flops: float
    ceiling_bytes_per_second: float
    #: The least time that each resource would allow, summed over the operators that it limits.
    floor_seconds: dict[str, float]

    @property
    def outside_seconds(self) -> float:
        return self.by_kind.get(OUTSIDE, Share()).seconds

    @property
    def bound_by(self) -> str:
        """Name what bounds the step.

        No ceiling of the device bounds a model that mostly leaves it idle.
        """
        if self.outside_seconds > self.latency.centre_s / 2:
            return f"time {OUTSIDE}"
        return max(self.floor_seconds, key=self.floor_seconds.__getitem__)
