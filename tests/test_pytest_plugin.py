"""The fixture `model_benchmark`, in a pytest of its own."""

import json
import os
import subprocess
import sys

from helpers import NETS


def run_pytest(folder, source, *flags):
    (folder / "test_model.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", *flags]
    environment = {key: value for key, value in os.environ.items() if "XDIST" not in key}
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, env=environment
    ).stdout


def test_the_plugin_saves_figures_and_asserts_budgets(tmp_path):
    source = f"""
def test_within(model_benchmark):
    model_benchmark("{NETS}:tiny", 8, max_macs=800, max_memory="1MB", max_latency_ms=1e4)

def test_over(model_benchmark):
    import torch
    model_benchmark(torch.nn.Conv2d(3, 4, 1), 8, max_params=15)
"""
    out = run_pytest(tmp_path, source, "--benchmark-json=saved.json", "--benchmark-max-time=0.01")
    assert "1 failed, 1 passed" in out and "params is 16, over the budget of 15" in out
    saved = json.loads((tmp_path / "saved.json").read_text())["benchmarks"][0]["extra_info"]
    assert saved["macs"] == 800 and saved["peak_memory_bytes"] > 0


def test_the_plugin_imports_no_torch_when_unused(tmp_path):
    source = "import sys\ndef test_it():\n    assert 'vitbench.pytest_plugin' in sys.modules and 'torch' not in sys.modules\n"
    assert "1 passed" in run_pytest(tmp_path, source)
