"""Whether two records are of the same model, judged by what was built and not by its name."""

from typing import NamedTuple

from vitbench.schema import names, words
from vitbench.schema.axes import AXES
from vitbench.schema.record import Record
from vitbench.store import privacy

_PARTS = {"graph": "its operators", "weights": "its weights", "inputs": "its inputs"}


class Footing(NamedTuple):
    """What two runs have in common, which decides what a difference between them shows."""

    same_machine: bool = True
    same_torch: bool = True
    #: The other libraries whose versions differ.
    other_versions: frozenset[str] = frozenset()


def place(record: Record) -> tuple[str, str] | None:
    """Return the node and the hardware that it ran on."""
    where = record.conditions
    return (privacy.node(where.node), where.hardware) if where else None


def _built_alike(before: Record, after: Record) -> bool:
    """Some settings change the operators of one and the same model."""
    axes = ["mode", "attention", *(name for name, axis in AXES.items() if axis.transform)]
    return all(getattr(before.ran, axis) == getattr(after.ran, axis) for axis in axes)


def _can_tell(before: Record, after: Record, footing: Footing) -> bool:
    graphs = (record.identity and record.identity.graph for record in (before, after))
    return footing.same_torch and all(graphs)


def changed_parts(before: Record, after: Record, footing: Footing) -> list[str]:
    """In words. Where identities cannot say, as in an older run, unequal counts do."""
    if not _built_alike(before, after):
        return []
    parts = after.identity.differences(before.identity) if after.identity else []
    # Weights that a model draws for itself can differ between processors.
    drawn = not (before.case.weights or after.case.weights or names.is_onnx(after.case.model))
    is_same_place = footing.same_machine and footing.same_torch
    unsure = {"graph": not footing.same_torch, "weights": drawn and not is_same_place}
    found = [_PARTS[part] for part in parts if not unsure.get(part)]
    counted = (m for m in ("params", "macs") if before.decides(m) and after.decides(m))
    differ = any(before.figures[m] != after.figures[m] for m in counted)
    return found or (["its counts"] if differ and not _can_tell(before, after, footing) else [])


def edited_files(before: Record, after: Record) -> list[str]:
    old, new = before.imported or {}, after.imported or {}
    return [file for file in new if old.get(file, new[file]) != new[file]]


def is_changed(before: Record, after: Record, footing: Footing) -> bool:
    """An edit that leaves the same operators and weights, such as to a comment, is no change."""
    unknown = edited_files(before, after) and not _can_tell(before, after, footing)
    return bool(unknown or changed_parts(before, after, footing))


def in_words(before: Record, after: Record, footing: Footing) -> list[str]:
    parts, files = changed_parts(before, after, footing), edited_files(before, after)
    found = [f"{words.listed(parts)} changed"] if parts else []
    if files:
        found.append(f"edited: {words.listed(files, 5)}")
        if not is_changed(before, after, footing):
            found.append("what was built is the same")
    return found
