"""Parameters, MACs and memory, which need no statistics."""

from vitbench.gate.outcomes import Change, Verdict
from vitbench.schema import metrics
from vitbench.schema.costs import Counts, ModuleCounts
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.suite.check_keys import Check

_MOST_NAMED = 4
_MODULE_FIELDS = {"params": "parameters", "macs": "MACs", "weight_bytes": "bytes"}


def _changed_modules(before: Counts, after: Counts, field: str) -> list[str]:
    """The modules whose own share changed: what their children's changes do not explain."""
    names = before.by_module.keys() | after.by_module.keys()

    def change(name: str) -> int:
        old, new = (counts.by_module.get(name, ModuleCounts()) for counts in (before, after))
        return getattr(new, field) - getattr(old, field)

    def whole(name: str) -> bool:
        return (name in before.by_module) != (name in after.by_module)

    own = {name: change(name) for name in names}
    for name in names - {""}:
        parent = name.rpartition(".")[0]
        if whole(parent):  # an added or removed block is named once, not part by part
            own[name] = 0
        elif parent in own:
            own[parent] -= change(name)

    def named(name: str) -> str:
        old, new = (getattr(c.by_module.get(name), "buffers", {}) for c in (before, after))
        buffers = (
            [key for key in new if new[key] != old.get(key)] if field == "weight_bytes" else []
        )
        state = " (added)" if name not in before.by_module else " (removed)" * whole(name)
        place = (
            ", ".join(f"{name}.{key}".lstrip(".") for key in buffers) or name or "the model itself"
        )
        return f"{place}{state} {own[name]:+,} {_MODULE_FIELDS[field]}"

    return [named(name) for name in sorted(filter(own.get, names), key=lambda n: (-abs(own[n]), n))]


def _changed_shapes(before: Counts, after: Counts) -> list[str]:
    return [
        f"{name or 'the model'} outputs {module.output_shape}, not {old.output_shape}"
        for name, module in after.by_module.items()
        if (old := before.by_module.get(name)) and old.output_shape != module.output_shape
        # A module that one side never calls has no shape there to compare.
        if None not in (old.output_shape, module.output_shape)
    ]


def _listed(descriptions: list[str]) -> str:
    rest = len(descriptions) - _MOST_NAMED
    return "; ".join(descriptions[:_MOST_NAMED] + [f"and {rest} more"] * (rest > 0))


def _change(metric: str, before: float, after: float, tolerance: float, detail: str) -> Change:
    verdict: Verdict = "unchanged"
    if abs(after - before) > tolerance * before:
        verdict = "regressed" if after > before else "improved"
    ratio = Quantity(*[after / before] * 3) if before else None
    return Change(metric, verdict, before, after, ratio, detail if before != after else "")


def same_conditions(before: Record, after: Record) -> bool:
    """Whether measurements of the two can be compared."""
    old, new = (
        record.conditions and record.conditions.model_dump(exclude={"node", "gpu_uuid"})
        for record in (before, after)
    )
    return old is not None and old == new and before.batch_size == after.batch_size


def _memory(before: Record, after: Record, old: Counts, new: Counts, tolerance: float) -> Change:
    """Measured peaks depend on the machine's kernels, so between machines predictions stand in."""
    modules = _changed_modules(old, new, "weight_bytes") or _changed_shapes(old, new)
    detail = _listed(modules) or "temporary tensors: no module's weights or output changed"
    if before.memory and after.memory and same_conditions(before, after):
        return _change(
            "memory", before.memory.peak_bytes, after.memory.peak_bytes, tolerance, detail
        )
    if before.predicted_memory and after.predicted_memory:
        peaks = before.predicted_memory.peak_bytes, after.predicted_memory.peak_bytes
        return _change("predicted_memory", *peaks, tolerance, detail)
    weights = old.by_module[""].weight_bytes, new.by_module[""].weight_bytes
    return _change("weight_memory", *weights, tolerance, detail)


def compare(before: Record | None, after: Record | None, tolerances: Check) -> list[Change]:
    """None stands for a case that one side does not have."""
    if after is None:
        return [Change("case", "regressed", detail="It vanished from the suite.")]
    was_ok = before is not None and before.status == "ok"
    if after.status == "error" or (was_ok and after.status != "ok"):
        return [
            Change("case", "regressed", detail=f"It now ends in {after.status}. {after.reason}")
        ]
    if before is None:
        return [Change("case", "inconclusive", detail="It is new, so it has no earlier figures.")]
    changes = []
    for record, side in ((before, "Before, it"), (after, "It")):
        if record.status != "ok":
            changes = [
                Change(
                    "case", "inconclusive", detail=f"{side} ended {record.status}. {record.reason}"
                )
            ]
    old, new = before.counts, after.counts
    if old is None or new is None:
        return changes
    then, now = metrics.of(before), metrics.of(after)
    for name in metrics.shown_in("gate"):
        if name in metrics.COUNTED and name in then and name in now:
            detail = _listed(_changed_modules(old, new, name)) if name in _MODULE_FIELDS else ""
            tolerance = getattr(tolerances, name, 0)
            changes.append(_change(name, then[name].value, now[name].value, tolerance, detail))
    if hidden := sorted(set(new.uncounted) - set(old.uncounted)):
        changes.append(
            Change("case", "inconclusive", detail=f"New uncounted work: {', '.join(hidden)}.")
        )
    changes.append(_memory(before, after, old, new, tolerances.memory))
    if changes[-1].metric == "weight_memory":
        detail = "Only weights were compared: the two sides have no peak that is alike."
        changes.append(Change("memory", "inconclusive", detail=detail))
    return changes
