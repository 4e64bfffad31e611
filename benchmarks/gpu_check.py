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
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from PIL import Image

assert sys.platform != "win32", "Windows has no process groups."

ROOT = Path(__file__).resolve().parents[1]
_GRACE_SECONDS = 3


class Stage(NamedTuple):
    name: str
    #: Its share of the time, against the later steps'.
    weight: float
    #: What Python is given.
    arguments: Sequence[str]


class Outcome(NamedTuple):
    name: str
    result: str
    seconds: float


#: Whole, each suite would take the loan. Without turns, a run that is cut short keeps every case.
SHORTENED: dict[str, dict[str, Any]] = {
    "complexity": {
        "resolutions": [224, 448, 896, 1792],
        "timing": {"seconds": 0.3, "turns": False, "skip_over_seconds": 6},
    },
    "gpu": {"resolutions": 224, "timing": {"seconds": 0.3}, "claims": []},
}


def _suite_steps(name: str, weight: float, device: str, folder: Path) -> list[Stage]:
    keys = yaml.safe_load((ROOT / f"suites/{name}.yaml").read_bytes()) | SHORTENED[name]
    suite, out = folder / f"{name}.yaml", str(folder / name)
    suite.write_text(yaml.safe_dump(keys, sort_keys=False))
    return [
        Stage(
            name, weight, ["-m", "vitbench", "run", str(suite), "--device", device, "--out", out]
        ),
        Stage(f"{name}-report", 0.25, ["-m", "vitbench", "report", out]),
    ]


def _drawn_dataset(folder: Path) -> str:
    """Noise in ten classes. It tries the path of scoring, and its scores mean nothing."""
    pixels = np.random.default_rng(0).integers(256, size=(200, 64, 64, 3), dtype=np.uint8)
    for number, image in enumerate(pixels):
        (place := folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(place / f"{number}.png")
    return str(folder)


def _job_steps(device: str, folder: Path, dataset: str) -> list[Stage]:
    def stage(name: str, weight: float, command: str, *more: str) -> Stage:
        where = ["--device", device, "--out", str(folder / name)]
        return Stage(name, weight, ["-m", "vitbench", *command.split(), *more, *where])

    model, quick = "deit_tiny --arg num_classes=10", "--seconds 0.3"
    training = "--mode train -b 2 --metric memory,predicted_memory,latency"
    return [
        stage("accuracy", 0.6, f"bench {model} --precision fp32,fp16 {quick} --dataset", dataset),
        stage("heads", 0.6, f"bench swin_tiny deit_small --head upernet -r 512 {quick}"),
        stage(
            "checkpointing", 0.6, f"bench swin_tiny --head fpn --checkpointing {training} {quick}"
        ),
        stage("tune", 1.2, f"tune {model} --max-error 0.05 --minutes 0.5"),
    ]


def steps(device: str, folder: Path) -> list[Stage]:
    tests = "-m pytest -v -m gpu tests/torch_access tests/devices/test_gpu.py"
    timm = "benchmarks/versus_timm.py --batch 64 --seconds 3 vit_small_patch16@224 swin_tiny@224"
    return [
        Stage("doctor", 0.3, ["-m", "vitbench", "doctor"]),
        Stage("tests", 2, tests.split()),
        *_suite_steps("complexity", 2.2, device, folder),
        *_suite_steps("gpu", 2, device, folder),
        *_job_steps(device, folder, _drawn_dataset(folder.parent / "drawn")),
        Stage("timer-and-memory", 0.5, ["benchmarks/timer_agreement.py", device]),
        Stage("versus-timm", 0.6, [*timm.split(), "--device", device]),
    ]


def take(step: Stage, seconds: float, log: Path) -> Outcome:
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
        process.send_signal(signal.SIGINT)  # on which pytest still prints its failures
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(_GRACE_SECONDS, seconds / 2))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return Outcome(step.name, result, time.monotonic() - start)


def check(todo: Sequence[Stage], folder: Path, out: Path, seconds: float) -> list[Outcome]:
    """The page and the archive are made again after each step, in case the loan ends first."""
    (folder / "logs").mkdir()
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
        shutil.make_archive(str(out / folder.name), "gztar", folder.parent, folder.name)
    return outcomes


def main() -> bool:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=ROOT / "results")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=8.5)
    given = parser.parse_args()
    # A background job ignores SIGINT, and its steps would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, time.strftime("gpu-check-%Y%m%d-%H%M%S")), given.out.resolve()
        folder.mkdir()
        outcomes = check(steps(given.device, folder), folder, out, 60 * given.minutes)
    print(f"Everything is in {out / folder.name}.tar.gz")
    return all(outcome.result == "passed" for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(not main())
