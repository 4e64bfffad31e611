"""How often `vitbench check` is right, on an idle machine and on a loaded one.

    python benchmarks/gate_accuracy.py [--plan defaults|fine|busy] [--minutes M]

`defaults` runs idle and beside a process that takes a core in bursts. `fine` asks for 1.5% within
60 s, idle. `busy` keeps every core busy. `--pytest-benchmark` tries that tool
too. Each trial is appended to the log, so a plan can be run in
several sittings; `--trials 0` prints the table alone. The trials share one fork server, to save
importing torch each time; every worker is still fresh.
"""

from __future__ import annotations

import argparse
import json
import math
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

from loads import load

from vitbench.check import checkout, checks
from vitbench.launch import sweeps
from vitbench.suite import loading


class Plan(NamedTuple):
    #: The suite's `check` section.
    check: str
    #: How many trials, by (load, slowdown).
    runs: dict[tuple[str, float], int]


_THEIRS = "pytest_benchmark_failed"
_AT_THE_DEFAULTS = {0.0: 50, 0.10: 50, 0.05: 20}
PLANS = {
    "defaults": Plan(
        "{}", {(on, s): n for on in ("idle", "bursts") for s, n in _AT_THE_DEFAULTS.items()}
    ),
    "fine": Plan("{latency: 1.5%, seconds: 60}", {("idle", 0.0): 30, ("idle", 0.03): 30}),
    "busy": Plan("{}", {("busy", 0.0): 20, ("busy", 0.10): 10}),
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
    verdicts = ("regressed", "probably regressed", "inconclusive", "unchanged", "improved")
    header = ["Machine", "Slowdown", "Runs", *verdicts, "Median s", "Most s"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for kind, slowdown in plan.runs:
        if alike := [t for t in trials if (t["load"], t["slowdown"]) == (kind, slowdown)]:
            counts, seconds = Counter(t["verdict"] for t in alike), [t["seconds"] for t in alike]
            cells = [kind, f"{slowdown:.0%}", len(alike), *(counts[v] for v in verdicts)]
            cells += [f"{statistics.median(seconds):.0f}", f"{max(seconds):.0f}"]
            print(f"| {' | '.join(map(str, cells))} |")
    if trials:
        print(f"The model took {statistics.median(t['model_ms'] for t in trials):.1f} ms a call.")
    for slowdown in sorted({t["slowdown"] for t in trials if _THEIRS in t}):
        theirs = [t[_THEIRS] for t in trials if _THEIRS in t and t["slowdown"] == slowdown]
        print(f"At {slowdown:.0%}, pytest-benchmark failed {sum(theirs)} of {len(theirs)} runs.")


def schedule(plan: Plan, trials: list[dict[str, Any]]) -> list[tuple[str, float]]:
    """Interleave the trials to come, so that the machine's moods fall on every kind alike."""
    done = Counter((logged["load"], logged["slowdown"]) for logged in trials)
    todo = ((n / runs, kind) for kind, runs in plan.runs.items() for n in range(done[kind], runs))
    return [kind for _, kind in sorted(todo)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", choices=PLANS, default="defaults")
    parser.add_argument("--log", type=Path, help="by default, results/gate-trials-PLAN.jsonl")
    parser.add_argument("--trials", type=int, help="stop after this many more")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no trial after this")
    parser.add_argument("--pytest-benchmark", action="store_true", help="compare with that too")
    parser.add_argument("--whole-command", action="store_true", help="time the command itself")
    options = parser.parse_args()
    plan, deadline = PLANS[options.plan], time.monotonic() + 60 * options.minutes
    if options.whole_command:
        print("Seconds:", ", ".join(f"{s:.1f}" for s in sorted(whole_command_seconds(plan))))
        return
    log = (options.log or Path(f"results/gate-trials-{options.plan}.jsonl")).resolve()
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    trials = list(map(json.loads, log.read_text().splitlines()))
    with repository(plan) as root, sweeps.opened(loading.load(root / "suite.yaml")) as sweep:
        for kind, slowdown in schedule(plan, trials)[: options.trials]:
            if time.monotonic() >= deadline:
                break
            result = {"load": kind, "slowdown": slowdown}
            with load(kind):
                if options.pytest_benchmark:
                    with repository(plan) as theirs:
                        result[_THEIRS] = pytest_benchmark_fails(theirs, slowdown)
                trials.append(result | trial(sweep, root, slowdown))
            with log.open("a") as file:
                file.write(json.dumps(trials[-1]) + "\n")
    summarise(plan, trials)


if __name__ == "__main__":
    main()
