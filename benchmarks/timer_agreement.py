"""Our median latency against torch.utils.benchmark's, taking turns on the same model.

python benchmarks/timer_agreement.py [DEVICE]
"""

from __future__ import annotations

import random
import statistics
import sys

import torch
from torch.utils.benchmark import Timer

from vitbench.suite import loading
from vitbench.timing import alone
from vitbench.timing.keys import Timing
from vitbench.worker.requests import Job
from vitbench.worker.session import Session
from vitbench.worker.trackers.turn import TurnTaker

TURNS, SECONDS = 30, 0.15


def compare(name: str, device: str) -> str:
    keys = {"models": name, "resolutions": 96, "device": device, "metrics": ["memory", "latency"]}
    loaded = loading.of_keys(keys)
    session = Session(Job(loaded.plan.cases[0], Timing(seconds=SECONDS), loaded.folder))
    session.measure()
    taker = TurnTaker(session, thorough=True)
    step, memory = session.workload.step, session.record.memory
    # A latency waits for each call. Left alone, torch's timer waits once for a whole block.
    names = {"step": step, "wait": session.device.synchronize}
    timer = Timer("step(); wait()", globals=names, num_threads=torch.get_num_threads())
    timers = {
        "ours": lambda: (
            alone.timed(session.record, taker.take, session.timing).figures["latency"].value / 1e3
        ),
        "torch": lambda: timer.blocked_autorange(min_run_time=SECONDS).median,
    }
    count = TURNS if session.device.is_host else TURNS // 3
    if not session.device.is_host:  # sizing its own blocks would take most of the time
        timers["torch"] = lambda: timer.timeit(20).median
    turns = [{who: timers[who]() for who in random.sample(list(timers), 2)} for _ in range(count)]
    ratio = statistics.median(turn["ours"] / turn["torch"] for turn in turns)
    found = f"{name}: ours is {ratio - 1:+.1%} from torch.utils.benchmark"
    if device.startswith("cuda") and memory:
        torch.cuda.reset_peak_memory_stats()
        step()
        found += f"; our peak is {memory.peak_bytes:,} bytes, and the allocator's {torch.cuda.max_memory_allocated():,}"
    return found


if __name__ == "__main__":
    for model in ("deit_tiny", "mixer_s32", "convit_tiny"):
        print(compare(model, sys.argv[1] if sys.argv[1:] else "cpu"), flush=True)
