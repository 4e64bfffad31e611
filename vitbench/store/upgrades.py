"""What it takes to read the runs of format versions 1 and 2."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from vitbench.schema.record import Record
from vitbench.schema.series import Series
from vitbench.timing import round_times


def suite(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored suite without `timing.interval`, which stopped sampling early."""
    if not isinstance(stored.get("timing"), dict):
        return stored
    return stored | {"timing": {k: v for k, v in stored["timing"].items() if k != "interval"}}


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
    own = ["run.json", "records.jsonl", "turns.jsonl", "workers.log"]
    own += [f"predictions/{file.name}" for file in scored]
    parts = {"run": own}
    if "winner" in tuned:
        shipped = ["run.py", "example.npz", "preprocessing.json", "SHA256SUMS"]
        shipped += tuned.get("shipment", {}).get("sha256", ())
        parts = {"tuning": [*own, "tuned.json", "suite.yaml", *(f"ship/{n}" for n in shipped)]}
    if text("results.csv").lstrip("\ufeff").startswith("case_id"):
        plots = re.findall(r"plots/([\w.-]+)\.png", text("report.md"))
        parts["report"] = ["results.csv", "claims.json", "table.tex", "report.md", "report.html"]
        parts["report"] += [f"plots/{n}.{kind}" for n in plots for kind in ("png", "svg", "pdf")]
    return {
        part: dict.fromkeys(name for name in names if (folder / name).exists())
        for part, names in parts.items()
    }


def with_their_allocator(records: dict[str, Record]) -> dict[str, Record]:
    """Release 0.2.0 kept freed memory on a CPU, which only its latencies' method says."""
    methods = (r.latency.method for r in records.values() if r.latency)
    if not any("with freed memory kept" in method for method in methods):
        return records
    return {
        id: record.but(observed=record.observed | {"allocator": "keep"})
        if record.is_of_an_earlier_format and record.case.on_host
        else record
        for id, record in records.items()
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
    return Series(
        samples_s=tuple(sample for series in rounds for sample in series.samples_s),
        median_s=median,
        mean_s=mean,
        low_s=(mean or median) / margin,
        high_s=(mean or median) * margin,
        stopped_by="budget" if "budget" in stops else rounds[0].stopped_by,
        method=rounds[0].method,
        rounds=len(rounds),
    )


def merged(rounds: list[Record]) -> Record:
    """Join the records of a case that took no turns, and so stored one for each round."""
    if len(rounds) == 1:
        return rounds[0]
    rounds = sorted(rounds, key=lambda record: record.round or 0)
    first = next((record for record in rounds if record.latency or record.throughput), rounds[0])
    hardware = first.conditions and first.conditions.hardware
    alike = [
        record
        for record in rounds
        if record.batch_size == first.batch_size
        and (record.conditions and record.conditions.hardware) == hardware
    ]
    update: dict[str, Any] = {"accuracy": next((r.accuracy for r in rounds if r.accuracy), None)}
    for name in ("latency", "device_time", "throughput"):
        if series := [getattr(record, name) for record in alike if getattr(record, name)]:
            update[name] = _merged_series(series)
    # A doubt in any round is a doubt about the merged figure.
    doubtful = max(alike, key=lambda record: len(record.warnings()))
    update |= {
        key: getattr(doubtful, key) for key in ("telemetry", "outputs_finite", "cpu_contended")
    }
    update["marks"] = tuple(dict.fromkeys(mark for record in alike for mark in record.marks))
    failed = [record for record in rounds if record.status != "ok"]
    if 0 < len(failed) < len(rounds):
        reason = f"Round {(failed[0].round or 0) + 1} of {len(rounds)}: {failed[0].reason}"
        update |= {"status": failed[0].status, "reason": reason}
    return first.model_copy(update=update)
