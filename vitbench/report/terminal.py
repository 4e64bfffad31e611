"""Results go to standard output; progress and warnings go to standard error."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box, progress
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from vitbench.report.tables import Table

_COLOURS = {
    **dict.fromkeys(("holds", "unchanged", "improved"), "green"),
    **dict.fromkeys(("refuted", "regressed", "error"), "red"),
    "inconclusive": "yellow",
}
_PIPED_WIDTH = 180


def printable(text: str) -> str:
    """Without control sequences."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style or _COLOURS.get(text, ""))


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False)


def say(text: str = "", style: str = "") -> None:
    _console().print(_text(text, style), soft_wrap=True)


def warn(text: str) -> None:
    Console(stderr=True, highlight=False).print(_text(text), soft_wrap=True)


def show(table: Table, title: str | None = None) -> None:
    """Columns in which every cell is empty are left out."""
    if not table.body:
        return
    if title:
        say(title, "bold")
    filled = [i for i in range(len(table.header)) if any(row[i].text for row in table.body)]
    grid, numeric = (
        rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False),
        table.numeric,
    )
    for i in filled:
        grid.add_column(
            _text(table.header[i]), justify="right" if numeric[i] else "left", overflow="fold"
        )
    for row in table.body:
        grid.add_row(*(_text(row[i].text) for i in filled))
    _console().print(grid)
    for note in table.notes:
        say(note, "dim")
    say()


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, str], None]]:
    """Gives a function of (done, total, what just ended). A log gets a line for each."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda done, total, latest: warn(f"[{done}/{total}] {latest}".strip())
        return
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    # It is drawn only between cases: a refreshing thread would compete with the timing.
    with progress.Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task = bar.add_task("")
        yield lambda done, total, latest: bar.update(
            task, completed=done, total=total, description=printable(latest)[:60], refresh=True
        )
