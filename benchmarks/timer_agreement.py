"""Our median latency against torch.utils.benchmark's, taking turns on the same model."""

from __future__ import annotations

import random
import statistics

import torch
from torch.utils.benchmark import Timer

import vitbench_models
from vitbench.devices.cuda import Device
from vitbench.runtimes import torch as workload
from vitbench.schema.record import Case
from vitbench.suite.keys import Timing
from vitbench.trackers import timing

TURNS, SECONDS = 30, 0.15


def ratio(name: str) -> float:
    case, device = Case(model=name, label=name, height=96, width=96), Device()
    step = workload.prepare(vitbench_models.create(name, case.size), case, 1, device).step
    timing.warm_up(lambda: device.wall_seconds(step), 1)
    timer = Timer("step()", globals={"step": step}, num_threads=torch.get_num_threads())
    timers = {
        "ours": lambda: timing.latency(step, device, Timing(seconds=SECONDS)).median_s,
        "torch": lambda: timer.blocked_autorange(min_run_time=SECONDS).median,
    }
    turns = [{who: timers[who]() for who in random.sample(list(timers), 2)} for _ in range(TURNS)]
    return statistics.median(turn["ours"] / turn["torch"] for turn in turns)


if __name__ == "__main__":
    for model in ("deit_tiny", "mixer_s32", "convit_tiny"):
        print(f"{model}: ours is {ratio(model) - 1:+.1%} from torch.utils.benchmark")
