"""A choice of backbones as tables, and as rows for `--json`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from vitbench.report import tables
from vitbench.report.notes import mark_notes, method_notes, named_cases, plain_notes
from vitbench.report.tables import Cell, Table, cells
from vitbench.report.tables.cases import Field
from vitbench.results import columns, units
from vitbench.results.choice import ESTIMATED, Choice, Placed, Ranking, cost_of_a_million, speed_of
from vitbench.results.columns import Column
from vitbench.results.flat import accuracy_columns
from vitbench.results.published import accuracy
from vitbench.results.row import Row
from vitbench.results.variants import shared_settings
from vitbench.schema import metrics
from vitbench.schema.metrics import METRICS


def heading(choice: Choice) -> str:
    """Return the heading for a choice among a run's cases."""
    candidates = choice.candidates
    text = f"At {candidates[0].ran.size_text}: {shared_settings(candidates)}."
    if choice.score or any(accuracy.nearest(row.ran) for row in candidates):
        return " ".join(
            [text, *columns.provenance([choice.score or columns.PUBLISHED], candidates)]
        )
    return text


def usual_figures(choice: Choice, limits: Mapping[str, float], price: float | None) -> list[str]:
    wanted = ["latency", "memory", "macs", *limits, *(["throughput"] if price else []), ESTIMATED]
    if not any("latency" in row.figures for row in choice.candidates):
        wanted.insert(0, "throughput")
    if not all(row.ran.is_reference for row in choice.candidates):
        scored = any(row.accuracy for row in choice.candidates)
        wanted += ["top1_drop"] if scored else ["output_error", "top_class_agreement"]
    return [m for m in dict.fromkeys(wanted) if any(m in row.figures for row in choice.candidates)]


def _title(ranking: Ranking, score: Column | None) -> str:
    if score and score.source == "metric":
        if not ranking.has_merit:
            return f"No {score.title.lower()} that can decide, cheapest first"
        return f"By measured {score.title.lower()}, and cheapest first among those not told apart"
    if not ranking.has_merit:
        return (
            f"No {score.name} given, cheapest first"
            if score
            else "No published top-1 at this size and precision, cheapest first"
        )
    if score:
        return (
            f"By your own {score.name}, {'highest' if score.higher_is_better else 'lowest'} first"
        )
    return f"Trained on {accuracy.PRETRAINING[ranking.pretraining or '']}, by published top-1"


def _rank(placed: Placed) -> Cell:
    if placed.rank is None:
        return Cell("unranked")
    return Cell(f"{placed.rank} (tied)" if placed.tied else str(placed.rank), placed.rank)


def _cost(row: Row, price: float) -> Cell:
    if (value := cost_of_a_million(row, price)) is None:
        return Cell()
    prefix = tables.ESTIMATE if speed_of(row) == ESTIMATED else ""
    return Cell(prefix + units.number(value) + row.dagger(speed_of(row)), value)


def _score(row: Row, score: Column) -> Cell:
    if score.source == "metric":
        return cells.figure_cell(row, score.name)
    value = score.shown(row)
    return Cell() if value is None else Cell(f"{value:g}", value)


def _fields(
    score: Column | None, shown: Sequence[str], price: float | None, sized: bool
) -> Iterator[Field]:
    yield Field("Model", lambda row: Cell(row.title))
    if sized:
        yield Field("Size", lambda row: Cell(row.ran.size_text))
    if score:
        yield Field(score.heading, lambda row: _score(row, score))
    else:  # beside a size, the size that it was published for says nothing
        yield from cells.TOP1_FIELDS[: 1 if sized else 2]
    for metric in shown:
        yield Field(METRICS[metric].heading, partial(cells.figure_cell, metric=metric))
    if price:
        yield Field("Cost of a million images", partial(_cost, price=price))
    yield Field("Warnings", lambda row: Cell("; ".join(row.warnings())))


def ranked(
    choice: Choice, shown: Sequence[str], price: float | None = None, most: int | None = None
) -> dict[str, Table]:
    """Return each ranking's table, by title. `price` is for an hour."""
    by_title = {}
    for ranking in choice.rankings:
        placed = ranking.placed[:most]
        rows = [candidate.row for candidate in placed]
        sized = len({row.ran.size for row in rows}) > 1 or most is not None
        fields = list(_fields(choice.score, shown, price, sized))
        notes = [*mark_notes(rows, *shown, *metrics.TOP), *plain_notes(rows)]
        if "memory" in shown and (unlike := method_notes(rows, "memory")):
            resident = (row for row in rows if row.is_resident("memory"))
            notes.append(f"{unlike[0]} It is resident for {named_cases(resident)}.")
        if rest := len(ranking.placed) - len(placed):
            notes.append(f"{rest:,} more fit. --top or --json shows them.")
        by_title[_title(ranking, choice.score)] = Table(
            ["Rank", *(heading for heading, *_ in fields)],
            [
                [_rank(candidate), *(field.cell(candidate.row) for field in fields)]
                for candidate in placed
            ],
            notes,
        )
    return by_title


def rejected(choice: Choice) -> Table:
    body = [[Cell(row.title), Cell(" ".join(why))] for row, why in choice.rejected]
    return Table(["Model", "Why not"], body)


def _row(
    row: Row, rank: float | None, objections: Sequence[str], price: float | None
) -> dict[str, Any]:
    case, top1, estimate = (
        row.ran,
        accuracy.of(row.ran),
        row.figures.get(ESTIMATED),
    )
    always = {"throughput": None, ESTIMATED: None}
    return {
        "model": case.model,
        "label": row.title,
        "height": case.height,
        "width": case.width,
        "batch_size": row.batch_size,
        "fits": not objections,
        "rank": rank,
        "why_not": " ".join(objections) or None,
        **{key: getattr(top1, key, None) for key in ("top1", "pretraining", "weights")},
        "top1_source": top1 and top1.source,
        **{f"score_{name}": value for name, value in row.scores.items()},
        **{METRICS[m].column: q and q.value for m, q in {**always, **row.figures}.items()},
        **(accuracy_columns(row) if row.case.dataset else {}),
        "estimated_low_ips": estimate and estimate.low,
        "estimated_high_ips": estimate and estimate.high,
        "cost_per_million_images": cost_of_a_million(row, price),
        "warnings": "; ".join(row.warnings()) or None,
    }


def rows(choice: Choice, price: float | None = None) -> list[dict[str, Any]]:
    """List every candidate: those that fit, in order, and then the others."""
    fitting = (candidate for ranking in choice.rankings for candidate in ranking.placed)
    return [
        *(_row(candidate.row, candidate.rank, (), price) for candidate in fitting),
        *(_row(row, None, why, price) for row, why in choice.rejected),
    ]
