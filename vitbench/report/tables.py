"""Tables as LaTeX, Markdown and CSV. A user's text stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vitbench.analysis import intervals, ratios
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
    return Cell(
        metrics.with_interval(metric, estimate) + entry.dagger(metric),
        estimate.value / METRICS[metric].unit.scale,
    )


def ratio_cell(entry: Entry, base: Entry | None, metric: str, one_run: bool = True) -> Cell:
    """Across runs nothing was paired, so the absolute intervals give the ratio's."""
    if base is None or not all(
        metric in e.figures and e.figures[metric].value for e in (entry, base)
    ):
        return Cell()
    if metric in metrics.PER_BATCH and entry.batch_size != base.batch_size:
        return Cell()
    top, bottom = entry.figures[metric], base.figures[metric]
    if one_run:
        value, low, high = ratios.ratio(entry.figure(metric), base.figure(metric), metric)
    else:
        value, low, high = intervals.ratio(top, bottom)
    text, dagger = f"{value:.2f}×", entry.dagger(metric) or base.dagger(metric)
    if entry is not base and top.low < top.high and bottom.low < bottom.high:
        tied = ", tied" if low <= 1 <= high and not dagger else ""
        text += f" ({low:.2f} to {high:.2f}{tied})"
    return Cell(text + dagger, value)


def _fastest_rivals(entries: Sequence[Entry], metric: str) -> dict[int, Entry]:
    """For each entry, by `id`, the fastest of those that it may be compared with."""
    found: dict[int, Entry] = {}
    for group in entries_of.rivals(entry for entry in entries if metric in entry.paired):
        if len(group) > 1 and (ranked := entries_of.best_first(group, metric)):
            found |= {id(entry): ranked[0] for entry in group}
    return found


def _notes(entries: Sequence[Entry], columns: Sequence[str], has_ratios: bool) -> list[str]:
    notes = [f"Settings: {entries_of.shared_settings(entries)}. Counts are for one image."]
    if timed := [column for column in columns if column in metrics.TIMED]:
        notes.append("Timings have their absolute 95% interval, or half its width.")
        if has_ratios and any(column in entry.paired for entry in entries for column in timed):
            notes[-1] += (
                " It includes the machine's drift. Ratios were timed in turns, so their intervals "
                "do not: compare models by those."
            )
    return [*notes, *entries_of.mark_notes(entries, *columns), *entries_of.plain_notes(entries)]


def top1_cells(entry: Entry) -> list[Cell]:
    if (found := published.accuracy(entry.case)) is None:
        return [Cell(), Cell()]
    setting = f"{found.resolution} px, {published.PRETRAINING[found.pretraining]}"
    return [Cell(f"{found.top1:.1f}", found.top1), Cell(setting)]


def _says_something(entry: Entry, metric: str) -> bool:
    return metric in entry.figures and not (metric == "output_error" and entry.case.is_reference)


TOP1_HEADER = ["Published top-1 (%)", "Published for"]


def efficiency(
    entries: Sequence[Entry], columns: Sequence[str] | None = None, relative_to: str | None = None
) -> Table:
    """A row for each case. `relative_to` adds ratios to that model at the same size and settings."""
    for column in columns or ():
        if column not in COLUMNS:
            hint = did_you_mean(column, COLUMNS) or f" The columns are {', '.join(COLUMNS)}."
            raise InputError(f"There is no column {column!r}.{hint}")
    usual, chosen = metrics.shown_in("table"), bool(columns)
    columns = columns or [c for c in usual if any(_says_something(e, c) for e in entries)]
    bases = {(e.case.size, e.variant): e for e in entries if e.case.label == relative_to}
    bases = bases or {(e.case.size, e.variant): e for e in entries if e.case.model == relative_to}
    if relative_to is not None and not bases:
        hint = did_you_mean(relative_to, {entry.case.label for entry in entries})
        raise InputError(f"This run has no model {relative_to!r}.{hint}")
    speed = next((column for column in columns if column in metrics.TIMED), None)
    fastest = _fastest_rivals(entries, speed) if speed and not (chosen or bases) else {}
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
        if fastest and column == speed:
            header.append("Ratio to fastest")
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
            if fastest and column == speed:
                row.append(ratio_cell(entry, fastest.get(id(entry)), column))
        body.append(row + [Cell(remark)] * remarked)
    notes = _notes(entries, columns, bool(bases or fastest))
    return Table(header + ["Status"] * remarked, body, notes if entries else [])


def deployment(entries: Sequence[Entry]) -> Table:
    """What it takes to get each case going, for those that load a file."""
    columns = ("export_time", "load_time", "first_call", "file_size", "memory")
    body = [
        [Cell(entry.title), Cell(entry.case.size_text), *(figure_cell(entry, c) for c in columns)]
        for entry in entries
        if "load_time" in entry.figures
    ]
    note = "Each time was taken once. Cases that share a file show the time of its one export."
    return Table(["Case", "Size", *(METRICS[column].heading for column in columns)], body, [note])


def of_points(points: Sequence[dict[str, object]]) -> Table:
    """A claim's evidence, with every digit of an exact count."""

    def cell(value: object) -> Cell:
        if isinstance(value, int | float):
            whole = isinstance(value, int) or value.is_integer()
            return Cell(f"{int(value):,}" if whole else f"{value:,.5g}", value)
        return Cell("" if value is None else str(value))

    keys = list(dict.fromkeys(key for point in points for key in point if point[key] is not None))
    return Table(keys, [[cell(point.get(key)) for key in keys] for point in points])
