"""All that is known of format versions 1 and 2. What is read through here looks as today's does."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import WrapValidator

from vitbench.schema import words
from vitbench.schema.case import Plan
from vitbench.schema.record import Record
from vitbench.schema.series import Series
from vitbench.schema.turns import FIGURES, Paired
from vitbench.store.privacy import Privacy
from vitbench.timing import round_times


class _OldPaired(Paired):
    """It has its share of a ratio's margin, in place of each round's time."""

    #: Beside cases of the same `make` alone, the smaller margin applies.
    make: int | None = None
    margin_if_alike: float | None = None

    def stored_margin(self, among: Sequence[Paired]) -> float:
        are_alike = all(getattr(other, "make", None) == self.make for other in among)
        if are_alike and self.margin_if_alike:
            return self.margin_if_alike
        return self.margin


class _OldSeries(Series):
    allows_for_other_runs: ClassVar[bool] = False

    paired: _OldPaired | None = None


class OldRecord(Record):
    """A case that took no turns has one of these for each round."""

    round: int
    latency: _OldSeries | None = None
    device_time: _OldSeries | None = None
    throughput: _OldSeries | None = None


def _with_todays_fields(line: dict[str, Any]) -> Record:
    record = OldRecord.model_validate(line)
    case, marks = record.case, record.marks
    # By default a label is the model's name, with any arguments and head.
    is_default = case.label == case.model or case.label.startswith(
        (f"{case.model} (", f"{case.model} + ")
    )
    if line.get("outputs_wrong") and all(mark.kind == "unnamed" for mark in marks):
        marks = tuple(
            mark.model_copy(update={"kind": "wrong_outputs"}) if "output" in mark.text else mark
            for mark in marks
        )
    return record.but(case=case.model_copy(update={"is_labelled": not is_default}), marks=marks)


def _read_line(line: Any, as_todays: Callable[[Any], Record]) -> Record:
    is_old = isinstance(line, dict) and "round" in line
    return _with_todays_fields(line) if is_old else as_todays(line)


#: A line of records.jsonl. A run that was resumed after an upgrade has lines of two formats.
Line = Annotated[Record, WrapValidator(_read_line)]


def suite(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a suite's keys without `timing.interval`, which stopped sampling early."""
    if not isinstance(stored.get("timing"), dict):
        return stored
    return stored | {"timing": {k: v for k, v in stored["timing"].items() if k != "interval"}}


def _planned_again(keys: dict[str, Any]) -> Plan:
    from vitbench.suite import planning  # slow to import, and every worker imports this module
    from vitbench.suite.keys import Suite

    return planning.plan(Suite.model_validate(keys))


def info(stored: Any) -> Any:
    """Return the content of run.json with today's suite keys, and a plan if version 1 left none."""
    if not (isinstance(stored, dict) and isinstance(stored.get("suite"), dict)):
        return stored
    keys = suite(stored["suite"])
    return stored | {"suite": keys, "plan": stored.get("plan") or _planned_again(keys)}


class _Disclosing(Privacy):
    def text(self, text: str) -> str:
        return text


def privacy_on_resuming(todays: Privacy, stored_suite: dict[str, Any], folder: Path) -> Privacy:
    """Return `todays`, unless the run stored whole paths, by which its cases must still be known."""
    has_whole_paths = words.in_every_text(stored_suite, todays.text) != stored_suite
    return _Disclosing(folder) if has_whole_paths else todays


def files_of(folder: Path) -> dict[str, dict[str, str | None]]:
    """Return, by part, the files that we wrote in a run folder that has no list of them."""

    def text(name: str) -> str:
        with suppress(OSError):
            return (folder / name).read_text("utf-8", "replace")
        return ""

    try:
        if (
            not {"format_version", "planned_records", "suite"}
            <= json.loads(text("run.json")).keys()
        ):
            return {}
        tuned = json.loads(text("tuned.json") or "{}")
    except (ValueError, AttributeError):
        return {}
    scored = folder.glob("predictions/*-*x*-??????????.jsonl")
    of_the_run = ["run.json", "records.jsonl", "turns.jsonl", "workers.log"]
    of_the_run += [f"predictions/{file.name}" for file in scored]
    parts = {"run": of_the_run}
    if "winner" in tuned:
        shipped = ["run.py", "example.npz", "preprocessing.json", "SHA256SUMS"]
        shipped += tuned.get("shipment", {}).get("sha256", ())
        parts = {
            "tuning": [*of_the_run, "tuned.json", "suite.yaml", *(f"ship/{n}" for n in shipped)]
        }
    if text("results.csv").lstrip("\ufeff").startswith("case_id"):
        plots = re.findall(r"plots/([\w.-]+)\.png", text("report.md"))
        parts["report"] = ["results.csv", "claims.json", "table.tex", "report.md", "report.html"]
        parts["report"] += [f"plots/{n}.{kind}" for n in plots for kind in ("png", "svg", "pdf")]
    return {
        part: dict.fromkeys(name for name in names if (folder / name).exists())
        for part, names in parts.items()
    }


