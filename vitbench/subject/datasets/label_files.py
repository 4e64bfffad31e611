"""A file of labels, as competitions publish them and spreadsheets save them."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.store import spreadsheets
from vitbench.subject.datasets.classes import wordnet_id
from vitbench.subject.datasets.folders import is_image, split_of
from vitbench.subject.datasets.listing import Listing, label_in

_OF_LABELS = re.compile(
    r"(true)?(labels?|class(es)?|categor(y|ies)|targets?|synsets?|wnids?|(ground)?truth|gt)(id|name|idx|index|no|number)?"
)
_OF_IMAGES = re.compile("image|img|file|name|path|id", re.IGNORECASE)
_ONE, _ZERO = ("1", "true"), ("0", "false", "")
#: Among numbers these are gaps. Among names they may be classes.
_MAY_BE_GAPS = ("-", "--", "?", "NA", "na")
# A label that is no number and is as rare as this, among numbers, is a slip.
_MOST_SLIPS, _FEWEST_TO_TELL = 2, 10
Line = tuple[int, list[str]]
#: By the number of its line, each row's label.
Labels = dict[int, str | None]


def _cell(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _heads_labels(heading: str) -> bool:
    """Tell by its last word whether a heading is that of the labels.

    `Unlabeled` is not, and nor are `label source` and `predicted class`.
    """
    parts = [part.casefold() for part in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", heading)]
    if any(part.startswith("pred") for part in parts):
        return heading == "PredictionString"
    return any(_OF_LABELS.fullmatch("".join(parts[-count:])) for count in (1, 2))


class _Images:
    """Finds an image by its path or any ending of it, with or without its extension."""

    def __init__(self, listing: Listing, root: Path) -> None:
        self._split = split_of(f"{root.name}/{listing.items[0].name}".rpartition("/")[0])
        self._places: dict[str, int | None] = {}
        for position, item in enumerate(listing.items):
            for ending in self._endings(words.one_line(item.name)):
                for key in {ending, ending.rpartition(".")[0]}:
                    self._places[key] = None if key in self._places else position
        self.named = functools.cache(self._named)

    @staticmethod
    def _endings(name: str) -> list[str]:
        parts = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]

    def _named(self, cell: str) -> int | None:
        if self._split and split_of(cell.replace("\\", "/").rpartition("/")[0]) not in (
            None,
            self._split,
        ):
            return None  # train/1.jpg is not val/1.jpg
        return next((self._places[key] for key in self._endings(cell) if key in self._places), None)


def _header(lines: Sequence[Line], image: int, images: _Images) -> list[str]:
    """Find the header.

    Above it there may be a title, and below it rows for images that are not here.
    """
    first = next(
        n for n, (_, cells) in enumerate(lines) if images.named(_cell(cells, image)) is not None
    )
    filled = [column for column, cell in enumerate(lines[first][1]) if cell and column]
    above = [cells for _, cells in lines[:first] if not is_image(_cell(cells, image))]
    whole = [cells for cells in above if all(_cell(cells, column) for column in filled)]
    whole = whole or [cells for cells in above if sum(map(bool, cells)) > 1]
    telling = [
        cells
        for cells in whole
        if _OF_IMAGES.search(_cell(cells, image)) or any(map(_heads_labels, cells))
    ]
    return telling[-1] if telling else next(iter(whole), [])


def _table(file: Path, text: str, images: _Images) -> tuple[list[Line], int] | None:
    """Return the lines by the separator that lets most name an image, and the column in which they do."""

    def merit(lines: list[Line], column: int) -> tuple[int, bool, bool]:
        """Rate a column.

        Where images are called 1.jpg, labels and row numbers seem to name them too.
        """
        cells = [_cell(cells, column) for _, cells in lines]
        heading = _cell(_header(lines, column, images), column)
        named = {*map(images.named, cells)} - {None}
        return len(named), any(map(is_image, cells)), bool(_OF_IMAGES.search(heading))

    readings = []
    for delimiter in filter(text.__contains__, ",;\t| "):
        lines = [line for line in spreadsheets.lines(file, text, delimiter) if len(line[1]) > 1]
        columns = {
            c
            for _, cells in lines
            for c, cell in enumerate(cells)
            if images.named(cell) is not None
        }
        readings += [(merit(lines, column), delimiter, column, lines) for column in sorted(columns)]
    if not readings:
        return None
    most, separator, first, lines = max(readings, key=lambda matches: matches[0])
    for rival in (
        c for matches, delimiter, c, _ in readings if (matches, delimiter) == (most, separator)
    ):
        pairs = (cells for _, cells in lines if len(cells) > max(first, rival))
        if any(images.named(cells[first]) != images.named(cells[rival]) for cells in pairs):
            raise InputError(f"{file}: which column names the images? Give it the heading `image`.")
    return lines, first


def _filled(header: Sequence[str], rows: Sequence[Line], image: int) -> list[int]:
    """Return the columns that could hold labels."""
    width = max(len(cells) for _, cells in rows)
    filled = [c for c in range(width) if c != image and any(_cell(r, c) for _, r in rows)]
    if header and not header[0] and len(filled) > 1:  # pandas' row numbers
        return [c for c in filled if c]
    return filled


def _label_column(
    file: Path, header: Sequence[str], rows: Sequence[Line], filled: list[int]
) -> int:
    headed = [c for c in filled if _heads_labels(_cell(header, c))]
    if not headed and (empty := [heading for heading in header if heading.casefold() == "label"]):
        raise InputError(f"{file}: its column `{empty[0]}` is empty.")
    ids = [c for c in filled if all(wordnet_id(_cell(r, c)) for _, r in rows)]
    exact = [c for c in headed if header[c].casefold() == "label"]
    if columns := next(
        (columns for columns in (filled, exact, headed, ids) if len(columns) == 1), None
    ):
        return columns[0]
    raise InputError(
        f"{file}: which column has the labels? Give it the heading `label`. With a column of 1 and 0 for each class, keep no other."
    )


def _one_hot(
    file: Path, header: Sequence[str], rows: Sequence[Line], filled: list[int]
) -> tuple[Labels, list[str]] | None:
    """Read a column of ones and zeros for each class, and return labels as places among those classes."""

    def sign(cells: Sequence[str], column: int) -> str:
        return (label_in(_cell(cells, column)) or "").casefold()

    if len(filled) < 2:
        return None
    slips = [(c, *row) for c in filled for row in rows if sign(row[1], c) not in (*_ONE, *_ZERO)]
    if len(slips) > min(_MOST_SLIPS, len(rows) / _FEWEST_TO_TELL):
        return None
    binary = [c for c in filled if all(c != slip[0] for slip in slips)]
    headed = [c for c in filled if _heads_labels(_cell(header, c))]
    if len(headed) == 1:  # a class called `target`, or else the labels beside some flags
        ones = {sum(sign(cells, column) in _ONE for column in binary) for _, cells in rows}
        if len(filled) == 2 or ones != {1} or header[headed[0]].casefold() == "label":
            return None
    if slips:
        column, number, cells = slips[0]
        raise InputError(
            f"{file}:{number}: {cells[column]!r} is neither 1 nor 0, as the others are."
        )
    columns = [c for c in binary if not re.fullmatch("unlabell?ed", _cell(header, c).casefold())]
    names = [_cell(header, column) or str(place) for place, column in enumerate(columns)]
    labels: Labels = {}
    for number, cells in rows:
        places = [place for place, column in enumerate(columns) if sign(cells, column) in _ONE]
        if len(places) > 1:
            raise InputError(
                f"{file}:{number}: this row has a 1 under both {names[places[0]]} and "
                f"{names[places[1]]}. Top-1 needs one class for an image, or a column headed `label`."
            )
        labels[number] = str(places[0]) if places else None
    return labels, names


def _tidied(file: Path, labels: Labels) -> Labels:
    """Refuse slips: a rare word among numbers, or a name that differs from another only in case."""
    counts = Counter(filter(None, labels.values()))
    wordy = [label for label in counts if not label.removeprefix("-").isdecimal()]
    gaps = {label for label in wordy if label in _MAY_BE_GAPS}
    if len(wordy) < len(counts) and {*wordy} <= {*gaps, "None", "none"}:
        gaps = {*wordy}
    elif gaps:
        rarest = min((count for label, count in counts.items() if label not in gaps), default=0)
        for number, label in labels.items():
            if label in gaps and 2 * counts[label] > rarest:
                raise InputError(
                    f"{file}:{number}: {label!r} may be a class, or a missing label. Give the class "
                    "another name, or leave the cell empty."
                )
    if gaps:
        return _tidied(file, {n: None if label in gaps else label for n, label in labels.items()})
    if (
        0
        < sum(counts[label] for label in wordy)
        <= min(_MOST_SLIPS, counts.total() / _FEWEST_TO_TELL)
    ):
        number, label = next(pair for pair in labels.items() if pair[1] in wordy)
        raise InputError(
            f"{file}:{number}: the label {label!r} is not a number, as the others are."
        )
    usual = {label.casefold(): label for label, _ in reversed(counts.most_common())}
    for number, label in labels.items():
        # Classes such as a and A are both common.
        if label and counts[label] * _FEWEST_TO_TELL <= counts[other := usual[label.casefold()]]:
            raise InputError(
                f"{file}:{number}: the label {label!r} is elsewhere spelled {other!r}."
            )
    return labels


def _in_natural_order(name: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name))]


def _by_line(listing: Listing, file: Path, text: str) -> Listing:
    """Read a label on each line, for the images in order of name."""
    lines = [(number, line.strip()) for number, line in enumerate(text.rstrip().splitlines(), 1)]
    if len(lines) != len(listing.items):
        lines = [line for line in lines if line[1]]
    if len(lines) == len(listing.items) + 1 and _heads_labels(lines[0][1]):
        del lines[0]
    if len(lines) != len(listing.items) or any(
        re.search(r"[,;\t]|\.(?!0+$)\w", t) for _, t in lines
    ):
        raise InputError(
            f"{file} names none of the {len(listing.items):,} images, such as {listing.items[0].name}, "
            "and is not one label for each. Each line needs an image's name and its label."
        )
    labels = list(_tidied(file, {number: label_in(cell) for number, cell in lines}).values())
    items = [item._replace(label=label) for item, label in zip(listing.items, labels, strict=True)]
    by_number = sorted(items, key=lambda item: _in_natural_order(item.name))
    for (number, _), item, other in zip(lines, items, by_number, strict=True):
        if item.label != other.label:
            raise InputError(
                f"{file}:{number}: this line may be for {item.name} or for {other.name}, as names are "
                "sorted by letter or by number. Put each image's name before its label."
            )
    from_one = all(label.isdecimal() and int(label) for label in filter(None, labels))
    return replace(listing, items=items, classes=(), counts_from_one=from_one)


def applied(listing: Listing, root: Path, file: Path) -> Listing:
    text, images = unicodedata.normalize("NFC", spreadsheets.text_of(file)), _Images(listing, root)
    if (table := _table(file, text, images)) is None:
        return _by_line(listing, file, text)
    lines, image = table
    places = {number: images.named(_cell(cells, image)) for number, cells in lines}
    rows, header = (
        [line for line in lines if places[line[0]] is not None],
        _header(lines, image, images),
    )
    filled = _filled(header, rows, image)
    by_line, classes = _one_hot(file, header, rows, filled) or ({}, [])
    if not classes:
        column = _label_column(file, header, rows, filled)
        by_line = _tidied(file, {number: label_in(_cell(cells, column)) for number, cells in rows})
    labels: dict[int | None, str | None] = {}
    for number, cells in rows:
        if labels.setdefault(places[number], by_line[number]) != by_line[number]:
            raise InputError(f"{file}:{number}: {cells[image]} has another label above.")
    items = [item._replace(label=labels.get(place)) for place, item in enumerate(listing.items)]
    notes = []
    if strays := [n for n, cells in lines if places[n] is None and n > rows[0][0] and any(cells)]:
        notes.append(
            f"{file.name} has {words.counted(len(strays), 'line')} with no image here, such as line {strays[0]}"
        )
    return replace(
        listing, items=items, classes=classes, numbers_are_places=bool(classes), notes=tuple(notes)
    )
