"""How true are a run's ratios and intervals, on an idle machine and beside a bursty CPU hog?

    python benchmarks/turns_accuracy.py LOG [--runs 20] [--minutes M] [--load idle|hog|both]

Each run is appended to LOG, and a later call goes on until LOG has `--runs` of each kind. With
`--runs 0` it only prints the table. The truth is the long-run ratio: the median over the other idle
runs, so that no run is judged against itself.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vitbench.analysis import ratios
from vitbench.launch import sweeps
from vitbench.runs import store
from vitbench.schema import metrics
from vitbench.schema.record import Record
from vitbench.suite import loading

MODELS = [
    {"name": "deit_tiny", "args": {"depth": 1}, "label": "one block"},
    {"name": "mixer_s32", "args": {"depth": 4}, "label": "short Mixer"},
    {"name": "deit_tiny", "label": "DeiT-Ti"},
    {"name": "deit_tiny", "label": "twin"},
    {"name": "swin_tiny", "label": "Swin-T"},
    {"name": "maxvit_tiny", "label": "MaxViT-T"},
]
TWINS = {"DeiT-Ti", "twin"}
# One core, for a third of the time.
HOG = """
import random, time
while True:
    time.sleep(random.uniform(0.3, 1.7))
    end = time.monotonic() + random.uniform(0.1, 0.9)
    while time.monotonic() < end: pass
"""
# Runs without turns, for the time that a sweep takes one case after another.
ONE_BY_ONE_RUNS = 3


class Run(NamedTuple):
    kind: str
    seconds: float
    records: dict[str, Record]

    def figure(self, label: str, metric: str) -> ratios.Figure:
        record = self.records[label]
        return ratios.Figure(record.figures[metric], record.paired(metric))


@contextmanager
def hog() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", HOG]) as process:
        try:
            yield
        finally:
            process.kill()


def measure(sweep: sweeps.Sweep, kind: str, log: Path) -> None:
    timing = sweep.suite.timing.model_copy(update={"turns": kind != "one by one"})
    sweep = replace(sweep, suite=sweep.suite.model_copy(update={"timing": timing}))
    with tempfile.TemporaryDirectory() as folder, hog() if kind == "hog" else nullcontext():
        start = time.monotonic()
        sweeps.run(sweep, Path(folder))
        seconds, records = time.monotonic() - start, store.read(Path(folder)).records
    if failed := [record for record in records if record.status != "ok"]:
        raise SystemExit(f"{failed[0].case.describe()}: {failed[0].reason}")
    kept = [r.model_dump(mode="json", exclude_none=True, exclude={"counts"}) for r in records]
    with log.open("a") as file:
        print(json.dumps({"kind": kind, "seconds": seconds, "records": kept}), file=file)
    print(f"{kind}: {seconds:.1f} s", file=sys.stderr)


def read(log: Path) -> list[Run]:
    def run(stored: dict[str, Any]) -> Run:
        records = map(Record.model_validate, stored["records"])
        return Run(stored["kind"], stored["seconds"], {r.case.label: r for r in records})

    return [run(json.loads(line)) for line in log.read_text().splitlines()] if log.exists() else []


def column(runs: Sequence[Run], idle: Sequence[Run], metric: str) -> dict[str, str]:
    errors, widths, held, absolute_held, absolute_widths, twins_differ = [], [], [], [], [], 0
    for run in runs:
        others = [each for each in idle if each is not run]
        for pair in itertools.combinations(sorted(run.records), 2):

            def ratio_in(each: Run, pair: tuple[str, str] = pair) -> metrics.Quantity:
                top, bottom = (each.figure(label, metric) for label in pair)
                return ratios.ratio(top, bottom, metric)

            twins, found = set(pair) == TWINS, ratio_in(run)
            truth = 1 if twins else statistics.median(ratio_in(each).value for each in others)
            errors.append(math.expm1(abs(math.log(found.value / truth))))
            widths.append(found.half_width)
            held.append(found.low <= truth <= found.high)
            twins_differ += twins and not held[-1]
        for label in run.records:
            found = run.figure(label, metric).absolute
            truth = statistics.median(each.figure(label, metric).absolute.value for each in others)
            absolute_held.append(found.low <= truth <= found.high)
            absolute_widths.append(found.half_width)
    marked = [bool(record.doubts(metric)) for run in runs for record in run.records.values()]

    def share(flags: Sequence[bool]) -> str:
        return f"{sum(flags)} of {len(flags)} ({statistics.fmean(flags):.0%})"

    return {
        "Runs": str(len(runs)),
        "Error of a ratio: median": f"{statistics.median(errors):.1%}",
        "Error of a ratio: 90th percentile": f"{np.percentile(errors, 90):.1%}",
        "Ratio intervals that hold": share(held),
        "Their median half-width": f"{statistics.median(widths):.1%}",
        "Absolute intervals that hold": share(absolute_held),
        "Their median half-width ": f"{statistics.median(absolute_widths):.1%}",
        "Runs that call the twins different": str(twins_differ),
        "Figures marked": share(marked),
        "Median seconds a run": f"{statistics.median(run.seconds for run in runs):.1f}",
    }


def show(runs: Sequence[Run]) -> None:
    by_kind = {kind: [r for r in runs if r.kind == kind] for kind in ("idle", "hog", "one by one")}
    if len(idle := by_kind["idle"]) < 2:
        print("The table needs at least two idle runs.")
        return
    for metric in ("latency", "throughput"):
        columns = {kind: column(own, idle, metric) for kind, own in by_kind.items() if own}
        print(f"\n| {metric.title()} | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
        for row in columns["idle"]:
            print(f"| {row.strip()} | {' | '.join(each[row] for each in columns.values())} |")
    typical = {
        label: statistics.median(run.figure(label, "latency").absolute.value for run in idle)
        for label in idle[0].records
    }
    print("\nModels:", ", ".join(f"{label} {ms:.3g} ms" for label, ms in typical.items()))
    if plain := by_kind["one by one"]:
        turns, before = (statistics.median(run.seconds for run in own) for own in (idle, plain))
        print(f"A sweep in turns takes {turns / before:.2f}× the time of one case after another.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("log", type=Path)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=math.inf, help="Start no run after this.")
    parser.add_argument("--load", choices=["idle", "hog", "both"], default="both")
    given = parser.parse_args()
    wanted = {kind: given.runs for kind in ("idle", "hog") if given.load in (kind, "both")}
    wanted["one by one"] = min(ONE_BY_ONE_RUNS, given.runs // 6) if "idle" in wanted else 0
    have = [run.kind for run in read(given.log)]
    # The kinds alternate, so that each meets the same spells of the machine.
    todo = sorted(
        (number / count, kind)
        for kind, count in wanted.items()
        for number in range(have.count(kind), count)
    )
    start = time.monotonic()
    if todo:
        with sweeps.opened(loading.of_keys({"models": MODELS, "device": "cpu"})) as sweep:
            for _, kind in todo:
                if time.monotonic() - start < 60 * given.minutes:
                    measure(sweep, kind, given.log)
    show(read(given.log))


if __name__ == "__main__":
    main()
