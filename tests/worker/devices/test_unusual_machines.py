"""Sandboxes, containers, notebooks, ROCm and unified memory, each by a stand-in."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
import torch
from cuda_fakes import FakeCuda, FakeNvml
from helpers import HERE, ROOT, jobs_of, only, only_on_linux, source_of, suite_of
from torch import nn

from vitbench.cli.doctor import gpus
from vitbench.counting import operators
from vitbench.host import nvidia, resources, systems
from vitbench.launch import jobs, sweeps, workers
from vitbench.schema.errors import Failure
from vitbench.subject.inside import private
from vitbench.worker import preflight
from vitbench.worker.devices.cuda import Cuda, nvml

GIB = 2**30


@pytest.fixture
def gvisor(monkeypatch):
    from vitbench.host.systems import linux

    def refuse(path, content):
        raise FileNotFoundError(path)

    lines, write = linux._lines, Path.write_bytes
    monkeypatch.setattr(linux, "_lines", lambda file: [x for x in lines(file) if "VmHWM" not in x])
    monkeypatch.setattr(
        Path, "write_bytes", lambda p, c: (refuse if p.name == "clear_refs" else write)(p, c)
    )
    monkeypatch.setattr(systems, "this", linux.Linux())


@only_on_linux("gVisor stands in for Linux.")
def test_without_a_peak_of_resident_memory_cases_run_and_that_figure_is_empty(gvisor):
    assert resources.lifetime_peak_bytes() >= 0.9 * resources.resident_bytes()
    record = only(models="nets.py:tiny", runtime="onnxruntime", metrics=["memory", "latency"])
    assert (record.status, record.memory) == ("ok", None) and record.latency
    assert "gVisor" in record.missing["memory"]


def test_a_cudnn_that_torch_refuses_stops_no_run(monkeypatch):
    def version():
        raise RuntimeError("cuDNN version 91900 is not compatible with devices with SM < 7.5")

    monkeypatch.setattr(torch.backends.cudnn, "version", version)
    monkeypatch.setattr(preflight, "_devices", lambda: ({"cpu": ("",), "cuda": ("V100",)}, None))
    found = preflight.inspect(suite_of(models="deit_tiny", metrics="macs").plan.cases, HERE)
    assert "cannot use" in found.versions["cudnn"]


def others(**answers):
    monitor = nvml.Monitor("id1", FakeNvml(**answers))
    monitor.expect(0)
    monitor.poll()
    return monitor.summary().other_processes, monitor.missing


def test_the_notebook_that_started_a_run_is_no_stranger(monkeypatch):
    both = {"nvmlDeviceGetComputeRunningProcesses": ["worker", "notebook"]}
    monkeypatch.setenv(nvidia.CALLERS_GPUS, "id0")
    assert others(**both)[0] == 1
    monkeypatch.setenv(nvidia.CALLERS_GPUS, "id0 id1")
    assert others(**both)[0] == 0


def test_asking_which_gpus_a_caller_is_on_starts_nothing():
    began = torch.cuda.is_initialized()
    assert len(private.gpus_with_a_context()) <= began * torch.cuda.device_count()
    assert torch.cuda.is_initialized() == began
    assert hasattr(torch._C, "_cuda_hasPrimaryContext") or not torch.version.cuda


def test_a_process_outside_our_container_shows_by_its_memory():
    def seen(used, listed):
        memory = SimpleNamespace(used=used)
        return others(nvmlDeviceGetMemoryInfo=memory, nvmlDeviceGetComputeRunningProcesses=listed)

    assert [seen(used, ["ours"])[0] for used in (GIB // 2, GIB, 9 * GIB)] == [0, 0, 1]
    assert "may miss" in seen(9 * GIB, [])[1]["unlisted_processes"]
    working = FakeNvml(
        nvmlDeviceGetMemoryInfo=SimpleNamespace(used=GIB // 2),
        nvmlDeviceGetUtilizationRates=SimpleNamespace(gpu=80),
    )
    assert nvml.Monitor("id1", working).summary().other_processes == 1


def test_finding_a_gpus_operators_starts_no_profiler_that_attaches_cupti(monkeypatch):
    monkeypatch.setattr(torch.autograd.profiler, "profile", None)
    monkeypatch.setattr(private, "clear_cublas_workspaces", lambda: None)

    def step():
        return torch.ones(2, 2) @ torch.ones(2, 2)

    assert "aten::mm" in Cuda("cuda:1", FakeCuda(), FakeNvml()).peak_memory(step, step, 0).operators


def test_on_unified_memory_the_search_stops_within_what_the_host_has_free(monkeypatch):
    class Unified(FakeCuda):
        share = 1.0

        def get_device_properties(self, index):
            return SimpleNamespace(name="Fake", uuid="id1", total_memory=128 * GIB, is_integrated=1)

        def get_per_process_memory_fraction(self, index):
            return self.share

        def set_per_process_memory_fraction(self, share, index):
            self.share = share

    def run(batch):
        if batch > api.share * 128:
            raise RuntimeError(
                "NVML_SUCCESS == r INTERNAL ASSERT FAILED at CUDACachingAllocator.cpp"
            )

    monkeypatch.setattr(resources, "available_bytes", lambda: 50 * GIB)
    monkeypatch.setattr("gc.collect", lambda: None)
    device = Cuda("cuda:1", api := Unified(), FakeNvml())
    with device.configured(source_of("nets.py:tiny").case, None):
        assert device.largest_batch(run, None) == 38
        with pytest.raises(RuntimeError) as caught:
            run(41)
    assert Failure.of(caught.value).status == "oom"


SPOILED = """
import torch
from cuda_fakes import FakeCuda, FakeNvml
from vitbench.worker import devices
from vitbench.worker.devices import cpu, cuda

