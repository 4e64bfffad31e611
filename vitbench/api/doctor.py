"""Whether this machine can give figures that are worth trusting."""

import itertools
import math
import platform
import statistics
import time
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Any, Literal, NamedTuple

import pynvml
import torch

from vitbench.devices.cuda.nvml import Monitor
from vitbench.host import cgroups, resources

_NOISE_SECONDS, _STRETCHES = 1.5, 10
_MOST_DRIFT, _MOST_RIVAL_CORES = 0.1, 0.25
_LEAST_MEMORY = 4 * 2**30


class Finding(NamedTuple):
    subject: str
    #: A `problem` gives wrong or marked figures, or none. A `note` only limits what can be measured.
    level: Literal["ok", "note", "problem"]
    found: str
    advice: str | None = None


def _software() -> Finding:
    versions = (
        f"vitbench {metadata.version('vitbench')}"
        if any(metadata.distributions(name="vitbench"))
        else "vitbench"
    )
    return Finding(
        "software",
        "ok",
        f"{versions}, Python {platform.python_version()}, torch {torch.__version__}, {platform.platform()}",
    )


def of_cpu(threads: int, allowed: int, quota: float | None) -> Finding:
    found = f"{resources.cpu_name()}; cores allowed: {allowed}; torch's threads: {threads}"
    usable = min(allowed, math.ceil(quota or allowed))
    if quota:
        found += f"; the container's quota: {quota:g}"
    if threads > usable:
        advice = f"Threads will wait for one another. Set `threads: {usable}` or OMP_NUM_THREADS={usable}."
        return Finding("cpu", "problem", found, advice)
    return Finding("cpu", "ok", found)


def of_memory(available: int, limit: float | None) -> Finding:
    found = f"{available / 2**30:.1f} GiB available"
    found += (
        f", of the container's {limit / 2**30:.1f} GiB" if limit else ", with no container's limit"
    )
    if available < _LEAST_MEMORY:
        return Finding(
            "memory", "note", found, "Large cases will be skipped. Free some, or raise the limit."
        )
    return Finding("memory", "ok", found)


def _sample_noise() -> tuple[list[float], float]:
    """The median time of one product in each stretch, and the cores that other processes took."""
    matrix, medians = torch.randn(256, 256), []
    rivals = resources.Contention()
    for _ in range(_STRETCHES + 1):
        ticks = [time.perf_counter()]
        while ticks[-1] - ticks[0] < _NOISE_SECONDS / _STRETCHES:
            torch.mm(matrix, matrix)
            ticks.append(time.perf_counter())
        medians.append(statistics.median(b - a for a, b in itertools.pairwise(ticks)))
    elapsed, _, others = rivals.so_far()
    return medians[1:], others / elapsed


def of_noise(medians: Sequence[float], rival_cores: float, spare_cores: int) -> Iterator[Finding]:
    drift = max(medians) / min(medians) - 1
    found = f"the CPU's speed moved by {drift:.0%} within {_NOISE_SECONDS:g} s"
    if drift > _MOST_DRIFT:
        yield Finding(
            "noise",
            "note",
            found,
            "Times will have wide intervals. Compare models by their ratios within one run.",
        )
    else:
        yield Finding("noise", "ok", found)
    found = f"other processes took {max(rival_cores, 0):.1f} of the allowed cores"
    if rival_cores > spare_cores + _MOST_RIVAL_CORES:
        yield Finding(
            "load",
            "problem",
            found,
            "Stop them, or use fewer `threads`. Disturbed timings are marked.",
        )
    else:
        yield Finding("load", "ok", found)


def _without_a_gpu(nvml: Any) -> Finding:
    try:
        nvml.nvmlInit()
        present, driver = nvml.nvmlDeviceGetCount(), nvml.nvmlSystemGetDriverVersion()
    except nvml.NVMLError:
        advice = (
            "Figures will be the CPU's. In a container, pass a GPU in, or use `vitbench estimate`."
        )
        return Finding("gpu", "note", "there is no NVIDIA driver, and torch sees no GPU", advice)
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    found = f"driver {driver} has {present} GPUs and torch, built for {build}, sees none"
    return Finding(
        "gpu",
        "problem",
        found,
        "Check CUDA_VISIBLE_DEVICES, and install a torch that this driver supports.",
    )


def _of_nvml(name: str, monitor: Monitor) -> Iterator[Finding]:
    setup, read = monitor.setup(), monitor.summary()

    def finding(what: str, found: str, level: Any = "ok", advice: str | None = None) -> Finding:
        return Finding(f"{name} {what}", level, found, advice)

    if reason := monitor.missing.get("telemetry"):
        yield finding(
            "NVML",
            reason,
            "problem",
            "Throttling and other processes will go unseen. In a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES.",
        )
        return
    yield finding("NVML", f"driver {setup.driver}")
    if setup.is_mig_slice:
        yield finding(
            "MIG",
            "it is a slice of a GPU",
            "note",
            "Figures are the slice's, and there is no energy. Say so beside them.",
        )
    if setup.compute_mode == "exclusive":
        yield finding(
            "mode",
            "it allows one process",
            "note",
            "Cases will take turns by process, which is slower.",
        )
    elif setup.compute_mode == "prohibited":
        yield finding(
            "mode",
            "it allows no process",
            "problem",
            "Ask its administrator for the default compute mode.",
        )
    if read.other_processes:
        yield finding(
            "load",
            f"other processes on it: {read.other_processes}",
            "problem",
            "Timings will be marked. Wait for them, or use another GPU.",
        )
    elif read.other_processes is None:
        yield finding(
            "load",
            "its processes cannot be listed",
            "note",
            "Make sure yourself that nothing else runs on it.",
        )
    else:
        yield finding("load", "no other process is on it")
    if read.throttled:
        yield finding(
            "clocks",
            f"it is slowed by {', '.join(read.clock_events or ())}",
            "problem",
            "Timings will be marked. Check its cooling and power supply.",
        )
    elif read.sm_clock_mhz is not None:
        yield finding(
            "clocks",
            f"{read.sm_clock_mhz} MHz when idle, of {setup.most_sm_clock_mhz}; {read.temperature_c} C",
        )


def of_gpus(api: Any = torch.cuda, nvml: Any = pynvml) -> Iterator[Finding]:
    """No context is made, so a GPU in exclusive mode is not taken."""
    if not api.is_available():
        yield _without_a_gpu(nvml)
    for index in range(api.device_count() if api.is_available() else 0):
        properties, name = api.get_device_properties(index), f"cuda:{index}"
        yield Finding(name, "ok", f"{properties.name}, {properties.total_memory / 2**30:.0f} GiB")
        monitor = Monitor(str(properties.uuid), nvml)
        with monitor.watching():
            pass
        yield from _of_nvml(name, monitor)


def examine() -> list[Finding]:
    threads, allowed = torch.get_num_threads(), len(resources.allowed_cores())
    return [
        _software(),
        of_cpu(threads, allowed, cgroups.cpu_quota()),
        of_memory(resources.available_bytes(), cgroups.memory_limit()),
        *of_noise(*_sample_noise(), spare_cores=max(allowed - threads, 0)),
        *of_gpus(),
    ]
