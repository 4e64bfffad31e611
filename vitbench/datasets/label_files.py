"""A file of labels, as competitions publish them and spreadsheets save them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vitbench.datasets.classes import wordnet_id
from vitbench.datasets.folders import is_image, split_of
from vitbench.datasets.listing import Listing
from vitbench.runs import spreadsheets
from vitbench.schema import words
from vitbench.schema.errors import InputError

_HEADING = re.compile("label|class|categor|target|synset|wnid|predictionstring", re.IGNORECASE)
_OF_IMAGES = re.compile("image|img|file|name|path|id", re.IGNORECASE)
Line = tuple[int, list[str]]


class _Images:
    """Finds an image by its path or any ending of it, with or without its extension."""

    def __init__(self, found: Listing, root: Path) -> None:
        self._split = split_of(f"{root.name}/{found.items[0].name}".rpartition("/")[0])
        self._places: dict[str, int | None] = {}
        for position, item in enumerate(found.items):
            for ending in self._endings(words.one_line(item.name)):
                for key in {ending, ending.rpartition(".")[0]}:
                    self._places[key] = None if key in self._places else position

    @staticmethod
    def _endings(name: str) -> list[str]:
        parts = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]

    def named(self, cell: str) -> int | None:
        if self._split and split_of(cell.replace("\\", "/").rpartition("/")[0]) not in (
            None,
            self._split,
        ):
            return None  # train/1.jpg is not val/1.jpg
        return next((self._places[key] for key in self._endings(cell) if key in self._places), None)


def _table(file: Path, text: str, images: _Images) -> tuple[list[Line], int] | None:
    """With the separator that lets most lines name an image; and the column in which they do."""

    def merit(lines: list[Line], column: int) -> tuple[int, bool, bool]:
        """Where images are called 1.jpg, labels and row numbers seem to name them too."""
        cells = ["".join(cells[column : column + 1]) for _, cells in lines]
        heading = next((cell for cell in cells if images.named(cell) is None), "")
        named = {*map(images.named, cells)} - {None}
        return len(named), any(map(is_image, cells)), bool(_OF_IMAGES.search(heading))

    readings = []
    for delimiter in ",;\t| ":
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
    most, separator, first, lines = max(readings, key=lambda reading: reading[0])
    for rival in (
        c for found, delimiter, c, _ in readings if (found, delimiter) == (most, separator)
    ):
        pairs = (cells for _, cells in lines if len(cells) > max(first, rival))
        if any(images.named(cells[first]) != images.named(cells[rival]) for cells in pairs):
            raise InputError(f"{file}: which column names the images? Give it the heading `image`.")
    return lines, first


def _label_column(file: Path, header: Sequence[str], rows: Sequence[Line], image: int) -> int:
    width = max(len(cells) for _, cells in rows)
    filled = [c for c in range(width) if c != image and any("".join(r[c : c + 1]) for _, r in rows)]
    if header and not header[0] and len(filled) > 1:  # pandas' row numbers
        filled = [c for c in filled if c]
    headed = [c for c in filled if _HEADING.search("".join(header[c : c + 1]))]
    ids = [c for c in filled if all(wordnet_id("".join(r[c : c + 1])) for _, r in rows)]
    exact = [c for c in headed if header[c].casefold() == "label"]
    if found := next((each for each in (filled, exact, headed, ids) if len(each) == 1), None):
        return found[0]
    raise InputError(f"{file}: which column has the labels? Give it the heading `label`.")


def _label(cell: str) -> str:
    """LOC_val_solution.csv has boxes after the id, and pandas writes 3 as 3.0 beside a gap."""
    if re.fullmatch(r"n\d{8}( [n\d ]+)", cell):
        return cell[:9]
    return re.sub(r"^(-?\d+)\.0+$", r"\1", cell)


def _by_line(found: Listing, file: Path, text: str) -> Listing:
    """A label on each line, for the images in order of name."""
    labels = [line.strip() for line in text.splitlines() if line.strip()]
    if len(labels) != len(found.items) or any(re.search(r"[,;\t]|\.\w", each) for each in labels):
        raise InputError(
            f"{file} names none of the {len(found.items):,} images, such as {found.items[0].name}, "
            "and is not one label for each. Each line needs an image's name and its label."
        )
    items = [item._replace(label=label) for item, label in zip(found.items, labels, strict=True)]
    from_one = all(label.isdecimal() and int(label) for label in labels)
    return replace(found, items=items, classes=(), counts_from_one=from_one)


def applied(found: Listing, root: Path, file: Path) -> Listing:
    text, images = unicodedata.normalize("NFC", spreadsheets.text_of(file)), _Images(found, root)
    if (table := _table(file, text, images)) is None:
        return _by_line(found, file, text)
    lines, image = table
    places = {number: images.named("".join(cells[image : image + 1])) for number, cells in lines}
    rows = [line for line in lines if places[line[0]] is not None]
    above = (cells for number, cells in lines if number < rows[0][0])
    header = next((cells for cells in above if len(cells) >= len(rows[0][1])), [])
    column, labels = _label_column(file, header, rows, image), dict[int | None, str]()
    for number, cells in rows:
        label = _label("".join(cells[column : column + 1]))
        if labels.setdefault(places[number], label) != label:
            raise InputError(f"{file}:{number}: {cells[image]} has another label above.")
    items = [item._replace(label=labels.get(place)) for place, item in enumerate(found.items)]
    notes = []
    if strays := [n for n, cells in lines if places[n] is None and n > rows[0][0] and any(cells)]:
        notes.append(
            f"{file.name} has {words.counted(len(strays), 'line')} with no image here, such as line {strays[0]}"
        )
    return replace(found, items=items, classes=(), notes=tuple(notes))
