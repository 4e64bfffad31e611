"""Which model and size each cell is of, and the suite that counts them."""

from collections.abc import Callable, Sequence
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
    match = catalogue.match(cell.line.model, cell.size, usual)
    model, size = match.model, cell.size or match.size or usual
    if name := given.get(cell.line.model):
        is_a_papers_name = names.split(name)[0] == "builtin"
        model = (is_a_papers_name and catalogue.match(name, size).model) or name
        model = names.canonical(model)
    if model is None:
        return _why_none(match)
    return Chosen(model, size or catalogue.papers_size(model) or own_size(model), size is None)


def entries(cells: Sequence[Printed], chosen: Sequence[Chosen | str]) -> list[dict[str, Any]]:
    """Return a suite's `models`: each once, under its first row's name, at its sizes."""
    by_model: dict[str, dict[str, Any]] = {}
    for cell, choice in zip(cells, chosen, strict=True):
        if isinstance(choice, str):
            continue
        if choice.model not in by_model:
            label = cell.line.model[:_LONGEST_LABEL]
            if any(entry["label"] == label for entry in by_model.values()):
                label = f"{label} ({choice.model[-50:]})"
            by_model[choice.model] = {"name": choice.model, "label": label, "resolutions": []}
        if (size := "{}x{}".format(*choice.size)) not in by_model[choice.model]["resolutions"]:
            by_model[choice.model]["resolutions"].append(size)
    return list(by_model.values())
