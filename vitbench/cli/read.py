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
    from vitbench.runs.store import Run

_MOST_REASONS = 6


class TableFormat(enum.StrEnum):
    latex = "latex"
    markdown = "markdown"
    csv = "csv"
    timm = "timm"


def open_run(folder: Path) -> Run:
    from vitbench.report import terminal
    from vitbench.runs import store

    run = store.read(folder)
    for notice in run.notices():
        terminal.warn(f"{folder}: {notice}")
    return run


def show_report(report: Report) -> None:
    """Print the table, the verdicts and where the report is. Exit 1 if the run has a problem."""
    from vitbench.report import pages, tables, terminal

    terminal.show(tables.efficiency(report.entries))
    failed = [record for record in report.run.results.values() if record.status != "ok"]
    failed.sort(key=lambda record: record.status == "skipped")
    for record in failed[:_MOST_REASONS]:
        terminal.warn(f"{record.case.describe()}: {record.status}. {record.reason}")
    if len(failed) > _MOST_REASONS:
        terminal.warn(f"The report gives the reasons for {len(failed) - _MOST_REASONS} more.")
    terminal.show(pages.verdict_table(report.verdicts))
    terminal.say(f"Report: {report.run.folder / 'report.html'} (also report.md and results.csv)")
    for problem in report.problems():
        terminal.warn(f"vitbench: {problem}")
    if report.problems():
        raise Exit(1)


def report(
    folder: options.RunFolder,
    table: Annotated[TableFormat | None, Option(help="Print this table and write nothing.")] = None,
    columns: Annotated[options.Words, Option(help="For --table, such as params,macs,top1.")] = None,
    relative_to: Annotated[
        str | None, Option(help="For --table: add ratios to this model.")
    ] = None,
    resolution: options.Resolutions = None,
) -> None:
    """Judge a stored run again and rewrite its report, or print its efficiency table."""
    from vitbench.report import entries, tables, timm_csv

    run = open_run(folder)
    if table is None and not (columns or relative_to or resolution):
        from vitbench.report import pages

        show_report(pages.write(run))
        return
    sizes = [options.size(text) for text in options.split(resolution)]
    chosen = [entry for entry in entries.of_run(run) if not sizes or entry.case.size in sizes]
    if not chosen:
        raise InputError(f"{folder} has no case of a model{' at that size' * bool(sizes)}.")
    if table is TableFormat.timm:
        print(timm_csv.write(chosen), end="")
        return
    made = tables.efficiency(chosen, options.split(columns), relative_to)
    print(getattr(made, table or TableFormat.markdown)(), end="")


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="DIR DIR...", help="Run folders or timm CSV files.")
    ],
    out: options.Out = None,
) -> None:
    """Overlay runs, with each figure as a ratio to the first run's."""
    from vitbench.launch import sweeps
    from vitbench.report import compare as comparing
    from vitbench.report import terminal

    comparison = comparing.compare(runs)
    folder = out or sweeps.new_folder("compare")
    comparing.write(comparison, folder)
    terminal.show(comparison.conditions, "Conditions that differ")
    if not comparison.conditions.body:
        terminal.say("No recorded condition differs.\n")
    terminal.show(comparison.ratios)
    for notice in comparison.notices:
        terminal.warn(notice)
    terminal.say(f"Plots: {folder / 'compare.html'}")


def list_builtins() -> None:
    """Show the built-in models and suites."""
    import yaml

    from vitbench.report import terminal
    from vitbench.report.tables import Cell, Table
    from vitbench.suite import loading
    from vitbench_models import registry

    families: dict[str, list[str]] = {}
    for name, entry in registry.ENTRIES.items():
        families.setdefault(entry.family, []).append(name)
    terminal.show(
        Table(["Family", "Models"], [[Cell(f), Cell(" ".join(n))] for f, n in families.items()])
    )
    suites = [
        [Cell(name), Cell(yaml.safe_load(file.read_bytes())["description"])]
        for name, file in loading.builtin_suites().items()
    ]
    terminal.show(Table(["Suite", "What it does"], suites))


def schema() -> None:
    """Print the JSON Schema of a suite, for editors."""
    from vitbench.suite.keys import json_schema

    print(json.dumps(json_schema(), indent=1))
