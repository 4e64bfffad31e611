"""Each scored case beside eager fp32 of the same weights and size, on the images that both had."""

from collections.abc import Sequence

from vitbench.results.row import Row
from vitbench.schema.caveats import Caveat
from vitbench.schema.metrics import Quantity
from vitbench.timing import proportions


def _plainness(record: Row) -> tuple[object, ...]:
    """The lowest is the reference. The id settles a tie, since records come in any order."""
    return bool(record.doubts("top1_drop")), len(record.case.changed_axes), record.case.id


def _beside(record: Row, reference: Row | None) -> Row:
    if record is reference:
        return record.but(drop=Quantity.exactly(0.0))
    if not (
        reference
        and reference.accuracy
        and record.accuracy
        and (differing := proportions.disagreement(reference.accuracy, record.accuracy))
    ):
        why = {"top1_drop": "This run has no score of it in eager fp32, on the same images."}
        return record.but(missing=record.missing | why)
    marks = record.marks
    if reference.doubts("top1_drop") and not record.doubts("top1_drop"):
        marks += (Caveat.of("doubtful_reference", "its score in eager fp32 is marked"),)
    return record.but(drop=proportions.drop(differing), disagreement=differing, marks=marks)


def attached(rows: Sequence[Row]) -> list[Row]:
    """Return the rows, with a drop for each that was scored."""
    plain = [row for row in rows if row.accuracy and row.case.is_plain_fp32]
    references = {r.case.scored_subject: r for r in sorted(plain, key=_plainness, reverse=True)}
    return [
        _beside(row, references.get(row.case.scored_subject)) if row.accuracy else row
        for row in rows
    ]
