"""The few sentences with which a report opens, and the plot that shows them."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from vitbench.report import effect_words, finding_words
from vitbench.report.plots.chart import Chart
from vitbench.report.tables import Cell
from vitbench.report.verdicts import JudgedClaim
from vitbench.results import columns, effects, pareto, units
from vitbench.results.columns import Column
from vitbench.results.findings import macs_growth
from vitbench.results.rivals import rivals
from vitbench.results.row import Row, grouped
from vitbench.results.variants import have_one_size_each
from vitbench.schema import words
from vitbench.schema.metrics import METRICS

#: The anchor of the table of fastest ways.
WAYS = "fastest-ways"
_MOST_SURPRISES, _MOST_DROPS, _MOST_WAYS, _MOST_EFFECTS, _MOST_UNBEATEN = 3, 3, 4, 3, 4
_LEAST_CROWD = 20
_MERITS = {"metric": "measured top-1", "published": "published top-1 (ImageNet-1k data only)"}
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


def _front(rows: Sequence[Row]) -> Iterator[str]:
    """Say which models are unbeaten.

    Published top-1 answers only for a crowd of models that nobody has scored.
    """
    published = [columns.PUBLISHED] if _is_a_crowd(rows) else []
    for score in columns.merits(rows)[:1] or published:
        scored = [row for row in rows if score.read(row) and row.case.mode == "inference"]
        cost = columns.of_metric(pareto.main_cost(scored))
        if len({row.name for row in scored}) < 2:
            return
        merit = _MERITS.get(score.source, f"{score.name}, which you supplied,")
        for front in pareto.of(scored, cost, score):
            line = pareto.steps(front, cost, score)
            near = len(front) - len(line)
            rest = (
                f" Within noise of the front: {words.counted(near, 'more case')}." if near else ""
            )
            yield f"On {merit} and {_noun(cost.name)}, {_unbeaten(line, scored, cost, score)}.{rest}"


def _unbeaten(front: Sequence[Row], scored: Sequence[Row], cost: Column, score: Column) -> str:
    several_sizes = not have_one_size_each(scored)

    def name(row: Row) -> str:
        size = row.ran.size_text if several_sizes else ""
        apart = ", ".join(filter(None, [size, row.variant]))
        return f"{row.name} ({apart})" if apart else row.name

    def with_figures(row: Row) -> str:
        spent = units.with_unit(cost.name, row.figures[cost.name].value)
        unit = "" if score.source == "supplied" else "%"
        return f"{name(row)}, with {score.shown(row):.3g}{unit} at {spent}"

    if len(front) <= _MOST_UNBEATEN:
        return f"no other model beats {words.listed(map(name, front))} on both at once"
    tied = {row.key for row in score.best(front)}
    cheapest = cost.best(front)[0]
    best = cost.best([row for row in front if row.key in tied])[0]
    text = f"{len(front)} cases are not beaten on both at once. The cheapest is {with_figures(cheapest)}"
    if best is cheapest:
        return f"{text}, and none is shown to score better"
    which = "cheapest of those tied for the best score" if len(tied) > 1 else "best"
    return f"{text}. The {which} is {with_figures(best)}"


def _is_a_crowd(rows: Sequence[Row]) -> bool:
    return len({row.name for row in rows}) > _LEAST_CROWD


def _noun(metric: str) -> str:
    title = METRICS[metric].title
    return title if title[:2].isupper() else title.lower()


def _growth(rows: Sequence[Row]) -> Iterator[str]:
    if (growth := macs_growth(rows)) is None:
        return
    small, large, factors = growth
    printed = {name: units.number(factor) for name, factor in factors.items()}
    parts = (
        f"{end}× for {words.listed((name for name in printed if printed[name] == end), 3)}"
        for end in dict.fromkeys(units.number(pick(factors.values())) for pick in (min, max))
    )
    unit = "tokens" if small.kind == "attention" else "pixels"
    yield (
        f"From {small.size_text} to {large.size_text}, with {large.pixels / small.pixels:.3g}× the "
        f"{unit}, MACs grow by {', and by up to '.join(parts)}."
    )


def _one_case(row: Row) -> Iterator[str]:
    figures = [
        f"{_noun(metric)} {units.with_unit(metric, row.figures[metric].value)}" + row.dagger(metric)
        for metric in ("params", "macs", "memory", "latency", "throughput", "measured_top1")
        if metric in row.figures
    ]
    if figures:
        yield f"{row.title} at {row.ran.size_text}: {', '.join(figures)}."


def _time_growth(rows: Sequence[Row]) -> Iterator[str]:
    timed = grouped(
        (row for row in rows if row.decides("latency")), lambda row: (row.title, row.batch_size)
    )
    ends = [
        [pick(sizes, key=lambda row: row.ran.side) for pick in (min, max)]
        for sizes in timed.values()
    ]
    # The span of sizes that the most models have.
    spans = Counter((small.ran.size_text, large.ran.size_text) for small, large in ends)
    for span, _ in spans.most_common(1):
        factors = sorted(
            (large.figures["latency"].value / small.figures["latency"].value, small.title)
            for small, large in ends
            if (small.ran.size_text, large.ran.size_text) == span and small is not large
        )
        if parts := [
            f"{units.number(f)}× for {title}" for f, title in factors[:1] + factors[1:][-1:]
        ]:
            yield f"From {span[0]} to {span[1]}, latency grows by {', and by up to '.join(parts)}."


def _ways(rows: Sequence[Row]) -> Iterator[Cell]:
    """Name the fastest of all, and each model's fastest way, where the most models meet."""
    ways = {way.base.key: way for way in effects.fastest_ways(rows)}
    contests = [
        [ways[base.key] for base in group]
        for by_one_figure in grouped(ways.values(), lambda way: way.metric).values()
        for group in rivals((way.base for way in by_one_figure), across=("settings", "devices"))
    ]
    if not (main := max(contests, key=len, default=[])):
        return
    metric, several = main[0].metric, len(contests) > 1
    best, *tied = columns.of_metric(metric).best([way.best[0] for way in main])
    if len(main) > 1:
        figure = units.with_unit(metric, best.figures[metric].value)
        ties = f" Tied: {words.first_few([row.title for row in tied])}." if tied else ""
        yield Cell(
            f"At {best.ran.size_text}, the fastest of all is {best.name} with {best.variant} "
            f"({figure}).{ties}"
        )
    shown = main[:_MOST_WAYS]
    yield from (Cell(effect_words.fastest_way(way, several)) for way in shown)
    if rest := len(ways) - len(shown):
        yield Cell(f"A table has the fastest way for {rest} more.", link=WAYS)


