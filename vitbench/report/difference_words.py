"""What changed from one run to another, as tables and sentences."""

from collections.abc import Iterator, Mapping, Sequence

from vitbench.report.notes import mark_notes, named_cases
from vitbench.report.tables import ESTIMATE, Cell, Table, cells
from vitbench.results import columns, units
from vitbench.results.controls import NO_CONTROL
from vitbench.results.differences import ChangeKind, Differences, FigureChange, ModelChange
from vitbench.results.row import Row, grouped
from vitbench.schema import metrics, words
from vitbench.schema.metrics import METRICS

UNMATCHED = "Cases that only one run has"
MAIN_FIGURES = ("params", "macs", "memory", "latency", "throughput")
_MOST_NAMED = 5
_MODEL_CHANGES = {
    "changed": "Models changed",
    "edited": "Models whose files were edited, and that build as before",
    "added": "Models added",
    "removed": "Models removed",
    "renamed": "Models renamed",
}
_CASE_CHANGES = {
    "cases added": "Cases added",
    "cases removed": "Cases removed",
    "not reached": "Cases that one run has not reached",
}
_NO_CLAIM = "no such claim"
_AGAINST_CONTROLS = (
    "Each change is against the models that did not change, which takes out the machine's own. So "
    "it is not just After over Before."
)
_UNPROVEN = {"estimate": "an estimate", "reading": "no interval"}


def _amounts(figure: FigureChange) -> list[Cell]:
    """Return the cells before and after, with as many digits as it takes to tell the two apart."""
    column, values = figure.column, (figure.change.before, figure.change.after)
    name, prefix = column.name, ESTIMATE if column.is_estimate else ""

    def amount(value: float | None) -> str:
        if value is None:
            return "none"
        return f"{value:g}" if column.is_score else prefix + units.with_unit(name, value)

    texts = list(map(amount, values))
    if texts[0] == texts[1] and figure.kind == "exact" and not column.is_score:
        unit = "" if name in metrics.COUNTED else f" {METRICS[name].unit.raw}"
        texts = [f"{value:,.15g}{unit}" for value in values]
    signs = (row.dagger(name) for row in (figure.before, figure.after))
    return [Cell(t + s, v) for t, s, v in zip(texts, signs, values, strict=True)]


def _in_words(figure: FigureChange) -> str:
    old, new, ratio = figure.change.before or 0, figure.change.after or 0, figure.change.ratio
    if gain := figure.change.gain:
        return f"{units.points(gain, '+')} points" + (
            "" if figure.change.moved else ", which may be chance"
        )
    if figure.column.is_score or not (ratio and new):
        return f"{new - old:+.4g}"
    factor = ratio if ratio.value > 1 else ratio.inverse
    if figure.kind == "timing":
        word = "faster" if figure.change.verdict == "improved" else "slower"
        return f"{factor.value:.2f}× {word} ({factor.low:.2f} to {factor.high:.2f})"
    if factor.value >= 2:
        return f"{units.number(factor.value)}× {'more' if new > old else 'less'}"
    percent = 100 * (ratio.value - 1)
    return f"{'+' if percent > 0 else ''}{units.number(percent)}%"


def _figure_table(differences: Differences, kind: ChangeKind) -> Table:
    """Tabulate changes of one kind.

    One that is the same in several cases of a model, as in its parameters, has one row.
    """
    rows: dict[tuple[object, ...], list[FigureChange]] = {}
    for figure in differences.of_kind(kind):
        change = figure.change
        key = figure.after.name, change.metric, change.before, change.after, change.doubt
        rows.setdefault(key, []).append(figure)
    body = []
    for same in rows.values():
        first, sizes = same[0], {figure.after.ran.size_text for figure in same}
        one_setting = len({figure.after.variant for figure in same}) == 1
        if kind == "undecided":
            last = Cell(first.change.doubt or _UNPROVEN[first.change.basis])
        else:
            last = Cell(_in_words(first), first.change.size)
        body.append(
            [
                Cell(first.after.title if one_setting else first.after.name),
                Cell(sizes.pop() if len(sizes) == 1 else f"{len(sizes)} sizes"),
                Cell(first.column.heading if first.column.is_score else first.column.title),
                *_amounts(first),
                last,
            ]
        )
    about = [[row for figure in same for row in figure[:2]] for same in rows.values()]
    heading = "Why not" if kind == "undecided" else "Change"
    notes = [_AGAINST_CONTROLS] if kind == "timing" else []
    return Table(["Model", "Size", "Figure", "Before", "After", heading], body, notes, about=about)


