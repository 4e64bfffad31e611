"""Named images get their labels: from the folders that they are in, or from a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.subject.datasets import label_files
from vitbench.subject.datasets.classes import wordnet_id
from vitbench.subject.datasets.folders import is_hidden, split_of
from vitbench.subject.datasets.listing import Listing


def refuse_several_splits(shards: Sequence[Path], folder: Path) -> None:
    places = (
        shard.relative_to(folder) if shard.is_relative_to(folder) else shard for shard in shards
    )
    splits = {split for place in places if (split := split_of(str(place)))}
    if len(splits) > 1:
        raise InputError(
            f"{folder} holds several splits: {words.listed(sorted(splits))}. Name one, with a "
            "pattern such as 'data/validation-*'."
        )


def _by_folder(listing: Listing, path: Path) -> Listing:
    parts, classes = [item.name.split("/")[:-1] for item in listing.items], listing.classes
    while len(tops := {part[0] for part in parts if part}) == 1 and min(map(len, parts)) > 1:
        if wordnet_id(*tops):
            break
        parts, classes = [part[1:] for part in parts], ()  # an archive's one outer folder
    if not tops:
        raise InputError(
            f"{path} has no folder for each class. Give a file of labels, as `labels` or --labels."
        )
    if len(tops) > 1 and all(top.isalpha() and split_of(top) for top in tops):
        raise InputError(f"{path} holds the splits {words.listed(sorted(tops))}. Name one of them.")
    items = [
        item._replace(label=folders[0] if folders else None)
        for item, folders in zip(listing.items, parts, strict=True)
    ]
    return replace(listing, items=items, classes=classes)


def _lone_table(folder: Path) -> Path | None:
    files = [file for file in folder.glob("*") if not is_hidden(file.name)]
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv", ".txt")]
    return tables[0] if len(tables) == 1 else None


def labelled(listing: Listing, path: Path, file: Path | None) -> Listing:
    """Label a listing.

    With no `file`, one that lies beside the images of a flat folder is taken.
    """
    if len({item.name.rpartition("/")[0] for item in listing.items}) == 1:
        file = file or _lone_table(path)
    return label_files.applied(listing, path, file) if file else _by_folder(listing, path)
