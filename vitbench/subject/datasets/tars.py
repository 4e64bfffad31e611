"""Tar files: WebDataset's shards, with a label beside each image, or an archive of a folder."""

import itertools
import json
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from vitbench.schema.errors import InputError, summary
from vitbench.subject.datasets import classes, labelling
from vitbench.subject.datasets.folders import is_hidden, is_image
from vitbench.subject.datasets.listing import Fetch, Item, Listing

SUFFIXES = (".tar", ".tar.gz", ".tgz")


def class_files(shard: Path) -> list[Path]:
    """Return where its classes may be listed. CLIP-benchmark has them above each split's folder."""
    beside = shard.absolute().parent
    return [beside / "classnames.txt", beside / "classes.txt", beside.parent / "classnames.txt"]


def _label(suffix: str, content: bytes) -> str | None:
    with suppress(ValueError, AttributeError):
        if suffix == ".cls":
            return content.decode().strip()
        fields = json.loads(content)
        return next((str(fields[key]) for key in ("label", "cls") if key in fields.keys()), None)  # noqa: SIM118
    return None


def _items(shard: Path) -> list[Item]:
    items, labels = [], dict[PurePosixPath, str | None]()
    try:
        with tarfile.open(shard) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                path = PurePosixPath(member.name.lstrip("/"))
                if is_image(str(path)):
                    items.append(Item(str(path), None, member.size, (shard, member.offset_data)))
                elif path.suffix in (".cls", ".json") and not is_hidden(str(path)):
                    content, key = archive.extractfile(member), path.with_suffix("")
                    labels[key] = labels.get(key) or _label(
                        path.suffix, content.read() if content else b""
                    )
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{shard} is damaged or cut short. {summary(error)}") from None
    return [
        item._replace(label=labels.get(PurePosixPath(item.name).with_suffix(""))) for item in items
    ]


def _read(items: Sequence[Item]) -> Iterator[Fetch]:
    for shard, shard_items in itertools.groupby(items, lambda item: item.place[0]):
        with tarfile.open(shard) as archive:
            for item in shard_items:
                member = tarfile.TarInfo()
                member.offset_data, member.size = item.place[1], item.size_bytes
                content = archive.extractfile(member)
                yield partial(bytes, content.read() if content else b"")


def listing(shards: Sequence[Path], labels: Path | None) -> Listing:
    items = [item for shard in shards for item in _items(shard)]
    if not items:
        raise InputError(f"{shards[0]} holds no image.")
    if labels or all(item.label is None for item in items):
        return labelling.labelled(Listing(items, _read), shards[0], labels)
    names = next((classes.read(file) for file in class_files(shards[0]) if file.is_file()), [])
    return Listing(items, _read, names, numbers_are_places=bool(names))
