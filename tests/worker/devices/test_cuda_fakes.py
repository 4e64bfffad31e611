"""The CUDA path, against stand-ins. test_gpu.py runs the same paths on a real GPU."""

import itertools
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from cuda_fakes import FakeCuda, FakeNvml
from helpers import in_this_process, jobs_of, made_up, suite_of

from vitbench.counting.tracing import Trace
from vitbench.launch import local
from vitbench.results import flat
from vitbench.schema.errors import Failure
from vitbench.schema.record import Record
from vitbench.subject.inside import float32, private
from vitbench.worker import devices
from vitbench.worker.cycling import Cycle
from vitbench.worker.devices.cuda import Cuda, kernel_seconds, nvml
from vitbench.worker.session import Session
from vitbench.worker.trackers import turn
from vitbench.worker.trackers.turn import TurnTaker

pytestmark = pytest.mark.filterwarnings("ignore:The cpu is not a valid device")


@pytest.fixture
def on_fake_gpu(monkeypatch):
    """Tensors stay on the CPU; clocks, memory statistics and NVML are the fakes."""
    monkeypatch.setattr(nvml, "ENERGY_SECONDS", 0.01)

    def run(api, **keys):
        keys = {"models": "nets.py:tiny", "resolutions": 8, "timing": {"seconds": 0.01}} | keys
        device = Cuda("cuda:1", api, FakeNvml())
        device.name = "cpu"
        monkeypatch.setattr(private, "clear_cublas_workspaces", api.clear_cublas)
        monkeypatch.setattr(devices, "open_device", lambda name: device)
        tf32 = []

        def note_flags(record):
            tf32.append((torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32))

        return in_this_process(jobs_of(suite_of(device="cuda:1", **keys))[0], note_flags), tf32[-1]

    return run


def test_clocks_wait_for_the_device():
    api = FakeCuda()
    device = Cuda("cuda:1", api, FakeNvml())
    api.log.clear()
    devices.wall_seconds(device, lambda: api.log.append("step"), calls=2)
    assert api.log == ["synchronize", "step", "step", "synchronize"]
    api.log.clear()
    assert device.device_seconds(lambda: api.log.append("step")) == 0.0025
    assert api.log == ["synchronize", "record", "step", "record", "synchronize"]


def test_a_gpu_record_keeps_three_timings_memory_and_telemetry_apart(on_fake_gpu):
    api = FakeCuda()
    record, tf32 = on_fake_gpu(api, metrics=["memory", "latency", "throughput", "energy"])
    assert (record.status, tf32, record.conditions.gpu_uuid) == ("ok", (False, False), "id1")
    assert record.device_time.median_s == pytest.approx(0.0025) != record.latency.median_s
    assert "queued back to back" in record.throughput.method
    assert (record.memory.peak_bytes, record.memory.reserved_bytes) == (5 * 2**20, 6 * 2**20)
    assert (
        api.log.index("reset_peak_memory_stats")
        < api.log.index("max_memory_allocated")
        < api.log.index("record")
    )
    assert record.memory.workspace_bytes == 2**20 and record.memory.activation_bytes < 4 * 2**20
    assert record.telemetry.joules_per_image > 0 and record.warnings() == []


def test_tf32_is_on_only_when_asked_and_only_where_it_exists(on_fake_gpu):
    assert on_fake_gpu(FakeCuda(), precision="tf32")[1] == (True, True)
    assert on_fake_gpu(FakeCuda(major=7), precision="bf16")[0].status == "unsupported"
    assert on_fake_gpu(FakeCuda(rocm=True), precision="tf32")[0].status == "unsupported"


