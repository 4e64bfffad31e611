"""The `model_benchmark` fixture, on pytest-benchmark. torch is imported only when it is called."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from torch import nn


@pytest.fixture
def model_benchmark(request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    """Time a model, add its counts and memory to the saved results, and assert its budgets."""
    if not request.config.pluginmanager.hasplugin("benchmark"):
        pytest.fail(
            "model_benchmark needs pytest-benchmark: pip install pytest-benchmark", pytrace=False
        )
    benchmark = request.getfixturevalue("benchmark")

    def run(
        model: nn.Module | str,
        resolution: int | str | tuple[int, int] | None = None,
        *,
        batch_size: int = 1,
        device: str = "auto",
        precision: str = "fp32",
        mode: str = "inference",
        max_params: float | None = None,
        max_macs: float | None = None,
        max_memory: int | str | None = None,
        max_latency_ms: float | None = None,
    ) -> dict[str, Any]:
        from vitbench.suite import values

        settings = {
            "batch_sizes": batch_size,
            "device": device,
            "precision": precision,
            "mode": mode,
        }
        found = _measure(benchmark, model, {"resolutions": resolution and [resolution], **settings})
        budgets = {
            "params": max_params,
            "macs": max_macs,
            "peak_memory_bytes": values.parse_bytes(max_memory)
            if isinstance(max_memory, str)
            else max_memory,
            "latency_ms": max_latency_ms,
        }
        broken = [
            f"{name} is {found[name]:,}, over the budget of {limit:,}"
            for name, limit in budgets.items()
            if limit is not None and found[name] is not None and found[name] > limit
        ]
        if max_macs is not None and found["uncounted"]:
            broken.append(
                f"macs leaves out {', '.join(found['uncounted'])}, so its budget is unchecked"
            )
        if broken:
            pytest.fail("; ".join(broken), pytrace=False)
        if max_latency_ms is not None and found["latency_ms"] is None:
            pytest.skip("benchmarks are disabled, so the latency budget was not checked")
        return found

    return run


def _measure(benchmark: Any, model: nn.Module | str, keys: dict[str, Any]) -> dict[str, Any]:
    import torch

    from vitbench.counting import counts
    from vitbench.devices.cuda import open_device
    from vitbench.runtimes import torch as workload
    from vitbench.sources import Source
    from vitbench.suite import loading, planning
    from vitbench.trackers import memory, timing

    if keys["device"] == "auto":
        keys["device"] = "cuda" if torch.cuda.is_available() else "cpu"
    name = model if isinstance(model, str) else "given:model"
    (case,) = planning.plan(loading.validated({"models": name, **keys}, loading.flag_error))
    built = Source(case.model).build(case.size) if isinstance(model, str) else copy.deepcopy(model)
    counted, device = counts.count(built, case.size, case.mode).counts, open_device(case.device)
    device.check(case)
    with device.restoring_settings():
        ready = workload.prepare(built, case, int(case.batch_size), device)
        found = {
            **counted.model_dump(include={"params", "macs", "uncounted"}),
            "peak_memory_bytes": memory.observe(ready, device).memory.peak_bytes,
            "settings": case.describe().removeprefix(f"{case.label} at "),
            "hardware": device.hardware,
        }
        benchmark.extra_info.update(found)
        timing.warm_up(
            lambda: device.wall_seconds(ready.step), seconds=0 if benchmark.disabled else 0.5
        )
        benchmark(device.wall_seconds, ready.step)
    return found | {
        "latency_ms": None if benchmark.disabled else 1e3 * benchmark.stats.stats.median
    }
