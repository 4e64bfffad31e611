"""What a set of rows shares, and what sets each apart."""

import re
from collections.abc import Sequence

from vitbench.results.row import Row, grouped
from vitbench.schema import words

_CHANGE_COUNTS = {"mode", "fuse", "checkpointing", "run"}


def _values(entries: Sequence[Row], axis: str) -> set[str]:
    values = {entry.settings[axis] for entry in entries if axis in entry.settings}
    return values - {""} if axis == "attention" else values  # some models have none


def varying_axes(entries: Sequence[Row]) -> list[str]:
    axes = dict.fromkeys(axis for entry in entries for axis in entry.settings)
    return [axis for axis in axes if len(_values(entries, axis)) > 1]


def with_variants(entries: Sequence[Row], ignoring: Sequence[str] = ()) -> list[Row]:
    axes = [axis for axis in varying_axes(entries) if axis not in ignoring]

    def variant(entry: Row) -> str:
        settings = {**entry.settings, "runtime": entry.ran.runtime}  # torch too has its name here
        stated = ", ".join(filter(None, map(settings.get, axes)))
        return stated or ("default" if axes else "")

    return [entry.but(variant=variant(entry)) for entry in entries]


def shared_settings(entries: Sequence[Row]) -> str:
    """What all the entries have in common, in words."""
    axes = dict.fromkeys(axis for entry in entries for axis in entry.settings)
    shared = [_values(entries, axis) for axis in sorted(axes, key=lambda axis: axis != "hardware")]
    return ", ".join(word for values in shared if len(values) == 1 for word in values if word)


def caption_settings(entries: Sequence[Row]) -> str:
    """`shared_settings` for a caption, which must also say how many threads a CPU used."""
    shared = shared_settings(entries)
    threads = {entry.conditions.threads for entry in entries if entry.conditions}
    on_a_cpu = all(entry.case.on_host for entry in entries)
    if on_a_cpu and len(threads) == 1 and not entries[0].ran.threads:
        return f"{shared}, {words.counted(threads.pop(), 'thread')}"
    return shared


def once_per_count(entries: Sequence[Row]) -> list[Row]:
    """Counts do not depend on the device, the precision or the batch."""
    axes = {axis for entry in entries for axis in entry.settings} - _CHANGE_COUNTS
    counted = with_variants([entry for entry in entries if "macs" in entry.figures], list(axes))
    same = grouped(counted, lambda e: (e.title, e.ran.size, e.figures["macs"]))
    return [min(alike, key=lambda entry: len(entry.caveats)) for alike in same.values()]


def without_prefixes(entries: Sequence[Row]) -> list[Row]:
    """For a paper, timm:resnet50 is resnet50, unless two models would then share a name."""

    def bare(label: str) -> str:
        return re.sub("^(timm|torchvision|hf):", "", label)

    labels = {entry.case.label for entry in entries}
    if len(set(map(bare, labels))) < len(labels):
        return list(entries)
    return [entry.relabelled(label=bare(entry.case.label)) for entry in entries]


def have_one_size_each(rows: Sequence[Row]) -> bool:
    """Return whether no model is there at two sizes."""
    return len({(row.name, row.ran.size) for row in rows}) == len({row.name for row in rows})
