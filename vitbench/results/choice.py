"""Which cases fit a budget, best first, and why the others do not."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vitbench.results import columns, drops, ranking, reading, units
from vitbench.results.columns import Column
from vitbench.results.conditions import mixed_methods
from vitbench.results.published import accuracy
from vitbench.results.row import Gap, Row, grouped
from vitbench.results.variants import with_variants
from vitbench.schema import metrics
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import METRICS
from vitbench.store import Run
from vitbench.timing import proportions

ESTIMATED = "estimated_throughput"


class Placed(NamedTuple):
    row: Row
    #: None if its cost is marked, and nothing else sets it apart.
    rank: int | None
    tied: bool = False


class Ranking(NamedTuple):
    """Cases whose merits are alike: the user's score, or top-1 after one kind of pretraining."""

    #: Without one, they are in order of their cost alone.
    has_merit: bool
    pretraining: str | None
    placed: list[Placed]


class Choice(NamedTuple):
    candidates: Sequence[Row]
    #: None stands for the published top-1.
    score: Column | None
    rankings: list[Ranking]
    rejected: list[tuple[Row, list[str]]]


def speed_of(row: Row) -> str:
    """Return the metric of a row's speed.

    An estimate stands in only where all of timm is ranked.
    """
    return ESTIMATED if ESTIMATED in row.figures and row.is_published else "throughput"


def cost_of_a_million(row: Row, price: float | None) -> float | None:
    speed = speed_of(row)
    return price * 1e6 / 3600 / row.figures[speed].value if price and speed in row.figures else None


def _objections(row: Row, limits: Mapping[str, float]) -> list[str]:
    if row.status not in ("ok", "skipped"):
        return [f"{row.status}: {row.reason}"]
    if wrong := row.doubts("output_error"):
        return [f"It is marked, and decides nothing: {'; '.join(wrong)}."]
    objections = []
    for limited, limit in limits.items():
        metric = speed_of(row) if limited == "throughput" else limited
        name, floor = METRICS[metric].title, METRICS[metric].higher_is_better
        if (estimate := row.figures.get(metric)) is None:
            unasked = not row.is_published and row.gap(metric) is Gap.NOT_ASKED
            remedy = f"Add `{METRICS[metric].tracker.word}` to the suite's `metrics`."
            if metric in metrics.SCORED and not row.case.dataset:
                remedy = "Run it with a `dataset`."
            why = remedy if unasked else row.reason_for_lacking(metric) or row.reason
            objections.append(f"{name} was not measured. {why or ''}".strip())
            continue
        if not row.decides(metric):
            objections.append(
                f"{name} is marked, and decides nothing: {'; '.join(row.doubts(metric)).rstrip('.')}."
            )
            continue
        value, bound = (units.with_unit(metric, number) for number in (estimate.value, limit))
        if metric == "top1_drop":
            value, bound = (
                units.points(estimate),
                "1 point" if limit == 1 else f"{limit:g} points",
            )
        if metric == "top1_drop" and row.disagreement and estimate.low <= limit < estimate.high:
            advice = proportions.advice(row.disagreement, limit)
            objections.append(f"{name} {value} is not shown to be within {bound}. {advice}")
        elif estimate.value < limit if floor else estimate.value > limit:
            objections.append(f"{name} {value} is {'under' if floor else 'over'} {bound}.")
        elif estimate.low < limit if floor else estimate.high > limit:
            objections.append(f"{name} {value} is too close to call: its interval passes {bound}.")
    return objections


def _at_size(rows: Sequence[Row], size: tuple[int, int] | None) -> list[Row]:
    by_size = grouped(rows, lambda row: row.ran.size)
    sizes = ", ".join(group[0].ran.size_text for group in by_size.values())
    if not by_size:
        raise InputError("This run has no inference case of a model at that batch size.")
    if size is None and len(by_size) > 1:
        raise InputError(f"This run has several sizes ({sizes}). Choose one with -r.")
    if size is not None and size not in by_size:
        raise InputError(
            f"This run has {sizes}, not {size[0]}x{size[1]}, and pick does not extrapolate. "
            f"Measure it with: vitbench bench MODEL... -r {size[0]}x{size[1]}"
        )
    return by_size[size or next(iter(by_size))]


