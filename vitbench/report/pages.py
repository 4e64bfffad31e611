"""Writes everything that a run folder holds for people."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vitbench import claims
from vitbench.claims.evidence import Verdict
from vitbench.report import effect_words, finding_words, method, missing, opening, page, verdicts
from vitbench.report.page import RESULTS, Page, Section
from vitbench.report.plots import claim_plots, comparisons
from vitbench.report.tables import efficiency, latex, paper_table
from vitbench.results import effects, flat, reading, scores
from vitbench.results.row import Row
from vitbench.schema import names, words
from vitbench.store import Run, files, folders, spreadsheets

_ONE_BY_ONE = (
    "These cases were timed once each, one after another, so the intervals leave out drift between "
    "them. On a shared machine that can change which model looks faster."
)


class Report(NamedTuple):
    run: Run
    rows: list[Row]
    verdicts: list[Verdict]
    claims: list[verdicts.JudgedClaim]
    causes: list[missing.Cause]
    #: About the user's scores, and likely slips.
    notices: list[str]
    scores_file: Path | None

    def problems(self) -> list[str]:
        """Return the reasons why the command should exit 1, if it should."""
        statuses = Counter(row.status for row in self.run.results.values())
        failures = [
            f"{verdict.id} is {verdict.verdict}, and the suite expects {verdict.expect}."
            for verdict in self.verdicts
            if not verdict.as_expected
        ]
        if statuses["error"]:
            failures.append(f"Cases that ended in error: {statuses['error']}.")
        if not statuses["ok"]:
            failures.append("No case ended ok.")
        return failures


def _results_csv(every: Sequence[Row], swept: Sequence[Row]) -> str:
    extra = scores.extra_columns(swept, [row.case.id for row in every])
    table = (
        [*flat.row(row).values(), *(column[index] for column in extra.values())]
        for index, row in enumerate(every)
    )
    return spreadsheets.as_csv([*flat.columns(), *extra], table)


def _hints(swept: Sequence[Row]) -> Iterator[str]:
    cases = [row.case for row in swept]
    if any(case.dataset for case in cases) and not any("accuracy" in c.metrics for c in cases):
        yield "Nothing was scored on the `dataset`. To score it, add `accuracy` to `metrics`."
    counted = {row.name for row in swept if row.counts}
    own = (row for row in swept if names.split(row.case.model)[0] == "code")
    if sized := [row.name for row in own if row.crashed and not row.counts and row.name in counted]:
        yield (
            f"{words.listed(sized, 3)} failed in some cases only. If it is built for one size, give "
            "its function a parameter `resolution`, which gets (height, width)."
        )


def _findings(swept: Sequence[Row]) -> Iterator[Section]:
    ways = effect_words.table(list(effects.fastest_ways(swept)))
    yield Section("The fastest way to run each model", opening.WAYS, table=ways)
    said = filter(None, map(effect_words.of_setting, effects.of_settings(swept)))
    yield Section("What each setting changes", sentences=list(said))
    yield from (
        Section(title, sentences=sentences)
        for title, sentences in finding_words.in_words(swept).items()
    )


def _of_a_sweep(report: Report, title: str) -> Page:
    charts = comparisons.of_rows(report.rows)
    lead = opening.chart(charts, report.rows)
    sections = [
        Section("Verdicts", table=verdicts.table(report.claims)),
        *_findings(report.rows),
        Section("Plots", charts=[chart for chart in charts if chart is not lead]),
    ]
    timed_once = sum(row.timed_once() for row in report.run.results.values())
    notices = [*report.notices, *([_ONE_BY_ONE] if timed_once > 1 else [])]
    answer = opening.sentences(report.rows, report.claims)
    return Page(title, answer, sections, notices=notices, lead=lead)


def _details(report: Report, rows: Sequence[Row]) -> list[Section]:
    swept = report.rows
    kins = {row.case.label: row.family for row in rows}
    evidence = [(c, claim_plots.of_claim(c.verdict, c.number, kins)) for c in report.claims]
    return [
        Section("Results", RESULTS, table=efficiency.table(swept, form="page"), figures=True),
        Section("Accuracy", table=efficiency.accuracy(swept), figures=True),
        Section("What deployment costs", table=efficiency.deployment(swept), figures=True),
        Section("What is missing, and why", "missing", table=missing.table(report.causes)),
        Section("Evidence", evidence=evidence),
        Section("Machine and method", "method", table=method.table(report.run, rows)),
    ]


def write(
    run: Run, scores_file: Path | None = None, top: Callable[[Report, str], Page] = _of_a_sweep
) -> Report:
    """Judge the claims and write the tables, plots and pages beside the records.

    `top` makes the part of the page that comes before the details, given the report and a title.
    """
    with folders.replacing(run.folder, folders.REPORT) as draft:
        return _write(run, scores_file, top, draft)


def _write(
    run: Run, scores_file: Path | None, top: Callable[[Report, str], Page], folder: Path
) -> Report:
    suite, plan = run.suite, run.info.plan
    by_id = reading.every_row(run)
    rows = list(by_id.values())
    swept, notices = scores.attached(reading.swept(rows), run, scores_file)
    judged = claims.judge(suite, plan, by_id)
    stored = json.dumps([verdict.model_dump() for verdict in judged], indent=1, ensure_ascii=False)
    files.write(folder / "results.csv", _results_csv(rows, swept))
    files.write(folder / "claims.json", stored + "\n")
    files.write(folder / "table.tex", latex.tabular(paper_table.table(swept)))

    described = verdicts.described(suite.claims, judged, plan, by_id)
    causes = missing.causes(rows, raced=run.tuned is not None)
    report = Report(run, swept, judged, described, causes, [*notices, *_hints(swept)], scores_file)
    answer = top(report, suite.name)
    whole = replace(
        answer,
        description=suite.description,
        warnings=run.notices(),
        sections=[*answer.sections, *_details(report, rows)],
        cases=[*swept, *(row for row in rows if row.case.kind == "probe")],
    )
    page.write(whole, folder / "report", folder / "plots")
    return report
