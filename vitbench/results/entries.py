"""Results as reports see them, whether they come from our records or from timm's tables."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from vitbench.analysis import ratios
from vitbench.runs.store import Run
from vitbench.schema import metrics, names, words
from vitbench.schema.case import Case, Plan
from vitbench.schema.costs import Mark
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.schema.turns import Paired
from vitbench.suite import loading

K = TypeVar("K", bound=Hashable)
_MOST_NOTES = 8
STATUSES = {"oom": "out of memory", "timeout": "timed out", "error": "failed"}


@dataclass(frozen=True)
class Entry:
    """`settings` is the configuration in words. An axis that is not known is absent from it."""

    case: Case
    batch_size: int | None
    settings: Mapping[str, str]
    figures: Mapping[str, Quantity]
    status: str = "ok"
    reason: str | None = None
    warnings: Sequence[str] = ()
    uncounted: Sequence[str] = ()
    by_kind: Mapping[str, int] = field(default_factory=dict)
    marks: Sequence[Mark] = ()
    notes: Sequence[str] = ()
    #: How each timed figure was paired with others of its run.
    paired: Mapping[str, Paired] = field(default_factory=dict)
    #: Why a figure that was asked for is empty, by metric.
    missing: Mapping[str, str] = field(default_factory=dict)
    #: Whether its memory was counted allocation by allocation, and not sampled from the system.
    exact_memory: bool = False
    threads_used: int | None = None
    #: The GPU and settings that its estimate is for.
    estimated_for: str | None = None
    #: The user's own figures and group.
    scores: Mapping[str, float] = field(default_factory=dict)
    group: str | None = None
    #: The settings in which it differs from others in its report.
    variant: str = ""

    @property
    def name(self) -> str:
        """The label on one line."""
        return words.one_line(self.case.label)

    @property
    def kin(self) -> str:
        """What gives it its colour and marker."""
        return f"the group {self.group}" if self.group else family(self.case)

    @property
    def outcome(self) -> str:
        return STATUSES.get(self.status, self.status)

    def why_empty(self, metric: str) -> str:
        """In a word or two, for a cell."""
        word = metrics.METRICS[metric].tracker.word
        if metric in self.missing or word in self.missing:
            return "unavailable"
        if word not in (*self.case.metrics, "macs", "output_error"):
            return "not asked"
        return "n/a" if self.status == "ok" else self.outcome

    def doubts(self, *figures: str) -> list[str]:
        """Why any of these figures that it has must decide nothing."""
        present = self.figures.keys() & figures
        return [mark.text for mark in self.marks if present & set(mark.metrics)]

    def dagger(self, *figures: str) -> str:
        return "†" if self.doubts(*figures) else ""

    def decides(self, metric: str) -> bool:
        """A timing of a case that then failed is no better than a marked one."""
        failed = self.status != "ok" and metric in metrics.TIMED
        return metric in self.figures and not self.doubts(metric) and not failed

    def figure(self, metric: str) -> ratios.Figure:
        return ratios.Figure(self.figures[metric], self.paired.get(metric))

    @property
    def title(self) -> str:
        return f"{self.name}, {self.variant}" if self.variant else self.name

    @property
    def side(self) -> float:
        """The side of a square with as many pixels; for attention alone, the length."""
        return self.case.height if self.case.kind == "attention" else math.sqrt(self.case.pixels)


def family(case: Case) -> str:
    """A model of no built-in family is a family of its own."""
    return case.family or names.family(case.model) or case.model


def _entry(record: Record, hardware: str | None) -> Entry:
    counts, settings = record.counts, record.ran.settings()
    hardware = record.conditions.hardware if record.conditions else hardware
    if record.ran.threads:
        settings["threads"] = words.counted(record.ran.threads, "thread")
    return Entry(
        record.ran,
        record.batch_size,
        settings | ({"hardware": hardware} if hardware else {}),
        metrics.of(record),
        record.status,
        record.reason,
        record.warnings(),
        counts.uncounted if counts else (),
        counts.by_kind if counts else {},
        record.every_mark,
        record.every_note,
        {metric: paired for metric in metrics.TIMED if (paired := record.paired(metric))},
        record.missing,
        record.memory is not None and record.memory.weight_bytes is not None,
        record.conditions.threads if record.conditions else None,
        record.estimate.settings if record.estimate else None,
    )


def of_records(records: Iterable[Record]) -> list[Entry]:
    swept = [record for record in records if record.case.kind != "probe"]
    # A case that never reached its device belongs with the others meant for that device.
    hardware = {r.case.device: r.conditions.hardware for r in reversed(swept) if r.conditions}
    return with_variants([_entry(record, hardware.get(record.case.device)) for record in swept])


def in_suite_order(run: Run, plan: Plan) -> list[Record]:
    """Records are stored as they end, which depends on timing."""
    place = {case.id: i for i, case in enumerate(plan.cases)}
    return [run.results[key] for key in sorted(run.results, key=lambda k: place.get(k, len(place)))]


def of_run(run: Run) -> list[Entry]:
    return of_records(in_suite_order(run, loading.of_run(run)[1]))


def _values(entries: Sequence[Entry], axis: str) -> set[str]:
    values = {entry.settings[axis] for entry in entries if axis in entry.settings}
    return values - {""} if axis == "attention" else values  # some models have none


def varying_axes(entries: Sequence[Entry]) -> list[str]:
    axes = dict.fromkeys(axis for entry in entries for axis in entry.settings)
    return [axis for axis in axes if len(_values(entries, axis)) > 1]


def with_variants(entries: Sequence[Entry], ignoring: Sequence[str] = ()) -> list[Entry]:
    axes = [axis for axis in varying_axes(entries) if axis not in ignoring]

    def variant(entry: Entry) -> str:
        settings = {**entry.settings, "runtime": entry.case.runtime}  # torch too has its name here
        stated = ", ".join(filter(None, map(settings.get, axes)))
        return stated or ("default" if axes else "")

    return [replace(entry, variant=variant(entry)) for entry in entries]


def shared_settings(entries: Sequence[Entry]) -> str:
    """What all the entries have in common, in words."""
    axes = dict.fromkeys(axis for entry in entries for axis in entry.settings)
    shared = [_values(entries, axis) for axis in sorted(axes, key=lambda axis: axis != "hardware")]
    return ", ".join(word for values in shared if len(values) == 1 for word in values if word)


def conditions(entries: Sequence[Entry]) -> str:
    """`shared_settings` for a caption, which must also say how many threads a CPU used."""
    shared = shared_settings(entries)
    threads = {entry.threads_used for entry in entries} - {None}
    on_a_cpu = {entry.case.device for entry in entries} == {"cpu"}
    if on_a_cpu and len(threads) == 1 and not entries[0].case.threads:
        return f"{shared}, {words.counted(threads.pop() or 1, 'thread')}"
    return shared


def once_per_count(entries: Sequence[Entry]) -> list[Entry]:
    """Counts do not depend on the device, the precision or the batch."""
    axes = {axis for entry in entries for axis in entry.settings} - {"mode", "fuse", "run"}
    counted = with_variants([entry for entry in entries if "macs" in entry.figures], list(axes))
    same = grouped(counted, lambda e: (e.title, e.case.size, e.figures["macs"]))
    return [min(alike, key=lambda entry: len(entry.marks)) for alike in same.values()]


def without_prefixes(entries: Sequence[Entry]) -> list[Entry]:
    """For a paper, timm:resnet50 is resnet50, unless two models would then share a name."""

    def bare(label: str) -> str:
        return re.sub("^(timm|torchvision|hf):", "", label)

    labels = {entry.case.label for entry in entries}
    if len(set(map(bare, labels))) < len(labels):
        return list(entries)
    return [
        replace(entry, case=entry.case.model_copy(update={"label": bare(entry.case.label)}))
        for entry in entries
    ]


def grouped(entries: Iterable[Entry], key: Callable[[Entry], K]) -> dict[K, list[Entry]]:
    groups: dict[K, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


def rivals(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Groups that may be compared: one size, one set of settings, and one batch size."""
    groups = grouped(
        entries, lambda e: (e.case.kind, e.side, e.case.size, e.variant, e.batch_size or 0)
    )
    return [groups[key] for key in sorted(groups)]


