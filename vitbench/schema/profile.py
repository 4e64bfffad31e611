"""What `vitbench profile` finds, as stored in profile.json."""

from collections import defaultdict
from collections.abc import Sequence

from vitbench.schema.axes import Frozen
from vitbench.schema.case import Case
from vitbench.schema.series import Series

#: The kind that holds the rest of the latency, so that the kinds add up to all of it.
OUTSIDE = "outside operators"
QUANTISING = "quantising"


def coarse_kind(kind: str) -> str:
    """Merge kinds whose time cannot be split: a fused kernel does scores, softmax and mixing at once."""
    if kind.startswith("attention") or kind == "softmax":
        return "attention"
    return "movement" if kind in ("setup", "view") else kind


class Share(Frozen):
    """A part of one batch. Time is that of its operators; bytes are their operands and results."""

    seconds: float = 0.0
    macs: int = 0
    bytes_moved: int = 0
    allocated_bytes: int = 0
    operators: int = 0


class Part(Frozen):
    """One kind of work in one module, without its children. Outside torch, it is one node."""

    module: str
    kind: str
    node: str | None = None
    kernel: str | None = None
    precision: str | None = None
    #: Its share of the latency, in each process that profiled it.
    shares: tuple[float, ...]

    @property
    def share(self) -> float:
        return sum(self.shares) / len(self.shares)


class Profile(Frozen):
    #: As it ran, and the size and settings that were asked for.
    case: Case
    asked: str = ""
    hardware: str
    latency: Series
    peak_memory_bytes: int | None
    uncounted: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    #: Why the latency must decide nothing.
    doubts: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()
    by_kind: dict[str, Share]
    #: A module includes its children, and "" is the whole model.
    by_module: dict[str, Share]
    #: These three are for a single case in torch.
    ceiling_flops: float = 0
    ceiling_bytes_per_second: float = 0
    #: The least time that each resource would allow, summed over the operators that it limits.
    floor_seconds: dict[str, float] = {}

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


def merged(profiles: Sequence[Profile]) -> Profile:
    """Return one profile for those that several processes took of one case."""

    def with_mean_seconds(field: str) -> dict[str, Share]:
        tables: list[dict[str, Share]] = [getattr(profile, field) for profile in profiles]
        return {
            name: share.model_copy(
                update={"seconds": sum(t[name].seconds for t in tables if name in t) / len(tables)}
            )
            for table in tables
            for name, share in table.items()
        }

    shares: dict[Part, list[float]] = defaultdict(lambda: [0.0] * len(profiles))
    for number, profile in enumerate(profiles):
        for part in profile.parts:
            shares[part.model_copy(update={"shares": ()})][number] = part.share
    parts = tuple(part.model_copy(update={"shares": tuple(row)}) for part, row in shares.items())
    means = {field: with_mean_seconds(field) for field in ("by_kind", "by_module")}
    return profiles[0].model_copy(update={"parts": parts, **means})
