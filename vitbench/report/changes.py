"""What changed from one run to another."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from vitbench.analysis import intervals
from vitbench.render.tables import ESTIMATE, Cell, Table
from vitbench.report import sides
from vitbench.report.sides import Matched, Side
from vitbench.results import columns
from vitbench.results.columns import Column
from vitbench.results.entries import grouped
from vitbench.schema import metrics, words
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Gap, Record

Kind = Literal["exact", "timing", "noise", "undecided"]
# Twice the MACs would only repeat them, and the times of loading a file are taken once.
_SKIPPED = ("flops", "export_time", "load_time", "first_call")
_MEMORY = ("memory", "activation_memory")
_ALWAYS_EXACT = (*metrics.COUNTED, "predicted_memory", "int8_share", "file_size")


class Change(NamedTuple):
    before: Record
    after: Record
    column: Column
    kind: Kind
    #: Why it decides nothing, if it does not.
    doubt: str = ""

    @property
    def values(self) -> tuple[float, float]:
        old, new = (self.column.read(entry) for entry in (self.before, self.after))
        return old.value if old else math.nan, new.value if new else math.nan

    @property
    def size(self) -> float:
        old, new = self.values
        return abs(math.log(new / old)) if old > 0 and new > 0 else math.inf

    def amounts(self) -> list[Cell]:
        """With as many digits as it takes to tell the two apart."""
        if self.column.source != "metric":
            return [Cell("none" if math.isnan(v) else f"{v:g}", v) for v in self.values]
        name, prefix = self.column.name, ESTIMATE if self.column.is_estimate else ""
        texts = [
            "none" if math.isnan(v) else prefix + metrics.with_unit(name, v) for v in self.values
        ]
        if texts[0] == texts[1] and self.kind == "exact":
            unit = "" if name in metrics.COUNTED else f" {METRICS[name].unit.raw}"
            texts = [f"{value:,.15g}{unit}" for value in self.values]
        signs = ("†" if self.column.doubts(entry) else "" for entry in (self.before, self.after))
        return [Cell(t + s, v) for t, s, v in zip(texts, signs, self.values, strict=True)]

    def in_words(self) -> str:
        old, new = self.values
        top, bottom = self.column.read(self.after), self.column.read(self.before)
        if top is None or bottom is None:
            return ""
        if self.column.source != "metric" or not (old and new):
            return f"{new - old:+.4g}"
        if self.kind == "timing":
            ratio = intervals.ratio(top, bottom) if new > old else intervals.ratio(bottom, top)
            word = "faster" if (new > old) == self.column.higher_is_better else "slower"
            return f"{ratio.value:.2f}× {word} ({ratio.low:.2f} to {ratio.high:.2f})"
        if max(new / old, old / new) >= 2:
            return f"{metrics.number(max(new / old, old / new))}× {'more' if new > old else 'less'}"
        percent = 100 * (new / old - 1)
        return f"{'+' if percent > 0 else ''}{metrics.number(percent)}%"


def _doubt(before: Record, after: Record, column: Column) -> str:
    """Why a difference in this figure would prove nothing."""
    name, both = column.name, (before, after)
    if lacking := next((entry for entry in both if not column.read(entry)), None):
        return f"one run has none: {lacking.why_empty(name)}"
    if name in metrics.PER_BATCH and before.batch_size != after.batch_size:
        return f"batch {after.batch_size} against {before.batch_size}"
    if doubts := [text for entry in both for text in column.doubts(entry)]:
        return doubts[0]
    if column.is_estimate:
        return "an estimate"
    if name in metrics.TIMED:
        bare = any(entry.figures[name].low == entry.figures[name].high for entry in both)
        return "no interval" if bare else ""
    exact = name in _ALWAYS_EXACT or (name in _MEMORY and all(e.has_exact_memory for e in both))
    return "" if exact else "no interval"


def _of_pair(before: Record, after: Record, rounded: bool) -> Iterator[Change]:
    """`rounded` is for timm's tables, which have few figures, and those to two decimals."""
    for column in columns.scores([before, after]):
        if column.read(before) and column.read(after) not in (None, column.read(before)):
            yield Change(before, after, column, "exact")
    for name in (name for name in METRICS if name not in _SKIPPED):
        column, old, new = (
            columns.of_metric(name),
            before.figures.get(name),
            after.figures.get(name),
        )
        if old is None or new is None:
            explained = rounded or before.status != "ok" or after.status != "ok"
            if old and not explained and after.gap(name) is not Gap.NOT_ASKED:
                yield Change(before, after, column, "undecided", _doubt(before, after, column))
            continue
        tolerance = 0.00501 * column.scale if rounded and name in metrics.COUNTED else 0
        if abs(new.value - old.value) <= tolerance and name not in metrics.TIMED:
            continue
        if doubt := _doubt(before, after, column):
            yield Change(before, after, column, "undecided", doubt)
        elif name not in metrics.TIMED:
            yield Change(before, after, column, "exact")
        elif column.decides(before) and column.decides(after):
            yield Change(before, after, column, "timing" if intervals.order(new, old) else "noise")


