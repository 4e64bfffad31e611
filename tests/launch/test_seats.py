"""Real workers that take turns."""

import psutil
import pytest
from helpers import HERE, jobs_of, suite_of

from vitbench.launch.seats import WorkerSeats
from vitbench.launch.workers import Launcher
from vitbench.schema.errors import Failure

NETS = HERE / "turn_nets.py"


@pytest.fixture(scope="module")
def server():
    with Launcher() as started:
        yield started


def jobs_for(*models):
    entries = [
        {"name": f"{NETS}:{name}", "args": args, "label": f"{name} {number}"}
        for number, (name, args) in enumerate(models)
    ]
    return dict(
        zip(
            "ab",
            jobs_of(suite_of(models=entries, resolutions=8, timing={"seconds": 0.02})),
            strict=True,
        )
    )


def pids(file):
    return [int(word) for word in file.read_text().split()]


def test_waiting_workers_are_frozen_and_fresh_ones_follow(server, tmp_path):
    logs = [tmp_path / "a", tmp_path / "b"]
    jobs = jobs_for(*(("Logs", {"file": str(log)}) for log in logs))
    with WorkerSeats(server, jobs) as seats:
        assert seats.begin(["a", "b"]) == {}
        assert len(seats.take("a", 0, 3).turn.samples_s["latency"]) >= 3
        seats.take("b", 0, 200)
        assert psutil.Process(pids(logs[0])[0]).status() == psutil.STATUS_STOPPED
        seats.end()
        seats.take("a", 0, 1)
    assert [len(set(pids(log))) for log in logs] == [2, 1]
    assert not any(psutil.pid_exists(pid) for log in logs for pid in pids(log))


def test_a_failure_spares_the_others(server):
    with WorkerSeats(server, jobs_for(("Plain", {}), ("FailsLater", {"calls": 1000}))) as seats:
        assert seats.begin(["a", "b"]) == {}
        with pytest.raises(Failure, match="ValueError: worn out") as caught:
            seats.take("b", 0, 1000)
        assert caught.value.status == "error"
        assert len(seats.take("a", 0, 2).turn.samples_s["latency"]) >= 2


@pytest.mark.parametrize("message", ["CUDA out of memory", "device(s) is/are busy or unavailable"])
def test_a_full_or_exclusive_device_means_turns_by_process(server, tmp_path, message):
    model = ("NeedsTheDevice", {"lock": str(tmp_path / "lock"), "message": message})
    with WorkerSeats(server, jobs_for(model, model)) as seats:
        assert seats.begin(["a", "b"]) == {} and seats.by_process
        assert all(seats.take(case, 0, 1).turn.samples_s["latency"] for case in "abab")


def test_a_worker_stays_seated_from_round_to_round(server, tmp_path):
    jobs = jobs_for(("Logs", {"file": str(tmp_path / "a")}), ("Plain", {}))
    with WorkerSeats(server, jobs) as seats:
        for _ in range(2):
            assert seats.begin(["a", "b"]) == {}
            seats.take("a", 0, 1)
    assert len(set(pids(tmp_path / "a"))) == 1


def test_cases_that_share_a_process_are_each_timed_and_outlive_it(server, tmp_path, monkeypatch):
    monkeypatch.setattr("vitbench.launch.seats.shared_process", lambda job: "a GPU's context")
    jobs = jobs_for(("Logs", {"file": str(log := tmp_path / "a")}), ("FailsLater", {"calls": 1000}))
    with WorkerSeats(server, jobs) as seats:
        children = len(psutil.Process().children(recursive=True))
        assert seats.begin(["a", "b"]) == {}
        assert len(psutil.Process().children(recursive=True)) <= children + 1
        before = len(pids(log))
        seats.take("b", 0, 5)
        assert len(pids(log)) == before
        with pytest.raises(Failure, match="worn out"):
            seats.take("b", 0, 1000)
        seats.take("a", 0, 5)
    assert len(set(pids(log))) == 2
