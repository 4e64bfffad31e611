"""Which backbones fit a budget, best first, and why the others do not."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vitbench.published import accuracy
from vitbench.render import tables
from vitbench.render.notes import mark_notes, plain_notes
from vitbench.render.tables import Cell, Table
from vitbench.results import columns
from vitbench.results.columns import Column
from vitbench.results.entries import grouped, shared_settings, with_variants
from vitbench.results.ranking import best_first, order
from vitbench.schema import metrics
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Gap, Record

_ESTIMATED = "estimated_throughput"


class Choice(NamedTuple):
    """`ranked` has a table for each kind of pretraining, since their accuracies are not alike."""

    heading: str
    ranked: dict[str, Table]
    rejected: Table
    #: Every candidate, for `--json`: those that fit, in order, and then the others.
    rows: list[dict[str, Any]]


def _speed(entry: Record) -> str:
    """An estimate stands in for throughput only where all of timm is ranked, which has no settings."""
    return _ESTIMATED if _ESTIMATED in entry.figures and not entry.settings else "throughput"


def _cost_of_a_million(entry: Record, price: float | None) -> float | None:
    speed = _speed(entry)
    return (
        price * 1e6 / 3600 / entry.figures[speed].value
        if price and speed in entry.figures
        else None
    )


def _objections(entry: Record, limits: Mapping[str, float]) -> list[str]:
    if entry.status not in ("ok", "skipped"):
        return [f"{entry.status}: {entry.reason}"]
    if wrong := entry.doubts("output_error"):
        return [f"It is marked, and decides nothing: {'; '.join(wrong)}."]
    found = []
    for limited, limit in limits.items():
        metric = _speed(entry) if limited == "throughput" else limited
        name, floor = METRICS[metric].title, METRICS[metric].higher_is_better
        if (estimate := entry.figures.get(metric)) is None:
            unasked = entry.settings and entry.gap(metric) is Gap.NOT_ASKED
            remedy = f"Add `{METRICS[metric].tracker.word}` to the suite's `metrics`."
            found.append(
                f"{name} was not measured. {remedy if unasked else entry.reason or ''}".strip()
            )
            continue
        if doubts := entry.doubts(metric):
            found.append(f"{name} is marked, and decides nothing: {'; '.join(doubts).rstrip('.')}.")
            continue
        value, bound = (metrics.with_unit(metric, number) for number in (estimate.value, limit))
        if estimate.value < limit if floor else estimate.value > limit:
            found.append(f"{name} {value} is {'under' if floor else 'over'} {bound}.")
        elif estimate.low < limit if floor else estimate.high > limit:
            found.append(f"{name} {value} is too close to call: its interval passes {bound}.")
    return found


def _at_size(entries: Sequence[Record], size: tuple[int, int] | None) -> list[Record]:
    by_size = grouped(entries, lambda entry: entry.ran.size)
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


def _by_cost(entries: Sequence[Record], first_rank: int) -> list[tuple[Cell, Record]]:
    """Entries of equal accuracy, by latency, or else by MACs. A marked cost earns no rank."""
    if len(entries) == 1:
        return [(Cell(str(first_rank), first_rank), entries[0])]
    ranked: list[tuple[Cell, Record]] = []
    timed = [entry for entry in entries if "latency" in entry.figures]
    untimed = [entry for entry in entries if "latency" not in entry.figures]
    for metric, alike in (("latency", timed), ("macs", untimed)):
        ties: list[list[Record]] = []
        for entry in best_first(alike, metric):
            if ties and not order(entry, ties[-1][0], metric):
                ties[-1].append(entry)
            else:
                ties.append([entry])
        for tie in ties:
            rank = first_rank + len(ranked)
            cell = Cell(f"{rank} (tied)" if len(tie) > 1 else str(rank), rank)
            ranked += [(cell, entry) for entry in tie]
    placed = {id(entry) for _, entry in ranked}
    return ranked + [(Cell("unranked"), entry) for entry in entries if id(entry) not in placed]


def _ranked(entries: Sequence[Record], score: Column | None) -> list[tuple[Cell, Record]]:
    def merit(entry: Record) -> float:
        if score is None:
            return getattr(accuracy.of(entry.ran), "top1", 0)
        return (score.shown(entry) or 0) * (1 if score.higher_is_better else -1)

    by_merit = grouped(entries, merit)
    ranked: list[tuple[Cell, Record]] = []
    for each in sorted(by_merit, reverse=True):
        ranked += _by_cost(by_merit[each], len(ranked) + 1)
    return ranked


def _table(
    ranked: Sequence[tuple[Cell, Record]],
    shown: Sequence[str],
    price: float | None,
    most: int | None,
    score: Column | None,
) -> Table:
    def merit(entry: Record) -> list[Cell]:
        if score is None:
            return tables.top1_cells(entry)[: 1 if sized else 2]
        value = score.shown(entry)
        return [Cell() if value is None else Cell(f"{value:g}", value)]

    def cost(entry: Record) -> Cell:
        if (value := _cost_of_a_million(entry, price)) is None:
            return Cell()
        return Cell(
            "~" * (_speed(entry) == _ESTIMATED)
            + metrics.number(value)
            + entry.dagger(_speed(entry)),
            value,
        )

    entries = [entry for _, entry in ranked[:most]]
    sized = len({entry.ran.size for entry in entries}) > 1 or most is not None
    body = [
        [
            rank,
            Cell(entry.title),
            *[Cell(entry.ran.size_text)] * sized,
            *merit(entry),
            *(tables.figure_cell(entry, metric) for metric in shown),
            *[cost(entry)] * bool(price),
            Cell("; ".join(entry.warnings())),
        ]
        for rank, entry in ranked[:most]
    ]
    header = ["Rank", "Model", *["Size"] * sized]
    header += [score.heading] if score else tables.TOP1_HEADER[: 1 if sized else 2]
    header += [
        *(METRICS[m].heading for m in shown),
        *["Cost of a million images"] * bool(price),
        "Warnings",
    ]
    notes = [*mark_notes(entries, *shown), *plain_notes(entries)]
    if len(ranked) > len(entries):
        notes.append(f"{len(ranked) - len(entries):,} more fit. --top or --json shows them.")
    return Table(header, body, notes)


def _row(
    entry: Record, rank: float | None, objections: Sequence[str], price: float | None
) -> dict[str, Any]:
    case, top1, estimate = (
        entry.ran,
        accuracy.of(entry.ran),
        entry.figures.get(_ESTIMATED),
    )
    always = {"throughput": None, _ESTIMATED: None}
    return {
        "model": case.model,
        "label": entry.title,
        "height": case.height,
        "width": case.width,
        "batch_size": entry.batch_size,
        "fits": not objections,
        "rank": rank,
        "why_not": " ".join(objections) or None,
        **{key: getattr(top1, key, None) for key in ("top1", "pretraining", "weights")},
        "top1_source": top1 and top1.source,
        **{f"score_{name}": value for name, value in entry.scores.items()},
        **{METRICS[m].column: q and q.value for m, q in {**always, **entry.figures}.items()},
        "estimated_low_ips": estimate and estimate.low,
        "estimated_high_ips": estimate and estimate.high,
        "cost_per_million_images": _cost_of_a_million(entry, price),
        "warnings": "; ".join(entry.warnings()) or None,
    }


def _lists(entries: Sequence[Record], score: Column | None) -> dict[str, list[Record]]:
    """Those that may be ranked against one another, by the title of their table."""
    if score:
        best = "highest" if score.higher_is_better else "lowest"
        lists = {
            f"By your own {score.name}, {best} first": [e for e in entries if score.read(e)],
            f"No {score.name} given, cheapest first": [e for e in entries if not score.read(e)],
        }
    else:
        groups = grouped(entries, lambda e: getattr(accuracy.of(e.ran), "pretraining", None))
        lists = {
            f"Trained on {name}, by published top-1": groups.get(key, [])
            for key, name in accuracy.PRETRAINING.items()
        }
        lists["No published top-1, cheapest first"] = groups.get(None, [])
    return {title: own for title, own in lists.items() if own}


def _own_score(entries: Sequence[Record], name: str | None) -> Column | None:
    """The score that is named, or else the run's first. None stands for the published top-1."""
    if name is None:
        return next(iter(columns.scores(entries)), None)
    column = columns.named(name, entries)
    if not column.is_score:
        raise InputError(f"--by takes a score, and {name} is a cost. Give costs a limit instead.")
    return column if column.source == "supplied" else None


