"""What a process for each case costs, and how often repeated real runs' intervals agree."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

from vitbench.launch import jobs, sweeps
from vitbench.suite import loading
from vitbench.worker.session import Session

REPEATS = 20


def loaded(**keys: Any) -> loading.LoadedSuite:
    suite = {"models": "deit_tiny", "resolutions": 64, "device": "cpu", **keys}
    return loading.of_keys(suite)


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def overhead() -> None:
    with sweeps.opened(loaded(timing={"seconds": 0.01})) as sweep:
        job = sweep.job(sweep.plan.cases[0])
        Session(job).run()
        extra = [
            seconds(lambda: jobs.run(job, sweep.server)) - seconds(lambda: Session(job).run())
            for _ in range(9)
        ]
    print(
        f"A case takes {statistics.median(extra):.2f} s longer in a worker than in a warm process."
    )


def coverage() -> None:
    with sweeps.opened(loaded(metrics="latency")) as sweep:
        records = [jobs.run(sweep.job(sweep.plan.cases[0]), sweep.server) for _ in range(REPEATS)]
    runs = [record.latency for record in records if record.latency]
    centre = statistics.median(run.median_s for run in runs)
    covered = sum(run.low_s <= centre <= run.high_s for run in runs)
    width = statistics.median((run.high_s - run.low_s) / 2 / run.median_s for run in runs)
    print(
        f"{covered} of {len(runs)} intervals (typically ±{width:.1%}) hold the median of all runs."
    )


if __name__ == "__main__":
    overhead()
    coverage()
