"""How every plot looks: one column wide, a colour and a marker for each family."""

import math
import textwrap
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vitbench.schema import names

# Okabe and Ito's colours, with Tol's indigo in place of yellow, which fades on white.
_FAMILIES = {
    "ViT": ("#0072B2", "o"),
    "DeiT": ("#56B4E9", "s"),
    "MLP-Mixer": ("#009E73", "^"),
    "Swin": ("#D55E00", "D"),
    "T2T-ViT": ("#CC79A7", "v"),
    "ConViT": ("#E69F00", "P"),
    "ConvMixer": ("#000000", "h"),
    "MaxViT": ("#332288", "X"),
}
_OTHER_COLOURS = ("#882255", "#117733", "#777777", "#999933", "#AA4499")
_OTHER_MARKERS = ("*", "<", ">", "p", "d")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (8, 3)), (0, (3, 1, 1, 1, 1, 1)))
_FILLS = ("full", "left", "top", "right", "bottom", "full")
VARIANTS = len(_DASHES)
CATEGORY_COLOURS = ("#D55E00", "#E69F00", "#0072B2", "#56B4E9", "#009E73", "#777777", "#CC79A7")
PREDICTED: dict[str, Any] = {"fillstyle": "none", "alpha": 0.75}
FORMATS = ("png", "svg", "pdf")
_RC: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 7,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4.2,
    "lines.markeredgewidth": 0.6,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "vitbench",
}
_PANEL_INCHES = (2.9, 2.2)


class Plot(NamedTuple):
    """A saved plot: `plots/<name>.png`, and the same in the other formats."""

    name: str
    caption: str


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def looks(lines: Iterable[tuple[str, str]]) -> dict[str, dict[str, Any]]:
    """For (title, model) pairs: the family's colour and marker, and a dash and fill of its own."""
    seen: Counter[tuple[str, str]] = Counter()
    styles: dict[str, dict[str, Any]] = {}
    for title, model in dict(lines).items():
        scheme, target = names.split(model)
        code = (
            names.ATTENTION_MASKS.index(target) * 6
            if scheme == "attention"
            else zlib.crc32(model.encode())
        )
        other = _OTHER_COLOURS[code % 5], _OTHER_MARKERS[code // 5 % 5]
        colour, marker = _FAMILIES.get(names.family(model) or "", other)
        variant = seen[colour, marker] % VARIANTS
        seen[colour, marker] += 1
        styles[title] = {
            "color": colour,
            "marker": marker,
            "linestyle": _DASHES[variant],
            "fillstyle": _FILLS[variant],
            "markerfacecoloralt": "white",
            "markersize": 6.2 if marker == "*" or variant == VARIANTS - 1 else 4.4,
        }
    return styles


def panels(titles: Sequence[str], height: float = _PANEL_INCHES[1]) -> tuple[Figure, list[Axes]]:
    """Panels of a fixed size; legends and labels then grow the figure instead of squeezing them."""
    cols = min(len(titles), 2)
    rows = math.ceil(len(titles) / cols)
    gap = 0.85
    figure = Figure((cols * (_PANEL_INCHES[0] + gap) - gap, rows * (height + gap) - gap))
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(
        rows,
        cols,
        left=0,
        right=1,
        bottom=0,
        top=1,
        wspace=gap / _PANEL_INCHES[0],
        hspace=gap / height,
    )
    axes: list[Axes] = []
    for index, title in enumerate(titles):
        axes.append(figure.add_subplot(grid[index], sharey=axes[0] if axes else None))
        axes[-1].set_title(textwrap.fill(title, 56))
    return figure, axes


def log_axis(axes: Axes, which: str, label: str) -> None:
    """Call after plotting, since the ticks depend on the range."""
    axes.set(**{f"{which}scale": "log", f"{which}label": label})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    steps = (1.0,) if decades > 2.6 else (1.0, 2.0, 5.0)
    axis.set_major_locator(
        ticker.LogLocator(subs=steps) if decades > 0.8 else ticker.MaxNLocator(4)
    )
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.set_minor_locator(ticker.NullLocator())


def ticks_at(axes: Axes, places: Mapping[float, str], label: str) -> None:
    """A logarithmic x axis with ticks at the measured places, as many as have room."""
    axes.set(xscale="log", xlabel=label)
    ordered = sorted(places)
    span = math.log(ordered[-1] / ordered[0]) or 1.0
    kept = [ordered[0]]
    for place in ordered[1:]:
        characters = (len(places[place]) + len(places[kept[-1]])) / 2 + 1
        if math.log(place / kept[-1]) / span >= characters / 40:
            kept.append(place)
    axes.set_xticks(kept, [places[place] for place in kept])
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def short(label: str, most: int = 60) -> str:
    return label if len(label) <= most else f"{label[: most // 2 - 1]}…{label[-most // 2 :]}"


def legend(figure: Figure, styles: Mapping[str, Mapping[str, Any]]) -> None:
    """Below the plot, where it can cover nothing."""
    width, height = figure.get_size_inches()
    labels = [short(label) for label in styles]
    columns = max(1, int((width + 0.6) / (0.5 + 0.05 * max(map(len, labels)))))
    figure.legend(
        [Line2D([], [], **style) for style in styles.values()],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5 - 0.2 / width, -0.42 / height),
        ncols=min(columns, len(labels)),
        handlelength=3.2,
        columnspacing=1.0,
    )


def save(figure: Figure, folder: Path, name: str, caption: str) -> Plot:
    folder.mkdir(parents=True, exist_ok=True)
    box = figure.get_tightbbox().padded(0.06)
    # Without dates, drawing a run again gives the same files.
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    for kind in FORMATS:
        figure.savefig(
            folder / f"{name}.{kind}", dpi=220, bbox_inches=box, metadata=undated.get(kind)
        )
    return Plot(name, caption)
