"""A table's figures, as papers print them."""

import itertools
import re
from collections.abc import Callable, Iterator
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
    r"patch|batch|window|kernel|embed|hidden|token|through|/ ?s\b|\b[mg]i?b\b|model|data|"
    r"[(\[][kmgb][)\]]|million"
)
_TESTED, _TRAINED = r"test|val|infer|fine.?tun|\bft\b", "train"
_A_SQUARE = r"(\d{3,4}) ?(²|\^2|[x×] ?\1)"
_UNIT_IN_A_HEADING = (
    r"\b([kmgbt]) ?(?:flop|mac|param)|[(\[ ]([kmgbt])(?:[)\] ]|$)|\b([mb])illions?\b"
)
_SIZE_IN_TEXT = r"(?<![\d.^])(\d{2,4}) ?(?:[x×] ?(\d{2,4})|²|\^2|px)"
# Not the number in A100 or ImageNet-100. In square brackets it may be a citation.
_BARE_SIDE = r"(?:(?:flop|mac)s?-?|\br(?:es)?\.?|(?<![\w.^])(?<![a-z]-))(\d{3,4})(?![\d.])"
_LARGEST_SIDE, _IN_BRACKETS = 2048, range(192, 1025, 32)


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
    #: The size that it was trained at, where the table has no other.
    trained_at: Size | None = None

    @property
    def text(self) -> str:
        return self.line.cells[self.column.heading]


class PrintedTable(NamedTuple):
    headings: list[str]
    lines: list[spreadsheets.Line]
    columns: dict[str, Column]
    size_heading: str | None
    cells: list[Printed]


def without_tex_twins(text: str) -> str:
    """Return once what a copy from arXiv's pages gives three times: as shown, as spoken and in TeX."""
    text = re.sub(r"(\d+)2superscript(?:\1)2(?=\1\^)", "", text)
    return re.sub(r"([×↑†∙∘])\1?\\(times|uparrow|dagger|bullet|circ)", r"\1", text)


def plainly(text: str) -> str:
    """Return text without LaTeX, and with ASCII for an East Asian keyboard's wide characters."""
    narrow = re.sub(
        "[\uff01-\uff5e]", lambda wide: normalize("NFKC", wide[0]), without_tex_twins(text)
    )
    return re.sub(r"\\(textbf|mathbf|text)|[${}]", "", narrow.replace(r"\times", "×"))


def size_of(text: str) -> Size:
    """Read 224, 224², 224×224 or 3×224×224. Of 224→384, the last is tested at. Raises ValueError."""
    text = re.split(r"->|[/→↑]", plainly(text))[-1].strip()
    text = re.sub(r"(²|\^2)$|^3 ?[x×] ?(?=\d+ ?[x×])|(?<=\d\d) ?[x×] ?3$", "", text)
    # A copy from a web page turns 224² into 2242, and no real side is like that.
    is_flattened = re.fullmatch(r"\d\d\d?[02468]2", text) and int(text) > 1280 and int(text) % 8
    return spellings.parse_size(text[:-1] if is_flattened or text == "2992" else text)


def _size_in(heading: str) -> Size | None:
    if match := re.search(_SIZE_IN_TEXT, heading):
        return size_of("x".join(filter(None, match.groups())))
    numbers = re.findall(_BARE_SIDE, heading)
    sizes = (size_of(n) for n in numbers if f"[{n}]" not in heading or int(n) in _IN_BRACKETS)
    return next((size for size in sizes if size[0] <= _LARGEST_SIDE), None)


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

    def rank(heading: str) -> tuple[bool, bool]:
        return not re.search(_TESTED, heading.lower()), _is_of_training(heading)

    return min(filter(is_of_sizes, headings), key=rank, default=None)


def _is_of_training(heading: str) -> bool:
    return _TRAINED in heading.lower() and not re.search(_TESTED, heading.lower())


def _refuse_two_tables(path: Path, headings: list[str], columns: list[Column]) -> None:
    """Refuse a table in two halves, whose right one has other models than the row's first cell."""
    for place, heading in enumerate(headings):
        left = {(c.called, c.size) for c in columns if c.heading in headings[:place]}
        right = {(c.called, c.size) for c in columns if c.heading in headings[place:]}
        if left & right and spreadsheets.may_head_names(re.sub(r" \(\d+\)$", "", heading)):
            raise InputError(f"{path} has two tables side by side. Put one under the other.")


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
        if sizes and _is_of_training(sizes) and not any(other.size for other in filled):
            yield Printed(line, column, figure, None, fault, trained_at=size)
        else:
            yield Printed(line, column, figure, size, fault)


def read(path: Path, is_a_model: Callable[[str], bool]) -> PrintedTable:
    headings, lines = spreadsheets.read(path, is_a_papers_model=is_a_model)
    if len(lines) > MOST_ROWS:
        raise InputError(f"{path} has {len(lines):,} rows, and the limit is {MOST_ROWS}. Split it.")
    columns = list(filter(None, map(_column, headings)))
    _refuse_two_tables(path, headings, columns)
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
    counted_at = None if sizes is None or _is_of_training(sizes) else sizes
    return PrintedTable(headings, lines, {c.heading: c for c in columns}, counted_at, cells)
