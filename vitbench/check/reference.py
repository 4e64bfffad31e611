"""In a suite with a `reference`, each model's drop from that one is held to `check.top1` too."""

from collections.abc import Sequence
from dataclasses import replace

from vitbench.check.outcomes import Outcome
from vitbench.results import changes, drops
from vitbench.results.row import Row
from vitbench.schema.record import Record


def _with_their_drops(records: Sequence[Record], reference: str) -> list[Row]:
    rows = list(map(Row.of, records))
    return drops.from_reference(rows, reference, rows)


def with_drops(outcomes: list[Outcome], reference: str | None, points: float) -> list[Outcome]:
    """Add the change in each scored case's drop. It grows too if only the reference gets better."""
    # Both sides go by today's labels.
    pairs = {
        place: (earlier.but(case=later.case), later)
        for place, outcome in enumerate(outcomes)
        if (earlier := outcome.earlier) and earlier.accuracy
        if (later := outcome.record) and later.accuracy
    }
    if not reference or all(later.case.label != reference for _, later in pairs.values()):
        return outcomes
    before, after = (
        _with_their_drops(side, reference) for side in zip(*pairs.values(), strict=True)
    )
    updated = list(outcomes)
    for place, old, new in zip(pairs, before, after, strict=True):
        if new.case.label != reference and (change := changes.of_drop(old, new, points)):
            updated[place] = replace(outcomes[place], changes=[*outcomes[place].changes, change])
    return updated
