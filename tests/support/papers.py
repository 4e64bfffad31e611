"""Made-up runs for the tests of tables, figures and pages."""

import shutil
import subprocess

import pytest
from helpers import made_up, stored_run
from typer.testing import CliRunner

from vitbench.cli import app

#: Each model's GMACs, milliseconds at 224 px, top-1 and group.
MODELS = {
    "Net-T": (0.6, 10.0, 74.6, "Ours"),
    "Base-S": (1.8, 10.05, 71.5, "Base"),
    "Net-S": (1.8, 20.0, 79.3, "Ours"),
    "Base-L": (4.1, 60.0, 80.4, "Base"),
    "Net-B": (3.4, 40.0, 81.25, "Ours"),
}


def needs(*programs):
    absent = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(absent), reason=f"not installed: {', '.join(absent)}")


def costed(case, **fields):
    gmacs, milliseconds, *_ = MODELS[case.label]
    scale = case.pixels / 224**2
    return made_up(case, macs=int(gmacs * scale * 1e9), ms=milliseconds * scale, **fields)


def paper_run(folder, make=costed, scored=True, **keys):
    models = [
        {"name": f"timm:{label.lower()}", "label": label}
        | ({"scores": {"top1": top1}, "group": group} if scored else {})
        for label, (_, _, top1, group) in MODELS.items()
    ]
    return stored_run(folder, make, models=models, **keys)


def output_of(*arguments):
    """Of a command, run in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def text_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout
