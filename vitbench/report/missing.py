"""What a run lacks or doubts, with a row for each cause."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from vitbench.report.tables import Cell, Table
from vitbench.results.row import Row
from vitbench.schema import words

_MOST_MODELS = 12
_NOT_ASKED = "The suite does not ask for it. Other cases have it because a claim needs it."


CauseKind = Literal["failed", "skipped", "stopped", "missing", "marked", "warning", "not asked"]


class Cause(NamedTuple):
    kind: CauseKind
    what: str
    where: str
    why: str
    rows: Sequence[Row]


def _of_record(record: Row, asked: set[str]) -> Iterator[tuple[CauseKind, str, str]]:
    if record.status != "ok":
        kinds: dict[str, CauseKind] = {"error": "failed", "skipped": "skipped"}
        yield kinds.get(record.status, "stopped"), record.outcome.capitalize(), record.reason or ""
    for figure, why in record.missing.items():
        yield "missing", f"No {figure.replace('_', ' ')}", why
    for caveat in (caveat for caveat in record.caveats if not caveat.is_status):
        yield (
            ("marked", "Marked", caveat.text)
            if caveat.metrics
            else ("warning", "Warning", caveat.text)
        )
    unasked = sorted(asked - {*record.case.metrics})
    if unasked and record.case.kind != "probe":
        yield "not asked", f"Not asked for {words.listed(unasked)}", _NOT_ASKED


def _cases(records: Sequence[Row], every: Sequence[Row]) -> str:
    """Name the cases that lack something.

    Models that lack it in the same cases are named together.
    """
    settings = {r.case.id: r.case.settings() for r in every}
    axes = [
        axis
        for axis in every[0].case.settings()
        if len({s.get(axis) for s in settings.values()}) > 1
    ]
    # A setting is named if all these cases share it, and other cases do not.
    shared = (
        {settings[r.case.id].get(axis) for r in records} for axis in axes if axis != "attention"
    )
    setting = ", ".join(filter(None, (values.pop() for values in shared if len(values) == 1)))
    sizes: dict[str, list[str]] = {}
    for record in records:
        sizes.setdefault(words.one_line(record.case.label), []).append(record.case.size_text)
    models: dict[str, list[str]] = {}
    for label, lacking in sizes.items():
        models.setdefault(words.listed(lacking, 6), []).append(label)
    text = "; ".join(
        f"{words.listed(labels, _MOST_MODELS)} at {at}" for at, labels in models.items()
    )
    return f"{text} ({setting})" if setting else text


def causes(records: Sequence[Row], raced: bool = False) -> list[Cause]:
    """Group what is missing by cause, with failures first.

    Reasons that differ only in their numbers or their model are one cause. Cases that were `raced`
    had no suite that asked for their figures.
    """
    asked = {w for r in records if r.case.kind != "probe" and not raced for w in r.case.metrics}
    alike: dict[tuple[CauseKind, str, str], list[tuple[Row, str]]] = {}
    for record in records:
        for kind, what, why in _of_record(record, asked - {"macs", "shapes"}):
            nameless = why.replace(record.case.label, "").replace(record.case.model, "")
            gist = re.sub(r"\d[\d,.]*( ?[KMGT]i?B\b)?", "", nameless)
            alike.setdefault((kind, what, gist), []).append((record, why))
    all_causes = []
    for (kind, what, _), rows in alike.items():
        (first, why), cases = rows[0], [record for record, _ in rows]
        if len({reason for _, reason in rows}) > 1:
            why = f"For {first.case.label} at {first.case.size_text}: {why}"
        counted = f"{what} ({words.counted(len(cases), 'case')})"
        all_causes.append(Cause(kind, counted, _cases(cases, records), words.sentence(why), cases))
    return sorted(all_causes, key=lambda cause: cause.kind != "failed")


def table(causes: Sequence[Cause]) -> Table:
    body = [
        [Cell(what, look="alarm" if kind == "failed" else ""), Cell(where), Cell(why)]
        for kind, what, where, why, _ in causes
    ]
    return Table(
        ["What", "Where", "Why"],
        body,
        ["The table of results gives each case's own reason."],
        about=[c.rows for c in causes],
    )