def test_fp32_is_fp32_though_other_code_has_set_the_newer_flags(on_fake_gpu, monkeypatch):
    seen, backends = set(), torch.backends

    def conv(self, x):
        if not x.is_meta:
            seen.update(
                b.fp32_precision
                for b in (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv)
            )
        return self._conv_forward(x, self.weight, self.bias)

    monkeypatch.setattr(torch.nn.Conv2d, "forward", conv)
    with float32.computed_in(tf32=False):  # which puts the flags back for later tests
        backends.fp32_precision = backends.cuda.matmul.fp32_precision = "tf32"
        job = jobs_of(suite_of(models="nets.py:tiny", resolutions=8, metrics="memory"))[0]
        assert Session(job).run().status == "ok" and seen <= {"none", "ieee"}
        assert backends.fp32_precision == backends.cuda.matmul.fp32_precision == "tf32"
    assert seen and backends.cudnn.allow_tf32 and not backends.cuda.matmul.allow_tf32


def test_a_graphs_memory_covers_its_capture_and_its_replays_are_timed(on_fake_gpu):
    api = FakeCuda()
    record, _ = on_fake_gpu(api, cuda_graphs=True)
    assert api.log.index("reset_peak_memory_stats") < api.log.index("capture")
    assert api.log.count("replay") > len(record.latency.samples_s)


def test_tensors_that_were_on_the_gpu_before_are_not_the_cases(on_fake_gpu):
    memory = on_fake_gpu(FakeCuda(strangers=2**28), metrics="memory")[0].memory
    assert (memory.peak_bytes, memory.reserved_bytes) == (5 * 2**20, 6 * 2**20)


def test_kernels_are_profiled_only_after_the_timing(on_fake_gpu, monkeypatch):
    api = FakeCuda()
    monkeypatch.setattr(Cuda, "busy_seconds", lambda self, step: api.log.append("profile"))
    record, _ = on_fake_gpu(api)
    assert api.log[-1] == "profile" and api.log.count("profile") == 1
    assert record.launch_bound is None and "no kernel" in record.missing["busy_time"]


@pytest.mark.parametrize("mode", ["inference", "train"])
def test_a_step_that_fits_is_not_lost_for_want_of_room_to_check_it(on_fake_gpu, monkeypatch, mode):
    def watching(self, inputs):
        if len(inputs[0]) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return usual(self, inputs)

    usual = Trace.watching
    monkeypatch.setattr(Trace, "watching", watching)
    record, _ = on_fake_gpu(FakeCuda(), batch_sizes=4, mode=mode, precision="bf16")
    assert (record.status, record.batch_size, record.warnings()) == ("ok", 4, [])


def test_a_gpus_cold_first_call_is_not_taken_for_its_speed(monkeypatch):
    seconds = itertools.chain([0.8], itertools.repeat(0.003))
    monkeypatch.setattr(turn, "wall_seconds", lambda device, step: next(seconds))
    session = SimpleNamespace(
        device=SimpleNamespace(is_host=False),
        workload=SimpleNamespace(step=None),
        cycle=Cycle(workload=None),
        timing=SimpleNamespace(seconds=0.8),
    )
    assert TurnTaker(session, None).warmup.steady


def test_the_largest_batch_is_found_by_running(on_fake_gpu, monkeypatch):
    def conv(self, x):
        if len(x) > 37:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return self._conv_forward(x, self.weight, self.bias)

    monkeypatch.setattr(torch.nn.Conv2d, "forward", conv)
    record = on_fake_gpu(FakeCuda(), batch_sizes="max")[0]
    assert (record.batch_size, record.notes) == (
        37,
        ("its largest batch was set by the GPU's memory",),
    )
    assert on_fake_gpu(FakeCuda(), batch_sizes=38)[0].status == "oom"


