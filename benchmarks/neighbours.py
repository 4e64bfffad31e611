"""How often a sweep tells apart two models that are 5% apart, and how often it calls twins different.

    python benchmarks/neighbours.py LOG [--runs 20] [--load idle|bursts] [--size 224] [--seconds 4] [--beside 26f5fec]

A run times six models. Two are one model, and a third is that model with a
wait of 5% of each call. This tree and the commit take turns. Each run is appended to LOG, and a later
call goes on from there. It also says how often intervals hold the median of a version's other runs.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import releases
from loads import load

from vitbench.analysis import ratios
from vitbench.launch import sweeps
from vitbench.runs import store
from vitbench.schema.metrics import Quantity
from vitbench.suite import loading

NET = """
import time
import vitbench_models
from torch import nn

class Slower(nn.Module):
    def __init__(self, by, side):
        super().__init__()
        self.net, self.by = vitbench_models.create("deit_tiny", side), by

    def forward(self, images):
        start = time.perf_counter()
        logits = self.net(images)
        end = start + (time.perf_counter() - start) * (1 + self.by)
        while time.perf_counter() < end:
            pass
        return logits
"""
WAITS = {"DeiT-Ti": 0, "twin": 0, "neighbour": 0.05}
OTHERS: list[dict[str, Any]] = [
    {"name": "deit_tiny", "args": {"depth": 1}, "label": "one block"},
    {"name": "mixer_s32", "args": {"depth": 4}, "label": "short Mixer"},
    {"name": "swin_tiny", "label": "Swin-T"},
]


def trial(sweep: sweeps.Sweep, number: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        sweeps.run(sweep, Path(folder))
        seconds, records = time.monotonic() - start, store.read(Path(folder)).records
    if failed := [f"{each.case.label}: {each.reason}" for each in records if each.status != "ok"]:
        raise RuntimeError(" ".join(failed))
    figures = {
        record.case.label: ratios.Figure(Quantity(s.median_s, s.low_s, s.high_s), s.paired)
        for record in records
        if (s := record.latency)
    }
    found = {
        label: ratios.ratio(own, figures["DeiT-Ti"], "latency") for label, own in figures.items()
    }
    times = {label: own.absolute for label, own in figures.items()}
    return {"run": number, "seconds": seconds, "ratios": found, "times": times}


def serve(size: int, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (net := Path(folder, "net.py")).write_text(NET)
        close = [
            {"name": f"{net}:Slower", "args": {"by": by, "side": size}, "label": k}
            for k, by in WAITS.items()
        ]
        keys = {"resolutions": size, "timing": {"seconds": seconds}, "device": "cpu"}
        with sweeps.opened(loading.of_keys({"models": [*close, *OTHERS], **keys})) as sweep:
            releases.serve(partial(trial, sweep))


def column(runs: list[dict[str, Any]]) -> dict[str, str]:
    def own(label: str, figure: str = "ratios") -> list[Quantity]:
        return [Quantity(*run[figure][label]) for run in runs]

    def width(found: list[Quantity]) -> str:
        return f"±{statistics.median(each.half_width for each in found):.1%}"

    def of_the_others(figure: str) -> str:
        by_model = [own(str(model["label"]), figure) for model in OTHERS]
        held = [
            each.low <= statistics.median(o.value for o in found if o is not each) <= each.high
            for found in by_model
            for each in found
        ]
        return (
            f"{width([each for found in by_model for each in found])}, {statistics.fmean(held):.0%}"
        )

    return {
        "Runs": str(len(runs)),
        "Neighbours told apart": str(sum(each.low > 1 for each in own("neighbour"))),
        "Twins called different": str(sum(not each.low <= 1 <= each.high for each in own("twin"))),
        "The neighbours' interval": width(own("neighbour")),
        "The other three's ratios: interval, and how often it holds": of_the_others("ratios"),
        "Their times: the same": of_the_others("times"),
        "Mean seconds a run": f"{statistics.fmean(run['seconds'] for run in runs):.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("log", type=Path)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--load", choices=["idle", "bursts"], default="idle")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--seconds", type=float, default=4.0, help="timing.seconds")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--beside", metavar="COMMIT", default="26f5fec")
    given = parser.parse_args()
    if given.serve:
        serve(given.size, given.seconds)
        return
    setting = [given.load, given.size, given.seconds]
    versions = [given.beside, releases.THIS_TREE]
    given.log.touch()
    runs = list(map(json.loads, given.log.read_text().splitlines()))
    runs = [run for run in runs if run["setting"] == setting]
    done = {(run["version"], run["run"]) for run in runs}
    with ExitStack() as stack:
        todo = [(v, n) for n in range(given.runs) for v in versions if (v, n) not in done]
        trials = {
            v: stack.enter_context(releases.served(v, [*sys.argv, "--serve"])) for v in dict(todo)
        }
        for version, number in todo:
            with load(given.load):
                runs.append({"version": version, "setting": setting, **trials[version](number)})
            with given.log.open("a") as file:
                print(json.dumps(runs[-1]), file=file)
    columns = [column([run for run in runs if run["version"] == v]) for v in versions]
    print(f"| | {' | '.join(versions)} |\n|---|---|---|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(each[row] for each in columns)} |")


if __name__ == "__main__":
    main()
