"""The one table of cases. A report, a terminal and a paper each give it their own fields."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from vitbench.report.tables import Cell, Table
from vitbench.results import selection
from vitbench.results.columns import Column
from vitbench.results.row import Row, grouped
from vitbench.schema import metrics
from vitbench.schema.case import Case


class Field(NamedTuple):
    """A heading, and how to fill the column under it."""

    heading: str
    cell: Callable[[Row], Cell]
    #: In a table by size, which sizes get a column. One that no size changes may stand once.
    sizes: Literal["every", "every, or once", "those with a figure, or once"] = "every, or once"


class BySize(NamedTuple):
    """How a table with a line for each model, and a column for each size, looks."""

    heading: Callable[[Case], str]
    #: For a model that has no case at a size.
    absent: Cell


class _Printed(NamedTuple):
    span: str
    heading: str
    cells: list[Cell]


def _across_sizes(
    field: Field, lines: Sequence[Sequence[Row]], by_size: BySize
) -> Iterator[_Printed]:
    cells = [{row.ran.size: field.cell(row) for row in line} for line in lines]
    have_the_same_sizes = len({tuple(line) for line in cells}) == 1
    is_constant = all(len(set(line.values())) == 1 for line in cells)
    if field.sizes != "every" and have_the_same_sizes and is_constant:
        yield _Printed("", field.heading, [next(iter(line.values())) for line in cells])
        return
    cases = sorted((row.ran for line in lines for row in line), key=lambda case: case.side)
    for size, case in {case.size: case for case in cases}.items():
        column = [line.get(size, by_size.absent) for line in cells]
        if field.sizes != "those with a figure, or once" or any(c.look != "gap" for c in column):
            yield _Printed(field.heading, by_size.heading(case), column)


def table(
    rows: Sequence[Row],
    naming: Sequence[Field],
    figures: Sequence[Field],
    by_size: BySize | None = None,
) -> Table:
    """Lay out a line for each row, or `by_size` for each model. `naming` comes first, and says which."""
    lines = list(grouped(rows, lambda row: (row.group, row.title) if by_size else row.key).values())
    printed: list[_Printed] = []
    for field in (*naming, *figures):
        if by_size and field not in naming:
            printed += _across_sizes(field, lines, by_size)
        else:
            printed.append(_Printed("", field.heading, [field.cell(line[0]) for line in lines]))
    spans = [column.span for column in printed]
    return Table(
        [column.heading for column in printed],
        [list(cells) for cells in zip(*(column.cells for column in printed), strict=True)],
        spans=spans if any(spans) else (),
        about=lines,
    )


def _base_finder(rows: Sequence[Row], model: str) -> Callable[[Row], Row | None]:
    """Return what finds that model, by its label or else its name, at a row's size and settings."""
    meant = selection.of_model(rows, model)
    bases = {(row.ran.size, row.variant): row for row in meant}
    return lambda row: bases.get((row.ran.size, row.variant))


def reference_among(rows: Sequence[Row]) -> str | None:
    """Return the run's reference, unless it was left out of these rows."""
    return next((row.name for row in rows if row.name == row.reference), None)


def ratio_fields(
    column: Column,
    rows: Sequence[Row],
    relative_to: str | None,
    cell: Callable[[Row, Row | None, str], Cell],
) -> list[Field]:
    """Return the field that sets a column against the model `relative_to`, if there is to be one."""
    if relative_to is None:
        return []
    base_of = _base_finder(rows, relative_to)
    if column.source != "metric" or column.name == "top1_drop":
        return []
    sign = "−" if column.name in metrics.SCORED else "/"
    heading = f"{column.title} {sign} {relative_to}"
    return [Field(heading, lambda row: cell(row, base_of(row), column.name))]
