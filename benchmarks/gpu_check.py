"""Gets the most from a short loan of a GPU, and leaves one archive. It installs nothing.

    python benchmarks/gpu_check.py [--out DIR] [--device cuda] [--minutes 8.5]

Steps run from the most valuable down. Each has its share of the time that is left, and one that
fails or runs out does not stop the rest. A run that was cut short keeps its finished cases.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
_GRACE_SECONDS = 3


class Step(NamedTuple):
    name: str
    #: Its share of the time, against the later steps'.
    weight: float
    #: What Python is given.
    arguments: Sequence[str]


class Outcome(NamedTuple):
    name: str
    result: str
    seconds: float


def steps(device: str, folder: Path) -> list[Step]:
    def suite(name: str, weight: float) -> list[Step]:
        out = str(folder / name)
        run = ["-m", "vitbench", "run", name, "--device", device, "--out", out]
        return [
            Step(name, weight, run),
            Step(f"{name}-report", 0.25, ["-m", "vitbench", "report", out]),
        ]

    tests = [
        "-m",
        "pytest",
        "-q",
        "-m",
        "gpu",
        "tests/harness/test_gpu.py",
        "tests/harness/test_private.py",
    ]
    timm = [
        "--device",
        device,
        "--batch",
        "64",
        "--seconds",
        "3",
        "vit_small_patch16@224",
        "swin_tiny@224",
    ]
    return [
        Step("doctor", 0.3, ["-m", "vitbench", "doctor"]),
        Step("tests", 2, tests),
        *suite("complexity", 2.2),
        *suite("gpu", 2),
        Step("timer-and-memory", 0.5, ["benchmarks/timer_agreement.py", device]),
        Step("versus-timm", 0.6, ["benchmarks/versus_timm.py", *timm]),
    ]


def take(step: Step, seconds: float, log: Path) -> Outcome:
    start = time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, *step.arguments],
            cwd=ROOT,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        code = process.wait(max(seconds - _GRACE_SECONDS, seconds / 2))
        result = f"failed with exit code {code}" if code else "passed"
    except subprocess.TimeoutExpired:
        result = "ran out of time"
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(_GRACE_SECONDS, seconds / 2))
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return Outcome(step.name, result, time.monotonic() - start)


def check(todo: Sequence[Step], folder: Path, seconds: float) -> list[Outcome]:
    """The page and the archive are made again after each step, in case the loan ends first."""
    (folder / "logs").mkdir(parents=True)
    outcomes, deadline = [], time.monotonic() + seconds
    for number, step in enumerate(todo):
        share = step.weight / sum(later.weight for later in todo[number:])
        outcomes.append(
            take(
                step, share * max(deadline - time.monotonic(), 0), folder / f"logs/{step.name}.txt"
            )
        )
        print(f"{step.name}: {outcomes[-1].result}", flush=True)
        lines = ["# GPU check", "", "| Step | Result | Seconds |", "|---|---|---:|"]
        lines += [
            f"| [{o.name}](logs/{o.name}.txt) | {o.result} | {o.seconds:.0f} |" for o in outcomes
        ]
        lines += [
            f"\n[The {page.parent.name} run]({page.relative_to(folder)})"
            for page in sorted(folder.glob("*/report.md"))
        ]
        (folder / "README.md").write_text("\n".join(lines) + "\n")
        shutil.make_archive(str(folder), "gztar", folder.parent, folder.name)
    return outcomes


def main() -> bool:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=ROOT / "results")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=8.5)
    given = parser.parse_args()
    folder = given.out.resolve() / time.strftime("gpu-check-%Y%m%d-%H%M%S")
    outcomes = check(steps(given.device, folder), folder, 60 * given.minutes)
    print(f"Everything is in {folder}.tar.gz")
    return all(outcome.result == "passed" for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(not main())
