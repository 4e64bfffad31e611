"""Runs a profile in a worker."""

from __future__ import annotations

import time
from multiprocessing.connection import Connection
from pathlib import Path

from vitbench.launch.jobs import Job
from vitbench.launch.workers import ForkServer, WorkerLost, WorkerTimeout
from vitbench.schema.errors import InputError
from vitbench.schema.profile import Profile


def run(job: Job, server: ForkServer, folder: Path) -> Profile | str:
    """The profile, or why there is none."""
    try:
        with server.start(f"{__name__}:serve", job, folder.resolve() / "trace.json") as worker:
            status, answer = worker.receive(time.monotonic() + job.timing.timeout_seconds)
    except (WorkerLost, WorkerTimeout) as loss:
        return str(loss)
    if status == "unsupported":
        raise InputError(answer)
    return answer


def serve(channel: Connection, job: Job, trace_file: Path) -> None:
    from vitbench.devices.cuda import open_device
    from vitbench.runtimes import torch as workload
    from vitbench.trackers import profile
    from vitbench.worker.session import Measurement, status_of

    try:
        device, batch = open_device(job.case.device), int(job.case.batch_size)
        measurement = Measurement(job)
        measurement.check_runnable(device, batch)
        ready = workload.prepare(measurement.build(), job.case, batch, device)
        channel.send(("ok", profile.profile(ready, job.case, device, trace_file)))
    except Exception as error:
        channel.send(status_of(error))
