"""The commands that measure nothing: `report`, `compare`, `list` and `schema`."""

from __future__ import annotations

import enum
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from vitbench.cli import options
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.report.pages import Report
    from vitbench.results.row import Row
    from vitbench.store import Run

_MOST_REASONS, _MOST_CHANGES, _MOST_CLAIMS_IN_FULL = 6, 30, 4
Where = Annotated[
    options.Words,
    Option(
        metavar="TEST",
        help="Keep the cases that pass, such as model=swin*, precision=fp32 or macs<5. May be repeated.",
    ),
]
ScoresFile = Annotated[
    Path | None, Option("--scores", metavar="FILE", help="A CSV file of your own scores.")
]


class TableFormat(enum.StrEnum):
    latex = "latex"
    markdown = "markdown"
    csv = "csv"
    timm = "timm"


_BY_SUFFIX = {".tex": TableFormat.latex, ".csv": TableFormat.csv}


def open_run(folder: Path) -> Run:
    from vitbench import store
    from vitbench.report import terminal

    run = store.read(folder)
    for notice in run.notices():
        terminal.warn(f"{folder}: {notice}")
    return run


RelativeTo = Annotated[str | None, Option(metavar="LABEL", help="Take drops from this model.")]


def conditions(where: options.Words, resolution: options.Words) -> list[str]:
    """Return the conditions that the flags state. `-r 224` is `--where size=224`."""
    sizes = ",".join("{}x{}".format(*options.size(text)) for text in options.split(resolution))
    return [*(where or ()), *([f"size={sizes}"] if sizes else [])]


def scored_rows(
    runs: list[Path], scores_file: Path | None, relative_to: str | None, names_runs: bool = False
) -> list[Row]:
    from vitbench.report import gathering, terminal

    rows, notices = gathering.rows_of(runs, scores_file, relative_to, names_runs=names_runs)
    for notice in notices:
        terminal.warn(notice)
    return rows


def _next_steps(report: Report) -> dict[str, list[object]]:
    from vitbench.results import columns, pareto

    folder, rows = report.run.folder, report.rows
    if not report.run.info.finished or not any(row.figures for row in rows):
        return {}
    cost, source = (
        pareto.main_cost(rows),
        [folder, *(["--scores", report.scores_file] if report.scores_file else [])],
    )
    axes, table = ["-x", "params", "-y", cost], ["--table", "latex"]
    if len({row.ran.size for row in rows}) > 1:
        axes, table = ["-x", "size", "-y", cost], [*table, "--by-size"]
    if merits := columns.merits(rows):
        axes = ["-x", cost, "-y", merits[0].name]
    return {
        "For a paper's table": ["report", *source, *table],
        "For a figure": ["plot", *source, *axes, "--out", "figure.pdf"],
    }


def show_report(report: Report) -> None:
    """Print the table, the verdicts and what to do next. Exit 1 if the run has a problem."""
    from vitbench.report import terminal
    from vitbench.report.tables import by_size, efficiency
    from vitbench.schema import words

    if is_condensed := by_size.is_called_for(report.rows):
        for table in by_size.tables(report.rows):
            terminal.show(table)
    else:
        terminal.show(efficiency.table(report.rows, form="brief"))
    # The table's footnotes have the marks.
    causes = [cause for cause in report.causes if cause.kind != "marked"]
    skipped = [row for row in report.rows if row.status == "skipped"]
    if is_condensed and skipped:  # the empty cells show which they are
        causes = [cause for cause in causes if cause.kind != "skipped"]
        cases = words.counted(len(skipped), "case")
        terminal.warn(f"Skipped, as too slow or too large here: {cases}. The report says why.")
    for _, what, where, why, _ in causes[:_MOST_REASONS]:
        terminal.warn(f"{what}: {where}.\n  {why}")
    if (rest := len(causes) - _MOST_REASONS) > 0:
        terminal.warn(f"The report gives {words.counted(rest, 'more reason')}.")
    is_brief = is_condensed and len(report.claims) > _MOST_CLAIMS_IN_FULL
    for claim in report.claims:
        verdict = claim.verdict
        terminal.say(f"{claim.outcome}: {claim.title}", "" if verdict.as_expected else "bold red")
        if not (is_brief and verdict.verdict == verdict.expect):
            terminal.say(f"  {claim.subject}. {claim.reason}", "dim")
    if report.claims:
        terminal.say()
    for line in (*report.notices, *(f"vitbench: {problem}" for problem in report.problems())):
        terminal.warn(line)
    terminal.say(f"Report: {report.run.folder / 'report.html'} (also report.md and results.csv)")
    terminal.next_steps(_next_steps(report))
    if report.problems():
        raise Exit(1)


