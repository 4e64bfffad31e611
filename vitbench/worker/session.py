"""What a worker does with one case."""

from __future__ import annotations

import gc
import math
import re
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import nn

from vitbench.counting import counts, fvcore_count, prediction
from vitbench.devices.cuda import CudaDevice, Device, open_device
from vitbench.devices.nvml import Monitor
from vitbench.host.resources import Contention, available_bytes
from vitbench.launch.jobs import Job
from vitbench.runtimes import torch as workload
from vitbench.schema import errors
from vitbench.schema.errors import is_unsupported
from vitbench.schema.record import Call, Conditions, Counts, Record, Status, module_matches
from vitbench.sources import Source, user_code
from vitbench.torch_access.tensors import tensors_in
from vitbench.trackers import memory, timing
from vitbench_models import UnsupportedError

# Two calls for memory and at least one to warm up, before any sample.
_CALLS_BEFORE_SAMPLING = 3


class Skipped(Exception):
    """The case is not worth starting, or not safe to."""


def source_of(job: Job) -> Source:
    return Source(job.case.model, job.case.args, job.case.attention, job.folder)


def _is_out_of_memory(error: BaseException) -> bool:
    """The CPU allocator, the CUDA runtime, cuBLAS and cuDNN each say it in their own way."""
    said = re.search("t allocate memory|out of memory|_ALLOC_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and bool(said)
    )


def status_of(error: BaseException) -> tuple[Status, str]:
    causes = [cause for cause in (error, error.__cause__, error.__context__) if cause is not None]
    if unsupported := next((c for c in causes if is_unsupported(c)), None):
        return "unsupported", str(unsupported)
    if isinstance(error, Skipped):
        return "skipped", str(error)
    if _is_out_of_memory(error):
        return "oom", errors.summary(error)
    if isinstance(error, NotImplementedError) and "not implemented for" in str(error):
        return "unsupported", errors.summary(error)  # a kernel that lacks this precision
    return "error", errors.summary(error)


