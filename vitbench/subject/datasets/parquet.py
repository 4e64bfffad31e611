"""Parquet shards, as Hugging Face's datasets stores images."""

import itertools
import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from vitbench.host import extras
from vitbench.schema.errors import InputError, summary
from vitbench.subject.datasets.listing import Fetch, Item, Listing, label_in

_IMAGES = ("image", "img", "jpg", "jpeg", "png", "webp")
_LABELS = ("label", "labels", "cls", "class", "fine_label", "target")
_ROWS_AT_ONCE, _BUFFER_BYTES = 16, 2**20


def _open(shard: Path) -> Any:
    return extras.load("pyarrow.parquet").ParquetFile(
        shard, buffer_size=_BUFFER_BYTES, pre_buffer=False
    )


def _column(shard: Path, present: Sequence[str], wanted: Sequence[str], what: str) -> str:
    if heading := next((name for name in wanted if name in present), None):
        return heading
    raise InputError(
        f"{shard} has no column of {what} ({' or '.join(wanted)}). It has {', '.join(present)}."
    )


def _class_names(schema: Any, column: str) -> list[str]:
    stated = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return stated.get("info", {}).get("features", {}).get(column, {}).get("names", [])


def _items(shard: Path, labels: str | None) -> tuple[list[Item], list[str]]:
    with _open(shard) as file:
        schema, size = file.schema_arrow, shard.stat().st_size
        image = _column(shard, schema.names, _IMAGES, "images")
        label = _column(shard, schema.names, [labels] if labels else _LABELS, "`labels`")
        rows = file.read(columns=[label, f"{image}.path"]).to_pylist()

    def item(number: int, row: dict[str, Any]) -> Item:
        name = (row.get(image) or {}).get("path") or f"{shard.name}, row {number}"
        value = "" if row[label] is None else row[label]
        return Item(name, label_in(str(value)), size, (shard, image, number))

    return list(itertools.starmap(item, enumerate(rows))), _class_names(schema, label)


def _fetch(shard: Path, cell: Any) -> Fetch:
    if isinstance(cell, dict) and cell.get("path") and not cell.get("bytes"):
        return (shard.parent / cell["path"]).read_bytes
    return partial(bytes, (cell.get("bytes") if isinstance(cell, dict) else cell) or b"")


def _read(items: Sequence[Item]) -> Iterator[Fetch]:
    for (shard, image), shard_items in itertools.groupby(items, lambda item: item.place[:2]):
        wanted = {item.place[2] for item in shard_items}
        with _open(shard) as file:
            end = 0
            for group in range(file.num_row_groups):
                rows = range(end, end := end + file.metadata.row_group(group).num_rows)
                if not wanted.isdisjoint(rows):
                    batches = file.iter_batches(_ROWS_AT_ONCE, [group], [image], use_threads=False)
                    cells = (cell for batch in batches for cell in batch.column(0))
                    for row, cell in zip(rows, cells, strict=True):
                        if row in wanted:
                            yield _fetch(shard, cell.as_py())


def listing(shards: Sequence[Path], labels: str | None) -> Listing:
    """List the images in these shards. `labels` names their column."""
    items, names = [], list[str]()
    for shard in shards:
        try:
            shard_items, names = _items(shard, labels)
        except extras.load("pyarrow").ArrowException as error:
            raise InputError(f"{shard} is damaged, or is not Parquet. {summary(error)}") from None
        items += shard_items
    return Listing(items, _read, names, numbers_are_places=bool(names))
