"""Footnotes: the doubts and remarks about the figures that are shown."""

from collections.abc import Iterable, Sequence

from vitbench.results import conditions
from vitbench.results.row import Row, grouped
from vitbench.schema import words

_MOST_NOTES = 8


def _attributed(texts: Iterable[tuple[Row, str]]) -> list[str]:
    """Return each text once, after the models that it is about."""
    about: dict[str, dict[str, None]] = {}
    for row, text in texts:
        about.setdefault(text.rstrip("."), {})[row.name] = None
    lines = []
    for text, models in list(about.items())[:_MOST_NOTES]:
        lines.append(f"{words.listed(models, most=5)}: {text}.")
    if len(about) > _MOST_NOTES:
        lines.append(f"results.csv has {len(about) - _MOST_NOTES} more.")
    return lines


def mark_notes(rows: Iterable[Row], *figures: str) -> list[str]:
    """Return the footnotes for the daggers on these figures."""
    doubts = ((row, text) for row in rows for text in row.marked(*figures))
    return [f"† {line}" for line in _attributed(doubts)]


def plain_notes(rows: Iterable[Row]) -> list[str]:
    return _attributed((row, text) for row in rows for text in row.every_note)


def named_cases(rows: Iterable[Row], most: int = 5) -> str:
    """Name some cases, for a sentence. Models that are there at the same sizes are named together."""
    models: dict[str, list[str]] = {}
    for title, same_title in grouped(rows, lambda row: row.title).items():
        models.setdefault(words.listed((row.ran.size_text for row in same_title), most), []).append(
            title
        )
    parts = [f"{words.listed(titles, most)} at {sizes}" for sizes, titles in models.items()]
    if len(parts) > most:
        rest = sum(map(len, list(models.values())[most:]))
        parts[most:] = [words.counted(rest, "more model")]
    return "; ".join(parts)


def method_notes(rows: Sequence[Row], *figures: str) -> list[str]:
    """Return a sentence for each of these figures that the rows took in unlike ways."""
    return [caveat.text for figure in figures for caveat in conditions.mixed_methods(rows, figure)]
