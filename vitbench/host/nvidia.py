"""What a process must know of NVIDIA's driver without starting it."""

import ctypes
import os
import sys
from pathlib import Path

_NOT_INITIALIZED = 3
#: With this in its environment, torch asks neither CUDA nor NVML anything.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}


def cuda_has_started() -> bool:
    """If so, no process forked from this one can use a GPU. Any library may have started it."""
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        return True
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALIZED


def has_multi_process_service() -> bool:
    """Under it, killing a process while its kernels run can take down the other clients."""
    return Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"), "control").exists()
