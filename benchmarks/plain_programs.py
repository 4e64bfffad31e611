"""Whether a default row agrees with a user's own loop, for timm's models.

    python benchmarks/plain_programs.py [MODEL...] [--batch 1] [--processes 4]

Each plain program is a fresh Python that imports only torch and timm. They run their loops turn
about, so that the machine's drift falls on all alike. A model's figure is its time over the
geometric mean of the others', and the table gives how far ours is from the plain one.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import commands

from vitbench import store

MODELS = [
    *("resnet18", "resnet50", "mobilenetv3_large_100", "efficientnet_b0", "convnext_atto"),
    *("regnety_008", "deit_tiny_patch16_224", "swin_tiny_patch4_window7_224"),
]
PROGRAM = """
import statistics, sys, time
import timm, torch

model, images = timm.create_model(sys.argv[1]).eval(), torch.randn(int(sys.argv[2]), 3, 224, 224)
with torch.no_grad():
    for _ in sys.stdin:
        seconds = []
        for _ in range(8):
            start = time.perf_counter()
            model(images)
            seconds.append(time.perf_counter() - start)
        print(statistics.median(seconds[3:]), flush=True)
"""
_LOOPS = 6


def plain_seconds(models: Sequence[str], batch: int, processes: int) -> dict[str, float]:
    loops: dict[str, list[float]] = {model: [] for model in models}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for _ in range(processes):
        with ExitStack() as stack:
            programs = {
                model: stack.enter_context(
                    subprocess.Popen([sys.executable, "-c", PROGRAM, model, str(batch)], **pipes)
                )
                for model in models
            }
            for loop in range(1 + _LOOPS):
                for model in random.sample(models, len(models)):
                    program = programs[model]
                    assert program.stdin and program.stdout
                    print(file=program.stdin, flush=True)
                    seconds = float(program.stdout.readline())
                    if loop:  # during the first, others were still starting
                        loops[model].append(seconds)
    return {model: statistics.geometric_mean(own) for model, own in loops.items()}


def row_seconds(models: Sequence[str], batch: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-r", "224", "-b", str(batch), "--device", "cpu", "--out", folder]
        commands.vitbench("bench", *(f"timm:{model}" for model in models), *flags)
        records = store.read(Path(folder)).results.values()
    return {r.case.model.removeprefix("timm:"): r.figures["latency"].value / 1e3 for r in records}


def to_the_others(seconds: Mapping[str, float], model: str) -> float:
    return seconds[model] / statistics.geometric_mean(s for m, s in seconds.items() if m != model)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--processes", type=int, default=4, help="plain programs for each model")
    given = parser.parse_args()
    plain = plain_seconds(given.models, given.batch, given.processes)
    columns = {"Plain program": {model: f"{1e3 * own:.1f} ms" for model, own in plain.items()}}
    ours = row_seconds(given.models, given.batch)
    gaps = {m: to_the_others(ours, m) / to_the_others(plain, m) - 1 for m in given.models}
    columns["vitbench"] = {m: f"{1e3 * ours[m]:.1f} ms, {gap:+.0%}" for m, gap in gaps.items()}
    commands.show(columns)


if __name__ == "__main__":
    main()
