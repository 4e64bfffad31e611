"""Which cases a machine's drift slows alike: those that do nearly the same work in the same way."""

import math
from collections.abc import Mapping

from vitbench.schema.axes import AXES
from vitbench.schema.record import Record

_SIZE_TOLERANCE, _MOST_MACS_MOVED = 0.25, 0.05


def _are_alike(first: Record, second: Record) -> bool:
    ours, theirs = first.counts, second.counts
    if ours is None or theirs is None or ours.uncounted != theirs.uncounted:
        return False
    if any(getattr(first.ran, key) != getattr(second.ran, key) for key in (*AXES, "size")):
        return False
    sizes = (
        (getattr(ours, key), getattr(theirs, key)) for key in ("params", "macs", "activations")
    )
    moved = sum(
        abs(macs / (ours.macs or 1) - theirs.by_kind[kind] / (theirs.macs or 1)) / 2
        for kind, macs in ours.by_kind.items()
    )
    return moved <= _MOST_MACS_MOVED and all(
        math.isclose(*each, rel_tol=_SIZE_TOLERANCE) for each in sizes
    )


def makes(records: Mapping[str, Record]) -> dict[str, int]:
    """A number for each case, which it shares only with cases that are all like it."""
    found: list[list[str]] = []
    for case, record in records.items():
        own = next(
            (each for each in found if all(_are_alike(record, records[c]) for c in each)), None
        )
        if own is None:
            found.append(own := [])
        own.append(case)
    return {case: number for number, cases in enumerate(found) for case in cases}