def _effects(rows: Sequence[Row]) -> Iterator[str]:
    """Say what each setting does. Each model's fastest way has already said that of the runtime."""
    of_settings = (effect for effect in effects.of_settings(rows) if effect.axis != "runtime")
    return itertools.islice(filter(None, map(effect_words.of_setting, of_settings)), _MOST_EFFECTS)


def _figures(rows: Sequence[Row], has_ways: bool) -> Iterator[str]:
    yield from _effects(rows)
    yield from itertools.islice(finding_words.drops(rows), 1 if has_ways else _MOST_DROPS)
    yield from itertools.islice(finding_words.best_sizes(rows), _MOST_DROPS)
    yield from _front(rows)
    yield from itertools.islice(finding_words.reversals(rows), 1)
    if not has_ways:
        # The smallest size at which the most models meet, in the plainest settings.
        main = max(rivals(rows), key=lambda g: (len(g), -len(g[0].ran.changed_axes)), default=[])
        yield from finding_words.leaders(main) if len(main) != 1 else _one_case(main[0])
        yield from finding_words.disagreements(main)
    yield from _growth(rows)
    yield from _time_growth(rows)


def sentences(rows: Sequence[Row], claims: Sequence[JudgedClaim]) -> list[Cell]:
    ways = list(_ways(rows))
    opening = [*_claims(claims), *ways, *map(Cell, _figures(rows, bool(ways)))]
    if unfinished := Counter(row.outcome for row in rows if row.status != "ok"):
        causes = words.listed(f"{count} {outcome}" for outcome, count in unfinished.items())
        text = f"Of {words.counted(len(rows), 'case')}, some lack figures: {causes}."
        opening.append(
            Cell(text, look="alarm" if any(row.crashed for row in rows) else "", link="missing")
        )
    return opening


def chart(charts: Sequence[Chart], rows: Sequence[Row]) -> Chart | None:
    """Choose the opening chart: a score against its cost, or else MACs if they grow, or else time."""
    by_name = {chart.name: chart for chart in charts}
    wanted = ["measured_top1", "measured_top1_by_cost", "score_1_by_cost"]
    if _is_a_crowd(rows):
        wanted += ["top1_by_cost", "latency_by_macs"]
    if any(_growth(rows)) and not any(effects.fastest_ways(rows)):
        wanted.append("macs")
    wanted += ["throughput_by_batch", "latency", "throughput", "macs"]
    return next((by_name[name] for name in wanted if name in by_name), next(iter(charts), None))
