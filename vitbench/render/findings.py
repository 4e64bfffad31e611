"""What a run found, in sentences."""

import itertools
from collections.abc import Iterator, Sequence

from vitbench.analysis import laws, ratios
from vitbench.render import rankings
from vitbench.results import columns
from vitbench.results.entries import grouped, rivals
from vitbench.results.ranking import best_first, order
from vitbench.schema import metrics, words
from vitbench.schema.record import Record

_MOST_SENTENCES, _MOST_TIED = 12, 10
# Every pair is compared, so the work grows with the square of this.
_MOST_MODELS_PAIRED = 40


def _having(entries: Sequence[Record], *metrics: str) -> list[Record]:
    return [entry for entry in entries if all(map(entry.decides, metrics))]


def _rivals(entries: Sequence[Record]) -> list[tuple[str, list[Record]]]:
    return [
        (", ".join(filter(None, [group[0].ran.size_text, group[0].variant])), group)
        for group in rivals(entries)
    ]


_SUPERLATIVES = {
    "macs": ("has the fewest MACs", "are tied for the fewest MACs"),
    "latency": ("is fastest", "are tied for fastest"),
    "throughput": ("is fastest", "are tied for fastest"),
    "memory": ("needs the least memory", "are tied for the least memory"),
}


def _leader(group: Sequence[Record], metric: str) -> str | None:
    deciding = _having(group, metric)
    if len(deciding) < 2:
        return None
    best = columns.of_metric(metric).best(deciding)
    figure = metrics.with_unit(metric, best[0].figures[metric].value)
    alone, together = _SUPERLATIVES[metric]
    if metric == "memory":
        exact = all(entry.has_exact_memory for entry in deciding)
        figure += ", counted exactly" if exact else ", as the system reports it, so not exact"
    if len(best) == 1:
        text = f"{best[0].name} {alone} ({figure})"
    else:
        if metric in metrics.TIMED:
            figure = f"about {figure}, and not told apart"
        text = f"{words.listed((entry.name for entry in best), _MOST_TIED)} {together} ({figure})"
    if any(entry.marked(metric) for entry in group):
        return f"{text}, of the {len(deciding)} whose figure is not marked"
    if len(deciding) < len(group):
        return f"{text}, of the {len(deciding)} that have this figure"
    return text


def leaders(entries: Sequence[Record]) -> Iterator[str]:
    for place, group in _rivals(entries):
        fastest = _leader(group, "latency") or _leader(group, "throughput")
        parts = list(filter(None, [_leader(group, "macs"), fastest, _leader(group, "memory")]))
        if parts:
            yield f"At {place}: {'; '.join(parts)}."


def _crossings(entries: Sequence[Record]) -> Iterator[str]:
    for metric, noun in (("latency", "latency"), ("macs", "MACs")):
        for variant, group in grouped(_having(entries, metric), lambda e: e.variant).items():
            models = list(grouped(group, lambda e: e.name).items())[:_MOST_MODELS_PAIRED]
            for (name, own), (rival_name, rival) in itertools.combinations(models, 2):
                theirs = {(e.ran.size, e.batch_size): e for e in rival}
                signs = (
                    (e.case, order(e, theirs[e.ran.size, e.batch_size], metric))
                    for e in sorted(own, key=lambda entry: entry.ran.side)
                    if (e.ran.size, e.batch_size) in theirs
                )
                for before, after, sign in laws.crossings(signs):
                    lower, higher = (rival_name, name) if sign > 0 else (name, rival_name)
                    setting = f" ({variant})" if variant and metric != "macs" else ""
                    yield (
                        f"{lower} drops below {higher} in {noun} between {before.size_text} and "
                        f"{after.size_text}{setting}."
                    )


def disagreements(entries: Sequence[Record]) -> Iterator[str]:
    """At each size, the largest slowdown of a model against one with more MACs."""
    for place, group in _rivals(_having(entries, "macs", "latency")):
        slowest_so_far: Record | None = None
        inversions = []
        place_of = {id(entry): i for i, entry in enumerate(best_first(group, "latency"))}
        for entry in sorted(group, key=lambda e: (e.figures["macs"], place_of[id(e)])):
            if slowest_so_far is None or place_of[id(entry)] > place_of[id(slowest_so_far)]:
                slowest_so_far = entry
            elif order(slowest_so_far, entry, "latency") == 1:
                slower, faster = (
                    ratios.figure_of(slowest_so_far, "latency"),
                    ratios.figure_of(entry, "latency"),
                )
                slowdown = ratios.ratio(slower, faster, "latency").value
                inversions.append((slowdown, slowest_so_far, entry))
        if inversions:
            slowdown, lighter, heavier = max(inversions, key=lambda inversion: inversion[0])
            share = lighter.figures["macs"].value / heavier.figures["macs"].value
            yield (
                f"At {place}, {lighter.name} has {share:.2f}× the MACs of {heavier.name} and takes "
                f"{slowdown:.2f}× as long."
            )


def _shortened(sentences: Iterator[str]) -> list[str]:
    unique = list(dict.fromkeys(sentences))
    if (rest := len(unique) - _MOST_SENTENCES) > 1:
        unique[_MOST_SENTENCES:] = [f"There are {rest} more; the table has their figures."]
    return unique


def in_words(entries: Sequence[Record]) -> dict[str, list[str]]:
    """Sentences under their headings. A heading with nothing to say is left out."""
    crossing_title = "Where models cross"
    if len({entry.name for entry in entries}) > _MOST_MODELS_PAIRED:
        crossing_title += f" (among the first {_MOST_MODELS_PAIRED})"
    timed = any(metric in entry.figures for entry in entries for metric in metrics.TIMED)
    sections = {
        "Where the ranking changes with the runtime or precision": rankings.reversals(entries),
        "Latency in order, with ≈ for a tie": rankings.orders(entries),
        "Cheapest and fastest" if timed else "Cheapest": leaders(entries),
        crossing_title: _crossings(entries),
        "Where MACs and speed disagree": disagreements(entries),
    }
    return {
        title: found for title, sentences in sections.items() if (found := _shortened(sentences))
    }
