"""Timings that nothing measured, for the benchmarks of planning and reporting."""

from collections.abc import Sequence

from vitbench.analysis import turn_series
from vitbench.schema.series import Series
from vitbench.schema.turns import Paired, Turn


def made_up_series(samples: Sequence[float]) -> Series:
    """Each sample is a round."""
    turns = [
        Turn(round=number, samples_s={"latency": (seconds,)}, elapsed_s=seconds)
        for number, seconds in enumerate(samples)
    ]
    return turn_series.series({"": turns}, {"": turns}, "latency", Paired(group=""))[""]
