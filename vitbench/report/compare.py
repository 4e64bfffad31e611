"""Runs side by side: what changed from the first to each other, and then every figure."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench import store
from vitbench.report import compared_runs, page
from vitbench.report import difference_words as difference_pages
from vitbench.report.compared_runs import ComparedRun
from vitbench.report.difference_words import MAIN_FIGURES
from vitbench.report.notes import mark_notes, method_notes, named_cases
from vitbench.report.page import RESULTS, Page, Section
from vitbench.report.plots import comparisons
from vitbench.report.tables import Cell, Table, cells
from vitbench.results import differences
from vitbench.results.conditions import on_two_machines
from vitbench.results.differences import Differences
from vitbench.results.row import Row, RowKey
from vitbench.results.variants import varying_axes, with_variants
from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import METRICS
from vitbench.store import files, folders

_UNKNOWN = "not stated"


class RunComparison(NamedTuple):
    sides: list[ComparedRun]
    #: The first side with each other.
    differences: list[Differences]
    summary: list[str]
    #: What changed, by title. None is empty.
    tables: dict[str, Table]
    ratios: Table
    notices: list[str]
    #: That a run lacks some of its cases.
    warnings: list[str]


def _unlike_conditions(every: Sequence[ComparedRun]) -> dict[str, list[str]]:
    keys = dict.fromkeys(key for side in every for key in side.conditions)
    values = {key: [str(side.conditions.get(key) or _UNKNOWN) for side in every] for key in keys}
    return {key: run_values for key, run_values in values.items() if len(set(run_values)) > 1}


def _remarks(base: Row, other: Row, name: str, apart: bool) -> Cell:
    both = ((base, "the first run"), (other, name))
    remarks = [f"{row.outcome} in {run}" for row, run in both if row.status != "ok"]
    if base.batch_size and other.batch_size and base.batch_size != other.batch_size:
        remarks.append(f"batch {other.batch_size} against {base.batch_size}")
    if apart and other.conditions and base.conditions:
        remarks.append("on another machine")
    return Cell("; ".join(dict.fromkeys([*remarks, *base.warnings(), *other.warnings()])))


def _row(row: Row, base: Row | None, run: str, metrics: Sequence[str]) -> list[Cell]:
    line = [Cell(row.title, detail=run), Cell(row.ran.size_text), Cell(run)]
    for metric in metrics:
        ratio = cells.ratio_cell(row, base, metric, one_run=False)
        line += [cells.figure_cell(row, metric), ratio]
    return line


def _ratios(
    every: Sequence[ComparedRun], compared: Sequence[Differences], on_a_page: bool
) -> Table:
    """Tabulate ratios to the first run.

    A page also has that run's rows, and the cases that only one run has.
    """
    first, pairs = (
        every[0].name,
        [pair for difference in compared for pair in difference.matched.pairs],
    )
    metrics = [m for m in MAIN_FIGURES if any(m in a.figures and m in b.figures for a, b in pairs)]
    if not pairs:
        metrics = [m for m in MAIN_FIGURES if any(m in row.figures for row in every[0].rows)]
    place = {row.key: index for index, row in enumerate(every[0].rows)}
    rows = []
    if on_a_page:
        rows += [
            (
                place[row.key],
                row,
                [*_row(row, None, first, metrics), Cell("; ".join(row.warnings()))],
            )
            for row in _shown(every[0], compared)
        ]
    for side, difference in zip(every[1:], compared, strict=True):
        for base, row in difference.matched.pairs:
            apart = on_two_machines(base, row)
            cells = [
                *_row(row, base, side.name, metrics),
                _remarks(base, row, side.name, apart),
            ]
            rows.append((place[base.key], row, cells))
        for row in difference.matched.added if on_a_page and not side.is_timm else ():
            cells = [*_row(row, None, side.name, metrics), Cell(f"not in {first}")]
            rows.append((len(place), row, cells))
    if on_a_page:
        rows.sort(key=lambda row: row[0])
    ratio = f"/ {first}" if on_a_page else "ratio"
    headings = (h for m in metrics for h in (METRICS[m].heading, f"{METRICS[m].title} {ratio}"))
    note = (
        f"Each ratio is to {first}. One of times holds the machine's own change too, and its 95% "
        "interval allows for that: for a tight ratio, time both cases in one run. On another "
        "machine, it compares the machines as well as the models."
    )
    records = [row for _, row, _ in rows]
    return Table(
        ["Model", "Size", "Run", *headings, "Remarks"],
        [cells for *_, cells in rows],
        [note, *method_notes(records, "memory"), *mark_notes(records, *metrics)],
        about=[[row] for row in records],
        naming=2,
    )


def _shown(side: ComparedRun, compared: Sequence[Differences]) -> list[Row]:
    """Return all of a run's rows, and of timm's long table only those that another side has too."""
    paired = {
        row.key for difference in compared for pair in difference.matched.pairs for row in pair
    }
    return [row for row in side.rows if not side.is_timm or row.key in paired]


def compare(paths: Sequence[Path]) -> RunComparison:
    if len(paths) < 2:
        raise InputError("Give at least two run folders or timm tables to compare.")
    base, *others = every = list(map(compared_runs.read, paths, compared_runs.names(paths)))
    compared = [
        differences.of_runs(
            base.rows,
            other.rows,
            (base.verdicts, other.verdicts),
            base.is_timm or other.is_timm,
            (base.awaited, other.awaited),
        )
        for other in others
    ]
    sizes = [{row.ran.size for row in side.rows} for side in every]
    has_rivals = not any(side.is_timm for side in every) and set.intersection(*sizes)
    if not (has_rivals or any(difference.matched.pairs for difference in compared)):
        held = " ".join(f"{side.name} has {named_cases(side.rows) or 'none'}." for side in every)
        raise InputError(f"These have no model at the same size and mode in common. {held}")
    summary: list[str] = []
    shown: dict[str, Table] = {}
    for other, difference in zip(others, compared, strict=True):
        prefix = f"{other.name}: " if len(others) > 1 else ""
        runs = base.name, other.name
        summary += [prefix + sentence for sentence in difference_pages.summary(difference, runs)]
        every_table = difference_pages.tables(difference, runs, other.evidence)
        if base.is_timm or other.is_timm:  # whose thousand other models are no news
            del every_table[difference_pages.UNMATCHED]
        shown |= {prefix + title: table for title, table in every_table.items() if table.body}
    if conditions := _unlike_conditions(every):
        body = [[Cell(key), *map(Cell, values)] for key, values in conditions.items()]
        shown["Conditions that differ"] = Table(["Condition", *(side.name for side in every)], body)
        summary.append(f"Conditions that differ: {words.listed(conditions)}.")
    else:
        summary.append("No recorded condition differs.")
    notices = [notice for side in every for notice in side.notices]
    warnings = [warning for side in every for warning in side.warnings]
    ratios = _ratios(every, compared, on_a_page=False)
    return RunComparison(every, compared, summary, shown, ratios, notices, warnings)


def _overlaid(comparison: RunComparison) -> list[Row]:
    """Return each case as plots show it: with its run, and under its name in the first run."""
    pairs = (pair for difference in comparison.differences for pair in difference.matched.pairs)
    earlier = {after.key: before for before, after in pairs}
    overlaid = []
    for side in comparison.sides:
        for row in _shown(side, comparison.differences):
            named = earlier.get(row.key, row).case
            naming = named.model_dump(include={"model", "label", "family"})
            overlaid.append(row.relabelled(**naming).among_other_runs())
    told = {"run", *(axis for side in comparison.sides for axis in varying_axes(side.rows))}
    return with_variants(overlaid, [axis for axis in varying_axes(overlaid) if axis not in told])


def _later_names(comparison: RunComparison) -> dict[RowKey, str]:
    pairs = [pair for difference in comparison.differences for pair in difference.matched.pairs]
    return {row.key: b.name for a, b in pairs if a.name != b.name for row in (a, b)}


def write(comparison: RunComparison, folder: Path) -> None:
    """Write compare.html, compare.md, compare.csv and plots that overlay the runs."""
    if store.is_a_run(folder):
        raise InputError(
            f"{folder} holds a run, whose plots this would replace. Choose another --out."
        )
    base, *others = comparison.sides
    cases = _overlaid(comparison)
    every = _ratios(comparison.sides, comparison.differences, on_a_page=True)
    sections = [
        *(Section(title, table=table) for title, table in comparison.tables.items()),
        Section("Plots", charts=comparisons.of_rows(cases)),
        Section("Results", RESULTS, table=every, figures=True),
    ]
    whole = Page(
        f"From {base.name} to {words.listed(side.name for side in others)}",
        [Cell(sentence) for sentence in comparison.summary],
        sections,
        warnings=comparison.warnings,
        notices=comparison.notices,
        cases=cases,
        also_called=_later_names(comparison),
    )
    with folders.replacing(folder, "comparison") as draft:
        page.write(whole, draft / "compare", draft / "plots")
        files.write(draft / "compare.csv", comparison.ratios.csv())
