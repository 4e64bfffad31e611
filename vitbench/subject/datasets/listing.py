"""A dataset's images and labels, without their pixels."""

import hashlib
import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.schema.words import printable

#: Gives an image's file as bytes. It may be called from any thread, and may raise OSError.
Fetch = Callable[[], bytes]
_MOST_SAMPLED, _MOST_SAMPLED_SHARE = 32, 0.2
_NO_LABEL = ("", "n/a", "N/A", "#N/A", "<NA>", "nan", "NaN", "null", "NULL", "\\N")


def label_in(cell: str) -> str | None:
    """Return a cell's label.

    LOC_val_solution.csv has boxes after the id, and pandas writes 3 as 3.0 beside a gap.
    """
    if cell in _NO_LABEL:
        return None
    if re.fullmatch(r"n\d{8}( [n\d ]+)", cell):
        return cell[:9]
    if (
        re.fullmatch(r"-?\d(\.\d+)?[eE][+-]\d\d", cell) and float(cell).is_integer()
    ):  # as NumPy saves
        return str(int(float(cell)))
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


class Item(NamedTuple):
    name: str
    #: As the dataset writes it.
    label: str | None
    size_bytes: int
    #: Where its reader finds it.
    place: Any


@dataclass(frozen=True)
class Listing:
    items: Sequence[Item]
    #: Is given some of the items, in their order, since archives are read from start to end.
    reader: Callable[[Sequence[Item]], Iterator[Fetch]]
    #: Every class that it tells of, even with no image. Labels that are numbers count in these.
    classes: Sequence[str] = ()
    numbers_are_places: bool = False
    #: Whether its labels are numbers that seem to start at 1, as the ImageNet devkit's do.
    counts_from_one: bool = False
    #: What was left out, in words.
    notes: tuple[str, ...] = ()

    def without_the_unlabelled(self) -> "Listing":
        kept = [item for item in self.items if item.label not in (None, "", "-1")]
        if not kept:
            raise InputError(
                "no image has a label. A test split has -1 for all: give the validation split."
            )
        if left_out := len(self.items) - len(kept):
            first = next(item for item in self.items if item.label in (None, "", "-1"))
            note = f"left out for having no label: {words.counted(left_out, 'image')}, such as {printable(first.name)}"
            return replace(self, items=kept, notes=(*self.notes, note))
        return self

    @cached_property
    def digest(self) -> str:
        """Return a digest of the dataset.

        Sizes tell compressed images apart, and where they cannot, a few are read.
        """
        sha = hashlib.sha256(ascii([item[:3] for item in self.items]).encode())
        if 2 * len({item.size_bytes for item in self.items}) <= len(self.items):
            for fetch in self.read(self.spare()):
                with suppress(OSError):
                    sha.update(fetch())
        return sha.hexdigest()[:16]

    @cached_property
    def _shuffled(self) -> list[int]:
        # Python promises the same numbers from random() in every release, but not from shuffle().
        chance = random.Random(0)
        return sorted(range(len(self.items)), key=lambda _: chance.random())

    def chosen(self, limit: int | None) -> list[int]:
        """Return the positions of a seeded sample, which holds every smaller one."""
        return sorted(self._shuffled[:limit])

    def spare(self) -> list[int]:
        """Return a few positions to time and calibrate on: the last that any limit would choose."""
        count = min(_MOST_SAMPLED, max(int(_MOST_SAMPLED_SHARE * len(self.items)), 1))
        return sorted(self._shuffled[-count:])

    def read(self, positions: Sequence[int]) -> Iterator[Fetch]:
        return self.reader([self.items[position] for position in positions])
