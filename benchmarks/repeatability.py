"""Whether intervals hold from run to run, and whether `compare` finds changes that are there, and no others.

    python benchmarks/repeatability.py OUT [--runs 10] [--minutes 30] [--load idle]

It runs a suite of four models at two sizes, with starts spread over so many minutes. Every other
time, it also runs it with one model 15% slower, by a wait that no file or graph shows. An interval
"holds" if it includes the median of the other runs. Runs that OUT holds are kept.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import commands
from loads import load

from vitbench import store
from vitbench.report import compare
from vitbench.results import ranking
from vitbench.schema.metrics import Quantity

NET = """
import os
import time
import vitbench_models
from torch import nn

class Waits(nn.Module):
    def __init__(self, resolution):
        super().__init__()
        self.net, self.share = vitbench_models.create("deit_tiny", resolution), float(os.environ["WAIT"])

    def forward(self, images):
        start = time.perf_counter()
        logits = self.net(images)
        end = start + (time.perf_counter() - start) * (1 + self.share)
        while time.perf_counter() < end:
            pass
        return logits
"""
PLANTED_IN, SLOWDOWN = "DeiT-Ti", 0.15
SUITE = {
    "models": [
        {"name": "net.py:Waits", "label": PLANTED_IN},
        *("mixer_s32", "t2t_vit_7", "timm:resnet18"),
    ],
    "resolutions": [128, 224],
    "device": "cpu",
}


def changed_models(*folders: str) -> dict[str, str]:
    """Return the verdict on each model whose time `compare` calls changed."""
    (differences,) = compare.compare(list(map(Path, folders))).differences
    return {figure.after.name: figure.change.verdict for figure in differences.of_kind("timing")}


def how_they_hold(figures: Sequence[Sequence[Quantity]]) -> str:
    """Each figure has its interval from every run."""
    held = [
        each.low <= statistics.median(o.value for o in runs if o is not each) <= each.high
        for runs in figures
        for each in runs
    ]
    width = statistics.median(each.half_width for runs in figures for each in runs)
    return f"{statistics.fmean(held):.0%}, ±{width:.1%}"


def column(folder: Path) -> dict[str, str]:
    same, slowed = (sorted(map(str, folder.glob(f"{kind}-*"))) for kind in ("same", "slowed"))
    runs = [store.read(Path(each)).results for each in same]
    ratios: dict[bool, list[list[Quantity]]] = {True: [], False: []}
    for top, bottom in itertools.combinations(runs[0], 2):
        at_one_size = runs[0][top].case.size == runs[0][bottom].case.size
        ratios[at_one_size].append([ranking.ratio(r[top], r[bottom], "latency") for r in runs])
    times = [[run[case].figures["latency"] for run in runs] for case in runs[0]]
    in_another = [
        a.low <= b.value <= a.high for own in times for a, b in itertools.permutations(own, 2)
    ]
    alarms = [bool(changed_models(*pair)) for pair in itertools.combinations(same, 2)]
    planted = [changed_models(*pair) for pair in itertools.product(same, slowed)]
    found = sum(changes.get(PLANTED_IN) == "regressed" for changes in planted)
    blamed = sum(bool(changes.keys() - {PLANTED_IN}) for changes in planted)
    return {
        "Ratios at one size: how often they hold, and the median interval": how_they_hold(
            ratios[True]
        ),
        "Ratios across sizes": how_they_hold(ratios[False]),
        "Times": how_they_hold(times),
        "A time's interval holds another run's time": f"{statistics.fmean(in_another):.0%}",
        "Pairs of equal runs with a change": f"{sum(alarms)} of {len(alarms)}",
        "Pairs in which the planted slowdown is found": f"{found} of {len(planted)}",
        "Such pairs in which another model is called changed": f"{blamed} of {len(planted)}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--load", choices=["idle", "bursts"], default="idle")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    (given.out / "net.py").write_text(NET)
    (suite := given.out / "suite.yaml").write_text(json.dumps(SUITE))
    start = time.monotonic()
    for number in range(given.runs):
        for kind, wait in [("same", 0), ("slowed", SLOWDOWN)][: 1 + number % 2]:
            if not (folder := given.out / f"{kind}-{number:02}").exists():
                due = start + 60 * given.minutes * number / given.runs
                time.sleep(max(due - time.monotonic(), 0))
                with load(given.load):
                    commands.vitbench("run", suite, "--out", folder, WAIT=str(wait))
    commands.show({"Result": column(given.out)})


if __name__ == "__main__":
    main()
