"""Warm up until steady, then sample until the interval is tight enough or the budget ends."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable

from vitbench.analysis import intervals
from vitbench.devices.cuda import CudaDevice, Device, Step
from vitbench.schema.record import Series, Warmup
from vitbench.suite.keys import Timing

Measure = Callable[[], float]
Clock = Callable[[], float]

_MOST_SAMPLES = 5000
# Fewer samples than this can look tight by luck.
_FEWEST_TO_STOP_EARLY = 30
_STILL_SPEEDING_UP = 0.98
_PIPELINE_SECONDS = 0.05


def warm_up(measure: Measure, seconds: float, clock: Clock = time.perf_counter) -> Warmup:
    """Call until the latest stretch of calls is no faster than the stretch before it."""
    start, times = clock(), [measure()]
    while (elapsed := clock() - start) < seconds:
        times.append(measure())
        stretch = len(times) // 3
        if stretch >= 3 and len(times) % 3 == 0 and elapsed >= min(0.2, seconds / 4):
            earlier, later = times[-2 * stretch : -stretch], times[-stretch:]
            if statistics.median(later) >= _STILL_SPEEDING_UP * statistics.median(earlier):
                return Warmup(calls=len(times), steady=True)
    return Warmup(calls=len(times), steady=False)


def sample(
    measure: Measure, timing: Timing, method: str, clock: Clock = time.perf_counter
) -> Series:
    start, samples = clock(), []
    next_look = max(timing.min_samples, _FEWEST_TO_STOP_EARLY)
    while True:
        samples.append(measure())
        elapsed = clock() - start
        if len(samples) < timing.min_samples:
            continue
        if elapsed >= timing.seconds:
            return intervals.series(samples, "budget", method)
        # Each look is a chance to stop on a lucky stretch, so looks grow rarer.
        if len(samples) >= next_look and elapsed >= timing.seconds / 4:
            if intervals.median_interval(samples).half_width <= timing.interval:
                return intervals.series(samples, "interval", method)
            next_look = 2 * len(samples)
        if len(samples) >= _MOST_SAMPLES:
            return intervals.series(samples, "sample limit", method)


def latency(step: Step, device: Device, timing: Timing) -> Series:
    method = "wall time of one batch, waiting for the device before and after"
    return sample(lambda: device.wall_seconds(step), timing, method)


def device_time(step: Step, device: CudaDevice, timing: Timing) -> Series:
    return sample(lambda: device.device_seconds(step), timing, "CUDA events around one batch")


def pipelined(step: Step, device: Device, timing: Timing, seconds_per_call: float) -> Series:
    calls = max(4, math.ceil(_PIPELINE_SECONDS / seconds_per_call))
    method = f"{calls} batches queued back to back, waiting for the device once"
    return sample(lambda: device.wall_seconds(step, calls), timing, method)


def back_to_back(calls: Series) -> Series:
    """On a CPU nothing is queued, so the latency calls already ran back to back."""
    length = max(1, len(calls.samples_s) // _FEWEST_TO_STOP_EARLY)
    starts = range(0, len(calls.samples_s) - length + 1, length)
    means = [statistics.fmean(calls.samples_s[start : start + length]) for start in starts]
    method = f"the latency calls in stretches of {length}, since a CPU queues no work"
    return intervals.series(means, calls.stopped_by, method)
