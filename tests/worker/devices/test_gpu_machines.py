"""What real GPU machines do to a run: libraries that start CUDA, old drivers, and shared GPUs."""

import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from cuda_fakes import FakeCuda, FakeNvml
from helpers import HERE, NETS, cli, jobs_of, made_up, source_of, suite_of
from torch import nn
from torch.nn import functional

from vitbench.check import regressions, sides
from vitbench.counting.tracing import Trace
from vitbench.launch import workers
from vitbench.schema.errors import Failure, InputError
from vitbench.subject.inside.tensors import outputs_in
from vitbench.subject.subject import Inputs, Subject
from vitbench.suite.check_keys import Check
from vitbench.worker import devices
from vitbench.worker.devices.cuda import Cuda
from vitbench.worker.requests import Measure
from vitbench.worker.runtimes import aoti, onnxruntime, tensorrt


@pytest.mark.skipif(not torch.version.cuda, reason="this torch never asks NVML")
@pytest.mark.parametrize(
    "more", ["", "int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }"]
)
def test_an_old_driver_does_not_stop_a_run_on_the_cpu(tmp_path, more):
    stub = f"int nvmlInit(void) {{ return 0; }} {more}".encode()
    command = ["gcc", "-shared", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(command, input=stub, check=True)
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    bench = ["bench", f"{NETS}:tiny", "-r", 32, "--metric", "memory", "--mode", "train"]
    done = cli(*bench, "--device", "cpu", "--out", tmp_path / "run", env=env)
    assert done.returncode == 0, done.stderr
    if more:
        refused = cli(*bench, "--device", "cuda", "--dry-run", env=env)
        assert refused.returncode == 2 and "cannot use the driver" in refused.stderr


def test_under_mps_a_busy_worker_is_stopped_and_drained_before_it_is_killed(tmp_path, monkeypatch):
    (tmp_path / "control").touch()
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(workers, "_DRAINING_SECONDS", 0)
    frozen = []
    (job,) = jobs_of(suite_of(models="nets.py:tiny", resolutions=32, metrics="macs"))
    with workers.Launcher() as server:
        for finishes in (True, False):
            with server.start() as worker:
                monkeypatch.setattr(worker.tree, "freeze", frozen.append)
                worker.send(Measure(job))
                if finishes:
                    worker.answer(60)
            assert frozen == ([] if finishes else [True])


def test_the_zeros_with_which_a_head_is_padded_for_flash_are_known():
    q = torch.empty(1, 2, 9, 20, device="meta")
    trace = Trace(nn.Identity())
    with trace.watching([q]):
        padded = [functional.pad(q, (0, 4)) for _ in "qkv"]
        torch.ops.aten._scaled_dot_product_flash_attention(*padded)
    assert sum(work.macs - work.padding_macs for work in trace.work) == 2 * 2 * 9 * 9 * 20


def served(model, shape, folder):
    sample = Inputs((torch.empty(1, *shape, device="meta"),), {})
    subject, device = Subject(model, sample, exports=folder), devices.open_device("cpu")
    exported = onnxruntime.export(subject, source_of("nets.py:tiny").case, 1)
    device.is_host = False
    return onnxruntime.served(subject, exported, 1, device, [(onnxruntime.CPU, {})])


def test_onnx_runtimes_own_error_for_lack_of_memory_is_out_of_memory(tmp_path):
    class Huge(nn.Module):
        def forward(self, x):
            return (x[:, :, None] * x[:, None, :]).sum()  # more than any address space

    with pytest.raises(Exception) as caught:
        served(Huge(), [2**23], tmp_path)
    assert Failure.of(caught.value).status == "oom"


def test_a_bound_output_may_change_its_length(tmp_path):
    class Finder(nn.Module):
        def forward(self, x):
            return x[x > 0]

    workload = served(Finder(), [40], tmp_path)
    workload.inputs.args[0].fill_(1)
    assert outputs_in(workload.step())[0].shape == (40,)


def test_onnx_runtime_gets_a_stream_that_it_will_use_and_tensorrt_its_folder(tmp_path, monkeypatch):
    streams = [SimpleNamespace(cuda_stream=0)]
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: streams[-1])
    monkeypatch.setattr(torch.cuda, "Stream", lambda: SimpleNamespace(cuda_stream=7))
    monkeypatch.setattr(torch.cuda, "set_stream", streams.append)
    monkeypatch.setattr(tensorrt, "export", lambda *_: None)
    monkeypatch.setattr(onnxruntime, "served", lambda *args: args[-1][0][1])
    source = source_of("nets.py:tiny", 32)
    subject = replace(source.build(), exports=tmp_path / "new")
    options = tensorrt.prepare(subject, source.case, 1, SimpleNamespace(name="cuda:0"))
    assert options["user_compute_stream"] == "7"
    assert (HERE / options["trt_engine_cache_path"]).is_dir()


def test_aoti_compiles_for_each_kind_of_gpu_and_asks_for_the_toolkit(monkeypatch):
    source, names = source_of("nets.py:tiny", 32), set()
    case = source.case.model_copy(update={"device": "cuda"})
    monkeypatch.setattr(aoti.files, "made", lambda subject, name, *_: names.add(name))
    for chip in ("A100", "H100"):
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda chip=chip: chip)
        aoti.export(source.build(), case, 1)
    assert len(names) == 2
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(InputError, match="CUDA_HOME"):
        aoti.check(case)


def test_the_gates_memory_on_a_gpu_does_not_turn_on_cudnns_search(monkeypatch):
    monkeypatch.setattr("vitbench.subject.inside.private.clear_cublas_workspaces", lambda: None)
    timed = suite_of(models="deit_tiny", device="cuda").plan.cases[0]
    for case in (timed, sides.untimed(timed)):
        with Cuda("cuda:1", FakeCuda(), FakeNvml()).configured(case, None):
            assert torch.backends.cudnn.benchmark == (case is timed)
    stored = made_up(timed, predicted_memory=made_up(timed).memory)
    now = stored.but(memory=stored.memory.model_copy(update={"peak_bytes": 2**40}))
    assert {each.verdict for each in regressions.compare(stored, now, Check())} == {"unchanged"}
