"""The most that a device does in practice: products, memory traffic and operator launches."""

import time

import torch
from torch.nn import functional

from vitbench.subject.subject import Step
from vitbench.worker.devices import Device, wall_seconds

_LAUNCHES = 200


def _best_seconds(step: Step, device: Device, budget: float, calls: int = 1) -> float:
    start, best = time.perf_counter(), wall_seconds(device, step, calls)
    while time.perf_counter() - start < budget:
        best = min(best, wall_seconds(device, step, calls))
    return best


def macs_per_second(device: Device, dtype: torch.dtype, budget: float = 1.0) -> float:
    """Return the better rate of a large matrix product and a large convolution.

    The two use different libraries.
    """
    side, channels, batch = (768, 128, 2) if device.is_host else (8192, 512, 64)
    matrix = torch.randn(side, side, dtype=dtype, device=device.name)
    maps = torch.randn(batch, channels, 48, 48, dtype=dtype, device=device.name)
    maps = maps.contiguous(memory_format=torch.channels_last)
    kernel = torch.randn(channels, channels, 3, 3, dtype=dtype, device=device.name)
    product = _best_seconds(lambda: matrix @ matrix, device, budget / 2)
    convolution = _best_seconds(
        lambda: functional.conv2d(maps, kernel, padding=1), device, budget / 2
    )
    return max(side**3 / product, maps.numel() * channels * 9 / convolution)


def bytes_per_second(device: Device, budget: float = 0.5) -> float:
    """Read plus written, copying a buffer far larger than any cache."""
    source = torch.ones(2**26, device=device.name)
    target = torch.zeros_like(source)
    return 2 * source.nbytes / _best_seconds(lambda: target.copy_(source), device, budget)


def seconds_per_launch(device: Device, budget: float = 0.2) -> float:
    """Return the cost of an operator that has almost nothing to do."""
    tiny = torch.ones(8, device=device.name)
    return _best_seconds(lambda: tiny + tiny, device, budget, _LAUNCHES)
