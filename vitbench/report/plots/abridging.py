"""A picture has room for only so many names. A page's live chart has them all."""

from dataclasses import replace

from vitbench.report.plots.chart import Chart, Curve, Panel
from vitbench.schema.metrics import Quantity

_MOST_ROWS, _AT_EACH_END = 120, 20


def _ends_of(panel: Panel) -> Panel:
    count = len(panel.y.ticks)
    kept = [*range(_AT_EACH_END), *range(count - _AT_EACH_END, count)]
    places = {float(old): float(new) for new, old in enumerate(kept)}

    def shortened(trace: Curve) -> Curve:
        dots = (dot for dot in trace.dots if dot.y.value in places)
        return replace(
            trace, dots=[replace(d, y=Quantity.exactly(places[d.y.value])) for d in dots]
        )

    ticks = {new: panel.y.ticks[old] for old, new in places.items()}
    bold = [places[old] for old in panel.y.bold_ticks if old in places]
    return replace(
        panel,
        y=replace(panel.y, ticks=ticks, bold_ticks=bold, limits=(len(kept) - 0.4, -0.6)),
        traces=list(map(shortened, panel.traces)),
        bars={title: [lengths[row] for row in kept] for title, lengths in panel.bars.items()},
        rows=[panel.rows[row] for row in kept],
        break_at=_AT_EACH_END - 0.5,
    )


def abridged(chart: Chart) -> tuple[Chart, list[str]]:
    """Return the chart with only the ends of each long list of cases, and the notices that say so."""
    panels = [_ends_of(panel) if len(panel.rows) > _MOST_ROWS else panel for panel in chart.panels]
    notices = [
        f"Of {len(panel.rows):,} cases, this picture has the first and the last {_AT_EACH_END}. "
        "The table has them all."
        for panel in chart.panels
        if len(panel.rows) > _MOST_ROWS
    ]
    return replace(chart, panels=panels), notices
