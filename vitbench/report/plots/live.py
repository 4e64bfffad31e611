"""A `Chart` as the data from which a page draws it, with Vega."""

import functools
import importlib.metadata
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Transform

from vitbench.host import paths
from vitbench.report.plots import marks, style
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.report.plots.marks import Styling
from vitbench.results import units
from vitbench.results.row import Row
from vitbench.schema import words
from vitbench.schema.metrics import Quantity
from vitbench.store import files

Json = dict[str, Any]
#: The page's numbers for the cases that a record stands for.
Cases = Callable[[Row], list[int]]

NO_LIBRARY = (
    "These charts are pictures, since vl-convert-python was not installed. For charts that answer "
    "the pointer and the filter, run `pip install vl-convert-python` and write the page again."
)
_DASHES = {"-": [], "": [], ":": [1, 1.6]}
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE4: "C", Path.CLOSEPOLY: "Z"}


@functools.cache
def library() -> str | None:
    """Return Vega as one script, or None without its package.

    Bundling takes a second, so it is kept.
    """
    try:
        import vl_convert
    except ImportError:
        return None
    kept = paths.cache() / f"vega-{importlib.metadata.version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")
    credit = "/* Vega, BSD-3-Clause, (c) University of Washington Interactive Data Lab */\n"
    script = credit + vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed")
    script = script.replace("</script", r"<\/script")
    with suppress(OSError):  # a home that cannot be written to must not cost the page
        files.write(kept, script)
    return script


def _outline(path: Path, transform: Transform) -> str:
    """Return a marker as an SVG path, in which it spans -1 to 1."""
    steps = path.iter_segments(transform + Affine2D().scale(2, -2), simplify=False)
    return "".join(
        _COMMANDS[code] + ("" if code == Path.CLOSEPOLY else " ".join(f"{v:.2f}" for v in places))
        for places, code in steps
    )


@functools.cache
def _shapes(marker: str, fill: Any) -> tuple[str, str]:
    """Return the whole marker, and the part of it that is left white."""
    whole, part = MarkerStyle(marker), MarkerStyle(marker, fill)
    outline, blank = _outline(whole.get_path(), whole.get_transform()), part.get_alt_path()
    if fill == "none":
        return outline, outline
    return outline, "" if blank is None else _outline(blank, part.get_alt_transform())


def _look(look: Styling) -> Json:
    shape, blank = _shapes(look["marker"] or "o", look.get("fillstyle", "full"))
    stroke = look.get("linestyle", "-")
    return {
        "colour": look["color"],
        "ink": style.ink(look["color"]),
        "shape": shape,
        "blank": blank,
        "dash": _DASHES[stroke] if isinstance(stroke, str) else list(stroke[1]),
        "large": look.get("markersize", 0) > 5,
    }


def _ends(figure: Quantity) -> list[float]:
    """Return a figure's value and interval, or only its value if it is exact.

    JSON has no infinity.
    """
    ends = figure[:1] if figure.is_point else figure
    return [float(f"{end if math.isfinite(end) else figure.value:.6g}") for end in ends]


def _reading(figure: Quantity, scale: Scale, level: str) -> str:
    text = scale.ticks.get(figure.value) or units.number(figure.value)
    if not figure.is_point:
        text += f" ({level} interval {units.number(figure.low)} to {units.number(figure.high)})"
    return f"{words.one_line(scale.title)}: {text}"


def _name(row: Row | None, otherwise: str) -> str:
    return f"{row.title}, at {row.ran.size_text}" if row else words.one_line(otherwise)


def _dot(dot: Dot, trace: Curve, panel: Panel, cases: Cases) -> Json:
    level = "90%" if trace.origin == "estimated" else "95%"
    axes = ((dot.y, panel.y), (dot.x, panel.x))
    facts = [_reading(figure, scale, level) for figure, scale in axes if scale.title]
    if dot.remark:
        facts.append(dot.remark)
    if dot.marked:
        doubts = (caveat.text for caveat in dot.row.caveats if caveat.metrics) if dot.row else ()
        facts.append(f"† {'; '.join(doubts) or 'in doubt'}")
    rarely = {"label": dot.label, "rank": dot.rank, "marked": dot.marked, "apart": not dot.on_line}
    return {
        "x": _ends(dot.x),
        "y": _ends(dot.y),
        "tip": [_name(dot.row, dot.name or trace.title), *facts],
        "cases": cases(dot.row) if dot.row else [],
        **{key: value for key, value in rarely.items() if value},
    }


def _bars(panel: Panel, cases: Cases) -> Iterator[Json]:
    for row, record in enumerate(panel.rows):
        lengths = {title: bars[row] for title, bars in panel.bars.items()}
        facts = [f"{title}: {units.number(share)}%" for title, share in lengths.items() if share]
        yield {
            "y": [row],
            "lengths": [round(length, 2) for length in lengths.values()],
            "tip": [_name(record, ""), *facts],
            "cases": cases(record),
        }


def _scale(scale: Scale) -> Json:
    return {
        "title": words.one_line(scale.title),
        "kind": scale.kind,
        "ticks": [[place, words.one_line(text)] for place, text in scale.ticks.items()],
        "bold": list(scale.bold_ticks),
        "limits": scale.limits,
        "fromZero": scale.from_zero,
    }


def _panel(panel: Panel, named: Mapping[str, Styling], looks: list[Json], cases: Cases) -> Json:
    def series(trace: Curve) -> Json:
        if (look := _look(marks.look_of(trace, named))) not in looks:
            looks.append(look)
        too_large = [
            {"x": [x], "tip": [_name(row, ""), "out of memory"], "cases": cases(row)}
            for x, row in trace.out_of_memory
        ]
        return {
            "title": trace.title,
            "role": trace.role,
            "line": trace.line,
            "look": looks.index(look),
            "dots": [_dot(dot, trace, panel, cases) for dot in trace.dots],
            "outOfMemory": too_large,
        }

    colours = zip(panel.bars.items(), style.CATEGORY_COLOURS, strict=False)
    return {
        "title": panel.title,
        "x": _scale(panel.x),
        "y": _scale(panel.y),
        "series": list(map(series, panel.traces)),
        "bars": list(_bars(panel, cases)) if panel.bars else [],
        "kinds": [
            {"title": t, "colour": colour, "used": any(lengths)} for (t, lengths), colour in colours
        ],
        "guides": [guide._asdict() for guide in panel.guides],
        "fronts": panel.fronts,
        "onFronts": list(map(cases, panel.on_fronts)),
        "frontName": panel.front_name,
        "bands": [[band.start, band.end, marks.TONES[band.tone]] for band in panel.bands],
    }


def describe(chart: Chart, cases: Cases) -> Json:
    """Describe a chart for the browser.

    Users' text is only ever a value here, and never part of an expression of Vega's.
    """
    named, looks = style.looks(chart), list[Json]()
    panels = [_panel(panel, named, looks, cases) for panel in chart.panels]
    return {"layout": chart.layout, "panels": panels, "looks": looks}
