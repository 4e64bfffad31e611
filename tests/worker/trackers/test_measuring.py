"""Warming up, memory and the axes of a case, in this process."""

import itertools

import pytest
from helpers import only

from vitbench.counting import prediction
from vitbench.counting.origins import Work
from vitbench.host import resources
from vitbench.worker.trackers import profile, turn


class Replay:
    """Recorded call times, and a clock that advances by them."""

    def __init__(self, seconds):
        self.seconds, self.now = iter(seconds), 0.0

    def __call__(self):
        self.now += (taken := next(self.seconds))
        return taken

    def clock(self):
        return self.now


def test_warm_up_lasts_until_calls_stop_speeding_up():
    settling = Replay(0.01 * (1 + 5 * 0.8**call) for call in itertools.count())
    warm, _ = turn.warm_up(settling, 20, turn.THOROUGH, settling.clock)
    assert warm.steady and 5 * 0.8**warm.calls < 0.02
    falling = Replay(0.1 * 0.95**call for call in itertools.count())
    assert not turn.warm_up(falling, 4, turn.THOROUGH, falling.clock)[0].steady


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
    emulated = "precision" in settings and not resources.multiplies_bf16()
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
