"""Suites whose models fail on purpose, and ways to watch their processes."""

import time

import psutil
import yaml
from helpers import NETS

TINY = {"name": f"{NETS}:tiny", "label": "tiny"}


def faulty(fault, **args):
    return {"name": f"{NETS}:Faulty", "args": {"fault": fault, **args}, "label": fault}


def write_suite(folder, **keys):
    defaults = {"resolutions": 8, "device": "cpu", "timing": {"seconds": 0.02}}
    (folder / "suite.yaml").write_text(yaml.safe_dump(defaults | keys))
    return folder / "suite.yaml"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
