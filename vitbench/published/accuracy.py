"""Top-1 accuracy as the authors published it. vitbench never measures accuracy."""

import csv
import functools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from vitbench.published import timm_figures
from vitbench.schema.case import Case

#: From the least data to the most.
PRETRAINING = {
    "in1k": "ImageNet-1k",
    "in12k": "ImageNet-12k",
    "in21k": "ImageNet-21k",
    "jft300m": "JFT-300M",
    "other": "other large sets",
}
# The first that matches the name of a library's weights decides. A teacher's data counts, where
# the name tells of it.
_BY_TAG = {
    "jft300m": "jft",
    "other": "laion|openai|clip|webli|m3\\dm|ig1b|swag|yfcc|seer|ssld|lvd|usi_|miil_green",
    "in21k": "in2[12]k",
    "in12k": "in12k",
    "in1k": "",
}
_TORCHVISION = "torchvision's weight metadata (BSD-3-Clause)"


class Accuracy(NamedTuple):
    top1: float
    resolution: int
    pretraining: str
    source: str
    #: A library's name for the weights.
    weights: str | None = None


def _rows(name: str) -> Iterator[dict[str, str]]:
    return csv.DictReader((timm_figures.DATA / name).read_text(encoding="utf-8").splitlines())


def _of_weights(weights: str, top1: float | str, side: int | str, source: str) -> Accuracy:
    pretraining = next(key for key, words in _BY_TAG.items() if re.search(words, weights.lower()))
    return Accuracy(float(top1), int(side), pretraining, source, weights)


@functools.cache
def of_timm() -> dict[str, list[Accuracy]]:
    """By architecture: each set of its weights, at each size that it was tested at."""
    found: dict[str, list[Accuracy]] = {}
    for (name, side), by_tag in timm_figures.top1().items():
        for tag, top1 in by_tag.items():
            found.setdefault(name, []).append(_of_weights(tag, top1, side, timm_figures.CREDIT))
    return found


@functools.cache
def _default_weights() -> dict[str, dict[str, str]]:
    return {row["model"]: row for row in _rows("default_weights.csv")}


def _of_a_library(model: str) -> list[Accuracy]:
    """For the weights that the name stands for: those of its tag, or else the library's default."""
    name, _, tag = model.partition(".")
    default = _default_weights().get(name, {})
    if default.get("top1"):
        return [_of_weights(default["weights"], default["top1"], default["side"], _TORCHVISION)]
    tested = of_timm().get(name.removeprefix("timm:"), []) if name.startswith("timm:") else []
    return [each for each in tested if each.weights == (tag or default.get("weights"))]


@functools.cache
def _by_model() -> dict[str, list[Accuracy]]:
    found: dict[str, list[Accuracy]] = {}
    for row in _rows("published.csv"):
        if row["top1"]:
            found.setdefault(row["model"], []).append(
                Accuracy(
                    float(row["top1"]), int(row["resolution"]), row["pretraining"], row["source"]
                )
            )
    return found


def of(case: Case, *, same_size: bool = False) -> Accuracy | None:
    """The figure with the least pretraining, at the nearest resolution. Changed models have none."""
    own_weights = case.weights not in (None, "pretrained")
    changed = case.args or case.inputs or own_weights
    known = [] if changed else _by_model().get(case.model) or _of_a_library(case.model)
    same_size = same_size or ":" in case.model  # a library's figure is for its own size alone
    known = [each for each in known if not same_size or case.size == (each.resolution,) * 2]

    def distance(each: Accuracy) -> tuple[int, float]:
        return list(PRETRAINING).index(each.pretraining), abs(
            each.resolution - math.sqrt(case.pixels)
        )

    return min(known, key=distance, default=None)
