"""What `vitbench count` prints."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from vitbench.counting.laws import Law, Laws
from vitbench.report.tables import Cell, Table
from vitbench.results import reading
from vitbench.results.row import Row, grouped
from vitbench.schema import words
from vitbench.schema.costs import KINDS, ModuleCounts
from vitbench.schema.record import Record

_UNKNOWN = {"macs": None, "activations": None}


def _whole(value: int | None, doubts: Sequence[str] = ()) -> Cell:
    return Cell() if value is None else Cell(f"{value:,}{'†' if doubts else ''}", value)


def mebibytes(value: int | None) -> Cell:
    return Cell(f"{value / 2**20:,.1f}", value) if value else Cell()


def _row(record: Record, variant: str, by_kind: bool) -> dict[str, Cell]:
    row = {
        "Model": Cell(record.case.label),
        "Size": Cell(record.ran.size_text),
        "Settings": Cell(variant),
    }
    if counts := record.counts:
        row["Parameters"] = _whole(counts.params, record.doubts("params"))
        row["MACs"] = _whole(counts.macs, record.doubts("macs"))
        row["Activations"] = _whole(counts.activations, record.doubts("activations"))
        if record.case.head:
            shares = counts.shares()
            row["Backbone MACs"] = _whole(shares["backbone_macs"], record.doubts("macs"))
            row["Head MACs"] = _whole(shares["head_macs"], record.doubts("macs"))
            row["Head parameters"] = _whole(shares["head_params"], record.doubts("params"))
        for kind in KINDS if by_kind else ():
            row[kind.replace("_", " ")] = _whole(counts.by_kind[kind] or None)
    if record.fvcore:
        row["fvcore"] = _whole(record.fvcore.total, record.doubts("fvcore"))
    if memory := record.predicted_memory:
        row["Predicted largest batch" if record.case.batch_size == "max" else "Batch"] = _whole(
            record.batch_size
        )
        row["Predicted peak (MiB)"] = mebibytes(memory.peak_bytes)
        for part in ("weight", "activation", "gradient", "optimizer"):
            row[f"{part} (MiB)"] = mebibytes(getattr(memory, f"{part}_bytes"))
    return row | {"Status": Cell("" if record.status == "ok" else record.status)}


def _remarks(record: Record) -> Iterator[tuple[str, str]]:
    """Yield each remark on a record, with a dagger if it is a reason for doubt."""
    if counts := record.counts:
        if built := [f"{key} {value}" for key, value in counts.built.items() if key != "attention"]:
            yield "", "; ".join(built)
        yield from (("† ", mark.text) for mark in counts.every_mark)
        yield from (("", note) for note in counts.notes)
        if counts.inputs not in (None, f"3x{record.ran.size_text}") and not counts.observed:
            yield "", f"the input is {counts.inputs}"
        if precision := counts.observed.get("precision"):
            yield "", f"its products are {precision}"
    if record.fvcore and record.fvcore.skipped:
        yield "", f"fvcore skipped {', '.join(record.fvcore.skipped)}"


def totals(records: Sequence[Record], by_kind: bool) -> Table:
    listed = reading.swept(map(Row.of, records))
    rows = [_row(record, row.variant, by_kind) for record, row in zip(records, listed, strict=True)]
    header = list(max(rows, key=len) | {key: None for row in rows for key in row})
    notes = ["Counts are for one image. FLOPs are twice the MACs."]
    if any(record.case.mode == "train" for record in records):
        notes.append(
            "Training counts the forward and backward passes. The optimiser is AdamW unless it is named."
        )
    if any(record.case.checkpointing for record in records):
        notes.append("With checkpointing, MACs include what is recomputed.")
    for label, model_records in grouped(records, lambda record: record.case.label).items():
        sizes: dict[tuple[str, str], dict[str, None]] = {}
        for record in model_records:
            for remark in _remarks(record):
                sizes.setdefault(remark, {})[record.ran.size_text] = None
        notes += [
            f"{mark}{label} at {words.listed(at)}: {text}." for (mark, text), at in sizes.items()
        ]
    return Table(header, [[row.get(key, Cell()) for key in header] for row in rows], notes)


def _down_to(record: Record, depth: int) -> dict[str, ModuleCounts]:
    by_module = record.counts.by_module if record.counts else {}
    return {name: module for name, module in by_module.items() if name and name.count(".") < depth}


def modules(record: Record, depth: int) -> Table:
    body = [
        [
            Cell(name),
            _whole(m.params),
            *(_whole(None if m.unseen else figure) for figure in (m.macs, m.activations)),
            Cell(str(m.output_shape or "")),
        ]
        for name, m in _down_to(record, depth).items()
        if m.params or m.macs
    ]
    unseen = any(m.unseen and m.params for m in _down_to(record, depth).values())
    notes = (
        ["A module with no MACs was never called as a module: a parent has any work it did."]
        if unseen
        else []
    )
    return Table(["Module", "Parameters", "MACs", "Activations", "Output shape"], body, notes)


def _sizes(sizes: Iterable[tuple[int, int]]) -> str:
    return ", ".join(
        str(height) if height == width else f"{height}x{width}" for height, width in sizes
    )


def _domain(law: Law) -> str:
    shapes = "squares whose sides" if law.squares_only else "sides that"
    return f"{shapes} are multiples of {law.step}, from {law.smallest} up"


def law_sentences(laws: Laws) -> Iterator[str]:
    for label, law in laws.by_model.items():
        if law is None:
            yield f"{label}: no polynomial of degree 3 or less fits its MACs on any lattice of sizes tried."
        else:
            yield f"{label}: MACs = {law.polynomial.text()}, with P the pixels"
            yield f"  for {_domain(law)}"
            yield f"  fitted on {_sizes(law.fitted_on)}; exact on {_sizes(law.checked_on)}"
        if uncounted := laws.uncounted.get(label):
            yield f"  † {'; '.join(uncounted)}"
    yield from laws.crossings


def json_extras(record: Record, depth: int, laws: Laws | None) -> dict[str, Any]:
    extras: dict[str, Any] = {}
    if depth:
        extras["modules"] = {
            name: module.model_dump(exclude={"tied"}) | (_UNKNOWN if module.unseen else {})
            for name, module in _down_to(record, depth).items()
        }
    if laws:
        law = laws.by_model[record.case.label]
        extras["law"] = law and {
            "macs": law.polynomial.text(),
            "holds_for": _domain(law),
            "fitted_on": law.fitted_on,
            "checked_on": law.checked_on,
        }
        extras["crossings"] = laws.crossings
    return extras
