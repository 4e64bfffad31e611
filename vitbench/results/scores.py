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
from vitbench.store import Run, spreadsheets
from vitbench.suite import score_keys
from vitbench.suite.data_keys import ScoredAt
from vitbench.suite.model_keys import Model

FILE = "scores.csv"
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
    """`top1` and `Top-1` are one score. A spelling that says which way is better wins, then the first."""
    spelling: dict[str, str] = {}
    for name in sorted(names(rows), key=lambda name: not score_keys.is_stated(name)):
        spelling.setdefault(score_keys.key(name), name)
    return [
        row.but(scores={spelling[score_keys.key(n)]: v for n, v in row.scores.items()})
        for row in rows
    ]


def models_of(run: Run) -> dict[str, Model]:
    """The entries of the run's suite, by label."""
    try:
        listed = TypeAdapter(list[Model]).validate_python(run.info.suite.get("models", []))
    except ValueError as error:
        problem = first_problem(error)
        raise InputError(f"{run.folder / store.INFO_FILE} is damaged: {problem}") from None
    return {model.title: model for model in listed}


def _usual_size(own: Sequence[Row]) -> tuple[int, int] | None:
    """Of one model's cases: the size that a score is for, if nobody says and that can be told."""
    sizes, case = [row.ran.size for row in own], own[0].case
    published = accuracy.nearest(case.model_copy(update={"height": 224, "width": 224}))
    native = (
        [native_size(case.model)] if case.family or not published else [(published.resolution,) * 2]
    )
    only = sizes[0] if len(set(sizes)) == 1 else None
    return next((size for size in (*native, USUAL_SIZE) if size in sizes), only)


