"""Stand-ins for torch.cuda and pynvml. Each takes only the calls that the real one would."""

import contextlib
import inspect
import itertools
from types import SimpleNamespace

import pynvml
import torch


class _Strict:
    real = None

    def __getattribute__(self, name):
        found = object.__getattribute__(self, name)
        real = getattr(type(self).real, name, None)
        return _checked(real, found) if inspect.isfunction(real) else found


def _checked(real, fake):
    def call(*args, **keywords):
        inspect.signature(real).bind(*args, **keywords)
        return fake(*args, **keywords)

    return call


class FakeCuda(_Strict):
    """Logs the calls made to it, in order."""

    real = torch.cuda

    def __init__(self, major=9, rocm=False, strangers=0):
        self.log, self.major, self.rocm, self.strangers = [], major, rocm, strangers

    def clear_cublas(self):
        self.log.append("clear_cublas")

    def memory_allocated(self, index):
        return self.strangers + (0 if self.log[-1] == "clear_cublas" else 2**20)

    def __getattr__(self, name):
        answers = {
            "device_count": 2,
            "is_available": True,
            "is_initialized": self.strangers > 0,
            "is_tf32_supported": self.major >= 8 and not self.rocm,
            "is_bf16_supported": self.major >= 8,
            "max_memory_allocated": self.strangers + 5 * 2**20,
            "max_memory_reserved": self.strangers + 6 * 2**20,
            "memory_reserved": self.strangers,
            "mem_get_info": (2**30, 2**30),
            "get_per_process_memory_fraction": 1.0,
        }
        real = getattr(torch.cuda, name)
        return _checked(real, lambda *args: self.log.append(name) or answers.get(name))

    def get_device_properties(self, index):
        return SimpleNamespace(
            name="Fake GPU", uuid=f"id{index}", major=self.major, total_memory=2**30
        )

    def Event(self, enable_timing):
        return SimpleNamespace(
            record=lambda: self.log.append("record"), elapsed_time=lambda end: 2.5
        )

    def Stream(self):
        return SimpleNamespace(wait_stream=lambda other: None)

    current_stream = Stream

    def CUDAGraph(self):
        return SimpleNamespace(replay=lambda: self.log.append("replay"))

    def stream(self, what):
        return contextlib.nullcontext()

    def graph(self, graph):
        self.log.append("capture")
        return contextlib.nullcontext()


def processes(*pids):
    return [SimpleNamespace(pid=pid, usedGpuMemory=2**29) for pid in pids]


class FakeNvml(_Strict):
    real, NVMLError = pynvml, pynvml.NVMLError

    def __init__(self, prefix="GPU", **answers):
        millijoules = itertools.count(0, 1_500_000)
        self.prefix = prefix
        self.answers = {
            "nvmlInit": None,
            "nvmlDeviceGetDeviceHandleFromMigDeviceHandle": "parent",
            "nvmlDeviceGetCurrentDriverModel": 1,  # for computing alone, where Windows asks
            "nvmlDeviceGetClockInfo": 1900,
            "nvmlDeviceGetTemperature": 60,
            "nvmlDeviceGetCurrentClocksEventReasons": 0x4,
            "nvmlDeviceGetComputeRunningProcesses": [],
            "nvmlDeviceGetGraphicsRunningProcesses": [],
            "nvmlDeviceGetMemoryInfo": SimpleNamespace(used=0, free=2**30, total=2**30),
            "nvmlDeviceGetUtilizationRates": SimpleNamespace(gpu=0),
            "nvmlDeviceGetTotalEnergyConsumption": lambda: next(millijoules),
        } | answers

    def nvmlDeviceGetHandleByUUID(self, uuid):
        if uuid != f"{self.prefix}-id1":
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return "gpu"

    def __getattr__(self, name):
        def call(*args):
            answer = self.answers[name]
            if isinstance(answer, Exception):
                raise answer
            answer = answer() if callable(answer) else answer
            return processes(*answer) if name.endswith("RunningProcesses") else answer

        if not hasattr(pynvml, name):  # the harness takes an AttributeError for older bindings
            raise NameError(name)
        return _checked(getattr(pynvml, name), call)


NOT_SUPPORTED = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
