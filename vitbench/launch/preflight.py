"""One worker, before any case, describes the machine and checks every name in the suite."""

from __future__ import annotations

import hashlib
import platform
import sys
import time
from collections.abc import Sequence
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import psutil

from vitbench.host import resources
from vitbench.launch.workers import ForkServer, WorkerLost, WorkerTimeout
from vitbench.runs.store import Machine
from vitbench.schema.errors import InputError
from vitbench.schema.record import Case

_PACKAGES = ("vitbench", "torch", "timm", "torchvision", "transformers", "fvcore")
_TIMEOUT_SECONDS = 600


class Findings(NamedTuple):
    machine: Machine
    versions: dict[str, str]
    #: The file behind each name that points to the user's code.
    files: dict[str, Path]
    #: The top-level modules that importing that code brought in.
    imported: dict[str, Path]
    cpu_macs_per_second: float | None

    def digests(self) -> dict[str, str]:
        return {
            name: hashlib.sha256(f.read_bytes()).hexdigest()[:16] for name, f in self.files.items()
        }


def run(server: ForkServer, cases: Sequence[Case], folder: Path) -> Findings:
    # A formula's grid has many argument sets, and one that fails is a row, not bad input.
    distinct = {(case.label, case.call and case.call.function): case for case in reversed(cases)}
    timed = any(case.uses_device for case in cases)
    try:
        with server.start(f"{__name__}:serve", list(distinct.values()), folder, timed) as worker:
            answer = worker.receive(time.monotonic() + _TIMEOUT_SECONDS)
    except WorkerLost as loss:
        raise InputError(f"Importing the suite's models failed. {loss}") from None
    except WorkerTimeout:
        raise InputError(f"Importing the suite's models took over {_TIMEOUT_SECONDS} s.") from None
    if isinstance(answer, InputError):
        raise answer
    return answer


def serve(channel: Connection, cases: Sequence[Case], folder: Path, timed: bool) -> None:
    import torch

    from vitbench.devices import cuda as devices
    from vitbench.sources import Source, user_code
    from vitbench.trackers import ceilings

    files: dict[str, Path | None] = {}
    preloaded = set(sys.modules)
    try:
        for case in cases:
            files[case.model] = Source(case.model, case.args, folder=folder).check()
            if case.call:
                user_code.load(case.call.function, folder)
                files[case.call.function] = user_code.file_of(case.call.function, folder)
    except InputError as error:
        channel.send(InputError(str(error)))
        return
    new = {
        name: getattr(sys.modules[name], "__file__", None)
        for name in set(sys.modules) - preloaded
        if "." not in name
    }
    imported = {name: Path(file) for name, file in new.items() if isinstance(file, str)}
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    machine = Machine(
        cpu=devices.cpu_name(),
        cores=resources.cores(),
        memory_gib=round(psutil.virtual_memory().total / 2**30),
        system=f"{platform.system()} {platform.machine()}",
        gpus=tuple(torch.cuda.get_device_name(index) for index in range(gpus)),
    )
    installed = {
        name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)
    }
    versions = {"python": platform.python_version(), **installed, "torch": str(torch.__version__)}
    if gpus:
        versions |= {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}
    rate = ceilings.macs_per_second(devices.Device(), torch.float32, 0.2) if timed else None
    channel.send(Findings(machine, versions, {k: v for k, v in files.items() if v}, imported, rate))
