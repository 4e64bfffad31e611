"""The engine of turns, with real workers."""

import psutil
import pytest
from helpers import HERE, jobs_of, suite_of

from vitbench.launch.turns import Turns, WorkerFailure
from vitbench.launch.workers import ForkServer
from vitbench.worker.requests import TimeCalls

NETS = HERE / "turn_nets.py"


@pytest.fixture(scope="module")
def server():
    with ForkServer() as started:
        yield started


def jobs_for(*models):
    entries = [
        {"name": f"{NETS}:{name}", "args": args, "label": f"{name} {number}"}
        for number, (name, args) in enumerate(models)
    ]
    return jobs_of(suite_of(models=entries, resolutions=8))


def pids(file):
    return [int(word) for word in file.read_text().split()]


def test_waiting_workers_are_frozen_and_fresh_ones_follow(server, tmp_path):
    logs = [tmp_path / "a", tmp_path / "b"]
    jobs = jobs_for(*(("Logs", {"file": str(log)}) for log in logs))
    with Turns(server, jobs, TimeCalls(2)) as turns:
        turns.build_together([0, 1])
        taken = turns.round({0: 3, 1: 4})
        assert [len(each.seconds) for each in (taken[0], taken[1], turns.warmed[0])] == [3, 4, 2]
        turns.time(1, 200)
        assert psutil.Process(pids(logs[0])[0]).status() == psutil.STATUS_STOPPED
        turns.end_processes()
        turns.time(0, 1)
    assert [len(set(pids(log))) for log in logs] == [2, 1]
    assert not any(psutil.pid_exists(pid) for log in logs for pid in pids(log))


def test_a_failure_names_its_seat_and_spares_the_others(server):
    with Turns(server, jobs_for(("Plain", {}), ("FailsLater", {"calls": 2}))) as turns:
        turns.round({0: 2, 1: 2})
        with pytest.raises(WorkerFailure, match="ValueError: worn out") as caught:
            turns.round({0: 2, 1: 2})
        assert (caught.value.seat, caught.value.status, turns.live) == (1, "error", {0})
        assert len(turns.time(0, 2).seconds) == 2


@pytest.mark.parametrize("message", ["CUDA out of memory", "device(s) is/are busy or unavailable"])
def test_a_full_or_exclusive_device_means_turns_by_process(server, tmp_path, message):
    model = ("NeedsTheDevice", {"lock": str(tmp_path / "lock"), "message": message})
    with Turns(server, jobs_for(model, model)) as turns:
        for _ in range(2):
            assert sorted(turns.round({0: 1, 1: 1})) == [0, 1]
        assert (turns.by_process, len(turns.live)) == (True, 1)
