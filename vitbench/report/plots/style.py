"""How every plot looks: one column wide, a colour and a marker for each group or family."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import colors, font_manager

from vitbench.report.plots.chart import LINES_A_KIN, Chart
from vitbench.schema import words
from vitbench_models import registry

# These are Okabe and Ito's colours, with Tol's indigo in place of yellow, which fades on white.
_FAMILIES = {row.family: row.plot_style for row in registry.ENTRIES.values() if row.plot_style}
# For groups and other models, in order. The first ones are far apart in grey as well.
_COLOURS = ("#D55E00", "#221166", "#7CC4F0", "#117733", "#CC79A7", "#000000", "#E69F00", "#0072B2")
_COLOURS_AFTER = ("#882255", "#009E73", "#777777", "#999933", "#AA4499")
_MARKERS = "os^DvPhX*<>pd"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (8, 3)), (0, (3, 1, 1, 1, 1, 1)))
_FILLS = ("full", "left", "top", "right", "bottom", "full")
CATEGORY_COLOURS = ("#D55E00", "#E69F00", "#0072B2", "#56B4E9", "#009E73", "#777777", "#CC79A7")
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


@functools.cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]


@functools.cache
def _drawable() -> set[int]:
    font_files = (
        font_manager.findfont(font_manager.FontProperties(family=[name])) for name in _fonts()
    )
    return {code for file in font_files for code in font_manager.get_font(file).get_charmap()}


def legible(text: str) -> str:
    """Write each character that no font here has as its number, since all boxes look alike."""
    line = words.one_line(text)
    if line.isascii():
        return line
    return "".join(
        character if ord(character) in _drawable() else f"[U+{ord(character):04X}]"
        for character in line
    )


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(_RC | {"font.family": _fonts()}):
        yield


def _colours_and_markers(kins: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Give each kin a colour and marker.

    A built-in family has its own, and others take what is left.
    """
    unique = list(dict.fromkeys(kins))
    fixed = {kin: _FAMILIES[kin] for kin in unique if kin in _FAMILIES}
    taken = {part for look in fixed.values() for part in look}
    colours = [colour for colour in (*_COLOURS, *_COLOURS_AFTER) if colour not in taken]
    markers = [marker for marker in _MARKERS if marker not in taken]
    # After each pass the markers move on by one, so that a pair comes again as late as it can.
    shifted = (markers[(i + i // len(markers)) % len(markers)] for i in itertools.count())
    free = zip(itertools.cycle(colours), shifted)
    return {kin: fixed.get(kin) or next(free) for kin in unique}


def looks(chart: Chart) -> dict[str, dict[str, Any]]:
    """Style each named trace: its kin's colour and marker, and a dash and fill of its own.

    A dash tells a kin's lines apart. For print, where colour may be lost, it tells all lines apart.
    """
    traces = (trace for panel in chart.panels for trace in panel.traces)
    kins = {trace.title: trace.kin for trace in traces if trace.role == "named"}
    shared = _colours_and_markers(kins.values())
    in_print = chart.layout == "print"
    seen: Counter[tuple[str, str]] = Counter()
    styles: dict[str, dict[str, Any]] = {}
    for place, (title, kin) in enumerate(kins.items()):
        colour, marker = shared[kin]
        variant = seen[colour, marker] % LINES_A_KIN
        seen[colour, marker] += 1
        styles[title] = {
            "color": colour,
            "marker": marker,
            "linestyle": _DASHES[place % LINES_A_KIN if in_print else variant],
            "fillstyle": _FILLS[variant],
            "markerfacecoloralt": "white",
            "markeredgecolor": ink(colour),
            "markersize": 6.2 if marker == "*" or variant == LINES_A_KIN - 1 else 4.4,
        }
    return styles


def ink(colour: str) -> str:
    """Darken a colour, so that a name or an outline in it can be read."""
    red, green, blue = (0.65 * part for part in colors.to_rgb(colour))
    return colors.to_hex((red, green, blue))


def short(label: str, most: int = 60) -> str:
    label = legible(label)
    return label if len(label) <= most else f"{label[: most // 2 - 1]}…{label[-most // 2 :]}"
