"""A module for a starter that needs no torch. It starts a child, says both ids, and counts for ever."""

import importlib
import os
import subprocess
import sys
import time

from vitbench.host import systems


def prepare(preload):
    for module in preload:
        importlib.import_module(module)


def work(channel):
    channel.recv()
    child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
    channel.send((os.getpid(), child.pid))
    while True:
        channel.send(time.perf_counter())
        time.sleep(0.01)


if __name__ == "__main__":
    channel = systems.this.inherited_channel(sys.argv[1])
    prepare(sys.argv[2:])
    channel.send(None)
    work(channel)
