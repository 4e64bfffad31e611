"""Footnotes: the doubts and remarks about the figures that are shown."""

from collections.abc import Iterable

from vitbench.schema import words
from vitbench.schema.record import Record

_MOST_NOTES = 8


def _attributed(texts: Iterable[tuple[Record, str]]) -> list[str]:
    """Each text once, after the models that it is about."""
    about: dict[str, dict[str, None]] = {}
    for entry, text in texts:
        about.setdefault(text.rstrip("."), {})[entry.name] = None
    lines = []
    for text, models in list(about.items())[:_MOST_NOTES]:
        lines.append(f"{words.listed(models, most=5)}: {text}.")
    if len(about) > _MOST_NOTES:
        lines.append(f"results.csv has {len(about) - _MOST_NOTES} more.")
    return lines


def mark_notes(entries: Iterable[Record], *figures: str) -> list[str]:
    """The footnotes for the daggers on these figures."""
    doubts = ((entry, text) for entry in entries for text in entry.marked(*figures))
    return [f"† {line}" for line in _attributed(doubts)]


def plain_notes(entries: Iterable[Record]) -> list[str]:
    return _attributed((entry, text) for entry in entries for text in entry.every_note)
