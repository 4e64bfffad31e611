"""What every judge works from, and what it gives back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from vitbench.results import units
from vitbench.schema import metrics
from vitbench.schema.axes import Frozen
from vitbench.schema.case import Case, Plan
from vitbench.schema.costs import lineage, module_matches
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.suite import claim_keys

Ruling = Literal["holds", "refuted", "inconclusive"]


class Inconclusive(Exception):
    """The records cannot decide the claim. The message says why."""


class Finding(NamedTuple):
    outcome: Ruling
    summary: str
    details: dict[str, Any]


class Verdict(Frozen):
    """An entry of claims.json."""

    id: str
    verdict: Ruling
    expect: str
    kind: str
    statement: str | None
    source: str | None
    note: str | None
    evidence: dict[str, Any]

    @property
    def as_expected(self) -> bool:
        return self.expect in ("any", self.verdict)


@dataclass(frozen=True)
class Observation:
    record: Record
    side: int
    variables: dict[str, Fraction]

    @property
    def case(self) -> Case:
        return self.record.ran

    def lacks(self, what: str) -> Inconclusive:
        why = self.record.missing.get(what) or self.record.reason or "It was not measured."
        return Inconclusive(f"{self.case.label} at {self.case.size_text} has no {what}. {why}")

    def matching(self, pattern: str, modules: Iterable[str]) -> list[str]:
        if matched := [name for name in modules if module_matches(pattern, name)]:
            return matched
        counts = self.record.counts
        top = [name for name in (counts.by_module if counts else ()) if name and "." not in name]
        raise Inconclusive(
            f"{self.case.label} has no module {pattern!r} that ran. Its parts are {', '.join(top)}."
        )

    def figure(self, metric: str, module: str | None = None) -> Quantity:
        """Return the case's figure or, for a pattern, the sum over the modules that match it."""
        record = self.record
        if record.counts is None or metric not in record.figures:
            raise self.lacks(metric)
        if not record.decides(metric):
            doubts = " and ".join(record.doubts(metric))
            raise Inconclusive(
                f"For {self.case.describe()}, {doubts}. {record.reason or ''}".strip()
            )
        if module is None:
            return record.figures[metric]
        modules = self.matching(module, record.counts.by_module)
        return Quantity.exactly(self.of_modules(metric, modules))

    def of_modules(self, metric: str, names: Sequence[str]) -> int:
        """Sum a count over modules, with no nested module or tied weight counted twice."""
        assert self.record.counts
        chosen, by_module = set(names), self.record.counts.by_module
        outermost = {n: by_module[n] for n in names if chosen.isdisjoint(lineage(n)[:-1])}
        if metric == "params":
            tied = {key: size for m in outermost.values() for key, size in m.tied.items()}
            return sum(m.params - sum(m.tied.values()) for m in outermost.values()) + sum(
                tied.values()
            )
        if unseen := next((name for name, module in outermost.items() if module.unseen), None):
            raise Inconclusive(
                f"{self.case.label} never calls {unseen} as a module, so its work cannot be told "
                "from its parent's."
            )
        field, factor = ("macs", 2) if metric == "flops" else (metric, 1)
        return factor * sum(getattr(module, field) for module in outermost.values())

    def point(self, estimate: Quantity, **more: Any) -> dict[str, Any]:
        """Return one row of a claim's evidence."""
        interval = (
            {"low": estimate.low, "high": estimate.high} if estimate.low < estimate.high else {}
        )
        place = {"model": self.case.label, "size": self.case.size_text, "pixels": self.case.pixels}
        return {**place, "value": estimate.value, **interval, **more}


def observations(
    plan: Plan, claim: claim_keys.AnyClaim, results: Mapping[str, Record]
) -> list[Observation]:
    observed = []
    for place, side, variables in plan.points.get(claim.id, ()):
        case = plan.cases[place]
        if (record := results.get(case.id)) is None:
            raise Inconclusive(f"This run has no record of {case.label} at {case.size_text}.")
        observed.append(Observation(record, side, {k: Fraction(v) for k, v in variables.items()}))
    _require_the_sizes_asked_for(claim, observed)
    if not observed:
        raise Inconclusive("No point of the grid meets the conditions in `where`.")
    if getattr(claim, "metric", "macs") not in (*metrics.COUNTED, "shape", "tokens"):
        _require_one_kind_of_hardware(observed)
    batches = {observation.record.batch_size for observation in observed} - {None}
    if getattr(claim, "metric", None) in metrics.PER_BATCH and len(batches) > 1:
        raise Inconclusive("Its cases ran at unlike batch sizes. Give the claim a `batch_size`.")
    return observed


def _require_the_sizes_asked_for(
    claim: claim_keys.AnyClaim, observations: Sequence[Observation]
) -> None:
    """Refuse a model that ran at its own fixed size, if the claim is about another."""
    names_sizes = getattr(claim, "resolution", None) or getattr(claim, "resolutions", None)
    alike = (
        len({observation.case.size for observation in observations})
        == 1
        == len({e.record.case.size for e in observations})
    )
    for observation in observations:
        if observation.case.size != observation.record.case.size and (
            names_sizes or not alike or _uses_sides(claim)
        ):
            raise Inconclusive(
                f"{observation.case.label} has a fixed input, and ran at {observation.case.size_text}, not at "
                f"{observation.record.case.size_text}."
            )


def _uses_sides(claim: claim_keys.AnyClaim) -> bool:
    texts = [*claim.equals, *claim.let.values()] if isinstance(claim, claim_keys.Formula) else []
    return any(re.search(r"\b[HW]\b", text) for text in texts)


def _require_one_kind_of_hardware(observations: Sequence[Observation]) -> None:
    hardware = {
        observation.record.conditions.hardware
        for observation in observations
        if observation.record.conditions
    }
    if len(hardware) > 1:
        raise Inconclusive(f"Its cases ran on unlike hardware: {', '.join(sorted(hardware))}.")


def shown(metric: str, value: float) -> str:
    """Format a value: counts in full, so that a reviewer can check them, and the rest with a unit."""
    return f"{round(value):,}" if metric in metrics.COUNTED else units.with_unit(metric, value)


def without_the_batch(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Drop the batch from one image's output shape.

    An axis longer than one holds tokens or windows.
    """
    if len(shape) == 3 and shape[0] > 1 and shape[1] == 1:  # tokens first, as in nn.Transformer
        return shape[0], shape[2]
    return shape[1:] if shape[:1] == (1,) else shape
