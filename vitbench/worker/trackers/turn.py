"""A process's side of timing: it warms up, and then takes the turns that it is given."""

import math
import random
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch

from vitbench.host import resources, systems
from vitbench.schema import words
from vitbench.schema.rounds import TurnResult
from vitbench.schema.series import Warmup
from vitbench.schema.turns import Turn
from vitbench.subject.subject import Step
from vitbench.worker.devices import Clocked, Shared, wall_seconds
from vitbench.worker.trackers import Tracked

# A longer call is not worth repeating to refill the caches that other cases have used.
_LONGEST_COLD_SECONDS = 0.05
_MOST_CALLS_A_TURN = 100
# After a first call as long as this, the second is as fast as any.
_LONGEST_REPEATED_SECONDS = 0.3
_PIPELINE_SECONDS, _FEWEST_QUEUED = 0.05, 4
_METHODS = {
    "latency": "wall time of one batch, waiting for the device before and after",
    "throughput": "the latency calls' images over all their time, since a CPU queues no work",
}
_QUEUED = "batches queued back to back, waiting for the device once"


class Patience(NamedTuple):
    """Calls are steady once the latest stretch of them is no faster than the stretch before it."""

    #: Of `timing.seconds`, at most.
    share: float
    least_seconds: float
    shortest_stretch: int
    still_speeding_up: float


#: Each round pays for a warm-up, so it is brief unless one process has the whole budget.
BRIEF, THOROUGH = Patience(1 / 8, 0.05, 1, 0.9), Patience(1 / 4, 0.2, 3, 0.98)


def warm_up(
    measure: Callable[[], float],
    budget_seconds: float,
    patience: Patience,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[Warmup, float]:
    """Warm a step up, and also return the seconds that a call now takes."""
    seconds, start, times = patience.share * budget_seconds, clock(), [measure()]
    if times[0] > _LONGEST_REPEATED_SECONDS and times[0] > seconds / 4:
        return Warmup(calls=1, steady=False), times[0]
    while True:
        times.append(measure())
        stretch, elapsed = max(len(times) // 3, 1), clock() - start
        if elapsed < min(patience.least_seconds, seconds):
            continue
        earlier = statistics.median(times[-2 * stretch : -stretch])
        later = statistics.median(times[-stretch:])
        is_level = later >= patience.still_speeding_up * earlier
        steady = is_level and stretch >= patience.shortest_stretch
        if steady or elapsed >= seconds:
            return Warmup(calls=len(times), steady=steady), later


class TurnTaker:
    """A session that is warm."""

    def __init__(self, session: Tracked, core: int | None = None, thorough: bool = False) -> None:
        self._session = session
        device, self._cycle = session.device, session.cycle
        whole_pass = self._cycle.through(session.workload.step)
        self._methods = dict(_METHODS)
        if isinstance(device, Clocked):
            self._methods["device_time"] = f"{device.clock} around one batch"
        if not device.is_host:
            self._methods["throughput"] = _QUEUED
            wall_seconds(device, whole_pass)  # the first call loads libraries and tries algorithms
        if self._cycle.changes:
            over = f", as the mean over {words.counted(self._cycle.calls, 'input')}"
            self._methods = {figure: method + over for figure, method in self._methods.items()}
        self._cores, patience = resources.allowed_cores(), THOROUGH if thorough else BRIEF
        with nullcontext() if core is None else resources.then_pinned(core):
            self.warmup, self._call_seconds = warm_up(
                lambda: wall_seconds(device, whole_pass) / self._cycle.calls,
                session.timing.seconds,
                patience,
            )

    def _each_call(self, clock: Callable[[Step], float], calls: int) -> tuple[float, ...]:
        step, seconds = self._session.workload.step, []
        for _ in range(calls):
            self._cycle.advance()
            seconds.append(clock(step))
        return tuple(seconds)

    def _in_whole_passes(self, calls: int) -> int:
        return math.ceil(calls / self._cycle.calls) * self._cycle.calls

    def _samples(self, calls: int) -> dict[str, tuple[float, ...]]:
        device, step = self._session.device, self._cycle.advancing(self._session.workload.step)
        calls = self._in_whole_passes(calls)
        asked, samples = self._session.record.case.metrics, {}
        if "latency" in asked or device.is_host:
            samples["latency"] = self._each_call(partial(wall_seconds, device), calls)
        if device.is_host:
            return samples | {"throughput": samples["latency"]}
        if "latency" in asked and isinstance(device, Clocked):
            samples["device_time"] = self._each_call(device.device_seconds, calls)
        if "throughput" in asked:
            queued = max(_FEWEST_QUEUED, math.ceil(_PIPELINE_SECONDS / self._call_seconds))
            queued = self._in_whole_passes(queued)
            stretches = range(math.ceil(calls / queued))
            samples["throughput"] = tuple(wall_seconds(device, step, queued) for _ in stretches)
        return samples

    def take(self, seconds: float, fewest_calls: int, companions: int = 0) -> TurnResult:
        """Time about `seconds` of calls for each figure.

        `companions` are ours, and wait on the device.
        """
        device, threads = self._session.device, torch.get_num_threads()
        if isinstance(device, Shared):
            device.expect(companions)
        is_quick = self._call_seconds < _LONGEST_COLD_SECONDS
        # The count is fixed first, and varies, so that untimed calls cannot keep step with a stall.
        wanted = seconds / self._call_seconds * random.uniform(0.7, 1.3) + random.random()
        calls = max(min(int(wanted), _MOST_CALLS_A_TURN), fewest_calls)
        if is_quick:
            calls += random.choice((0, 0, 0, 1))  # even where one call fills the turn
            wall_seconds(device, self._session.workload.step)
        with device.watch() as watched:
            rivals = resources.Contention(self._cores)
            before = systems.this.usage()
            samples = self._samples(calls)
            after = systems.this.usage()
            elapsed, waited, others = rivals.so_far()
        if device.is_host:  # load may have come or gone since the warm-up
            typical = statistics.fmean if self._cycle.changes else statistics.median_low
            self._call_seconds = typical(samples["latency"])
        # More threads than cores wait for one another, which is part of the case.
        can_tell = device.is_host and threads <= len(self._cores)
        turn = Turn(
            samples_s=samples,
            elapsed_s=elapsed,
            waited_s=waited if can_tell else None,
            others_s=others,
            spare_cores=max(len(self._cores) - threads, 0),
            usage=after.since(before) if before and after and device.is_host else None,
            cycles=self._cycle.changes,
        )
        missing = resources.lacking_in_timings() if device.is_host else {}
        missing |= watched.missing
        return TurnResult(turn, self._methods, self.warmup, watched.telemetry, missing)
