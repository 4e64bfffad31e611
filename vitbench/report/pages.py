"""Writes everything that a run folder holds for people."""

import base64
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from vitbench import claims
from vitbench.claims.evidence import Verdict
from vitbench.report import claim_plots, entries, findings, plots, tables
from vitbench.report.tables import Cell, Table
from vitbench.runs import rows
from vitbench.runs.store import Run
from vitbench.schema.record import Record, Series
from vitbench.suite import loading

_ONE_BY_ONE = (
    "These cases were timed once each, one after another, so the intervals leave out drift between "
    "them. On a shared machine that can change which model looks faster."
)


class Report(NamedTuple):
    run: Run
    entries: list[entries.Entry]
    verdicts: list[Verdict]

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
        return found + ["No case ended ok."] * (not statuses["ok"])


def verdict_table(verdicts: Sequence[Verdict]) -> Table:
    def row(verdict: Verdict) -> list[Cell]:
        outcome = verdict.verdict + f" (expected {verdict.expect})" * (not verdict.as_expected)
        return [
            Cell(verdict.statement or verdict.id),
            Cell(outcome),
            Cell(verdict.evidence["summary"]),
        ]

    return Table(["Claim", "Verdict", "Evidence"], [row(verdict) for verdict in verdicts])


def _gap_table(records: Sequence[Record]) -> Table:
    gaps: list[tuple[Record, str, str]] = [
        (r, r.status, r.reason or "") for r in records if r.status != "ok"
    ]
    gaps += [(r, f"no {figure}", why) for r in records for figure, why in r.missing.items()]
    gaps += [(r, "warning", warning) for r in records for warning in r.warnings()]
    body = [[Cell(record.case.describe()), Cell(status), Cell(why)] for record, status, why in gaps]
    return Table(["Case", "Status", "Reason"], body)


def _turns_in_words(timed: Sequence[Series]) -> str | None:
    turns = [turn for series in timed for turn in series.turns or ()]
    groups = {series.paired.group for series in timed if series.paired}
    if not turns:
        return None
    text = f"{len(turns):,} turns in random order"
    if len(groups) > 1:
        text += f", in {len(groups)} groups, which a yardstick case links on each device"
    set_aside = sum(turn.set_aside for turn in turns)
    return f"{text}. Set aside because a core was taken: {set_aside:,}."


def _method_table(run: Run, records: Sequence[Record]) -> Table:
    def distinct(part: str, field: str) -> str:
        values = (getattr(getattr(record, part), field, None) for record in records)
        return "; ".join(list(dict.fromkeys(str(value) for value in values if value))[:8])

    info, machine = run.info, run.info.machine
    timed = [series for record in records if (series := record.latency or record.throughput)]
    stops = Counter(series.stopped_by for series in timed)
    unsteady = sum(not record.warmup.steady for record in records if record.warmup)
    kernels = {kernel for record in records for kernel in record.attention_kernels or ()}
    varied = not all(record.case.is_reference for record in records)
    facts = {
        "Machine" if info.executor == "local" else "Submitted from": (
            f"{machine.cpu}, {machine.cores} cores, {machine.memory_gib} GiB, {machine.system}"
        ),
        "Measured on": distinct("conditions", "hardware"),
        "Threads": distinct("conditions", "threads"),
        "Software": ", ".join(f"{name} {version}" for name, version in info.versions.items()),
        "Commit": info.git_commit,
        "Started": info.started,
        "Counts": distinct("counts", "method")
        and f"Multiply-accumulates of matrix products and convolutions; {distinct('counts', 'method')}",
        "Memory": distinct("memory", "method"),
        "Predicted memory": distinct("predicted_memory", "method"),
        "Latency": distinct("latency", "method"),
        "Device time": distinct("device_time", "method"),
        "Throughput": distinct("throughput", "method"),
        "Sampling": timed
        and f"At least {min(series.rounds for series in timed)} fresh processes for each case, and "
        f"at least {min(len(series.samples_s) for series in timed)} samples. Stopped by "
        + ", ".join(f"{reason} in {count}" for reason, count in stops.items())
        + f". Warm-up ran out of time before it was shown steady in {unsteady}.",
        "Turns": _turns_in_words(timed),
        "Output error": distinct("fidelity", "method") if varied else None,
        "Providers": distinct("deployment", "provider"),
        "Weights": distinct("case", "weights")
        or (timed and "Random, unless a model loads its own"),
        "Images": distinct("case", "images") or (timed and "Random"),
        "Attention kernels": ", ".join(sorted(kernels)),
    }
    return Table(
        ["", "Detail"], [[Cell(key), Cell(str(text))] for key, text in facts.items() if text]
    )


def render(folder: Path, stem: str, context: dict[str, Any]) -> None:
    """Write `stem`.html and `stem`.md. Each template escapes whatever it is given."""

    def embedded(name: str) -> str:
        content = base64.b64encode((folder / "plots" / f"{name}.svg").read_bytes()).decode()
        return f"data:image/svg+xml;base64,{content}"

    for suffix in ("html", "md"):
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("vitbench.report"),
            autoescape=suffix == "html",
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"text": tables.markdown_text, "embedded": embedded}
        page = environment.get_template(f"page.{suffix}").render(context)
        (folder / f"{stem}.{suffix}").write_text(page + "\n", encoding="utf-8")


def write(run: Run) -> Report:
    """Judge the claims and write the tables, plots and pages beside the records."""
    folder = run.folder
    suite, plan = loading.of_run(run)
    records = entries.in_suite_order(run, plan)
    swept, verdicts = entries.of_records(records), claims.judge(suite, plan, run.results)
    table = tables.efficiency(swept)
    files = {
        "results.csv": rows.as_csv(
            rows.columns(), (rows.row(record).values() for record in records)
        ),
        "claims.json": json.dumps([v.model_dump() for v in verdicts], indent=1, ensure_ascii=False)
        + "\n",
        "table.tex": table.latex(),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    models = {record.case.label: record.case.model for record in records}
    evidence = [
        {
            "verdict": verdict,
            "points": tables.of_points(verdict.evidence.get("points", [])),
            "plot": claim_plots.of_claim(verdict, number, models, folder / "plots"),
        }
        for number, verdict in enumerate(verdicts, 1)
    ]
    one_by_one = sum(record.timed_once() for record in records) > 1
    context = {
        "title": suite.name,
        "description": suite.description,
        "notices": run.notices() + [_ONE_BY_ONE] * one_by_one,
        "verdicts": verdict_table(verdicts),
        "findings": findings.in_words(swept),
        "plots": plots.of_entries(swept, folder / "plots"),
        "results": table,
        "evidence": evidence,
        "closing": {
            "What deployment costs": tables.deployment(swept),
            "What is missing, and why": _gap_table(records),
            "Machine and method": _method_table(run, records),
        },
    }
    render(folder, "report", context)
    return Report(run, swept, verdicts)
