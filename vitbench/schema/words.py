"""Small pieces of English."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_FEW = 4


def printable(text: str) -> str:
    """Return text that a terminal, UTF-8 and XML can all hold. Line breaks stay."""
    escaped = text.encode(errors="backslashreplace").decode()  # such as a Latin-1 file name
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]", " ", escaped)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: Iterable[str], most: int | None = None) -> str:
    """List each name once, as in "a, b and c". Past `most`, it says how many more there are."""
    unique = list(dict.fromkeys(names))
    if most and len(unique) > most + 1:
        unique[most:] = [f"{len(unique) - most:,} more"]
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def sentence(text: str) -> str:
    return text.rstrip(". ") + "."


def first_few(things: Sequence[object], between: str = "; ") -> str:
    """List the first few of things that may hold commas themselves."""
    named = [str(thing) for thing in things[:_FEW]]
    if len(things) > _FEW:
        named.append(f"and {len(things) - _FEW} more")
    return between.join(named)


def in_every_text(value: Any, change: Callable[[str], str]) -> Any:
    """Return plain data with `change` applied to every text in it."""
    if isinstance(value, dict):
        return {
            in_every_text(key, change): in_every_text(item, change) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        items = [in_every_text(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if isinstance(value, str) else value