def _status_table(differences: Differences) -> Table:
    body = [
        [
            Cell(after.title),
            Cell(after.ran.size_text),
            Cell(before.outcome),
            Cell(after.outcome, look="holds" if after.status == "ok" else "alarm"),
            Cell(after.reason or ""),
        ]
        for before, after in (*differences.newly_failing, *differences.mended)
    ]
    header = ["Model", "Size", "Before", "After", "Reason"]
    return Table(header, body, about=[*differences.newly_failing, *differences.mended])


def _verdict_table(differences: Differences, evidence: Mapping[str, str]) -> Table:
    body = [
        [
            Cell(verdict.claim),
            Cell(verdict.before or _NO_CLAIM),
            Cell(verdict.after or _NO_CLAIM, look="alarm" if verdict.flipped else ""),
            Cell(evidence.get(verdict.claim, "")),
        ]
        for verdict in differences.verdicts
    ]
    return Table(["Claim", "Before", "After", "Evidence now"], body)


def _machine_table(differences: Differences, runs: tuple[str, str]) -> Table:
    """Tabulate figures from two machines, in the order of the cases.

    The size of such a difference says nothing of the model.
    """
    place = {after.key: index for index, (_, after) in enumerate(differences.matched.pairs)}
    measured = sorted(differences.of_kind("machines"), key=lambda figure: place[figure.after.key])
    body = [
        [
            Cell(figure.after.title),
            Cell(figure.after.ran.size_text),
            Cell(figure.column.title),
            *_amounts(figure),
            Cell(figure.change.doubt),
        ]
        for figure in measured
    ]
    header = ["Model", "Size", "Figure", *(f"In {run}" for run in runs), "Remarks"]
    note = "These differ by machine, so they do not show that a model became faster or slower."
    return Table(
        header, body, [note], about=[figure[:2] for figure in measured]
    ).without_empty_columns()


def _model_detail(model: ModelChange) -> str:
    if model.evidence:
        return "; ".join(model.evidence)
    if model.what in ("added", "removed"):
        detail = words.listed(row.ran.size_text for row in model.records)
    else:
        cases = (filter(None, [record.ran.size_text, record.variant]) for record in model.records)
        detail = "; ".join(map(", ".join, cases))
    failed = next((row for row in model.records if row.crashed), None)
    return f"{detail}. It failed: {failed.reason}" if failed else detail


def _unmatched_table(differences: Differences, runs: tuple[str, str]) -> Table:
    sides = zip(runs, (differences.matched.removed, differences.matched.added), strict=True)
    cases = [(row, run) for run, unmatched in sides for row in unmatched]
    rows = [row for row, _ in cases]
    shown = [c for c in columns.usual(rows) if c.is_merit or c.name in MAIN_FIGURES]
    body = [
        [
            Cell(row.title),
            Cell(row.ran.size_text),
            Cell(run),
            *(cells.column_cell(row, c) for c in shown),
        ]
        for row, run in cases
    ]
    header = ["Model", "Size", "Only in", *(column.heading for column in shown)]
    notes = mark_notes(rows, *(column.name for column in shown))
    return Table(header, body, notes, about=[[row] for row in rows])


def tables(
    differences: Differences, runs: tuple[str, str], evidence: Mapping[str, str]
) -> dict[str, Table]:
    """Return the tables by title. `evidence` is the reason for each of the later run's verdicts."""
    models = Table(
        ["Model", "Change", "Detail"],
        [
            [Cell(model.name), Cell(model.what), Cell(_model_detail(model))]
            for model in differences.models
        ],
        about=[model.records for model in differences.models],
    )
    return {
        "Cases that now fail, or now work": _status_table(differences),
        "Verdicts that changed": _verdict_table(differences, evidence),
        "Exact figures that changed": _figure_table(differences, "exact"),
        "Accuracy that changed, on the same images": _figure_table(differences, "accuracy"),
        "Timings that changed beyond noise": _figure_table(differences, "timing"),
        "Models changed, added or removed": models,
        UNMATCHED: _unmatched_table(differences, runs),
        "Measured on two machines": _machine_table(differences, runs),
        "Differences that prove nothing": _figure_table(differences, "undecided"),
    }