def figures(base: Side, other: Side, matched: Matched) -> list[Change]:
    """Largest first."""
    rounded = base.is_timm or other.is_timm
    found = (change for pair in matched.pairs for change in _of_pair(*pair, rounded))
    return sorted(found, key=lambda change: -change.size)


def figure_table(changes: Sequence[Change], kind: Kind) -> Table:
    """A change that is the same in several cases of a model, as in its parameters, has one row."""
    rows: dict[tuple[object, ...], list[Change]] = {}
    for change in (each for each in changes if each.kind == kind):
        key = change.after.name, change.column.name, str(change.values), change.doubt
        rows.setdefault(key, []).append(change)
    body = []
    for first, *same in rows.values():
        cases = [first.after, *(change.after for change in same)]
        sizes = {entry.ran.size_text for entry in cases}
        one_setting = len({entry.variant for entry in cases}) == 1
        body.append(
            [
                Cell(first.after.title if one_setting else first.after.name),
                Cell(sizes.pop() if len(sizes) == 1 else f"{len(sizes)} sizes"),
                Cell(first.column.heading if first.column.is_score else first.column.title),
                *first.amounts(),
                Cell(first.doubt) if kind == "undecided" else Cell(first.in_words(), first.size),
            ]
        )
    last = "Why not" if kind == "undecided" else "Change"
    return Table(["Model", "Size", "Figure", "Before", "After", last], body)


def newly_failing(matched: Matched) -> list[tuple[Record, Record]]:
    return [(a, b) for a, b in matched.pairs if a.status != b.status and b.status != "ok"]


def status_table(matched: Matched) -> Table:
    failing = newly_failing(matched)
    mended = [(a, b) for a, b in matched.pairs if a.status != "ok" and b.status == "ok"]
    body = [
        [
            Cell(after.title),
            Cell(after.ran.size_text),
            Cell(before.outcome),
            Cell(after.outcome, look="holds" if after.status == "ok" else "alarm"),
            Cell(after.reason or ""),
        ]
        for before, after in (*failing, *mended)
    ]
    return Table(["Model", "Size", "Before", "After", "Reason"], body)


def verdict_table(base: Side, other: Side) -> Table:
    if base.is_timm or other.is_timm:
        return Table([], [])
    absent, body = ("no such claim", ""), []
    for claim in {**base.verdicts, **other.verdicts}:
        (was, _), (now, why) = (side.verdicts.get(claim, absent) for side in (base, other))
        if was != now:
            flipped = claim in base.verdicts and claim in other.verdicts
            body.append(
                [Cell(claim), Cell(was), Cell(now, look="alarm" if flipped else ""), Cell(why)]
            )
    body.sort(key=lambda row: row[2].look != "alarm")
    return Table(["Claim", "Before", "After", "Evidence now"], body)


def _edits(before: Record, after: Record) -> str:
    old, new = sides.recipe(before), sides.recipe(after)
    if before.name != after.name and old == new:
        return f"was called {before.name}"
    return "; ".join(
        f"{key} from {old.get(key, 'the default')} to {new.get(key, 'the default')}"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    )


def model_table(base: Side, other: Side, matched: Matched) -> Table:
    """Models that were changed, added or removed, and cases that only one run has."""
    rows = {}
    for before, after in () if base.is_timm or other.is_timm else matched.pairs:
        if edits := _edits(before, after):
            rows[after.name, "changed"] = edits
    for side, word, alone in ((0, "removed", matched.removed), (1, "added", matched.added)):
        in_both = {pair[side].name for pair in matched.pairs}
        for name, own in grouped(alone, lambda entry: entry.name).items():
            cases = [", ".join(filter(None, [e.ran.size_text, e.variant])) for e in own]
            detail = (
                "; ".join(cases) if name in in_both else words.listed(e.ran.size_text for e in own)
            )
            if failed := next((entry for entry in own if entry.status == "error"), None):
                detail += f". It failed: {failed.reason}"
            rows[name, f"cases {word}" if name in in_both else word] = detail
    body = [[Cell(name), Cell(word), Cell(detail)] for (name, word), detail in rows.items()]
    return Table(["Model", "Change", "Detail"], body)
