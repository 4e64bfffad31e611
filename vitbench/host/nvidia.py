"""What a process must know of NVIDIA's driver without starting it."""

import os
from pathlib import Path

#: With this in its environment, torch asks neither CUDA nor NVML anything. Windows keeps no empty value.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": "-1"}


def has_multi_process_service() -> bool:
    """Under it, killing a process while its kernels run can take down the other clients."""
    return Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"), "control").exists()
