"""Whatever can be a column of a table or an axis of a plot: a metric, a score or a setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from vitbench.results import arguments, units
from vitbench.results.published import accuracy
from vitbench.results.ranking import best_first, order
from vitbench.results.row import Row
from vitbench.schema import metrics, words
from vitbench.schema.errors import InputError, did_you_mean
from vitbench.schema.metrics import METRICS, Quantity
from vitbench.suite import score_keys
from vitbench.timing import intervals

ColumnSource = Literal["metric", "supplied", "published", "setting"]


_OF_THE_MACS = {"macs": 1, "flops": 2}


@dataclass(frozen=True)
class Column:
    name: str
    heading: str
    source: ColumnSource
    #: In raw units, which `scale` divides.
    read: Callable[[Row], Quantity | None]
    scale: float = 1
    #: None for a score of which that is not known. It is shown, and orders nothing.
    higher_is_better: bool | None = False

    @property
    def title(self) -> str:
        return METRICS[self.name].title if self.source == "metric" else self.name

    @property
    def is_estimate(self) -> bool:
        return self.source == "metric" and metrics.is_estimate(self.name)

    @property
    def is_score(self) -> bool:
        return self.source in ("supplied", "published")

    @property
    def is_merit(self) -> bool:
        """Tell whether this is what a model is worth, as against what it costs."""
        return self.is_score or self.name in metrics.SCORED

    @property
    def needs_a_device(self) -> bool:
        return self.source == "metric" and METRICS[self.name].tracker.needs != "shapes"

    def require_a_direction(self) -> None:
        if self.higher_is_better is None:
            raise InputError(score_keys.how_to_state(self.name))

    def shown(self, row: Row) -> float | None:
        figure = self.read(row)
        return figure.value / self.scale if figure else None

    def drawn(self, row: Row) -> Quantity | None:
        """Return the figure as a plot shows it: MACs that vary by image have their range as a bar."""
        figure, spread = self.read(row), row.counts and row.counts.macs_range
        if figure and spread and self.source == "metric" and self.name in _OF_THE_MACS:
            return Quantity(figure.value, *(_OF_THE_MACS[self.name] * end for end in spread))
        return figure

    def doubts(self, row: Row) -> list[str]:
        return row.doubts(self.name) if self.source != "setting" and self.read(row) else []

    def decides(self, row: Row) -> bool:
        if self.source in ("metric", "supplied"):
            return row.decides(self.name)
        return self.read(row) is not None and not self.doubts(row)  # no record holds these

    def lead(self, first: Row, second: Row) -> int | None:
        """Return 1, 0 or -1 as `first` is better, equal or worse, or None if that cannot be told."""
        ours, theirs = self.read(first), self.read(second)
        if self.higher_is_better is None:
            return None
        if self.source == "metric":
            sign = order(first, second, self.name)
        else:
            sign = intervals.order(ours, theirs) if ours and theirs else None
        return sign and (sign if self.higher_is_better else -sign)

    def best(self, rows: Sequence[Row]) -> list[Row]:
        """Return the best of the rows that may decide, and then all that are tied with it."""
        if self.higher_is_better is None:
            return []
        if self.source == "metric":
            ranked = best_first(rows, self.name)
        else:
            ranked = sorted(filter(self.decides, rows), key=lambda row: self.shown(row) or 0)
            ranked = ranked[::-1] if self.higher_is_better else ranked
        return [row for row in ranked if row is ranked[0] or not self.lead(row, ranked[0])]


def _exactly(value: float | None) -> Quantity | None:
    return None if value is None else Quantity.exactly(value)


def of_metric(name: str) -> Column:
    metric = METRICS[name]
    return Column(
        name,
        metric.heading,
        "metric",
        lambda row: row.figures.get(name),
        metric.unit.scale,
        metric.higher_is_better,
    )


def of_score(name: str) -> Column:
    heading = f"{name[:-1]}, supplied)" if name.endswith(")") else f"{name} (supplied)"
    return Column(
        name,
        heading,
        "supplied",
        lambda row: _exactly(row.scores.get(name)),
        higher_is_better=score_keys.higher_is_better(name),
    )


def _top1(row: Row) -> Quantity | None:
    published = accuracy.of(row.ran)
    return _exactly(published.top1 if published else None)


MEASURED_TOP1 = of_metric("measured_top1")
PUBLISHED = Column("published_top1", "Published top-1 (%)", "published", _top1, 1, True)
_SIZE = Column("size", "Image side (px)", "setting", lambda row: _exactly(row.ran.side))
_LENGTH = Column("size", "Length (tokens)", "setting", lambda row: _exactly(row.ran.side))
_BATCH = Column("batch_size", "Batch size", "setting", lambda row: _exactly(row.batch_size))


def _of_argument(name: str, key: str) -> Column:
    return Column(name, key, "setting", lambda row: _exactly(arguments.number(row, key)))


def scores(rows: Sequence[Row]) -> list[Column]:
    return [of_score(name) for name in dict.fromkeys(n for row in rows for n in row.scores)]


def merits(rows: Sequence[Row]) -> list[Column]:
    """Return measured top-1 if any row has it, and then those of the user's scores that can rank."""
    measured = [MEASURED_TOP1] if any(row.accuracy for row in rows) else []
    return [*measured, *(column for column in scores(rows) if column.higher_is_better is not None)]


