"""What a chart shows, apart from how it is drawn. Every figure is in its axis's unit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from vitbench.results.row import Row
from vitbench.schema.metrics import Quantity

#: How the figures were had.
Derivation = Literal["measured", "predicted", "estimated"]
#: So many lines of one kin can be told apart by their dashes.
LINES_A_KIN = 6


@dataclass(frozen=True)
class Scale:
    title: str = ""
    #: On "names", each whole number is a thing that `ticks` names, from the top or the left.
    kind: Literal["linear", "log", "names"] = "linear"
    #: By place. On a logarithmic scale, those that have no room are left out.
    ticks: Mapping[float, str] = field(default_factory=dict)
    bold_ticks: Collection[float] = ()
    limits: tuple[float, float] | None = None
    from_zero: bool = False
    #: Free room beyond the data, as a share of its range.
    margin: float | None = None


@dataclass(frozen=True, eq=False)
class Dot:
    """An interval that is more than a point is drawn as a bar."""

    x: Quantity
    y: Quantity
    #: Whether a figure of it is in doubt.
    marked: bool = False
    label: str = ""
    #: In a crowd, labels with the lowest rank get room first.
    rank: int = 0
    #: Its marker's area, as a share of the largest's.
    area: float | None = None
    on_line: bool = True
    row: Row | None = None
    #: What a page calls it, if it has no row.
    name: str = ""
    #: What a page tells of it beside its figures.
    remark: str = ""


@dataclass(frozen=True)
class Curve:
    """Dots that belong together. Traces of one kin share a colour and a marker."""

    title: str
    kin: str
    dots: Sequence[Dot]
    #: A crowd is grey and has one key for all. A loner is named by its label. A limit has no
    #: markers. A chart's only subject needs no key.
    role: Literal["named", "crowd", "loner", "limit", "only"] = "named"
    line: Literal["straight", "steps", "dotted", "none"] = "straight"
    origin: Derivation = "measured"
    #: The cases that ran out of memory, each with its place along x.
    out_of_memory: Sequence[tuple[float, Row]] = ()


class Guide(NamedTuple):
    """y grows as x to `exponent`, from `start` until x is `end` or it leaves the panel."""

    title: str
    start: tuple[float, float]
    end: float
    exponent: float
    dashed: bool


class Shading(NamedTuple):
    """A stretch of x in which something changed."""

    start: float
    end: float
    tone: Literal["worse", "better", "unsure"]


@dataclass(frozen=True)
class Panel:
    title: str
    x: Scale
    y: Scale
    traces: Sequence[Curve] = ()
    #: Stacked along x, with a length for each of y's names.
    bars: Mapping[str, Sequence[float]] = field(default_factory=dict)
    #: Stacked along y, with a height for each whole x from 0.
    layers: Mapping[str, Sequence[float]] = field(default_factory=dict)
    #: The case of each of y's names.
    rows: Sequence[Row] = ()
    guides: Sequence[Guide] = ()
    #: Each Pareto front, as the corners of its steps.
    fronts: Sequence[Sequence[tuple[float, float]]] = ()
    #: The cases that make them.
    on_fronts: Sequence[Row] = ()
    front_name: str = "Pareto front"
    bands: Sequence[Shading] = ()
    #: The place along y at which some names are left out.
    break_at: float | None = None


@dataclass(frozen=True)
class Chart:
    #: Of its files.
    name: str
    caption: str
    panels: Sequence[Panel]
    #: For a page, panels stand one above another. In a "grid" those whose y has one title share
    #: it, and in a "stack" they share x.
    #: "print" is one panel in a figure of exactly `inches`.
    layout: Literal["grid", "stack", "print"] = "grid"
    #: The width and the height of a panel or, for print, of the whole.
    inches: tuple[float, float] = (2.9, 2.2)
    #: Whether the legend names the traces.
    has_keys: bool = True
    #: The legend's words for some areas of markers.
    areas: Mapping[str, float] = field(default_factory=dict)
    #: Whether a dot stands for every case with its counts, whatever the device or the precision.
    of_counts: bool = False
    #: What was left out, and why.
    notices: Sequence[str] = ()
