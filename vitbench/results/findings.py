"""What a run's records show: who leads, where models change places, and where MACs mislead."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vitbench.counting import laws
from vitbench.results import columns, methods, ranking
from vitbench.results.entries import grouped, rivals
from vitbench.results.ranking import best_first, order
from vitbench.schema.case import Case
from vitbench.schema.record import Record

#: Every pair is compared, so the work grows with the square of this.
MOST_MODELS_PAIRED = 40


class Lead(NamedTuple):
    """The best of some rivals by one figure, with any that tie."""

    metric: str
    best: list[Record]
    deciding: list[Record]
    rivals: Sequence[Record]


class Crossing(NamedTuple):
    """`lower` drops below `higher` between two sizes."""

    metric: str
    variant: str
    lower: str
    higher: str
    before: Case
    after: Case


class Inversion(NamedTuple):
    """A model that takes longer than one with more MACs."""

    slowdown: float
    lighter: Record
    heavier: Record


class Advantage(NamedTuple):
    speed_up: float
    variant: str
    model: str


class Contest(NamedTuple):
    """One size and batch that was timed under several runtimes or precisions."""

    size_text: str
    batch_size: int | None
    by_variant: dict[str, list[Record]]


def _deciding(entries: Sequence[Record], *metrics: str) -> list[Record]:
    return [entry for entry in entries if all(map(entry.decides, metrics))]


def lead(group: Sequence[Record], metric: str) -> Lead | None:
    if len(deciding := _deciding(group, metric)) < 2 or methods.are_mixed(deciding, metric):
        return None
    return Lead(metric, columns.of_metric(metric).best(deciding), deciding, group)


def crossings(entries: Sequence[Record], metric: str) -> Iterator[Crossing]:
    for variant, group in grouped(_deciding(entries, metric), lambda e: e.variant).items():
        models = list(grouped(group, lambda e: e.name).items())[:MOST_MODELS_PAIRED]
        for (name, own), (rival_name, rival) in itertools.combinations(models, 2):
            theirs = {(e.ran.size, e.batch_size): e for e in rival}
            signs = (
                (e.ran, order(e, theirs[e.ran.size, e.batch_size], metric))
                for e in sorted(own, key=lambda entry: entry.ran.side)
                if (e.ran.size, e.batch_size) in theirs
            )
            for before, after, sign in laws.crossings(signs):
                lower, higher = (rival_name, name) if sign > 0 else (name, rival_name)
                yield Crossing(metric, variant, lower, higher, before, after)


def inversions(entries: Sequence[Record]) -> Iterator[Inversion]:
    """The largest among each set of rivals."""
    for group in rivals(_deciding(entries, "macs", "latency")):
        slowest: Record | None = None
        found = []
        place_of = {id(entry): i for i, entry in enumerate(best_first(group, "latency"))}
        for entry in sorted(group, key=lambda e: (e.figures["macs"], place_of[id(e)])):
            if slowest is None or place_of[id(entry)] > place_of[id(slowest)]:
                slowest = entry
            elif order(slowest, entry, "latency") == 1:
                found.append(
                    Inversion(ranking.ratio(slowest, entry, "latency").value, slowest, entry)
                )
        if found:
            yield max(found, key=lambda inversion: inversion.slowdown)


def contests(entries: Sequence[Record]) -> Iterator[Contest]:
    timed = _deciding(entries, "latency")
    for (size, batch), alike in grouped(timed, lambda e: (e.ran.size_text, e.batch_size)).items():
        if len({(entry.ran.runtime, entry.ran.precision) for entry in alike}) > 1:
            by_variant = grouped(alike, lambda entry: entry.variant).items()
            yield Contest(
                size, batch, {variant: own for variant, own in by_variant if len(own) > 1}
            )


def reversals(contest: Contest) -> list[tuple[Advantage, Advantage]]:
    """Pairs of models of which each is surely the faster somewhere, the widest swing first."""
    leads: dict[tuple[str, str], Advantage] = {}
    for variant, own in contest.by_variant.items():
        for first, second in itertools.permutations(own[:MOST_MODELS_PAIRED], 2):
            if order(first, second, "latency") == -1:
                found = Advantage(
                    ranking.ratio(second, first, "latency").value, variant, first.name
                )
                leads[first.name, second.name] = max(
                    found, leads.get((first.name, second.name), found)
                )
    swings = [(leads[a, b], leads[b, a]) for a, b in leads if a < b and (b, a) in leads]
    return sorted(swings, key=lambda pair: -pair[0].speed_up * pair[1].speed_up)


def macs_growth(entries: Sequence[Record]) -> tuple[Case, Case, dict[str, float]] | None:
    """The smallest size, the largest, and the factor between them for each model that has both."""
    counted = [e for e in _deciding(entries, "macs") if e.figures["macs"].value]
    counted = [
        e for e in counted if (e.case.kind, e.variant) == (counted[0].case.kind, counted[0].variant)
    ]
    if len({entry.ran.side for entry in counted}) < 2:
        return None
    small, large = (pick(counted, key=lambda entry: entry.ran.side).ran for pick in (min, max))
    factors = {}
    for name, own in grouped(counted, lambda entry: entry.name).items():
        macs = {entry.ran.size: entry.figures["macs"].value for entry in own}
        if small.size in macs and large.size in macs:
            factors[name] = macs[large.size] / macs[small.size]
    return (small, large, factors) if factors else None
