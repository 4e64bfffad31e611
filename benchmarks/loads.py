"""Other processes, for a benchmark to run beside."""

import multiprocessing
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from vitbench.host import resources


def hog() -> None:
    """One core, busy for 0.05 to 1 s, then idle for as long, at random."""
    while True:
        end = time.monotonic() + random.uniform(0.05, 1)
        while time.monotonic() < end:
            pass
        time.sleep(random.uniform(0.05, 1))


def spin() -> None:
    while True:
        pass


@contextmanager
def load(kind: str) -> Iterator[None]:
    targets = {"idle": [], "bursts": [hog], "busy": [spin] * resources.cores()}[kind]
    processes = [multiprocessing.Process(target=target, daemon=True) for target in targets]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
