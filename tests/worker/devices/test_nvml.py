"""Telemetry and energy, against a stand-in for NVML."""

import itertools
from types import SimpleNamespace

import pynvml
import pytest
from cuda_fakes import NOT_SUPPORTED, FakeCuda, FakeNvml, processes
from helpers import suite_of

from vitbench.schema.record import Record
from vitbench.worker.devices.cpu import Cpu
from vitbench.worker.devices.cuda import Cuda, nvml


def test_neither_another_slice_nor_our_own_early_context_is_a_stranger():
    class Sliced(FakeNvml):
        def nvmlDeviceGetComputeRunningProcesses(self, handle):
            return processes("ours", "another slice's") if handle == "parent" else processes("ours")

    api = FakeCuda()
    api.is_initialized = lambda: True
    with Cuda("cuda:1", api, Sliced(prefix="MIG")).watch() as found:
        pass
    assert found.telemetry.other_processes == 0


def watched(fake):
    monitor = nvml.Monitor("id1", fake)
    with monitor.watching():
        monitor.measure_energy(lambda: None, Cpu(), batch=10, clock=itertools.count().__next__)
    return monitor


def test_energy_is_in_joules_an_image():
    found = watched(FakeNvml()).summary()
    assert (found.joules_per_image, found.power_w) == (1500 / (4 * 10), 1500 / 6)
    assert (found.clock_events, found.throttled, found.sm_clock_mhz) == (
        ("power cap",),
        False,
        1900,
    )


def test_a_throttled_or_shared_gpu_marks_the_record():
    nvml = FakeNvml(
        nvmlDeviceGetCurrentClocksEventReasons=pynvml.NVMLError(
            pynvml.NVML_ERROR_FUNCTION_NOT_FOUND
        ),
        nvmlDeviceGetCurrentClocksThrottleReasons=0x40,
        nvmlDeviceGetComputeRunningProcesses=["another"],
    )
    case = suite_of(models="deit_tiny").plan.cases[0]
    assert len(Record(case=case, telemetry=watched(nvml).summary()).warnings()) == 2


@pytest.mark.parametrize(
    ("nvml", "figure", "empty"),
    [
        (FakeNvml(nvmlDeviceGetTemperature=NOT_SUPPORTED), "temperature_c", "temperature_c"),
        (FakeNvml(nvmlDeviceGetTotalEnergyConsumption=7), "energy", "power_w"),
        (FakeNvml(prefix="MIG"), "energy", "joules_per_image"),
        (
            FakeNvml(nvmlInit=pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)),
            "telemetry",
            "throttled",
        ),
    ],
)
def test_what_nvml_cannot_give_is_empty_with_a_reason(nvml, figure, empty):
    monitor = watched(nvml)
    assert getattr(monitor.summary(), empty) is None
    assert monitor.missing[figure]


@pytest.mark.parametrize(("game", "others"), [(2, 0), (60, 1)])
def test_on_a_desktop_a_game_counts_and_the_display_server_does_not(game, others):
    use = {"ours": 95, "display": 3, "game": game}
    fake = FakeNvml(
        nvmlDeviceGetComputeRunningProcesses=["display"],
        nvmlDeviceGetGraphicsRunningProcesses=["display", "game"],
        nvmlDeviceGetProcessUtilization=[SimpleNamespace(pid=p, smUtil=u) for p, u in use.items()],
    )
    assert watched(fake).summary().other_processes == others
    fake.answers["nvmlDeviceGetProcessUtilization"] = NOT_SUPPORTED
    assert "cannot say" in watched(fake).missing["drawing"]
