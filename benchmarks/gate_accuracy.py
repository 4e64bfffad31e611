"""How often `vitbench check` is right, idle and beside a bursty CPU hog, against pytest-benchmark.

    python benchmarks/gate_accuracy.py [--log trials.jsonl] [--trials N]

It takes about an hour. Each trial is appended to the log, so it can be run in several sittings.
The trials share one fork server, to save importing torch each time; every worker is still fresh.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from vitbench.gate import checkout, checks
from vitbench.launch import sweeps
from vitbench.suite import loading

RUNS = {0.0: 50, 0.10: 50, 0.05: 20}
# The slowdown is a wait for a share of the call's own time, so it is exact and changes no count.
MODEL = """
import time
from torch import nn

class Net(nn.Sequential):
    def forward(self, images):
        start = time.perf_counter()
        logits = super().forward(images)
        end = start + (time.perf_counter() - start) * (1 + {slowdown})
        while time.perf_counter() < end:
            pass
        return logits

def build():
    layers = [nn.Conv2d(3, 64, 8, 8)]
    for _ in range(12):
        layers += [nn.Conv2d(64, 64, 3, padding=1), nn.GELU()]
    return Net(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))
"""
TEST = """
import torch
from net import build

@torch.no_grad()
def test_speed(benchmark):
    model, images = build().eval(), torch.randn(1, 3, 224, 224)
    benchmark(model, images)
"""


def hog() -> None:
    """One core, busy for 0.05 to 1 s, then idle for as long, at random."""
    while True:
        end = time.monotonic() + random.uniform(0.05, 1)
        while time.monotonic() < end:
            pass
        time.sleep(random.uniform(0.05, 1))


@contextmanager
def load(on: bool) -> Iterator[None]:
    process = multiprocessing.Process(target=hog, daemon=True)
    if on:
        process.start()
    try:
        yield
    finally:
        if on:
            process.kill()


def trial(sweep: sweeps.Sweep, root: Path, slowdown: float) -> dict[str, Any]:
    def pytest_fails(change: float, *flags: str) -> bool:
        (root / "net.py").write_text(MODEL.format(slowdown=change))
        command = [sys.executable, "-m", "pytest", "-q", "test_speed.py", *flags]
        return subprocess.run(command, cwd=root, capture_output=True, check=False).returncode != 0

    if pytest_fails(0.0, "--benchmark-autosave"):
        raise RuntimeError("pytest-benchmark could not save its baseline")
    theirs = pytest_fails(slowdown, "--benchmark-compare", "--benchmark-compare-fail=median:5%")
    start, commit = time.monotonic(), checkout.commit_of(root, "HEAD")
    (outcome,) = checks.against_commit(
        sweep, root / "suite.yaml", root, commit, lambda *_: None
    ).outcomes
    timing = outcome.changes[-1]
    return {
        "verdict": outcome.verdict,
        "seconds": time.monotonic() - start,
        "model_ms": timing.before,
        "ratio": timing.ratio,
        "detail": timing.detail,
        "pytest_benchmark_failed": theirs,
    }


@contextmanager
def repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        root = Path(scratch).resolve()
        (root / "net.py").write_text(MODEL.format(slowdown=0.0))
        (root / "test_speed.py").write_text(TEST)
        (root / "suite.yaml").write_text("models: [net.py:build]\ndevice: cpu\n")
        author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
            subprocess.run(["git", *command], check=True)
        yield root


def whole_command_seconds() -> list[float]:
    seconds = []
    with repository():
        for _ in range(5):
            start = time.monotonic()
            command = [sys.executable, "-m", "vitbench", "check", "suite.yaml", "--against", "HEAD"]
            subprocess.run(command, capture_output=True, check=False)
            seconds.append(time.monotonic() - start)
    return seconds


def summarise(trials: list[dict[str, Any]]) -> None:
    verdicts = ("regressed", "inconclusive", "unchanged", "improved")
    print(
        f"| Machine | Slowdown | Runs | {' | '.join(verdicts)} | Median s | pytest-benchmark fails |"
    )
    print("|---" * 9 + "|")
    for loaded in (False, True):
        for slowdown in RUNS:
            if rows := [t for t in trials if (t["loaded"], t["slowdown"]) == (loaded, slowdown)]:
                counts = Counter(row["verdict"] for row in rows)
                cells = ["loaded" if loaded else "idle", f"{slowdown:.0%}", len(rows)]
                cells += [counts[verdict] for verdict in verdicts]
                cells += [f"{statistics.median(row['seconds'] for row in rows):.1f}"]
                cells += [sum(row["pytest_benchmark_failed"] for row in rows)]
                print(f"| {' | '.join(map(str, cells))} |")
    print(f"The model took {statistics.median(t['model_ms'] for t in trials):.1f} ms a call.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, default=Path("results/gate-trials.jsonl"))
    parser.add_argument("--trials", type=int, help="stop after this many more")
    parser.add_argument("--whole-command", action="store_true", help="time the command itself")
    options = parser.parse_args()
    if options.whole_command:
        print(
            "Seconds:", ", ".join(f"{seconds:.1f}" for seconds in sorted(whole_command_seconds()))
        )
        return
    log = options.log.resolve()
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    trials = [json.loads(line) for line in log.read_text().splitlines()]
    # Interleaved, so that the machine's moods fall on every kind of trial alike.
    done = Counter((each["loaded"], each["slowdown"]) for each in trials)
    schedule = sorted(
        (number / runs, loaded, slowdown)
        for loaded in (False, True)
        for slowdown, runs in RUNS.items()
        for number in range(done[loaded, slowdown], runs)
    )
    if todo := schedule[: options.trials]:
        with repository() as root, sweeps.opened(loading.load(root / "suite.yaml")) as sweep:
            for _, loaded, slowdown in todo:
                with load(loaded):
                    trials.append(
                        {"loaded": loaded, "slowdown": slowdown, **trial(sweep, root, slowdown)}
                    )
                with log.open("a") as file:
                    file.write(json.dumps(trials[-1]) + "\n")
    summarise(trials)


if __name__ == "__main__":
    main()
