"""A history as tables, sentences and files."""

from collections.abc import Iterator
from pathlib import Path

from vitbench.check import history_plot, summary
from vitbench.check.history import CaseHistory, History, HistoryStep, edits
from vitbench.report import page
from vitbench.report.page import Page, Section
from vitbench.report.tables import Cell, Table
from vitbench.results import units
from vitbench.results.changes import Change
from vitbench.results.row import Row
from vitbench.schema import words
from vitbench.schema.metrics import METRICS
from vitbench.store import files, folders, spreadsheets

_ID_LENGTH = 10
_MOST_SUBJECT_CHARACTERS, _MOST_IN_THE_OPENING = 60, 8


def _commit(history: History, place: int) -> str:
    id, subject = history.commits[place]
    return f"{id[:_ID_LENGTH]} ({subject[:_MOST_SUBJECT_CHARACTERS]})"


def _where(history: History, first: int, last: int) -> str:
    if last - first == 1:
        return _commit(history, last)
    return (
        f"The {last - first} commits from {_commit(history, first + 1)} to {_commit(history, last)}"
    )


def _said(change: Change) -> str:
    if change.metric == "case":
        return change.detail
    return f"{summary.title(change.metric)} {summary.difference(change)}, {change.verdict}. {change.explanation}"


def _lines(step: HistoryStep, course: CaseHistory) -> list[str]:
    edit = edits(course.rows).get(step.last)
    return [*([f"The model: {edit}."] if edit else []), *(_said(c).strip() for c in step.changes)]


def _in_order(history: History) -> list[tuple[HistoryStep, CaseHistory]]:
    steps = [(step, course) for course in history.courses for step in course.steps]
    return sorted(steps, key=lambda step: step[0].last)


def findings(history: History) -> list[tuple[str, list[str]]]:
    """Return each step's place, and a line for each metric that moved. The oldest comes first."""
    return [
        (f"{_where(history, step.first, step.last)}: {course.name}", _lines(step, course))
        for step, course in _in_order(history)
    ]


def _warnings(course: CaseHistory, history: History) -> Iterator[str]:
    commits: dict[str, list[str]] = {}
    for commit, row in zip(history.commits, course.rows, strict=True):
        for text in row.warnings():
            commits.setdefault(text, []).append(commit.id[:_ID_LENGTH])
    for text, ids in commits.items():
        yield (
            f"{text}."
            if len(ids) >= len(history.commits)
            else f"At {words.listed(ids, 3)}, {text}."
        )


def _remarks_on(course: CaseHistory, history: History) -> Iterator[str]:
    if course.rows[0].status != "ok":
        yield f"It does not run at the first commit. {course.rows[0].reason}"
    for span in course.spans:
        if span.main.doubt:
            yield f"{_where(history, span.first, span.last)}: in its timing, {span.main.doubt}."
        elif span.main.verdict == "inconclusive":
            yield (
                f"{_where(history, span.first, span.last)}: the timing could not tell. Run this "
                "again on a quieter machine, or raise check.seconds."
            )
    if course.overall:
        main = course.overall.main
        yield f"From first to last, {main.metric} {summary.difference(main)}: {main.verdict}."
    for place, edit in edits(course.rows).items():
        if all(step.last != place for step in course.steps):
            yield f"At {_commit(history, place)}, {edit}. No figure moved past its tolerance."
    yield from _warnings(course, history)


def remarks(history: History) -> list[str]:
    per_case = [f"{c.name}: {text}" for c in history.courses for text in _remarks_on(c, history)]
    return [*per_case, *history.notices]


def headline(history: History) -> str:
    count = len({(step.first, step.last) for course in history.courses for step in course.steps})
    timed = any(course.spans for course in history.courses)
    step_count = {0: "No step", 1: "1 step"}.get(count, f"{count} steps")
    total = len(history.commits) - 1
    return (
        f"{step_count} in {words.counted(total, 'commit')}.{'' if timed else ' Nothing was timed.'}"
    )


