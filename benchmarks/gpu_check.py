"""Gets the most from a short loan of a GPU, and leaves one archive. It installs nothing.

    python benchmarks/gpu_check.py [--out DIR] [--device cuda] [--minutes 9.5]

Steps run from the most valuable down. Each has its share of the time that is left, and one that
fails, runs out or measures nothing does not stop the rest.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from PIL import Image

from vitbench import store
from vitbench.timing.rounds import FEWEST_ROUNDS

assert sys.platform != "win32", "Windows has no process groups."

ROOT = Path(__file__).resolve().parents[1]
MINUTES, _GRACE_SECONDS = 9.5, 3
#: Allowed for a command's imports and report, and for each process that starts CUDA.
COMMAND_SECONDS, PROCESS_SECONDS = 12, 3


class Stage(NamedTuple):
    name: str
    #: The seconds that it should need, which set its share of the time against the later steps'.
    weight: float
    #: What Python is given.
    arguments: Sequence[str]
    #: From its log, whether it measured anything. A command can end well with every case skipped.
    measured: Callable[[Path], bool] = lambda log: True


class Outcome(NamedTuple):
    name: str
    result: str
    seconds: float


_SECONDS_A_CASE = 0.3
_TIMING = {"seconds": _SECONDS_A_CASE}
#: Whole, each suite would take the loan.
SHORTENED: dict[str, dict[str, Any]] = {
    "complexity": {"resolutions": [224, 448, 896], "timing": _TIMING, "claims": []},
    "gpu": {"resolutions": 224, "batch_sizes": 64, "timing": _TIMING, "claims": []},
}


def _seconds_for(cases: int, processes_a_round: int = 1) -> float:
    """Each case is set up in a process of its own, and then they share one for their turns."""
    processes = cases + FEWEST_ROUNDS * processes_a_round
    return COMMAND_SECONDS + PROCESS_SECONDS * processes + _SECONDS_A_CASE * cases


def _timed_some(run: Path, fewest: int = 1) -> Callable[[Path], bool]:
    def measured(log: Path) -> bool:
        records = store.read(run).results.values() if (run / store.INFO_FILE).exists() else ()
        return sum(bool(record.latency) for record in records) >= fewest

    return measured


def _a_test_passed(log: Path) -> bool:
    return bool(re.search(rb"\b\d+ passed", log.read_bytes()))


def _suite_step(name: str, cases: int, groups: int, device: str, folder: Path) -> Stage:
    keys = yaml.safe_load((ROOT / f"suites/{name}.yaml").read_bytes()) | SHORTENED[name]
    suite, out = folder / f"{name}.yaml", folder / name
    suite.write_text(yaml.safe_dump(keys, sort_keys=False))
    arguments = ["-m", "vitbench", "run", str(suite), "--device", device, "--out", str(out)]
    return Stage(name, _seconds_for(cases, groups), arguments, _timed_some(out))


def _drawn_dataset(folder: Path) -> str:
    """Noise in ten classes. It tries the path of scoring, and its scores mean nothing."""
    pixels = np.random.default_rng(0).integers(256, size=(200, 64, 64, 3), dtype=np.uint8)
    for number, image in enumerate(pixels):
        (place := folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(place / f"{number}.png")
    return str(folder)


def _job_steps(device: str, folder: Path, dataset: str) -> list[Stage]:
    def stage(name: str, seconds: float, command: str, *more: str, timed: int = 1) -> Stage:
        where = ["--device", device, "--out", str(folder / name)]
        arguments = ["-m", "vitbench", *command.split(), *more, *where]
        return Stage(name, seconds, arguments, _timed_some(folder / name, timed))

    model, quick = "deit_tiny --arg num_classes=10", f"--seconds {_SECONDS_A_CASE}"
    training = "--checkpointing --mode train -b 2 --metric memory,predicted_memory,latency"
    # With no budget of error, its first wave is eager fp32 and a CUDA graph of that.
    tune = f"tune {model} --runtime torch --minutes 1.25"
    return [
        stage(
            "accuracy",
            _seconds_for(2),
            f"bench {model} --precision fp16 {quick} --dataset",
            dataset,
        ),
        stage("heads", _seconds_for(1), f"bench swin_tiny --head upernet -r 512 {quick}"),
        stage("checkpointing", _seconds_for(1), f"bench swin_tiny --head fpn {training} {quick}"),
        stage("tune", 75 + COMMAND_SECONDS, tune, timed=2 if device.startswith("cuda") else 1),
    ]


def steps(device: str, folder: Path) -> list[Stage]:
    tests = "-m pytest -v -m gpu tests/subject/test_private.py tests/worker/devices/test_gpu.py"
    timm = "benchmarks/versus_timm.py --batch 64 --seconds 3 vit_small_patch16@224 swin_tiny@224"
    return [
        Stage("doctor", 10, ["-m", "vitbench", "doctor"]),
        _suite_step("complexity", 24, 2, device, folder),
        _suite_step("gpu", 8, 1, device, folder),
        Stage("tests", 150, tests.split(), _a_test_passed),
        *_job_steps(device, folder, _drawn_dataset(folder.parent / "drawn")),
        Stage("timer-and-memory", 25, ["benchmarks/timer_agreement.py", device]),
        Stage("versus-timm", 20, [*timm.split(), "--device", device]),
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
        if not (code or step.measured(log)):
            result = "failed: it measured nothing"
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
        left = max(deadline - time.monotonic(), 0)
        # A run that is cut short has no timings, so a step may take time from those after it.
        allowed = min(max(share * left, 2 * step.weight), left)
        outcomes.append(take(step, allowed, folder / f"logs/{step.name}.txt"))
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
    parser.add_argument("--minutes", type=float, default=MINUTES)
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
