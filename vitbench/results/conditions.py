"""Whether two rows were measured under the same conditions. `compare` and `check` both ask here."""

from collections.abc import Iterable

from vitbench.results.row import Row
from vitbench.schema import metrics
from vitbench.schema.caveats import Caveat
from vitbench.store import privacy

#: Where a case ran. A machine's CPU and its GPU are two places, and so are two nodes of a cluster.
PLACE = frozenset({"machine", "node", "hardware"})
#: What a measurement depends on, wherever it was taken. CI gives each job another node.
SET_UP = frozenset({"hardware", "threads", "torch", "batch_size"})
WAY_OF_TIMING = "way of timing"
_MIXED_MEMORY = (
    "Memory was taken in two ways, which cannot be compared. The allocator's peak counts "
    "torch's tensors. Resident memory is what the system saw another runtime take."
)


def _known(row: Row) -> dict[str, object]:
    known: dict[str, object] = {"machine": row.environment.machine, "batch_size": row.batch_size}
    if row.conditions:
        known |= row.conditions.model_dump() | {"node": privacy.node(row.conditions.node)}
    if row.latency or row.throughput:
        known[WAY_OF_TIMING] = row.is_timed_in_another_way
    return {name: value for name, value in known.items() if value is not None}


def unlike(before: Row, after: Row) -> set[str]:
    """Return the names of the conditions that are known to differ. A library's is its own name."""
    old, new = _known(before), _known(after)
    differing = {name for name in old.keys() & new if old[name] != new[name]}
    versions = before.environment.versions.items() ^ after.environment.versions.items()
    differing |= {library for library, _ in versions}
    if before.is_published or after.is_published:
        differing.add("machine")
    return differing


def on_two_machines(before: Row, after: Row) -> bool:
    return not PLACE.isdisjoint(unlike(before, after))


def mixed_methods(rows: Iterable[Row], metric: str) -> tuple[Caveat, ...]:
    """Return a caveat if these rows took this figure in ways that cannot be compared."""
    if len({row.method(metric) for row in rows} - {""}) > 1:
        return (Caveat.of("unlike_methods", _MIXED_MEMORY),)
    return ()


def caveats_between(before: Row, after: Row, metric: str) -> tuple[Caveat, ...]:
    """Return why this figure of the two cannot be set side by side, though each is right."""
    if metric in metrics.PER_BATCH and before.batch_size != after.batch_size:
        text = f"batch {after.batch_size} against {before.batch_size}"
        return (Caveat.of("unlike_batches", text),)
    if mixed_methods((before, after), metric):
        text = f"{after.method(metric)} against {before.method(metric)}"
        return (Caveat.of("unlike_methods", text),)
    return ()