def report(
    runs: Annotated[
        list[Path], Argument(metavar="DIR...", help="A run folder, or several for one table.")
    ],
    table: Annotated[
        TableFormat | None, Option(help="Print this table, and leave the report as it is.")
    ] = None,
    columns: Annotated[options.Words, Option(help="For --table, such as params,macs,top1.")] = None,
    relative_to: Annotated[
        str | None, Option(help="For --table: take ratios and drops from this model.")
    ] = None,
    resolution: options.Resolutions = None,
    where: Where = None,
    by_size: Annotated[
        bool, Option("--by-size", help="For --table: a column for each size.")
    ] = False,
    scores: ScoresFile = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="For --table: write it here.")
    ] = None,
) -> None:
    """Judge a stored run again and rewrite its report, or make a paper's table of runs."""
    from vitbench.report import terminal
    from vitbench.report.tables import cases, efficiency, latex, paper_table, timm_csv
    from vitbench.results import selection
    from vitbench.store import SCORES_FILE, files, folders

    folder, *others = runs
    if not any([table, others, columns, relative_to, resolution, where, by_size, out]):
        from vitbench.report import pages
        from vitbench.tune import tuning_page

        run = open_run(folder)
        show_report(tuning_page.write(run, scores) if run.tuned else pages.write(run, scores))
        return
    table = table or _BY_SUFFIX.get(out.suffix if out else "", TableFormat.markdown)
    if by_size and table in (TableFormat.csv, TableFormat.timm):
        raise InputError("--by-size is for --table latex and --table markdown.")
    # A CSV file has no caption to say that its times shared no turns.
    rows = scored_rows(runs, scores, relative_to, names_runs=table is TableFormat.csv)
    chosen = selection.where(rows, conditions(where, resolution))
    relative_to = relative_to or cases.reference_among(chosen)
    if table is TableFormat.timm:
        text = timm_csv.write(chosen)
    elif table is TableFormat.csv:
        text = efficiency.table(chosen, options.split(columns), relative_to).csv()
    else:
        made = paper_table.table(chosen, options.split(columns), relative_to, by_size)
        name = out.stem if out else folder.resolve().name
        text = latex.floats(made, name) if table is TableFormat.latex else made.markdown()
    if out is None:
        print(text, end="")
        return
    folders.check_may_replace(out, scores, *(run / SCORES_FILE for run in runs))
    files.write(out, text)
    terminal.say(f"Table: {out}")
    if table is TableFormat.latex:
        terminal.say(rf"In the paper: \usepackage{{booktabs,graphicx}} and \input{{{out}}}")


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="DIR DIR...", help="Run folders or timm CSV files.")
    ],
    out: options.Out = None,
) -> None:
    """Say what changed from the first run to each of the others, largest first."""
    from dataclasses import replace

    from vitbench.launch import sweeps
    from vitbench.report import compare as comparing
    from vitbench.report import terminal

    comparison = comparing.compare(runs)
    folder = out or sweeps.new_folder("compare")
    comparing.write(comparison, folder)
    terminal.say("\n".join([*comparison.summary, ""]))
    for title, table in comparison.tables.items():
        if (rest := len(table.body) - _MOST_CHANGES) > 0:
            more = f"The page has {rest:,} more."
            table = replace(table, body=table.body[:_MOST_CHANGES], notes=[more, *table.notes])
        terminal.show(table, title)
    for notice in (*comparison.warnings, *comparison.notices):
        terminal.warn(notice)
    terminal.say(f"Every figure, with plots: {folder / 'compare.html'}")


def list_builtins() -> None:
    """Show the built-in models and suites."""
    import yaml

    from vitbench.report import terminal
    from vitbench.report.tables import Cell, Table
    from vitbench.suite import loading
    from vitbench_models import registry

    families: dict[str, list[str]] = {}
    for name, row in registry.ENTRIES.items():
        families.setdefault(row.family, []).append(name)
    terminal.show(
        Table(["Family", "Models"], [[Cell(f), Cell(" ".join(n))] for f, n in families.items()])
    )
    suites = [
        [Cell(name), Cell(yaml.safe_load(file.read_bytes())["description"])]
        for name, file in loading.builtin_suites().items()
    ]
    terminal.show(Table(["Suite", "What it does"], suites))
    terminal.next_steps(
        {"To count a model": ["count", "swin_tiny"], "To run a suite": ["run", "complexity"]}
    )


def schema() -> None:
    """Print the JSON Schema of a suite, for editors."""
    from vitbench.suite.keys import json_schema

    print(json.dumps(json_schema(), indent=1))
