"""How every plot looks: one column wide, a colour and a marker for each group or family."""

import functools
import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vitbench.runs import files
from vitbench.schema import words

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
# For groups and other models, in order. The markers alone tell them apart, as in greyscale.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#332288")
_COLOURS_AFTER = ("#882255", "#117733", "#777777", "#999933", "#AA4499")
_MARKERS = "os^DvPhX*<>pd"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (8, 3)), (0, (3, 1, 1, 1, 1, 1)))
_FILLS = ("full", "left", "top", "right", "bottom", "full")
VARIANTS = len(_DASHES)
CATEGORY_COLOURS = ("#D55E00", "#E69F00", "#0072B2", "#56B4E9", "#009E73", "#777777", "#CC79A7")
PREDICTED: dict[str, Any] = {"fillstyle": "none", "alpha": 0.75}
ESTIMATED: dict[str, Any] = {"fillstyle": "none", "linestyle": (0, (2, 2))}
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
    "pdf.fonttype": 42,  # conferences refuse Type 3
    "ps.fonttype": 42,
    "text.usetex": False,
    "svg.hashsalt": "vitbench",
}
_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "Droid Sans Fallback"),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "PingFang SC", "Microsoft YaHei"),
)
_PANEL_INCHES = (2.9, 2.2)


class Plot(NamedTuple):
    """A saved plot: `plots/<name>.png`, and the same in the other formats."""

    name: str
    caption: str


@functools.cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]


@functools.cache
def _drawable() -> set[int]:
    found = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in _fonts())
    return {code for file in found for code in font_manager.get_font(file).get_charmap()}


def legible(text: str) -> str:
    """A character that no font here has is written as its number, since all boxes look alike."""
    line = words.one_line(text)
    if line.isascii():
        return line
    return "".join(each if ord(each) in _drawable() else f"[U+{ord(each):04X}]" for each in line)


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(_RC | {"font.family": _fonts()}):
        yield


def _colours_and_markers(kins: Iterable[str]) -> dict[str, tuple[str, str]]:
    """A built-in family always has its own. Others take what is left, in their order."""
    unique = list(dict.fromkeys(kins))
    own = {kin: _FAMILIES[kin] for kin in unique if kin in _FAMILIES}
    taken = {part for look in own.values() for part in look}
    colours = [each for each in (*_COLOURS, *_COLOURS_AFTER) if each not in taken]
    markers = [each for each in _MARKERS if each not in taken]
    # After each pass the markers move on by one, so that a pair comes again as late as it can.
    shifted = (markers[(i + i // len(markers)) % len(markers)] for i in itertools.count())
    free = zip(itertools.cycle(colours), shifted)
    return {kin: own.get(kin) or next(free) for kin in unique}


def looks(lines: Iterable[tuple[str, str]]) -> dict[str, dict[str, Any]]:
    """For (title, kin) pairs: the kin's colour and marker, and a dash and fill of its own."""
    seen: Counter[tuple[str, str]] = Counter()
    styles: dict[str, dict[str, Any]] = {}
    kins = dict(lines)
    shared = _colours_and_markers(kins.values())
    for title, kin in kins.items():
        colour, marker = shared[kin]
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
        axes[-1].set_title(textwrap.fill(legible(title), 56))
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
    label = legible(label)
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


def write(figure: Figure, path: Path, **options: Any) -> None:
    """In the format of the file's suffix. Without dates, drawing again gives the same file."""
    kind = path.suffix[1:].lower()
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with files.replacing(path) as draft:
        figure.savefig(draft, format=kind, metadata=undated.get(kind), **options)


def save(figure: Figure, folder: Path, name: str, caption: str) -> Plot:
    box = figure.get_tightbbox().padded(0.06)
    for kind in FORMATS:
        write(figure, folder / f"{name}.{kind}", dpi=220, bbox_inches=box)
    return Plot(name, caption)