def choose(
    candidates: Sequence[Record],
    heading: str,
    shown: Sequence[str],
    limits: Mapping[str, float],
    price: float | None = None,
    most: int | None = None,
    score: Column | None = None,
) -> Choice:
    """`limits` are ceilings on figures, except that for throughput it is a floor. `price` is for an hour."""
    judged = [(entry, _objections(entry, limits)) for entry in candidates]
    fitting = [entry for entry, objections in judged if not objections]
    ranked = {title: _ranked(own, score) for title, own in _lists(fitting, score).items()}
    rejected = [(entry, objections) for entry, objections in judged if objections]
    rows = [_row(entry, rank.value, (), price) for own in ranked.values() for rank, entry in own]
    return Choice(
        heading,
        {title: _table(own, shown, price, most, score) for title, own in ranked.items()},
        Table(
            ["Model", "Why not"],
            [[Cell(entry.title), Cell(" ".join(why))] for entry, why in rejected],
        ),
        rows + [_row(entry, None, why, price) for entry, why in rejected],
    )


def pick(
    entries: Sequence[Record],
    size: tuple[int, int] | None,
    batch: int | None,
    limits: Mapping[str, float],
    price: float | None = None,
    most: int | None = None,
    by: str | None = None,
) -> Choice:
    """Among the cases of a run."""
    usable = [
        entry
        for entry in entries
        if (entry.case.kind, entry.case.mode) == ("model", "inference")
        and batch in (None, entry.batch_size)
    ]
    candidates = with_variants(_at_size(usable, size))
    wanted = dict.fromkeys(
        ["latency", "memory", "macs", *limits, *["throughput"] * bool(price), _ESTIMATED]
    )
    if not all(entry.ran.is_reference for entry in candidates):
        wanted |= dict.fromkeys(["output_error", "top_class_agreement"])
    shown = [metric for metric in wanted if any(metric in entry.figures for entry in candidates)]
    heading = f"At {candidates[0].ran.size_text}: {shared_settings(candidates)}."
    accuracies = filter(None, (accuracy.of(entry.ran) for entry in candidates))
    if score := _own_score(entries, by):
        heading = " ".join([heading, *columns.provenance([score], usable)])
    elif sources := sorted({each.source for each in accuracies if each.weights}):
        heading += f" Libraries' top-1 is from {' and '.join(sources)}."
    return choose(candidates, heading, shown, limits, price, most, score)