def _scored_ones(own: Sequence[Row], stated: ScoredAt | None) -> list[Row]:
    """A score belongs to one size and one precision. A file that was int8 already is not changed."""
    size, precision = (stated.size, stated.precision) if stated else (None, None)
    size = size or _usual_size(own)
    return [
        row
        for row in own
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
    models, found, unplaced = models_of(run), {}, []
    for label, own in grouped(rows, lambda row: row.case.label).items():
        model = models.get(label, Model(name=own[0].case.model))
        given = {name: v[0] for name, v in (model.scores or {}).items() if v and v[0] is not None}
        scored = {row.key for row in _scored_ones(own, model.scored_at)}
        if given and not scored:
            unplaced.append(own[0].name)
        for row in own:
            group = model.group and words.one_line(model.group)
            found[row.key] = row.but(scores=given if row.key in scored else {}, group=group)
    in_order = with_one_spelling([found[row.key] for row in rows])
    return Scored(in_order, _unplaced(unplaced, "say so with `scored_at`"))


def _spelled(heading: str) -> str:
    return "group" if heading.casefold() == "group" else selection.setting(heading) or heading


def _named(row: spreadsheets.Line, rows: Sequence[Row]) -> list[Row]:
    """By label, and failing that by the model's name, with or without its library."""
    wanted = row.model.casefold()
    found = (
        [entry for entry in rows if entry.name == row.model]
        or [row for row in rows if row.name.casefold() == wanted]
        or [row for row in rows if wanted in selection.names_of(row)]
    )
    if len(labels := grouped(found, lambda row: row.name)) > 1:
        raise InputError(
            f"{row.place}: {row.model} could be any of {words.listed(labels, 4)}. Use the label."
        )
    return found


def _meant(row: spreadsheets.Line, rows: Sequence[Row], settings: list[str]) -> list[Row]:
    found = _named(row, rows)
    try:
        for key in settings:
            found = [entry for entry in found if selection.has(entry, key, row.cells[key])]
    except ValueError as error:
        raise InputError(f"{row.place}: {error}") from None
    return found


def _of_those(meant: Sequence[Row], settings: list[str], own: Sequence[Row]) -> list[Row]:
    """Those that a row's scores are for. Of the size and the precision, it may state neither."""
    usual = _usual_size(own) if meant else None
    return [
        row
        for row in meant
        if ("size" in settings or row.ran.size == usual)
        and ("precision" in settings or row.case.in_full_precision)
    ]


def _score_headings(path: Path, headings: list[str], rows: list[spreadsheets.Line]) -> list[str]:
    """A column with no number in it is a remark."""
    found = [
        heading
        for heading in headings
        if heading != "group"
        and not selection.setting(heading)
        and not _BOOKKEEPING.fullmatch(re.sub(r"[\W_]", "", heading))
        and any(spellings.is_number(row.cells.get(heading, "")) for row in rows)
    ]
    try:
        for heading in found:
            score_keys.check_name(heading)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if len(set(map(score_keys.key, found))) < len(found):
        raise InputError(f"{path}: two of {', '.join(found)} are spellings of one name.")
    if not found and "group" not in headings:
        raise InputError(f"{path} has no column of numbers, and none called group.")
    return found


def with_file(entries: Sequence[Row], path: Path) -> Scored:
    """A file's figures replace earlier ones, and a row that names a setting beats one that does not."""
    headings, rows = spreadsheets.read(path, _spelled)
    scored = _score_headings(path, headings, rows)
    said: dict[RowKey, dict[str, tuple[int, Any, str]]] = {}
    unused, unplaced = [], []
    for row in rows:
        values: dict[str, Any] = {name: row.number(name) for name in scored if name in row.cells}
        if "group" in row.cells:
            values["group"] = row.cells["group"]
        settings = [heading for heading in row.cells if selection.setting(heading)]
        if not (meant := _meant(row, entries, settings)):
            unused.append(" at ".join([row.model, *(row.cells[key] for key in settings)]))
        scored_ones = {row.key for row in _of_those(meant, settings, _named(row, entries))}
        if meant and not scored_ones and values.keys() - {"group"}:
            unplaced.append(row.model)
        for entry in meant:
            known = said.setdefault(entry.key, {})
            for name, value in values.items():
                if name != "group" and entry.key not in scored_ones:
                    continue
                detail, earlier, place = known.get(name, (-1, None, ""))
                if detail == len(settings) and earlier != value:
                    raise InputError(f"{row.place}: {row.model} has another {name} at {place}.")
                if len(settings) > detail:
                    known[name] = len(settings), value, row.place

    def updated(row: Row) -> Row:
        own = {name: value for name, (_, value, _) in said.get(row.key, {}).items()}
        group = own.pop("group", row.group)
        return row.but(scores={**row.scores, **own}, group=group)

    notices = _unplaced(unplaced, f"give {path.name} a column `size` or `precision`")
    if unused:
        hint = did_you_mean(unused[0], {row.name for row in entries})
        notices.append(f"{path.name}: no case matches {words.listed(unused, 5)}.{hint}")
    if not said:
        raise InputError(" ".join([f"{path} names no model of this run.", *notices]))
    if remarks := [h for h in headings if h not in (*scored, "group") and not selection.setting(h)]:
        notices.append(f"{path.name}: left out for holding no number: {words.listed(remarks)}.")
    return Scored(with_one_spelling([updated(row) for row in entries]), notices)


def of(run: Run, file: Path | None = None, name: str = "") -> Scored:
    """Return the rows of a run that tables show, with their scores. `name` tells runs apart."""
    return attached(of_run(run, name), run, file)


def attached(rows: Sequence[Row], run: Run, file: Path | None = None) -> Scored:
    """Return a run's rows with the scores of its suite, of its folder's file, and of `file`."""
    rows, notices = _from_the_suite(rows, run)
    own = [run.folder / FILE] if (run.folder / FILE).exists() else []
    for path in [*own, *([file] if file else [])]:
        rows, more = with_file(rows, path)
        notices += more
    unknown = (name for name in names(rows) if score_keys.higher_is_better(name) is None)
    notices += [f"{score_keys.how_to_state(name)} Until then it ranks nothing." for name in unknown]
    return Scored(rows, notices)


def extra_columns(rows: Sequence[Row], case_ids: Sequence[str]) -> dict[str, list[Any]]:
    """What results.csv and `vitbench.load` gain, for the rows of these cases."""
    by_id = {row.case.id: row for row in rows}
    found = [by_id.get(case_id) for case_id in case_ids]
    columns: dict[str, list[Any]] = {
        f"score_{name}": [row and row.scores.get(name) for row in found] for name in names(rows)
    }
    if any(row.group for row in rows):
        columns["group"] = [row and row.group for row in found]
    for name, key in arguments.by_column(rows).items():
        columns[name] = [arguments.cell(row, key) for row in found]
    return columns
