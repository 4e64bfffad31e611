"""What a run found, in sentences."""

import itertools
from collections.abc import Iterator, Sequence

from vitbench.results import columns, findings, units
from vitbench.results.findings import MOST_MODELS_PAIRED, Contest, Lead
from vitbench.results.ranking import best_first, order
from vitbench.results.rivals import rivals
from vitbench.results.row import Row, grouped
from vitbench.schema import metrics, words
from vitbench.timing import proportions

_MOST_SENTENCES, _MOST_TIED = 12, 10
_SUPERLATIVES = {
    "macs": ("has the fewest MACs", "are tied for the fewest MACs"),
    "latency": ("is fastest", "are tied for fastest"),
    "throughput": ("is fastest", "are tied for fastest"),
    "memory": ("needs the least memory", "are tied for the least memory"),
}


def _place(row: Row) -> str:
    return ", ".join(filter(None, [row.ran.size_text, row.variant]))


def _lead(lead: Lead) -> str:
    metric, best, deciding, group = lead
    figure = units.with_unit(metric, best[0].figures[metric].value)
    alone, together = _SUPERLATIVES[metric]
    if metric == "memory":
        exact = all(row.has_exact_memory for row in deciding)
        figure += ", counted exactly" if exact else ", as the system reports it, so not exact"
    if len(best) == 1:
        text = f"{best[0].name} {alone} ({figure})"
    else:
        if metric in metrics.TIMED:
            figure = f"about {figure}, and not told apart"
        text = f"{words.listed((row.name for row in best), _MOST_TIED)} {together} ({figure})"
    if any(row.marked(metric) for row in group):
        return f"{text}, of the {len(deciding)} whose figure is not marked"
    if len(deciding) < len(group):
        return f"{text}, of the {len(deciding)} that have this figure"
    return text


def leaders(rows: Sequence[Row]) -> Iterator[str]:
    for group in rivals(rows):
        fastest = findings.lead(group, "latency") or findings.lead(group, "throughput")
        leads = [findings.lead(group, "macs"), fastest, findings.lead(group, "memory")]
        if any(leads):
            yield f"At {_place(group[0])}: {'; '.join(map(_lead, filter(None, leads)))}."


def _crossings(rows: Sequence[Row]) -> Iterator[str]:
    for metric, noun in (("latency", "latency"), ("macs", "MACs")):
        for crossing in findings.crossings(rows, metric):
            setting = f" ({crossing.variant})" if crossing.variant and metric != "macs" else ""
            yield (
                f"{crossing.lower} drops below {crossing.higher} in {noun} between {crossing.before.size_text} "
                f"and {crossing.after.size_text}{setting}."
            )


def disagreements(rows: Sequence[Row]) -> Iterator[str]:
    for slowdown, lighter, heavier in findings.inversions(rows):
        share = lighter.figures["macs"].value / heavier.figures["macs"].value
        yield (
            f"At {_place(lighter)}, {lighter.name} has {share:.2f}× the MACs of {heavier.name} and "
            f"takes {slowdown:.2f}× as long."
        )


def _where(contest: Contest) -> str:
    return f"{contest.size_text}, batch {contest.batch_size}"


def reversals(rows: Sequence[Row]) -> Iterator[str]:
    for contest in findings.contests(rows):
        place, swings = _where(contest), findings.reversals(contest)
        for (ahead, here, a), (behind, there, b) in swings:
            yield (
                f"At {place}, {a} is {ahead:.2f}× as fast as {b} with {here}, and {b} is "
                f"{behind:.2f}× as fast as {a} with {there}."
            )
        if len(contest.by_variant) > 1 and not swings:
            yield f"At {place}, no two models change places beyond noise."
        if any(len(rows) > MOST_MODELS_PAIRED for rows in contest.by_variant.values()):
            yield f"At {place}, only the first {MOST_MODELS_PAIRED} models were set against one another."


def _orders(rows: Sequence[Row]) -> Iterator[str]:
    for contest in findings.contests(rows):
        for variant, variant_rows in contest.by_variant.items():
            ranked = best_first(variant_rows, "latency")
            rest = (
                f"{'<' if order(a, b, 'latency') else '≈'} {b.name}"
                for a, b in itertools.pairwise(ranked)
            )
            yield f"{variant} ({_where(contest)}): {' '.join([ranked[0].name, *rest])}."


def drops(rows: Sequence[Row]) -> Iterator[str]:
    """Yield a sentence for each drop in top-1, the largest first."""
    paired = [
        (row, row.drop, row.disagreement)
        for row in rows
        if row.drop and row.disagreement and row.decides("top1_drop")
    ]
    for row, drop, differing in sorted(paired, key=lambda pair: -pair[1].value):
        case, base = f"{row.name} ({_place(row)})", row.reference or "eager fp32"
        if not differing.lost + differing.gained:
            yield f"{case} gets the same {differing.images:,} images right or wrong as {base}."
        elif drop.low > 0 or drop.high < 0:
            verb, size = ("loses", drop) if drop.low > 0 else ("gains", drop.negated)
            yield f"{case} {verb} {units.points(size)} points of top-1 against {base}."
        else:
            advice = f" {proportions.advice(differing, 0)}" if drop.value else ""
            yield f"{case} has a drop of {units.points(drop)} points, which may be chance.{advice}"


def best_sizes(rows: Sequence[Row]) -> Iterator[str]:
    top1 = columns.MEASURED_TOP1
    for title, model_rows in grouped(filter(top1.decides, rows), lambda row: row.title).items():
        if len({row.ran.size for row in model_rows}) > 1:
            best, *tied = top1.best(model_rows)
            text = f"{title} is most accurate at {best.ran.size_text} ({top1.shown(best):.1f}%)"
            sizes = words.listed(
                row.ran.size_text for row in sorted(tied, key=lambda row: row.ran.side)
            )
            yield f"{text}, and is not shown to be worse at {sizes}." if tied else f"{text}."


def _shortened(sentences: Iterator[str]) -> list[str]:
    unique = list(dict.fromkeys(sentences))
    if (rest := len(unique) - _MOST_SENTENCES) > 1:
        unique[_MOST_SENTENCES:] = [f"There are {rest} more; the table has their figures."]
    return unique


def in_words(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Return sentences under their headings. A heading with nothing to say is left out."""
    crossing_title = "Where models cross"
    if len({row.name for row in rows}) > MOST_MODELS_PAIRED:
        crossing_title += f" (among the first {MOST_MODELS_PAIRED})"
    timed = any(metric in row.figures for row in rows for metric in metrics.TIMED)
    sections = {
        "What each setting costs in accuracy": drops(rows),
        "Accuracy against size": best_sizes(rows),
        "Where the ranking changes with the runtime or precision": reversals(rows),
        "Latency in order, with ≈ for a tie": _orders(rows),
        "Cheapest and fastest" if timed else "Cheapest": leaders(rows),
        crossing_title: _crossings(rows),
        "Where MACs and speed disagree": disagreements(rows),
    }
    return {
        title: shortened
        for title, sentences in sections.items()
        if (shortened := _shortened(sentences))
    }
