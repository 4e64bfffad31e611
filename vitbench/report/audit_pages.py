"""What an audit found, in words and tables, and the corrected table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from vitbench.claims.audit import fitting
from vitbench.claims.audit.fitting import Checked
from vitbench.claims.audit.printed import PrintedTable, Size
from vitbench.report.tables import Cell, Table, latex, markdown_text
from vitbench.results import units
from vitbench.results.row import grouped
from vitbench.schema import words
from vitbench.store import files
from vitbench.store.spreadsheets import Line

_TITLES = {"params": "Parameters", "macs": "MACs", "flops": "FLOPs", "fvcore": "fvcore"}
_MOST_NAMED = 6
_RULE = f"A cell fits to the digits printed, or to {fitting.TOLERANCE:.0%}. One MAC is two FLOPs."


def _size(size: Size | None) -> str:
    return "{}x{}".format(*size) if size else ""


def _namer(cells: Sequence[Checked]) -> dict[tuple[str, Size | None], str]:
    """Return each row's name, with its size if the table has it at several."""
    sizes = grouped(dict.fromkeys((c.label, c.size) for c in cells), lambda pair: pair[0])
    return {
        (label, size): f"{label} at {_size(size)}" if len(pairs) > 1 and size else label
        for label, pairs in sizes.items()
        for _, size in pairs
    }


def findings(cells: Sequence[Checked]) -> Iterator[str]:
    """Yield the answer: the units, the cells that fit nothing, and what that changes."""
    names, by_name = _namer(cells), fitting.units(cells)

    def name(cell: Checked) -> str:
        return names[cell.label, cell.size]

    def listed(some: Sequence[Checked]) -> str:
        return words.listed(map(name, some), _MOST_NAMED)

    for called, shown in by_name.items():
        if shown.are_mixed:
            yield (
                f"The table mixes units. In FLOPs: {listed(shown.in_flops)}. "
                f"In MACs: {listed(shown.in_macs)}."
            )
        elif shown.in_macs or shown.in_flops:
            misnamed = "" if called == shown.usual else f", which it calls {_TITLES[called]}"
            where = f"Under {_TITLES[called]}, the" if len(by_name) > 1 else "The"
            yield f"{where} table keeps to one unit: {_TITLES[shown.usual]}{misnamed}."
        else:
            yield f"No cell shows which unit its {_TITLES[called]} are in."
    if misfits := [cell for cell in cells if cell.fits_nothing]:
        which = (f"{name(cell)}'s {cell.printed.text}" for cell in misfits)
        fit = "fit" if len(misfits) > 1 else "fits"
        yield f"{words.counted(len(misfits), 'cell')} {fit} nothing: {words.listed(which, _MOST_NAMED)}."
    elif any(cell.fitting for cell in cells):
        yield "Every cell that was checked fits."
    if turned := fitting.reversals(cells):
        turn = "turn" if len(turned) > 1 else "turns"
        yield f"In one unit, {words.counted(len(turned), 'comparison')} {turn} round:"
        for first, second in turned[:_MOST_NAMED]:
            macs = " against ".join(
                units.with_a_fitting_unit("macs", c.figures["macs"]) for c in (first, second)
            )
            yield (
                f"- {name(first)} is printed as dearer than {name(second)}, and has fewer MACs: "
                f"{macs}."
            )
    if assumed := [cell for cell in cells if cell.is_size_assumed and not cell.is_params]:
        yield f"With no size in the table, one of the model's own was taken for {listed(assumed)}."
    if left := [cell for cell in cells if cell.unchecked]:
        yield f"Not checked: {words.counted(len(left), 'cell')}, of {listed(left)}."


def _counted(cell: Checked, by_name: dict[str, fitting.Units]) -> float | None:
    """Return our figure in the unit that fits, or else in that of the cell's column."""
    return cell.figures.get(next(iter(cell.fitting), fitting.meant_unit(cell, by_name)))


def _verdict(cell: Checked | None) -> Cell:
    if cell is None:
        return Cell()
    if cell.unchecked:
        return Cell(f"{cell.printed.text}: unchecked")
    if cell.fitting:
        fits = "fits" if cell.is_params else f"as {_TITLES[cell.fitting[0]]}"
        return Cell(f"{cell.printed.text}: {fits}")
    unit = "params" if cell.is_params else "macs"
    counted = units.with_a_fitting_unit(unit, cell.figures[unit]) + (
        "" if cell.is_params else "MACs"
    )
    return Cell(f"{cell.printed.text}: no, {counted}", look="alarm")


def _remarks(cells: Sequence[Checked]) -> Iterator[str]:
    names = _namer(cells)
    for cell in cells:
        name = names[cell.label, cell.size]
        if cell.unchecked:
            yield f"{name}: {cell.unchecked}"
        elif cell.is_another_model:
            yield (
                f"{name} is far from {cell.model}. It may be another model of that name, or have "
                "a head. Name it with --model."
            )
        elif cell.causes:
            yield f"Possible cause for {name}'s {cell.printed.text}: {'; or '.join(cell.causes)}."


