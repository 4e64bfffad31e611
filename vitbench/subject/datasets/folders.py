"""The images in a folder and below it."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from vitbench.subject.datasets.listing import Fetch, Item, Listing

# Pillow cannot read the last, and that should be said rather than passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif"),
    *(".avif", ".heic"),
)
_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|test)(?![a-z])")


def is_hidden(name: str) -> bool:
    """Tell whether this is something that systems and editors leave beside the data."""
    return any(part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in name.split("/"))


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not is_hidden(name)


def split_of(place: str) -> str | None:
    """Return the last part of a dataset that a path speaks of, if any: train, validation or test."""
    splits = _SPLIT.findall(place.lower())
    return {"tra": "train", "val": "validation", "tes": "test"}[splits[-1][:3]] if splits else None


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Yield each file's path from `folder`, in order.

    Links are followed, unless they lead back up.
    """
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in walk(entry, above | {real}))
        else:
            yield entry.name


def _read(folder: Path, items: Sequence[Item]) -> Iterator[Fetch]:
    return ((folder / item.name).read_bytes for item in items)


def unlabelled(folder: Path) -> Listing:
    def size(file: Path) -> int:
        return file.stat().st_size if file.exists() else 0  # a broken link is a damaged image

    return Listing(
        [Item(name, None, size(folder / name), None) for name in walk(folder) if is_image(name)],
        partial(_read, folder),
        [entry.name for entry in folder.iterdir() if entry.is_dir() and not is_hidden(entry.name)],
    )
