"""Choosing cases by their model, group, size, settings or figures: `--where`."""

import fnmatch
import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from vitbench.results import arguments, columns
from vitbench.results.row import Row
from vitbench.results.variants import with_variants
from vitbench.schema import names, spellings, words
from vitbench.schema.axes import AXES
from vitbench.schema.errors import InputError, did_you_mean

_SIZES = ("size", "resolution", "img_size", "image_size")
_WORDS: dict[str, Callable[[Row], str]] = {
    "model": lambda row: row.name,
    "group": lambda row: row.group or "",
    "estimate_for": lambda row: row.case.estimate_for.gpu if row.case.estimate_for else "",
}
_BOUNDS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def setting(word: str) -> str | None:
    """Return `size`, or the axis that a word names."""
    word = re.sub("[- ]", "_", word.strip().casefold())
    if word in _SIZES:
        return "size"
    word = {"batch": "batch_size"}.get(word, word)
    return word if word in AXES else None


def of_model(rows: Sequence[Row], model: str) -> list[Row]:
    """Return the rows of one model, by its label or else its name. Raise InputError if there is no such one."""
    meant = [row for row in rows if model in (row.case.label, row.name)]
    meant = meant or [row for row in rows if model.casefold() in names_of(row)]
    labels = list(dict.fromkeys(row.name for row in meant))
    if not labels:
        hint = did_you_mean(model, {row.case.label for row in rows})
        raise InputError(f"This run has no model {model!r}.{hint}")
    if len(labels) > 1:
        raise InputError(f"{model} could be {' or '.join(labels)}. Use the label.")
    return meant


def names_of(row: Row) -> set[str]:
    model = row.case.model
    return {name.casefold() for name in (row.name, model, names.split(model)[1])}


@functools.cache
def _parsed(key: str, text: str) -> Any:
    if key == "size":
        return spellings.parse_size(text)
    try:
        return TypeAdapter(AXES[key].typed).validate_python(text)
    except ValidationError as error:
        message = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(f"{key}: {words.sentence(message)}") from None


def has(row: Row, key: str, text: str) -> bool:
    """Tell whether a row has this value. Raise ValueError if `text` is no value of that key."""
    if key in _WORDS:
        words = names_of(row) if key == "model" else {_WORDS[key](row).casefold()}
        return text.casefold() in words or bool(fnmatch.filter(words, text.casefold()))
    if key not in ("size", *AXES):
        return str(arguments.cell(row, key)).casefold() == text.casefold()
    if key == "size" and row.case.kind == "attention":
        return row.ran.height == _parsed(key, text)[0]
    return getattr(row.ran, key) == _parsed(key, text)


def _test(condition: str, rows: Sequence[Row]) -> Callable[[Row], bool]:
    if not (match := re.fullmatch(r"\s*(.+?)\s*(!=|<=|>=|==?|<|>)\s*(.+?)\s*", condition)):
        raise ValueError("write it as size=224, model=swin*,deit*, group!=Ours or macs<5.")
    word, sign, text = match.groups()
    if sign in _BOUNDS:
        column, bound = columns.named(word, rows), spellings.parse_number(text, ".")
        tabled = columns.in_a_fit_unit(column, rows)
        if tabled is not column and bound >= 1:  # it would keep all or none
            raise ValueError(
                f"a bound is on {column.heading}, and every case here is under 1. "
                f"For {bound:g} in {tabled.heading}, write {bound * tabled.scale / column.scale:g}."
            )
        return lambda row: (
            (value := column.shown(row)) is not None
            and column.decides(row)
            and _BOUNDS[sign](value, bound)
        )
    key = word.casefold() if word.casefold() in _WORDS else setting(word)
    swept = arguments.by_column(rows)
    key = key or swept.get(word) or (word if word in swept.values() else None)
    if key is None:
        keys = [*_WORDS, "size", *AXES, *swept]
        hint = did_you_mean(word, keys) or f" The keys are {', '.join(keys)}."
        raise ValueError(f"there is no key {word!r}.{hint}")
    is_a_label = key == "model" and any(has(row, key, text) for row in rows)
    wanted = [text] if is_a_label else [part.strip() for part in text.split(",")]
    for value in wanted:
        if not any(has(row, key, value) for row in rows):
            raise ValueError(f"no case has {key} {value}. There is {_present(rows, key)}.")
    return lambda row: any(has(row, key, value) for value in wanted) != (sign == "!=")


def _present(rows: Sequence[Row], key: str) -> str:
    def value(row: Row) -> object:
        if key in _WORDS:
            return _WORDS[key](row) or "none"
        if key not in ("size", *AXES):
            return arguments.cell(row, key)
        return row.ran.size_text if key == "size" else getattr(row.ran, key)

    return words.listed((str(value(row)) for row in rows), 8)


def where(rows: Sequence[Row], conditions: Sequence[str]) -> list[Row]:
    """Return the cases that meet every condition."""
    if not rows:
        raise InputError("There is no case of a model here.")
    chosen = list(rows)
    for condition in conditions:
        try:
            chosen = list(filter(_test(condition, rows), chosen))
        except ValueError as error:
            raise InputError(f"{condition}: {error}") from None
    if not chosen:
        raise InputError(f"No case has {' and '.join(conditions)}.")
    return with_variants(chosen)
