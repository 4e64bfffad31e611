"""A suite's `dataset` becomes labelled images, whichever way they lie on disk. No torch."""

import functools
import glob
from pathlib import Path

from vitbench.datasets import folders, labelling, parquet, tars
from vitbench.datasets.listing import Listing
from vitbench.schema import names
from vitbench.schema.accuracy import Dataset
from vitbench.schema.errors import InputError


def _shards(path: Path) -> list[Path]:
    """The file that `path` names, those that it matches, or those of a folder without images."""
    if path.is_dir():
        found = [path / name for name in folders.walk(path)]
        if any(folders.is_image(file.name) for file in found):
            return []
    else:
        found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    shards = [file for file in found if file.name.lower().endswith((".parquet", *tars.SUFFIXES))]
    if not found:
        raise InputError(f"{path} is empty." if path.is_dir() else f"there is no {path}.")
    if not shards:
        raise InputError(
            f"{path} has no image ({', '.join(folders.SUFFIXES)}), and no .parquet or .tar file."
        )
    labelling.refuse_several_splits(shards, path if path.is_dir() else path.parent)
    return shards


def _listing(dataset: Dataset, folder: Path) -> Listing:
    path = names.file_of(dataset.path, folder)
    labels = names.file_of(dataset.labels, folder) if dataset.labels else None
    if not (shards := _shards(path)):
        return labelling.labelled(folders.unlabelled(path), path, labels)
    if all(shard.suffix.lower() == ".parquet" for shard in shards):
        return parquet.listing(shards, dataset.labels)
    return tars.listing(shards, labels)


@functools.cache
def listing(dataset: Dataset, folder: Path) -> Listing:
    """No image is decoded. Raises InputError if there is none with a label."""
    try:
        return _listing(dataset, folder).without_the_unlabelled()
    except InputError as error:
        raise InputError(f"dataset: {error}") from None
    except OSError as error:
        raise InputError(f"dataset: cannot read {error.filename}: {error.strerror}.") from None


def files_of(dataset: Dataset, folder: Path) -> list[Path]:
    """The files and folders that scoring on it reads."""
    path = names.file_of(dataset.path, folder)
    shards = _shards(path)
    beside = [shard.parent / name for shard in shards for name in tars.CLASS_FILES]
    lists = [each for each in (dataset.labels, dataset.classes) if isinstance(each, str)]
    return [path, *shards, *beside, *(names.file_of(each, folder) for each in lists)]
