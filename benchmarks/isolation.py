"""What a process for each case costs."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

from vitbench.launch import jobs, sweeps
from vitbench.suite import loading
from vitbench.worker.session import Session


def loaded(**keys: Any) -> loading.LoadedSuite:
    suite = {"models": "deit_tiny", "resolutions": 64, "device": "cpu", **keys}
    return loading.of_keys(suite)


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def overhead() -> None:
    with sweeps.opened(loaded(metrics="memory")) as sweep:
        job = sweep.job(sweep.plan.cases[0])
        Session(job).run()
        extra = [
            seconds(lambda: jobs.run(job, sweep.launcher)) - seconds(lambda: Session(job).run())
            for _ in range(9)
        ]
    print(
        f"A case takes {statistics.median(extra):.2f} s longer in a worker than in a warm process."
    )


if __name__ == "__main__":
    overhead()
