"""What `check` and `history` hold two versions of a case to, apart from their paired timing."""

from dataclasses import replace

from vitbench.check import attribution
from vitbench.results import changes, columns, conditions
from vitbench.results.changes import Change
from vitbench.results.row import Row
from vitbench.schema import metrics
from vitbench.schema.costs import Counts, Memory
from vitbench.schema.record import MOST_FP32_ERROR, Record
from vitbench.suite.check_keys import Check

# A process's resident memory moves by up to this much from one run to the next.
_RESIDENT_SHARE, _RESIDENT_BYTES = 0.1, 8 * 2**20
_PAST_ANY_DRIFT = 2
_ESTIMATE, _TOP1 = "estimated_throughput", "measured_top1"
VANISHED = Change("case", "regressed", detail="It vanished from the suite.")


def _are_measured_alike(before: Row, after: Row) -> bool:
    both_ran = before.conditions is not None and after.conditions is not None
    return both_ran and conditions.SET_UP.isdisjoint(conditions.unlike(before, after))


def _of_metric(before: Row, after: Row, metric: str, tolerance: float) -> Change:
    return changes.of_figure(before, after, columns.of_metric(metric), tolerance)


def _explained(change: Change, detail: str) -> Change:
    return change if change.before == change.after else replace(change, detail=detail)


def _unapplied(metric: str, key: str, tolerances: Check, detail: str) -> Change:
    """Return the change for a figure that cannot be compared.

    A tolerance that the suite states is never passed over.
    """
    is_stated = key in tolerances.model_fields_set
    return Change(metric, "not compared" if is_stated else "inconclusive", detail=detail)


def _counts(before: Row, after: Row, old: Counts, new: Counts, tolerances: Check) -> list[Change]:
    changed = []
    for name in (*metrics.shown_in("gate"), "fvcore"):
        if name in metrics.COUNTED and name in before.figures and name in after.figures:
            tolerance = getattr(tolerances, "macs" if name == "fvcore" else name, 0)
            change = _of_metric(before, after, name, tolerance)
            changed.append(_explained(change, attribution.of_count(old, new, name)))
    return changed


def _memory(before: Row, after: Row, old: Counts, new: Counts, tolerances: Check) -> list[Change]:
    """Compare peaks.

    Measured ones depend on the machine's kernels, so between machines predictions stand in.
    """
    modules, tolerance = attribution.of_weights(old, new), tolerances.memory

    def of_peaks(metric: str, then: Memory, now: Memory, allowed: float) -> list[Change]:
        detail = attribution.of_peak(old, new, then, now, after.batch_size or 1)
        return [_explained(_of_metric(before, after, metric, allowed), detail)]

    if before.batch_size and after.batch_size and before.batch_size != after.batch_size:
        # Peaks at two batch sizes say nothing: with `max`, both are just under the limit.
        batch = changes.between("largest_batch", before.batch_size, after.batch_size, tolerance)
        return [_explained(changes.doubted(batch, before, after), modules)]
    # A timed case lets cuDNN choose its algorithms by their speed, and their workspaces differ.
    by_luck = after.case.on_cuda and (before.case.is_timed or after.case.is_timed)
    if before.memory and after.memory and _are_measured_alike(before, after) and not by_luck:
        if not after.has_exact_memory:
            tolerance = max(tolerance, _RESIDENT_SHARE, _RESIDENT_BYTES / before.memory.peak_bytes)
        return of_peaks("memory", before.memory, after.memory, tolerance)
    if before.predicted_memory and after.predicted_memory:
        return of_peaks(
            "predicted_memory", before.predicted_memory, after.predicted_memory, tolerance
        )
    then, now = (counts.by_module[""].weight_bytes for counts in (old, new))
    weights = changes.doubted(changes.between("weight_memory", then, now, tolerance), before, after)
    rest = "Only weights were compared: the two sides have no peak that is alike."
    return [_explained(weights, modules), _unapplied("memory", "memory", tolerances, rest)]


