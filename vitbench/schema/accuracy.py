"""Labelled images as a case names them, and what scoring a model on them found."""

from pathlib import PurePosixPath
from typing import NamedTuple

from vitbench.schema.axes import Frozen
from vitbench.schema.metrics import Quantity

#: The signs in `Accuracy.ranks`: the true class's place among the model's first five, or neither.
RIGHT, WRONG, NOT_SCORED = "12345", "0", "-"
#: A model's keys that say how its outputs are read.
OUTPUT_KEYS = ("scored_output", "positive_above")
CHECKSUM_LENGTH = 2


class Dataset(Frozen):
    """Paths are relative to the suite."""

    path: str
    #: A file, or for Parquet a column.
    labels: str | None = None
    #: The classes in order, or a file of them.
    classes: tuple[str, ...] | str | None = None
    limit: int | None = None

    @property
    def name(self) -> str:
        """Return the dataset's name without the folders above it, which may be someone's home."""
        return PurePosixPath(self.path.replace("\\", "/")).name or self.path


class Prediction(Frozen):
    """A line of a case's file in predictions/. An image that could not be read has only `damage`."""

    #: Its place in the dataset.
    position: int
    image: str
    #: Both are numbers of the model's outputs. None is predicted if an output was not finite.
    label: int | None = None
    predicted: int | None = None
    #: The label's place among the outputs, from 1.
    rank: int | None = None
    damage: str | None = None
    #: Of its file.
    checksum: str | None = None
    #: True if an EXIF tag says to turn it.
    turned: bool | None = None
    #: Its share of its batch's MACs, if the cost depends on the image.
    macs: int | None = None


class Accuracy(Frozen):
    top1: Quantity
    top5: Quantity
    #: A sign for each image of the dataset, in its order, so that any two cases can be paired.
    ranks: str
    #: Of the images' names, sizes and labels.
    digest: str
    #: How labels were matched with outputs.
    method: str
    damaged: int = 0
    #: A checksum of each scored image's file, in their order. A stored run may have none.
    checksums: str = ""

    def checksum_at(self) -> dict[int, str]:
        """Return each scored image's checksum, by its place in the dataset."""
        places = (place for place, rank in enumerate(self.ranks) if rank != NOT_SCORED)
        starts = range(0, len(self.checksums), CHECKSUM_LENGTH)
        checksums = (self.checksums[start : start + CHECKSUM_LENGTH] for start in starts)
        return dict(zip(places, checksums, strict=False))

    def is_of_the_same_images(self, other: "Accuracy") -> bool:
        """Tell whether two scores are of one set of images.

        Either may have scored only some of them.
        """
        if self.digest != other.digest or self.checksums == other.checksums:
            return self.digest == other.digest
        ours, theirs = self.checksum_at(), other.checksum_at()
        return all(ours[place] == theirs[place] for place in ours.keys() & theirs.keys())

    @property
    def images_scored(self) -> int:
        return len(self.ranks) - self.ranks.count(NOT_SCORED)


class Disagreement(NamedTuple):
    """Of the images that two cases both scored, those that only the first or the second got right."""

    lost: float
    gained: float
    images: float
