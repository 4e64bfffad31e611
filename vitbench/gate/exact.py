"""Parameters, MACs and memory, which need no statistics."""

from dataclasses import replace

from vitbench.gate import estimates
from vitbench.gate.outcomes import Change, Verdict, listed
from vitbench.schema import metrics
from vitbench.schema.costs import Counts, ModuleCounts
from vitbench.schema.metrics import OPERATOR_METRICS, Quantity
from vitbench.schema.record import MOST_FP32_ERROR, Record
from vitbench.suite.check_keys import Check

# A process's resident memory moves by up to this much from one run to the next.
_RESIDENT_SHARE, _RESIDENT_BYTES = 0.1, 8 * 2**20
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


def _change(metric: str, before: float, after: float, tolerance: float, detail: str) -> Change:
    verdict: Verdict = "unchanged"
    if abs(after - before) > tolerance * before:
        verdict = "regressed" if after > before else "improved"
    ratio = Quantity.exactly(after / before) if before else None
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
    detail = listed(modules) or "temporary tensors: no module's weights or output changed"
    if before.memory and after.memory and same_conditions(before, after):
        if after.deployment:
            tolerance = max(tolerance, _RESIDENT_SHARE, _RESIDENT_BYTES / before.memory.peak_bytes)
        return _change(
            "memory", before.memory.peak_bytes, after.memory.peak_bytes, tolerance, detail
        )
    if before.predicted_memory and after.predicted_memory:
        peaks = before.predicted_memory.peak_bytes, after.predicted_memory.peak_bytes
        return _change("predicted_memory", *peaks, tolerance, detail)
    weights = old.by_module[""].weight_bytes, new.by_module[""].weight_bytes
    return _change("weight_memory", *weights, tolerance, detail)


def _largest_batch(before: int, after: int, tolerance: float, detail: str) -> Change:
    """Peaks at two batch sizes say nothing: with `max`, both are just under the limit."""
    change = _change("largest_batch", before, after, tolerance, detail)
    opposite: dict[Verdict, Verdict] = {"regressed": "improved", "improved": "regressed"}
    return replace(change, verdict=opposite.get(change.verdict, change.verdict))


def _uncounted_work(old: Counts, new: Counts, tolerance: float) -> list[Change]:
    """Its MACs are unknown, but not whether it grew: we know the elements that it touched."""
    then, now = old.uncounted_elements, new.uncounted_elements
    grown = [
        name
        for name in new.uncounted
        if name not in old.uncounted or (name in then and now[name] > then[name] * (1 + tolerance))
    ]
    if not grown:
        return []
    before, after = (sum(side.get(name, 0) for name in grown) for side in (then, now))
    detail = f"More work that MACs leave out: {listed(grown, ', ')}."
    return [
        replace(_change("uncounted_work", before, after, 0, ""), verdict="regressed", detail=detail)
    ]


def doubted(change: Change, before: Record, after: Record) -> Change:
    """A marked figure cannot show that all is well."""
    metric = "memory" if change.metric in ("weight_memory", "largest_batch") else change.metric
    doubts = dict.fromkeys([*before.doubts(metric), *after.doubts(metric)])
    old, new = before.counts, after.counts
    moved_into_view = False
    if old and new and old.uncounted and metric in OPERATOR_METRICS:
        then, now = old.uncounted_elements, new.uncounted_elements
        if then and then == now:  # what is left out is the same, so the rest can be compared
            doubts.pop(old.every_mark[0].text, None)
        moved_into_view = any(
            name not in new.uncounted or now.get(name, 0) < then.get(name, 0)
            for name in old.uncounted
        )
    if not doubts or (change.verdict == "regressed" and not moved_into_view):
        return change
    detail = f"In doubt: {'; '.join(text.rstrip('.') for text in doubts)}. {change.detail}"
    return replace(change, verdict="inconclusive", detail=detail.strip())


def _figures(before: Record, after: Record, tolerances: Check) -> list[Change]:
    old, new = before.counts, after.counts
    if old is None or new is None:
        return []
    then, now, changes = before.figures, after.figures, []
    for name in (*metrics.shown_in("gate"), "fvcore"):
        if name in metrics.COUNTED and name in then and name in now:
            detail = listed(_changed_modules(old, new, name)) if name in _MODULE_FIELDS else ""
            tolerance = getattr(tolerances, "macs" if name == "fvcore" else name, 0)
            changes.append(_change(name, then[name].value, now[name].value, tolerance, detail))
    changes += _uncounted_work(old, new, tolerances.macs)
    if before.status == after.status == "ok":
        changes += _memory_changes(before, after, old, new, tolerances.memory)
        changes += estimates.compare(before, after, tolerances.estimate)
    return [doubted(change, before, after) for change in changes]


def _outputs(before: Record, after: Record) -> list[Change]:
    """Outputs that turned wrong, and quantised ones that moved much further from the reference."""
    if after.outputs_wrong and not before.outputs_wrong:
        detail = f"Now {after.doubts('output_error')[-1]}."
        return [Change("output_error", "regressed", detail=detail)]
    old, new = (record.fidelity and record.fidelity.error for record in (before, after))
    if old and new and new > max(2 * old, MOST_FP32_ERROR):
        return [_change("output_error", old, new, 0, "Its outputs are further from eager fp32's.")]
    return []


def _memory_changes(
    before: Record, after: Record, old: Counts, new: Counts, tolerance: float
) -> list[Change]:
    memory = _memory(before, after, old, new, tolerance)
    if before.batch_size and after.batch_size and before.batch_size != after.batch_size:
        modules = _changed_modules(old, new, "weight_bytes") or _changed_shapes(old, new)
        return [_largest_batch(before.batch_size, after.batch_size, tolerance, listed(modules))]
    if memory.metric != "weight_memory":
        return [memory]
    detail = "Only weights were compared: the two sides have no peak that is alike."
    return [memory, Change("memory", "inconclusive", detail=detail)]


def failed_now(status: str, reason: str | None) -> Change:
    detail = f"It now ends in {status}. {reason}"
    return Change("case", "regressed", detail=detail, acceptable=status != "error")


def _fate(before: Record | None, after: Record) -> list[Change]:
    """What there is to say if either side did not run to its end."""
    was = before.status if before else None
    if after.status == "error" or (was == "ok" and after.status != "ok"):
        return [failed_now(after.status, after.reason)]
    if before is None:
        return [Change("case", "inconclusive", detail="It is new, so it has no earlier figures.")]
    if was == after.status == "unsupported":
        return [Change("case", "inconclusive", detail=f"It is unsupported. {after.reason}")]
    if after.status != "ok":
        detail = (
            f"It ends in {after.status}, and before in {was}. {after.reason} Give it more time or "
            "memory, or take it out of the suite."
        )
        return [Change("case", "not compared", detail=detail)]
    if was == "error":
        return [
            Change("case", "not compared", detail=f"Before, it ended in error. {before.reason}")
        ]
    if was != "ok":
        return [Change("case", "new", detail=f"It now runs. Before: {was}. {before.reason}")]
    return []


def compare(before: Record | None, after: Record | None, tolerances: Check) -> list[Change]:
    """None stands for a case that one side does not have."""
    if after is None:
        return [Change("case", "regressed", detail="It vanished from the suite.")]
    fate = _fate(before, after)
    if before is None or any(change.verdict == "regressed" for change in fate):
        return fate
    return [*fate, *_outputs(before, after), *_figures(before, after, tolerances)]
