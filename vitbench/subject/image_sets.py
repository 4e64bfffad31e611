"""The images that every figure is over, for a model whose cost depends on the image."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.subject import datasets
from vitbench.subject.datasets import folders, pixels
from vitbench.subject.datasets.listing import Listing
from vitbench.subject.datasets.pixels import Damaged
from vitbench.subject.subject import Subject

MOST_OF_A_FOLDER = 1000


class ImageSet(NamedTuple):
    listing: Listing
    positions: list[int]

    def _readable(self, positions: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        for position, fetch in zip(positions, self.listing.read(positions), strict=True):
            with suppress(OSError, Damaged):
                pixels.decode(content := fetch())
                yield position, content

    def batches(self, size: int) -> Iterator[dict[int, bytes]]:
        """Yield the files of each batch by their positions, as scoring would batch them."""
        readable = self._readable(self.positions)
        while batch := dict(itertools.islice(readable, size)):
            yield batch

    def read(self, batches: Sequence[Sequence[int]]) -> list[list[bytes]]:
        """Return the files of these batches, with one pass through an archive."""
        contents = dict(self._readable(sorted({*itertools.chain(*batches)})))
        return [[contents[position] for position in batch] for batch in batches]


def of(case: Case, folder: Path) -> ImageSet:
    """Return the images that a case scores or, with no dataset, those of its `images`."""
    if case.dataset:
        listing = datasets.listing(case.dataset, folder)
        is_calibrated_on_it = case.precision == "int8" and not case.images
        held_out = set(listing.spare() if is_calibrated_on_it else ())
        chosen = listing.chosen(case.dataset.limit)
        return ImageSet(listing, [position for position in chosen if position not in held_out])
    listing = folders.unlabelled(names.file_of(str(case.images), folder))
    total = len(listing.items)
    count = min(total, MOST_OF_A_FOLDER)
    return ImageSet(listing, [n * total // count for n in range(count)])


def showing(subject: Subject, contents: Sequence[bytes]) -> Subject:
    """Return the subject with these image files as its inputs."""
    assert subject.images
    return replace(subject, images=replace(subject.images, contents=tuple(contents)))
