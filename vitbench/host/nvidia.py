"""What a process must know of NVIDIA's driver without starting it."""

import functools
import os
from contextlib import suppress
from pathlib import Path

import psutil

#: With this in its environment, torch asks neither CUDA nor NVML anything. Windows keeps no empty value.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": "-1"}
#: In a worker's environment: the id of the process that started it, and the UUIDs of that one's GPUs.
LAUNCHER, CALLERS_GPUS = "VITBENCH_LAUNCHER_PID", "VITBENCH_CALLERS_GPUS"


def has_multi_process_service() -> bool:
    """Tell whether MPS is on.

    Under it, killing a process while its kernels run can take down the other clients.
    """
    return Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"), "control").exists()


def caller_is_on(uuid: str) -> bool:
    return uuid in os.environ.get(CALLERS_GPUS, "").split()


@functools.cache
def is_of_this_run(pid: int) -> bool:
    """Tell whether a process is this one, the one that started it, or another of that one's workers."""
    ours = {os.getpid(), int(os.environ.get(LAUNCHER, os.getpid()))}
    with suppress(psutil.Error):
        return pid in ours or any(parent.pid in ours for parent in psutil.Process(pid).parents())
    return False
