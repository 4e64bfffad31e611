"""How often `vitbench check` is right, idle and beside a bursty CPU hog, against pytest-benchmark.

    python benchmarks/gate_accuracy.py [--plan defaults|fine] [--minutes M] [--no-pytest-benchmark]

`defaults` takes about an hour. `fine` asks for 1.5% within 60 s, on an idle machine. Each trial is
appended to the log, so a plan can be run in several sittings; `--trials 0` prints the table alone.
The trials share one fork server, to save importing torch each time; every worker is still fresh.
"""

from __future__ import annotations

import argparse
import json
import math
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
from typing import Any, NamedTuple

from vitbench.gate import checkout, checks
from vitbench.launch import sweeps
from vitbench.suite import loading


class Plan(NamedTuple):
    #: The suite's `check` section.
    check: str
    #: How many trials, by (loaded, slowdown).
    runs: dict[tuple[bool, float], int]


_THEIRS = "pytest_benchmark_failed"
_AT_THE_DEFAULTS = {0.0: 50, 0.10: 50, 0.05: 20}
PLANS = {
    "defaults": Plan(
        "{}", {(on, s): n for on in (False, True) for s, n in _AT_THE_DEFAULTS.items()}
    ),
    "fine": Plan("{latency: 1.5%, seconds: 60}", {(False, 0.0): 30, (False, 0.03): 30}),
}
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


def pytest_benchmark_fails(root: Path, slowdown: float) -> bool:
    def fails(change: float, *flags: str) -> bool:
        (root / "net.py").write_text(MODEL.format(slowdown=change))
        command = [sys.executable, "-B", "-m", "pytest", "-q", "test_speed.py", *flags]
        return subprocess.run(command, cwd=root, capture_output=True, check=False).returncode != 0

    if fails(0.0, "--benchmark-autosave"):
        raise RuntimeError("pytest-benchmark could not save its baseline")
    return fails(slowdown, "--benchmark-compare", "--benchmark-compare-fail=median:5%")


def trial(sweep: sweeps.Sweep, root: Path, slowdown: float) -> dict[str, Any]:
    (root / "net.py").write_text(MODEL.format(slowdown=slowdown))
    start, commit = time.monotonic(), checkout.commit_of(root, "HEAD")
    result = checks.against_commit(sweep, root / "suite.yaml", root, commit, lambda *_: None)
    changes = {change.metric: change for change in result.outcomes[0].changes}
    if "latency" not in changes:
        raise RuntimeError(f"Nothing was timed: {changes}")
    return {
        "verdict": result.verdict,
        "seconds": time.monotonic() - start,
        "model_ms": changes["latency"].before,
        "ratio": changes["latency"].ratio,
        "throughput_ratio": changes["throughput"].ratio,
        "detail": changes["latency"].detail,
    }


def git(root: Path, *args: str) -> str:
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", "-C", root, *author, *args], text=True).strip()


@contextmanager
def repository(plan: Plan) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        root = Path(scratch).resolve()
        (root / "net.py").write_text(MODEL.format(slowdown=0.0))
        (root / "test_speed.py").write_text(TEST)
        (root / "suite.yaml").write_text(
            f"models: net.py:build\ndevice: cpu\ncheck: {plan.check}\n"
        )
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            git(root, *command)
        yield root


def whole_command_seconds(plan: Plan) -> list[float]:
    seconds = []
    with repository(plan):
        for _ in range(5):
            start = time.monotonic()
            command = [sys.executable, "-m", "vitbench", "check", "suite.yaml", "--against", "HEAD"]
            subprocess.run(command, capture_output=True, check=False)
            seconds.append(time.monotonic() - start)
    return seconds


def summarise(plan: Plan, trials: list[dict[str, Any]]) -> None:
    verdicts = ("regressed", "inconclusive", "unchanged", "improved")
    print(
        f"| Machine | Slowdown | Runs | {' | '.join(verdicts)} | Median s | pytest-benchmark fails |"
    )
    print("|---" * 9 + "|")
    for loaded, slowdown in plan.runs:
        if rows := [t for t in trials if (t["loaded"], t["slowdown"]) == (loaded, slowdown)]:
            counts = Counter(row["verdict"] for row in rows)
            theirs = [row[_THEIRS] for row in rows if _THEIRS in row]
            cells = ["loaded" if loaded else "idle", f"{slowdown:.0%}", len(rows)]
            cells += [counts[verdict] for verdict in verdicts]
            cells += [f"{statistics.median(row['seconds'] for row in rows):.1f}"]
            cells += [f"{sum(theirs)} of {len(theirs)}" if theirs else "not run"]
            print(f"| {' | '.join(map(str, cells))} |")
    if trials:
        print(f"The model took {statistics.median(t['model_ms'] for t in trials):.1f} ms a call.")


def schedule(plan: Plan, trials: list[dict[str, Any]]) -> list[tuple[bool, float]]:
    """Interleaved, so that the machine's moods fall on every kind of trial alike."""
    done = Counter((each["loaded"], each["slowdown"]) for each in trials)
    todo = ((n / runs, kind) for kind, runs in plan.runs.items() for n in range(done[kind], runs))
    return [kind for _, kind in sorted(todo)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", choices=PLANS, default="defaults")
    parser.add_argument("--log", type=Path, help="by default, results/gate-trials-PLAN.jsonl")
    parser.add_argument("--trials", type=int, help="stop after this many more")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no trial after this")
    parser.add_argument(
        "--no-pytest-benchmark", action="store_true", help="leave that comparison out"
    )
    parser.add_argument("--whole-command", action="store_true", help="time the command itself")
    options = parser.parse_args()
    plan, deadline = PLANS[options.plan], time.monotonic() + 60 * options.minutes
    if options.whole_command:
        print("Seconds:", ", ".join(f"{s:.1f}" for s in sorted(whole_command_seconds(plan))))
        return
    log = (options.log or Path(f"results/gate-trials-{options.plan}.jsonl")).resolve()
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    logged = map(json.loads, log.read_text().splitlines())
    trials = [each for each in logged if each.get("plan", "defaults") == options.plan]
    if todo := schedule(plan, trials)[: options.trials]:
        with repository(plan) as root, sweeps.opened(loading.load(root / "suite.yaml")) as sweep:
            for loaded, slowdown in todo:
                if time.monotonic() >= deadline:
                    break
                found = {"plan": options.plan, "loaded": loaded, "slowdown": slowdown}
                with load(loaded):
                    if not options.no_pytest_benchmark:
                        found[_THEIRS] = pytest_benchmark_fails(root, slowdown)
                    trials.append(found | trial(sweep, root, slowdown))
                with log.open("a") as file:
                    file.write(json.dumps(trials[-1]) + "\n")
    summarise(plan, trials)


if __name__ == "__main__":
    main()