def own_score(rows: Sequence[Row], name: str | None) -> Column | None:
    """Return the score that is named, or else measured top-1, or else the user's first.

    None stands for the published top-1.
    """
    if name is None:
        return next(iter(columns.merits(rows)), None)
    column = columns.named(name, rows)
    if not column.is_merit:
        raise InputError(f"--by takes a score, and {name} is a cost. Give costs a limit instead.")
    column.require_a_direction()
    return None if column.source == "published" else column


def with_one_reference(candidates: list[Row], run: Run) -> list[Row]:
    """Take drops from the run's most accurate model, if it has several and no reference.

    A model's drop from itself is no measure of what choosing it loses.
    """
    sizes = {(row.ran.size) for row in candidates}
    among = [r for r in reading.every_row(run).values() if r.accuracy and r.ran.size in sizes]
    if len({row.case.label for row in among}) < 2 or candidates[0].reference:
        return candidates
    return drops.from_reference(candidates, drops.most_accurate(among), among)


def of_a_run(rows: Sequence[Row], size: tuple[int, int] | None, batch: int | None) -> list[Row]:
    """Return the cases that may be chosen among."""
    usable = [
        row
        for row in rows
        if (row.case.kind, row.case.mode) == ("model", "inference")
        and batch in (None, row.batch_size)
    ]
    return with_variants(_at_size(usable, size))


def _by_cost(rows: Sequence[Row], first_rank: int) -> list[Placed]:
    """Rank cases of equal merit by latency, throughput or else MACs.

    A marked cost earns no rank.
    """
    if len(rows) == 1:
        return [Placed(rows[0], first_rank)]
    placed: list[Placed] = []
    costs = ("latency", "throughput", "macs")
    # An estimate's or a table's throughput is no measurement of this case.
    by_cost = grouped(
        rows,
        lambda row: next(
            (m for m in costs[:2] if m in row.figures and not row.is_published), "macs"
        ),
    )
    for metric, alike in ((metric, by_cost.get(metric, [])) for metric in costs):
        for tie in ranking.ties(alike, metric):
            placed += [Placed(row, first_rank + len(placed), len(tie) > 1) for row in tie]
    ranked = {candidate.row.key for candidate in placed}
    return placed + [Placed(row, None) for row in rows if row.key not in ranked]


def _ranked(rows: Sequence[Row], score: Column | None) -> list[Placed]:
    def merit(row: Row) -> float:
        if score is None:
            return getattr(accuracy.of(row.ran), "top1", 0)
        return (score.shown(row) or 0) * (1 if score.higher_is_better else -1)

    by_merit, placed = grouped(rows, merit), list[Placed]()
    levels = [by_merit[merit] for merit in sorted(by_merit, reverse=True)]
    if score and score.source == "metric":  # what the images cannot tell apart goes by its cost
        levels = ranking.ties(rows, score.name) or [list(rows)]
    for level in levels:
        placed += _by_cost(level, len(placed) + 1)
    return placed


def _rankings(rows: Sequence[Row], score: Column | None) -> list[Ranking]:
    def basis(row: Row) -> tuple[bool, str | None]:
        if score:
            return score.decides(row) if score.source == "metric" else bool(score.read(row)), None
        published = accuracy.of(row.ran)
        return published is not None, published.pretraining if published else None

    alike = grouped(rows, basis)
    in_order = [*((True, data) for data in (None, *accuracy.PRETRAINING)), (False, None)]
    return [Ranking(*key, _ranked(alike[key], score)) for key in in_order if key in alike]


def choose(
    candidates: Sequence[Row], limits: Mapping[str, float], score: Column | None = None
) -> Choice:
    """Rank the candidates that meet the limits.

    Each is a ceiling, except that for throughput it is a floor.
    """
    if "memory" in limits and (mixed := mixed_methods(candidates, "memory")):
        raise InputError(
            f"--max-memory: {mixed[0].text} Choose one kind, as with --where runtime=torch."
        )
    judged = [(row, _objections(row, limits)) for row in candidates]
    fitting = [row for row, objections in judged if not objections]
    return Choice(
        candidates, score, _rankings(fitting, score), [pair for pair in judged if pair[1]]
    )
