"""A row as flat columns: those of results.csv, `vitbench.load` and `count --json`."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from vitbench.schema import metrics, names
from vitbench.schema.axes import AXES
from vitbench.schema.case import Case
from vitbench.schema.costs import KINDS
from vitbench.schema.metrics import METRICS, Quantity
from vitbench.schema.record import Record
from vitbench.schema.telemetry import Telemetry
from vitbench.schema.turns import FIGURES
from vitbench.timing import intervals, ratios

if TYPE_CHECKING:
    import pandas as pd

_LEADING_FIGURES = ("params", "macs", "flops", "peak_memory_bytes", "latency_ms", "throughput_ips")


def _field(part: object, name: str) -> Any:
    """Return a field of a part of a record that may be absent, with lists and mappings as text."""
    value = getattr(part, name, None)
    if isinstance(value, dict):
        return "; ".join(f"{key}: {text}" for key, text in value.items()) or None
    return ("; ".join(value) or None) if isinstance(value, tuple) else value


def _fields(part: object, columns: str, prefix: str = "") -> dict[str, Any]:
    return {prefix + name: _field(part, name) for name in columns.split()}


def _ratio_columns(record: Record) -> dict[str, Any]:
    """Return each figure over the yardstick's, with the interval from which drift has cancelled."""
    columns: dict[str, Any] = {}
    for metric in FIGURES:
        series = getattr(record, metric)
        ratio = series and ratios.to_yardstick(series)
        name = "mean_time" if metric == "throughput" else metric  # seconds a batch, not images
        columns[f"{name}_ratio"] = _field(ratio, "value")
        columns |= _fields(ratio, "low high", prefix=f"{name}_ratio_")
    paired = record.paired("latency") or record.paired("throughput")
    return columns | _fields(paired, "yardstick") | _fields(paired, "group", prefix="timing_")


