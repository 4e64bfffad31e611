"""What `estimate` and `calibrate` print."""

from collections.abc import Mapping, Sequence

from vitbench.estimate.profiles import Errors, HeldOut
from vitbench.report.tables import Cell, Table
from vitbench.results import units
from vitbench.schema.estimates import Estimate
from vitbench.schema.record import Record

_MOST_ROWS, _LEAST_SHARE = 8, 0.005


def _roughly(value: float) -> str:
    """Round to three digits, which is more than an estimate is good for."""
    return units.number(float(f"{value:.3g}"))


def _row(record: Record, estimate: Estimate) -> list[Cell]:
    dagger = "†" if record.doubts("estimated_throughput") else ""
    return [
        Cell(record.case.label),
        Cell(record.ran.size_text),
        Cell(str(estimate.batch_size), estimate.batch_size),
        Cell(f"~{_roughly(estimate.throughput_ips)}{dagger}", estimate.throughput_ips),
        Cell(f"{_roughly(estimate.low_ips)} to {_roughly(estimate.high_ips)}"),
    ]


def totals(records: Sequence[Record]) -> dict[str, Table]:
    """Return a table for each profile, by its title."""
    by_profile: dict[tuple[str, str], list[tuple[Record, Estimate]]] = {}
    for record in records:
        if estimate := record.estimate:
            by_profile.setdefault((estimate.settings, estimate.source), []).append(
                (record, estimate)
            )
    header = ["Model", "Size", "Batch", "Estimated images/s", "90% interval"]
    tables = {}
    for (settings, source), estimated in by_profile.items():
        notes = [
            f"† {r.case.label}: {doubt}."
            for r, _ in estimated
            for doubt in r.doubts("estimated_throughput")
        ]
        notes += [
            f"{r.case.label}: {note}." for r, _ in estimated if r.counts for note in r.counts.notes
        ]
        notes.append(f"Fitted on {source}. Whether a batch fits in memory is not checked.")
        tables[f"Estimated for {settings}. Nothing was measured."] = Table(
            header, [_row(*estimate) for estimate in estimated], list(dict.fromkeys(notes))
        )
    return tables


def _largest(seconds: Mapping[str, float]) -> list[tuple[str, float]]:
    total = sum(seconds.values())
    shares = sorted(
        ((name, part_s / total) for name, part_s in seconds.items()), key=lambda pair: -pair[1]
    )
    kept = [pair for pair in shares[:_MOST_ROWS] if pair[1] >= _LEAST_SHARE]
    if rest := shares[len(kept) :]:
        kept.append((f"{len(rest)} more", sum(share for _, share in rest)))
    return kept


def breakdown(estimate: Estimate, depth: int) -> Table:
    """Tabulate kinds of operator and modules, side by side."""
    kinds = [(name.replace("_", " "), share) for name, share in _largest(estimate.by_kind)]
    sides = [
        [[Cell(name or "the model itself"), Cell(f"{share:.0%}", share)] for name, share in shares]
        for shares in (kinds, _largest(estimate.down_to(depth)))
    ]
    rows = range(max(map(len, sides)))
    body = [
        [cell for side in sides for cell in (side[n] if n < len(side) else [Cell()] * 2)]
        for n in rows
    ]
    return Table(["Kind", "Time", "Module", "Time"], body)


def errors(held_out: HeldOut) -> Table:
    def row(name: str, errors: Errors) -> list[Cell]:
        shares = (Cell(f"{share:.1%}", share) for share in (errors.median, errors.percentile_90))
        return [
            Cell(name),
            *shares,
            Cell(f"{errors.rank_correlation:.3f}", errors.rank_correlation),
        ]

    low, high = held_out.interval
    return Table(
        ["From", "Median error", "90th percentile", "Rank correlation"],
        [row("Operators", held_out.operators), row("MACs alone", held_out.macs_alone)],
        [
            f"{held_out.rows:,} rows of {held_out.models:,} models, with each of {held_out.families} families held out in turn.",
            f"The 90% interval is {low:.2f}× to {high:.2f}× the estimate, and held {held_out.interval_holds:.0%} of them.",
        ],
    )
