"""Verdicts on a suite's claims, from stored records alone."""

from collections.abc import Callable, Mapping
from typing import Any

from vitbench.claims import comparison, equalities, scaling
from vitbench.claims.evidence import Finding, Inconclusive, Verdict, observations
from vitbench.schema import metrics
from vitbench.schema.case import Plan
from vitbench.schema.record import Record
from vitbench.suite.claim_keys import SuiteToJudge

_JUDGES: dict[str, Callable[..., Finding]] = {
    "scaling": scaling.judge,
    "formula": equalities.judge_formula,
    "value": equalities.judge_value,
    "property": equalities.judge_property,
    "comparison": comparison.judge,
}


def judge(suite: SuiteToJudge, plan: Plan, results: Mapping[str, Record]) -> list[Verdict]:
    verdicts = []
    for claim in suite.claims:
        evidence: dict[str, Any]
        try:
            observed = observations(plan, claim, results)
            finding = _JUDGES[claim.kind](claim, observed)
            outcome, evidence = finding.outcome, {"summary": finding.summary, **finding.details}
            is_timed = getattr(claim, "metric", None) in metrics.TIMED
            if is_timed and any(observation.record.timed_once() for observation in observed):
                evidence["summary"] += (
                    " With one round, drift between cases is not in the intervals."
                )
        except Inconclusive as reason:
            outcome, evidence = "inconclusive", {"summary": str(reason)}
        stated = claim.model_dump(include={"id", "kind", "statement", "source", "note", "expect"})
        verdicts.append(Verdict(**stated, verdict=outcome, evidence=evidence))
    return verdicts
