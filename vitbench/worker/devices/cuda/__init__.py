"""An NVIDIA GPU. CUDA's and NVML's interfaces come in, so that tests can log the calls."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pynvml
import torch
from torch.autograd import profiler

from vitbench.counting.prediction import MOST_BATCH
from vitbench.host import resources
from vitbench.schema.case import Case
from vitbench.schema.errors import is_out_of_memory, kernel_limit
from vitbench.subject.inside import private
from vitbench.subject.subject import Step
from vitbench.worker.devices import FirstCalls, KnownToFail, Peak, Watched, wall_seconds
from vitbench.worker.devices.cuda.nvml import OTHERS_MEMORY, Monitor, spilling_margin
from vitbench_models import UnsupportedError

_METHOD = "the CUDA allocator's peak after warm-up, with cuBLAS workspaces, without the context"
_GROWTH = (
    "fall of the GPU's free memory from before loading, which another process would change too"
)
_HIDDEN_GROWTH = f"Outside torch, it is the fall of the GPU's free memory. {OTHERS_MEMORY}"
# By the time that the batch is timed, cuDNN's search and other programs may hold a little more.
_SHARE_FOR_THE_SEARCH = 0.95
_SHARE_OF_THE_HOSTS = 0.8
# The allocator does not see the context and the kernels loaded into it. This is generous.
_CONTEXT_BYTES = 2**30


def kernel_seconds(events: Iterable[Any]) -> float | None:
    """Return how long some kernel or copy was running, or None if the profiler could not see the GPU."""
    busy = end = 0
    for event in events:  # in order of their starts
        if event.device_type().name == "CUDA" and not event.is_user_annotation():
            busy += max(event.end_ns() - max(event.start_ns(), end), 0)
            end = max(end, event.end_ns())
    return busy / 1e9 or None


def _limit_met(error: Exception) -> str | None:
    """Name what a smaller batch would avoid. Neither spoils the CUDA context."""
    if isinstance(error, KnownToFail):
        return str(error)
    if is_out_of_memory(error):
        return "the GPU's memory"
    said = kernel_limit(error)
    return said and f"a kernel's limit ({said})"


class Cuda:
    is_host, clock = False, "CUDA events"

    def __init__(self, name: str, api: Any = torch.cuda, nvml: Any = pynvml) -> None:
        self.api, self.index = api, int(name.partition(":")[2] or 0)
        if self.index >= api.device_count():
            raise UnsupportedError(f"There is no {name}: torch sees {api.device_count()} GPUs.")
        # A model's factory may have called .cuda(), and pytest's process has run other tests.
        self._had_context = bool(api.is_initialized())
        self._properties = api.get_device_properties(self.index)
        self.name, self.hardware = f"cuda:{self.index}", self._properties.name
        self._is_unified = bool(getattr(self._properties, "is_integrated", False))
        self.uuid: str | None = str(self._properties.uuid)
        self._monitor = Monitor(str(self.uuid), nvml, self._had_context)
        self._limit = self._capacity = self._properties.total_memory
        self._workspace_bytes = self._others_bytes = 0
        self._captured_operators: set[str] = set()
        self.batch_stopped_by: str | None = None

    @contextmanager
    def configured(self, case: Case, memory_limit: int | None) -> Iterator[None]:
        self.api.set_device(self.index)
        if not self._has(case.precision):
            raise UnsupportedError(f"{self.hardware} has no {case.precision}.")
        scaled = (case.mode, case.precision, case.cast) == ("train", "fp16", "autocast")
        if case.cuda_graphs and scaled:
            raise UnsupportedError(
                "fp16 loss scaling cannot be captured in a CUDA graph. Use bf16."
            )
        if self._monitor.spills:
            self._capacity = self._room_without_spilling()
        # Where the GPU's memory is the machine's own, running out freezes the machine.
        if self._is_unified:
            room = _SHARE_OF_THE_HOSTS * resources.available_bytes()
            self._capacity = min(self._capacity, int(room) + self.api.memory_reserved(self.index))
        self._limit = min(memory_limit or self._capacity, self._capacity)
        if limited := memory_limit or self._monitor.spills or self._is_unified:
            share_before = self.api.get_per_process_memory_fraction(self.index)
            self._allow(self._limit)
        if self._had_context:
            gc.collect()
            self._free_workspaces()
            self._others_bytes = self.api.memory_allocated(self.index)
        # Its search goes by timings, so it may choose otherwise on each run, and memory with it.
        # On ROCm that switch means MIOpen's exhaustive search, which takes minutes.
        searched = torch.backends.cudnn.benchmark
        torch.backends.cudnn.benchmark = case.is_timed and not torch.version.hip
        try:
            yield
        finally:
            torch.backends.cudnn.benchmark = searched
            if limited:
                self.api.set_per_process_memory_fraction(share_before, self.index)

    def _room_without_spilling(self) -> int:
        """Return a cap at which torch raises its error before the driver turns to system memory."""
        seen = self.api.mem_get_info(self.index)[0], self._monitor.free_bytes()
        free = min(amount for amount in seen if amount is not None)
        # The context still grows as kernels are loaded, and must not fill the last margin.
        margin = 2 * spilling_margin(self._properties.total_memory)
        return max(free + self.api.memory_reserved(self.index) - margin, 0)

    def _allow(self, most_bytes: float) -> None:
        share = most_bytes / self._properties.total_memory
        self.api.set_per_process_memory_fraction(share, self.index)

    def _has(self, precision: str) -> bool:
        """Ask torch whether the chip has a precision.

        On ROCm the capability's number does not say.
        """
        if precision == "bf16":
            return self.api.is_bf16_supported(False)
        return precision != "tf32" or self.api.is_tf32_supported()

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
        """Return `step` as a CUDA graph.

        The allocator's peak is reset so that it covers the capture.
        """
        step()
        # Now, since the graph's pool may leave no room for an eager step beside it.
        self._captured_operators = private.operator_names(step)
        self._free_workspaces()
        side = self.api.Stream()
        side.wait_stream(self.api.current_stream())
        with self.api.stream(side):
            for _ in range(3):
                step()
        self.api.current_stream().wait_stream(side)
        private.clear_cublas_workspaces()  # the side stream's would stay beside the graph's own
        self._reset_peak()
        graph = self.api.CUDAGraph()
        with self.api.graph(graph):
            outputs = step()

        def replay() -> Any:
            graph.replay()
            return outputs

        return replay

    def _free_workspaces(self) -> None:
        """Free and note the bytes that cuBLAS held, 32 MiB a stream on Hopper.

        It takes them again.
        """
        self.synchronize()
        before = self.api.memory_allocated(self.index)
        private.clear_cublas_workspaces()
        self._workspace_bytes = before - self.api.memory_allocated(self.index)

    def _reset_peak(self) -> None:
        self.synchronize()
        self.api.empty_cache()  # or cuDNN's trials would stay in the reserved figure
        self.api.reset_peak_memory_stats(self.index)

    def peak_memory(self, step: Step, eager: Step, resident_bytes: int) -> FirstCalls:
        if step is eager:
            step()  # cuDNN tries its algorithms here, which can take gigabytes
            self._free_workspaces()
            self._reset_peak()
        seconds = wall_seconds(self, step)
        memory = Peak(
            self.api.max_memory_allocated(self.index) - self._others_bytes,
            _METHOD,
            reserved_bytes=self.api.max_memory_reserved(self.index) - self._others_bytes,
            workspace_bytes=self._workspace_bytes,
        )
        operators = private.operator_names(step) if step is eager else self._captured_operators
        return FirstCalls(memory, operators, step(), seconds)

    def busy_seconds(self, step: Step) -> float | None:
        """Profile one call.

        CUPTI stays attached to the process afterwards, and slows every launch.
        """
        with profiler.profile(use_kineto=True, use_device=torch.device(self.name).type) as profile:
            wall_seconds(self, step)
        return kernel_seconds(private.profiler_events(profile))

    def growth(self) -> Callable[[Step], Peak]:
        self._reset_peak()
        free = self.api.mem_get_info(self.index)[0]

        def peak(step: Step) -> Peak:
            wall_seconds(self, step)  # allocators keep what they have taken, so this is their peak
            taken = max(free - self.api.mem_get_info(self.index)[0], 0)
            return Peak(taken, _GROWTH, unknown=_HIDDEN_GROWTH if self._monitor.spills else None)

        return peak

    def largest_batch(self, run: Callable[[int], None], predict: Callable[[], int]) -> int:
        share = self.api.get_per_process_memory_fraction(self.index)
        room = self.api.mem_get_info(self.index)[0] + self.api.memory_reserved(self.index)
        if self._is_unified:  # whose "free" leaves out the page cache
            room = self._capacity
        self._allow(min(self._limit, _SHARE_FOR_THE_SEARCH * min(room, self._capacity)))
        largest = self._search(run)
        self.api.set_per_process_memory_fraction(share, self.index)
        return largest

    def _search(self, run: Callable[[int], None]) -> int:
        good, bad = 0, MOST_BATCH + 1
        self.batch_stopped_by = f"the search's own limit of {MOST_BATCH:,}"
        while bad - good > 1:
            batch = min(max(2 * good, 1), (good + bad) // 2)
            try:
                run(batch)
                good = batch
            except Exception as error:
                if (limit := _limit_met(error)) is None:
                    raise
                bad, self.batch_stopped_by = batch, limit
            # Only outside the handler does the traceback let go of the tensors.
            gc.collect()
            self._reset_peak()
        return max(good, 1)

    def occupancy(self) -> tuple[int, int, int]:
        return self.api.max_memory_reserved(self.index), _CONTEXT_BYTES, self._capacity

    def expect(self, companions: int) -> None:
        self._monitor.expect(companions)

    @contextmanager
    def watch(self) -> Iterator[Watched]:
        watched = Watched()
        with self._monitor.watching():
            yield watched
        watched.telemetry, watched.missing = self._monitor.summary(), self._monitor.missing

    def measure_energy(self, step: Step, batch: int) -> None:
        self._monitor.measure_energy(step, self, batch)


open_device = Cuda


def present() -> tuple[str, ...]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return tuple(torch.cuda.get_device_name(index) for index in range(count))
