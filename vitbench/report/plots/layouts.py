"""Where a chart's panels and its legend go, on a page or in print."""

import io
import math
import re
import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vitbench.report.plots import style
from vitbench.report.plots.chart import Chart
from vitbench.report.plots.marks import Keys

_GAP_INCHES, _ROW_INCHES, _LEGEND_ROW_INCHES = 0.9, 0.14, 0.135
_NOTEBOOK_DPI = 150


class PaperFigure(Figure):
    """It keeps its fonts when its owner saves it, long after it was drawn."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with style.drawing():
            super().savefig(*args, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Draw the figure for a notebook, which shows a plain one only once pyplot has been set up."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=2 * _NOTEBOOK_DPI)
        return image.getvalue(), {"width": round(_NOTEBOOK_DPI * self.get_figwidth())}


def _grid(chart: Chart) -> tuple[Figure, list[Axes]]:
    """Lay out panels of a fixed size.

    Legends and labels then grow the figure instead of squeezing them. They are in one column, so
    that a phone need not shrink them.
    """
    width, usual = chart.inches
    heights = [
        max(_ROW_INCHES * (len(panel.y.ticks) + 1), 0.6) if panel.y.kind == "names" else usual
        for panel in chart.panels
    ]
    top = total = sum(heights) + _GAP_INCHES * (len(heights) - 1)
    figure, every_axes, first_with = Figure((width, total)), [], dict[str, Axes]()
    for panel, height in zip(chart.panels, heights, strict=True):
        box = 0, (top - height) / total, 1, height / total
        axes = figure.add_axes(box, sharey=first_with.get(panel.y.title))
        axes.set_title(textwrap.fill(style.legible(panel.title), 56))
        if panel.y.title:
            first_with.setdefault(panel.y.title, axes)
        every_axes.append(axes)
        top -= height + _GAP_INCHES
    return figure, every_axes


def _stack(chart: Chart) -> tuple[Figure, list[Axes]]:
    (width, height), count = chart.inches, len(chart.panels)
    figure = Figure((width, height * count))
    axes = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    axes[0].set_title(textwrap.fill(style.legible(chart.panels[0].title), 100))
    figure.align_ylabels()
    return figure, axes


def _wrapped(conditions: str, width: int) -> str:
    """Wrap a list of conditions at its commas."""
    whole = re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", conditions)
    return textwrap.fill(whole, width).replace("\N{NO-BREAK SPACE}", " ")


def _print(chart: Chart) -> tuple[Figure, list[Axes]]:
    figure = PaperFigure(chart.inches, layout="constrained")
    axes = figure.add_subplot()
    title = _wrapped(style.legible(chart.panels[0].title), int(17 * chart.inches[0]))
    axes.set_title(title, fontsize=6.5, color="#444444")
    return figure, [axes]


def figure_for(chart: Chart) -> tuple[Figure, list[Axes]]:
    figure, axes = {"grid": _grid, "stack": _stack, "print": _print}[chart.layout](chart)
    FigureCanvasAgg(figure)
    return figure, axes


def _placed_on_a_page(figure: Figure, titles: list[str]) -> dict[str, Any]:
    width, height = figure.get_size_inches()
    across = max(1, int((width + 0.6) / (0.5 + 0.05 * max(map(len, titles)))))
    return {
        "loc": "upper center",
        "bbox_to_anchor": (0.5 - 0.2 / width, -0.42 / height),
        "ncols": min(across, len(titles)),
        "handlelength": 3.2,
    }


def _placed_in_print(figure: Figure, titles: list[str], roomy: bool) -> dict[str, Any]:
    """Make room for a paper's legend. The figure grows, so that the plot keeps its height."""
    width, height = figure.get_size_inches()
    across = max(1, min(int(width / (0.45 + 0.052 * max(map(len, titles)))), len(titles)))
    in_one_row = sum(0.4 + 0.05 * len(title) for title in titles) <= width
    rows = 1 if in_one_row else math.ceil(len(titles) / across)
    figure.set_size_inches(width, height + rows * _LEGEND_ROW_INCHES)
    return {
        "loc": "outside lower center",
        "ncols": math.ceil(len(titles) / rows),
        "handlelength": 2.4,
        "labelspacing": 0.9 if roomy else 0.4,
        "borderaxespad": 0.2,
    }


def legend(figure: Figure, chart: Chart, keys: Keys) -> None:
    """Put the legend below the plot, where it can cover nothing."""
    titles = [style.short(title) for title in keys]
    if chart.layout == "print":
        placing = _placed_in_print(figure, titles, roomy=bool(chart.areas))
    else:
        placing = _placed_on_a_page(figure, titles)
    handles = [Line2D([], [], **look) for look in keys.values()]
    figure.legend(handles, titles, columnspacing=1.0, **placing)
