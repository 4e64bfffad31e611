"""Whether spawned workers give the fork server's figures, and what they cost in time.

    python benchmarks/launchers.py OUT [SUITE]

It runs the suite, `complexity` by default, once with each launcher. Runs that OUT holds are kept.
"""

from __future__ import annotations

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from vitbench import store
from vitbench.launch.workers import CHOICE
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.timing import intervals, ratios


def run(suite: str, folder: Path, choice: str) -> tuple[float, dict[str, Record]]:
    took = folder.with_suffix(".json")
    if not took.exists():
        command = [sys.executable, "-m", "vitbench", "run", suite, "--out", str(folder)]
        start = time.perf_counter()
        subprocess.run(
            command, env=os.environ | {CHOICE: choice}, stdout=subprocess.DEVNULL, check=True
        )
        took.write_text(json.dumps(time.perf_counter() - start), encoding="utf-8")
    return json.loads(took.read_bytes()), store.read(folder).results


def ratio(results: dict[str, Record], pair: tuple[str, str]) -> Quantity:
    top, bottom = (ratios.figure_of(results[case], "latency") for case in pair)
    return ratios.ratio(top, bottom, "latency")


def main(out: str, suite: str = "complexity") -> None:
    spawning, spawned = run(suite, Path(out, "spawn"), "spawn")
    forking, forked = run(suite, Path(out, "fork"), "")
    print(
        f"Forked: {forking:.0f} s. Spawned: {spawning:.0f} s, which is {spawning / forking:.2f}x."
    )

    def exact(record: Record) -> object:
        return record.status, record.counts, record.memory

    same = sum(exact(record) == exact(spawned[case]) for case, record in forked.items())
    print(f"The same status, counts and memory: {same} of {len(forked)} cases.")

    timed = [case for case, record in forked.items() if record.latency and spawned[case].latency]
    rivals = [
        (first, second)
        for first, second in itertools.combinations(timed, 2)
        if forked[first].case.contest == forked[second].case.contest
    ]
    both = {pair: (ratio(forked, pair), ratio(spawned, pair)) for pair in rivals}
    apart = [pair for pair, found in both.items() if intervals.order(*found) is not None]
    gaps = [abs(second.value / first.value - 1) for first, second in both.values()]
    overlap = sum(a.low <= b.high and b.low <= a.high for a, b in both.values())
    print(f"Ratios of latency whose intervals overlap: {overlap} of {len(both)}.")
    print(f"A test of their difference, at 95%, tells {len(apart)} apart. They are listed last.")
    print(f"The median gap between the launchers' ratios is {statistics.median(gaps):.1%}.")
    for side, name in enumerate(("forked", "spawned")):
        widths = (found[side].high / found[side].value - 1 for found in both.values())
        print(f"The median interval, {name}, is ±{statistics.median(widths):.1%}.")
    for pair in apart:
        print(
            " / ".join(pair), *(f"{x.value:.3f} ({x.low:.3f} to {x.high:.3f})" for x in both[pair])
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
