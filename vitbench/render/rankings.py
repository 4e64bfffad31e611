"""Where the order of the models depends on how they are run."""

import itertools
from collections.abc import Iterator, Sequence

from vitbench.analysis import ratios
from vitbench.results.entries import grouped
from vitbench.results.ranking import best_first, order
from vitbench.schema.record import Record

# Every pair is compared, so the work grows with the square of this.
_MOST_MODELS = 40


def _lead(faster: Record, slower: Record) -> float:
    return ratios.ratio(
        ratios.figure_of(slower, "latency"), ratios.figure_of(faster, "latency"), "latency"
    ).value


def _in_order(entries: Sequence[Record]) -> str:
    ranked = best_first(entries, "latency")
    signs = ("<" if order(*pair, "latency") else "≈" for pair in itertools.pairwise(ranked))
    return " ".join(
        [ranked[0].name, *(f"{s} {e.name}" for s, e in zip(signs, ranked[1:], strict=True))]
    )


def _settings(entries: Sequence[Record]) -> Iterator[tuple[str, dict[str, list[Record]]]]:
    """For each size and batch that was timed under several runtimes or precisions."""
    timed = [entry for entry in entries if entry.decides("latency")]
    for (size, batch), alike in grouped(timed, lambda e: (e.ran.size_text, e.batch_size)).items():
        if len({(entry.ran.runtime, entry.ran.precision) for entry in alike}) > 1:
            by_variant = grouped(alike, lambda entry: entry.variant).items()
            yield (
                f"{size}, batch {batch}",
                {variant: own for variant, own in by_variant if len(own) > 1},
            )


def reversals(entries: Sequence[Record]) -> Iterator[str]:
    """Pairs of models of which each is surely the faster somewhere, the widest swing first."""
    for place, by_variant in _settings(entries):
        leads: dict[tuple[str, str], tuple[float, str]] = {}
        for variant, own in by_variant.items():
            for first, second in itertools.permutations(own[:_MOST_MODELS], 2):
                if order(first, second, "latency") == -1:
                    lead, pair = (_lead(first, second), variant), (first.name, second.name)
                    leads[pair] = max(lead, leads.get(pair, lead))
        swings = [(a, b) for a, b in leads if a < b and (b, a) in leads]
        for a, b in sorted(swings, key=lambda pair: -leads[pair][0] * leads[pair[::-1]][0]):
            (ahead, here), (behind, there) = leads[a, b], leads[b, a]
            yield (
                f"At {place}, {a} is {ahead:.2f}× as fast as {b} with {here}, and {b} is "
                f"{behind:.2f}× as fast as {a} with {there}."
            )
        if len(by_variant) > 1 and not swings:
            yield f"At {place}, no two models change places beyond noise."
        if any(len(own) > _MOST_MODELS for own in by_variant.values()):
            yield f"At {place}, only the first {_MOST_MODELS} models were set against one another."


def orders(entries: Sequence[Record]) -> Iterator[str]:
    for place, by_variant in _settings(entries):
        for variant, own in by_variant.items():
            yield f"{variant} ({place}): {_in_order(own)}."
