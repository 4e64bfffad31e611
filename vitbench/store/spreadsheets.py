"""CSV files as spreadsheets save them, and those with a row for each model."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vitbench.schema import spellings, words
from vitbench.schema.errors import InputError

MOST_LINES, MOST_CHARACTERS = 500_000, 32_000_000
_NAME_COLUMNS = ("model", "label", "name", "model name")
# A table of detectors names the method, and its figures are not those of its backbone.
_IN_PAPERS = (
    *_NAME_COLUMNS,
    *("models", "outcome model", "model variant", "architecture", "arch", "network", "variant"),
    *("method", "methods", "backbone", "backbones", "architectures", "networks", "encoder"),
)
#: Where the names are, if the first of these holds only links, or kinds such as CNN.
_OR_ELSE = {"model": ("name",), **dict.fromkeys(("architecture", "arch"), ("method", "methods"))}
_Lines = list[tuple[int, list[str]]]
_BLANKS = ("", "-", "--", "–", "\u2014", "n/a", "#n/a", "na", "nan", "none", "null", "tbd", "?")
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    place: str
    model: str
    #: By heading, without the blank ones.
    cells: dict[str, str]
    decimal_mark: str | None

    def number(self, heading: str) -> float | None:
        if heading not in self.cells:
            return None
        try:
            return spellings.parse_number(self.cells[heading], self.decimal_mark)
        except ValueError as error:
            raise InputError(f"{self.place}: {heading}: {error}") from None


def lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [words.one_line(cell) for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: this is not CSV: {error}.") from None


def _folded(heading: str) -> str:
    return heading.casefold().replace("_", " ").strip(".*")


def may_head_names(heading: str) -> bool:
    """Tell whether a paper's table may have its models' names under this heading."""
    return _folded(heading) in _IN_PAPERS


def _name_columns(header: Sequence[str], names: Sequence[str]) -> list[int]:
    folded = list(map(_folded, header))
    places = [folded.index(name) for name in names if name in folded]
    return places if sum(map(bool, header)) > 1 else []


def _papers_name_column(typed: list[str], lines: _Lines, is_a_model: Callable[[str], bool]) -> int:
    """Return the likeliest column, unless it holds only links or kinds, such as CNN."""

    def values(place: int) -> set[str]:
        return {cell for _, cells in lines[:100] for cell in cells[place : place + 1] if cell}

    first = _name_columns(typed, _IN_PAPERS)[0]
    others = _name_columns(typed, _OR_ELSE.get(_folded(typed[first]), ()))
    finer = [place for place in others if len(values(place)) > len(values(first))]
    if not finer:
        return first
    return next((p for p in (first, *finer) if any(map(is_a_model, values(p)))), first)


def text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > MOST_CHARACTERS or text.count("\n") > MOST_LINES:
        raise InputError(
            f"{path} is past the limit of {MOST_LINES:,} lines or {MOST_CHARACTERS:,} characters. "
            "Keep only the rows that are needed."
        )
    return text


def _from_the_header_on(path: Path, names: Sequence[str]) -> tuple[str, _Lines]:
    """Return the delimiter that gives a header, and the lines from there.

    A title may come first.
    """
    text = text_of(path)
    for delimiter in ",;\t":
        rows = list(lines(path, text, delimiter))
        for index, (_, cells) in enumerate(rows):
            if _name_columns(cells, names):
                return delimiter, rows[index:]
    raise InputError(
        f"{path} has no header: a line must name the column `model` and at least one more, with "
        "commas, semicolons or tabs between them. Save it as 'CSV UTF-8'."
    )


def _decimal_mark(delimiter: str, lines: _Lines) -> str | None:
    without_units = (cell.rstrip("kKMGBT ") for _, cells in lines for cell in cells)
    texts = list(filter(spellings.is_number, without_units))
    proved = spellings.decimal_marks(texts)
    if not proved and delimiter == "," and not any("," in text for text in texts):
        return "."
    return proved.pop() if len(proved) == 1 else None


def _unmerged(typed: list[str], lines: _Lines, named: int) -> tuple[list[str], _Lines]:
    """Undo a paper's merged cells: a header of two lines, and one name for several rows."""
    if lines and any(lower := lines[0][1]) and not any(lower[named : named + 1]):
        lines, above, joined = lines[1:], "", []
        for upper, under in itertools.zip_longest(typed, lower, fillvalue=""):
            above = upper or above
            joined.append(f"{above} {under}".strip() if under else upper)
        typed = joined
    filled, name = [], ""
    for number, cells in lines:
        name = "".join(cells[named : named + 1]) or name
        filled.append((number, [name if i == named else cell for i, cell in enumerate(cells)]))
    numbered = [
        f"{heading} ({typed[:i].count(heading) + 1})"
        if heading in filter(None, typed[:i])
        else heading
        for i, heading in enumerate(typed)
    ]
    return numbered, filled


def read(
    path: Path,
    spelled: Callable[[str], str] = str,
    *,
    is_a_papers_model: Callable[[str], bool] | None = None,
) -> tuple[list[str], list[Line]]:
    """Return the headings beside the model's, as `spelled` gives them, and the lines that name a model.

    With `is_a_papers_model`, the file is a paper's table, whose headings and cells are looser.
    """
    names = _IN_PAPERS if is_a_papers_model else _NAME_COLUMNS
    delimiter, ((first, typed), *lines) = _from_the_header_on(path, names)
    whole, named = typed, _name_columns(typed, names)[0]
    if is_a_papers_model:
        named = _papers_name_column(typed, lines, is_a_papers_model)
        whole, lines = _unmerged(typed, lines, named)
    header = {i: spelled(heading) for i, heading in enumerate(whole) if heading and i != named}
    headings = list(header.values())
    if repeated := next((heading for heading in headings if headings.count(heading) > 1), None):
        raise InputError(f"{path}:{first}: two columns are called {repeated!r}.")
    mark, rows = _decimal_mark(delimiter, lines), []
    for line, cells in lines:
        is_remark = bool(cells) and cells[0].startswith("#")
        if cells == typed or is_remark or any(map(_SUMMARY.fullmatch, cells[: named + 1])):
            continue
        if any(cells[max(named, *header) + 1 :]):
            raise InputError(
                f"{path}:{line}: this row has more cells than the header. If a number or a name "
                f"holds a {delimiter!r}, put it in quotes."
            )
        filled = {
            header[i]: cell
            for i, cell in enumerate(cells)
            if i in header and cell.casefold() not in _BLANKS
        }
        # Our own CSV files put an apostrophe before what a spreadsheet would run.
        model = re.sub(r"^'(?=[=+@-])", "", "".join(cells[named : named + 1]))
        if filled and not model:
            raise InputError(f"{path}:{line}: this row names no model.")
        if filled:
            rows.append(Line(f"{path}:{line}", model, filled, mark))
    return headings, rows


def as_csv(header: Sequence[str], table: Iterable[Iterable[Any]]) -> str:
    """Return a CSV file's text. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: Any) -> Any:
        runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if runs else cell

    def line(cells: Iterable[Any]) -> str:
        text = io.StringIO()
        csv.writer(text).writerow(map(inert, cells))  # it quotes what its own line ending holds
        return text.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, (header, *table)))
