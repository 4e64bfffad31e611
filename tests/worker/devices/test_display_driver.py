"""A GPU under Windows' display driver, by fakes. When it is full it turns slow, and raises no error."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from cuda_fakes import FakeCuda, FakeNvml, processes
from helpers import made_up, source_of

from vitbench.cli.doctor import gpus
from vitbench.host import systems
from vitbench.worker.devices.cuda import Cuda

GIB = 2**30
DISPLAY, COMPUTE_ONLY = 0, 1


class Gaming(FakeCuda):
    """8 GiB, of which CUDA takes 7 for free. Only torch's own limit makes a batch fail."""

    share = 1.0

    def get_device_properties(self, index):
        return SimpleNamespace(name="Fake GPU", uuid=f"id{index}", total_memory=8 * GIB)

    def mem_get_info(self, index):
        return 7 * GIB, 8 * GIB

    def memory_reserved(self, index):
        return 0

    def get_per_process_memory_fraction(self, index):
        return self.share

    def set_per_process_memory_fraction(self, share, index):
        self.share = share

    def run(self, batch):
        if batch * GIB / 10 > self.share * 8 * GIB:
            raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    monkeypatch.setattr(systems.this, "has_windows_gpus", True)
    monkeypatch.setattr("vitbench.subject.inside.private.clear_cublas_workspaces", lambda: None)


def nvml(free=5 * GIB, driver=DISPLAY, **answers):
    return FakeNvml(
        nvmlDeviceGetCurrentDriverModel=driver,
        nvmlDeviceGetMemoryInfo=SimpleNamespace(free=free, total=8 * GIB),
        **answers,
    )


def timed(device):
    with device.watch() as seen:
        pass
    return made_up(source_of("nets.py:tiny").case, **vars(seen))


@pytest.mark.parametrize(
    ("driver", "limit", "allowed", "batch"),
    [
        (DISPLAY, None, 4.5, 42),
        (DISPLAY, 6 * GIB, 4.5, 42),
        (DISPLAY, 2 * GIB, 2, 20),
        (COMPUTE_ONLY, None, 8, 66),
    ],
)
def test_torch_is_held_to_the_memory_that_is_really_free(driver, limit, allowed, batch):
    api = Gaming()
    device = Cuda("cuda:1", api, nvml(driver=driver))
    with device.configured(source_of("nets.py:tiny").case, limit):
        assert device.largest_batch(api.run, None) == batch
        assert api.share == allowed / 8
    assert api.share == 1


@pytest.mark.parametrize(
    ("free", "driver", "decides"),
    [(GIB // 10, DISPLAY, False), (GIB, DISPLAY, True), (GIB // 10, COMPUTE_ONLY, True)],
)
def test_a_timing_on_a_full_gpu_decides_nothing(free, driver, decides):
    record = timed(Cuda("cuda:1", Gaming(), nvml(free, driver)))
    assert record.decides("latency") == record.decides("throughput") == decides
    assert ("system memory" in " ".join(record.warnings())) != decides
    assert ("memory_of_other_processes" in record.missing) == (driver == DISPLAY)


def test_memory_outside_torch_is_unknown():
    assert "display driver" in Cuda("cuda:1", Gaming(), nvml()).growth()(lambda: None).unknown


@pytest.fixture
def waiting_worker():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process.pid
        process.kill()


@pytest.mark.parametrize(("game", "rivals"), [(1, 0), (60, 1)])
def test_an_idle_desktop_and_our_own_processes_are_not_rivals(waiting_worker, game, rivals):
    everyone = [os.getpid(), waiting_worker, 1, 2]
    busy = processes(*everyone)
    for each, percent in zip(busy, (99, 40, 0, game), strict=True):
        each.smUtil = percent
    driver = nvml(
        nvmlDeviceGetComputeRunningProcesses=everyone,
        nvmlDeviceGetGraphicsRunningProcesses=everyone,
        nvmlDeviceGetProcessUtilization=busy,
    )
    assert timed(Cuda("cuda:1", Gaming(), driver)).telemetry.other_processes == rivals


@pytest.mark.parametrize(("free", "level"), [(5 * GIB, "note"), (0, "problem")])
def test_doctor_says_so(free, level):
    setup = ("nvmlDeviceGetComputeMode", "nvmlSystemGetDriverVersion", "nvmlDeviceGetMaxClockInfo")
    driver = nvml(free, **dict.fromkeys(setup, 0))
    found = {each.subject: each.level for each in gpus.of_gpus(Gaming(), driver)}
    assert found["cuda:1 memory"] == level
