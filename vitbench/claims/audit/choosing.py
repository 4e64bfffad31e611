"""Which model and size each cell is of, and the suite that counts them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from vitbench.claims.audit.model_names import Catalogue, Match
from vitbench.claims.audit.printed import Printed, Size
from vitbench.schema import names, words
from vitbench.schema.errors import InputError, did_you_mean

_LONGEST_LABEL = 120


class Chosen(NamedTuple):
    model: str
    size: Size
    is_size_assumed: bool
    fuse: bool = False


def given_models(flags: Sequence[str], cells: Sequence[Printed]) -> dict[str, str]:
    """Return the model that `--model` names for each label, as the table spells it."""
    labels, given = {cell.line.model for cell in cells}, dict[str, str]()
    for flag in flags:
        typed, _, name = (words.one_line(part) for part in flag.rpartition("="))
        if not (typed and name) or names.is_wildcard(name):
            raise InputError(f'--model {flag}: write it as "LABEL=NAME", with one model\'s name.')
        meant = {typed} & labels or {row for row in labels if row.casefold() == typed.casefold()}
        if not meant:
            hint = did_you_mean(typed, labels) or f" They are {words.listed(sorted(labels), 6)}."
            raise InputError(f"--model: no row is called {typed!r}.{hint}")
        given |= dict.fromkeys(meant, name)
    return given


def _why_none(match: Match) -> str:
    if match.is_ambiguous:
        return f"It could be any of {words.listed(match.others, 5)}. Say which with --model."
    nearest = f" Nearest: {words.listed(match.others)}." if match.others else ""
    return f"No model has this name.{nearest} Name it with --model."


def choose(
    cell: Printed,
    catalogue: Catalogue,
    given: dict[str, str],
    usual: Size | None,
    own_size: Callable[[str], Size],
) -> Chosen | str:
    """Return the cell's model and size, or why it has none. Only `given` may name code to run."""
    if cell.fault:
        return cell.fault
    match = catalogue.match(cell.line.model, cell.size, usual or cell.trained_at)
    # A bare number in a name may be that of its checkpoint. After an arrow it is the size tested at.
    states_its_size = "↑" in cell.line.model and cell.line.model not in given
    if states_its_size and not cell.column.size and len({cell.size, match.size} - {None}) > 1:
        return "Its name and its row state two sizes. Keep the one that its figures are for."
    model, size = match.model, cell.size or match.size or usual
    if name := given.get(cell.line.model):
        is_a_papers_name = names.split(name)[0] == "builtin"
        model = (is_a_papers_name and catalogue.match(name, size).model) or name
        model = names.canonical(model)
    if model is None:
        return _why_none(match)
    guesses = [cell.trained_at] if cell.trained_at else catalogue.likely_sizes(model)
    return Chosen(model, size or next(iter(guesses), None) or own_size(model), size is None)


def entries(choices: Iterable[tuple[Printed, Chosen]]) -> list[dict[str, Any]]:
    """Return a suite's `models`: each form once, under its first row's name, at its sizes."""
    by_form: dict[tuple[str, bool], dict[str, Any]] = {}
    for cell, (model, size, _, fuse) in choices:
        if (model, fuse) not in by_form:
            label = cell.line.model[:_LONGEST_LABEL] + (" (deployed)" if fuse else "")
            if any(entry["label"] == label for entry in by_form.values()):
                label = f"{label} ({model[-50:]})"
            by_form[model, fuse] = {"name": model, "label": label, "resolutions": []}
            by_form[model, fuse] |= {"fuse": True} if fuse else {}
        if (text := "{}x{}".format(*size)) not in by_form[model, fuse]["resolutions"]:
            by_form[model, fuse]["resolutions"].append(text)
    return list(by_form.values())
