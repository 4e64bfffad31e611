"""Runs jobs on this machine. A device runs one case at a time, and a timed CPU case runs alone."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from vitbench.host import resources
from vitbench.schema import device_names
from vitbench.schema.device_names import GPU, HOST
from vitbench.schema.record import Record
from vitbench.worker.requests import Job

_MOST_COUNTING_LANES = 8
# On some systems, Ctrl-C does not end a wait.
_WAKING_SECONDS = 0.5
Task = TypeVar("Task")
Result = TypeVar("Result")


def _gpu_lanes(
    by_device: Mapping[str, deque[Task]], pool: Sequence[int] | None
) -> dict[str, list[deque[Task]]]:
    """Return each GPU's backlogs: first the tasks that name it, then those for any GPU."""
    lanes = {name: [backlog] for name, backlog in by_device.items() if name not in (HOST, GPU)}
    if GPU in by_device:
        for name in device_names.gpus(pool or [0]):
            lanes.setdefault(name, []).append(by_device[GPU])
    return lanes


def on_each_device(
    by_device: Mapping[str, deque[Task]],
    run: Callable[[str, Task], Iterable[Result]],
    pool: Sequence[int] | None,
) -> Iterator[Result]:
    """Run the CPU's tasks first, alone, and then the GPUs' side by side."""
    yield from _side_by_side({HOST: [by_device.get(HOST, deque())]}, run)
    yield from _side_by_side(_gpu_lanes(by_device, pool), run)


def _side_by_side(
    lanes: Mapping[str, Sequence[deque[Task]]], run: Callable[[str, Task], Iterable[Result]]
) -> Iterator[Result]:
    """Work through each lane's backlogs in a thread of its own. Lanes may share a backlog."""
    results: queue.Queue[tuple[str, Result | BaseException | None]] = queue.Queue()
    stored = {lane: threading.Semaphore(0) for lane in lanes}
    taking, stopping = threading.Lock(), threading.Event()

    def next_task(lane: str) -> Task | None:
        with taking:
            return next((backlog.popleft() for backlog in lanes[lane] if backlog), None)

    def work(lane: str) -> None:
        try:
            while (task := next_task(lane)) is not None:
                for result in run(lane, task):
                    results.put((lane, result))
                    stored[lane].acquire()  # storing it must not disturb the next timing
                    if stopping.is_set():
                        return
        except BaseException as error:
            results.put((lane, error))
        finally:
            results.put((lane, None))

    for lane in lanes:
        threading.Thread(target=work, args=[lane], daemon=True).start()
    running = len(lanes)
    try:
        while running:
            try:
                lane, result = results.get(timeout=_WAKING_SECONDS)
            except queue.Empty:
                continue
            if isinstance(result, BaseException):
                raise result
            if result is None:
                running -= 1
            else:
                yield result
                stored[lane].release()
    finally:
        stopping.set()
        for lane in lanes:
            stored[lane].release()


def execute(
    todo: Sequence[Job], run: Callable[[Job], Record], pool: Sequence[int] | None = None
) -> Generator[Record, None, None]:
    """Yield records as their jobs end: first the counts, side by side, then the CPU's, then the GPUs'."""

    def run_on(lane: str, job: Job) -> list[Record]:
        return [run(job.placed_on(lane) if job.case.uses_device else job)]

    counting = deque(job for job in todo if not job.case.uses_device)
    by_device: dict[str, deque[Job]] = {}
    for job in todo:
        if job.case.uses_device:
            by_device.setdefault(job.case.device, deque()).append(job)
    counters = range(min(resources.cores(), _MOST_COUNTING_LANES))
    yield from _side_by_side({f"counter {number}": [counting] for number in counters}, run_on)
    yield from on_each_device(by_device, run_on, pool)
