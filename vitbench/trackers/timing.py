"""Warm up until steady, then sample until the interval is tight enough or the budget ends."""

import math
import statistics
import time
from collections.abc import Callable, Iterator

from vitbench.analysis import intervals
from vitbench.devices import Fields, wall_seconds
from vitbench.schema.record import Series, Warmup
from vitbench.suite.timing_keys import Timing
from vitbench.trackers import Session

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


def single_calls(session: Session) -> Series:
    device, step = session.device, session.workload.step
    method = "wall time of one batch, waiting for the device before and after"
    return sample(lambda: wall_seconds(device, step), session.timing, method)


def latency(session: Session) -> Iterator[Fields]:
    yield {"latency": single_calls(session)}
    device, step = session.device, session.workload.step
    if not device.is_host:
        method = "CUDA events around one batch"
        yield {"device_time": sample(lambda: device.device_seconds(step), session.timing, method)}


def throughput(session: Session) -> Iterator[Fields]:
    device, step = session.device, session.workload.step
    if device.is_host:
        yield {"throughput": _back_to_back(session.record.latency or single_calls(session))}
        return
    calls = max(4, math.ceil(_PIPELINE_SECONDS / wall_seconds(device, step)))
    method = f"{calls} batches queued back to back, waiting for the device once"
    yield {"throughput": sample(lambda: wall_seconds(device, step, calls), session.timing, method)}


def energy(session: Session) -> Iterator[Fields]:
    session.device.measure_energy(session.workload.step, session.batch)
    yield {}


def _back_to_back(calls: Series) -> Series:
    """On a CPU nothing is queued, so the latency calls already ran back to back."""
    length = max(1, len(calls.samples_s) // _FEWEST_TO_STOP_EARLY)
    starts = range(0, len(calls.samples_s) - length + 1, length)
    means = [statistics.fmean(calls.samples_s[start : start + length]) for start in starts]
    method = f"the latency calls in stretches of {length}, since a CPU queues no work"
    return intervals.series(means, calls.stopped_by, method)
