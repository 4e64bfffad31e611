"""The first calls of a workload, watched: peak memory, attention kernels and finite outputs."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch.autograd import profiler

from vitbench.devices.cuda import CudaDevice, Device
from vitbench.runtimes.torch import Step, Workload, is_finite
from vitbench.schema.record import Memory
from vitbench.torch_access.tensors import held_tensors, storage_bytes, tensors_in

_KERNELS = {
    "aten::_scaled_dot_product_flash_attention": "flash",
    "aten::_scaled_dot_product_flash_attention_for_cpu": "flash (CPU)",
    "aten::_scaled_dot_product_efficient_attention": "efficient",
    "aten::_scaled_dot_product_cudnn_attention": "cuDNN",
    "aten::_scaled_dot_product_attention_math": "sdpa's unfused fallback",
    "aten::_native_multi_head_attention": "torch's native multi-head",
}
_SECOND_CALL = "vitbench: second call"


class Observed(NamedTuple):
    memory: Memory
    attention_kernels: tuple[str, ...]
    finite: bool
    seconds_per_call: float
    #: What to time: the workload's step, or its CUDA graph.
    step: Step


def _kernels(events: Iterable[Any]) -> tuple[str, ...]:
    return tuple(sorted({_KERNELS[name] for e in events if (name := e.name()) in _KERNELS}))


def _optimizer_bytes(workload: Workload) -> int:
    return storage_bytes(tensors_in(workload.optimizer.state)) if workload.optimizer else 0


def _split(workload: Workload, weight_bytes: int, peak: int, method: str, **more: int) -> Memory:
    return Memory(
        peak_bytes=peak,
        weight_bytes=weight_bytes,
        input_bytes=workload.inputs.nbytes,
        optimizer_bytes=_optimizer_bytes(workload),
        gradient_bytes=storage_bytes(workload.optimizer.state if workload.optimizer else ()),
        method=method,
        **more,
    )


def observe(workload: Workload, device: Device, cuda_graph: bool = False) -> Observed:
    """Call this before the step has run: the first call allocates caches and optimiser state."""
    if isinstance(device, CudaDevice):
        return _observe_cuda(workload, device, cuda_graph)
    weights = storage_bytes(held_tensors(workload.model))
    resident = weights + workload.inputs.nbytes + _optimizer_bytes(workload)
    with profiler.profile(profile_memory=True, use_kineto=True) as profile:
        workload.step()
        start = time.perf_counter()
        with profiler.record_function(_SECOND_CALL):
            outputs = workload.step()
        seconds = time.perf_counter() - start
    assert profile.kineto_results is not None
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [event.nbytes() if event.name() == "[memory]" else 0 for event in events]
    second_call = next(i for i, event in enumerate(events) if event.name() == _SECOND_CALL)
    peak = resident + max(itertools.islice(itertools.accumulate(changes), second_call, None))
    memory = _split(workload, weights, peak, "weights, input and the CPU allocator's events")
    return Observed(memory, _kernels(events), is_finite(outputs), seconds, workload.step)


def _observe_cuda(workload: Workload, device: CudaDevice, cuda_graph: bool) -> Observed:
    weights = storage_bytes(held_tensors(workload.model))
    with profiler.profile(use_kineto=True) as profile:
        workload.step()  # cuDNN tries its algorithms here, which can take gigabytes
    step, workspaces = workload.step, device.free_workspaces()
    if cuda_graph:
        step = device.capture(step)
    else:
        device.reset_peak()
    seconds = device.wall_seconds(step)
    allocated, reserved = device.peak_bytes()
    method = "the CUDA allocator's peak after warm-up, with cuBLAS workspaces, without the context"
    memory = _split(
        workload, weights, allocated, method, reserved_bytes=reserved, workspace_bytes=workspaces
    )
    assert profile.kineto_results is not None
    kernels = _kernels(profile.kineto_results.events())
    return Observed(memory, kernels, is_finite(step()), seconds, step)
