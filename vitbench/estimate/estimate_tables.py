"""What `estimate` and `calibrate` print."""

from collections.abc import Mapping, Sequence

from vitbench.estimate.profiles import Errors, HeldOut
from vitbench.report.tables import Cell, Table
from vitbench.results import units
from vitbench.schema.estimates import Estimate
from vitbench.schema.record import Record

_MOST_ROWS, _LEAST_SHARE = 8, 0.005


def _roughly(value: float) -> str:
    """Three digits are more than an estimate is good for."""
    return units.number(float(f"{value:.3g}"))


def _row(record: Record, found: Estimate) -> list[Cell]:
    dagger = "†" if record.doubts("estimated_throughput") else ""
    return [
        Cell(record.case.label),
        Cell(record.ran.size_text),
        Cell(str(found.batch_size), found.batch_size),
        Cell(f"~{_roughly(found.throughput_ips)}{dagger}", found.throughput_ips),
        Cell(f"{_roughly(found.low_ips)} to {_roughly(found.high_ips)}"),
    ]


def totals(records: Sequence[Record]) -> dict[str, Table]:
    """A table for each profile, by its title."""
    by_profile: dict[tuple[str, str], list[tuple[Record, Estimate]]] = {}
    for record in records:
        if found := record.estimate:
            by_profile.setdefault((found.settings, found.source), []).append((record, found))
    header = ["Model", "Size", "Batch", "Estimated images/s", "90% interval"]
    tables = {}
    for (settings, source), own in by_profile.items():
        notes = [
            f"† {r.case.label}: {doubt}."
            for r, _ in own
            for doubt in r.doubts("estimated_throughput")
        ]
        notes += [f"{r.case.label}: {note}." for r, _ in own if r.counts for note in r.counts.notes]
        notes.append(f"Fitted on {source}. Whether a batch fits in memory is not checked.")
        tables[f"Estimated for {settings}. Nothing was measured."] = Table(
            header, [_row(*each) for each in own], list(dict.fromkeys(notes))
        )
    return tables


def _largest(seconds: Mapping[str, float]) -> list[tuple[str, float]]:
    total = sum(seconds.values())
    shares = sorted(
        ((name, each / total) for name, each in seconds.items()), key=lambda pair: -pair[1]
    )
    kept = [pair for pair in shares[:_MOST_ROWS] if pair[1] >= _LEAST_SHARE]
    if rest := shares[len(kept) :]:
        kept.append((f"{len(rest)} more", sum(share for _, share in rest)))
    return kept


def breakdown(found: Estimate, depth: int) -> Table:
    """Kinds of operator and modules, side by side."""
    kinds = [(name.replace("_", " "), share) for name, share in _largest(found.by_kind)]
    sides = [
        [[Cell(name or "the model itself"), Cell(f"{share:.0%}", share)] for name, share in shares]
        for shares in (kinds, _largest(found.down_to(depth)))
    ]
    rows = range(max(map(len, sides)))
    body = [
        [cell for side in sides for cell in (side[n] if n < len(side) else [Cell()] * 2)]
        for n in rows
    ]
    return Table(["Kind", "Time", "Module", "Time"], body)


def errors(held_out: HeldOut) -> Table:
    def row(name: str, own: Errors) -> list[Cell]:
        shares = (Cell(f"{share:.1%}", share) for share in (own.median, own.percentile_90))
        return [Cell(name), *shares, Cell(f"{own.rank_correlation:.3f}", own.rank_correlation)]

    low, high = held_out.interval
    return Table(
        ["From", "Median error", "90th percentile", "Rank correlation"],
        [row("Operators", held_out.operators), row("MACs alone", held_out.macs_alone)],
        [
            f"{held_out.rows:,} rows of {held_out.models:,} models, with each of {held_out.families} families held out in turn.",
            f"The 90% interval is {low:.2f}× to {high:.2f}× the estimate, and held {held_out.interval_holds:.0%} of them.",
        ],
    )
