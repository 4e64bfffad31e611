"""A worker's side of timing in turns."""

import math
import os
import random
import statistics
import time
from collections.abc import Callable

import torch

from vitbench.devices import Fields, Shared, wall_seconds
from vitbench.host import resources
from vitbench.schema.series import Warmup
from vitbench.schema.turns import Turn
from vitbench.trackers import Session, timing

# A longer call is not worth repeating to refill the caches that other cases have used.
_LONGEST_COLD_SECONDS = 0.05
_MOST_CALLS_A_TURN = 100
_SHORTEST_WARMUP_SECONDS = 0.05
# After a first call as long as this, the second is as fast as any.
_LONGEST_REPEATED_SECONDS = 0.3
_STILL_SPEEDING_UP = 0.9


def warm_up(
    measure: Callable[[], float], seconds: float, clock: Callable[[], float] = time.perf_counter
) -> tuple[Warmup, float]:
    """Brief, since each round pays for it. Also gives the seconds that a call now takes."""
    start, times = clock(), [measure()]
    if times[0] > _LONGEST_REPEATED_SECONDS and times[0] > seconds / 4:
        return Warmup(calls=1, steady=False), times[0]
    while True:
        times.append(measure())
        stretch, elapsed = max(len(times) // 3, 1), clock() - start
        if elapsed < min(_SHORTEST_WARMUP_SECONDS, seconds):
            continue
        earlier = statistics.median(times[-2 * stretch : -stretch])
        later = statistics.median(times[-stretch:])
        steady = later >= _STILL_SPEEDING_UP * earlier
        if steady or elapsed >= seconds:
            return Warmup(calls=len(times), steady=steady), later


class TurnTaker:
    """A session that is warm."""

    def __init__(self, session: Session, core: int | None) -> None:
        self._session = session
        device, step = session.device, session.workload.step
        if not device.is_host:  # the first call loads libraries and tries algorithms
            wall_seconds(device, step)
        self.warmup, self._call_seconds = warm_up(
            lambda: wall_seconds(device, step), session.timing.seconds / 8
        )
        self._cores = resources.allowed_cores()
        if core is not None:  # the thread pool exists by now, and keeps every core
            os.sched_setaffinity(0, {core})

    def _samples(self, calls: int) -> tuple[dict[str, tuple[float, ...]], dict[str, str]]:
        device, step = self._session.device, self._session.workload.step
        asked, methods = self._session.record.case.metrics, dict(timing.METHODS)
        samples = {}
        if "latency" in asked or device.is_host:
            samples["latency"] = tuple(wall_seconds(device, step) for _ in range(calls))
        if device.is_host:
            return samples | {"throughput": samples["latency"]}, methods
        if "latency" in asked:
            samples["device_time"] = tuple(device.device_seconds(step) for _ in range(calls))
        if "throughput" in asked:
            queued = timing.calls_to_queue(self._call_seconds)
            stretches = range(math.ceil(calls / queued))
            samples["throughput"] = tuple(wall_seconds(device, step, queued) for _ in stretches)
            methods["throughput"] = "batches queued back to back, waiting for the device once"
        return samples, methods

    def take(
        self, seconds: float, fewest_calls: int, companions: int
    ) -> tuple[Turn, dict[str, str], Fields]:
        """The turn, each figure's method, and what the device saw beside it."""
        device, threads = self._session.device, torch.get_num_threads()
        if isinstance(device, Shared):
            device.expect(companions)
        is_quick = self._call_seconds < _LONGEST_COLD_SECONDS
        # The count is fixed first, and varies, so that untimed calls cannot keep step with a stall.
        wanted = seconds / self._call_seconds * random.uniform(0.7, 1.3) + random.random()
        calls = max(min(int(wanted), _MOST_CALLS_A_TURN), fewest_calls)
        if is_quick:
            wall_seconds(device, self._session.workload.step)
        with device.watch() as watched:
            rivals = resources.Contention(self._cores)
            samples, methods = self._samples(calls)
            elapsed, waited, others = rivals.so_far()
        # More threads than cores wait for one another, which is part of the case.
        can_tell = device.is_host and threads <= len(self._cores)
        turn = Turn(
            samples_s=samples,
            elapsed_s=elapsed,
            waited_s=waited if can_tell else None,
            others_s=others,
            spare_cores=max(len(self._cores) - threads, 0),
        )
        return turn, methods, watched
