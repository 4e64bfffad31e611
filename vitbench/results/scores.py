"""The user's own scores and groups, from a run's suite and from CSV files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from vitbench import store
from vitbench.results import arguments, selection
from vitbench.results.published import accuracy
from vitbench.results.reading import of_run
from vitbench.results.row import Row, RowKey, grouped
from vitbench.schema import spellings, words
from vitbench.schema.errors import InputError, did_you_mean, first_problem
from vitbench.schema.names import USUAL_SIZE, native_size
from vitbench.store import SCORES_FILE, Run, spreadsheets
from vitbench.suite import score_keys
from vitbench.suite.data_keys import ScoredAt
from vitbench.suite.model_keys import Model

#: Numbers that say which run a row is of, and not how good it is.
_BOOKKEEPING = re.compile(
    r"(random|rng)?seed|(run|trial|job|experiment)(id|no|number)?|id|index|fold|year|date", re.I
)


class Scored(NamedTuple):
    rows: list[Row]
    notices: list[str]


def names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.scores))


def with_one_spelling(rows: Sequence[Row]) -> list[Row]:
    """Give each score one spelling, so that `top1` and `Top-1` are one.

    A spelling that says which way is better wins, and then the first.
    """
    spelling: dict[str, str] = {}
    for name in sorted(names(rows), key=lambda name: not score_keys.is_stated(name)):
        spelling.setdefault(score_keys.key(name), name)
    return [
        row.but(scores={spelling[score_keys.key(n)]: v for n, v in row.scores.items()})
        for row in rows
    ]


def models_of(run: Run) -> dict[str, Model]:
    """Return the entries of the run's suite, by label."""
    try:
        listed = TypeAdapter(list[Model]).validate_python(run.info.suite.get("models", []))
    except ValueError as error:
        problem = first_problem(error)
        raise InputError(f"{run.folder / store.INFO_FILE} is damaged: {problem}") from None
    return {model.title: model for model in listed}


def _usual_size(rows: Sequence[Row]) -> tuple[int, int] | None:
    """Return the size that one model's score is for, if nobody says and that can be told."""
    sizes, case = [row.ran.size for row in rows], rows[0].case
    published = accuracy.nearest(case.model_copy(update={"height": 224, "width": 224}))
    native = (
        [native_size(case.model)] if case.family or not published else [(published.resolution,) * 2]
    )
    only = sizes[0] if len(set(sizes)) == 1 else None
    return next((size for size in (*native, USUAL_SIZE) if size in sizes), only)


def _scored_ones(rows: Sequence[Row], stated: ScoredAt | None) -> list[Row]:
    """Return the rows at the size and precision that a score belongs to.

    A file that was int8 already is not changed.
    """
    size, precision = (stated.size, stated.precision) if stated else (None, None)
    size = size or _usual_size(rows)
    return [
        row
        for row in rows
        if row.ran.size == size
        and (
            precision in (row.ran.precision, row.case.precision)
            or (not precision and row.case.in_full_precision)
        )
    ]


def _unplaced(models: Sequence[str], remedy: str) -> list[str]:
    text = (
        f"No case has the scores of {words.listed(models, 5)}. A score is for one size and "
        f"precision, by default the model's own size in fp32. For another, {remedy}."
    )
    return [text] if models else []


def _from_the_suite(rows: Sequence[Row], run: Run) -> Scored:
    models, with_scores, unplaced = models_of(run), {}, []
    for label, model_rows in grouped(rows, lambda row: row.case.label).items():
        model = models.get(label, Model(name=model_rows[0].case.model))
        given = {name: v[0] for name, v in (model.scores or {}).items() if v and v[0] is not None}
        scored = {row.key for row in _scored_ones(model_rows, model.scored_at)}
        if given and not scored:
            unplaced.append(model_rows[0].name)
        for row in model_rows:
            group = model.group and words.one_line(model.group)
            with_scores[row.key] = row.but(scores=given if row.key in scored else {}, group=group)
    in_order = with_one_spelling([with_scores[row.key] for row in rows])
    return Scored(in_order, _unplaced(unplaced, "say so with `scored_at`"))


def _spelled(heading: str) -> str:
    return "group" if heading.casefold() == "group" else selection.setting(heading) or heading


def _named(line: spreadsheets.Line, rows: Sequence[Row]) -> list[Row]:
    """Find a line's rows by label, and failing that by the model's name, with or without its library."""
    wanted = line.model.casefold()
    named = (
        [row for row in rows if row.name == line.model]
        or [row for row in rows if row.name.casefold() == wanted]
        or [row for row in rows if wanted in selection.names_of(row)]
    )
    if len(labels := grouped(named, lambda row: row.name)) > 1:
        raise InputError(
            f"{line.place}: {line.model} could be any of {words.listed(labels, 4)}. Use the label."
        )
    return named


def _rows_meant_by(line: spreadsheets.Line, rows: Sequence[Row], settings: list[str]) -> list[Row]:
    named = _named(line, rows)
    try:
        for key in settings:
            named = [row for row in named if selection.has(row, key, line.cells[key])]
    except ValueError as error:
        raise InputError(f"{line.place}: {error}") from None
    return named


