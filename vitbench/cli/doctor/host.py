"""The software, and the cores and memory that this process may use."""

import itertools
import math
import platform
import statistics
import time
from collections.abc import Iterator, Sequence

import torch

from vitbench.cli.doctor.findings import Diagnosis
from vitbench.host import cgroups, resources, systems
from vitbench.schema.release import VERSION

_NOISE_SECONDS, _STRETCHES = 1.5, 10
_MOST_DRIFT, _MOST_RIVAL_CORES = 0.1, 0.25
_LEAST_MEMORY = 4 * 2**30


def _software() -> Diagnosis:
    return Diagnosis(
        "software",
        "ok",
        f"vitbench {VERSION}, Python {platform.python_version()}, torch {torch.__version__}, {platform.platform()}",
    )


def of_system() -> Iterator[Diagnosis]:
    for figure, why in systems.this.lacks.items():
        problem = f"it gives no {figure.replace('_', ' ')}"
        yield Diagnosis(systems.this.name, "note", problem, why)
    for problem, advice, is_problem in systems.this.remarks():
        yield Diagnosis(systems.this.name, "problem" if is_problem else "note", problem, advice)
    if resources.is_on_battery():
        advice = "Plug it in. To save power, a laptop slows its CPU and GPU."
        yield Diagnosis("power", "problem", "it runs on its battery", advice)


def of_cpu(threads: int, allowed: int, quota: float | None) -> Diagnosis:
    description = f"{resources.cpu_name()}; cores allowed: {allowed}; torch's threads: {threads}"
    usable = min(allowed, math.ceil(quota or allowed))
    if quota:
        description += f"; the container's quota: {quota:g}"
    if threads > usable:
        advice = f"Threads will wait for one another. Set `threads: {usable}` or OMP_NUM_THREADS={usable}."
        return Diagnosis("cpu", "problem", description, advice)
    return Diagnosis("cpu", "ok", description)


def of_memory(available: int, limit: float | None) -> Diagnosis:
    description = f"{available / 2**30:.1f} GiB available"
    description += (
        f", of the container's {limit / 2**30:.1f} GiB" if limit else ", with no container's limit"
    )
    if available < _LEAST_MEMORY:
        return Diagnosis(
            "memory",
            "note",
            description,
            "Large cases will be skipped. Free some, or raise the limit.",
        )
    return Diagnosis("memory", "ok", description)


def _sample_noise() -> tuple[list[float], float]:
    """Return the median time of one product in each stretch, and the cores that other processes took."""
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


def of_noise(medians: Sequence[float], rival_cores: float, spare_cores: int) -> Iterator[Diagnosis]:
    drift = max(medians) / min(medians) - 1
    description = f"the CPU's speed moved by {drift:.0%} within {_NOISE_SECONDS:g} s"
    if drift > _MOST_DRIFT:
        yield Diagnosis(
            "noise",
            "note",
            description,
            "Times will have wide intervals. Compare models by their ratios within one run.",
        )
    else:
        yield Diagnosis("noise", "ok", description)
    description = f"other processes took {max(rival_cores, 0):.1f} of the allowed cores"
    if rival_cores > spare_cores + _MOST_RIVAL_CORES:
        yield Diagnosis(
            "load",
            "problem",
            description,
            "Stop them, or use fewer `threads`. Disturbed timings are marked.",
        )
    else:
        yield Diagnosis("load", "ok", description)


def of_host() -> list[Diagnosis]:
    threads, allowed = torch.get_num_threads(), len(resources.allowed_cores())
    return [
        _software(),
        *of_system(),
        of_cpu(threads, allowed, cgroups.cpu_quota()),
        of_memory(resources.available_bytes(), cgroups.memory_limit()),
        *of_noise(*_sample_noise(), spare_cores=max(allowed - threads, 0)),
    ]
