"""Everything that differs between a CPU and a CUDA device. CUDA's API comes in, for fakes."""

from __future__ import annotations

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from vitbench.schema.record import Case
from vitbench_models import UnsupportedError

Step = Callable[[], Any]


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


class Device:
    """The CPU, whose calls return when their work is done."""

    type = name = "cpu"

    @property
    def hardware(self) -> str:
        return cpu_name()

    @property
    def uuid(self) -> str | None:
        return None

    def check(self, case: Case) -> None:
        """Raise UnsupportedError if this device cannot do what `case` asks."""
        if case.precision == "tf32":
            raise UnsupportedError("tf32 needs an NVIDIA GPU.")
        if case.cuda_graphs:
            raise UnsupportedError("CUDA graphs need an NVIDIA GPU.")

    def configure(self, case: Case) -> None:
        if case.threads:
            torch.set_num_threads(case.threads)

    @contextmanager
    def restoring_settings(self) -> Iterator[None]:
        """Undo `configure`, for a process that goes on to other work."""
        matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
        saved = matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark
        try:
            yield
        finally:
            matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = saved

    def synchronize(self) -> None:
        """Wait for queued work."""

    def wall_seconds(self, step: Step, calls: int = 1) -> float:
        """Seconds per call, for `calls` queued back to back and waited for once."""
        self.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        self.synchronize()
        return (time.perf_counter() - start) / calls


class CudaDevice(Device):
    type = "cuda"

    def __init__(self, name: str, api: Any = torch.cuda) -> None:
        self.api, self.index = api, int(name.partition(":")[2] or 0)
        if self.index >= api.device_count():
            raise UnsupportedError(f"There is no {name}: torch sees {api.device_count()} GPUs.")
        self.name = f"cuda:{self.index}"
        self.properties = api.get_device_properties(self.index)

    @property
    def hardware(self) -> str:
        return self.properties.name

    @property
    def uuid(self) -> str:
        return str(self.properties.uuid)

    def check(self, case: Case) -> None:
        if case.precision in ("tf32", "bf16") and self.properties.major < 8:
            raise UnsupportedError(f"{case.precision} needs Ampere or newer, not {self.hardware}.")
        scaled = (case.mode, case.precision, case.cast) == ("train", "fp16", "autocast")
        if case.cuda_graphs and scaled:
            raise UnsupportedError(
                "fp16 loss scaling cannot be captured in a CUDA graph. Use bf16."
            )

    def configure(self, case: Case) -> None:
        super().configure(case)
        self.api.set_device(self.index)
        # By default convolutions use TF32 even in "fp32". Mixing in the newer flags breaks compile.
        torch.backends.cuda.matmul.allow_tf32 = case.precision == "tf32"
        torch.backends.cudnn.allow_tf32 = case.precision == "tf32"
        torch.backends.cudnn.benchmark = True

    def synchronize(self) -> None:
        self.api.synchronize(self.index)

    def device_seconds(self, step: Step) -> float:
        """Time between two events on the stream, including gaps while Python launches kernels."""
        start, end = (self.api.Event(enable_timing=True) for _ in range(2))
        self.synchronize()
        start.record()
        step()
        end.record()
        self.synchronize()
        return start.elapsed_time(end) / 1e3

    def capture(self, step: Step) -> Step:
        """`step` as a CUDA graph. The allocator's peak is reset so that it covers the capture."""
        side = self.api.Stream()
        side.wait_stream(self.api.current_stream())
        with self.api.stream(side):
            for _ in range(3):
                step()
        self.api.current_stream().wait_stream(side)
        self.free_workspaces()  # the side stream's would stay allocated beside the graph's own
        self.reset_peak()
        graph = self.api.CUDAGraph()
        with self.api.graph(graph):
            outputs = step()

        def replay() -> Any:
            graph.replay()
            return outputs

        return replay

    def free_workspaces(self) -> int:
        """Gives the bytes that cuBLAS held, 32 MiB a stream on Hopper. It takes them again."""
        self.synchronize()
        before = self.api.memory_allocated(self.index)
        self.clear_cublas()
        return before - self.api.memory_allocated(self.index)

    def clear_cublas(self) -> None:
        torch._C._cuda_clearCublasWorkspaces()

    def reset_peak(self) -> None:
        self.synchronize()
        self.api.empty_cache()  # or cuDNN's trials would stay in the reserved figure
        self.api.reset_peak_memory_stats(self.index)

    def peak_bytes(self) -> tuple[int, int]:
        """Allocated and reserved, since `reset_peak`."""
        self.synchronize()
        return self.api.max_memory_allocated(self.index), self.api.max_memory_reserved(self.index)

    def limit_memory(self, limit_bytes: int) -> None:
        share = min(limit_bytes / self.properties.total_memory, 1.0)
        self.api.set_per_process_memory_fraction(share, self.index)


def open_device(name: str) -> Device:
    return Device() if name == "cpu" else CudaDevice(name)
