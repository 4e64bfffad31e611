import os
import sys

import pytest

from vitbench.host import systems
from vitbench.host.processes import CannotStart

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

TOLD_TO_END_WHILE_FORKING = """
import os, signal, time
forks = []
def hook():
    forks.append(None)
    if len(forks) == 2:  # the first is the server's own trial
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.01)
def prepare(preload):
    os.register_at_fork(after_in_parent=hook)
def work(channel):
    time.sleep(60)
"""


def test_a_server_that_is_told_to_end_in_the_middle_of_a_fork_ends(tmp_path):
    (tmp_path / "told.py").write_text(TOLD_TO_END_WHILE_FORKING)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    server = systems.this.fork_server("told", [], os.environ | {"PYTHONPATH": path})
    try:
        with pytest.raises(CannotStart):
            server.start()
    finally:
        server.close()
