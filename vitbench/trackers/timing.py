"""Warm up until steady, then sample until the interval is tight enough or the budget ends."""

import math
import statistics
import time
from collections.abc import Callable, Iterator

from vitbench.analysis import intervals, turn_series
from vitbench.devices import Fields, wall_seconds
from vitbench.schema.series import Series, Warmup
from vitbench.suite.timing_keys import Timing
from vitbench.trackers import Session

Measure = Callable[[], float]
Clock = Callable[[], float]

_MOST_SAMPLES = 5000
# Fewer samples than this can look tight by luck.
_FEWEST_TO_STOP_EARLY = 30
_STILL_SPEEDING_UP = 0.98
_PIPELINE_SECONDS = 0.05
METHODS = {
    "latency": "wall time of one batch, waiting for the device before and after",
    "device_time": "CUDA events around one batch",
    "throughput": "the latency calls' images over all their time, since a CPU queues no work",
}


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
    return sample(lambda: wall_seconds(device, step), session.timing, METHODS["latency"])


def latency(session: Session) -> Iterator[Fields]:
    calls = single_calls(session)
    yield {"latency": calls, "marks": turn_series.unevenness(calls.samples_s)}
    device, step = session.device, session.workload.step
    if not device.is_host:
        method = METHODS["device_time"]
        yield {"device_time": sample(lambda: device.device_seconds(step), session.timing, method)}


def calls_to_queue(seconds_per_call: float) -> int:
    return max(4, math.ceil(_PIPELINE_SECONDS / seconds_per_call))


def throughput(session: Session) -> Iterator[Fields]:
    device, step = session.device, session.workload.step
    if device.is_host:
        found, method = session.record.latency or single_calls(session), METHODS["throughput"]
    else:
        calls = calls_to_queue(wall_seconds(device, step))
        method = f"{calls} batches queued back to back, waiting for the device once"
        found = sample(lambda: wall_seconds(device, step, calls), session.timing, method)
    yield {"throughput": intervals.mean_series(found.samples_s, found.stopped_by, method)}


def energy(session: Session) -> Iterator[Fields]:
    session.device.measure_energy(session.workload.step, session.batch)
    yield {}
