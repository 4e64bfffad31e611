"""macOS, by fakes: its answers, and none of the calls that only Linux has."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest
from faulty_runs import TINY
from helpers import HERE, only, suite_of

from vitbench import store
from vitbench.cli.doctor import host
from vitbench.host import resources, systems
from vitbench.launch import recording, sweeps
from vitbench.launch.spawning import Spawner
from vitbench.launch.workers import Worker
from vitbench.worker.requests import TakeTurn, WarmUp

if sys.platform == "win32":
    pytest.skip("the fakes stand on a POSIX system", allow_module_level=True)

import fake_macos


@pytest.fixture
def mac(monkeypatch):
    fake_macos.pretend(monkeypatch.setattr, monkeypatch.delattr)


@pytest.mark.slow
def test_a_whole_run_spawns_and_says_what_it_lacks(mac, monkeypatch, tmp_path):
    monkeypatch.setenv("FAKE_MACOS", "1")
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
    holds, while_timing, hold, send = [], [], Spawner.hold, Worker.send

    def sending(worker, message):
        send(worker, message)
        if isinstance(message, WarmUp | TakeTurn):
            while_timing.append(holds[-1])

    monkeypatch.setattr(Spawner, "hold", lambda self, held: holds.append(held) or hold(self, held))
    monkeypatch.setattr(Worker, "send", sending)
    loaded = suite_of(models=[TINY], resolutions=8, timing={"seconds": 0.02, "rounds": 2})
    with sweeps.opened(loaded, preload=["fake_macos"]) as sweep:
        recording.run(sweep, tmp_path)
    run = store.read(tmp_path)
    (record,) = run.records
    assert (record.status, record.latency.rounds, run.info.machine.cpu) == ("ok", 2, "Apple M2")
    assert record.memory.peak_bytes > 0
    assert "choose its cores" in record.missing["pinning"] and "waiting_time" in record.missing
    assert "freed memory" not in record.latency.method
    assert set(while_timing) == {True} and False in holds


@pytest.mark.slow
def test_memory_outside_torch_is_empty_with_the_reason(mac):
    record = only(models="nets.py:tiny", runtime="onnxruntime", metrics="memory")
    assert (record.status, record.memory) == ("ok", None)
    assert "macOS does not give" in record.missing["memory"]


def test_what_it_says_of_itself(mac, monkeypatch):
    monkeypatch.setattr("resource.getrusage", lambda who: SimpleNamespace(ru_maxrss=12345))
    assert (resources.lifetime_peak_bytes(), resources.multiplies_bf16()) == (12345, True)
    assert resources.core_to_pin() is None and resources.Contention().so_far()[1] is None
    assert not systems.this.forks and systems.this.fork_server("any", [], {}) is None


def test_doctor_knows_rosetta_a_battery_and_the_limits(monkeypatch):
    fake_macos.pretend(monkeypatch.setattr, monkeypatch.delattr, {"sysctl.proc_translated": "1"})
    monkeypatch.setattr(psutil, "sensors_battery", lambda: SimpleNamespace(power_plugged=False))
    said = {each.finding: each.level for each in host.of_system()}
    problems = " ".join(found for found, level in said.items() if level == "problem")
    assert "Rosetta" in problems and "battery" in problems
    assert said["it gives no pinning"] == said["Apple's GPU is not supported"] == "note"
