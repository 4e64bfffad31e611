"""A predicted peak as sentences, tables and a chart of memory over the step."""

from collections.abc import Sequence
from pathlib import Path

from vitbench.report.tables import Cell, Table, markdown_text
from vitbench.report.tables.count_tables import mebibytes
from vitbench.schema import peak, words
from vitbench.schema.peak import Alternative, PeakParts
from vitbench.schema.record import Record
from vitbench.store import files, folders

_MOST_MODULES = 8


def _described(record: Record) -> str:
    return record.ran.model_copy(update={"batch_size": record.batch_size}).describe()


def opening(record: Record, parts: PeakParts) -> str:
    whole = parts.total_bytes
    role, size = max(parts.by_role.items(), key=lambda item: item[1])
    place = f", in {parts.module}" if parts.module else ""
    return (
        f"{_described(record)} peaks at "
        f"{whole / 2**20:,.1f} MiB during {parts.phase}{place}. The largest part is {role}, at {size / whole:.0%}."
    )


def by_module(parts: PeakParts, depth: int) -> Table:
    """Return the modules that hold the most. The rows add up to the last."""
    roles = [role for role, size in parts.by_role.items() if size]
    ordered = sorted(parts.down_to(depth).items(), key=lambda item: -sum(item[1].values()))
    rows = [(name or "(the model itself)", held) for name, held in ordered[:_MOST_MODULES]]
    if rest := ordered[_MOST_MODULES:]:
        summed = {role: sum(held[role] for _, held in rest) for role in roles}
        rows.append((f"({words.counted(len(rest), 'other module')})", summed))
    body = [
        [Cell(name), mebibytes(sum(held.values())), *(mebibytes(held[role]) for role in roles)]
        for name, held in [*rows, ("(the peak)", parts.by_role)]
    ]
    return Table(["MiB alive", "all", *roles], body)


def alternatives(record: Record, tried: Sequence[Alternative]) -> Table:
    header = ["With", "Largest batch", f"Peak at batch {record.batch_size or 1:,} (MiB)"]
    body = []
    for change, peak_bytes, batch in tried:
        without_one = "none fits" if peak_bytes else "cannot run"
        body.append(
            [
                Cell(change),
                Cell(f"{batch:,}" if batch else without_one, batch),
                mebibytes(peak_bytes),
            ]
        )
    return Table(header, body)


def headroom(card_bytes: int) -> str:
    return (
        f"Of the card's {card_bytes / 2**20:,.0f} MiB, tensors may take "
        f"{peak.usable_bytes(card_bytes) / 2**20:,.0f}. {peak.CONTEXT_BYTES / 2**20:,.0f} are left for the "
        f"driver and the CUDA context, and {peak.SLACK:.0%} of the rest for the allocator's slack and "
        "kernels' scratch space. That covers what published out-of-memory reports show."
        " docs/method.md lists them."
    )


def write(explained: Sequence[tuple[Record, PeakParts]], folder: Path, depth: int) -> None:
    # Importing matplotlib takes longer than most counts.
    from vitbench.report.plots import drawing
    from vitbench.report.plots.chart import Chart, Panel, Scale

    panels = [
        Panel(
            _described(record),
            Scale("Operators run", limits=(0, len(parts.timeline[peak.WEIGHTS]) - 1)),
            Scale("Predicted memory (MiB)"),
            layers={
                role: [size / 2**20 for size in alive] for role, alive in parts.timeline.items()
            },
        )
        for record, parts in explained
    ]
    page = ["![Memory over the step](memory.png)"]
    for record, parts in explained:
        page += [markdown_text(opening(record, parts)), by_module(parts, depth).markdown()]
    with folders.replacing(folder, "memory") as draft:
        drawing.save(Chart("memory", "", panels, inches=(4.2, 2.4)), draft)
        files.write(draft / "memory.md", "\n\n".join(page))
