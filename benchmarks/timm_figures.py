"""Rebuilds vitbench/data/timm_figures.csv from a checkout of timm.

    git clone https://github.com/huggingface/pytorch-image-models
    python benchmarks/timm_figures.py pytorch-image-models

Then run estimate_accuracy.py to fit the profiles again, with `--trace` if timm has new models.
"""

import argparse
from pathlib import Path

from vitbench.results.published import timm_figures, timm_tables
from vitbench.results.published.timm_figures import Key, Speed
from vitbench.schema.errors import InputError
from vitbench.store import spreadsheets


def speeds_in(table: Path) -> dict[Key, Speed]:
    return {
        (record.case.label, record.case.width): speed
        for record in timm_tables.read(table)
        if (speed := timm_tables.speed_of(record))
    }


def top1_in(table: Path) -> dict[Key, dict[str, float]]:
    found: dict[Key, dict[str, float]] = {}
    for row in spreadsheets.read(table)[1]:
        name, _, tag = row.model.partition(".")
        found.setdefault((name, int(row.cells["img_size"])), {})[tag] = float(row.cells["top1"])
    return found


def rebuild(checkout: Path, out: Path) -> None:
    results = checkout / "results"
    by_gpu = {name: speeds_in(results / gpu.source) for name, gpu in timm_figures.GPUS.items()}
    timm_figures.store(by_gpu, top1_in(results / timm_figures.TOP1_SOURCE), out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--out", type=Path, default=timm_figures.FILE)
    given = parser.parse_args()
    try:
        rebuild(given.checkout, given.out)
    except InputError as error:
        parser.error(str(error))
