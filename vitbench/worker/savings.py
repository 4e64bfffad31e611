"""What each usual way to save memory would buy a case whose largest batch was predicted."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from vitbench.counting import counts, prediction
from vitbench.schema.peak import Alternative
from vitbench.schema.record import Record
from vitbench.subject.source import Source


def _savings(record: Record) -> Iterator[tuple[str, dict[str, Any]]]:
    case = record.case
    if record.counts and record.counts.built.get("attention") == "math":
        yield "--attention sdpa", {"attention": "sdpa"}
    if case.in_full_precision:
        yield "--precision bf16", {"precision": "bf16", "cast": "autocast"}
    if case.mode == "train" and not case.checkpointing:
        yield "--checkpointing", {"checkpointing": True}
    if case.mode == "train" and case.optimizer == "adamw":
        yield "--optimizer sgd", {"optimizer": "sgd"}


def alternatives(source: Source, record: Record, limit_bytes: int) -> Iterator[Alternative]:
    """Yield each saving, then all that it allows at once, and what fused attention saves now."""

    def tried(change: str, settings: dict[str, Any]) -> Alternative:
        changed = replace(source, case=source.case.model_copy(update=settings))
        peak_at = cache(lambda batch: prediction.predict(changed, batch).peak_bytes)
        batch = record.batch_size or 1
        try:
            if "checkpointing" in settings:
                counts.count(changed, executed=False)  # which refuses a switch that does nothing
            largest = prediction.largest_batch(peak_at, limit_bytes, first_guess=batch)
        except Exception:  # a model may refuse a setting in any way
            return Alternative(change)
        return Alternative(change, peak_at(batch), largest)

    possible = []
    for change, settings in _savings(record):
        yield (alternative := tried(change, settings))
        possible += [settings] if alternative.peak_bytes else []
    if len(possible) > 1:
        yield tried("all of these", {key: value for one in possible for key, value in one.items()})
    if record.counts and record.counts.built.get("attention") == "sdpa":
        yield tried("--attention math, in place of fused", {"attention": "math"})