def test_the_search_steps_back_from_a_kernels_limit_and_from_nothing_else(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: None)
    device = Cuda("cuda:1", FakeCuda(), FakeNvml())

    def search(message):
        def run(batch):
            if 64 * batch > 65_535:  # Swin-T's windows
                raise RuntimeError(message)

        return device.largest_batch(run, None)

    assert search("CUDA error: invalid configuration argument") == 1023
    assert device.batch_stopped_by == "a kernel's limit (invalid configuration argument)"
    for message in (
        "Expected canUse32BitIndexMath(input) to be true",
        "Expected mha_graph.execute(handle, variant_pack, workspace_ptr.get()).is_good() to be true",
        "FIND was unable to find an engine to execute this computation",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUDA error: invalid argument",
        "Triton Error [CUDA]: invalid argument",
    ):
        assert search(message) == 1023
    assert "smaller batch" in Failure.of(RuntimeError(message)).reason
    with pytest.raises(RuntimeError, match="illegal"):
        search("CUDA error: an illegal memory access was encountered")


def test_a_row_says_when_its_latency_is_the_hosts():
    def event(start, end, device="CUDA", annotation=False):
        return SimpleNamespace(
            start_ns=lambda: start * 10**6,
            end_ns=lambda: end * 10**6,
            device_type=lambda: SimpleNamespace(name=device),
            is_user_annotation=lambda: annotation,
        )

    events = [
        event(0, 9, "CPU"),
        event(0, 9, annotation=True),
        event(1, 3),
        event(2, 4),
        event(2, 3),
        event(8, 9),
    ]
    assert (kernel_seconds(events), kernel_seconds(events[:1])) == (0.004, None)
    case = suite_of(models="deit_tiny").plan.cases[0]
    waiting, working = (flat.row(made_up(case, ms=ms, busy_s=0.004)) for ms in (10, 4.2))
    assert (waiting["gpu_busy_ms"], waiting["launch_bound"], working["launch_bound"]) == (
        4,
        True,
        False,
    )
    assert "cuda_graphs" in waiting["warnings"] and working["warnings"] is None


def test_gpus_run_side_by_side_with_one_case_each():
    suite = suite_of(models="deit_tiny", device=["cpu", "cuda", "cuda:1"], batch_sizes=[1, 2, 3, 4])
    busy, overlaps, placed = Counter(), [], []
    all_three = threading.Barrier(3, timeout=30)

    def run(job):
        gpu = None if job.case.device == "cpu" else job.device or job.case.device
        busy[gpu] += 1
        first_here = all(device != gpu for _, device in placed)
        placed.append((job.case.device, gpu))
        if gpu and first_here:
            all_three.wait()
        overlaps.append(busy[gpu] > 1 or bool(busy[None] and busy.total() > 1))
        time.sleep(0.005)
        busy[gpu] -= 1
        return Record(case=job.case)

    todo = jobs_of(suite)
    assert len({record.case.id for record in local.execute(todo, run, pool=[0, 2])}) == 12
    assert not any(overlaps)
    assert set(placed) == {
        ("cpu", None),
        ("cuda", "cuda:0"),
        ("cuda", "cuda:2"),
        ("cuda:1", "cuda:1"),
    }


@pytest.mark.parametrize(("on_the_gpu", "strangers"), [(4, 0), (5, 1)])
def test_a_turn_on_a_gpu_gives_three_figures_and_knows_its_companions(
    monkeypatch, on_the_gpu, strangers
):
    processes = FakeNvml(nvmlDeviceGetComputeRunningProcesses=[object()] * on_the_gpu)
    api = FakeCuda()
    device = Cuda("cuda:1", api, processes)
    device.name = "cpu"
    monkeypatch.setattr(devices, "open_device", lambda name: device)
    (job,) = jobs_of(suite_of(models="nets.py:tiny", resolutions=8, device="cuda:1"))
    with Session(job) as session:
        taken, _, _, telemetry, _ = TurnTaker(session).take(0, 2, companions=3)
    calls = len(taken.samples_s["latency"])
    assert calls >= 2 and taken.samples_s["device_time"] == (0.0025,) * calls
    assert len(taken.samples_s["throughput"]) == 1
    assert (telemetry.other_processes, taken.waited_s) == (strangers, None)
    assert api.log[-1] == "synchronize"  # nothing is left queued for the next worker's turn
    assert device.occupancy() == (6 * 2**20, 2**30, 2**30)
