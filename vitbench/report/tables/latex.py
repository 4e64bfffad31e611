"""A table as LaTeX. A user's text stays text."""

import itertools
import re
import textwrap
import unicodedata
from collections.abc import Iterator

from vitbench.report.tables import ESTIMATE, Cell, Table
from vitbench.schema import words

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter.isupper() else name}$"


_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{letter: _greek(letter) for letter in _GREEK},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "[": "{[}",
        "*": "{*}",
        "–": "--",
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≈": r"$\approx$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        # In text mode, these four may bring Type 3 fonts into the paper.
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "§": r"$\mathsection$",
        "¶": r"$\mathparagraph$",
    }
)
# A float cannot break across pages, and a column of a paper holds about this many characters.
_MOST_ROWS, _ONE_COLUMN = 40, 64
_LAST_LATIN = 0x17F


def escaped(text: str) -> str:
    return re.sub("-(?=-)", "-\0", words.one_line(text)).translate(_ESCAPES).replace("\0", "{}")


def _cell(cell: Cell) -> str:
    text = escaped(cell.text)
    if cell.look == "best":
        text = rf"\textbf{{{text}}}"
    if cell.look == "estimate":
        text = rf"$\sim$\textit{{{escaped(cell.text.removeprefix(ESTIMATE))}}}"
    if not cell.signs:
        return text
    signs = rf"\textsuperscript{{{escaped(cell.signs)}}}"
    # One sign hangs in the margin, so that the digits stay in line.
    hangs = len(cell.signs) == 1 and (cell.value is not None or cell.look == "gap")
    return text + (rf"\rlap{{{signs}}}" if hangs else signs)


def _two_lines(heading: str) -> tuple[str, str]:
    """Put a heading's unit on a second line, which keeps the table narrow."""
    match = re.fullmatch(r"(.+?) (\([^()]*\)|/ .+)", heading)
    return (match[1], match[2]) if match else (heading, "")


def _head(table: Table) -> Iterator[str]:
    upper, lower, rules = [], [], ""
    spans = table.spans or [""] * len(table.header)
    for span, numbers in itertools.groupby(range(len(spans)), spans.__getitem__):
        places = list(numbers)
        if span:
            upper.append(rf"\multicolumn{{{len(places)}}}{{c}}{{{escaped(span)}}}")
            lower += [escaped(table.header[i]) for i in places]
            rules += rf"\cmidrule(lr){{{places[0] + 1}-{places[-1] + 1}}}"
        for i in () if span else places:
            title, unit = _two_lines(table.header[i])
            upper.append(escaped(title))
            lower.append(escaped(unit))
    yield " & ".join(upper) + rf" \\ {rules}".rstrip()
    if any(lower):
        yield " & ".join(lower) + r" \\"


def _tabular(table: Table, rows: range, footer: tuple[str, ...] = ()) -> list[str]:
    alignment = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", *_head(table), r"\midrule"]
    for index in rows:
        if index in table.sections and index != rows[0]:
            lines.append(r"\midrule")
        if title := table.sections.get(index):
            lines.append(rf"\multicolumn{{{len(alignment)}}}{{l}}{{\emph{{{escaped(title)}}}}} \\")
        lines.append(" & ".join(map(_cell, table.body[index])) + r" \\")
    return [*lines, r"\bottomrule", *footer, r"\end{tabular}"]


def _with_needs(lines: list[str], packages: str) -> str:
    needs = [rf"% Needs \usepackage{{{packages}}}."]
    if any(ord(character) > _LAST_LATIN for line in lines for character in line):
        needs.append("% Some text is outside the Latin alphabet: use XeLaTeX or LuaLaTeX.")
    return "\n".join([*needs, *lines]) + "\n"


def tabular(table: Table) -> str:
    """Return a bare tabular, to input inside a float of the user's own.

    The caption joins the notes.
    """
    cell = rf"\multicolumn{{{len(table.header)}}}{{p{{0.9\linewidth}}}}"
    notes = filter(None, [table.caption, *table.notes])
    footer = tuple(rf"{cell}{{\footnotesize {escaped(note)}}} \\" for note in notes)
    return _with_needs(_tabular(table, range(len(table.body)), footer), "booktabs")


def _characters_wide(table: Table) -> int:
    return sum(
        2 + max(*map(len, _two_lines(heading)), *(len(row[i].text) for row in table.body))
        for i, heading in enumerate(table.header)
    )


def floats(table: Table, name: str) -> str:
    """Return a table with its caption and footnotes.

    It never passes the margin, and a long one is continued.
    """
    kind = "table*" if _characters_wide(table) > _ONE_COLUMN else "table"
    label = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") or "costs"
    lines = []
    for start in range(0, len(table.body), _MOST_ROWS):
        caption = rf"\caption{{{escaped(table.caption)}}}"
        heading = [*textwrap.wrap(caption, 78, break_long_words=False, break_on_hyphens=False)]
        heading.append(rf"\label{{tab:{label}}}")
        lines += [
            rf"\begin{{{kind}}}[tp]",
            r"\centering\small",
            *([rf"\caption{{Table~\ref{{tab:{label}}}, continued.}}"] if start else heading),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *_tabular(table, range(start, min(start + _MOST_ROWS, len(table.body)))),
        ]
        lines[-1] += "}"
        if table.notes:
            lines.append(r"\par\smallskip\raggedright\footnotesize")
            lines += [rf"{escaped(note)}\par" for note in table.notes]
        lines.append(rf"\end{{{kind}}}")
    return _with_needs(lines, "booktabs,graphicx")