def _estimate(before: Row, after: Row, tolerances: Check) -> list[Change]:
    """Compare estimated speeds, which move only when a model's kernels do."""
    old, new = before.estimate, after.estimate
    if after.case.estimate_for is None:
        return []
    if new is None:
        detail = f"There is no estimate. {after.missing.get('estimate', '')}"
        lost = Change(_ESTIMATE, "not compared", detail=detail)
        return [lost if old else _unapplied(_ESTIMATE, "estimate", tolerances, detail)]
    if old is None or old.profile != new.profile:
        detail = "The earlier side has no estimate from this profile. For a baseline, use --update."
        return [_unapplied(_ESTIMATE, "estimate", tolerances, detail)]
    if round(new.throughput_ips / old.throughput_ips, 9) == 1:  # sums in another order
        after = after.but(estimate=old)
    by_module = ("**" in before.case.modules) == ("**" in after.case.modules)
    change = _of_metric(before, after, _ESTIMATE, tolerances.estimate)
    return [_explained(change, attribution.of_estimate(old, new, by_module))]


def _accuracy(before: Row, after: Row, points: float) -> list[Change]:
    if not (before.accuracy or (after.case.dataset and "accuracy" in after.case.metrics)):
        return []
    if not (before.accuracy and after.accuracy):
        lacking = "The earlier side has no score. For a baseline, use --update."
        detail = (
            lacking
            if after.accuracy
            else f"It has no score now. {after.missing.get('accuracy', '')}"
        )
        return [Change(_TOP1, "not compared", detail=detail)]
    change = _of_metric(before, after, _TOP1, points)
    if change.gain is None:  # or a change of the images would switch the check off
        return [replace(change, verdict="not compared", detail="For a baseline, use --update.")]
    return [change]


def _figures(before: Row, after: Row, tolerances: Check) -> list[Change]:
    old, new = before.counts, after.counts
    if old is None or new is None:
        return []
    changed = _counts(before, after, old, new, tolerances) + changes.of_uncounted_work(
        old, new, tolerances.macs
    )
    if before.status == after.status == "ok":
        changed += _memory(before, after, old, new, tolerances)
        changed += _accuracy(before, after, tolerances.top1)
        changed += _estimate(before, after, tolerances)
    return changed


def _outputs(before: Row, after: Row) -> list[Change]:
    """Hold outputs to being right, and quantised ones to staying near the reference."""
    if fault := changes.new_fault_in_outputs(before, after):
        return [Change("output_error", "regressed", detail=f"Now {fault}.")]
    old, new = (row.fidelity and row.fidelity.error for row in (before, after))
    if old and new and new > max(2 * old, MOST_FP32_ERROR):
        change = _of_metric(before, after, "output_error", 0)
        return [_explained(change, "Its outputs are further from eager fp32's.")]
    return []


def stored_timing(earlier: Record, later: Record, threshold: float) -> list[Change]:
    """Compare timings that were taken at different times. They gate only far past any drift."""
    before, after = Row.of(earlier), Row.of(later)
    if "latency" not in before.figures.keys() & after.figures:
        return []
    if not _are_measured_alike(before, after):
        detail = "Not compared: the hardware, threads, batch size or torch version differ."
        return [Change("latency", "inconclusive", detail=detail, gates=False)]
    if conditions.WAY_OF_TIMING in conditions.unlike(before, after):
        detail = "Not compared: an earlier release timed the baseline in another way. Use --update."
        return [Change("latency", "inconclusive", detail=detail, gates=False)]
    change = _of_metric(before, after, "latency", threshold)
    if change.slowdown.low > _PAST_ANY_DRIFT and not change.doubt:
        return [replace(change, detail="That is more than one machine differs between runs.")]
    detail = "Advice only: the stored timing was not paired with this one."
    return [replace(change, detail=detail, gates=False)]


def failed_now(status: str, reason: str | None) -> Change:
    detail = f"It now ends in {status}. {reason}"
    return Change("case", "regressed", detail=detail, acceptable=status != "error")


def _of_status(before: Row | None, after: Row) -> list[Change]:
    """Return what there is to say if either side did not run to its end."""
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
    if was == "error" or (was != "unsupported" and before.counts is None):
        detail = f"Before, it ended in {was}. {before.reason}"
        return [Change("case", "not compared", detail=detail)]
    if was != "ok":
        return [Change("case", "new", detail=f"It now runs. Before: {was}. {before.reason}")]
    return []


def compare(earlier: Record | None, later: Record, tolerances: Check) -> list[Change]:
    """Return every change in a case but its timing. A case that is new has no `earlier`."""
    before, after = Row.of(earlier) if earlier else None, Row.of(later)
    status_changes = _of_status(before, after)
    if before is None or any(change.verdict == "regressed" for change in status_changes):
        return status_changes
    return [*status_changes, *_outputs(before, after), *_figures(before, after, tolerances)]