def _largest(figures: Sequence[FigureChange], what: str) -> str:
    first = figures[0]
    old, new = (cell.text for cell in _amounts(first))
    against = " against the unchanged models" if first.kind == "timing" else ""
    return (
        f"The largest {what} is in {first.after.title} at {first.after.ran.size_text}: "
        f"{first.column.title} from {old} to {new}, {_in_words(first)}{against}."
    )


def _with_figures(model: ModelChange) -> str:
    first = model.records[0]
    figures = [
        f"{units.with_unit(metric, first.figures[metric].value)}{first.dagger(metric)} {noun}"
        for metric, noun in (("params", "parameters"), ("macs", "MACs"), ("latency", "latency"))
        if metric in first.figures
    ]
    if model.what == "renamed":
        return f"{model.name} ({'; '.join(model.evidence)})"
    if model.evidence or not figures:
        return model.name
    return f"{model.name} ({', '.join(figures)} at {first.ran.size_text})"


def _machines(differences: Differences, runs: tuple[str, str]) -> str | None:
    if not (apart := differences.of_kind("machines")):
        return None
    both = apart[0][:2]
    same_kind = len({row.settings.get("hardware") for row in both}) == 1

    def where(row: Row) -> str:
        if row.conditions is None:
            return "a machine that it does not name"
        return row.conditions.hardware + (f" ({row.conditions.node})" if same_kind else "")

    return (
        f"These are two machines: {runs[0]} ran on {where(both[0])}, and {runs[1]} on "
        f"{where(both[1])}. Exact figures are compared. Times and measured memory stand side by "
        "side, and are not called a change."
    )


def summary(differences: Differences, runs: tuple[str, str]) -> Iterator[str]:
    if machines := _machines(differences, runs):
        yield machines
    maybe = " The machine may be the cause." if machines else ""
    failing = (after for _, after in differences.newly_failing)
    for outcome, rows in grouped(failing, lambda row: row.outcome).items():
        yield f"Now {outcome}: {named_cases(rows)}.{maybe}"
    failed_anew = (row for row in differences.matched.added if row.status != "ok")
    for outcome, rows in grouped(failed_anew, lambda row: row.outcome).items():
        yield f"New, and {outcome}: {named_cases(rows)}."
    for fault, faulty in differences.new_faults.items():
        yield f"{fault}, in {named_cases(faulty)}."
    if flipped := [
        f"{verdict.claim} (now {verdict.after})"
        for verdict in differences.verdicts
        if verdict.flipped
    ]:
        yield f"Verdicts that flipped: {words.listed(flipped, _MOST_NAMED)}.{maybe}"
    exact = differences.of_kind("exact")
    if not differences.matched.pairs:
        yield "No case is in both runs."
    else:
        yield _largest(exact, "exact change") if exact else "No exact figure changed."
    if accuracy := differences.of_kind("accuracy"):
        yield _largest(accuracy, "change in accuracy")
    if timing := differences.of_kind("timing"):
        yield _largest(timing, "change in time")
    if noise := differences.of_kind("noise"):
        timings = words.counted(len(noise), "timing")
        yield f"Against the unchanged models, {timings} changed by no more than noise."
    undecided = differences.of_kind("undecided")
    if alone := [figure for figure in undecided if NO_CONTROL in figure.change.caveats]:
        yield (
            f"For {words.counted(len(alone), 'timing')}, compare cannot tell a change from the "
            "machine's own: no other model is the same in both runs. To time two versions side by "
            "side, use `vitbench check --against COMMIT`."
        )
    if undecided := [figure for figure in undecided if NO_CONTROL not in figure.change.caveats]:
        yield f"For {words.counted(len(undecided), 'figure')}, it cannot be told whether it changed."
    for word, title in _MODEL_CHANGES.items():
        if names := [_with_figures(model) for model in differences.models if model.what == word]:
            yield f"{title}: {words.listed(names, _MOST_NAMED)}."
    for word, title in _CASE_CHANGES.items():
        if rows := [
            row for model in differences.models if model.what == word for row in model.records
        ]:
            yield f"{title}: {named_cases(rows)}."
