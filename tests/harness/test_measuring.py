"""Statistics, sampling, memory and the axes of a case, in this process."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import only, timing
from scipy.signal import lfilter

from vitbench.analysis import intervals
from vitbench.counting import prediction
from vitbench.counting.origins import Work
from vitbench.host import resources
from vitbench.suite.timing_keys import Timing
from vitbench.trackers import profile
from vitbench.trackers import timing as sampling


def correlated(rng, count, correlation=0.8, spread=0.05):
    """Positive samples whose true median is 1."""
    noise = rng.standard_normal(count + 50) * spread * (1 - correlation**2) ** 0.5
    return np.exp(lfilter([1], [1, -correlation], noise)[50:])


@pytest.mark.parametrize("count", [30, 100, 1000])
def test_intervals_cover_the_truth_on_correlated_samples(count, record_property):
    rng = np.random.default_rng(0)
    median, low, high = np.array(
        [intervals.median_interval(correlated(rng, count)) for _ in range(1500)]
    ).T
    coverage = np.mean((low <= 1) & (high >= 1))
    width = np.mean(high - low) / np.ptp(np.percentile(median, [2.5, 97.5]))
    record_property("coverage and width", f"{coverage:.3f} {width:.2f}")
    assert coverage >= 0.9
    assert width <= 2


class Replay:
    """Recorded call times, and a clock that advances by them."""

    def __init__(self, seconds):
        self.seconds, self.now = iter(seconds), 0.0

    def __call__(self):
        self.now += (taken := next(self.seconds))
        return taken

    def clock(self):
        return self.now


def test_stopping_early_keeps_the_coverage(record_property):
    rng, covered = np.random.default_rng(1), []
    for _ in range(600):
        replay = Replay(0.01 * correlated(rng, 600))
        series = sampling.sample(replay, Timing(), "", replay.clock)
        covered.append(series.low_s <= 0.01 <= series.high_s)
    record_property("coverage", float(np.mean(covered)))
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("seconds", "stopped_by", "samples"),
    [([0.0625], "interval", 30), ([0.0625, 0.1875], "budget", 32), ([9.0], "budget", 5)],
)
def test_sampling_says_why_it_stopped(seconds, stopped_by, samples):
    replay = Replay(itertools.cycle(seconds))
    series = sampling.sample(replay, Timing(), "", replay.clock)
    assert (series.stopped_by, len(series.samples_s)) == (stopped_by, samples)


def test_warm_up_lasts_until_calls_stop_speeding_up():
    settling = Replay(0.01 * (1 + 5 * 0.8**call) for call in itertools.count())
    warm = sampling.warm_up(settling, 5, settling.clock)
    assert warm.steady and 5 * 0.8**warm.calls < 0.02
    falling = Replay(0.1 * 0.95**call for call in itertools.count())
    assert not sampling.warm_up(falling, 1, falling.clock).steady


def test_percentiles_need_enough_samples():
    assert (
        intervals.percentile(range(99), 90) is None and intervals.percentile(range(999), 99) is None
    )
    assert intervals.percentile(range(101), 90) == 90


def test_rounds_that_disagree_widen_the_interval():
    merged = intervals.across_rounds([timing(10), timing(12), timing(11)])
    assert merged.low_s < 0.010 and merged.high_s > 0.012
    assert (merged.rounds, len(merged.samples_s)) == (3, 27)


def test_measured_memory_on_known_allocations(record_property):
    memory = only(models="nets.py:KnownMemory", metrics="memory").memory
    record_property("error", memory.peak_bytes / (28 * 2**20 + 3 * 32 * 32 * 4) - 1)
    assert memory.activation_bytes == pytest.approx(20 * 2**20, rel=0.01)
    assert (memory.weight_bytes, memory.input_bytes, memory.reserved_bytes) == (2**23, 12288, None)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"mode": "train"},
        {"attention": "math"},
        {"models": {"name": "mixer_s32", "args": {"depth": 2}}},
        {"precision": "bf16"},
        {"precision": "bf16", "cast": "weights"},
    ],
    ids=str,
)
def test_predicted_memory_matches_the_measured(settings):
    model = {"name": "vit_tiny_patch16", "args": {"depth": 2}}
    keys = {"resolutions": 224, "batch_sizes": 8, "metrics": ["memory", "predicted_memory"]}
    record = only(**{"models": model} | keys | settings)
    predicted, measured = record.predicted_memory, record.memory
    # A CPU without bf16 instructions widens each operand into scratch space, which is not predicted.
    emulated = "precision" in settings and "_bf16" not in Path("/proc/cpuinfo").read_text()
    assert predicted.activation_bytes == pytest.approx(
        measured.activation_bytes, rel=0.3 if emulated else 0.1
    )
    assert (predicted.weight_bytes, predicted.optimizer_bytes) == (
        measured.weight_bytes,
        measured.optimizer_bytes,
    )
    assert (predicted.optimizer_bytes > 0) == ("mode" in settings)


def test_the_largest_batch_is_exact_for_a_peak_with_a_kink():
    def peak(batch):
        return max(1000 + batch, 10 * batch)

    assert [prediction.largest_batch(peak, limit) for limit in (1000, 1050, 5009)] == [0, 50, 500]


def test_batch_max_fills_the_limit():
    record = only(
        models="nets.py:tiny",
        batch_sizes="max",
        memory_limit="2MB",
        metrics=["predicted_memory", "memory"],
    )
    assert 1.95e6 < record.memory.peak_bytes <= 2e6
    assert record.memory.input_bytes == record.batch_size * 12288


@pytest.mark.parametrize(
    ("settings", "status", "reason"),
    [
        ({"precision": "tf32"}, "unsupported", "NVIDIA"),
        ({"cuda_graphs": True}, "unsupported", "NVIDIA"),
        ({"device": "cuda:99"}, "unsupported", "no cuda:99"),
        ({"attention": "flex", "mode": "train"}, "unsupported", "gradients on the CPU"),
        (
            {"models": "torchvision:swin_t", "attention": "math"},
            "unsupported",
            "cannot be set to math",
        ),
        ({"batch_sizes": 2**20, "resolutions": 2048}, "skipped", "host memory"),
        ({"timing": {"skip_over_seconds": 1e-6}}, "skipped", "over the budget"),
    ],
    ids=str,
)
def test_what_cannot_be_done_is_not_replaced_and_keeps_its_counts(settings, status, reason):
    record = only(**{"models": {"name": "deit_tiny", "args": {"depth": 1}}} | settings)
    assert (record.status, record.latency) == (status, None)
    assert reason in record.reason
    assert record.counts.macs > 0


@pytest.mark.parametrize(
    ("settings", "kernel"),
    [
        ({}, "flash (CPU)"),
        ({"attention": "math"}, "explicit products"),
        ({"mode": "train"}, "sdpa's unfused fallback"),
        ({"channels_last": True, "precision": "fp16"}, "flash (CPU)"),
        ({"models": "attention:causal", "lengths": 16, "mode": "train"}, "flash (CPU)"),
        pytest.param({"compile": True}, "flash (CPU)", marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_kernel_that_ran_is_recorded(settings, kernel):
    record = only(
        **{"models": {"name": "swin_tiny", "args": {"depths": [2], "heads": [3]}}} | settings
    )
    assert (record.status, record.attention_kernels, record.outputs_finite) == (
        "ok",
        (kernel,),
        True,
    )
    assert (record.compile_s is not None) == ("compile" in settings)
    assert len(record.latency.samples_s) >= 5 and record.device_time is None


@pytest.mark.parametrize(
    ("others", "threads", "crowded"), [(1, 4, False), (9, 4, True), (9, 3, False)]
)
def test_competition_for_the_cpu_is_noticed(monkeypatch, others, threads, crowded):
    monkeypatch.setattr(resources.os, "cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "allowed_cores", lambda: [4, 5, 6, 7])
    monkeypatch.setattr(resources, "time", SimpleNamespace(monotonic=iter([0, 10]).__next__))
    monkeypatch.setattr(resources.Contention, "_others_seconds", iter([0, others]).__next__)
    assert resources.Contention().crowded_out(threads) is crowded


def test_a_model_runs_in_the_stated_precision_and_is_counted_without_data_however_it_is_built():
    plain, awkward = (
        only(models=f"nets.py:{name}") for name in ("tiny", "needs_values_and_is_half")
    )
    assert awkward.memory == plain.memory
    assert (awkward.counts.macs, awkward.counts.method) == (plain.counts.macs, plain.counts.method)


def test_non_finite_outputs_are_flagged():
    record = only(models={"name": "nets.py:Faulty", "args": {"fault": "is_nan"}})
    assert record.warnings() == ["outputs were not finite"]


def test_each_operator_is_charged_to_its_tightest_limit():
    work = [
        Work("", "", "", macs=500, bytes_moved=1),
        Work("", "", "", bytes_moved=30),
        Work("", "", ""),
    ]
    assert profile.floors(work, 100, 10, 0.5) == {"compute": 5, "memory": 3, "launches": 0.5}