def _rows_scored_by(meant: Sequence[Row], settings: list[str], rows: Sequence[Row]) -> list[Row]:
    """Return the rows that a line's scores are for. It need state neither size nor precision."""
    usual = _usual_size(rows) if meant else None
    return [
        row
        for row in meant
        if ("size" in settings or row.ran.size == usual)
        and ("precision" in settings or row.case.in_full_precision)
    ]


def _score_headings(path: Path, headings: list[str], rows: list[spreadsheets.Line]) -> list[str]:
    """Return the headings of scores. A column with no number in it is a remark."""
    usable = [
        heading
        for heading in headings
        if heading != "group"
        and not selection.setting(heading)
        and not _BOOKKEEPING.fullmatch(re.sub(r"[\W_]", "", heading))
        and any(spellings.is_number(row.cells.get(heading, "")) for row in rows)
    ]
    try:
        for heading in usable:
            score_keys.check_name(heading)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if len(set(map(score_keys.key, usable))) < len(usable):
        raise InputError(f"{path}: two of {', '.join(usable)} are spellings of one name.")
    if not usable and "group" not in headings:
        raise InputError(f"{path} has no column of numbers, and none called group.")
    return usable


def with_file(rows: Sequence[Row], path: Path) -> Scored:
    """Add a file's scores to the rows.

    They replace earlier ones, and a line that names a setting beats one that does not.
    """
    headings, lines = spreadsheets.read(path, _spelled)
    scored = _score_headings(path, headings, lines)
    said: dict[RowKey, dict[str, tuple[int, Any, str]]] = {}
    unused, unplaced = [], []
    for line in lines:
        values: dict[str, Any] = {name: line.number(name) for name in scored if name in line.cells}
        if "group" in line.cells:
            values["group"] = line.cells["group"]
        settings = [heading for heading in line.cells if selection.setting(heading)]
        if not (meant := _rows_meant_by(line, rows, settings)):
            unused.append(" at ".join([line.model, *(line.cells[key] for key in settings)]))
        scored_ones = {row.key for row in _rows_scored_by(meant, settings, _named(line, rows))}
        if meant and not scored_ones and values.keys() - {"group"}:
            unplaced.append(line.model)
        for row in meant:
            known = said.setdefault(row.key, {})
            for name, value in values.items():
                if name != "group" and row.key not in scored_ones:
                    continue
                detail, earlier, place = known.get(name, (-1, None, ""))
                if detail == len(settings) and earlier != value:
                    raise InputError(f"{line.place}: {line.model} has another {name} at {place}.")
                if len(settings) > detail:
                    known[name] = len(settings), value, line.place

    def updated(row: Row) -> Row:
        supplied = {name: value for name, (_, value, _) in said.get(row.key, {}).items()}
        group = supplied.pop("group", row.group)
        return row.but(scores={**row.scores, **supplied}, group=group)

    notices = _unplaced(unplaced, f"give {path.name} a column `size` or `precision`")
    if unused:
        hint = did_you_mean(unused[0], {row.name for row in rows})
        notices.append(f"{path.name}: no case matches {words.listed(unused, 5)}.{hint}")
    if not said:
        raise InputError(" ".join([f"{path} names no model of this run.", *notices]))
    if remarks := [h for h in headings if h not in (*scored, "group") and not selection.setting(h)]:
        notices.append(f"{path.name}: left out for holding no number: {words.listed(remarks)}.")
    return Scored(with_one_spelling([updated(row) for row in rows]), notices)


def of(run: Run, file: Path | None = None, name: str = "") -> Scored:
    """Return the rows of a run that tables show, with their scores. `name` tells runs apart."""
    return attached(of_run(run, name), run, file)


def attached(rows: Sequence[Row], run: Run, file: Path | None = None) -> Scored:
    """Return a run's rows with the scores of its suite, of its folder's file, and of `file`."""
    rows, notices = _from_the_suite(rows, run)
    stored = [run.folder / SCORES_FILE] if (run.folder / SCORES_FILE).exists() else []
    for path in [*stored, *([file] if file else [])]:
        rows, more = with_file(rows, path)
        notices += more
    return Scored(rows, [*notices, *undirected(rows)])


def undirected(rows: Sequence[Row]) -> list[str]:
    """Return a notice for each score of which it is not known whether more is better."""
    unknown = (name for name in names(rows) if score_keys.higher_is_better(name) is None)
    return [f"{score_keys.how_to_state(name)} Until then it ranks nothing." for name in unknown]


def extra_columns(rows: Sequence[Row], case_ids: Sequence[str]) -> dict[str, list[Any]]:
    """Return what results.csv and `vitbench.load` gain, for the rows of these cases."""
    by_id = {row.case.id: row for row in rows}
    case_rows = [by_id.get(case_id) for case_id in case_ids]
    columns: dict[str, list[Any]] = {
        f"score_{name}": [row and row.scores.get(name) for row in case_rows] for name in names(rows)
    }
    if any(row.group for row in rows):
        columns["group"] = [row and row.group for row in case_rows]
    for name, key in arguments.by_column(rows).items():
        columns[name] = [arguments.cell(row, key) for row in case_rows]
    return columns