def _taken_as(cell: Checked) -> str:
    return f"{cell.model}, fused" if cell.is_fused else f"{cell.model}"


def table(cells: Sequence[Checked]) -> Table:
    """Return each row with its model and what its cells fit, and below what is known of the rest."""
    headings, body = list(dict.fromkeys(cell.printed.column.heading for cell in cells)), []
    for row in grouped(cells, lambda cell: cell.place).values():
        models = ", ".join(dict.fromkeys(_taken_as(cell) for cell in row if cell.model))
        sizes = ", ".join(dict.fromkeys(_size(cell.size) for cell in row if cell.size))
        under = {cell.printed.column.heading: cell for cell in row}
        verdicts = (_verdict(under.get(heading)) for heading in headings)
        body.append([*map(Cell, (row[0].label, models, sizes)), *verdicts])
    notes = [_RULE, *dict.fromkeys(_remarks(cells))]
    return Table(["Row", "Taken as", "Size", *headings], body, notes)


def as_json(cells: Sequence[Checked]) -> list[dict[str, Any]]:
    by_name = fitting.units(cells)
    return [
        {
            "label": cell.label,
            "model": cell.model,
            "size": cell.size and (cell.size[0] if len({*cell.size}) == 1 else cell.size),
            "column": cell.printed.column.heading,
            "published": cell.published,
            "counted": _counted(cell, by_name),
            "fits": next(iter(cell.fitting), None),
        }
        for cell in cells
    ]


def _corrected_column(
    printed: PrintedTable, cells: Sequence[Checked], unit: str
) -> tuple[str, list[Cell]]:
    column = cells[0].printed.column
    others = {cell.place for cell in cells if cell.is_another_model}
    counted = {
        c.place: c.figures[unit] for c in cells if unit in c.figures and c.place not in others
    }
    # Cells that stay as published must still be in the unit of their heading.
    has_marked = any(cell.place not in counted for cell in cells)
    fit = units.fitting(unit, (has_marked and column.scale) or max(counted.values(), default=0))
    decimals = units.usual_decimals([value / fit.divisor for value in counted.values()])

    def cell(line: Line) -> Cell:
        if line.place in counted:
            value = counted[line.place] / fit.divisor
            return Cell(f"{value:,.{decimals}f}", value)
        text = line.cells.get(column.heading)
        why = "another model?" if line.place in others else "unchecked"
        return Cell(f"{text} ({why})" if text else "")

    title = _TITLES[unit] + (f" at {_size(column.size)}" if column.size else "")
    return fit.heading(title), list(map(cell, printed.lines))


def corrected(printed: PrintedTable, cells: Sequence[Checked]) -> Table:
    """Return the paper's table with our figures, each column in the unit that it mostly had."""
    by_name = fitting.units(cells)
    by_heading = grouped(cells, lambda cell: cell.printed.column.heading)
    sizes = {c.place: _size(c.size) for c in reversed(cells) if not c.is_another_model}

    def as_published(heading: str, in_its_place: Mapping[str, str]) -> tuple[str, list[Cell]]:
        texts = (in_its_place.get(r.place) or r.cells.get(heading, "") for r in printed.lines)
        return heading, list(map(Cell, texts))

    columns = [("Model", [Cell(line.model) for line in printed.lines])]
    if not (printed.size_heading or any(column.size for column in printed.columns.values())):
        columns.append(as_published("Size", sizes))
    for heading in printed.headings:
        if checked := by_heading.get(heading):
            unit = fitting.meant_unit(checked[0], by_name)
            columns.append(_corrected_column(printed, checked, unit))
        else:
            columns.append(as_published(heading, sizes if heading == printed.size_heading else {}))
    header, bodies = zip(*columns, strict=True)
    caption = (
        "Parameters and operations as counted, for one image. One MAC is two FLOPs. Marked cells "
        "and the other columns are as published."
    )
    if fused := [cell.label for cell in cells if cell.is_fused]:
        caption += f" In their deployed form: {words.listed(dict.fromkeys(fused))}."
    return Table(list(header), list(map(list, zip(*bodies, strict=True))), caption=caption)


def write(printed: PrintedTable, cells: Sequence[Checked], name: str, folder: Path) -> None:
    mended = corrected(printed, cells)
    answer = [
        f"- {markdown_text(line[2:])}" if line.startswith("- ") else markdown_text(line)
        for line in findings(cells)
    ]
    parts = [f"# Audit of {markdown_text(name)}", *answer, table(cells).markdown()]
    files.write(folder / "audit.md", "\n\n".join(parts))
    files.write(folder / "corrected.md", mended.markdown())
    files.write(folder / "corrected.csv", mended.csv())
    files.write(folder / "corrected.tex", latex.floats(mended, "corrected"))
