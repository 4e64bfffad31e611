"""A profile as tables, sentences and a roofline."""

import json
from collections.abc import Mapping
from pathlib import Path

from vitbench.report.plots import drawing
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.report.tables import Cell, Table, markdown_text
from vitbench.results.units import number
from vitbench.schema.metrics import Quantity
from vitbench.schema.profile import OUTSIDE, Profile, Share
from vitbench.store import files, folders


def _table(heading: str, shares: Mapping[str, Share], whole: Share) -> Table:
    def cells(share: Share) -> list[Cell]:
        rates = [2 * share.macs, share.bytes_moved]
        values = [
            1e3 * share.seconds,
            100 * share.seconds / (whole.seconds or 1),
            share.macs / 1e9,
            share.allocated_bytes / 2**20,
            *(amount / share.seconds / 1e9 if share.seconds else 0 for amount in rates),
        ]
        return [Cell(number(value), value) if value else Cell() for value in values]

    header = [heading, "Time (ms)", "Time (%)", "MACs (G)", "Allocated (MiB)", "GFLOP/s", "GB/s"]
    return Table(header, [[Cell(name), *cells(share)] for name, share in shares.items()])


def by_kind(profile: Profile) -> Table:
    ordered = dict(sorted(profile.by_kind.items(), key=lambda item: -item[1].seconds))
    return _table("Kind", ordered, profile.by_module[""])


def by_module(profile: Profile, depth: int) -> Table:
    listed = {
        n: s for n, s in profile.by_module.items() if n and n.count(".") < depth and s.operators
    }
    if profile.case.compile:
        return Table(["Module"], [])
    listed[f"({OUTSIDE})"] = Share(seconds=profile.outside_seconds)
    return _table("Module", listed, profile.by_module[""])


def summary(profile: Profile) -> list[str]:
    whole, seconds = profile.by_module[""], profile.latency.centre_s
    flops, traffic = 2 * whole.macs / seconds, whole.bytes_moved / seconds
    floors = ", ".join(
        f"{name} {number(1e3 * least)} ms" for name, least in profile.floor_seconds.items()
    )
    outside, warnings = profile.outside_seconds, list(profile.warnings)
    if profile.uncounted:
        warnings.append(f"MACs leave out {', '.join(profile.uncounted)}")
    if profile.case.compile:
        warnings.append("compiled code has no modules, and its bytes are those of eager operators")
    return [
        f"{profile.case.describe()}, on {profile.hardware}.",
        f"Latency is {number(1e3 * seconds)} ms: {number(1e3 * (seconds - outside))} ms in operators, "
        f"and {number(1e3 * outside)} ms outside them, in Python, launches and waiting. "
        f"Peak memory is {number(profile.peak_memory_bytes / 2**20)} MiB.",
        f"It executes {number(flops / 1e9)} GFLOP/s, {flops / profile.ceiling_flops:.0%} of the "
        f"{number(profile.ceiling_flops / 1e9)} measured here, and moves {number(traffic / 1e9)} GB/s, "
        f"{traffic / profile.ceiling_bytes_per_second:.0%} of the "
        f"{number(profile.ceiling_bytes_per_second / 1e9)} measured for main memory. Caches can beat that.",
        f"It is bound by {profile.bound_by}. The least time that each would allow: {floors}.",
        *(f"Note: {text.rstrip('.')}." for text in dict.fromkeys(warnings)),
    ]


def _roofline(profile: Profile) -> Chart:
    whole = profile.by_module[""].model_copy(update={"seconds": profile.latency.centre_s})
    shares = {**profile.by_kind, "whole model": whole}
    points = {
        name: (2 * share.macs / share.bytes_moved, 2 * share.macs / share.seconds / 1e9)
        for name, share in shares.items()
        if share.macs and share.seconds
    }
    peak, bandwidth = profile.ceiling_flops / 1e9, profile.ceiling_bytes_per_second / 1e9
    intensities = [peak / bandwidth, *(intensity for intensity, _ in points.values())]
    edges = [min(intensities) / 4, peak / bandwidth, max(intensities) * 2]

    def dot(x: float, y: float) -> Dot:
        return Dot(Quantity.exactly(x), Quantity.exactly(y))

    roof = [dot(edge, min(peak, bandwidth * edge)) for edge in edges]
    panel = Panel(
        f"{profile.case.describe()}, {profile.hardware}",
        Scale("Arithmetic intensity (FLOP/byte)", "log"),
        Scale("Achieved (GFLOP/s)", "log"),
        [
            Curve("measured ceilings", "", roof, "limit"),
            *(Curve(name, name, [dot(*at)], line="none") for name, at in points.items()),
        ],
    )
    return Chart("roofline", "", [panel])


def write(profile: Profile, trace_file: Path, folder: Path, depth: int) -> None:
    parts = [
        *map(markdown_text, summary(profile)),
        "![Roofline](roofline.png)",
        by_kind(profile).markdown(),
        by_module(profile, depth).markdown(),
    ]
    trace = json.loads(trace_file.read_bytes())
    published = {key: trace[key] for key in trace if key not in ("host_name", "traceName")}
    with folders.replacing(folder, "profile") as draft:
        drawing.save(_roofline(profile), draft)
        files.write(draft / "profile.md", "\n\n".join(parts))
        files.write(draft / "profile.json", profile.model_dump_json(indent=1))
        files.write(draft / "trace.json", json.dumps(published))
