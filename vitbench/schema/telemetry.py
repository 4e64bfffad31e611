"""What a GPU reported while it was timed."""

import statistics
from collections.abc import Iterable
from typing import Any

from vitbench.schema.axes import Frozen


class Telemetry(Frozen):
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    clock_events: tuple[str, ...] | None = None
    throttled: bool | None = None
    other_processes: int | None = None
    #: Read only where a full GPU goes on in system memory, with no error.
    memory_full: bool | None = None
    power_w: float | None = None
    joules_per_image: float | None = None


def worst_telemetry(readings: Iterable[Telemetry | None]) -> Telemetry | None:
    """Merge several processes' readings: median clocks, and the worst of everything else."""
    known = [reading.model_dump(exclude_none=True) for reading in readings if reading]
    merged: dict[str, Any] = {}
    for name in {name for reading in known for name in reading}:
        values = [reading[name] for reading in known if name in reading]
        if name == "clock_events":
            merged[name] = tuple(dict.fromkeys(event for events in values for event in events))
        else:
            merged[name] = statistics.median_low(values) if "clock" in name else max(values)
    return Telemetry(**merged) if known else None
