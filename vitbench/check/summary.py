"""A check's result for people: a table, and a page that a reviewer reads in ten seconds."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from vitbench.check import tolerances
from vitbench.check.outcomes import Outcome, Result
from vitbench.report.tables import Cell, Table, markdown_text
from vitbench.results import units
from vitbench.results.changes import WORST_FIRST, Change
from vitbench.schema.words import printable

_MOST_SHOWN = 5
# GitHub refuses a comment of more than 65,536 characters.
_MOST_FOLDED_CHARACTERS = 45_000
_MOST_ENTRY_CHARACTERS = 10_000
_MOST_DETAIL_CHARACTERS = 420
_TITLES = {"macs": "MACs", "params": "parameters", "measured_top1": "top-1", "top1_drop": "drop"}
_PLAIN_UNITS = {"largest_batch": "", "uncounted_work": " elements"}
ACCEPT = "If this is intended, add it under the suite's `check`. It counts only once."


def title(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " "))


def amount(metric: str, value: float) -> str:
    if metric in _PLAIN_UNITS:
        return f"{value:,.0f}{_PLAIN_UNITS[metric]}"
    return units.with_a_fitting_unit("memory" if metric == "weight_memory" else metric, value)


def difference(change: Change, interval: bool = True) -> str:
    if change.gain:
        return (
            f"{units.points(change.gain, '+') if interval else f'{change.gain.value:+.1f}'} points"
        )
    if not change.ratio:
        return ""
    value, low, high = (end - 1 for end in change.ratio)
    if low != high:
        return f"{value:+.1%} ({low:+.1%} to {high:+.1%})" if interval else f"{value:+.1%}"
    if 0 < abs(value) < 1e-4 and change.before is not None and change.after is not None:
        return f"{change.after - change.before:+,.0f}"  # an exact change is never rounded away
    return f"{value:+.2%}"


def cells(change: Change) -> list[str]:
    values = ("" if v is None else amount(change.metric, v) for v in (change.before, change.after))
    verdict = change.verdict if change.gates else f"{change.verdict} (advice)"
    return [title(change.metric), *values, difference(change), verdict, change.explanation]


def _tally(result: Result) -> str:
    counts = Counter(outcome.verdict for outcome in result.outcomes)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in WORST_FIRST if counts[verdict])


def headline(result: Result) -> str:
    return f"Against {result.against}: {_tally(result)}."


def _notes(result: Result) -> list[str]:
    warnings = [
        f"{outcome.name}: {warning}."
        for outcome in result.outcomes
        for warning in (outcome.record.warnings() if outcome.record else ())
    ]
    return [*result.notices, *warnings]


def _lines(outcome: Outcome) -> list[list[str]]:
    """Return a line of cells for each change. Exact metrics that did not move share one."""
    still = [c for c in outcome.changes if c.verdict == "unchanged" and c.before == c.after]
    lines = [cells(change) for change in outcome.changes if change not in still]
    if still:
        lines.append([", ".join(title(c.metric) for c in still), "", "", "", "unchanged", ""])
    return lines


def _rows(outcome: Outcome) -> list[list[Cell]]:
    return [
        [Cell("" if i else outcome.name), *map(Cell, line)]
        for i, line in enumerate(_lines(outcome))
    ]


def table(result: Result) -> Table:
    header = ["Case", "Metric", "Before", "After", "Change", "Verdict", "Detail"]
    return Table(
        header, [row for outcome in result.outcomes for row in _rows(outcome)], _notes(result)
    )


def sentences(result: Result) -> Iterator[str]:
    """Yield the result as sentences, for a terminal that is too narrow for `table`."""
    for outcome in result.outcomes:
        yield outcome.name
        for metric, before, after, change, verdict, detail in _lines(outcome):
            span = f"from {before} to {after}" if before and after else ""
            what_changed = ", ".join(filter(None, [f"{metric} {change}".strip(), span]))
            yield f"- {verdict}: {what_changed}. {detail}".rstrip()
    yield from _notes(result)


def _rank(change: Change) -> tuple[int, float]:
    return WORST_FIRST.index(change.verdict), -change.size


def _notable(outcome: Outcome) -> list[Change]:
    """Return the changes that gate and are not `unchanged`, worst first."""
    return sorted((c for c in outcome.changes if c.gates and c.verdict != "unchanged"), key=_rank)


def _worst_first(outcomes: Sequence[Outcome]) -> list[Outcome]:
    moved = sorted(filter(_notable, outcomes), key=lambda outcome: _rank(_notable(outcome)[0]))
    return [*moved, *(outcome for outcome in outcomes if not _notable(outcome))]


def _phrase(change: Change) -> str:
    size = difference(change, interval=False)
    return "" if change.metric == "case" else f"{title(change.metric)} {size}".strip()


def _heading(result: Result, worst: Outcome | None) -> str:
    passed = result.verdict in ("accepted", "new", "improved", "unchanged")
    verdict = f"passed ({result.verdict})" if passed else result.verdict
    if worst is None:
        return f"### vitbench check: {verdict}"
    phrase = _phrase(_notable(worst)[0])
    where = worst.model or worst.name
    return f"### vitbench check: {verdict}. {markdown_text(f'{phrase} in {where}' if phrase else where)}"


def _line(outcome: Outcome) -> str:
    """Word an outcome, with its worst change in full and the others by size alone."""
    worst, *others = _notable(outcome)
    said = []
    if worst.before is not None and worst.after is not None:
        span = f"{amount(worst.metric, worst.before)} to {amount(worst.metric, worst.after)}"
        said.append(f"{title(worst.metric)} {difference(worst)}".rstrip() + f", from {span}")
    elif worst.metric != "case":
        said.append(title(worst.metric))
    said.append(textwrap.shorten(worst.explanation, _MOST_DETAIL_CHARACTERS, placeholder=" …"))
    if rest := [_phrase(change) for change in others if change.ratio]:
        said.append(f"Also {', '.join(rest)}")
    sentences = ". ".join(part.rstrip(".") for part in said if part)
    return f"- **{outcome.verdict}** {markdown_text(outcome.name)}: {markdown_text(sentences)}."


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body.rstrip()}\n\n</details>"


def _every_figure(result: Result, outcomes: Sequence[Outcome]) -> str:
    page = table(Result(result.against, outcomes, result.notices)).markdown()
    page = printable(page)
    if len(page) <= _MOST_FOLDED_CHARACTERS:
        return page
    return page[:_MOST_FOLDED_CHARACTERS].rpartition("\n")[0] + "\n\nThe rest is in the job's log."


def acceptance(result: Result) -> list[str]:
    return tolerances.entries_to_accept(result.outcomes) if result.can_accept else []


def markdown(result: Result) -> str:
    ordered = _worst_first(result.outcomes)
    moved = list(filter(_notable, ordered))
    lines = list(map(_line, moved[:_MOST_SHOWN]))
    if len(moved) > _MOST_SHOWN:
        lines.append(f"- {len(moved) - _MOST_SHOWN} more are under “Every figure”.")
    lines += [f"- Note: {markdown_text(notice)}" for notice in result.notices[:2]]
    parts = [
        _heading(result, next(iter(moved), None)),
        markdown_text(headline(result)),
        "\n".join(lines),
    ]
    parts.append(_folded("Every figure", _every_figure(result, ordered)))
    entries = "\n".join(acceptance(result))
    if len(entries) > _MOST_ENTRY_CHARACTERS:
        parts.append("The job's log has the entries that would accept this.")
    elif entries:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", entries)))
        parts.append(_folded("How to accept this", f"{ACCEPT}\n\n{fence}yaml\n{entries}\n{fence}"))
    return "\n\n".join(filter(None, parts)) + "\n"
