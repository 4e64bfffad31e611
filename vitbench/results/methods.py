"""Figures that share a name, and were taken in ways that cannot be set against each other."""

from collections.abc import Iterable

from vitbench.schema.record import Record

ALLOCATED, RESIDENT = "the allocator's peak", "resident memory"


def of(record: Record, metric: str) -> str:
    """In words. It is empty for a figure that is only ever taken in one way."""
    if metric != "memory" or record.memory is None:
        return ""
    return ALLOCATED if record.has_exact_memory else RESIDENT


def are_mixed(records: Iterable[Record], metric: str) -> bool:
    return len({of(record, metric) for record in records} - {""}) > 1


def notes(records: Iterable[Record], metric: str) -> list[str]:
    if not are_mixed(records, metric):
        return []
    return [
        "Memory was taken in two ways, which cannot be compared. The allocator's peak counts "
        "torch's tensors. Resident memory is what the system saw another runtime take."
    ]