def best_first(entries: Iterable[Entry], metric: str) -> list[Entry]:
    """Those whose figure may decide, in the order of their ratios to one another."""
    usable = [entry for entry in entries if entry.decides(metric)]
    figures = ratios.comparable([entry.figure(metric) for entry in usable], metric)
    ranked = sorted(zip(figures, usable, strict=True), key=lambda pair: pair[0].value)
    best = [entry for _, entry in ranked]
    return best[::-1] if metrics.METRICS[metric].higher_is_better else best


def order(first: Entry, second: Entry, metric: str) -> int | None:
    """Of two entries of one run. None if they are tied, or if either figure must decide nothing."""
    if not (first.decides(metric) and second.decides(metric)):
        return None
    return ratios.order(first.figure(metric), second.figure(metric), metric)


def named(entries: Iterable[Entry], most: int = 5) -> str:
    """Some cases in a sentence. Models that are there at the same sizes are named together."""
    models: dict[str, list[str]] = {}
    for title, own in grouped(entries, lambda entry: entry.title).items():
        models.setdefault(words.listed((e.case.size_text for e in own), most), []).append(title)
    parts = [f"{words.listed(titles, most)} at {sizes}" for sizes, titles in models.items()]
    if len(parts) > most:
        rest = sum(map(len, list(models.values())[most:]))
        parts[most:] = [words.counted(rest, "more model")]
    return "; ".join(parts)


def _attributed(texts: Iterable[tuple[Entry, str]]) -> list[str]:
    """Each text once, after the models that it is about."""
    about: dict[str, dict[str, None]] = {}
    for entry, text in texts:
        about.setdefault(text.rstrip("."), {})[entry.name] = None
    lines = []
    for text, models in list(about.items())[:_MOST_NOTES]:
        lines.append(f"{words.listed(models, most=5)}: {text}.")
    if len(about) > _MOST_NOTES:
        lines.append(f"results.csv has {len(about) - _MOST_NOTES} more.")
    return lines


def mark_notes(entries: Iterable[Entry], *figures: str) -> list[str]:
    """The footnotes for the daggers on these figures."""
    doubts = ((entry, text) for entry in entries for text in entry.doubts(*figures))
    return [f"† {line}" for line in _attributed(doubts)]


def plain_notes(entries: Iterable[Entry]) -> list[str]:
    return _attributed((entry, text) for entry in entries for text in entry.notes)
