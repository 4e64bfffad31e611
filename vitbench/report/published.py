"""Top-1 accuracy as the authors published it. vitbench never measures accuracy."""

import csv
import functools
import math
from importlib import resources
from typing import NamedTuple

from vitbench.schema.case import Case

PRETRAINING = {"in1k": "ImageNet-1k", "in21k": "ImageNet-21k", "jft300m": "JFT-300M"}


class Accuracy(NamedTuple):
    top1: float
    resolution: int
    pretraining: str
    source: str


@functools.cache
def _by_model() -> dict[str, list[Accuracy]]:
    text = (resources.files("vitbench") / "data" / "published.csv").read_text(encoding="utf-8")
    found: dict[str, list[Accuracy]] = {}
    for row in csv.DictReader(text.splitlines()):
        if row["top1"]:
            found.setdefault(row["model"], []).append(
                Accuracy(
                    float(row["top1"]), int(row["resolution"]), row["pretraining"], row["source"]
                )
            )
    return found


def accuracy(case: Case, *, same_size: bool = False) -> Accuracy | None:
    """The figure with the least pretraining, at the nearest resolution. Changed models have none."""
    own_weights = case.weights not in (None, "pretrained")
    changed = case.args or case.inputs or own_weights
    known = [] if changed else _by_model().get(case.model, [])
    known = [each for each in known if not same_size or case.size == (each.resolution,) * 2]

    def distance(each: Accuracy) -> tuple[int, float]:
        return list(PRETRAINING).index(each.pretraining), abs(
            each.resolution - math.sqrt(case.pixels)
        )

    return min(known, key=distance, default=None)
