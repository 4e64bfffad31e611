"""Runs jobs on this machine. A device runs one case at a time, and a timed CPU case runs alone."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace

from vitbench.host import resources
from vitbench.schema.record import Record
from vitbench.worker.requests import Job

_MOST_COUNTING_LANES = 8
Lanes = Mapping[str, Sequence[deque[Job]]]


def _gpu_lanes(gpu_jobs: Sequence[Job], pool: Sequence[int]) -> Lanes:
    """Each GPU first takes the jobs that name it, then its share of those for any GPU."""
    shared = deque(job for job in gpu_jobs if job.case.device == "cuda")
    named = {job.case.device for job in gpu_jobs} - {"cuda"}
    pooled = {f"cuda:{index}" for index in pool}
    return {
        gpu: [deque(job for job in gpu_jobs if job.case.device == gpu), *[shared] * (gpu in pooled)]
        for gpu in sorted(named | pooled)
    }


def _side_by_side(lanes: Lanes, run: Callable[[Job], Record]) -> Iterator[Record]:
    results: queue.Queue[Record | BaseException | None] = queue.Queue()
    waiting = [backlog for backlogs in lanes.values() for backlog in backlogs]
    taking = threading.Lock()

    def work(lane: str) -> None:
        try:
            while True:
                with taking:
                    job = next((backlog.popleft() for backlog in lanes[lane] if backlog), None)
                if job is None:
                    break
                results.put(run(replace(job, device=lane) if job.case.device == "cuda" else job))
                results.join()  # storing a record must not disturb the next case's timing
        except BaseException as error:
            results.put(error)
        finally:
            results.put(None)

    for lane in lanes:
        threading.Thread(target=work, args=[lane], daemon=True).start()
    running = len(lanes)
    try:
        while running:
            result = results.get()
            try:
                if isinstance(result, BaseException):
                    raise result
                if result is None:
                    running -= 1
                else:
                    yield result
            finally:
                results.task_done()
    finally:
        with taking:
            for backlog in waiting:
                backlog.clear()


def execute(
    todo: Sequence[Job], run: Callable[[Job], Record], pool: Sequence[int] | None = None
) -> Generator[Record, None, None]:
    """Records as their jobs end: first the counts, side by side, then the CPU's, then the GPUs'."""
    counting = deque(job for job in todo if not job.case.uses_device)
    on_cpu = deque(job for job in todo if job.case.uses_device and job.case.device == "cpu")
    on_gpus = [job for job in todo if job.case.uses_device and job.case.device != "cpu"]
    counters = range(min(resources.cores(), _MOST_COUNTING_LANES))
    yield from _side_by_side({f"counter {number}": [counting] for number in counters}, run)
    yield from _side_by_side({"cpu": [on_cpu]}, run)
    yield from _side_by_side(_gpu_lanes(on_gpus, pool or [0]), run)
