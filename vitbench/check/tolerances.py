"""The tolerances of a check. A change may not loosen its own, except by accepting a regression aloud."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vitbench.check.outcomes import Outcome
from vitbench.results.changes import REGRESSIONS, Change
from vitbench.schema.case import Plan
from vitbench.schema.errors import InputError
from vitbench.suite.check_keys import Accepted, Check

_TOLERANCES = ("params", "macs", "memory", "latency", "estimate", "top1")
# The next timing will differ a little from this one.
_TIMING_ROOM = 0.03


def stricter(then: Check, now: Check) -> tuple[Check, list[str]]:
    """Return the settings that hold, and a notice of each way in which they are not today's."""
    held = {
        key: getattr(then, key) for key in _TOLERANCES if getattr(then, key) < getattr(now, key)
    }

    def amount(key: str, value: float) -> str:
        return f"{value:g} points" if key == "top1" else f"{100 * value:g}%"

    notices = [
        f"This change loosens check.{key} to {amount(key, getattr(now, key))}. The earlier "
        f"{amount(key, value)} holds until it is merged."
        for key, value in held.items()
    ]
    fresh = tuple(entry for entry in now.accept if entry not in then.accept)
    if spent := len(now.accept) - len(fresh):
        notices.append(f"Entries of check.accept that are merged, and can be deleted: {spent}.")
    usual, most = map(max, then.budget, now.budget)
    # Left unset, it still lets a timing that would fail undecided go on.
    is_unset = most == usual and None in (then.most_seconds, now.most_seconds)
    update = held | {"seconds": usual, "most_seconds": None if is_unset else most, "accept": fresh}
    return now.model_copy(update=update), notices


def refuse_unused(settings: Check, plan: Plan, can_time: bool) -> None:
    """Raise InputError for a tolerance that nothing would be held to, since it only seems to guard."""
    cases = [case for case in plan.cases if case.kind != "probe"]
    lacking = {
        "latency": not any(case.is_timed for case in cases) and "Add latency to `metrics`",
        "top1": not any(case.dataset and "accuracy" in case.metrics for case in cases)
        and "Give a `dataset`, and have accuracy among the `metrics`",
        "estimate": not any(case.estimate_for for case in cases) and "Give `estimate_for`",
    }
    if not can_time:
        lacking["latency"] = lacking["latency"] or (
            "A stored timing cannot show so small a change. Use --against, or add --exact to time nothing"
        )
    for key, remedy in lacking.items():
        if remedy and key in settings.model_fields_set:
            raise InputError(
                f"check.{key} cannot be applied. {remedy}, or take that tolerance out."
            )


def _judged(change: Change, entries: Sequence[Accepted]) -> Change:
    if not (change.fails and change.acceptable):
        return change
    for entry in entries:
        limit = entry.up_to.get(change.metric)
        if limit == "any" or (limit is not None and round(change.worsening.value, 9) <= limit):
            detail = f"{entry.reason.rstrip('.')}. {change.detail}".strip()
            return replace(change, verdict="accepted", detail=detail)
    return change


def _is_about(entry: Accepted, outcome: Outcome) -> bool:
    return entry.model == outcome.model and entry.case_id in (None, outcome.case_id)


def with_acceptances(outcome: Outcome, entries: Sequence[Accepted]) -> Outcome:
    """Return the outcome with each regression that an entry allows marked as accepted."""
    relevant = [entry for entry in entries if _is_about(entry, outcome)]
    return replace(outcome, changes=[_judged(change, relevant) for change in outcome.changes])


def unused_acceptances(outcomes: Sequence[Outcome], entries: Sequence[Accepted]) -> list[str]:
    """Return a notice for each entry that is about no case of this check."""
    return [
        f"check.accept has an entry for {entry.model!r}"
        f"{f' and {entry.case_id}' if entry.case_id else ''}, which matches no case. "
        "`model` takes a label, and `case_id` narrows it to one case."
        for entry in entries
        if not any(_is_about(entry, outcome) for outcome in outcomes)
    ]


def _limit_for(change: Change) -> float:
    value, low, high = change.worsening
    if change.gain:  # the same images give the same answers next time
        return value
    return high + _TIMING_ROOM if low < high else high


def _written(limit: float) -> str:
    return "any" if math.isinf(limit) else f"{math.ceil(round(1000 * limit, 6)) / 10:.10g}%"


def entries_to_accept(outcomes: Sequence[Outcome]) -> list[str]:
    """Return lines of YAML that would accept these regressions."""
    limits: dict[tuple[str, str | None], dict[str, float]] = defaultdict(dict)
    for outcome in outcomes:
        for change in outcome.changes:
            if change.fails and change.verdict in REGRESSIONS and change.acceptable:
                # Accepting that one case is gone must not excuse the model's others.
                case_id = outcome.case_id if change.metric == "case" else None
                by_metric = limits[outcome.model, case_id]
                by_metric[change.metric] = max(_limit_for(change), by_metric.get(change.metric, 0))
    lines = []
    for (model, case_id), by_metric in limits.items():
        up_to = ", ".join(f"{metric}: {_written(limit)}" for metric, limit in by_metric.items())
        lines.append(f"    - model: {json.dumps(model, ensure_ascii=False)}")
        if case_id:
            lines.append(f"      case_id: {case_id}")
        lines += [f"      up_to: {{{up_to}}}", "      reason:  # say why it is worth it"]
    return ["check:", "  accept:", *lines] if lines else []
