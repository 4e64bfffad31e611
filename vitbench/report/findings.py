"""What a run found, in sentences."""

import itertools
from collections.abc import Iterator, Sequence

from vitbench.analysis import laws, ratios
from vitbench.report import rankings
from vitbench.report.entries import Entry, best_first, grouped, order, rivals
from vitbench.schema import metrics

_MOST_SENTENCES, _MOST_TIED = 12, 3
# Every pair is compared, so the work grows with the square of this.
_MOST_MODELS_PAIRED = 40


def _having(entries: Sequence[Entry], *metrics: str) -> list[Entry]:
    return [entry for entry in entries if all(map(entry.decides, metrics))]


def _rivals(entries: Sequence[Entry]) -> list[tuple[str, list[Entry]]]:
    return [
        (", ".join(filter(None, [group[0].case.size_text, group[0].variant])), group)
        for group in rivals(entries)
    ]


def _leader(group: Sequence[Entry], metric: str, superlative: str) -> str | None:
    ranked = best_first(group, metric)
    if len(ranked) < 2:
        return None
    best, *others = ranked
    figure = metrics.with_unit(metric, best.figures[metric].value)
    level = [entry.name for entry in others if not order(entry, best, metric)]
    if len(level) > _MOST_TIED:
        level[_MOST_TIED:] = [f"{len(level) - _MOST_TIED} more"]
    text = f"{best.name} {superlative} ({figure})"
    if level and metric in metrics.TIMED:
        tied = " and ".join([best.name, *level])
        text = f"{tied} are tied for fastest (about {figure}, and not told apart)"
    elif level:
        text += f", as has {' and '.join(level)}"
    if any(entry.doubts(metric) for entry in group):
        return f"{text}, of the {len(ranked)} whose figure is not marked"
    return text + f", of the {len(ranked)} that have this figure" * (len(ranked) < len(group))


def _leaders(entries: Sequence[Entry]) -> Iterator[str]:
    for place, group in _rivals(entries):
        fastest = _leader(group, "latency", "is fastest") or _leader(
            group, "throughput", "is fastest"
        )
        if parts := list(filter(None, [_leader(group, "macs", "has the fewest MACs"), fastest])):
            yield f"At {place}: {'; '.join(parts)}."


def _crossings(entries: Sequence[Entry]) -> Iterator[str]:
    for metric, noun in (("latency", "latency"), ("macs", "MACs")):
        for variant, group in grouped(_having(entries, metric), lambda e: e.variant).items():
            models = list(grouped(group, lambda e: e.name).items())[:_MOST_MODELS_PAIRED]
            for (name, own), (rival_name, rival) in itertools.combinations(models, 2):
                theirs = {(e.case.size, e.batch_size): e for e in rival}
                signs = (
                    (e.case, order(e, theirs[e.case.size, e.batch_size], metric))
                    for e in sorted(own, key=lambda entry: entry.side)
                    if (e.case.size, e.batch_size) in theirs
                )
                for before, after, sign in laws.crossings(signs):
                    lower, higher = (rival_name, name) if sign > 0 else (name, rival_name)
                    setting = f" ({variant})" if variant and metric != "macs" else ""
                    yield (
                        f"{lower} drops below {higher} in {noun} between {before.size_text} and "
                        f"{after.size_text}{setting}."
                    )


def _disagreements(entries: Sequence[Entry]) -> Iterator[str]:
    """At each size, the largest slowdown of a model against one with more MACs."""
    for place, group in _rivals(_having(entries, "macs", "latency")):
        slowest_so_far: Entry | None = None
        inversions = []
        place_of = {id(entry): i for i, entry in enumerate(best_first(group, "latency"))}
        for entry in sorted(group, key=lambda e: (e.figures["macs"], place_of[id(e)])):
            if slowest_so_far is None or place_of[id(entry)] > place_of[id(slowest_so_far)]:
                slowest_so_far = entry
            elif order(slowest_so_far, entry, "latency") == 1:
                slower, faster = slowest_so_far.figure("latency"), entry.figure("latency")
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
    rest = len(unique) - _MOST_SENTENCES
    return unique[:_MOST_SENTENCES] + [f"There are {rest} more; the table has their figures."] * (
        rest > 0
    )


def in_words(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Sentences under their headings. A heading with nothing to say is left out."""
    crossing_title = "Where models cross"
    if len({entry.name for entry in entries}) > _MOST_MODELS_PAIRED:
        crossing_title += f" (among the first {_MOST_MODELS_PAIRED})"
    sections = {
        "Where the ranking changes with the runtime or precision": rankings.reversals(entries),
        "Latency in order, with ≈ for a tie": rankings.orders(entries),
        "Cheapest and fastest": _leaders(entries),
        crossing_title: _crossings(entries),
        "Where MACs and speed disagree": _disagreements(entries),
    }
    return {
        title: found for title, sentences in sections.items() if (found := _shortened(sentences))
    }
