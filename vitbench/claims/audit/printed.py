"""A table's figures, as papers print them."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple
from unicodedata import normalize

from vitbench.results.row import grouped
from vitbench.schema import spellings, words
from vitbench.schema.errors import InputError
from vitbench.store import spreadsheets

MOST_ROWS = 500
_TWICE = "Several rows have this name and size, with other figures. Give each a name of its own."
Size = tuple[int, int]
#: What a heading says that its column holds. Papers' FLOPs are mostly MACs.
Called = Literal["params", "macs", "flops"]
_CALLED: dict[Called, str] = {
    "params": r"param|#p\b",
    "macs": r"\b[kmgbt]?macc?s?\b|m(ult\w*)?[- ]?add",
    "flops": r"flop",
}
_SCALES = {"k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9, "t": 1e12}
# A rate, a share, a part of the model, or the cost of training.
_SOMETHING_ELSE = (
    r"/ ?s(ec)?\b|per sec|%|ratio|reduc|saving|util|δ|∆|"
    r"\b(train(ing|able)?|tun(ed|able)|active|rel|relative|[kmg]i?b|bytes)\b"
)
_SIZE_HEADING = r"\b(size|res|resol?\w*|image|img|input|crop|px|pixels)\b"
_ANOTHER_SIZE = (
    r"patch|batch|window|kernel|embed|hidden|token|through|/ ?s\b|\b[mg]i?b\b|model|data"
)
_A_SQUARE = r"(\d{3,4}) ?(²|\^2|[x×] ?\1)"
_UNIT_IN_A_HEADING = (
    r"\b([kmgbt]) ?(?:flop|mac|param)|[(\[ ]([kmgbt])(?:[)\] ]|$)|\b([mb])illions?\b"
)
_SIZE_IN_TEXT = r"(?<![\d.^])(\d{2,4}) ?(?:[x×] ?(\d{2,4})|²|\^2|px)|(?<![\d.^])(\d{3,4})(?![\d.])"


class Column(NamedTuple):
    heading: str
    called: Called
    scale: float | None
    size: Size | None


class Figure(NamedTuple):
    """A number, the unit of its last digit, and its scale if the table states one."""

    number: float
    digit: float
    scale: float | None


class Printed(NamedTuple):
    """A cell of parameters or operations."""

    line: spreadsheets.Line
    column: Column
    figure: Figure | None
    #: As its column or row states it.
    size: Size | None
    #: Why it cannot be read.
    fault: str | None

    @property
    def text(self) -> str:
        return self.line.cells[self.column.heading]


class PrintedTable(NamedTuple):
    headings: list[str]
    lines: list[spreadsheets.Line]
    columns: dict[str, Column]
    size_heading: str | None
    cells: list[Printed]


def plainly(text: str) -> str:
    """Return text without LaTeX, and with ASCII for an East Asian keyboard's wide characters."""
    narrow = re.sub("[\uff01-\uff5e]", lambda wide: normalize("NFKC", wide[0]), text)
    return re.sub(r"\\(textbf|mathbf|text)|[${}]", "", narrow.replace(r"\times", "×"))


def size_of(text: str) -> Size:
    """Read 224, 224², 224×224 or 3×224×224. Of 224→384, the last is tested at. Raises ValueError."""
    text = re.split(r"->|[/→↑]", plainly(text))[-1].strip()
    text = re.sub(r"(²|\^2)$|^3 ?[x×] ?(?=\d+ ?[x×])|(?<=\d\d) ?[x×] ?3$", "", text)
    # A copy from a web page turns 224² into 2242, and no real side is like that.
    is_flattened = re.fullmatch(r"\d\d\d?[02468]2", text) and int(text) > 1280 and int(text) % 8
    return spellings.parse_size(text[:-1] if is_flattened or text == "2992" else text)


def _size_in(heading: str) -> Size | None:
    match = re.search(_SIZE_IN_TEXT, heading)
    return size_of("x".join(filter(None, match.groups()))) if match else None


def _column(heading: str) -> Column | None:
    plain = plainly(heading).casefold().replace("_", " ")
    called = next((name for name, word in _CALLED.items() if re.search(word, plain)), None)
    if called is None or re.search(_SOMETHING_ELSE, plain):
        return None
    if power := re.search(r"(?:10\^|1e|[×x] ?10)(3|6|9|12)\b", normalize("NFKC", plain)):
        return Column(
            heading, called, 10.0 ** int(power[1]), _size_in(power.string.replace(power[0], ""))
        )
    unit = re.search(_UNIT_IN_A_HEADING, plain)
    return Column(heading, called, unit and _SCALES[unit[unit.lastindex or 0]], _size_in(plain))


