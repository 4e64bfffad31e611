"""Tables as LaTeX, Markdown and CSV. A user's text stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vitbench.analysis import intervals
from vitbench.report import entries as entries_of
from vitbench.report import published
from vitbench.report.entries import Entry
from vitbench.runs import rows
from vitbench.schema import metrics
from vitbench.schema.errors import InputError, did_you_mean
from vitbench.schema.metrics import METRICS

COLUMNS = (*METRICS, "top1")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$^\dagger$",
}


@dataclass(frozen=True)
class Cell:
    """`value` is the unrounded number behind the text, for CSV and for sorting."""

    text: str = ""
    value: float | None = None


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    body: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    @property
    def numeric(self) -> list[bool]:
        return [any(row[i].value is not None for row in self.body) for i in range(len(self.header))]

    def markdown(self) -> str:
        def line(texts: Sequence[str]) -> str:
            return f"| {' | '.join(map(markdown_text, texts))} |"

        rule = "|" + "".join("---:|" if numeric else "---|" for numeric in self.numeric)
        lines = [line(self.header), rule, *(line([cell.text for cell in row]) for row in self.body)]
        return "\n\n".join(["\n".join(lines), *map(markdown_text, self.notes)]) + "\n"

    def latex(self) -> str:
        def line(texts: Sequence[str]) -> str:
            return (
                " & ".join(" ".join(t.split()).translate(str.maketrans(_LATEX)) for t in texts)
                + r" \\"
            )

        note_cell = rf"\multicolumn{{{len(self.header)}}}{{p{{0.9\linewidth}}}}"
        lines = [
            r"% Needs \usepackage{booktabs}.",
            rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in self.numeric)}}}",
            *(r"\toprule", line(self.header), r"\midrule"),
            *(line([cell.text or "--" for cell in row]) for row in self.body),
            r"\bottomrule",
            *(rf"{note_cell}{{\footnotesize {line([note])[:-3]}}} \\" for note in self.notes),
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        values = (
            [cell.text if cell.value is None else cell.value for cell in row] for row in self.body
        )
        return rows.as_csv(self.header, values)


def markdown_text(text: object) -> str:
    """One line, in which nothing is taken for markup, HTML, mathematics or a table's edge."""
    line = " ".join(str(text).split())
    # An underscore between letters is plain text already.
    line = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-])", r"\\\1", line)
    line = re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def figure_cell(entry: Entry, metric: str) -> Cell:
    if (estimate := entry.figures.get(metric)) is None:
        return Cell()
    dagger = "†" if entry.uncounted and metric in ("macs", "flops") else ""
    return Cell(
        metrics.with_interval(metric, estimate) + dagger,
        estimate.value / METRICS[metric].unit.scale,
    )


def ratio_cell(entry: Entry, base: Entry | None, metric: str) -> Cell:
    top, bottom = entry.figures.get(metric), base.figures.get(metric) if base else None
    if top is None or bottom is None or not (top.value and bottom.value):
        return Cell()
    if base and metric in metrics.PER_BATCH and entry.batch_size != base.batch_size:
        return Cell()
    value, low, high = intervals.ratio(top, bottom)
    has_interval = entry is not base and top.low < top.high and bottom.low < bottom.high
    return Cell(f"{value:.2f}×" + f" ({low:.2f} to {high:.2f})" * has_interval, value)


def top1_cells(entry: Entry) -> list[Cell]:
    if (found := published.accuracy(entry.case)) is None:
        return [Cell(), Cell()]
    setting = f"{found.resolution} px, {published.PRETRAINING[found.pretraining]}"
    return [Cell(f"{found.top1:.1f}", found.top1), Cell(setting)]


TOP1_HEADER = ["Published top-1 (%)", "Published for"]


def efficiency(
    entries: Sequence[Entry], columns: Sequence[str] | None = None, relative_to: str | None = None
) -> Table:
    """A row for each case. `relative_to` adds ratios to that model at the same size and settings."""
    for column in columns or ():
        if column not in COLUMNS:
            hint = did_you_mean(column, COLUMNS) or f" The columns are {', '.join(COLUMNS)}."
            raise InputError(f"There is no column {column!r}.{hint}")
    usual = metrics.shown_in("table")
    columns = columns or [c for c in usual if any(c in entry.figures for entry in entries)]
    bases = {(e.case.size, e.variant): e for e in entries if e.case.label == relative_to}
    bases = bases or {(e.case.size, e.variant): e for e in entries if e.case.model == relative_to}
    if relative_to is not None and not bases:
        hint = did_you_mean(relative_to, {entry.case.label for entry in entries})
        raise InputError(f"This run has no model {relative_to!r}.{hint}")
    varied = any(entry.variant for entry in entries)
    largest = any(entry.case.batch_size == "max" for entry in entries)
    remarks = [
        "; ".join([*[entry.status] * (entry.status != "ok"), *entry.warnings]) for entry in entries
    ]
    remarked = any(remarks)
    header = ["Model", "Size", *["Settings"] * varied, *["Batch"] * largest]
    for column in columns:
        if column == "top1":
            header += TOP1_HEADER
        else:
            header += [
                METRICS[column].heading,
                *[f"{METRICS[column].title} / {relative_to}"] * bool(bases),
            ]
    body = []
    for entry, remark in zip(entries, remarks, strict=True):
        row = [Cell(" ".join(entry.case.label.split())), Cell(entry.case.size_text)]
        row += [Cell(entry.variant)] * varied
        row += [Cell(str(entry.batch_size or ""), entry.batch_size)] * largest
        base = bases.get((entry.case.size, entry.variant))
        for column in columns:
            if column == "top1":
                row += top1_cells(entry)
            else:
                row += [
                    figure_cell(entry, column),
                    *[ratio_cell(entry, base, column)] * bool(bases),
                ]
        body.append(row + [Cell(remark)] * remarked)
    timed = any(column in metrics.TIMED for column in columns)
    notes = [f"Settings: {entries_of.shared_settings(entries)}. Counts are for one image."]
    notes[0] += " Timings are medians, with half the width of their 95% interval." * timed
    notes += filter(None, [entries_of.uncounted_note(entries)])
    return Table(header + ["Status"] * remarked, body, notes if entries else [])


def of_points(points: Sequence[dict[str, object]]) -> Table:
    """A claim's evidence, with every digit of an exact count."""

    def cell(value: object) -> Cell:
        if isinstance(value, int | float):
            whole = isinstance(value, int) or value.is_integer()
            return Cell(f"{int(value):,}" if whole else f"{value:,.5g}", value)
        return Cell("" if value is None else str(value))

    keys = list(dict.fromkeys(key for point in points for key in point if point[key] is not None))
    return Table(keys, [[cell(point.get(key)) for key in keys] for point in points])
