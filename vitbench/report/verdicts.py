"""Verdicts as a reader meets them: whom each is about, why, and where its evidence is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vitbench.claims.evidence import Verdict
from vitbench.report.tables import Cell, Table
from vitbench.results.row import Row
from vitbench.schema import words
from vitbench.schema.case import Plan
from vitbench.schema.metrics import METRICS
from vitbench.suite import claim_keys

_HEADINGS = {"low": "95% from", "high": "95% to", "H": "Height", "W": "Width"}
_PLAIN_KEYS = ("model", "size", "pixels", "tokens", "module", "observed", "formula", "claimed")


class JudgedClaim(NamedTuple):
    verdict: Verdict
    number: int
    #: Its models and metric.
    subject: str
    reason: str
    points: Table
    rows: Sequence[Row]

    @property
    def title(self) -> str:
        return words.one_line(self.verdict.statement or self.verdict.id)

    @property
    def anchor(self) -> str:
        return f"claim-{self.number}"

    @property
    def outcome(self) -> str:
        reached, expected = self.verdict.verdict, self.verdict.expect
        if not self.verdict.as_expected:
            return f"{reached}, but expected {'to hold' if expected == 'holds' else expected}"
        return f"{reached}, as expected" if expected in ("refuted", "inconclusive") else reached


def _subject(claim: claim_keys.AnyClaim, plan: Plan) -> str:
    labels = (plan.cases[point.case].label for point in plan.points.get(claim.id, ()))
    metric, module = getattr(claim, "metric", None), getattr(claim, "module", None)
    what = METRICS[metric].title if metric in METRICS else (metric or "a property").capitalize()
    return words.one_line(f"{what} of {f'{module} in ' if module else ''}{words.listed(labels)}")


def _uneven_growth(claim: claim_keys.AnyClaim, verdict: Verdict) -> str | None:
    """Explain a refuted linear claim by padding, if that is the cause.

    Padding bends a line through two sizes, and the next size then looks cheaper than linear.
    """
    linear = isinstance(claim, claim_keys.Scaling) and claim.degree == 1 and not claim.tokens
    if not linear or "counterexample" not in verdict.evidence or "law" in verdict.evidence:
        return None
    points = verdict.evidence["points"]
    rates = [point["value"] / point["pixels"] for point in points]
    peak = rates.index(max(rates))
    if peak == 0 or not (floor := min(rates[:peak])):
        return None
    return (
        f"Each pixel costs {rates[peak] / floor - 1:.1%} more at {points[peak]['size']} than at "
        f"{points[rates.index(floor)]['size']}, so no straight line fits all {len(points)} sizes."
    )


def _points(points: Sequence[Mapping[str, Any]], metric: str | None) -> Table:
    """Tabulate a claim's evidence, with every digit of an exact count."""

    def cell(value: object) -> Cell:
        if isinstance(value, int | float):
            whole = isinstance(value, int) or value.is_integer()
            return Cell(f"{int(value):,}" if whole else f"{value:,.5g}", value)
        return Cell("" if value is None else str(value))

    headings = _HEADINGS | {key: key.capitalize() for key in (*_PLAIN_KEYS, "share", "error")}
    if metric in METRICS:
        title, unit = METRICS[metric].title, METRICS[metric].unit.raw
        headings["value"] = title if unit.lower() == title.lower() else f"{title} ({unit})"
    keys = list(dict.fromkeys(key for point in points for key in point if point[key] is not None))
    body = [[cell(point.get(key)) for key in keys] for point in points]
    return Table([headings.get(key, key) for key in keys], body)


def described(
    claims: Sequence[claim_keys.AnyClaim],
    verdicts: Sequence[Verdict],
    plan: Plan,
    rows: Mapping[str, Row],
) -> list[JudgedClaim]:
    """Describe each verdict. Those that the suite did not expect come first."""

    def rows_of(claim: claim_keys.AnyClaim) -> list[Row]:
        ids = dict.fromkeys(plan.cases[point.case].id for point in plan.points.get(claim.id, ()))
        return [rows[case] for case in ids if case in rows]

    judged = [
        JudgedClaim(
            verdict,
            number,
            _subject(claim, plan),
            _uneven_growth(claim, verdict) or verdict.evidence["summary"],
            _points(verdict.evidence.get("points", []), getattr(claim, "metric", None)),
            rows_of(claim),
        )
        for number, (claim, verdict) in enumerate(zip(claims, verdicts, strict=True), 1)
    ]
    return sorted(judged, key=lambda claim: claim.verdict.as_expected)


def table(claims: Sequence[JudgedClaim]) -> Table:
    body = [
        [
            Cell(claim.title, link=claim.anchor),
            Cell(
                claim.outcome, look=claim.verdict.verdict if claim.verdict.as_expected else "alarm"
            ),
            Cell(claim.subject),
            Cell(claim.reason),
        ]
        for claim in claims
    ]
    return Table(["Claim", "Verdict", "About", "Evidence"], body, about=[c.rows for c in claims])