def _figure(text: str, column: Column, decimal_mark: str | None) -> Figure:
    bare = plainly(text).strip("~\N{TILDE OPERATOR}≈*†‡§ ")
    match = re.fullmatch(r"(.*?) ?(?:([kmgbt]) ?(?:flops?|macs?)?)?", bare, re.IGNORECASE)
    assert match
    try:
        number = spellings.parse_number(match[1], decimal_mark)
    except ValueError:
        if spellings.is_number(match[1]):  # it reads in two ways, and the message says which
            raise
        number = 0
    if number <= 0 or "%" in bare:
        raise ValueError(f"{text!r} is not one number, such as 4.5 or 4.5G.")
    # Of the digits that are printed, the number's own value tells how many are decimals.
    digits = int(re.sub(r"\D", "", re.split("[eE]", match[1])[0]))
    scale = _SCALES[match[2].lower()] if match[2] else column.scale
    return Figure(number, number / digits, scale)


def _size_heading(headings: list[str], lines: list[spreadsheets.Line]) -> str | None:
    """Return the column of images' sizes. One that is called Size may be the models' own."""

    def has_sizes(heading: str) -> bool:
        for line in lines:
            with suppress(ValueError):
                return min(size_of(line.cells.get(heading, ""))) >= 32
        return False

    def is_of_sizes(heading: str) -> bool:
        plain = heading.casefold().replace("_", " ")
        if re.search(_ANOTHER_SIZE, plain) or _column(heading):
            return False
        has_squares = any(re.fullmatch(_A_SQUARE, line.cells.get(heading, "")) for line in lines)
        is_named_so = re.search(_SIZE_HEADING, plain) and has_sizes(heading)
        return bool(has_squares or is_named_so or "resol" in plain)

    sized = sorted(
        filter(is_of_sizes, headings), key=lambda h: not re.search("test|eval", h.lower())
    )
    return sized[0] if sized else None


def _told_apart(
    lines: list[spreadsheets.Line], before_figures: list[str], figures: list[str], sizes: str | None
) -> tuple[list[spreadsheets.Line], set[str]]:
    """Lengthen the name of rows that share it and their size, and yet have other figures.

    They are not one model. Also return the places of those that no other column tells apart.
    """
    renamed, doubtful = {}, set[str]()
    for alike in grouped(lines, lambda line: (line.model, line.cells.get(sizes or ""))).values():
        differing = [
            h for h in (*before_figures, *figures) if len({r.cells.get(h) for r in alike}) > 1
        ]
        if not any(len({r.cells[h] for r in alike if h in r.cells}) > 1 for h in figures):
            continue
        for line in alike:
            parts = (line.cells.get(heading, "") for heading in differing if heading not in figures)
            renamed[line.place] = replace(
                line, model=words.one_line(" ".join([line.model, *parts]))
            )
        names = [renamed[line.place].model for line in alike]
        doubtful |= {line.place for line in alike if names.count(renamed[line.place].model) > 1}
    return [renamed.get(line.place, line) for line in lines], doubtful


def _cells(line: spreadsheets.Line, columns: list[Column], sizes: str | None) -> Iterator[Printed]:
    filled = [column for column in columns if column.heading in line.cells]
    for column in filled:
        size, figure, fault = column.size, None, None
        try:
            figure = _figure(line.cells[column.heading], column, line.decimal_mark)
            if size is None and sizes and sizes in line.cells:
                size = size_of(line.cells[sizes])
        except ValueError as error:
            fault = str(error)
        if column.called == "params":
            size = size or next((other.size for other in filled if other.size), None)
        yield Printed(line, column, figure, size, fault)


def read(path: Path) -> PrintedTable:
    headings, lines = spreadsheets.read(path, from_a_paper=True)
    if len(lines) > MOST_ROWS:
        raise InputError(f"{path} has {len(lines):,} rows, and the limit is {MOST_ROWS}. Split it.")
    columns = list(filter(None, map(_column, headings)))
    sizes = _size_heading(headings, lines)
    figures = [column.heading for column in columns]
    before_figures = list(itertools.takewhile(lambda heading: heading not in figures, headings))
    lines, doubtful = _told_apart(lines, before_figures, figures, sizes)
    cells = [
        cell._replace(fault=_TWICE) if line.place in doubtful else cell
        for line in lines
        for cell in _cells(line, columns, sizes)
    ]
    if not cells:
        raise InputError(
            f"{path} has no figure under a heading such as Params, FLOPs or MACs. "
            f"Its other headings are {words.listed(headings, 8)}."
        )
    return PrintedTable(headings, lines, {c.heading: c for c in columns}, sizes, cells)
