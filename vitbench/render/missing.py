"""What a run lacks or doubts, with a row for each cause."""

import re
from collections.abc import Iterator, Sequence

from vitbench.render.tables import Cell, Table
from vitbench.schema import words
from vitbench.schema.record import Record

MARKED = "Marked"
_MOST_MODELS = 12
_NOT_ASKED = "The suite does not ask for it. Other cases have it because a claim needs it."


def _causes(record: Record, asked: set[str]) -> Iterator[tuple[str, str]]:
    if record.status != "ok":
        yield record.outcome.capitalize(), record.reason or ""
    for figure, why in record.missing.items():
        yield f"No {figure.replace('_', ' ')}", why
    for caveat in record.caveats:
        if not caveat.is_status:
            yield MARKED if caveat.metrics else "Warning", caveat.text
    if record.case.kind != "probe" and (unasked := sorted(asked - {*record.case.metrics})):
        yield f"Not asked for {words.listed(unasked)}", _NOT_ASKED


def _cases(records: Sequence[Record], every: Sequence[Record]) -> str:
    """Models that lack it in the same cases are named together."""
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
    for label, own in sizes.items():
        models.setdefault(words.listed(own, 6), []).append(label)
    text = "; ".join(f"{words.listed(own, _MOST_MODELS)} at {at}" for at, own in models.items())
    return f"{text} ({setting})" if setting else text


def table(records: Sequence[Record]) -> Table:
    """Reasons that differ only in their numbers or their model are one cause. Failures are first."""
    asked = {word for r in records if r.case.kind != "probe" for word in r.case.metrics}
    causes: dict[tuple[str, str], list[tuple[Record, str]]] = {}
    for record in records:
        for what, why in _causes(record, asked - {"macs", "shapes"}):
            nameless = why.replace(record.case.label, "").replace(record.case.model, "")
            gist = re.sub(r"\d[\d,.]*( ?[KMGT]i?B\b)?", "", nameless)
            causes.setdefault((what, gist), []).append((record, why))
    body = []
    for (what, _), found in sorted(causes.items(), key=lambda item: item[0][0] != "Failed"):
        first, why = found[0]
        if len({reason for _, reason in found}) > 1:
            why = f"For {first.case.label} at {first.case.size_text}: {why}"
        cases = [record for record, _ in found]
        cause = f"{what} ({words.counted(len(cases), 'case')})"
        look = Cell(cause, look="alarm") if what == "Failed" else Cell(cause)
        body.append([look, Cell(_cases(cases, records)), Cell(words.sentence(why))])
    return Table(["What", "Where", "Why"], body, ["results.csv has each case's own reason."])