def _merged_series(rounds: Sequence[Series]) -> Series:
    if len(rounds) == 1:
        return rounds[0]
    centres = [series.centre_s for series in rounds]
    median = float(np.median([series.median_s for series in rounds]))
    mean = float(np.mean(centres)) if rounds[0].mean_s else None
    within = np.mean([math.log(series.high_s / series.low_s) / 2 for series in rounds])
    between = round_times.margin_of_mean(np.log(centres))
    margin = math.exp(max(between, float(within) / math.sqrt(len(rounds))))
    stops = {series.stopped_by for series in rounds}
    return _OldSeries(
        samples_s=tuple(sample for series in rounds for sample in series.samples_s),
        median_s=median,
        mean_s=mean,
        low_s=(mean or median) / margin,
        high_s=(mean or median) * margin,
        stopped_by="budget" if "budget" in stops else rounds[0].stopped_by,
        method=rounds[0].method,
        rounds=len(rounds),
    )


def _merged(rounds: Sequence[OldRecord]) -> Record:
    """Join a case's rounds, which are in order, into one record."""
    if len(rounds) == 1:
        return rounds[0]
    first = next((record for record in rounds if record.latency or record.throughput), rounds[0])
    hardware = first.conditions and first.conditions.hardware
    alike = [
        record
        for record in rounds
        if record.batch_size == first.batch_size
        and (record.conditions and record.conditions.hardware) == hardware
    ]
    update: dict[str, Any] = {"accuracy": next((r.accuracy for r in rounds if r.accuracy), None)}
    for figure in FIGURES:
        if series := [getattr(record, figure) for record in alike if getattr(record, figure)]:
            update[figure] = _merged_series(series)
    # A doubt in any round is a doubt about the merged figure.
    doubtful = max(alike, key=lambda record: len(record.warnings()))
    update |= {
        key: getattr(doubtful, key) for key in ("telemetry", "outputs_finite", "cpu_contended")
    }
    update["marks"] = tuple(dict.fromkeys(mark for record in alike for mark in record.marks))
    update["retry"] = any(record.retry for record in rounds) or None
    failed = [record for record in rounds if record.status != "ok"]
    if 0 < len(failed) < len(rounds):
        reason = f"Round {failed[0].round + 1} of {len(rounds)}: {failed[0].reason}"
        update |= {"status": failed[0].status, "reason": reason}
    return first.but(**update)


def _with_their_allocator(records: dict[str, Record]) -> dict[str, Record]:
    """Say so where freed memory was kept on a CPU. Release 0.2.0 put it only in latency's method."""
    methods = (record.latency.method for record in records.values() if record.latency)
    if not any("with freed memory kept" in method for method in methods):
        return records
    return {
        case_id: record.but(observed=record.observed | {"allocator": "keep"})
        if isinstance(record, OldRecord) and record.case.on_host
        else record
        for case_id, record in records.items()
    }


def one_for_each_case(lines: Iterable[Record]) -> dict[str, Record]:
    """Return each case's record by its id. A later line replaces an earlier one of the same round."""
    latest: dict[str, Record] = {}
    old_rounds: dict[str, dict[int, OldRecord]] = {}
    for record in lines:
        latest[record.case.id] = record
        if isinstance(record, OldRecord):
            old_rounds.setdefault(record.case.id, {})[record.round] = record
    for case_id, rounds in old_rounds.items():
        if isinstance(latest[case_id], OldRecord):
            latest[case_id] = _merged([rounds[number] for number in sorted(rounds)])
    return _with_their_allocator(latest)
