"""What a run found, in sentences."""

import itertools
from collections.abc import Iterator, Sequence

from vitbench.analysis import intervals, laws
from vitbench.report.entries import Entry, grouped
from vitbench.schema import metrics

_MOST_SENTENCES = 12
# Every pair is compared, so the work grows with the square of this.
_MOST_MODELS_PAIRED = 40


def _having(entries: Sequence[Entry], *metrics: str) -> list[Entry]:
    return [entry for entry in entries if all(metric in entry.figures for metric in metrics)]


def _rivals(entries: Sequence[Entry]) -> list[tuple[str, list[Entry]]]:
    """Groups that may be compared: one size, one set of settings, and one batch size."""
    groups = grouped(
        entries, lambda e: (e.case.kind, e.side, e.case.size, e.variant, e.batch_size or 0)
    )
    return [
        (", ".join(filter(None, [group[0].case.size_text, group[0].variant])), group)
        for _, group in sorted(groups.items())
    ]


def _leader(group: Sequence[Entry], metric: str, superlative: str) -> str | None:
    ranked = sorted(_having(group, metric), key=lambda entry: entry.figures[metric].value)
    ranked = ranked[::-1] if metrics.METRICS[metric].higher_is_better else ranked
    if len(ranked) < 2:
        return None
    best = ranked[0].figures[metric]
    text = f"{ranked[0].name} {superlative} ({metrics.with_unit(metric, best.value)})"
    level = [
        entry.name for entry in ranked[1:4] if not intervals.order(entry.figures[metric], best)
    ]
    if level:
        text += f", {'not told apart from' if metric in metrics.TIMED else 'as has'} {' and '.join(level)}"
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
                theirs = {(e.case.size, e.batch_size): e.figures[metric] for e in rival}
                signs = (
                    (e.case, intervals.order(e.figures[metric], theirs[e.case.size, e.batch_size]))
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
        for entry in sorted(group, key=lambda e: (e.figures["macs"], e.figures["latency"])):
            latency = entry.figures["latency"]
            if slowest_so_far is None or latency.value > slowest_so_far.figures["latency"].value:
                slowest_so_far = entry
            elif intervals.order(slower := slowest_so_far.figures["latency"], latency) == 1:
                inversions.append((slower.value / latency.value, slowest_so_far, entry))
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
        "Cheapest and fastest": _leaders(entries),
        crossing_title: _crossings(entries),
        "Where MACs and speed disagree": _disagreements(entries),
    }
    return {
        title: found for title, sentences in sections.items() if (found := _shortened(sentences))
    }
