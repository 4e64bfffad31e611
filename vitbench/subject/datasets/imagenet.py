"""ImageNet-1k's classes, in the order of a model's outputs."""

import functools
from typing import NamedTuple

from vitbench.store import shipped

CLASSES = 1000


class ImageNetClass(NamedTuple):
    id: str
    #: "A" and "R", for those of ImageNet-A and ImageNet-R that have it.
    subsets: str
    #: With commas between them.
    names: str


@functools.cache
def classes() -> list[ImageNetClass]:
    return [ImageNetClass(**row) for row in shipped.table("imagenet_classes.csv")]