cpu.Cpu.largest_batch = lambda _, *asked: cuda.Cuda("cuda:1", FakeCuda(), FakeNvml()).largest_batch(*asked)

class Net(torch.nn.Conv2d):
    spoiled = False
    def __init__(self):
        super().__init__(3, 4, 1)
    def forward(self, x):
        Net.spoiled |= len(x) > 2
        if Net.spoiled:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return super().forward(x)
"""


def test_after_an_illegal_access_the_search_goes_on_in_another_process(tmp_path):
    (tmp_path / "net.py").write_text(SPOILED)
    keys = {"models": "net.py:Net", "resolutions": 8, "metrics": "memory", "batch_sizes": "max"}
    with workers.Launcher(workers.FOR_COUNTING) as server:
        record = jobs.run(replace(jobs_of(suite_of(**keys))[0], folder=tmp_path), server)
    assert (record.status, record.batch_size) == ("ok", 2)


def test_auto_leaves_on_the_cpu_what_cannot_run_on_a_gpu():
    keys = {"runtime": ["torch", "onnxruntime", "openvino"], "precision": ["fp32", "int8"]}
    loaded = suite_of(models="deit_tiny", device="auto", **keys)
    findings = SimpleNamespace(
        devices={"cuda": 1}, runtimes_without_gpu=preflight._without_gpu(loaded.plan.cases)
    )
    place = sweeps._automatic(loaded.suite, findings, "local")
    on_the_gpu = {(c.runtime, c.precision) for c in loaded.plan.cases if place(c) == "cuda"}
    assert on_the_gpu - {("onnxruntime", "fp32")} == {("torch", "fp32")}
    assert (len(on_the_gpu) == 2) == ("onnxruntime" not in findings.runtimes_without_gpu)


@pytest.mark.parametrize(
    "name",
    [
        *("miopen_batch_norm", "cudnn_grid_sampler", "cudnn_affine_grid_generator"),
        *("_thnn_fused_lstm_cell", "_thnn_fused_gru_cell", "_thnn_fused_gru_cell_backward"),
    ],
)
def test_a_gpus_own_operators_that_multiply_nothing_are_known(name):
    assert operators.free_category(getattr(torch.ops.aten, name).default)


def test_a_gpus_recurrent_layer_costs_what_it_does_on_a_cpu():
    weights = list(nn.LSTM(8, 16, num_layers=2, bidirectional=True).parameters())
    products = operators.FORMULAS["aten::_cudnn_rnn"]((torch.empty(5, 1, 8), weights), None)
    assert sum(each.macs for each in products) == 5 * 2 * 4 * 16 * ((8 + 16) + (32 + 16))


def test_rocm_gets_its_own_advice_and_no_exhaustive_search(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    said = " ".join(str(each) for each in gpus.of_gpus(FakeCuda(rocm=True), FakeNvml()))
    assert "amd-smi" in said and "NVIDIA" not in said and "nvidia" not in said
    with Cuda("cuda:1", FakeCuda(), FakeNvml()).configured(source_of("deit_tiny").case, None):
        assert not torch.backends.cudnn.benchmark


def test_workers_have_torch_keep_cublas_workspace_so_that_it_is_no_activation(tmp_path):
    (tmp_path / "net.py").write_text(
        "import os, torch\ndef build():\n"
        "    return torch.nn.Conv2d(3, int(os.environ['TORCH_CUBLAS_WORKSPACE_CACHE']), 1)"
    )
    (job,) = jobs_of(suite_of(models="net.py:build", resolutions=8, metrics="macs"))
    with workers.Launcher() as server:
        assert jobs.run(replace(job, folder=tmp_path), server).counts.params == 4


def test_int8_takes_an_engine_that_torch_has_and_did_not_choose(monkeypatch):
    from vitbench.worker.exporting import torch_int8

    engines = SimpleNamespace(engine="none", supported_engines=["none", "qnnpack"])
    monkeypatch.setattr(torch.backends, "quantized", engines)
    monkeypatch.setattr(torch_int8, "_is_convolutional", lambda model: False)
    monkeypatch.setattr(torch_int8, "_layer_by_layer", lambda subject, engine: engine)
    assert torch_int8.quantised(source_of("nets.py:tiny", 8).build())[0] == "qnnpack"


def test_a_misspelt_call_passes_neither_the_fakes_nor_the_source():
    for call in (lambda: FakeCuda().synchronise(0), lambda: FakeCuda().empty_cache(0)):
        with pytest.raises((AttributeError, TypeError)):
            call()
    source = "".join(file.read_text("utf-8") for file in (ROOT / "vitbench").rglob("*.py"))
    for real, pattern in (
        (torch.cuda, r"(?<!vitbench\.)\bapi\.(\w+)\("),
        (pynvml, r"\.(nvml[A-Z]\w+)"),
    ):
        names = set(re.findall(pattern, source))
        assert len(names) > 10 and not {name for name in names if not hasattr(real, name)}
