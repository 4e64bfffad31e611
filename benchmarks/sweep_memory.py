"""The peak memory and the time of whole runs, with all their processes.

    python benchmarks/sweep_memory.py            # 32 small cases, and then ten times as many
    python benchmarks/sweep_memory.py SUITE [ARGUMENTS OF `vitbench run`...]

Shared pages count once: the figure is the sum of proportional set sizes, read twice a second.
Reading it takes a little CPU, so a run that is to be kept is better made without this script.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

assert sys.platform == "linux", "Only Linux shares out memory among processes."

FEW_CASES = 32  # as many as are ever ready at once


def family_bytes(parent: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def peak_of_run(*arguments: str) -> int:
    start, peak = time.monotonic(), 0
    command = [sys.executable, "-P", "-m", "vitbench", "run", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        parent = psutil.Process(run.pid)
        while run.poll() is None:
            peak = max(peak, family_bytes(parent))
            time.sleep(0.5)
    if run.returncode:
        raise SystemExit(f"The run exited with {run.returncode}.")
    print(f"{Path(arguments[0]).stem}: {peak / 1e9:.2f} GB, {time.monotonic() - start:.0f} s")
    return peak


def peak_of_copies(count: int, folder: Path) -> int:
    model = {"name": "deit_tiny", "args": {"depth": 2}}
    suite = {
        "models": [model | {"label": f"copy {number}"} for number in range(count)],
        "resolutions": 32,
        "device": "cpu",
        "timing": {"seconds": 0.02},
    }
    file = folder / f"{count} cases.yaml"
    file.write_text(json.dumps(suite))
    return peak_of_run(str(file), "--out", str(folder / str(count)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) > 1:
            peak_of_run(sys.argv[1], "--out", scratch, *sys.argv[2:])
        else:
            few, many = (peak_of_copies(n, Path(scratch)) for n in (FEW_CASES, 10 * FEW_CASES))
            print(f"Ten times the cases take {many / few:.2f}× the memory.")
