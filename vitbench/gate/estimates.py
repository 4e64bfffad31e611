"""Estimated throughput, which moves only when a model's kernels do."""

from vitbench.gate.outcomes import Change, Verdict, listed
from vitbench.schema.estimates import Estimate
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record

_METRIC = "estimated_throughput"


def _grown(before: dict[str, float], after: dict[str, float], total: float) -> list[str]:
    growth = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    largest = max(map(abs, growth.values()), default=0)
    named = sorted(
        (name for name in growth if abs(growth[name]) > largest / 10), key=lambda n: -abs(growth[n])
    )
    return [f"{name or 'the model itself'} {growth[name] / total:+.1%}" for name in named]


def _detail(old: Estimate, new: Estimate, by_module: bool) -> str:
    total = 1 / old.throughput_ips
    where = f", in {listed(_grown(old.by_module, new.by_module, total))}" if by_module else ""
    kinds = listed(_grown(old.by_kind, new.by_kind, total))
    return f"Estimated for {new.settings}, not measured. Its time moved in {kinds}{where}."


def compare(before: Record, after: Record, tolerance: float) -> list[Change]:
    old, new = before.estimate, after.estimate
    if after.case.estimate_for is None:
        return []
    if new is None:
        verdict: Verdict = "not compared" if old else "inconclusive"
        return [
            Change(
                _METRIC,
                verdict,
                detail=f"There is no estimate. {after.missing.get('estimate', '')}",
            )
        ]
    if old is None or (old.profile, old.batch_size) != (new.profile, new.batch_size):
        detail = "The earlier side has no estimate from this profile. For a baseline, use --update."
        return [Change(_METRIC, "inconclusive", detail=detail)]
    ratio = round(new.throughput_ips / old.throughput_ips, 9)
    if ratio == 1:
        return [
            Change(_METRIC, "unchanged", old.throughput_ips, old.throughput_ips, Quantity(1, 1, 1))
        ]
    verdict = (
        "unchanged" if abs(ratio - 1) <= tolerance else "regressed" if ratio < 1 else "improved"
    )
    detail = _detail(
        old, new, by_module=("**" in before.case.modules) == ("**" in after.case.modules)
    )
    return [
        Change(
            _METRIC,
            verdict,
            old.throughput_ips,
            new.throughput_ips,
            Quantity.exactly(ratio),
            detail,
        )
    ]
