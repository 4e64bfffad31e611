"""Which way of running each model is fastest, and what each setting gains and costs, in words."""

from collections.abc import Iterator, Sequence

from vitbench.report.tables import Cell, Table
from vitbench.report.tables.cells import figure_cell
from vitbench.results import effects, ranking, units
from vitbench.results.conditions import mixed_methods
from vitbench.results.effects import Effect, FastestWay
from vitbench.results.row import Row
from vitbench.results.variants import varying_axes
from vitbench.schema import words
from vitbench.schema.axes import AXES
from vitbench.schema.metrics import METRICS, Quantity


def times(ratio: Quantity) -> str:
    return f"{ratio.value:.2f}×" + (
        "" if ratio.is_point else f" ({ratio.low:.2f} to {ratio.high:.2f})"
    )


def _loss(row: Row) -> str:
    """Say what a way loses.

    One in full precision loses nothing, or else it is marked and cannot be the fastest.
    """
    if row.ran.in_full_precision:
        return ""
    if row.own_drop:
        return f"a top-1 drop of {units.points(row.own_drop)} points"
    return f"an output error of {row.fidelity.error:#.2g}" if row.fidelity else "an unknown loss"


def _ties(way: FastestWay) -> str:
    return words.first_few([row.variant for row in way.best[1:]], "; ")


def fastest_way(way: FastestWay, with_size: bool) -> str:
    metric, (best, *tied), base, _ = way
    subject = f"{best.name} at {best.ran.size_text}" if with_size else best.name
    figure = units.with_unit(metric, best.figures[metric].value)
    if any(row is base for row in way.best):
        base_value = units.with_unit(metric, base.figures[metric].value)
        return f"For {subject}, nothing is shown to be faster than {base.variant} ({base_value})."
    gain = ranking.speedup(best, base, metric).value
    text = f"{subject} is fastest with {best.variant}: {figure}, {gain:.2f}× as fast as with {base.variant}"
    text += f", for {loss}." if (loss := _loss(best)) else "."
    return f"{text} Tied: {_ties(way)}." if tied else text


def table(ways: Sequence[FastestWay]) -> Table:
    def row(way: FastestWay) -> list[Cell]:
        metric, (best, *_), base, lossless = way
        gain = ranking.speedup(best, base, metric)
        speed = figure_cell(best, metric)
        exact = lossless and ranking.speedup(lossless, base, metric).value
        return [
            *map(Cell, (best.name, best.ran.size_text, best.variant, _ties(way))),
            Cell(units.with_unit(metric, best.figures[metric].value), speed.value),
            Cell(f"{times(gain)} over {base.variant}"),
            Cell(_loss(best)),
            Cell(f"{lossless.variant}: {exact:.2f}× over {base.variant}" if lossless else ""),
        ]

    header = ["Model", "Size", "Fastest", "Tied with it", "Speed", "Speed-up", "At the cost of"]
    return Table(
        [*header, "Fastest in full precision"],
        list(map(row, ways)),
        about=[way.best[:1] for way in ways],
    ).without_empty_columns()


def _value(row: Row, axis: str) -> str:
    value = getattr(row.ran, axis)
    if isinstance(value, bool):
        return axis if value else f"no {axis}"
    if word := row.settings.get(axis):
        return word
    return value if isinstance(value, str) else "the default"


def _where(row: Row, effect: Effect) -> str:
    """Say what sets this pair apart from the others."""
    cases = [changed for _, changed in effect.pairs]
    axes = [axis for axis in varying_axes(cases) if axis in AXES]
    size = [row.ran.size_text] if len({case.ran.size for case in cases}) > 1 else []
    return ", ".join([row.name, *size, *(_value(row, axis) for axis in axes)])


def _span(values: Sequence[tuple[float, Row]], spec: str) -> str:
    ends = (pick(value for value, _ in values) for pick in (min, max))
    return " to ".join(dict.fromkeys(map(spec.format, ends)))


def _ends(values: Sequence[tuple[float, Row]], effect: Effect) -> str:
    (low, least), (high, most) = (pick(values, key=lambda pair: pair[0]) for pick in (min, max))
    if round(low, 2) == round(high, 2):
        return ""
    return f" (least for {_where(least, effect)}; most for {_where(most, effect)})"


def _comparable(effect: Effect, metric: str) -> list[tuple[Row, Row]]:
    return [
        pair
        for pair in effect.pairs
        if all(row.decides(metric) and row.figures[metric].value for row in pair)
        and not mixed_methods(pair, metric)
    ]


def _gains(effect: Effect) -> Iterator[str]:
    speeds = [
        (ranking.speedup(changed, base, metric), changed)
        for base, changed in effect.pairs
        if (metric := effects.speed_metric([base, changed]))
    ]
    if speeds and all(ratio.low <= 1 <= ratio.high for ratio, _ in speeds):
        yield "the same speed within noise"
    elif len(speeds) == 1:
        yield f"{times(speeds[0][0])} the speed"
    elif speeds:
        gains = [(ratio.value, at) for ratio, at in speeds]
        yield f"{_span(gains, '{:.2f}×')} the speed{_ends(gains, effect)}"
    for metric in ("macs", "memory" if _comparable(effect, "memory") else "predicted_memory"):
        pairs = _comparable(effect, metric)
        gains = [(ranking.ratio(new, base, metric).value, new) for base, new in pairs]
        if any(round(value, 2) != 1 for value, _ in gains):
            noun = "MACs" if metric == "macs" else METRICS[metric].title.lower()
            yield f"{_span(gains, '{:.2f}×')} the {noun}"


def _costs(effect: Effect) -> str:
    lossy = [new for _, new in effect.pairs if not new.ran.in_full_precision]
    if effect.axis not in ("precision", "quantise") or not lossy:
        return ""
    if drops := [(row.own_drop.value, row) for row in lossy if row.own_drop]:
        return f" Against eager fp32 it drops {_span(drops, '{:.1f}')} points of top-1{_ends(drops, effect)}."
    if errors := [(row.fidelity.error, row) for row in lossy if row.fidelity]:
        span = _span(errors, "{:#.2g}")
        return f" Its output error is {span}. What that costs in accuracy was not measured."
    return ""


def of_setting(effect: Effect) -> str | None:
    base, changed = (_value(row, effect.axis) for row in effect.pairs[0])
    if not (gains := list(_gains(effect))):
        return None
    return f"Against {base}, {changed} gives {', and '.join(gains)}.{_costs(effect)}"
