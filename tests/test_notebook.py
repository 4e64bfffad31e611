"""In a real Jupyter kernel."""

import time

import psutil
import pytest
from helpers import ROOT

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
pytestmark = pytest.mark.slow


def test_the_example_runs_and_a_cell_may_be_run_again(tmp_path):
    notebook = nbformat.read(ROOT / "examples/new_block.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(notebook.cells[-1].source))
    notebook.cells.append(nbformat.v4.new_code_cell("assert set(rows.status) == {'ok'}"))
    nbclient.execute(notebook, cwd=str(tmp_path))
    nbformat.write(notebook, tmp_path / "ran.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in data for data in shown) == 4
    bars = [data["text/html"] for data in shown if "<progress" in data.get("text/html", "")]
    assert len(bars) == 3 and 'value="9" max="9"' in bars[0]
    assert sum("holds: k-squared" in output.get("text", "") for output in outputs) == 2


def test_interrupting_the_kernel_leaves_no_worker(tmp_path):
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(cwd=str(tmp_path))
    cell = """
import pathlib, time, torch, vitbench
class Stuck(torch.nn.Module):
    def forward(self, x):
        if not x.is_meta:
            pathlib.Path("running").touch()
            time.sleep(600)
        return x
vitbench.bench(Stuck(), metrics="latency")
"""
    try:
        client.execute(cell)
        deadline = time.monotonic() + 180
        while not (tmp_path / "running").exists() and time.monotonic() < deadline:
            time.sleep(0.2)
        workers = psutil.Process(manager.provisioner.pid).children(recursive=True)
        assert workers
        manager.interrupt_kernel()
        assert client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
        _, alive = psutil.wait_procs(workers, timeout=5)
        assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
        assert manager.is_alive()
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
