"""The `model_benchmark` fixture, on pytest-benchmark. torch is imported only when it is called."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from torch import nn

    from vitbench.schema.record import Record


def pytest_itemcollected(item: pytest.Item) -> None:
    """pytest-benchmark knows a benchmark by its fixture, as in `--benchmark-only`."""
    fixtures = getattr(item, "fixturenames", [])
    installed = item.config.pluginmanager.hasplugin("benchmark")
    if installed and "model_benchmark" in fixtures and "benchmark" not in fixtures:
        fixtures.append("benchmark")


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
        inputs: Any = None,
        batch_size: int = 1,
        device: str = "auto",
        precision: str = "fp32",
        mode: str = "inference",
        max_params: float | None = None,
        max_macs: float | None = None,
        max_memory: int | str | None = None,
        max_latency_ms: float | None = None,
    ) -> dict[str, Any]:
        from vitbench.schema import spellings
        from vitbench.schema.metrics import METRICS

        settings = {
            "inputs": inputs,
            "batch_sizes": batch_size,
            "device": device,
            "precision": precision,
            "mode": mode,
        }
        found, record = _measure(benchmark, model, resolution, settings)
        budgets = {
            "params": max_params,
            "macs": max_macs,
            "peak_memory_bytes": spellings.parse_bytes(max_memory)
            if isinstance(max_memory, str)
            else max_memory,
            "latency_ms": max_latency_ms,
        }
        broken = [
            f"{name} is {found[name]:,}, over the budget of {limit:,}"
            for name, limit in budgets.items()
            if limit is not None and found[name] is not None and found[name] > limit
        ]
        broken += [
            f"{doubt}, so the budget of {metric.column} is unchecked"
            for name, metric in METRICS.items()
            if budgets.get(metric.column) is not None
            for doubt in record.doubts(name)
        ]
        if broken:
            pytest.fail("; ".join(broken), pytrace=False)
        if max_latency_ms is not None and found["latency_ms"] is None:
            pytest.skip("benchmarks are disabled, so the latency budget was not checked")
        return found

    return run


def _measure(
    benchmark: Any, model: nn.Module | str, resolution: Any, keys: dict[str, Any]
) -> tuple[dict[str, Any], Record]:
    import torch

    from vitbench.api.counting import source_of
    from vitbench.devices import wall_seconds
    from vitbench.suite.timing_keys import Timing
    from vitbench.worker.requests import Job
    from vitbench.worker.session import Session

    if keys["device"] == "auto":
        keys["device"] = "cuda" if torch.cuda.is_available() else "cpu"
    model = copy.deepcopy(model)
    if isinstance(model, torch.nn.Module) and any(each.is_cuda for each in model.parameters()):
        model.cpu()  # or the GPU's peak would hold the copy that is kept as a reference
    source = source_of(model, resolution, {}, metrics="memory", **keys)
    case = source.case
    with Session(Job(case, Timing(), source.folder), source=source) as session:
        session.measure()
        counts, memory = session.record.counts, session.record.memory
        assert counts and memory
        found = {
            **counts.model_dump(include={"params", "macs", "uncounted"}),
            "peak_memory_bytes": memory.peak_bytes,
            "warnings": session.record.warnings(),
            "settings": session.record.ran.describe().removeprefix(f"{case.label} at "),
            "hardware": session.device.hardware,
        }
        benchmark.extra_info.update(found)
        session.warm_up(seconds=0 if benchmark.disabled else 0.5)
        benchmark(wall_seconds, session.device, session.workload.step)
    latency = None if benchmark.disabled else 1e3 * benchmark.stats.stats.median
    return found | {"latency_ms": latency}, session.record
