"""Tables and their cells, as Markdown and CSV. A user's text stays text in each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from vitbench.results import flat as flat
from vitbench.results import units as units
from vitbench.results.conditions import mixed_methods as mixed_methods
from vitbench.results.published import accuracy as accuracy
from vitbench.results.row import Row
from vitbench.schema import metrics as metrics
from vitbench.schema import words
from vitbench.schema.metrics import METRICS as METRICS
from vitbench.store import spreadsheets
from vitbench.timing import ratios as ratios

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
    about: Sequence[Sequence[Row]] = ()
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

        return spreadsheets.as_csv(self.full_header, (map(plain, row) for row in self.body))


def markdown_text(text: object) -> str:
    """Return one line, in which nothing is taken for markup, HTML, mathematics or a table's edge."""
    line = words.one_line(str(text))
    # An underscore between letters is plain text already.
    line = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-])", r"\\\1", line)
    line = re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
