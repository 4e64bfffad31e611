"""How long `complexity` takes, how much of that is timed calls, and how tight its ratios are.

    python benchmarks/main_job.py OUT

A run that OUT holds is kept, and only read.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import commands

from vitbench import store
from vitbench.results import ranking, reading
from vitbench.results.row import grouped
from vitbench.timing import ratios


def column(folder: Path) -> dict[str, str]:
    if not (took := folder.with_suffix(".json")).exists():
        start = time.monotonic()
        commands.vitbench("run", "complexity", "--device", "cpu", "--out", str(folder))
        took.write_text(json.dumps(time.monotonic() - start))
    seconds = json.loads(took.read_bytes())
    timed = [record for record in reading.of_run(store.read(folder)) if record.latency]
    calls = sum(sum(s.samples_s) + sum(s.set_aside_s or ()) for r in timed if (s := r.latency))
    found = {"Seconds": f"{seconds:.0f}", "In timed calls": f"{calls / seconds:.0%}"}
    for side, rivals in grouped(timed, lambda record: record.case.height).items():
        if base := next((record for record in rivals if record.name == "DeiT-S"), None):
            to_base = [ranking.ratio(r, base, "latency") for r in rivals if r is not base]
            width = statistics.median(ratio.log_margin for ratio in to_base)
            found[f"The median ratio to DeiT-S at {side} px"] = f"±{width:.1%}"
    swin = [record for record in timed if record.name == "Swin-T"]
    figures = [ratios.figure_of(record, "latency") for record in swin]
    slope = ratios.exponent([record.case.pixels for record in swin], figures, "latency")
    return found | {"Swin's latency exponent": f"{slope.value:.2f} ±{slope.high - slope.value:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    commands.show({"Result": column(given.out / "complexity")})


if __name__ == "__main__":
    main()
