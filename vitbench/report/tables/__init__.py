"""Tables and their cells, as Markdown and CSV. A user's text stays text in each."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from vitbench.results import methods
from vitbench.results.published import accuracy
from vitbench.schema import metrics, words
from vitbench.schema.metrics import METRICS
from vitbench.schema.record import Record
from vitbench.store import rows
from vitbench.timing import ratios

#: A "gap" says why there is no figure. The last four are for verdicts.
Look = Literal["", "best", "estimate", "gap", "holds", "refuted", "inconclusive", "alarm"]
_EMPHASIS = {"best": "**", "alarm": "**", "estimate": "*"}
ESTIMATE = "~"


@dataclass(frozen=True)
class Cell:
    """`value` is the unrounded number behind the text, for CSV and for sorting."""

    text: str = ""
    value: float | None = None
    look: Look = ""
    #: The id of a place on the same page.
    link: str | None = None
    #: The signs of its footnotes.
    signs: str = ""
    #: Small print under it on a page. For a gap it is the reason, which Markdown gives too.
    detail: str = ""

    @property
    def signed(self) -> str:
        return self.text + self.signs

    def markdown(self) -> str:
        reason = f": {self.detail}" if self.detail and self.look == "gap" else ""
        text = markdown_text(self.text + reason)
        text = f"[{text}](#{self.link})" if self.link else text
        emphasis = _EMPHASIS.get(self.look, "")
        return f"{emphasis}{text}{emphasis}{markdown_text(self.signs)}"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    body: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    caption: str = ""
    #: The title of each group of rows, by the index of its first row. A title may be empty.
    sections: Mapping[int, str] = field(default_factory=dict)
    #: For each column, a heading above its own, which it shares with its neighbours.
    spans: Sequence[str] = ()
    #: For each row, its cases, by which a page's filter and legends show or hide it.
    about: Sequence[Sequence[Record]] = ()
    #: So many columns after the first say which case a row is. A phone folds them into the first.
    naming: int = 0

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.header)) if any(row[i].text for row in self.body)]
        body = [[row[i] for i in kept] for row in self.body]
        return replace(self, header=[self.header[i] for i in kept], body=body)

    @property
    def numeric(self) -> list[bool]:
        return [
            any(row[i].value is not None or row[i].look == "gap" for row in self.body)
            for i in range(len(self.header))
        ]

    @property
    def full_header(self) -> list[str]:
        spans = self.spans or [""] * len(self.header)
        return [", ".join(filter(None, pair)) for pair in zip(spans, self.header, strict=True)]

    def markdown(self) -> str:
        def line(texts: Sequence[str]) -> str:
            return f"| {' | '.join(texts)} |"

        rule = "|" + "".join("---:|" if numeric else "---|" for numeric in self.numeric)
        lines = [line([markdown_text(heading) for heading in self.full_header]), rule]
        for index, row in enumerate(self.body):
            title = self.sections.get(index)
            if title or (index and title is not None):
                lines.append(line([title and f"*{markdown_text(title)}*"] + [""] * (len(row) - 1)))
            lines.append(line([cell.markdown() for cell in row]))
        parts = [markdown_text(self.caption), "\n".join(lines), *map(markdown_text, self.notes)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def csv(self) -> str:
        def plain(cell: Cell) -> object:
            if cell.look == "gap":
                return None
            return cell.text if cell.value is None else cell.value

        return rows.as_csv(self.full_header, (map(plain, row) for row in self.body))


def markdown_text(text: object) -> str:
    """One line, in which nothing is taken for markup, HTML, mathematics or a table's edge."""
    line = words.one_line(str(text))
    # An underscore between letters is plain text already.
    line = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-])", r"\\\1", line)
    line = re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def figure_cell(entry: Record, metric: str) -> Cell:
    if (estimate := entry.figures.get(metric)) is None:
        return Cell()
    text = metrics.with_interval(metric, estimate) + entry.dagger(metric)
    value = estimate.value / METRICS[metric].unit.scale
    if metrics.is_estimate(metric):
        return Cell(ESTIMATE + text, value, "estimate")
    return Cell(text, value)


def ratio_heading(title: str, metric: str, base: str) -> str:
    return f"{title} − {base}" if metric in metrics.SCORED else f"{title} / {base}"


def ratio_cell(
    entry: Record, base: Record | None, metric: str, one_run: bool = True, marks: bool = True
) -> Cell:
    """For a score, a paired difference. Without `marks`, the caller gives a doubt its own sign."""
    if metric in metrics.SCORED:
        pair = [ratios.figure_of(e, metric) for e in (entry, base) if e and metric in e.figures]
        ahead = ratios.lead(pair[0], pair[1], metric) if len(pair) == 2 else None
        sign = (entry.dagger(metric) or base.dagger(metric)) if base and marks else ""
        if entry is base and pair:
            return Cell("0", 0)
        return Cell(metrics.points(ahead, "+") + sign, ahead.value) if ahead else Cell()
    if base is None or not all(
        metric in e.figures and e.figures[metric].value for e in (entry, base)
    ):
        return Cell()
    if metric in metrics.PER_BATCH and entry.batch_size != base.batch_size:
        return Cell()
    if methods.are_mixed((entry, base), metric):
        return Cell("unlike methods", look="gap")
    top, bottom = (ratios.figure_of(each, metric) for each in (entry, base))
    value, low, high = (ratios.ratio if one_run else ratios.between_runs)(top, bottom, metric)
    text, dagger = f"{value:.2f}×", entry.dagger(metric) or base.dagger(metric)
    sign = dagger if marks else ""
    if metrics.is_estimate(metric):
        return Cell(ESTIMATE + text + sign, value, "estimate")
    if entry is not base and not (top.absolute.is_point or bottom.absolute.is_point):
        tied = ", tied" if low <= 1 <= high and not dagger else ""
        text += f" ({low:.2f} to {high:.2f}{tied})"
    return Cell(text + sign, value)


def _top1(entry: Record) -> Cell:
    found = accuracy.of(entry.ran)
    return Cell(f"{found.top1:.1f}", found.top1) if found else Cell()


def published_for(found: accuracy.Accuracy) -> str:
    weights = f" ({found.weights})" if found.weights else ""
    return f"{found.resolution} px, {accuracy.PRETRAINING[found.pretraining]}{weights}"


def _top1_setting(entry: Record) -> Cell:
    """A case that was not the one scored only points to that one."""
    if (found := accuracy.nearest(entry.ran)) is None:
        return Cell()
    other = "" if accuracy.of(entry.ran) else f"not this case: {found.top1:.1f}% in fp32 at "
    return Cell(other + published_for(found))


#: A heading, and how to fill the column under it.
Field = tuple[str, Callable[[Record], Cell]]
TOP1_FIELDS: list[Field] = [("Published top-1 (%)", _top1), ("Published for", _top1_setting)]
