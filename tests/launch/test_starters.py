"""The fork server and the spawner keep the same promises. Their processes here import no torch."""

import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from faulty_runs import is_gone, wait_until
from helpers import HERE, only_on_linux

from vitbench.host import resources, systems
from vitbench.host.processes import CannotStart
from vitbench.launch.spawning import Spawner

FORKS = only_on_linux("only Linux forks")
each_kind = pytest.mark.parametrize("kind", [pytest.param("fork", marks=FORKS), "spawn"])

PARENT = """
import os, sys, time
from vitbench.host import systems
from vitbench.launch.spawning import Spawner
make = systems.this.fork_server if sys.argv[1] == "fork" else Spawner
starter = make("light_worker", [], dict(os.environ))
child = starter.start()
child.channel.send("begin")
pids = child.channel.recv()
child.tree.freeze(sys.argv[2] == "frozen")
print(*pids, flush=True)
time.sleep(600)
"""


def environment(*folders):
    path = [*map(str, folders), str(HERE), os.environ.get("PYTHONPATH", "")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))}


def starter_of(kind, preload=(), *folders):
    make = systems.this.fork_server if kind == "fork" else Spawner
    return make("light_worker", preload, environment(*folders))


def is_counting(channel):
    time.sleep(0.2)
    while channel.poll():
        channel.recv()
    return channel.poll(0.3)


@each_kind
def test_a_process_is_frozen_thawed_and_ended_with_what_it_started(kind):
    with closing(starter_of(kind)) as starter:
        tree, channel = starter.start()
        channel.send("begin")
        pids = channel.recv()
        for _ in range(2):  # one thaw undoes any number
            tree.freeze(True)
        assert not is_counting(channel) and tree.is_alive()
        tree.freeze(False)
        assert channel.poll(60)
        assert tree.end() not in (0, None)
        wait_until(lambda: all(map(is_gone, pids)))


@each_kind
def test_what_a_dead_process_started_is_ended_too(kind):
    with closing(starter_of(kind)) as starter:
        tree, channel = starter.start()
        channel.send("begin")
        own, orphan = channel.recv()
        psutil.Process(own).kill()
        wait_until(lambda: not tree.is_alive())
        assert not is_gone(orphan)
        tree.end()
        wait_until(lambda: is_gone(orphan))


@each_kind
@pytest.mark.parametrize("state", ["running", "frozen"])
def test_nothing_outlives_a_parent_that_is_killed(kind, state):
    command = [sys.executable, "-c", PARENT, kind, state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as parent:
        pids = set(map(int, parent.stdout.readline().split()))
        family = {child.pid for child in psutil.Process(parent.pid).children(recursive=True)}
        parent.kill()
    assert len(pids) == 2 and pids <= family
    wait_until(lambda: all(map(is_gone, family)))


def test_spares_start_early_stand_still_while_held_and_are_ended(monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "cores", lambda: 3)
    (tmp_path / "slow_import.py").write_text(
        "import os, time\n"
        "while 'TICKS' in os.environ:\n"
        "    with open(os.environ['TICKS'], 'a') as file: file.write('.')\n"
        "    time.sleep(0.01)\n"
    )
    children, spawn, log = [], systems.this.spawn, tmp_path / "ticks"

    def noting(module, preload, environment):
        """The first gets through its imports. The spare ticks until it is ended."""
        ticking = {"TICKS": str(log)} if children else {}
        children.append(spawn(module, preload, environment | ticking))
        return children[-1]

    def ticks():
        time.sleep(0.2)
        return log.stat().st_size

    monkeypatch.setattr(systems.this, "spawn", noting)
    with closing(starter_of("spawn", ["slow_import"], tmp_path)) as starter:
        starter.start().tree.end()
        wait_until(log.exists)
        starter.hold(True)
        held = ticks()
        assert ticks() == held
        starter.hold(False)
        wait_until(lambda: ticks() > held)
    assert [child.tree.is_alive() for child in children] == [False, False]
    with pytest.raises(CannotStart, match="has ended"):
        starter.start()


def test_a_process_that_dies_on_import_is_a_message(tmp_path):
    (tmp_path / "fatal.py").write_text("import os; os._exit(3)")
    starter = starter_of("spawn", ["fatal"], tmp_path)
    with closing(starter), pytest.raises(CannotStart, match="ended while it imported"):
        starter.start()


@FORKS
@pytest.mark.parametrize(
    ("code", "refusal"),
    [
        ("import numpy; numpy.ones((500, 500)) @ numpy.ones((500, 500))", None),
        ("import threading, time; threading.Timer(600, time.time).start()", "threads"),
        (
            "import sys, types\n"
            "sys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)",
            "CUDA",
        ),
    ],
    ids=["a pool that survives a fork", "a thread", "CUDA"],
)
def test_the_fork_server_refuses_where_a_fork_is_unsafe(tmp_path, code, refusal):
    (tmp_path / "library.py").write_text(code)
    with closing(starter_of("fork", ["library"], tmp_path)) as starter:
        if refusal:
            with pytest.raises(CannotStart, match=f"has started {refusal}"):
                starter.start()
        else:
            assert starter.start().tree.is_alive()
