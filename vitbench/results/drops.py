"""Each scored row's drop in top-1: from a reference model, or else from its own in eager fp32."""

from collections.abc import Sequence

from vitbench.results import selection
from vitbench.results.row import Row
from vitbench.schema.caveats import GUESSED_SCORE, Caveat
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import Quantity
from vitbench.timing import proportions

_DROP, _DOUBTFUL = "top1_drop", "doubtful_reference"


def _plainness(row: Row) -> tuple[object, ...]:
    """Return a key whose lowest row is the reference.

    The id settles a tie, since records come in any order.
    """
    return bool(row.doubts(_DROP)), len(row.case.changed_axes), row.case.id


def _in_eager_fp32(rows: Sequence[Row]) -> list[Row]:
    """Return the scored rows that a drop may be taken from, the plainest first."""
    return sorted((row for row in rows if row.accuracy and row.case.is_plain_fp32), key=_plainness)


def _doubt(row: Row, reference: Row, whose: str) -> str | None:
    if reference.doubts(_DROP):
        return f"the score of {whose} in eager fp32 is marked"
    # One guess at preprocessing cancels only between two ways of running one model.
    is_a_guess = any(mark.kind == GUESSED_SCORE for mark in (*row.marks, *reference.marks))
    if is_a_guess and row.case.scored_subject != reference.case.scored_subject:
        return f"its score, or that of {whose}, rests on a guess"
    return None


def _beside(row: Row, reference: Row | None, whose: str) -> Row:
    missing = {figure: why for figure, why in row.missing.items() if figure != _DROP}
    marks = tuple(mark for mark in row.marks if mark.kind != _DOUBTFUL)
    row = row.but(
        drop=None, disagreement=None, reference_accuracy=None, missing=missing, marks=marks
    )
    if reference and row.key == reference.key:
        return row.but(drop=Quantity.exactly(0.0))
    if not (
        reference
        and reference.accuracy
        and row.accuracy
        and (differing := proportions.disagreement(reference.accuracy, row.accuracy))
    ):
        why = (
            f"This run has no score of {whose} in eager fp32, at this size and on the same images."
        )
        return row.but(missing=missing | {_DROP: why})
    if not row.doubts(_DROP) and (doubt := _doubt(row, reference, whose)):
        marks += (Caveat.of(_DOUBTFUL, doubt),)
    paired = row.but(disagreement=differing, reference_accuracy=reference.accuracy, marks=marks)
    return paired.but(drop=proportions.drop(differing))


def attached(rows: Sequence[Row]) -> list[Row]:
    """Return the rows, each scored one with its drop from its own model in eager fp32."""
    references = {row.case.scored_subject: row for row in reversed(_in_eager_fp32(rows))}

    def with_its_drop(row: Row) -> Row:
        row = _beside(row, references.get(row.case.scored_subject), "this model")
        return row.but(own_drop=row.drop if row.disagreement and row.decides(_DROP) else None)

    return [with_its_drop(row) if row.accuracy else row for row in rows]


def from_reference(rows: Sequence[Row], model: str, among: Sequence[Row]) -> list[Row]:
    """Return the rows with their drops taken from `model`, which is looked for `among` these.

    A row is set against that model at its own size, or at the only size that the model ran at.
    """
    of_the_model = selection.of_model(among, model)
    label, plain = of_the_model[0].name, _in_eager_fp32(of_the_model)
    has_one_size = len({row.ran.size for row in of_the_model}) == 1

    def with_its_drop(row: Row) -> Row:
        at_its_size = [base for base in plain if has_one_size or base.ran.size == row.ran.size]
        # Where the cost depends on the image, the answers may depend on the batch.
        alike = (base for base in at_its_size if base.batch_size == row.batch_size)
        return _beside(row, next(alike, next(iter(at_its_size), None)), label)

    return [(with_its_drop(row) if row.accuracy else row).but(reference=label) for row in rows]


def most_accurate(among: Sequence[Row]) -> str:
    """Return the label of the model with the best top-1 in eager fp32."""
    deciding = [row for row in _in_eager_fp32(among) if row.decides("measured_top1")]
    if not deciding:
        raise InputError("No model has an unmarked top-1 to take drops from. Give --relative-to.")
    return max(deciding, key=lambda row: row.figures["measured_top1"].value).case.label
