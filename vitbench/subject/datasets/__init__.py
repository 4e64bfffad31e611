"""A suite's `dataset` becomes labelled images, whichever way they lie on disk. No torch."""

import functools
import glob
import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import Path

from vitbench.schema import names
from vitbench.schema.accuracy import Dataset
from vitbench.schema.errors import InputError
from vitbench.store import files
from vitbench.subject.datasets import folders, labelling, parquet, tars
from vitbench.subject.datasets.listing import Listing

_KEPT_IN = "VITBENCH_LISTINGS"


def _shards(path: Path) -> list[Path]:
    """Return the file that `path` names, those that it matches, or those of a folder without images."""
    if path.is_dir():
        files = [path / name for name in folders.walk(path)]
        if any(folders.is_image(file.name) for file in files):
            return []
    else:
        files = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    shards = [file for file in files if file.name.lower().endswith((".parquet", *tars.SUFFIXES))]
    if not files:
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


def listed_once(scratch: Path) -> dict[str, str]:
    """Return the environment in which workers share each listing, through a folder that only we write."""
    return {_KEPT_IN: str(scratch)}


@functools.cache
def listing(dataset: Dataset, folder: Path) -> Listing:
    """List a dataset's images without decoding any. Raise InputError if none has a label."""
    if not (scratch := os.environ.get(_KEPT_IN)):
        return _afresh(dataset, folder)
    key = hashlib.sha256(ascii([dataset.path, dataset.labels, folder.absolute()]).encode())
    if (kept := Path(scratch, f"listing-{key.hexdigest()[:16]}")).exists():
        return pickle.loads(kept.read_bytes())
    listed = _afresh(dataset, folder)
    _ = listed.digest, listed.spare()  # which it then has ready
    with suppress(OSError), files.replacing(kept) as draft:  # or each worker lists it again
        draft.write_bytes(pickle.dumps(listed))
    return listed


def _afresh(dataset: Dataset, folder: Path) -> Listing:
    try:
        return _listing(dataset, folder).without_the_unlabelled()
    except InputError as error:
        raise InputError(f"dataset: {error}") from None
    except OSError as error:
        raise InputError(f"dataset: cannot read {error.filename}: {error.strerror}.") from None


def files_of(dataset: Dataset, folder: Path) -> list[Path]:
    """Return the files and folders that scoring on it reads."""
    path = names.file_of(dataset.path, folder)
    shards = _shards(path)
    beside = [file for shard in shards for file in tars.class_files(shard)]
    lists = [file for file in (dataset.labels, dataset.classes) if isinstance(file, str)]
    return [path, *shards, *beside, *(names.file_of(list, folder) for list in lists)]
