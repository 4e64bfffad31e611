"""Results go to standard output; progress and warnings go to standard error."""

from __future__ import annotations

import html
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from rich import progress
from rich.console import Console
from rich.text import Text

from vitbench.host import systems
from vitbench.report.tables import Table, text_tables
from vitbench.schema import words
from vitbench.schema.words import printable

_QUIET_SECONDS = 15
_COLOURS = {
    "holds|unchanged|improved": "green",
    "refuted|(probably )?regressed|error": "red",
    "inconclusive": "yellow",
}


def _width() -> int:
    return shutil.get_terminal_size().columns


def _print(text: str, style: str = "", stderr: bool = False) -> None:
    """Print text, wrapped for a terminal.

    In a log a sentence stays on one line, where a search can find it.
    """
    lines = printable(text).split("\n")
    if (sys.stderr if stderr else sys.stdout).isatty() or "COLUMNS" in os.environ:
        lines = [part for line in lines for part in text_tables.wrapped(line, _width(), "  ")]
    Console(stderr=stderr, force_jupyter=False).print(Text("\n".join(lines), style), soft_wrap=True)


def say(text: str = "", style: str = "") -> None:
    _print(text, style)


def warn(text: str) -> None:
    _print(text, stderr=True)


def has_room_for(table: Table) -> bool:
    return text_tables.as_grid(table, _width()) is not None


def show(table: Table, title: str | None = None) -> None:
    if not table.body:
        return
    if title:
        say(title, "bold")
    text = Text("\n".join(text_tables.lines(table, _width())))
    for pattern, colour in _COLOURS.items():
        text.highlight_regex(rf"(?m)(?<=  )({pattern})(?=  |$)", colour)
    Console().print(text, soft_wrap=True)
    for note in table.notes:
        say(note, "dim")
    say()


def _command(arguments: Sequence[object]) -> str:
    """Return a command that is ready to paste, on several lines where the shell has a way to go on."""
    lines, goes_on = ["  vitbench"], systems.this.line_continuation
    for word in (systems.this.quote(printable(str(argument))) for argument in arguments):
        if goes_on and len(lines[-1]) + len(word) + 3 > _width():
            lines[-1] += f" {goes_on}"
            lines.append("   ")
        lines[-1] += f" {word}"
    return "\n".join(lines)


def next_steps(commands: Mapping[str, Sequence[object]]) -> None:
    """Print each purpose, with the arguments of the command that serves it."""
    for purpose, arguments in commands.items():
        say(f"{purpose}:")
        print(_command(arguments))


def _time_left(seconds: float | None) -> str:
    if seconds is None or seconds < 1:
        return ""
    if seconds < 55:
        return f"about {max(5 * round(seconds / 5), 5)} s left"
    if seconds < 5400:
        return f"about {round(seconds / 60)} min left"
    return f"about {seconds / 3600:.1f} h left"


class Bar:
    """A bar on a terminal, and a line for each step in a log."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        # It is drawn only between cases: a refreshing thread would compete with the timing.
        self.display = progress.Progress(
            progress.BarColumn(10),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            auto_refresh=False,
        )
        self._steps, self._part = (self.display.add_task("", visible=v) for v in (True, False))
        self._first: tuple[float, int] | None = None
        self._logged = time.monotonic()
        self._output: Any = None

    def __call__(self, done: int, total: int, latest: str, left: float | None = None, /) -> None:
        """Show a step.

        `left` is in seconds. By default the steps to come are taken to be like those so far.
        """
        began, done_then = self._first = self._first or (time.monotonic(), done)
        if left is None and done > done_then:
            left = (time.monotonic() - began) / (done - done_then) * (total - done)
        remaining = _time_left(left)
        if self._console.is_jupyter:
            self._in_a_notebook(done, total, ": ".join(filter(None, [remaining, latest])))
        elif self._console.is_terminal:
            self.display.update(self._part, visible=False)
            self._draw(self._steps, done, total, ": ".join(filter(None, [remaining, latest])))
        else:
            self._log(f"[{done}/{total}] {latest}".strip() + (remaining and f" ({remaining})"))

    def within(self, what: str, done: int, total: int) -> None:
        """Show a second bar, for the images of one step."""
        if self._console.is_jupyter:
            self._in_a_notebook(done, total, what)
        elif self._console.is_terminal:
            self._draw(self._part, done, total, what)
        elif time.monotonic() - self._logged > _QUIET_SECONDS:
            self._log(f"  {what}, {done:,} of {total:,}")

    def _in_a_notebook(self, done: int, total: int, text: str) -> None:
        """Show progress in one output, which is written over.

        rich's own bar would need ipywidgets.
        """
        from IPython.display import DisplayHandle

        line = f"{done}/{total} {words.one_line(text)}"
        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(line)}'
        shown = {"text/plain": line, "text/html": bar}
        if self._output is None:
            self._output = DisplayHandle()
            self._output.display(shown, raw=True)
        else:
            self._output.update(shown, raw=True)

    def _log(self, line: str) -> None:
        self._logged = time.monotonic()
        warn(line)

    def _draw(self, task: progress.TaskID, done: int, total: int, text: str) -> None:
        fitting = text_tables.wrapped(words.one_line(text), max(self._console.width - 24, 20))[0]
        self.display.update(
            task, completed=done, total=total, description=fitting, visible=True, refresh=True
        )


@contextmanager
def progress_bar() -> Iterator[Bar]:
    bar = Bar()
    console = bar.display.console
    with bar.display if console.is_terminal and not console.is_jupyter else nullcontext():
        yield bar
