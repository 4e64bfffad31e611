"""Our median latency against torch.utils.benchmark's, taking turns on the same model."""

from __future__ import annotations

import random
import statistics

import torch
from torch.utils.benchmark import Timer

from vitbench.suite import loading
from vitbench.suite.timing_keys import Timing
from vitbench.trackers import timing
from vitbench.worker.requests import Job
from vitbench.worker.session import Session

TURNS, SECONDS = 30, 0.15


def ratio(name: str) -> float:
    loaded = loading.of_keys({"models": name, "resolutions": 96, "device": "cpu"})
    session = Session(Job(loaded.plan.cases[0], Timing(seconds=SECONDS), loaded.folder))
    session.warm_up(1)
    step = session.workload.step
    timer = Timer("step()", globals={"step": step}, num_threads=torch.get_num_threads())
    timers = {
        "ours": lambda: timing.single_calls(session).median_s,
        "torch": lambda: timer.blocked_autorange(min_run_time=SECONDS).median,
    }
    turns = [{who: timers[who]() for who in random.sample(list(timers), 2)} for _ in range(TURNS)]
    return statistics.median(turn["ours"] / turn["torch"] for turn in turns)


if __name__ == "__main__":
    for model in ("deit_tiny", "mixer_s32", "convit_tiny"):
        print(f"{model}: ours is {ratio(model) - 1:+.1%} from torch.utils.benchmark")
