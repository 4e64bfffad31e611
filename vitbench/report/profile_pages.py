"""A profile as tables, sentences and a roofline."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from vitbench.report.plots import drawing
from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.report.tables import Cell, Table, markdown_text
from vitbench.results.units import number
from vitbench.schema import words
from vitbench.schema.costs import KINDS
from vitbench.schema.metrics import Quantity
from vitbench.schema.profile import OUTSIDE, QUANTISING, Profile, Share, coarse_kind
from vitbench.store import files, folders

_LEAST_SHARE_OF_A_KERNEL = 0.002
_PRODUCTS = {coarse_kind(kind) for kind in KINDS}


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
    body = [[Cell(name), *cells(share)] for name, share in shares.items()]
    # Other runtimes tell nothing of bytes.
    filled = [place for place in range(len(header)) if any(row[place].text for row in body)]
    return Table(
        [header[place] for place in filled], [[row[place] for place in filled] for row in body]
    )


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


def by_kernel(profile: Profile) -> Table:
    """Return the kernels that another runtime chose, the slowest first."""
    alike = defaultdict(list)
    for part in profile.parts:
        if part.kernel:
            alike[part.kernel, part.precision or "", part.kind].append(part.share)
    body = [
        [
            *map(Cell, names),
            Cell(str(len(shares)), len(shares)),
            *(
                Cell(number(v), v)
                for v in (1e3 * profile.latency.centre_s * sum(shares), 100 * sum(shares))
            ),
        ]
        for names, shares in sorted(alike.items(), key=lambda item: -sum(item[1]))
        if sum(shares) >= _LEAST_SHARE_OF_A_KERNEL
    ]
    return Table(["Kernel", "Precision", "Kind", "Nodes", "Time (ms)", "Time (%)"], body)


def tables(profile: Profile, depth: int) -> dict[str, Table]:
    every = {
        "By kind": by_kind(profile),
        "By module": by_module(profile, depth),
        "By kernel": by_kernel(profile),
    }
    return {title: table for title, table in every.items() if table.body}


def time_by_precision(profile: Profile) -> str:
    """Say how much of an int8 case's time is in int8, or nothing for another case."""
    shares: dict[str, float] = defaultdict(float)
    for part in profile.parts:
        if part.precision:
            is_product = part.kind in _PRODUCTS and "softmax" not in str(part.kernel).lower()
            shares[
                "converting to and from int8"
                if part.kind == QUANTISING
                else f"{part.precision} {'products' if is_product else 'work other than products'}"
            ] += part.share
    if not any("int8" in name for name in shares):
        return ""
    shares[OUTSIDE] = 1 - sum(shares.values())
    ordered = sorted(shares.items(), key=lambda item: -item[1])
    return f"Its time is {words.listed(f'{share:.0%} {name}' for name, share in ordered if share > 0.005)}."


def _bounds(profile: Profile) -> list[str]:
    whole, seconds = profile.by_module[""], profile.latency.centre_s
    flops, traffic = 2 * whole.macs / seconds, whole.bytes_moved / seconds
    floors = ", ".join(
        f"{name} {number(1e3 * least)} ms" for name, least in profile.floor_seconds.items()
    )
    return [
        f"It executes {number(flops / 1e9)} GFLOP/s, {flops / profile.ceiling_flops:.0%} of the "
        f"{number(profile.ceiling_flops / 1e9)} measured here, and moves {number(traffic / 1e9)} GB/s, "
        f"{traffic / profile.ceiling_bytes_per_second:.0%} of the "
        f"{number(profile.ceiling_bytes_per_second / 1e9)} measured for main memory. Caches can beat that.",
        f"It is bound by {profile.bound_by}. The least time that each would allow: {floors}.",
    ]


def summary(profile: Profile) -> list[str]:
    seconds, peak = profile.latency.centre_s, profile.peak_memory_bytes
    outside, warnings = profile.outside_seconds, list(profile.warnings)
    if profile.uncounted:
        warnings.append(f"MACs leave out {', '.join(profile.uncounted)}")
    if profile.case.compile:
        warnings.append("compiled code has no modules, and its bytes are those of eager operators")
    return [
        f"{profile.case.describe()}, on {profile.hardware}.",
        f"Latency is {number(1e3 * seconds)} ms{'†' if profile.doubts else ''}: "
        f"{number(1e3 * (seconds - outside))} ms in operators, "
        f"and {number(1e3 * outside)} ms outside them, in Python, launches and waiting."
        + (f" Peak memory is {number(peak / 2**20)} MiB." if peak else ""),
        *filter(None, [time_by_precision(profile)]),
        *(_bounds(profile) if profile.floor_seconds else ()),
        *(
            f"{'†' if text in profile.doubts else 'Note:'} {text.rstrip('.')}."
            for text in dict.fromkeys(warnings)
        ),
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


def in_markdown(profile: Profile, depth: int) -> list[str]:
    return [
        *map(markdown_text, summary(profile)),
        *(["![Roofline](roofline.png)"] if profile.floor_seconds else []),
        *(table.markdown() for table in tables(profile, depth).values()),
    ]


def publish_trace(trace_file: Path, to: Path) -> None:
    trace = json.loads(trace_file.read_bytes())
    published = {key: trace[key] for key in trace if key not in ("host_name", "traceName")}
    files.write(to, json.dumps(published))


def write(profile: Profile, trace_file: Path | None, folder: Path, depth: int) -> None:
    with folders.replacing(folder, "profile") as draft:
        if profile.floor_seconds:
            drawing.save(_roofline(profile), draft)
        files.write(draft / "profile.md", "\n\n".join(in_markdown(profile, depth)))
        files.write(draft / "profile.json", profile.model_dump_json(indent=1))
        if trace_file:
            publish_trace(trace_file, draft / "trace.json")
