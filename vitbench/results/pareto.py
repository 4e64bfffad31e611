"""Which cases no other beats on two columns at once: the Pareto front."""

from collections.abc import Sequence

from vitbench.published import accuracy
from vitbench.results.columns import Column
from vitbench.results.entries import Entry, grouped


def main_cost(entries: Sequence[Entry]) -> str:
    """What a score is set against: a time if most models have one, and otherwise MACs."""
    models = {entry.name for entry in entries}
    for metric in ("latency", "throughput"):
        if 2 * len({entry.name for entry in entries if metric in entry.figures}) > len(models):
            return metric
    return "macs"


def first_size(entries: Sequence[Entry], score: Column) -> list[Entry]:
    """A model with one score for all its sizes is shown at the first of them only."""
    kept = []
    for own in grouped(filter(score.read, entries), lambda entry: entry.name).values():
        by_size = len({score.read(entry) for entry in own}) > 1
        kept += [entry for entry in own if by_size or entry.case.size == own[0].case.size]
    return kept


def pretraining(entry: Entry, *columns: Column) -> str | None:
    """The data behind a published top-1, if one is shown and it is more than ImageNet-1k."""
    if not any(column.source == "published" for column in columns):
        return None
    found = accuracy.of(entry.case, same_size=True)
    if found is None or found.pretraining == "in1k":
        return None
    return accuracy.PRETRAINING[found.pretraining]


def _beats(first: Entry, second: Entry, x: Column, y: Column) -> bool:
    if (on_y := y.lead(first, second)) not in (0, 1):
        return False
    return {on_y, x.lead(first, second)} in ({1}, {0, 1})


def of(entries: Sequence[Entry], x: Column, y: Column) -> list[list[Entry]]:
    """A front for each device, in the order of x. A lead within noise removes no case from it."""
    usable = [e for e in entries if x.decides(e) and y.decides(e) and not pretraining(e, x, y)]
    by_device = x.needs_a_device or y.needs_a_device
    found = []
    for rivals in grouped(usable, lambda e: by_device and e.settings.get("hardware")).values():
        front: list[Entry] = []
        for entry in rivals:
            if not any(_beats(member, entry, x, y) for member in front):
                front = [member for member in front if not _beats(entry, member, x, y)] + [entry]
        found.append(sorted(front, key=lambda entry: x.shown(entry) or 0))
    return found
