"""A set of records: their order, what they share, and what sets each apart."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from vitbench.schema import names, words
from vitbench.schema.case import Case, Plan
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Gap, Record
from vitbench.schema.turns import FIGURES
from vitbench.store import Run

K = TypeVar("K", bound=Hashable)
_CHANGE_COUNTS = {"mode", "fuse", "checkpointing", "run"}
_NOT_RACED = "`tune` takes only the figures that its race needs, and did not take this one."


def family(case: Case) -> str:
    """A model of no built-in family is a family of its own."""
    return case.family or names.family(case.model) or case.model


def kin(record: Record) -> str:
    """What gives it its colour and marker."""
    return f"the group {record.group}" if record.group else family(record.case)


def with_settings(record: Record, **more: str) -> Record:
    return record.but(stated_settings=record.settings | more)


def relabelled(record: Record, **naming: str | None) -> Record:
    return record.but(case=record.case.model_copy(update=naming))


def from_run(record: Record, name: str) -> Record:
    """To be shown beside other runs' records, with which it shared no turns."""
    unpaired = {
        figure: series.model_copy(update={"paired": None})
        for figure in FIGURES
        if (series := getattr(record, figure))
    }
    return record.but(stated_settings={"run": name, **record.settings}, **unpaired)


def swept(records: Iterable[Record]) -> list[Record]:
    """Without those that only a claim needs, and each with what sets it apart from the others."""
    kept = [record for record in records if record.case.kind != "probe"]
    # A case that never reached its device belongs with the others meant for that device.
    hardware = {r.case.device: r.conditions.hardware for r in reversed(kept) if r.conditions}

    def placed(record: Record) -> Record:
        if record.conditions or record.case.device not in hardware:
            return record
        return with_settings(record, hardware=hardware[record.case.device])

    return with_variants(list(map(placed, kept)))


def reason_for_lacking(record: Record, metric: str) -> str | None:
    """This case's own reason, if it has one."""
    gap = record.gap(metric)
    if gap is Gap.UNAVAILABLE:
        return record.missing.get(metric) or record.missing[METRICS[metric].tracker.word]
    return record.reason if gap is Gap.ENDED else None


def _as_raced(records: Sequence[Record]) -> list[Record]:
    """No suite says what `tune` takes of each candidate, so editing one would not fill a gap."""
    taken = {word for record in records for word in record.case.metrics} - {"macs", "output_error"}
    return [
        record.but(missing=dict.fromkeys(lacking, _NOT_RACED) | record.missing)
        if (lacking := sorted(taken - {*record.case.metrics})) and record.status == "ok"
        else record
        for record in records
    ]


def in_suite_order(run: Run, plan: Plan) -> list[Record]:
    """Records are stored as they end, which depends on timing."""
    place = {case.id: i for i, case in enumerate(plan.cases)}
    found = [
        run.results[key] for key in sorted(run.results, key=lambda k: place.get(k, len(place)))
    ]
    return _as_raced(found) if run.tuned else found


def of_run(run: Run) -> list[Record]:
    return swept(in_suite_order(run, run.info.plan))


def _values(entries: Sequence[Record], axis: str) -> set[str]:
    values = {entry.settings[axis] for entry in entries if axis in entry.settings}
    return values - {""} if axis == "attention" else values  # some models have none


def varying_axes(entries: Sequence[Record]) -> list[str]:
    axes = dict.fromkeys(axis for entry in entries for axis in entry.settings)
    return [axis for axis in axes if len(_values(entries, axis)) > 1]


def with_variants(entries: Sequence[Record], ignoring: Sequence[str] = ()) -> list[Record]:
    axes = [axis for axis in varying_axes(entries) if axis not in ignoring]

    def variant(entry: Record) -> str:
        settings = {**entry.settings, "runtime": entry.ran.runtime}  # torch too has its name here
        stated = ", ".join(filter(None, map(settings.get, axes)))
        return stated or ("default" if axes else "")

    return [entry.but(variant=variant(entry)) for entry in entries]


def shared_settings(entries: Sequence[Record]) -> str:
    """What all the entries have in common, in words."""
    axes = dict.fromkeys(axis for entry in entries for axis in entry.settings)
    shared = [_values(entries, axis) for axis in sorted(axes, key=lambda axis: axis != "hardware")]
    return ", ".join(word for values in shared if len(values) == 1 for word in values if word)


def conditions(entries: Sequence[Record]) -> str:
    """`shared_settings` for a caption, which must also say how many threads a CPU used."""
    shared = shared_settings(entries)
    threads = {entry.conditions.threads for entry in entries if entry.conditions}
    on_a_cpu = all(entry.case.on_host for entry in entries)
    if on_a_cpu and len(threads) == 1 and not entries[0].ran.threads:
        return f"{shared}, {words.counted(threads.pop(), 'thread')}"
    return shared


def once_per_count(entries: Sequence[Record]) -> list[Record]:
    """Counts do not depend on the device, the precision or the batch."""
    axes = {axis for entry in entries for axis in entry.settings} - _CHANGE_COUNTS
    counted = with_variants([entry for entry in entries if "macs" in entry.figures], list(axes))
    same = grouped(counted, lambda e: (e.title, e.ran.size, e.figures["macs"]))
    return [min(alike, key=lambda entry: len(entry.caveats)) for alike in same.values()]


def without_prefixes(entries: Sequence[Record]) -> list[Record]:
    """For a paper, timm:resnet50 is resnet50, unless two models would then share a name."""

    def bare(label: str) -> str:
        return re.sub("^(timm|torchvision|hf):", "", label)

    labels = {entry.case.label for entry in entries}
    if len(set(map(bare, labels))) < len(labels):
        return list(entries)
    return [relabelled(entry, label=bare(entry.case.label)) for entry in entries]


def grouped(entries: Iterable[Record], key: Callable[[Record], K]) -> dict[K, list[Record]]:
    groups: dict[K, list[Record]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


def rivals(entries: Iterable[Record]) -> list[list[Record]]:
    """Groups that may be compared: one size, one set of settings, and one batch size."""
    groups = grouped(
        entries, lambda e: (e.case.kind, e.ran.side, e.ran.size, e.variant, e.batch_size or 0)
    )
    return [groups[key] for key in sorted(groups)]


def named(entries: Iterable[Record], most: int = 5) -> str:
    """Some cases in a sentence. Models that are there at the same sizes are named together."""
    models: dict[str, list[str]] = {}
    for title, own in grouped(entries, lambda entry: entry.title).items():
        models.setdefault(words.listed((e.ran.size_text for e in own), most), []).append(title)
    parts = [f"{words.listed(titles, most)} at {sizes}" for sizes, titles in models.items()]
    if len(parts) > most:
        rest = sum(map(len, list(models.values())[most:]))
        parts[most:] = [words.counted(rest, "more model")]
    return "; ".join(parts)