def _value(row: Row, metric: str) -> float | None:
    figure = row.figures.get(metric) if row.status == "ok" else None
    return figure.value if figure else None


def _figures(course: CaseHistory, metric: str) -> list[Cell]:
    """Return a metric's cells in the plot's unit, with enough decimals to show every change."""
    divisor, _ = history_plot.unit_of(course, metric)
    values = [_value(row, metric) for row in course.rows]
    distinct = {value / divisor for value in values if value is not None}
    least = 2 if divisor > 1 else 0
    decimals = units.telling_decimals(distinct, distinct, range(least, 16))
    return [
        Cell()
        if value is None
        else Cell(f"{value / divisor:,.{decimals}f}{r.dagger(metric)}", value)
        for value, r in zip(values, course.rows, strict=True)
    ]


def table(history: History, course: CaseHistory) -> Table:
    """Return a case's table.

    Only paired commits have a time, which stands in the last row of each span.
    """
    shown = history_plot.exact_metrics(course)
    spans = {span.last: span for span in course.spans}
    body, figures = [], [_figures(course, metric) for metric in shown]
    for place, (commit, row) in enumerate(zip(history.commits, course.rows, strict=True)):
        time = ""
        if span := spans.get(place):
            over = f" over {place - span.first} commits" if place - span.first > 1 else ""
            time = f"{span.main.metric} {summary.difference(span.main)}{over}"
        named = Cell(commit.id[:_ID_LENGTH]), Cell(commit.subject[:_MOST_SUBJECT_CHARACTERS])
        status = Cell("" if row.status == "ok" else row.status)
        body.append([*named, *(column[place] for column in figures), Cell(time), status])
    titles = [history_plot.unit_of(course, metric)[1] for metric in shown]
    return Table(["Commit", "Subject", *titles, "Time", "Status"], body)


def _in_brief(history: History, step: HistoryStep, course: CaseHistory) -> Cell:
    moved = (
        "it stops running"
        if c.metric == "case"
        else f"{summary.title(c.metric)} {summary.difference(c)}"
        for c in step.changes
    )
    where = _where(history, step.first, step.last)
    return Cell(f"{where}: {words.listed(text.strip() for text in moved)}, in {course.name}.")


def _page(history: History) -> Page:
    steps = _in_order(history)
    answer = [_in_brief(history, *step) for step in steps[:_MOST_IN_THE_OPENING]]
    if rest := len(steps) - len(answer):
        answer.append(Cell(f"There are {rest} more."))
    body = [
        [Cell("" if index else where), Cell(line)]
        for where, lines in findings(history)
        for index, line in enumerate(lines)
    ]
    sections = [Section("Steps", table=Table(["Where", "What moved, and why"], body))]
    for number, course in enumerate(history.courses, 1):
        chart = history_plot.chart(
            history, course, f"history-{number}" if number > 1 else "history"
        )
        course_table = table(history, course).without_empty_columns()
        sections.append(
            Section(course.name, f"case-{number}", charts=[chart], table=course_table, figures=True)
        )
    return Page(headline(history), answer, sections, notices=remarks(history))


def _csv(history: History) -> str:
    shown = ["params", "macs", "memory", "predicted_memory"]
    header = ["case", "commit", "subject", "status", "reason", "batch_size"]
    header += [*(METRICS[metric].column for metric in shown), "warnings"]
    body = (
        [
            *(
                course.name,
                commit.id,
                commit.subject,
                row.status,
                row.reason,
                row.batch_size,
            ),
            *(_value(row, metric) for metric in shown),
            "; ".join(row.warnings()),
        ]
        for course in history.courses
        for commit, row in zip(history.commits, course.rows, strict=True)
    )
    return spreadsheets.as_csv(header, body)


def write(history: History, folder: Path) -> Path:
    """Write the history's files, and return the path of its page."""
    with folders.replacing(folder, "history") as draft:
        files.write(draft / "history.csv", _csv(history))
        page.write(_page(history), draft / "history", draft)
    return folder / "history.html"
