"""What a run's records show: who leads, where models change places, and where MACs mislead."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vitbench.counting import laws
from vitbench.results import columns, ranking
from vitbench.results.conditions import mixed_methods
from vitbench.results.ranking import best_first, order
from vitbench.results.rivals import rivals
from vitbench.results.row import Row, grouped
from vitbench.schema.case import Case

#: Every pair is compared, so the work grows with the square of this.
MOST_MODELS_PAIRED = 40


class Lead(NamedTuple):
    """The best of some rivals by one figure, with any that tie."""

    metric: str
    best: list[Row]
    deciding: list[Row]
    rivals: Sequence[Row]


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
    lighter: Row
    heavier: Row


class Advantage(NamedTuple):
    speed_up: float
    variant: str
    model: str


class Contest(NamedTuple):
    """One size and batch that was timed under several runtimes or precisions."""

    size_text: str
    batch_size: int | None
    by_variant: dict[str, list[Row]]


def _deciding(rows: Sequence[Row], *metrics: str) -> list[Row]:
    return [row for row in rows if all(map(row.decides, metrics))]


def lead(group: Sequence[Row], metric: str) -> Lead | None:
    if len(deciding := _deciding(group, metric)) < 2 or mixed_methods(deciding, metric):
        return None
    return Lead(metric, columns.of_metric(metric).best(deciding), deciding, group)


def crossings(rows: Sequence[Row], metric: str) -> Iterator[Crossing]:
    """Yield each place at which two models with the same settings change their order."""
    for variant, alike in grouped(_deciding(rows, metric), lambda row: row.variant).items():
        models = list(grouped(alike, lambda row: row.name))[:MOST_MODELS_PAIRED]
        by_size = [{row.name: row for row in group} for group in rivals(alike)]
        for first, second in itertools.combinations(models, 2):
            met = (group for group in by_size if first in group and second in group)
            signs = ((g[first].ran, order(g[first], g[second], metric)) for g in met)
            for before, after, sign in laws.crossings(signs):
                lower, higher = (second, first) if sign > 0 else (first, second)
                yield Crossing(metric, variant, lower, higher, before, after)


def inversions(rows: Sequence[Row]) -> Iterator[Inversion]:
    """Yield the largest case of fewer MACs and more time, among each set of rivals."""
    for group in rivals(_deciding(rows, "macs", "latency")):
        slowest: Row | None = None
        inverted = []
        place_of = {row.key: i for i, row in enumerate(best_first(group, "latency"))}
        for row in sorted(group, key=lambda row: (row.figures["macs"], place_of[row.key])):
            if slowest is None or place_of[row.key] > place_of[slowest.key]:
                slowest = row
            elif order(slowest, row, "latency") == 1:
                inverted.append(
                    Inversion(ranking.ratio(slowest, row, "latency").value, slowest, row)
                )
        if inverted:
            yield max(inverted, key=lambda inversion: inversion.slowdown)


def contests(rows: Sequence[Row]) -> Iterator[Contest]:
    for group in rivals(_deciding(rows, "latency"), across=("settings", "devices")):
        if len({(row.ran.runtime, row.ran.precision) for row in group}) > 1:
            by_variant = grouped(group, lambda row: row.variant).items()
            contested = {variant: alike for variant, alike in by_variant if len(alike) > 1}
            yield Contest(group[0].ran.size_text, group[0].batch_size, contested)


def reversals(contest: Contest) -> list[tuple[Advantage, Advantage]]:
    """Return pairs of models of which each is surely the faster somewhere, the widest swing first."""
    leads: dict[tuple[str, str], Advantage] = {}
    for variant, ranked in contest.by_variant.items():
        for first, second in itertools.permutations(ranked[:MOST_MODELS_PAIRED], 2):
            if order(first, second, "latency") == -1:
                advantage = Advantage(
                    ranking.ratio(second, first, "latency").value, variant, first.name
                )
                leads[first.name, second.name] = max(
                    advantage, leads.get((first.name, second.name), advantage)
                )
    swings = [(leads[a, b], leads[b, a]) for a, b in leads if a < b and (b, a) in leads]
    return sorted(swings, key=lambda pair: -pair[0].speed_up * pair[1].speed_up)


def macs_growth(rows: Sequence[Row]) -> tuple[Case, Case, dict[str, float]] | None:
    """Return the smallest size, the largest, and the factor between them for each model that has both."""
    counted = [row for row in _deciding(rows, "macs") if row.figures["macs"].value]
    counted = [
        row
        for row in counted
        if (row.case.kind, row.variant) == (counted[0].case.kind, counted[0].variant)
    ]
    if len({row.ran.side for row in counted}) < 2:
        return None
    small, large = (pick(counted, key=lambda row: row.ran.side).ran for pick in (min, max))
    factors = {}
    for name, sizes in grouped(counted, lambda row: row.name).items():
        macs = {row.ran.size: row.figures["macs"].value for row in sizes}
        if small.size in macs and large.size in macs:
            factors[name] = macs[large.size] / macs[small.size]
    return (small, large, factors) if factors else None
