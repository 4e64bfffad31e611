"""Each GPU, as torch and NVML see it. Both come in, so that tests can stand in for them."""

from collections.abc import Iterator
from typing import Any

import pynvml
import torch

from vitbench.cli.doctor.findings import Diagnosis
from vitbench.schema.errors import summary
from vitbench.schema.telemetry import Telemetry
from vitbench.worker.devices.cuda.nvml import Monitor, Setup

_COMPUTE_MODES = {
    "default": Diagnosis("mode", "ok", "it allows several processes"),
    "exclusive": Diagnosis(
        "mode",
        "note",
        "it allows one process",
        "Cases will take turns by process, which is slower.",
    ),
    "prohibited": Diagnosis(
        "mode",
        "problem",
        "it allows no process",
        "Ask its administrator for the default compute mode.",
    ),
    None: Diagnosis(
        "mode",
        "note",
        "its compute mode cannot be read",
        "If it is exclusive, a run will find that out, and be slower.",
    ),
}
_ON_ROCM = Diagnosis(
    "telemetry",
    "note",
    "ROCm has no NVML",
    "Throttling, energy and other processes go unseen. Watch `amd-smi monitor` during a run.",
)


def _without_a_gpu(nvml: Any) -> Diagnosis:
    if torch.version.hip:
        advice = "Check `rocminfo`, HIP_VISIBLE_DEVICES, and that you may open /dev/kfd."
        return Diagnosis("gpu", "problem", "torch is built for ROCm, and sees no GPU", advice)
    try:
        nvml.nvmlInit()
        present, driver = nvml.nvmlDeviceGetCount(), nvml.nvmlSystemGetDriverVersion()
    except nvml.NVMLError:
        advice = (
            "Figures will be the CPU's. In a container, pass a GPU in, or use `vitbench estimate`."
        )
        return Diagnosis("gpu", "note", "there is no NVIDIA driver, and torch sees no GPU", advice)
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    problem = f"driver {driver} has {present} GPUs and torch, built for {build}, sees none"
    advice = "Check CUDA_VISIBLE_DEVICES, and install a torch that this driver supports."
    if not torch.version.cuda:  # as PyPI's is, for Windows
        advice = "Install a torch for CUDA, with the command that pytorch.org gives."
    return Diagnosis("gpu", "problem", problem, advice)


def _of_nvml(monitor: Monitor) -> Iterator[Diagnosis]:
    if reason := monitor.missing.get("telemetry"):
        advice = "Throttling and other processes will go unseen. In a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES."
        yield Diagnosis("NVML", "problem", reason, advice)
        return
    setup, read = monitor.setup(), monitor.summary()
    yield Diagnosis("NVML", "ok", f"driver {setup.driver}")
    if setup.is_mig_slice:
        advice = "Figures are the slice's, and there is no energy. Say so beside them."
        yield Diagnosis("MIG", "note", "it is a slice of a GPU", advice)
    else:
        yield Diagnosis("MIG", "ok", "it is a whole GPU")
    yield _COMPUTE_MODES[setup.compute_mode]
    yield _of_gpu_load(read)
    yield _of_clocks(read, setup)
    if monitor.spills:
        yield _of_spilling(read)


def _of_spilling(read: Telemetry) -> Diagnosis:
    if read.memory_full:
        advice = "Timings will be marked. Close the programs that hold it."
        return Diagnosis("memory", "problem", "it is full already", advice)
    problem = "under Windows' display driver, a full GPU goes on slowly in system memory, and other processes' share is hidden"
    advice = (
        "torch is held to the free memory, and a timing on a full GPU is marked. For other runtimes, "
        "set CUDA's Sysmem Fallback Policy to Prefer No Sysmem Fallback in NVIDIA's control panel."
    )
    return Diagnosis("memory", "note", problem, advice)


def _of_gpu_load(read: Telemetry) -> Diagnosis:
    if read.other_processes is None:
        advice = "Make sure yourself that nothing else runs on it."
        return Diagnosis("load", "note", "its processes cannot be listed", advice)
    if read.other_processes:
        advice = "Timings will be marked. Wait for them, or use another GPU."
        return Diagnosis(
            "load", "problem", f"other processes on it: {read.other_processes}", advice
        )
    return Diagnosis("load", "ok", "no other process is on it")


def _of_clocks(read: Telemetry, setup: Setup) -> Diagnosis:
    if read.throttled:
        description = f"it is slowed by {', '.join(read.clock_events or ())}"
        advice = "Timings will be marked. Check its cooling and power supply."
        return Diagnosis("clocks", "problem", description, advice)
    if read.throttled is None or read.sm_clock_mhz is None:
        advice = "Throttling may go unseen. Watch `nvidia-smi -q -d PERFORMANCE` during a run."
        return Diagnosis("clocks", "note", "they cannot be read", advice)
    description = f"{read.sm_clock_mhz} MHz now"
    if setup.most_sm_clock_mhz:
        description += f", of at most {setup.most_sm_clock_mhz}"
    if "application clocks" in (read.clock_events or ()):
        advice = "Figures hold for that setting, so state it beside them."
        return Diagnosis("clocks", "note", f"{description}, and limited by a setting", advice)
    return Diagnosis("clocks", "ok", description)


def of_gpus(api: Any = torch.cuda, nvml: Any = pynvml) -> Iterator[Diagnosis]:
    """Diagnose each GPU. No context is made, so a GPU in exclusive mode is not taken."""
    try:
        count = api.device_count() if api.is_available() else 0
    except (AttributeError, RuntimeError) as error:  # an old NVML lacks what torch calls
        advice = "Update the driver. Runs on the CPU are not affected."
        yield Diagnosis("gpu", "problem", f"torch cannot use the driver: {summary(error)}", advice)
        return
    if not count:
        yield _without_a_gpu(nvml)
    for index in range(count):
        name = f"cuda:{index}"
        try:
            properties = api.get_device_properties(index)
        except RuntimeError as error:
            tool = "rocminfo" if torch.version.hip else "nvidia-smi"
            advice = f"Check `{tool}`, and that this torch supports the driver and the GPU."
            yield Diagnosis(name, "problem", f"torch cannot open it: {summary(error)}", advice)
            continue
        yield Diagnosis(name, "ok", f"{properties.name}, {properties.total_memory / 2**30:.0f} GiB")
        if torch.version.hip:
            yield _ON_ROCM._replace(subject=f"{name} {_ON_ROCM.subject}")
            continue
        monitor = Monitor(str(properties.uuid), nvml)
        monitor.poll()
        for finding in _of_nvml(monitor):
            yield finding._replace(subject=f"{name} {finding.subject}")
