"""A check's result for CI systems, and for services that chart benchmarks."""

import json
import statistics
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from vitbench.check import summary
from vitbench.check.outcomes import Result
from vitbench.schema import metrics
from vitbench.schema.metrics import Quantity
from vitbench.schema.words import printable
from vitbench.store import RunInfo


def junit(result: Result, fail_on_inconclusive: bool) -> str:
    suite = ElementTree.Element("testsuite", name="vitbench check")
    tags = {
        "regressed": "failure",
        "probably regressed": "failure",
        "not compared": "error",
        "inconclusive": "failure" if fail_on_inconclusive else "skipped",
    }
    for outcome in result.outcomes:
        case = ElementTree.SubElement(
            suite, "testcase", classname="vitbench", name=printable(outcome.name)
        )
        if tag := tags.get(outcome.verdict):
            causes = (c for c in outcome.changes if c.gates and c.verdict == outcome.verdict)
            message = printable(
                "; ".join(" ".join(filter(None, summary.cells(change))) for change in causes)
            )
            ElementTree.SubElement(case, tag, message=message).text = message
        elif outcome.verdict in ("accepted", "new"):
            ElementTree.SubElement(case, "system-out").text = outcome.verdict
    counted = {"tests": "*", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for attribute, path in counted.items():
        suite.set(attribute, str(len(suite.findall(path))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _figures(result: Result) -> Iterator[tuple[str, str, Quantity]]:
    for outcome in result.outcomes:
        figures = outcome.record.figures if outcome.record else {}
        yield from ((outcome.name, m, figures[m]) for m in metrics.shown_in("gate") if m in figures)


def github_action(result: Result) -> str:
    """Return the figures in github-action-benchmark's format `customSmallerIsBetter`."""
    exported = [
        {"name": f"{name}: {metric}", "unit": metrics.METRICS[metric].unit.raw, "value": value}
        | ({"range": f"± {(high - low) / 2:.4g}"} if low < high else {})
        for name, metric, (value, low, high) in _figures(result)
    ]
    return json.dumps(exported, indent=1)


def bencher(result: Result) -> str:
    """Return the figures in Bencher Metric Format, whose built-in `latency` is in nanoseconds."""
    exported: dict[str, dict[str, Any]] = {}
    for name, metric, estimate in _figures(result):
        value, low, high = (end * (1e6 if metric == "latency" else 1) for end in estimate)
        bounds = {"lower_value": low, "upper_value": high} if low < high else {}
        exported.setdefault(name, {})[metric.replace("_", "-")] = {"value": value, **bounds}
    return json.dumps(exported, indent=1)


def _sample_statistics(samples: tuple[float, ...]) -> dict[str, Any]:
    q1, median, q3 = statistics.quantiles(samples)
    mean, deviation = statistics.fmean(samples), statistics.stdev(samples)
    inside = [s for s in samples if q1 - 1.5 * (q3 - q1) <= s <= q3 + 1.5 * (q3 - q1)]
    far, outside = sum(abs(s - mean) > deviation for s in samples), len(samples) - len(inside)
    return {
        **{"min": min(samples), "max": max(samples), "mean": mean, "stddev": deviation},
        **{"median": median, "q1": q1, "q3": q3, "iqr": q3 - q1},
        **{"iqr_outliers": outside, "stddev_outliers": far, "outliers": f"{far};{outside}"},
        **{"ld15iqr": min(inside), "hd15iqr": max(inside), "ops": 1 / mean, "total": sum(samples)},
        **{"rounds": len(samples), "iterations": 1, "data": samples},
    }


def pytest_benchmark(result: Result, info: RunInfo | None) -> str:
    """Return the timed cases in pytest-benchmark's format, which requires statistics.

    A suite that did not start has no `info`.
    """
    benchmarks = [
        {
            **{"group": None, "name": outcome.name, "fullname": outcome.name},
            **{"params": None, "param": None, "options": {}},
            "extra_info": {m: e.value for m, e in record.figures.items() if m not in metrics.TIMED},
            "stats": _sample_statistics(record.latency.samples_s),
        }
        for outcome in result.outcomes
        if (record := outcome.record) and record.latency
    ]
    exported = {
        "machine_info": info.machine.model_dump() if info else {},
        "commit_info": {"id": info and info.git_commit},
        "datetime": info and info.started,
        "version": "5.3.0",
        "benchmarks": benchmarks,
    }
    return json.dumps(exported, indent=1)
