"""A history as tables, sentences and files."""

from collections.abc import Iterator
from pathlib import Path

from vitbench.gate import history_plot, summary
from vitbench.gate.history import Course, History, Shift
from vitbench.plots import drawing
from vitbench.render.tables import Cell, Table, markdown_text
from vitbench.render.terminal import printable
from vitbench.results.changes import Change
from vitbench.runs import files, rows
from vitbench.schema import words
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Record

_ID_LENGTH = 10
_MOST_SUBJECT_CHARACTERS = 60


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


def findings(history: History) -> list[tuple[str, list[str]]]:
    """For each step, oldest first: where it is, and a line for each metric that moved."""
    steps: list[tuple[Shift, str]] = [(s, c.name) for c in history.courses for s in c.steps]
    return [
        (
            f"{_where(history, step.first, step.last)}: {name}",
            [_said(c).strip() for c in step.changes],
        )
        for step, name in sorted(steps, key=lambda each: each[0].last)
    ]


def _remarks_on(course: Course, history: History) -> Iterator[str]:
    if course.records[0].status != "ok":
        yield f"It does not run at the first commit. {course.records[0].reason}"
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
    yield from dict.fromkeys(f"{text}." for record in course.records for text in record.warnings())


def remarks(history: History) -> list[str]:
    own = [f"{c.name}: {text}" for c in history.courses for text in _remarks_on(c, history)]
    return [*own, *history.notices]


def headline(history: History) -> str:
    count = len({(step.first, step.last) for course in history.courses for step in course.steps})
    timed = any(course.spans for course in history.courses)
    found = {0: "No step", 1: "1 step"}.get(count, f"{count} steps")
    total = len(history.commits) - 1
    return f"{found} in {words.counted(total, 'commit')}.{'' if timed else ' Nothing was timed.'}"


def _figure(record: Record, metric: str) -> Cell:
    found = record.figures.get(metric) if record.status == "ok" else None
    if found is None:
        return Cell()
    decimals = int(METRICS[metric].kind == "scored")
    return Cell(f"{found.value:,.{decimals}f}{'†' if record.doubts(metric) else ''}", found.value)


def table(history: History, course: Course) -> Table:
    """Time is known only between the commits that were paired, so each span's last has the figure."""
    shown = history_plot.exact_metrics(course)
    spans = {span.last: span for span in course.spans}
    body = []
    for place, (commit, record) in enumerate(zip(history.commits, course.records, strict=True)):
        time = ""
        if span := spans.get(place):
            over = f" over {place - span.first} commits" if place - span.first > 1 else ""
            time = f"{span.main.metric} {summary.difference(span.main)}{over}"
        named = Cell(commit.id[:_ID_LENGTH]), Cell(commit.subject[:_MOST_SUBJECT_CHARACTERS])
        status = Cell("" if record.status == "ok" else record.status)
        body.append([*named, *(_figure(record, metric) for metric in shown), Cell(time), status])
    titles = [METRICS[m].title + (" (bytes)" if m.endswith("memory") else "") for m in shown]
    return Table(["Commit", "Subject", *titles, "Time", "Status"], body)


def _markdown(history: History, plots: list[str]) -> str:
    def text(line: str) -> str:
        return markdown_text(printable(line))

    found = []
    for where, lines in findings(history):
        found += [f"- **{text(where)}**", *(f"  - {text(line)}" for line in lines)]
    parts = [f"# {headline(history)}", "\n".join(found), *map(text, remarks(history))]
    for course, plot in zip(history.courses, plots, strict=True):
        parts += [f"## {text(course.name)}", f"![Figures by commit]({plot}.png)"]
        parts.append(table(history, course).markdown())
    return "\n\n".join(filter(None, parts))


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
                record.status,
                record.reason,
                record.batch_size,
            ),
            *(_figure(record, metric).value for metric in shown),
            "; ".join(record.warnings()),
        ]
        for course in history.courses
        for commit, record in zip(history.commits, course.records, strict=True)
    )
    return rows.as_csv(header, body)


def write(history: History, folder: Path) -> Path:
    """Gives the page."""
    plots = [f"history-{n + 1}" if n else "history" for n in range(len(history.courses))]
    files.write(folder / "history.csv", _csv(history))
    page = folder / "history.md"
    files.write(page, _markdown(history, plots))
    for course, name in zip(history.courses, plots, strict=True):
        drawing.save(history_plot.chart(history, course, name), folder)
    return page
