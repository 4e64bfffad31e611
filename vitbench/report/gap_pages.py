"""The gaps between profiled cases, as sentences, tables and one chart."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from vitbench.report import profile_pages
from vitbench.report.plots import drawing
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.report.tables import Cell, Table, markdown_text
from vitbench.results import gaps
from vitbench.results.gaps import Gap, GapPart
from vitbench.results.units import number
from vitbench.schema import words
from vitbench.schema.metrics import Quantity
from vitbench.schema.profile import OUTSIDE, Profile
from vitbench.store import files, folders

_MOST_NAMED = 4
_KINDS = {
    "movement": "copies",
    "norm": "norms",
    "activation": "activations",
    "convolution": "convolutions",
    "projection": "projections",
    "mlp": "the MLPs' products",
    "other": "other products",
    "elementwise": "elementwise work",
    "optimiser": "the optimiser",
    OUTSIDE: "Python and overhead",
}


def _ms(gap: Gap, seconds: float) -> str:
    """Write milliseconds with the decimals that give the shorter latency three digits."""
    decimals = len(number(1e3 * sum(part.faster_seconds for part in gap.parts)).partition(".")[2])
    return f"{1e3 * seconds:z,.{decimals}f}"


def _interval(gap: Gap, seconds: Quantity) -> str:
    return f"{_ms(gap, seconds.low)} to {_ms(gap, seconds.high)}"


def _kind(part: GapPart) -> str:
    return _KINDS.get(part.kind, part.kind)


def _modules(part: GapPart) -> str:
    return words.listed(module or "the model's own code" for module in part.modules)


def _listed(gap: Gap, parts: Sequence[GapPart]) -> str:
    return "; ".join(
        f"{_ms(gap, abs(part.seconds.value))} in {_kind(part)}"
        + (f", mostly in {_modules(part)}" if any(part.modules) else "")
        for part in parts
    )


def answer(gap: Gap) -> str:
    dagger = "†" if gap.doubts else ""
    doubts = "".join(f" † {words.sentence(doubt)}" for doubt in gap.doubts)
    if not gap.is_shown:
        return (
            f"No difference shown between {gap.slower} and {gap.faster}: the gap is "
            f"{_ms(gap, gap.seconds.value)} ms{dagger} ({_interval(gap, gap.seconds)}).{doubts}"
        )
    named = sorted((p for p in gap.parts if p.is_shown), key=lambda part: -abs(part.seconds.value))
    losses = [part for part in named[:_MOST_NAMED] if part.seconds.value > 0]
    gains = [part for part in named[:_MOST_NAMED] if part.seconds.value < 0]
    rest = sum(part.seconds.value for part in gap.parts if part not in (*losses, *gains))
    others = "Smaller parts and noise" if named[_MOST_NAMED:] else "Parts that are within noise"
    return (
        f"{gap.slower} takes {_ms(gap, gap.seconds.value)} ms{dagger} longer than {gap.faster} "
        f"({_interval(gap, gap.seconds)}), which is {gap.ratio.value:.2f}× as long"
        + (f": {_listed(gap, losses)}." if losses else ".")
        + (f" It saves {_listed(gap, gains)}." if gains else "")
        + (f" {others} come to {_ms(gap, rest)} ms." if rest else "")
        + doubts
    )


def _named_parts(gap: Gap) -> dict[str, list[GapPart]]:
    rows = {_kind(part): [part] for part in gap.parts if part.is_shown}
    rest = [part for part in gap.parts if not part.is_shown]
    return rows | ({"(within noise)": rest} if rest else {})


def table(gap: Gap) -> Table:
    def row(name: str, parts: Sequence[GapPart], interval: Quantity | None) -> list[Cell]:
        slower = sum(part.slower_seconds for part in parts)
        faster = sum(part.faster_seconds for part in parts)
        figures = [
            Cell(_ms(gap, seconds), seconds) for seconds in (slower, faster, slower - faster)
        ]
        return [Cell(name), *figures, Cell(_interval(gap, interval) if interval else "")]

    body = [
        row(name, parts, parts[0].seconds if parts[0].is_shown else None)
        for name, parts in _named_parts(gap).items()
    ]
    header = ["Time (ms)", gap.slower, gap.faster, "Gap", "95% interval"]
    return Table(header, [*body, row("(all)†" if gap.doubts else "(all)", gap.parts, gap.seconds)])


def _panel(gap: Gap) -> Panel:
    figures = {"whole gap": gap.seconds} | {
        name: parts[0].seconds
        if parts[0].is_shown
        else Quantity.exactly(sum(part.seconds.value for part in parts))
        for name, parts in _named_parts(gap).items()
    }
    dots = [
        Dot(seconds.over(1e-3), Quantity.exactly(place), marked=bool(gap.doubts))
        for place, seconds in enumerate(figures.values())
    ]
    edges = (len(dots) - 0.5, -0.5)
    zero = [Dot(Quantity.exactly(0), Quantity.exactly(edge)) for edge in edges]
    return Panel(
        f"{gap.slower} against {gap.faster}",
        Scale("Extra time (ms)"),
        Scale(kind="names", ticks=dict(enumerate(figures)), limits=edges),
        [Curve("no gap", "", zero, "limit"), Curve("gap", "", dots, "only", line="none")],
    )


def write(
    profiles: Sequence[Profile], traces: Mapping[int, Path], folder: Path, depth: int
) -> None:
    """Write the folder of a comparison. `traces` has torch's, by each profile's place."""
    found = gaps.between(profiles)
    page = [*(markdown_text(answer(gap)) for gap in found), "![The gap by kind](gap.png)"]
    page += [table(gap).markdown() for gap in found]
    for place, profile in enumerate(profiles, 1):
        page += [f"## Case {place}", *profile_pages.in_markdown(profile, depth)]
    stored = {
        "gaps": [gap.model_dump(mode="json") for gap in found],
        "profiles": [profile.model_dump(mode="json") for profile in profiles],
    }
    with folders.replacing(folder, "profile") as draft:
        drawing.save(Chart("gap", "", list(map(_panel, found)), has_keys=False), draft)
        files.write(draft / "profile.md", "\n\n".join(page))
        files.write(draft / "gap.json", json.dumps(stored))
        for place, trace in traces.items():
            profile_pages.publish_trace(trace, draft / f"trace-{place + 1}.json")
