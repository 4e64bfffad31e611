"""The `model_benchmark` fixture, on pytest-benchmark. torch is imported only when it is called."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from statistics import fmean
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from torch import nn

    from vitbench.schema.record import Record
    from vitbench.worker.session import Session


def pytest_itemcollected(item: pytest.Item) -> None:
    """Add the fixture by which pytest-benchmark knows a benchmark, as in `--benchmark-only`."""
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
        figures, untimed, timed = _measure(benchmark, model, resolution, settings)
        budgets = {
            "params": max_params,
            "macs": max_macs,
            "peak_memory_bytes": spellings.parse_bytes(max_memory)
            if isinstance(max_memory, str)
            else max_memory,
            "latency_ms": max_latency_ms,
        }
        held = dict(figures)
        if max_latency_ms is not None and timed.latency and not timed.decides("latency"):
            # Load, throttling and stalls only add time, and the mean counts all of it.
            held["latency_ms"] = max(figures["latency_ms"], 1e3 * fmean(timed.latency.samples_s))
        broken = [
            f"{name} is {held[name]:,}, over the budget of {limit:,}"
            for name, limit in budgets.items()
            if limit is not None and held[name] is not None and held[name] > limit
        ]
        broken += [
            f"{doubt}, so the budget of {metric.column} is unchecked"
            for name, metric in METRICS.items()
            if budgets.get(metric.column) is not None
            for doubt in untimed.doubts(name)
        ]
        if max_latency_ms is not None and (latency := timed.figures.get("latency")):
            elsewhere = f"another run may take {latency.low:.3g} to {latency.high:.3g} ms"
            if latency.low <= max_latency_ms < latency.high:
                close = f"the budget of {max_latency_ms:,} ms is too close to call: {elsewhere}"
                if broken:
                    broken.append(close)
                else:
                    warnings.warn(close, stacklevel=2)
        if broken:
            pytest.fail("; ".join(broken), pytrace=False)
        if max_latency_ms is not None and figures["latency_ms"] is None:
            pytest.skip("benchmarks are disabled, so the latency budget was not checked")
        return figures

    return run


def _timed(benchmark: Any, session: Session) -> Record:
    """Time a case with our engine, within pytest-benchmark's budget.

    Its tables show those samples.
    """
    from vitbench.timing import alone
    from vitbench.worker.devices import wall_seconds
    from vitbench.worker.trackers.turn import TurnTaker

    benchmark.pedantic(wall_seconds, (session.device, session.workload.step))
    if benchmark.disabled:
        return session.record
    options, timing = benchmark.stats.options, session.timing
    budget = {
        "seconds": options["max_time"],
        "min_samples": max(options["min_rounds"], timing.min_samples),
    }
    taker = TurnTaker(session, thorough=True)
    record = alone.timed(session.record, taker.take, timing.model_copy(update=budget))
    assert record.latency
    benchmark.stats.stats.data[:] = record.latency.samples_s
    return record


def _measure(
    benchmark: Any, model: nn.Module | str, resolution: Any, keys: dict[str, Any]
) -> tuple[dict[str, Any], Record, Record]:
    """Return the figures, and the record before and after its timing."""
    import torch

    from vitbench.schema import device_names
    from vitbench.subject.given import source_of
    from vitbench.timing.keys import Timing
    from vitbench.worker.requests import Job
    from vitbench.worker.session import Session

    if keys["device"] == "auto":
        keys["device"] = device_names.automatic(torch.cuda.is_available())
    model = copy.deepcopy(model)
    if isinstance(model, torch.nn.Module) and any(
        parameter.is_cuda for parameter in model.parameters()
    ):
        model.cpu()  # or the GPU's peak would hold the copy that is kept as a reference
    source = source_of(model, resolution, {}, metrics=["memory", "latency"], **keys)
    case = source.case
    with Session(Job(case, Timing(skip_over_seconds=1e6), source.folder), source=source) as session:
        session.measure()
        timed = _timed(benchmark, session)
        counts, memory = session.record.counts, session.record.memory
        assert counts and memory
        figures = {
            **counts.model_dump(include={"params", "macs", "uncounted"}),
            "peak_memory_bytes": memory.peak_bytes,
            "warnings": timed.warnings(),
            "settings": timed.ran.size_and_settings,
            "hardware": session.device.hardware,
        }
        benchmark.extra_info.update(figures)
    latency = timed.figures["latency"].value if timed.latency else None
    return figures | {"latency_ms": latency}, session.record, timed
