"""A run as one of timm's benchmark tables."""

from collections.abc import Sequence
from typing import Any

from vitbench.results.published.timm_tables import COLUMNS, COUNT_COLUMNS, PREFIXES
from vitbench.results.row import Row
from vitbench.results.variants import with_variants
from vitbench.schema.errors import InputError
from vitbench.store import spreadsheets


def write(rows: Sequence[Row]) -> str:
    """Return rows in timm's format.

    It has no column for other settings, so those that vary join the model's name.
    """
    timed = [
        row
        for row in rows
        if row.case.kind == "model"
        and not row.case.head
        and row.figures.keys() & {"latency", "throughput"}
    ]
    table: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in with_variants(timed, ["batch_size", "mode"]):
        case, prefix = row.ran, PREFIXES[row.case.mode]
        name = row.title + row.dagger(*row.figures)
        if case.height != case.width:
            name += f" ({case.size_text})"
        line = table.setdefault((name, case.size, row.batch_size), {"model": name})

        def scaled(metric: str, scale: float, of: Row = row) -> float | None:
            return round(of.figures[metric].value / scale, 3) if metric in of.figures else None

        line |= {f"{prefix}_{key}": scaled(metric, scale) for metric, key, scale in COLUMNS}
        line |= {f"{prefix}_batch_size": row.batch_size, f"{prefix}_img_size": case.width}
        if case.mode == "inference":
            line |= {
                f"{prefix}_{key}": scaled(metric, scale) for metric, key, scale in COUNT_COLUMNS
            }
        line["param_count"] = scaled("params", 1e6)
    if not table:
        raise InputError(
            "This run has no timed model without a dense head, so there is nothing for a timm table."
        )
    header = sorted(
        dict.fromkeys(key for line in table.values() for key in line), key="param_count".__eq__
    )
    return spreadsheets.as_csv(
        header, ([line.get(key) for key in header] for line in table.values())
    )
