"""Our own table of timm's figures."""

import subprocess
import sys

from helpers import ROOT
from timm_results import timms_scores, timms_table

from vitbench.results.published import timm_figures


def test_it_holds_what_timm_published():
    assert timm_figures.speeds("rtx4090")["resnet50", 224] == (4302.84, 1024, 25.56)
    assert timm_figures.top1()["resnet50", 224]["a1_in1k"] == 80.382


def test_the_script_rebuilds_it_from_a_checkout(tmp_path):
    (results := tmp_path / "results").mkdir()
    for name, gpu in timm_figures.GPUS.items():
        (results / gpu.source).write_text(timms_table(name))
    (results / timm_figures.TOP1_SOURCE).write_text(timms_scores())
    script = ROOT / "benchmarks/timm_figures.py"
    subprocess.run([sys.executable, script, tmp_path, "--out", tmp_path / "out.csv"], check=True)
    assert (tmp_path / "out.csv").read_text() == timm_figures.FILE.read_text()