def _timing_columns(record: Record, figures: dict[str, Quantity]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for metric in metrics.TIMED:
        estimate, series = figures.get(metric), getattr(record, metric, None)
        unit = METRICS[metric].column.rpartition("_")[2]
        columns[f"{metric}_{unit}"] = _field(estimate, "value")
        columns |= {f"{metric}_{end}_{unit}": _field(estimate, end) for end in ("low", "high")}
        columns[f"{metric}_samples"] = len(series.samples_s) if series else None
        columns |= _fields(series, "stopped_by method", prefix=f"{metric}_")
    for level in (90, 99):
        seconds = intervals.percentile(record.latency.samples_s, level) if record.latency else None
        columns[f"latency_p{level}_ms"] = seconds and 1e3 * seconds
    calls = record.latency.samples_s if record.latency else None
    columns["latency_mean_ms"] = 1e3 * statistics.fmean(calls) if calls else None
    columns |= _ratio_columns(record)
    columns["rounds"] = _field(record.latency or record.throughput, "rounds")
    return columns | _fields(record.warmup, "calls steady", prefix="warmup_")


def accuracy_columns(record: Record) -> dict[str, Any]:
    columns = {"dataset": _field(record.case.dataset, "name")}
    for metric in metrics.SCORED:
        figure = record.figures.get(metric)
        columns |= {metric: _field(figure, "value"), **_fields(figure, "low high", f"{metric}_")}
    return columns | {
        **_fields(record.accuracy, "images_scored"),
        "images_damaged": _field(record.accuracy, "damaged"),
        "accuracy_method": _field(record.accuracy, "method"),
        "preprocessing": record.preprocessing,
    }


def _head_columns(record: Record) -> dict[str, Any]:
    head, counts = record.case.head, record.counts
    return {
        "head": head and head.describe(),
        "auxiliary_head": head and head.auxiliary_counted(record.case.mode),
        **dict.fromkeys(("backbone_params", "head_params", "backbone_macs", "head_macs")),
        **(counts.shares() if head and counts else {}),
    }


def row(record: Record) -> dict[str, Any]:
    """Return a row's line of results.csv. A figure that was not measured is None."""
    case, counts, memory = record.ran, record.counts, record.memory
    image = case.kind != "attention"
    all_figures = record.figures
    figures = {m.column: _field(all_figures.get(name), "value") for name, m in METRICS.items()}
    least_macs, most_macs = (counts and counts.macs_range) or (None, None)
    described = {
        "case_id": case.id,
        "model": case.model,
        "label": case.label,
        "args": json.dumps(case.args, sort_keys=True, ensure_ascii=False) if case.args else None,
        "height": case.height if image else None,
        "width": case.width if image else None,
        "batch_size": record.batch_size or (None if case.batch_size == "max" else case.batch_size),
        **_fields(case, "device precision mode"),
        "status": record.status,
        **dict.fromkeys(_LEADING_FIGURES),
        "uncounted": _field(counts, "uncounted"),
        "reason": record.reason,
        "warnings": "; ".join(record.warnings()) or None,
        "missing": _field(record, "missing"),
        "kind": case.kind,
        "family": case.family or names.family(case.model),
        "length": None if image else case.height,
        "attention": counts.built.get("attention") if counts else case.attention,
        "attention_kernels": _field(record, "attention_kernels"),
        **_fields(case, "cast channels_last compile cuda_graphs"),
        **_fields(record.conditions, "threads node hardware gpu_uuid"),
        **_fields(counts, "trainable_params executed_macs activations built"),
        **{f"macs_{kind}": counts.by_kind[kind] if counts else None for kind in KINDS},
        "notes": "; ".join(record.every_note) or None,
        **_fields(counts, "inputs"),
        "macs_min": least_macs,
        "macs_max": most_macs,
        **_fields(counts, "macs_median macs_sd"),
        **_fields(case, "weights images"),
        "count_method": _field(counts, "method"),
        **_fields(record.fvcore, "total skipped", prefix="fvcore_"),
        **_fields(memory, "weight_bytes input_bytes activation_bytes optimizer_bytes"),
        **_fields(memory, "gradient_bytes workspace_bytes reserved_bytes"),
        "memory_method": _field(memory, "method"),
        "predicted_peak_memory_bytes": _field(record.predicted_memory, "peak_bytes"),
        **_fields(
            record.predicted_memory,
            "weight_bytes activation_bytes optimizer_bytes gradient_bytes",
            prefix="predicted_",
        ),
        **_timing_columns(record, all_figures),
        **_fields(record, "launch_bound compile_s outputs_finite cpu_contended property_error"),
        "estimated_throughput_ips": None,
        **_fields(
            record.estimate, "low_ips high_ips batch_size settings source", prefix="estimated_"
        ),
        **_fields(record.deployment, "provider"),
        **_fields(record.fidelity, "method", prefix="output_error_"),
        **_fields(record.telemetry, " ".join(Telemetry.model_fields)),
    }
    axes = {name: getattr(case, name) for name in AXES if name not in described}
    return (
        described
        | axes
        | figures
        | accuracy_columns(record)
        | _fields(record.deployment, "file", "export_")
        | _head_columns(record)
        | {"page_faults": _field(record.page_faults, "per_call")}
        | _fields(record.page_faults, "share", prefix="page_fault_")
    )


def columns() -> list[str]:
    return list(row(Record(case=Case(model="", label="", height=1, width=1))))


def frame(records: Iterable[Record]) -> pd.DataFrame:
    """Return the rows as a DataFrame. Counts stay exact integers, even in a column with gaps."""
    import pandas as pd

    table = [row(record) for record in records]

    def column(name: str) -> Any:
        values = [row[name] for row in table]
        kinds = {type(value) for value in values} - {type(None)}
        if kinds == {int}:
            return (
                pd.array(values, "Int64")
                if max(filter(None, values), default=0) < 2**63
                else values
            )
        return values if kinds else [float("nan")] * len(values)

    return pd.DataFrame({name: column(name) for name in columns()})