class Measurement:
    """Fills in one record, step by step, and reports it after each."""

    def __init__(self, job: Job, report: Callable[[Record], None] = lambda _: None) -> None:
        self.job, self.case, self.source, self._report = job, job.case, source_of(job), report
        self.record = Record(case=job.case, round=job.round)

    def _note(self, **figures: Any) -> None:
        self.record = self.record.model_copy(update=figures)
        self._report(self.record)

    def _lack(self, **reasons: str) -> None:
        self._note(missing=self.record.missing | reasons)

    def _log_traceback(self) -> None:
        if self.job.log:
            with suppress(OSError):
                print(f"--- {self.case.describe()}", traceback.format_exc(), sep="\n", flush=True)

    def _attempt(self, figure: str, take: Callable[[], Any]) -> None:
        """For a figure whose failure need not cost the others."""
        try:
            self._note(**{figure: take()})
        except Exception as error:
            self._log_traceback()
            self._lack(**{figure: errors.summary(error)})

    def build(self) -> nn.Module:
        torch.manual_seed(0)
        return self.source.build(self.case.size)

    def run(self, open_device: Callable[[str], Device] = open_device) -> Record:
        try:
            self._measure(open_device)
        except (Exception, SystemExit) as error:
            status, reason = status_of(error)
            if status == "error":
                self._log_traceback()
            return self.job.failed(status, reason, self.record)
        return self.record

    def _measure(self, open_device: Callable[[str], Device]) -> None:
        case = self.case
        if case.call is not None:
            self._note(property_error=self._property_error(case.call))
            return
        counted = counts.count(self.source, case.size, case.mode)
        batch = None if case.batch_size == "max" else case.batch_size
        self._note(counts=counted.counts.keeping(case.modules), batch_size=batch)
        self._check_backend(counted.counts)
        if "fvcore" in case.metrics and case.mode == "train":
            self._lack(fvcore="fvcore counts inference only.")
        elif "fvcore" in case.metrics:
            self._attempt("fvcore", lambda: fvcore_count.count(self.source, case.size))
        if "shapes" in case.metrics:
            self._note(shapes=self._shapes())
        if case.uses_device:
            self._on_device(open_device(self.job.device or case.device), counted)
        elif "predicted_memory" in case.metrics:
            self._predict(batch or self._largest_predicted_batch())

    def _property_error(self, call: Call) -> float:
        function = user_code.load(call.function, self.job.folder)
        error = user_code.call(function, self.case.size, self.build().cpu().eval(), **call.keywords)
        # As a number, False would be no error at all, and the claim would hold.
        is_truth = torch.as_tensor(error).dtype == torch.bool
        if is_truth or not 0 <= float(error) < math.inf:
            raise ValueError(
                f"{call.function} returned {error}. It must return the size of an error."
            )
        return float(error)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """Output shapes as a real forward pass shows them, not as shape rules predict."""
        model, shapes = self.build().cpu().eval(), {}

        def keep(name: str, out: Any) -> None:
            shapes[name] = tuple(next(tensors_in(out)).shape)

        for name, module in model.named_modules():
            if any(module_matches(pattern, name) for pattern in self.case.modules):
                module.register_forward_hook(lambda _, args, out, name=name: keep(name, out))
        with torch.no_grad():
            model(counts.example_input(model, self.case.size, "cpu"))
        return shapes

    def _predict(self, batch: int) -> None:
        self._note(batch_size=batch)
        self._attempt("predicted_memory", lambda: prediction.predict(self.source, self.case, batch))

    def _host_limit(self) -> int:
        return self.job.memory_limit or int(0.9 * available_bytes())

    def _largest_predicted_batch(self) -> int:
        if self.case.device.startswith("cuda") and not self.job.memory_limit:
            raise Skipped("Predicting the largest batch for a GPU needs `memory_limit`.")

        def peak_at(batch: int) -> int:
            return prediction.predict(self.source, self.case, batch).peak_bytes

        if batch := prediction.largest_batch(peak_at, limit := self._host_limit()):
            return batch
        raise Skipped(
            f"One image is predicted to need {peak_at(1) / 2**20:,.0f} MiB, over the "
            f"{limit / 2**20:,.0f} MiB available."
        )

    def _largest_running_batch(self, device: CudaDevice) -> int:
        eager = self.case.model_copy(update={"compile": False, "cuda_graphs": False})
        model = self.build()

        def fits(batch: int) -> bool:
            try:
                step = workload.prepare(model, eager, batch, device).step
                device.wall_seconds(step, calls=2)
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
                return False
            return True

        good, bad = 0, prediction.MOST_BATCH + 1
        while bad - good > 1:
            batch = min(max(2 * good, 1), (good + bad) // 2)
            good, bad = (batch, bad) if fits(batch) else (good, batch)
            # Only outside the handler does the traceback let go of the tensors.
            model.zero_grad()
            gc.collect()
            device.reset_peak()
        # Compiled kernels and a graph's own pool need room that eager steps did not show.
        return max(good * 9 // 10 if self.case.compile or self.case.cuda_graphs else good, 1)

    def _check_host_memory(self, device: Device, counted: counts.Counted, batch: int) -> None:
        on_cpu, need = device.type == "cpu", counted.counts.by_module[""].weight_bytes
        limit = min(self._host_limit(), available_bytes()) if on_cpu else available_bytes()
        if on_cpu and 4 * need + batch * counted.bytes_moved > limit:  # else it surely fits
            with suppress(Exception):  # a model that needs values cannot be predicted
                need = prediction.predict(self.source, self.case, batch).peak_bytes
        if need > limit:
            raise Skipped(
                f"Not started: it is predicted to need {need / 2**20:,.0f} MiB of host memory, "
                f"and {limit / 2**20:,.0f} MiB is available."
            )

    def _check_time(self, seconds_per_call: float, basis: str) -> None:
        budget, exempt = self.job.timing, self.job.timing.never_skip_up_to
        calls = _CALLS_BEFORE_SAMPLING + budget.min_samples * self.case.is_timed
        over = calls * seconds_per_call > budget.skip_over_seconds
        if over and not (exempt and self.case.pixels <= math.prod(exempt)):
            raise Skipped(
                f"Not timed: {calls} calls would take {calls * seconds_per_call:.3g} s {basis}, over "
                f"the budget of {budget.skip_over_seconds:g} s (timing.skip_over_seconds)."
            )

    def _check_backend(self, found: Counts) -> None:
        attends = found.by_kind["attention_scores"] or found.by_kind["attention_mixing"]
        if self.case.attention and attends and "attention" not in found.built:
            raise UnsupportedError(
                f"{self.case.model} has its own attention, which cannot be set to {self.case.attention}."
            )

    def check_runnable(self, device: Device, batch: int) -> None:
        """For callers that go on to run the model themselves."""
        counted = counts.count(self.source, self.case.size, self.case.mode)
        device.check(self.case)
        self._check_backend(counted.counts)
        self._check_host_memory(device, counted, batch)

    def _on_device(self, device: Device, counted: counts.Counted) -> None:
        case = self.case
        device.check(case)
        monitor = Monitor(device.uuid) if device.uuid else None
        device.configure(case)
        if isinstance(device, CudaDevice) and self.job.memory_limit:
            device.limit_memory(self.job.memory_limit)
        conditions = Conditions(
            node=socket.gethostname(),
            hardware=device.hardware,
            gpu_uuid=device.uuid,
            threads=torch.get_num_threads(),
            torch=str(torch.__version__),
        )
        batch = self.record.batch_size or (
            self._largest_running_batch(device)
            if isinstance(device, CudaDevice)
            else self._largest_predicted_batch()
        )
        self._note(conditions=conditions, batch_size=batch)
        if "predicted_memory" in case.metrics:
            self._predict(batch)
        self._check_host_memory(device, counted, batch)
        if device.type == "cpu" and self.job.cpu_macs_per_second:
            seconds = batch * counted.counts.executed_macs / self.job.cpu_macs_per_second
            self._check_time(seconds, "even at this CPU's best rate")
        ready = workload.prepare(self.build(), case, batch, device)
        seen = memory.observe(ready, device, case.cuda_graphs)
        self._note(
            memory=seen.memory if "memory" in case.metrics else None,
            compile_s=ready.compile_s,
            attention_kernels=self._kernels(seen.attention_kernels, counted.counts),
            outputs_finite=seen.finite,
        )
        if case.is_timed:
            self._check_time(seen.seconds_per_call, "at the speed of its second call")
            self._time(seen.step, device, monitor, batch)

    def _kernels(self, seen: tuple[str, ...], found: Counts) -> tuple[str, ...]:
        if seen or not found.by_kind["attention_scores"]:
            return seen
        if self.case.compile:
            return ("generated by torch.compile",)
        flex = found.built.get("attention") == "flex"
        return ("flex, unfused because it is not compiled" if flex else "explicit products",)

    def _time(
        self, step: workload.Step, device: Device, monitor: Monitor | None, batch: int
    ) -> None:
        wanted, budget = self.case.metrics, self.job.timing
        self._note(warmup=timing.warm_up(lambda: device.wall_seconds(step), budget.seconds / 4))
        if monitor is None or not isinstance(device, CudaDevice):
            rivals = Contention()
            calls = timing.latency(step, device, budget)
            self._note(
                cpu_contended=rivals.crowded_out(torch.get_num_threads()),
                latency=calls if "latency" in wanted else None,
                throughput=timing.back_to_back(calls) if "throughput" in wanted else None,
            )
            if "energy" in wanted:
                self._lack(energy="Energy is read from NVML, which covers NVIDIA GPUs only.")
            return
        with monitor.watching():
            if "latency" in wanted:
                self._note(latency=timing.latency(step, device, budget))
                self._note(device_time=timing.device_time(step, device, budget))
            if "throughput" in wanted:
                pace = device.wall_seconds(step)
                self._note(throughput=timing.pipelined(step, device, budget, pace))
            if "energy" in wanted:
                monitor.measure_energy(step, device, batch)
        self._note(telemetry=monitor.summary(), missing=self.record.missing | monitor.missing)


def serve(channel: Connection, job: Job) -> None:
    job.enter()
    record = Measurement(job, lambda so_far: channel.send((False, so_far))).run()
    channel.send((True, record))
