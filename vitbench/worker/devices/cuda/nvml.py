"""Clocks, temperature, throttling, other processes and energy, from NVML."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pynvml

from vitbench.host import nvidia, systems
from vitbench.schema.telemetry import Telemetry
from vitbench.subject.subject import Step
from vitbench.worker.devices import Device

_CLOCK_EVENTS = {
    0x2: "application clocks",
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "software thermal",
    0x40: "hardware thermal",
    0x80: "power brake",
    0x100: "display",
    0x200: "board limit",
    0x400: "reliability",
}
_COMPUTE_MODES = {0: "default", 2: "prohibited"}
# A power cap is normal under full load, so it is recorded but does not mark the record.
_THROTTLING = 0xE8
_POLL_SECONDS = 0.1
_RECENT_SECONDS, _BUSY_PERCENT = 2, 10
# The energy counter advances about every 0.1 s, so one tick is 2% of this window.
ENERGY_SECONDS = 5.0
_COMPUTE_ONLY_DRIVER = 1  # TCC, as against Windows' display driver
# That driver starts to use system memory shortly before the GPU's own is full.
_SPILLING_SHARE, _LEAST_SPILLING_BYTES = 0.03, 2**28
_UNLISTED, _LEAST_CONTEXT_BYTES, _MOST_DESKTOP_BYTES = "unlisted_processes", 2**28, 2**30
_NOT_EVEN_OURS = "NVML does not list this run's own memory here, so it may miss other processes."
OTHERS_MEMORY = (
    "Windows' display driver does not say how much of the GPU's memory each process has."
)


def spilling_margin(total_bytes: int) -> int:
    """Return the free bytes below which the display driver may have moved tensors to system memory."""
    return max(int(_SPILLING_SHARE * total_bytes), _LEAST_SPILLING_BYTES)


class Setup(NamedTuple):
    driver: str | None = None
    is_mig_slice: bool | None = None
    compute_mode: str | None = None
    most_sm_clock_mhz: int | None = None


class Monitor:
    """One GPU or MIG slice, found by UUID. `has_context` says whether this process is on it yet."""

    def __init__(self, uuid: str, nvml: Any = pynvml, has_context: bool = False) -> None:
        self.missing: dict[str, str] = {}
        self._nvml, self._slice = nvml, None
        self._readings: dict[str, list[int]] = {}
        self._companions: int | None = None
        self._energy: dict[str, float] = {}
        self._callers = int(nvidia.caller_is_on(uuid))
        self._handle = self._query("telemetry", lambda: self._open(uuid))
        self._read_others(int(has_context))
        #: Whether running out of memory makes it slow, and raises no error.
        self.spills = systems.this.has_windows_gpus and not self._is_for_compute_only()
        if self.spills:
            self.missing["memory_of_other_processes"] = OTHERS_MEMORY

    def _is_for_compute_only(self) -> bool:
        with suppress(AttributeError, self._nvml.NVMLError):
            if self._handle is not None:
                model = self._nvml.nvmlDeviceGetCurrentDriverModel(self._handle)
                return model == _COMPUTE_ONLY_DRIVER
        return False

    def free_bytes(self) -> int | None:
        """Return what is free of the GPU's own memory, whichever process holds the rest."""
        if self._handle is None:
            return None
        return self._query(
            "free_gpu_memory", lambda: self._nvml.nvmlDeviceGetMemoryInfo(self._handle).free
        )

    def _is_full(self) -> bool:
        memory = self._nvml.nvmlDeviceGetMemoryInfo(self._handle)
        return memory.free < spilling_margin(memory.total)

    def expect(self, companions: int) -> None:
        if self._companions is None:  # the first count was taken as they were starting
            self._readings.pop("other_processes", None)
            self._readings.pop(_UNLISTED, None)
        self._companions = companions

    def _open(self, uuid: str) -> Any:
        self._nvml.nvmlInit()
        try:
            return self._nvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        except self._nvml.NVMLError:
            self._slice = self._nvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
            return self._nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self._slice)

    def _query(self, figure: str, ask: Callable[[], Any]) -> Any:
        try:
            return ask()
        except (AttributeError, self._nvml.NVMLError) as error:  # older bindings lack some calls
            self.missing[figure] = f"NVML: {error}"
            return None

    def _read(self, figure: str, ask: Callable[[], int | None]) -> None:
        if self._handle is not None and (value := self._query(figure, ask)) is not None:
            self._readings.setdefault(figure, []).append(value)

    def _read_others(self, ours: int) -> None:
        ours += self._callers
        self._read("other_processes", lambda: self._others(ours))
        if self._slice is None and not systems.this.has_windows_gpus:
            self._read(_UNLISTED, lambda: self._has_an_unlisted_process(ours))

    def _has_an_unlisted_process(self, ours: int) -> int | None:
        """Tell by its memory whether a process is on the GPU.

        In a container the driver lists none from outside it.
        """
        nvml, gpu = self._nvml, self._handle

        def used() -> int:
            return nvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2).used  # less the driver's

        before, computing = used(), nvml.nvmlDeviceGetComputeRunningProcesses(gpu)
        listed = [process.usedGpuMemory for process in (*computing, *self._drawers())]
        if len(computing) < ours or None in listed:
            self.missing[_UNLISTED] = _NOT_EVEN_OURS
            return None
        unexplained = min(before, used()) - sum(listed)
        is_idle = ours == self._callers  # so that any work is another's
        if is_idle and nvml.nvmlDeviceGetUtilizationRates(gpu).gpu >= _BUSY_PERCENT:
            return int(unexplained > _LEAST_CONTEXT_BYTES)
        return int(unexplained > _MOST_DESKTOP_BYTES)

    def _others(self, ours: int) -> int:
        """Count any other process that computes, and those that draw if they keep the GPU busy.

        In a container the PIDs may be the host's, or all alike, so ours are counted and never
        matched.
        """
        # A slice's parent would list every slice's, and a slice cannot draw.
        handle = self._handle if self._slice is None else self._slice
        computing = self._nvml.nvmlDeviceGetComputeRunningProcesses(handle)
        drawing = set() if self._slice else {drawer.pid for drawer in self._drawers()}
        busy = drawing & self._busy() if drawing else set()
        if systems.this.has_windows_gpus:  # whose driver may list any process as drawing
            busy = {pid for pid in busy if not nvidia.is_of_this_run(pid)}
        return max(sum(process.pid not in drawing for process in computing) - ours, 0) + len(busy)

    def _drawers(self) -> list[Any]:
        nvml, gpu = self._nvml, self._handle
        processes = self._query("drawing", lambda: nvml.nvmlDeviceGetGraphicsRunningProcesses(gpu))
        return processes or []

    def _busy(self) -> set[int]:
        """Return the processes that keep the GPU busy.

        A display server is mostly idle, and a game is not.
        """
        since_microseconds = int(1e6 * (time.time() - _RECENT_SECONDS))
        try:
            samples = self._nvml.nvmlDeviceGetProcessUtilization(self._handle, since_microseconds)
        except self._nvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NOT_FOUND:  # which means that none was busy
                self.missing["drawing"] = f"NVML cannot say whether other programs draw: {error}"
            return set()
        return {sample.pid for sample in samples if sample.smUtil >= _BUSY_PERCENT}

    def _clock_events(self) -> int:
        try:
            return self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle)
        except (AttributeError, self._nvml.NVMLError):  # older bindings and drivers
            return self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)

    def poll(self) -> None:
        nvml, gpu = self._nvml, self._handle
        self._read("sm_clock_mhz", lambda: nvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_SM))
        self._read(
            "memory_clock_mhz", lambda: nvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_MEM)
        )
        self._read(
            "temperature_c", lambda: nvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU)
        )
        self._read("clock_events", self._clock_events)
        self._read_others(1 + (self._companions or 0))
        if self.spills:
            self._read("memory_full", self._is_full)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Poll from a thread, so that readings are taken under load."""
        done = threading.Event()

        def poll_until_done() -> None:
            while not done.wait(_POLL_SECONDS):
                self.poll()

        thread = threading.Thread(target=poll_until_done, daemon=True)
        self.poll()
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def measure_energy(
        self, step: Step, device: Device, batch: int, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        if self._handle is None or self._slice is not None:
            reason = self.missing.get(
                "telemetry", "The hardware does not split power by MIG slice."
            )
            self.missing["energy"] = reason
            return

        def millijoules() -> int | None:
            device.synchronize()
            counter = self._nvml.nvmlDeviceGetTotalEnergyConsumption
            return self._query("energy", lambda: counter(self._handle))

        before, start, calls = millijoules(), clock(), 0
        while before is not None and clock() - start < ENERGY_SECONDS:
            step()
            calls += 1
        after, seconds = millijoules(), clock() - start
        if before is None or after is None or after <= before:
            self.missing.setdefault("energy", "NVML's energy counter did not advance.")
            return
        joules = (after - before) / 1e3
        self._energy = {"power_w": joules / seconds, "joules_per_image": joules / (calls * batch)}

    def setup(self) -> Setup:
        """Return how the GPU is configured. What NVML cannot give is None."""
        nvml, gpu = self._nvml, self._handle
        if gpu is None:
            return Setup()
        mode = self._query("compute_mode", lambda: nvml.nvmlDeviceGetComputeMode(gpu))
        return Setup(
            self._query("driver", nvml.nvmlSystemGetDriverVersion),
            self._slice is not None,
            None if mode is None else _COMPUTE_MODES.get(mode, "exclusive"),
            self._query(
                "most_clock", lambda: nvml.nvmlDeviceGetMaxClockInfo(gpu, pynvml.NVML_CLOCK_SM)
            ),
        )

    def summary(self) -> Telemetry:
        """Return median clocks, and the worst of everything else."""
        fields: dict[str, Any] = dict(self._energy)
        for figure, values in self._readings.items():
            if figure == "clock_events":
                seen = {bit for bit in _CLOCK_EVENTS if any(value & bit for value in values)}
                fields[figure] = tuple(_CLOCK_EVENTS[bit] for bit in sorted(seen))
                fields["throttled"] = any(bit & _THROTTLING for bit in seen)
            else:
                # A worker that is ending is unlisted a moment before its memory is free.
                is_typical = "clock" in figure or figure == _UNLISTED
                fields[figure] = sorted(values)[len(values) // 2 if is_typical else -1]
        if fields.pop(_UNLISTED, 0):
            fields["other_processes"] = fields.get("other_processes") or 1
        return Telemetry(**fields)
