"""Timings that nothing measured, for the benchmarks of planning and reporting."""

from collections.abc import Sequence

from vitbench.schema.series import Series
from vitbench.schema.turns import Paired, Turn
from vitbench.timing import turn_series


def made_up_series(samples: Sequence[float]) -> Series:
    """Each sample is a round."""
    turns = [
        Turn(round=number, samples_s={"latency": (seconds,)}, elapsed_s=seconds)
        for number, seconds in enumerate(samples)
    ]
    return turn_series.series({"": turns}, {"": turns}, "latency", Paired(group=""))[""]
