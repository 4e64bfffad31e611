"""`vitbench tune` against the full grid, and its winner on images that it never saw.

    python benchmarks/tuning.py FOLDER [MODEL ...] [--max-drop 2.5] [--resolution 224]

FOLDER has ImageNet class folders. Both searches get one half of it, and the other half judges the
winner. The grid times and scores every candidate, with each of the quantisers' options.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from vitbench import store
from vitbench.launch import recording, sweeps
from vitbench.results import ranking, reading, units
from vitbench.results.row import Row
from vitbench.schema import metrics, names
from vitbench.schema.case import Case, Plan
from vitbench.subject import datasets
from vitbench.subject.datasets import folders
from vitbench.suite import loading
from vitbench.tune import budget, candidates
from vitbench.worker.requests import SurveyRuntimes

MODELS = [
    "deit_tiny",
    "timm:resnet18.a1_in1k",
    "vit_tiny_patch16",
    "timm:mobilenetv3_large_100.ra_in1k",
    "timm:mobilenetv3_small_100.lamb_in1k",
]
_BARE_LOOP = """
import runpy, statistics, sys, time
import numpy as np
run, x = runpy.run_path(sys.argv[1] + "/run.py")["run"], np.load(sys.argv[1] + "/example.npz")["input_0"]
times = []
while sum(times) < 3:
    start = time.perf_counter(); run(x); times.append(time.perf_counter() - start)
print(1e3 * statistics.median(times[len(times) // 4 :]))
"""


def halves(source: Path, scratch: Path) -> list[Path]:
    for number, name in enumerate(filter(folders.is_image, folders.walk(source))):
        (link := scratch / f"half{number % 2}" / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to((source / name).resolve())
    return [scratch / "half0", scratch / "half1"]


def run(sweep: sweeps.Sweep, cases: list[Case], folder: Path) -> dict[str, Row]:
    recording.run(replace(sweep, plan=Plan(cases=tuple(cases))), folder)
    return reading.every_row(store.read(folder))


def grid(sweep: sweeps.Sweep, scratch: Path) -> list[Case]:
    eager = sweep.plan.cases[0]
    with sweep.launcher.start() as worker:
        offers = worker.ask(SurveyRuntimes(eager, ()), 600).offers
    counted = [eager.model_copy(update={"metrics": ("macs",), "fuse": f}) for f in (False, True)]
    found = run(sweep, counted, scratch / "counts")
    plain, fused = (found[case.id].counts for case in counted)
    assert plain
    field = candidates.of_offers(eager, offers, plain, fused)
    field += [each.but(quantise=option) for each in field for option in each.offer.rescues]
    return [eager, *(each.case for each in field)]


def compare(model: str, given: argparse.Namespace, seen: Path, unseen: Path, scratch: Path) -> str:
    flags = ["--weights", "pretrained", "--dataset", seen, "--max-drop", given.max_drop, "--json"]
    command = [
        sys.executable,
        "-m",
        "vitbench",
        "tune",
        model,
        *flags,
        "-r",
        given.resolution,
        "-o",
        scratch / "tune",
    ]
    start = time.monotonic()
    answer = json.loads(subprocess.check_output(list(map(str, command))))
    tune_s = time.monotonic() - start
    bare_ms = float(
        subprocess.check_output([sys.executable, "-c", _BARE_LOOP, scratch / "tune/ship"])
    )
    winner = store.read(scratch / "tune").results[answer["case_id"]].case
    keys = {
        "resolutions": given.resolution,
        "dataset": str(seen),
        "metrics": ["latency", "accuracy"],
    }
    loaded = loading.of_keys({"models": {"name": model, "weights": "pretrained"}, **keys})
    start = time.monotonic()
    with sweeps.opened(
        loaded, preload=[f"vitbench.worker.runtimes.{n}" for n in names.runtimes()]
    ) as opened:
        sweep = opened.with_files_in(scratch / "files")
        field = run(sweep, cases := grid(sweep, scratch), scratch / "grid")
        grid_s = time.monotonic() - start
        # The grid's best gets the kinder rule, with no allowance for how many were tried.
        passing = [
            r
            for r in field.values()
            if not budget.fault(r) and r.drop and r.drop.high <= given.max_drop
        ]
        best = ranking.best_first(passing, "latency")[0].case
        gap = metrics.Quantity.exactly(1)
        if best.id != winner.id:
            timed = run(
                sweep,
                [c.model_copy(update={"metrics": ("latency",)}) for c in (winner, best)],
                scratch / "duel",
            )
            gap = ranking.ratio(timed[winner.id], timed[best.id], "latency")
        # Calibrated on the same images as the winner was, so it is the same file.
        calibration = scratch / "calibration"
        calibration.mkdir()
        assert winner.dataset
        listing = datasets.listing(winner.dataset, sweep.folder)
        for position, fetch in zip(listing.spare(), listing.read(listing.spare()), strict=True):
            (calibration / f"{position:09}.jpg").write_bytes(fetch())
        other = {
            "dataset": winner.dataset.model_copy(update={"path": str(unseen)}),
            "images": str(calibration),
            "metrics": ("accuracy",),
        }
        pair = {c.id: c for c in (each.model_copy(update=other) for each in (cases[0], winner))}
        drop = run(sweep, list(pair.values()), scratch / "unseen")[list(pair)[-1]].drop
    assert drop
    cells = [
        model,
        winner.way_of_running,
        f"{answer['speedup']:.2f}×",
        best.way_of_running,
        f"{gap.value:.2f} ({gap.low:.2f} to {gap.high:.2f})",
        f"{tune_s:.0f} / {grid_s:.0f} = {tune_s / grid_s:.2f}",
        units.points(drop),
        f"{bare_ms:.2f} against {answer['latency_low_ms']:.2f} to {answer['latency_high_ms']:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--max-drop", type=float, default=2.5)
    parser.add_argument("--resolution", default="224")
    given = parser.parse_args()
    print(
        "| Model | Winner | Speed-up | The grid's best | Winner's time over that | Seconds, tune / grid | Drop on the other half | Its lines (ms) |"
    )
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        seen, unseen = halves(given.folder, Path(scratch))
        for number, model in enumerate(given.models):
            print(compare(model, given, seen, unseen, Path(scratch, str(number))), flush=True)


if __name__ == "__main__":
    main()
