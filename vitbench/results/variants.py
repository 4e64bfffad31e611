"""What a set of rows shares, and what sets each apart."""

import re
from collections.abc import Sequence

from vitbench.results.row import Row, grouped
from vitbench.schema import words

_CHANGE_COUNTS = {"mode", "fuse", "checkpointing", "train_only", "run"}


def _values(rows: Sequence[Row], axis: str) -> set[str]:
    values = {row.settings[axis] for row in rows if axis in row.settings}
    return values - {""} if axis == "attention" else values  # some models have none


def varying_axes(rows: Sequence[Row]) -> list[str]:
    axes = dict.fromkeys(axis for row in rows for axis in row.settings)
    return [axis for axis in axes if len(_values(rows, axis)) > 1]


def with_variants(rows: Sequence[Row], ignoring: Sequence[str] = ()) -> list[Row]:
    axes = [axis for axis in varying_axes(rows) if axis not in ignoring]

    def variant(row: Row) -> str:
        settings = {**row.settings, "runtime": row.ran.runtime}  # torch too has its name here
        stated = ", ".join(filter(None, map(settings.get, axes)))
        return stated or ("default" if axes else "")

    return [row.but(variant=variant(row)) for row in rows]


def shared_settings(rows: Sequence[Row]) -> str:
    """Say what all the rows have in common."""
    axes = dict.fromkeys(axis for row in rows for axis in row.settings)
    shared = [_values(rows, axis) for axis in sorted(axes, key=lambda axis: axis != "hardware")]
    return ", ".join(word for values in shared if len(values) == 1 for word in values if word)


def caption_settings(rows: Sequence[Row]) -> str:
    """Return `shared_settings` for a caption, which must also say how many threads a CPU used."""
    shared = shared_settings(rows)
    threads = {row.conditions.threads for row in rows if row.conditions}
    on_a_cpu = all(row.case.on_host for row in rows)
    if on_a_cpu and len(threads) == 1 and not rows[0].ran.threads:
        return f"{shared}, {words.counted(threads.pop(), 'thread')}"
    return shared


def once_per_count(rows: Sequence[Row]) -> list[Row]:
    """Return one row for each count, since counts do not depend on device, precision or batch."""
    axes = {axis for row in rows for axis in row.settings} - _CHANGE_COUNTS
    counted = with_variants([row for row in rows if "macs" in row.figures], list(axes))
    same = grouped(counted, lambda row: (row.title, row.ran.size, row.figures["macs"]))
    return [min(alike, key=lambda row: len(row.caveats)) for alike in same.values()]


def without_prefixes(rows: Sequence[Row]) -> list[Row]:
    """Shorten timm:resnet50 to resnet50 for a paper, unless two models would then share a name."""

    def bare(label: str) -> str:
        return re.sub("^(timm|torchvision|hf):", "", label)

    labels = {row.case.label for row in rows}
    if len(set(map(bare, labels))) < len(labels):
        return list(rows)
    return [row.relabelled(label=bare(row.case.label)) for row in rows]


def have_one_size_each(rows: Sequence[Row]) -> bool:
    """Return whether no model is there at two sizes."""
    return len({(row.name, row.ran.size) for row in rows}) == len({row.name for row in rows})
