"""Each scored row's drop in top-1 from its own model in eager fp32."""

from collections.abc import Sequence

from vitbench.results.row import Row
from vitbench.schema.caveats import Caveat
from vitbench.schema.metrics import Quantity
from vitbench.timing import proportions


def _plainness(row: Row) -> tuple[object, ...]:
    """Return a key whose lowest row is the reference.

    The id settles a tie, since records come in any order.
    """
    return bool(row.doubts("top1_drop")), len(row.case.changed_axes), row.case.id


def _beside(row: Row, reference: Row | None) -> Row:
    if row is reference:
        return row.but(drop=Quantity.exactly(0.0))
    if not (
        reference
        and reference.accuracy
        and row.accuracy
        and (differing := proportions.disagreement(reference.accuracy, row.accuracy))
    ):
        why = {"top1_drop": "This run has no score of it in eager fp32, on the same images."}
        return row.but(missing=row.missing | why)
    marks = row.marks
    if reference.doubts("top1_drop") and not row.doubts("top1_drop"):
        marks += (Caveat.of("doubtful_reference", "its score in eager fp32 is marked"),)
    return row.but(drop=proportions.drop(differing), disagreement=differing, marks=marks)


def attached(rows: Sequence[Row]) -> list[Row]:
    """Return the rows, with a drop for each that was scored."""
    plain = [row for row in rows if row.accuracy and row.case.is_plain_fp32]
    references = {r.case.scored_subject: r for r in sorted(plain, key=_plainness, reverse=True)}
    return [
        _beside(row, references.get(row.case.scored_subject)) if row.accuracy else row
        for row in rows
    ]
