"""Fits a table to a terminal, for rich to draw. By itself rich would cut numbers and names."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from vitbench.report.tables import Table
from vitbench.schema import words

_GAP = 2
# Text longer than this is prose, and may wrap between words, to no less than the second.
_LONGEST_NAME, _NARROWEST_PROSE = 32, 20


class _Column(NamedTuple):
    heading: str
    texts: list[str]
    numeric: bool

    def _width(self, texts: Sequence[str]) -> int:
        return max(map(cell_len, [*self.heading.split(), *texts]))

    @property
    def natural(self) -> int:
        return self._width(self.texts)

    @property
    def least(self) -> int:
        if self.numeric or self.natural <= _LONGEST_NAME:
            return self.natural
        return max(self._width(" ".join(self.texts).split()), _NARROWEST_PROSE)


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    ) or [""]


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _fits(columns: Sequence[_Column], width: int) -> bool:
    return _total([column.least for column in columns]) <= width


def _widths(columns: Sequence[_Column], width: int) -> list[int]:
    """Return the columns' widths.

    Spare room goes to the prose, narrowest first, and then to whole headings.
    """
    widths = [column.least for column in columns]
    while _total(widths) < width:
        cramped = [i for i, column in enumerate(columns) if widths[i] < column.natural]
        if not cramped:
            break
        widths[min(cramped, key=widths.__getitem__)] += 1
    roomy = [max(width, cell_len(c.heading)) for width, c in zip(widths, columns, strict=True)]
    return roomy if _total(roomy) <= width else widths


def _grid(columns: Sequence[_Column], width: int, titles: Sequence[str] = ()) -> list[str]:
    """Draw these columns. A row's title, if it has one, is a line above it."""
    widths = _widths(columns, width)
    console = Console(width=_total(widths), color_system=None, force_jupyter=False)

    def drawn(rows: Iterable[Sequence[str]]) -> list[str]:
        grid = RichTable.grid(padding=(0, _GAP), collapse_padding=True)
        for column, column_width in zip(columns, widths, strict=True):
            grid.add_column(justify="right" if column.numeric else "left", width=column_width)
        for texts in rows:
            grid.add_row(*map(Text, texts))
        lines = console.render_lines(grid)
        return ["".join(segment.text for segment in line).rstrip() for line in lines]

    lines = [*drawn([[column.heading for column in columns]]), "-" * _total(widths)]
    rows = zip(*(column.texts for column in columns), strict=True)
    if not titles:
        return lines + drawn(rows)
    for title, texts in zip(titles, rows, strict=True):
        lines += [*(wrapped(title, width) if title else ()), *drawn([texts])]
    return lines


def _records(columns: Sequence[_Column], width: int) -> Iterator[str]:
    first, *others = columns
    for index, name in enumerate(first.texts):
        if name:
            yield from wrapped(name, width)
        for column in others:
            if text := column.texts[index]:
                yield from wrapped(f"  {column.heading}: {text}", width, "    ")


def _filled_rows(block: Sequence[_Column], names: int) -> list[_Column]:
    filled = [any(texts) for texts in zip(*(column.texts for column in block[names:]), strict=True)]
    return [c._replace(texts=list(itertools.compress(c.texts, filled))) for c in block]


def _columns(table: Table) -> list[_Column]:
    """Return the columns that are not empty."""
    every = (
        _Column(
            words.one_line(heading), [words.one_line(row[i].signed) for row in table.body], kind
        )
        for i, (heading, kind) in enumerate(zip(table.full_header, table.numeric, strict=True))
    )
    return [column for column in every if any(column.texts)]


def lines(table: Table, width: int) -> list[str]:
    grid = as_grid(table, width)
    return list(_records(_columns(table), width)) if grid is None else grid


def as_grid(table: Table, width: int) -> list[str] | None:
    """Return a table's lines, or None if they cannot fit.

    A table that is too wide goes on below, under its names again.
    """
    columns = _columns(table)
    if _fits(columns, width):
        return _grid(columns, width) if columns else []
    names = [columns[0], *itertools.takewhile(lambda column: not column.numeric, columns[1:])]
    rest = columns[len(names) :]
    if not rest or not all(_fits([*names, column], width) for column in rest):
        indented = [_Column("", [""] * len(table.body), False), *columns[1:]]
        if len(columns) > 1 and _fits(indented, width):
            return _grid(indented, width, columns[0].texts)
        return None
    blocks = [list(names)]
    for column in rest:
        if not _fits([*blocks[-1], column], width):
            blocks.append(list(names))
        blocks[-1].append(column)
    first, *later = blocks
    grid = _grid(first, width)
    for block in later:
        grid += ["", *_grid(_filled_rows(block, len(names)), width)]
    return grid