def usual(rows: Sequence[Row]) -> list[Column]:
    """Return the metrics that say something of these rows, and then their scores."""

    def says_something(row: Row, metric: str) -> bool:
        if metric == "top1_drop":
            return row.disagreement is not None
        if metric == "top_class_agreement" and row.accuracy:  # which says it better
            return False
        is_itself = metric == "output_error" and row.ran.is_reference
        return metric in row.figures and not is_itself

    shown = [m for m in metrics.shown_in("table") if any(says_something(row, m) for row in rows)]
    return [*map(of_metric, shown), *scores(rows)]


def named(word: str, rows: Sequence[Row]) -> Column:
    """Find a column by name.

    `top1` is the user's if there is such a score, else the measured one, else the published.
    """
    tokens = bool(rows) and all(row.case.kind == "attention" for row in rows)
    swept = [_of_argument(name, key) for name, key in arguments.by_column(rows).items()]
    swept = [column for column in swept if any(map(column.read, rows))]
    columns = [*swept, *map(of_metric, METRICS), *scores(rows)]
    offered = {c.name: c for c in (*columns, PUBLISHED, _LENGTH if tokens else _SIZE, _BATCH)}
    synonyms = {metric.column: offered[name] for name, metric in METRICS.items()}
    synonyms |= {column.heading: column for column in swept}
    synonyms |= {"top1": PUBLISHED, "resolution": offered["size"], "parameters": offered["params"]}
    if any(row.case.dataset for row in rows):
        synonyms |= dict.fromkeys(("top1", "accuracy"), MEASURED_TOP1)
        synonyms |= {"top5": offered["measured_top5"], "drop": offered["top1_drop"]}
    known = {score_keys.key(name): column for name, column in (*synonyms.items(), *offered.items())}
    column, supplied = known.get(score_keys.key(word.removeprefix("score_"))), scores(rows)
    if column is PUBLISHED and supplied and not any(accuracy.nearest(row.ran) for row in rows):
        theirs = ", ".join(column.name for column in supplied)
        raise InputError(f"No model here has a published top-1. Your own scores are: {theirs}.")
    if column:
        return column
    hint = did_you_mean(word, offered) or f" The columns are {', '.join(offered)}."
    raise InputError(f"There is no column {word!r}.{hint}")


def in_a_fit_unit(column: Column, rows: Sequence[Row]) -> Column:
    """Return the column in a smaller unit if its values need one: 40 M MACs, not 0.040 G."""
    largest = max((figure.value for figure in map(column.read, rows) if figure), default=0)
    if column.source != "metric" or not 0 < largest < column.scale:
        return column
    unit = units.fitting(column.name, largest)
    if unit.divisor == column.scale:
        return column
    return replace(column, heading=unit.heading(column.title), scale=unit.divisor)


def estimate_note(rows: Sequence[Row]) -> str:
    gpus = "; ".join(dict.fromkeys(row.estimate.settings for row in rows if row.estimate))
    return f"An estimate{gpus and f' for {gpus}'} is not a measurement, and has a 90% interval."


def published_note(rows: Sequence[Row]) -> str:
    """Say which weights each published top-1 is for, since a library's may be a later retraining."""
    by_source: dict[str | None, list[str]] = {}
    for row in rows:
        if top1 := accuracy.nearest(row.ran):
            source = top1.source if top1.weights else None
            by_source.setdefault(source, []).append(f"{row.name} ({top1.weights})")
    parts = [
        f"from {source}, for the weights of {words.listed(labels, 12)}"
        if source
        else "from each model's authors"
        for source, labels in sorted(by_source.items(), key=lambda pair: pair[0] is None)
    ]
    origin = f" It is {'; otherwise '.join(parts)}." if parts else ""
    return f"Published top-1 is on ImageNet-1k in fp32, and was not measured here.{origin}"


def measured_note(rows: Sequence[Row]) -> list[str]:
    scored = [
        (row.case.dataset.name, row.accuracy.images_scored)
        for row in rows
        if row.accuracy and row.case.dataset
    ]
    if not scored:
        return []
    counts = " to ".join(dict.fromkeys(f"{pick(n for _, n in scored):,}" for pick in (min, max)))
    text = f"Accuracy was measured on {counts} images of {words.listed(name for name, _ in scored)}, with 95% intervals."
    if any(row.disagreement for row in rows):
        bases = words.listed(row.reference or "the same weights" for row in rows if row.accuracy)
        text += f" A drop is from {bases} in eager fp32, paired image by image."
    return [text]


def spread_note(rows: Sequence[Row]) -> list[str]:
    """Say which models' MACs are means over images."""
    varying = [row.name for row in rows if row.counts and row.counts.macs_median is not None]
    if not varying:
        return []
    return [
        f"The cost of {words.listed(varying, 4)} depends on the image, so MACs and times are means."
    ]


def provenance(chosen: Sequence[Column], rows: Sequence[Row], who: str = "the user") -> list[str]:
    """Return sentences on where scores and estimates come from."""
    notes = []
    for column in chosen:
        if column.is_estimate:
            notes.append(estimate_note(rows))
        if column.source == "supplied":
            notes.append(f"{column.name} is supplied by {who}, and not measured by vitbench.")
            lacking = {row.name for row in rows if not column.read(row)}
            if any(column.read(row) for row in rows if row.name in lacking):
                notes[-1] += " It stands only beside the size and precision that it was given for."
        if column.source == "published":
            notes.append(published_note(rows))
    if any(column.name in metrics.SCORED and column.source == "metric" for column in chosen):
        notes += measured_note(rows)
    return notes
