"""Rebuilds the shipped GPU profiles from timm's figures, and shows their error on held-out families.

    python benchmarks/estimate_accuracy.py [--trace] [--speed]

`--trace` first lists the kernels of every timm model again, which takes half an hour of one core. It is
needed after a change to counting/kernels.py, or for a new timm. `--speed` times the commands instead.
"""

import argparse
import csv
import multiprocessing
import statistics
import subprocess
import sys
import time
from contextlib import suppress

from vitbench.estimate import calibrating, catalogue
from vitbench.estimate.profiles import Errors
from vitbench.results.published import accuracy, timm_figures
from vitbench.store.shipped import DATA


def traced(name: str, side: int) -> catalogue.TracedModel | None:
    with suppress(Exception):
        return calibrating.trace_timm(name, side)
    print(f"{name} cannot be traced at {side} px.", file=sys.stderr)
    return None


def write_default_weights() -> None:
    """Which weights a name without a tag stands for, and torchvision's top-1 for its own."""
    import timm
    from torchvision import models

    rows = [["model", "weights", "side", "top1"]]
    for name in sorted(accuracy.of_timm().keys() & set(timm.list_models())):
        rows.append([f"timm:{name}", getattr(timm.get_pretrained_cfg(name), "tag", ""), "", ""])
    for name in models.list_models(models):
        weights = models.get_model_weights(name).DEFAULT
        top1 = weights.meta["_metrics"]["ImageNet-1K"]["acc@1"]
        rows.append([f"torchvision:{name}", weights.name, weights.transforms().crop_size[0], top1])
    with (DATA / "default_weights.csv").open("w") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def trace_all() -> None:
    """Each model at its own size, and at every size that a table has."""
    import timm

    own = {name: timm.get_pretrained_cfg(name) for name in timm.list_models()}
    wanted = {(name, config.input_size[-1] if config else 224) for name, config in own.items()}
    wanted |= {
        (name, each.resolution) for name, tested in accuracy.of_timm().items() for each in tested
    }
    wanted |= {key for gpu in timm_figures.GPUS for key in timm_figures.speeds(gpu)}
    with multiprocessing.get_context("fork").Pool() as pool:
        found = pool.starmap(traced, sorted(pair for pair in wanted if pair[0] in own), chunksize=8)
    catalogue.store(filter(None, found))
    write_default_weights()


def rebuild() -> None:
    def words(errors: Errors) -> str:
        return f"{errors.median:.1%}, {errors.percentile_90:.1%}, {errors.rank_correlation:.3f}"

    print(
        "| Profile | Models | Operators | MACs alone | 90% interval | It holds |\n|---|---|---|---|---|---|"
    )
    for name in timm_figures.GPUS:
        profile = calibrating.shipped_profile(name)
        (DATA / "profiles" / f"{name}.yaml").write_text(profile.text(), encoding="utf-8")
        held = profile.held_out
        cells = [f"`{name}`", f"{held.models:,}", words(held.operators), words(held.macs_alone)]
        cells += ["{:.2f}× to {:.2f}×".format(*held.interval), f"{held.interval_holds:.1%}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def speed() -> None:
    models = "swin_tiny timm:resnet50 timm:convnext_tiny"
    commands = [
        f"count {models}",
        f"estimate {models} --gpu rtx4090",
        "pick --gpu rtx4090 --min-throughput 3000",
    ]
    seconds: dict[str, list[float]] = {command: [] for command in commands}
    for command in 3 * commands:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "vitbench", *command.split()], check=True, capture_output=True
        )
        seconds[command].append(time.perf_counter() - start)
    count, estimate, pick = map(statistics.median, seconds.values())
    print(
        f"estimate takes {estimate / count:.2f}× the {count:.1f} s of count, and pick {pick:.1f} s."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--trace", action="store_true")
    parser.add_argument("--speed", action="store_true")
    given = parser.parse_args()
    if given.trace:
        trace_all()
    speed() if given.speed else rebuild()
