"""Whether a candidate keeps the budget: by its output error, and by its paired drop."""

from vitbench.results import units
from vitbench.schema.accuracy import Disagreement
from vitbench.schema.record import Record
from vitbench.schema.tuning import Wish
from vitbench.timing import proportions

_ERROR = 0.05


def confidence(lossy_ones_scored: int) -> float:
    """Return the level of the next lossy candidate's interval, whose upper end must be within the budget.

    The k-th may pass wrongly with a chance of 5% / (k (k + 1)), so all of them together with under
    5%, however many are tried. The first has the usual 95% interval.
    """
    k = lossy_ones_scored + 1
    return 1 - 2 * _ERROR / (k * (k + 1))


def fault(record: Record) -> str | None:
    """Say why a candidate cannot be shipped at any budget."""
    if record.status != "ok":
        return f"{record.outcome.capitalize()}: {record.reason}"
    if doubts := record.doubts("output_error"):
        return f"It is marked: {'; '.join(doubts)}."
    return (
        "Its outputs are not finite."
        if record.has_infinite_outputs and not record.fidelity
        else None
    )


def error_objection(record: Record, wish: Wish) -> str | None:
    if record.fidelity is None:
        why = record.missing.get("output_error", "")
        has_another_check = wish.max_drop is not None and wish.max_error is None
        return None if has_another_check else f"Its output error is not known. {why}"
    if wish.max_error is not None and record.fidelity.error > wish.max_error:
        return f"Its output error of {record.fidelity.error:.1e} is over {wish.max_error:g}."
    return None


def is_hopeless(so_far: Disagreement, images: int, points: float, level: float) -> bool:
    """Tell from a part of the images that it would fail, even if its true drop is as low as is likely."""
    whole = proportions.drop(Disagreement(*(n * images / so_far.images for n in so_far)), level)
    return proportions.drop(so_far, 0.8).low + whole.high - whole.value > points


def drop_objection(differing: Disagreement, points: float, level: float) -> str | None:
    drop = proportions.drop(differing, level)
    if drop.high <= points:
        return None
    stated = f"Its drop is {units.points(drop)} on {differing.images:,.0f} images"
    if level > confidence(0):
        stated += f", with a {100 * level:.4g}% interval for the number tried"
    if drop.low > points:
        return f"{stated}: over the budget of {points:g}."
    if drop.value >= points:
        return f"{stated}: more likely than not over the budget of {points:g}."
    return f"{stated}: not shown to be within {points:g}. {proportions.advice(differing, points, level)}"


def too_few(images: int, points: float, level: float) -> str | None:
    """Say so if even a candidate that changed no answer could not pass."""
    perfect = Disagreement(0, 0, images)
    if proportions.drop(perfect, level).high <= points:
        return None
    needed = proportions.images_to_decide(perfect, points, level)
    return f"{images:,} images cannot show a drop within {points:g}, even if no answer changed." + (
        f" That takes at least {needed:,}." if needed else ""
    )
