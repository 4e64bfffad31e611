"""Writes everything that a run folder holds for people."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench import claims
from vitbench.claims.evidence import Verdict
from vitbench.plots import comparisons, drawing
from vitbench.plots import tuning as tuning_plot
from vitbench.render import (
    efficiency,
    findings,
    latex,
    method,
    missing,
    paper_table,
    templating,
    tuning,
)
from vitbench.render.tables import Cell
from vitbench.report import claim_plots, opening, verdicts
from vitbench.results import entries, scores
from vitbench.runs import files, rows
from vitbench.runs.store import Run
from vitbench.schema.record import Record
from vitbench.suite import loading

_ONE_BY_ONE = (
    "These cases were timed once each, one after another, so the intervals leave out drift between "
    "them. On a shared machine that can change which model looks faster."
)


class Report(NamedTuple):
    run: Run
    entries: list[Record]
    verdicts: list[Verdict]
    claims: list[verdicts.JudgedClaim]
    causes: list[missing.Cause]
    #: About the user's scores.
    notices: list[str]
    scores_file: Path | None

    def problems(self) -> list[str]:
        """Why the command should exit 1; empty if it should not."""
        statuses = Counter(record.status for record in self.run.results.values())
        found = [
            f"{verdict.id} is {verdict.verdict}, and the suite expects {verdict.expect}."
            for verdict in self.verdicts
            if not verdict.as_expected
        ]
        if statuses["error"]:
            found.append(f"Cases that ended in error: {statuses['error']}.")
        if not statuses["ok"]:
            found.append("No case ended ok.")
        return found


def _results_csv(records: Sequence[Record], swept: Sequence[Record]) -> str:
    own = scores.extra_columns(swept, [record.case.id for record in records])
    table = (
        [*rows.row(record).values(), *(column[index] for column in own.values())]
        for index, record in enumerate(records)
    )
    return rows.as_csv([*rows.columns(), *own], table)


def _of_a_tuning(run: Run) -> dict[str, object]:
    """In place of the usual opening."""
    if (tuned := run.tuned) is None:
        return {}
    chart = tuning_plot.chart(tuned, run.results)
    return {
        "answer": list(map(Cell, tuning.answer(tuned, run.results))),
        "lead": chart and drawing.save(chart, run.folder / "plots"),
        "notices": tuning.notices(tuned),
        "code": tuned.shipment.code,
        "changes": {"Why each other candidate lost": tuning.losers(tuned, run.results)},
        "findings": {},
    }


def write(run: Run, scores_file: Path | None = None) -> Report:
    """Judge the claims and write the tables, plots and pages beside the records."""
    folder = run.folder
    suite, plan = loading.of_run(run)
    records, (swept, notices) = entries.in_suite_order(run, plan), scores.of(run, scores_file)
    judged = claims.judge(suite, plan, run.results)
    stored = json.dumps([verdict.model_dump() for verdict in judged], indent=1, ensure_ascii=False)
    files.write(folder / "results.csv", _results_csv(records, swept))
    files.write(folder / "claims.json", stored + "\n")
    files.write(folder / "table.tex", latex.tabular(paper_table.table(swept)))

    described, causes = verdicts.described(suite.claims, judged, plan), missing.causes(records)
    kins = {record.case.label: entries.family(record.case) for record in records}
    charts = [claim_plots.of_claim(claim.verdict, claim.number, kins) for claim in described]
    evidence = [
        (claim, chart and drawing.save(chart, folder / "plots"))
        for claim, chart in zip(described, charts, strict=True)
    ]
    usual = [] if run.tuned else comparisons.of_entries(swept)
    drawn = [drawing.save(chart, folder / "plots") for chart in usual]
    lead = opening.plot(drawn, swept)
    one_by_one = [_ONE_BY_ONE] if sum(record.timed_once() for record in records) > 1 else []
    context = {
        "title": suite.name,
        "description": suite.description,
        "answer": opening.sentences(swept, described),
        "lead": lead,
        "notices": [*run.notices(), *notices, *one_by_one],
        "verdicts": verdicts.table(described),
        "findings": findings.in_words(swept),
        "plots": [plot for plot in drawn if plot is not lead],
        "results": efficiency.table(swept),
        "accuracy": efficiency.accuracy(swept),
        "deployment": efficiency.deployment(swept),
        "missing": missing.table(causes),
        "evidence": evidence,
        "method": method.table(run, records),
    }
    templating.render(folder, "report", context | _of_a_tuning(run))
    return Report(run, swept, judged, described, causes, notices, scores_file)
