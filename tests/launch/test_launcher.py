"""Real workers that are spawned, and a caller that is not a terminal's main thread."""

import _thread
import io
import os
import signal
import sys
import threading

import psutil
import pytest
from faulty_runs import faulty, is_gone, wait_until
from helpers import HERE, jobs_of, suite_of

from vitbench import InputError
from vitbench.launch import jobs, local, workers
from vitbench.launch.spawning import Spawner
from vitbench.launch.workers import Launcher


@pytest.fixture
def started(monkeypatch):
    """Each process that a spawner hands out."""
    found, start = [], Spawner.start
    monkeypatch.setattr(Spawner, "start", lambda self: found.append(start(self)) or found[-1])
    return found


def test_after_an_import_that_starts_a_thread_workers_are_spawned(tmp_path, monkeypatch, started):
    (tmp_path / "library.py").write_text(
        "import threading\nthread = threading.Timer(600, print)\nthread.start()\n"
    )
    (tmp_path / "net.py").write_text(
        "import sys, torch\n"
        "def build():\n"
        "    assert sys.modules['library'].thread.is_alive()\n"
        "    return torch.nn.Conv2d(3, 2, 1)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    models = ["mixer_s32", "deit_tiny", f"{tmp_path / 'net.py'}:build"]
    with Launcher(["library"]) as launcher:
        records = [
            jobs.run(job, launcher)
            for job in jobs_of(suite_of(models=models, resolutions=32, metrics="macs"))
        ]
    assert [(each.status, each.reason) for each in records] == [("ok", None)] * 3
    assert len(started) == 2  # built-in models are counted in one process, and the user's apart
    assert not any(child.tree.is_alive() for child in started)


@pytest.mark.parametrize("choice", ["", pytest.param("spawn", marks=pytest.mark.slow)])
def test_interrupting_a_kernel_leaves_no_worker(tmp_path, monkeypatch, request, choice):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    monkeypatch.setenv(workers.CHOICE, choice)
    for name in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.StringIO())
    marker, family = tmp_path / "marker", []
    before = set(psutil.Process().children(recursive=True))

    def interrupt():
        wait_until(marker.exists)
        family.extend(set(psutil.Process().children(recursive=True)) - before)
        _thread.interrupt_main()

    todo = jobs_of(suite_of(models=[faulty("hangs_once", marker=str(marker))], resolutions=8))
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt), Launcher() as launcher:
        list(local.execute(todo, lambda job: jobs.run(job, launcher)))
    assert set(map(int, marker.read_text().split())) <= {each.pid for each in family}
    wait_until(lambda: all(is_gone(each.pid) for each in family))


def test_a_worker_that_cannot_import_says_why(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise OSError('c10.dll is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (job,) = jobs_of(suite_of(models=f"{HERE / 'nets.py'}:tiny", resolutions=8))
    with Launcher() as launcher:
        assert "OSError: c10.dll is missing" in jobs.run(job, launcher).reason


def test_a_misspelt_choice_is_refused(monkeypatch):
    monkeypatch.setenv(workers.CHOICE, "span")
    with pytest.raises(InputError, match="Set it to `spawn`"):
        Launcher()
