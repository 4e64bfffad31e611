"""The few sentences with which a report opens, and the plot that shows them."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from vitbench.plots.drawing import Plot
from vitbench.render import findings
from vitbench.render.tables import Cell
from vitbench.report.verdicts import JudgedClaim
from vitbench.results import columns, pareto
from vitbench.results.entries import named, rivals
from vitbench.results.findings import macs_growth
from vitbench.schema import metrics, words
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Record

_MOST_SURPRISES, _MOST_REVERSALS, _MOST_DROPS = 3, 2, 3
_TALLIED = {
    "holds": ("holds", "hold"),
    "refuted": ("is refuted", "are refuted"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
}


def _claims(claims: Sequence[JudgedClaim]) -> Iterator[Cell]:
    surprises = [claim for claim in claims if not claim.verdict.as_expected]
    for claim in surprises[:_MOST_SURPRISES]:
        text = f"{claim.outcome.capitalize()}: {words.sentence(claim.title)} {claim.subject}."
        yield Cell(text, look="alarm", link=claim.anchor)
    if claims:
        tally = Counter(claim.verdict.verdict for claim in claims)
        outcomes = words.listed(f"{n} {_TALLIED[word][n > 1]}" for word, n in tally.items())
        expected = (
            f"Not as the suite expects: {len(surprises)}"
            if surprises
            else "All are as the suite expects"
        )
        text = f"{words.counted(len(claims), 'claim')}: {outcomes}. {expected}."
        yield Cell(text, link="verdicts")


def _front(entries: Sequence[Record]) -> Iterator[str]:
    for score in columns.merits(entries)[:1]:
        scored = [e for e in entries if score.read(e) and e.case.mode == "inference"]
        cost = columns.of_metric(pareto.main_cost(scored))
        if len({entry.name for entry in scored}) < 2:
            return
        merit = f"{score.name}, which you supplied," if score.is_score else "measured top-1"
        several_sizes = len({(e.name, e.ran.size) for e in scored}) > len({e.name for e in scored})
        for front in pareto.of(scored, cost, score):
            titles = (f"{e.name} ({e.variant})" if e.variant else e.name for e in front)
            unbeaten = named(front, 8) if several_sizes else words.listed(titles, 8)
            yield (
                f"On {merit} and {_noun(cost.name)}, no other model beats {unbeaten} on both at once."
            )


def _noun(metric: str) -> str:
    title = METRICS[metric].title
    return title if title[:2].isupper() else title.lower()


def _growth(entries: Sequence[Record]) -> Iterator[str]:
    if (growth := macs_growth(entries)) is None:
        return
    small, large, factors = growth
    printed = {name: metrics.number(factor) for name, factor in factors.items()}
    parts = (
        f"{end}× for {words.listed((name for name in printed if printed[name] == end), 3)}"
        for end in dict.fromkeys(metrics.number(pick(factors.values())) for pick in (min, max))
    )
    unit = "tokens" if small.kind == "attention" else "pixels"
    yield (
        f"From {small.size_text} to {large.size_text}, with {large.pixels / small.pixels:.3g}× the "
        f"{unit}, MACs grow by {', and by up to '.join(parts)}."
    )


def _one_case(entry: Record) -> Iterator[str]:
    figures = [
        f"{_noun(metric)} {metrics.with_unit(metric, entry.figures[metric].value)}"
        + entry.dagger(metric)
        for metric in ("params", "macs", "memory", "latency", "throughput", "measured_top1")
        if metric in entry.figures
    ]
    if figures:
        yield f"{entry.title} at {entry.ran.size_text}: {', '.join(figures)}."


def _figures(entries: Sequence[Record]) -> Iterator[str]:
    yield from itertools.islice(findings.drops(entries), _MOST_DROPS)
    yield from itertools.islice(findings.best_sizes(entries), _MOST_DROPS)
    yield from _front(entries)
    yield from itertools.islice(findings.reversals(entries), _MOST_REVERSALS)
    # The smallest size at which the most models meet.
    main = max(rivals(entries), key=len, default=[])
    yield from findings.leaders(main) if len(main) != 1 else _one_case(main[0])
    yield from findings.disagreements(main)
    yield from _growth(entries)


def sentences(entries: Sequence[Record], claims: Sequence[JudgedClaim]) -> list[Cell]:
    found = [*_claims(claims), *map(Cell, _figures(entries))]
    if unfinished := Counter(entry.outcome for entry in entries if entry.status != "ok"):
        causes = words.listed(f"{count} {outcome}" for outcome, count in unfinished.items())
        text = f"Of {words.counted(len(entries), 'case')}, some lack figures: {causes}."
        found.append(
            Cell(text, look="alarm" if any(e.crashed for e in entries) else "", link="missing")
        )
    return found


def plot(plots: Sequence[Plot], entries: Sequence[Record]) -> Plot | None:
    """A score against its cost if there is one. Otherwise MACs if they grow, and time if not."""
    by_name = {each.name: each for each in plots}
    wanted = ["score_1_by_cost", "latency", "throughput", "macs"]
    if any(_growth(entries)) and not any(findings.reversals(entries)):
        wanted.insert(1, "macs")
    wanted[:0] = ["measured_top1", "measured_top1_by_cost"]
    return next((by_name[name] for name in wanted if name in by_name), next(iter(plots), None))
