"""Which cases no other beats on two columns at once: the Pareto front."""

from collections.abc import Sequence

from vitbench.results import methods
from vitbench.results.columns import Column
from vitbench.results.entries import grouped
from vitbench.results.published import accuracy
from vitbench.schema.record import Record


def main_cost(entries: Sequence[Record]) -> str:
    """What a score is set against: a time if most models have one, and otherwise MACs."""
    models = {entry.name for entry in entries}
    for metric in ("latency", "throughput"):
        if 2 * len({entry.name for entry in entries if metric in entry.figures}) > len(models):
            return metric
    return "macs"


def pretraining(entry: Record, *columns: Column) -> str | None:
    """The data behind a published top-1, if one is shown and it is more than ImageNet-1k."""
    if not any(column.source == "published" for column in columns):
        return None
    found = accuracy.of(entry.ran)
    if found is None or found.pretraining == "in1k":
        return None
    return accuracy.PRETRAINING[found.pretraining]


def _beats(first: Record, second: Record, x: Column, y: Column) -> bool:
    if (on_y := y.lead(first, second)) not in (0, 1):
        return False
    return {on_y, x.lead(first, second)} in ({1}, {0, 1})


def of(entries: Sequence[Record], x: Column, y: Column) -> list[list[Record]]:
    """A front for each device and method, in the order of x. A lead within noise removes no case from it."""
    if None in (x.higher_is_better, y.higher_is_better):
        return []
    usable = [e for e in entries if x.decides(e) and y.decides(e) and not pretraining(e, x, y)]
    by_device = x.needs_a_device or y.needs_a_device
    found = []

    def contest(entry: Record) -> tuple[object, ...]:
        hardware = by_device and entry.settings.get("hardware")
        return hardware, methods.of(entry, x.name), methods.of(entry, y.name)

    for rivals in grouped(usable, contest).values():
        front: list[Record] = []
        for entry in rivals:
            if not any(_beats(member, entry, x, y) for member in front):
                front = [member for member in front if not _beats(entry, member, x, y)] + [entry]
        found.append(sorted(front, key=lambda entry: x.shown(entry) or 0))
    return found
