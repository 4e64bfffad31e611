"""A worker that keeps its model ready and times it whenever it is asked to."""

from __future__ import annotations

import os
import statistics
import time
from collections import Counter
from multiprocessing.connection import Connection
from typing import Any

from torch import nn

from vitbench.devices.cuda import CudaDevice, Device, open_device
from vitbench.launch.jobs import Job
from vitbench.runtimes import torch as workload
from vitbench.worker.session import Measurement

_WARMUP_CALLS = 3
_PROFILED_CALLS = 5


def _own_seconds(model: nn.Module, step: workload.Step, device: Device) -> dict[str, float]:
    """Each module's forward time less its children's: the median over a few calls."""
    names = {module: name for name, module in model.named_modules()}
    calls: list[Counter[str]] = []
    stack: list[str] = []
    last = 0.0

    def charge() -> None:
        nonlocal last
        device.synchronize()
        now = time.perf_counter()
        if stack:
            calls[-1][stack[-1]] += round(1e9 * (now - last))
        last = now

    def enter(module: nn.Module, *_: Any) -> None:
        charge()
        stack.append(names[module])

    def leave(*_: Any) -> None:
        charge()
        stack.pop()

    hooks = [m.register_forward_pre_hook(enter) for m in names]
    hooks += [m.register_forward_hook(leave) for m in names]
    for _ in range(_PROFILED_CALLS):
        calls.append(Counter())
        step()
    for hook in hooks:
        hook.remove()
    return {name: statistics.median(call[name] for call in calls) / 1e9 for name in calls[0]}


def serve(channel: Connection, job: Job, batch: int) -> None:
    """Answers a number of calls with the seconds of each, and "modules" with seconds by module."""
    job.enter()
    device = open_device(job.case.device)
    ready = workload.prepare(Measurement(job).build(), job.case, batch, device)
    step = ready.step
    if job.case.cuda_graphs and isinstance(device, CudaDevice):
        step = device.capture(step)
    channel.send("built")
    channel.recv()  # the two sides warm up one after the other, as they will be timed
    channel.send(min(device.wall_seconds(step) for _ in range(_WARMUP_CALLS)))
    # Cores differ in speed, and a resumed process stays on its own. So both sides' main threads
    # share one. The thread pool exists by now, and keeps every core.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    while True:
        request = channel.recv()
        if request == "modules":
            channel.send(_own_seconds(ready.model, ready.step, device))
        else:
            channel.send([device.wall_seconds(step) for _ in range(request)])
