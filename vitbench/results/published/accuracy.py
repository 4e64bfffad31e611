"""Top-1 on ImageNet-1k, as authors and libraries published it."""

import functools
import math
import re
from typing import NamedTuple

from vitbench.results.published import timm_figures
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.store import shipped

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


def _of_weights(weights: str, top1: float | str, side: int | str, source: str) -> Accuracy:
    pretraining = next(key for key, words in _BY_TAG.items() if re.search(words, weights.lower()))
    return Accuracy(float(top1), int(side), pretraining, source, weights)


@functools.cache
def of_timm() -> dict[str, list[Accuracy]]:
    """Return each architecture's top-1, for each set of weights at each size that it was tested at."""
    by_name: dict[str, list[Accuracy]] = {}
    for (name, side), by_tag in timm_figures.top1().items():
        for tag, top1 in by_tag.items():
            by_name.setdefault(name, []).append(_of_weights(tag, top1, side, timm_figures.CREDIT))
    return by_name


def _of_a_library(model: str) -> list[Accuracy]:
    """Return the figures for the weights of a name's tag, or else for the library's default."""
    name, _, tag = model.partition(".")
    default = shipped.default_weights().get(name, {})
    if default.get("top1"):
        return [_of_weights(default["weights"], default["top1"], default["side"], _TORCHVISION)]
    tested = of_timm().get(name.removeprefix("timm:"), []) if name.startswith("timm:") else []
    return [size for size in tested if size.weights == (tag or default.get("weights"))]


@functools.cache
def _by_model() -> dict[str, list[Accuracy]]:
    by_name: dict[str, list[Accuracy]] = {}
    for row in shipped.table("published.csv"):
        if row["top1"]:
            by_name.setdefault(row["model"], []).append(
                Accuracy(
                    float(row["top1"]), int(row["resolution"]), row["pretraining"], row["source"]
                )
            )
    return by_name


def nearest(case: Case) -> Accuracy | None:
    """Return the figure with the least pretraining, at the nearest size. A row may point to it."""
    if (
        case.args
        or case.head
        or case.inputs
        or case.preprocess
        or case.weights not in (None, "pretrained")
    ):
        return None
    model = (
        case.weights and names.family(case.model) and shipped.timm_weights(case.model)
    ) or case.model

    def distance(published: Accuracy) -> tuple[bool, int, float]:
        gap = abs(published.resolution - math.sqrt(case.pixels))
        return gap > 0, list(PRETRAINING).index(published.pretraining), gap

    return min(_by_model().get(model) or _of_a_library(model), key=distance, default=None)


def of(case: Case) -> Accuracy | None:
    """Return only a figure that was taken of this case: its weights, at its size, in fp32."""
    published = nearest(case)
    return (
        published
        if published and case.size == (published.resolution,) * 2 and case.in_full_precision
        else None
    )
